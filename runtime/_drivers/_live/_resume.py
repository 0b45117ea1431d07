"""Brings a new kernel through what earlier ones did. It knows no file and no wall clock.

Unlike a replay it goes by the requests alone, since code is deployed while runs wait.
"""

from collections.abc import Collection, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple

from ..._effects import Boundary, Driver, EffectRequest, Input, Key
from ..._kernel import Step
from ..._stored import INTERRUPTED
from .._recorded import recorded_input
from . import _refusals as refusals
from ._matching import Asked, Matcher
from ._past import Past, Place, RecordedCall
from ._refusals import Refusal

_MOVES = 32  # inputs and timers in one pump, since entering the run costs as much as one of them


class Due(NamedTuple):
    time: int
    place: Place
    tie: int
    request: EffectRequest | None  # None for the run's cancellation
    what: Any  # an input, that event, or None if only the clock is to move


class Recovery(Driver):
    """Answers what the recording can, in the recorded order. A driver that has one asks it first.

    The results of the attempts that are `withheld` do not come.
    """

    def __init__(self, past: Past, accepted: Collection[str] = (), withheld: Collection[Key] = ()) -> None:
        self.past, self._accepted, self.withheld = past, accepted, withheld
        self.matcher = Matcher(past, accepted)
        self.unreached = {
            (call.id, number): call for call in past.due.values() if call.id not in accepted for number in call.attempts
        }
        self.reached: dict[Key, None] = {}
        self.refusal: Refusal | None = None
        self.new: set[EffectRequest] = set()  # open, and not in the recording
        self._left_out: dict[str, list[RecordedCall]] = {}  # by the effect's name
        self.leave_out([name for name in past.calls if name not in past.due])
        self._ties = count()
        cancels = (event for event in past.events if event.kind == "cancel")
        self._inputs = [Due(it.time_ns, (0, it.seq), next(self._ties), None, it) for it in cancels]

    def debts(self) -> dict[str, RecordedCall]:
        """The recorded acts that the code has yet to reach."""
        return {call.id: call for call in self.unreached.values() if self.past.acts(call)}

    def owes(self) -> bool:
        return any(map(self.past.acts, self.unreached.values()))

    def leave_out(self, names: Collection[str]) -> None:
        for call in (self.past.calls[name] for name in names):
            for number in call.attempts:
                self.unreached.pop((call.id, number), None)
            if call.id not in self._accepted:
                self._left_out.setdefault(call.request.name, []).append(call)

    # Requests.

    def identify(self, request: EffectRequest) -> str:
        self.past.model_calls.see(request)
        if call := self.matcher.match(request):
            return call.id
        self._check_new(request)
        return self.matcher.new_id(request)

    def _check_new(self, request: EffectRequest) -> None:
        name = request.effect.name
        lent = [it for it in self.matcher.lent.values() if it.request.name == name and it.last.finished]
        twins = [it for it in self._left_out.get(name, ()) if (it.id, 1) not in self.reached and it.last.result]
        if lent or (twins and request.acts and not request.waits):
            asked = Asked(request)
            if call := next((it for it in lent if asked.is_same(it.original)), None):
                self.refusal = self.refusal or refusals.lent(call, request)
            elif request.acts and (call := next((it for it in twins if asked.is_same(it.request)), None)):
                self.refusal = self.refusal or refusals.twin(call, request)

    def answers(self, request: EffectRequest) -> bool:
        """False if the request is the driver's to answer."""
        if (attempt := self.past.attempt(key := request.key)) is None:
            self.new.add(request)
            return False
        self.unreached.pop(key, None)
        self.reached[key] = None
        call, end, result = self.past.calls[request.id], attempt.end, attempt.result
        start, now, withheld = attempt.start.time_ns, request.owner.kernel.now, key in self.withheld

        def send(time: int, seq: int, step: Input | None) -> None:
            """Code that is early waits as long as the old did, and code that is late does not wait."""
            due = Due(min(time, now + time - start), (call.part, seq), next(self._ties), request, step)
            heappush(self._inputs, self._timed(due, now))

        # A rehearsal judges the code, so it sees the chunks that the old code saw.
        lost = attempt.lost or (end is None and result is None and not withheld)
        time, seq = start, attempt.start.seq
        for chunk in attempt.chunks:
            time, seq = max(time, chunk.time_ns), max(seq, chunk.seq)
            send(time, seq, Input(request, "chunk", chunk.encoded, lost=lost))
        if end is None:  # the rest comes after all that the transcript has
            time, seq = max(time, self.past.end * (request.key in self.past.latest)), len(self.past.events) + seq
        for data in attempt.unseen:
            send(time, seq, Input(request, "chunk", data, lost=lost))
        if withheld and not (end and end.kind == "abandon"):
            return False
        outcome = self._marked(call, request, result) if result else None if request.waits else INTERRUPTED
        step = Input(request, "result", outcome) if outcome else None
        if end is not None and end.kind == "abandon":  # the answer comes only if it is not given up again
            self._expect(now + end.time_ns - start + 1, (0, 0), request, step)
        elif end is not None:
            send(end.time_ns, end.seq, step)
        elif step is not None:
            send(time, seq, step)
        return step is not None

    def _expect(self, time: int, place: Place, request: EffectRequest, step: Step | None) -> None:
        heappush(self._inputs, Due(time, place, next(self._ties), request, step))

    def _timed(self, due: Due, now: int) -> Due:
        """For a subclass to move a chunk or a result."""
        return due

    def _marked(self, call: RecordedCall, request: EffectRequest, result: dict[str, Any]) -> dict[str, Any]:
        """A result says if it was lent. Unchanged code gets it as it is, since the first release did not say."""
        if call.id not in self.matcher.lent:
            return {name: it for name, it in result.items() if name != "lent"} if "lent" in result else result
        asked = Asked(request)
        if result == INTERRUPTED or (call.last.end is not None and asked.is_same(call.request)):
            return result
        if "value" in result and (on_loan := request.traits.on_loan):
            result = result | {"value": on_loan(result["value"], call.original.arguments, asked.encoded)}
        return result | {"lent": True}

    def abandon(self, request: EffectRequest) -> None:
        self.new.discard(request)
        attempt, excused = self.past.attempt(request.key), request.id in self._accepted or request.key in self.withheld
        finished = attempt and attempt.finished and attempt.end and attempt.end.kind == "result"
        if finished and request.acts and not (excused or request.owner.kernel.closing):
            self.refusal = self.refusal or refusals.given_up(self.past.calls[request.id])

    # Inputs.

    def next_time(self) -> int | None:
        """When the next recorded input is due."""
        inputs = self._inputs
        while inputs and inputs[0].request is not None and inputs[0].request.future.done():
            heappop(inputs)
        return inputs[0].time if inputs else None

    def feed(self, boundary: Boundary) -> None:
        """Lets that input in. The kernel must be idle, with no timer that is due before it."""
        time, _, _, request, what = heappop(self._inputs)
        if (step := what if request else recorded_input(boundary, what)) is not None:
            boundary.admit(step, time)

    def catch_up(self, boundary: Boundary) -> Iterator[None]:
        """Runs to the recording's end, or until the clock would move past a new request. It yields often."""
        kernel, until, moves = boundary.kernel, 0, 0

        def move_on() -> int | None:
            nonlocal until, moves
            if self.refusal is not None or moves == _MOVES:
                return None
            due, timer, now = self.next_time(), kernel.clock.next_time(), kernel.clock.now
            limit = now if self.new else self._horizon(now) if due is None else due
            if timer is not None and timer <= limit:
                until = timer
            elif due is not None and due <= limit:
                self.feed(boundary)
            else:
                return None
            moves += 1
            return until

        while not kernel.ended:
            moves = 0
            idle = kernel.pump(until, move_on)
            if self.refusal is not None:
                raise self.refusal
            yield
            if idle and moves < _MOVES and not kernel.ended:
                if not boundary.nothing_can_come():
                    return
                kernel.stand_still()

    def _horizon(self, now: int) -> int:
        """How far timers may move the clock, while no recorded input is due."""
        return self.past.end
