"""`retry=True`: takes a run back to where its model calls failed, if all that it finished is then still accounted for.

Which calls those are is found by rehearsal. It needs no model, so a refusal costs nothing and changes nothing.
"""

from collections import Counter, deque
from collections.abc import Collection, Generator, Iterator, Sequence
from heapq import heapify
from typing import TypeVar

from attrs import Factory, evolve, frozen

from ... import _stored as stored
from ..._effects import Boundary, EffectRequest, Input
from ..._journal import StoredRun
from . import _refusals as refusals
from ._past import Past, RecordedCall
from ._rehearsal import Script
from ._resume import Due, Recovery

T = TypeVar("T")
Work = Generator[None, None, T]  # it yields often

_TRIES = 64  # groups of failed calls that are rehearsed, the latest first; the other failures stand


@frozen
class Rewind:
    """The ids of the failed calls to make again, and for each, how many lost attempts it is charged for."""

    calls: frozenset[str] = frozenset()
    lost: Counter[str] = Factory(Counter)
    hasty: bool = True  # whether others' results then come at once, so that they use up no timeout of the call's


class Rewinding(Recovery):
    """A failed call is held open until the rest of the recording has been fed. Its driver then makes it, with a new id.

    What its failures may have cost is charged as for attempts that a crash lost, which a replay can repeat.
    """

    def __init__(self, past: Past, accepted: Collection[str], rewind: Rewind) -> None:
        super().__init__(past, accepted)
        self.rewind, self.hurried = rewind, False
        self.held: dict[str, EffectRequest] = {}  # by the id of the call that failed
        self._replaces: dict[str, str] = {}
        self._lost: deque[EffectRequest] = deque()
        self._caught_up = False

    def identify(self, request: EffectRequest) -> str:
        if request.traits.local:
            self.past.free.add(request.effect.name)
        name = super().identify(request)
        if name not in self.rewind.calls:
            return name
        self.matcher.lent.pop(name, None)
        self._replaces[new := self.matcher.new_id(request)] = name
        return new

    def answers(self, request: EffectRequest) -> bool:
        if self._caught_up:
            return super().answers(request)
        if (failed := self._replaces.get(request.id)) is not None:
            return self._hold(failed, request)
        if request.traits.local and self.past.attempt(request.key) is None:  # as for the price of another model
            self._expect(request.owner.kernel.now, (0, 1), request, looked_up(request))
            return True
        return super().answers(request)

    def begin(self, request: EffectRequest) -> None:
        self.answers(request)

    def _hold(self, failed: str, request: EffectRequest) -> bool:
        first, self.held[failed] = not self.held, request
        if first:
            self._inputs = [self._timed(it, request.owner.kernel.now) if any(it.place) else it for it in self._inputs]
            heapify(self._inputs)
        if lost := request.attempt <= self.rewind.lost[failed]:
            self._lost.append(request)
        return lost

    def _timed(self, due: Due, now: int) -> Due:
        if not (self.held and self.rewind.hasty and due.time > now):
            return due
        self.hurried = True
        return due._replace(time=now)

    def _horizon(self, now: int) -> int:
        return now if self.held and not self.missed() else self.past.end

    def catch_up(self, boundary: Boundary) -> Iterator[None]:
        yield from super().catch_up(boundary)
        while self._lost and not boundary.kernel.ended:
            boundary.admit(Input(self._lost.popleft(), "result", stored.INTERRUPTED), boundary.kernel.now)
            yield from super().catch_up(boundary)
        self._caught_up = True
        self.matcher.discard(self.dropped())

    def missed(self) -> list[RecordedCall]:
        """The acts, people's answers and models' answers that it has not come to."""
        calls, past = dict.fromkeys(self.unreached.values()), self.past
        return [it for it in calls if past.acts(it) or (it.last.finished and it.request.name not in past.free)]

    def dropped(self) -> list[RecordedCall]:
        """The model calls without an answer that the new transcript will not have."""
        calls = (it for it in self.past.due.values() if (it.id, 1) not in self.reached)
        return [it for it in calls if not (self.past.acts(it) or it.last.finished)]


def looked_up(request: EffectRequest) -> Input:
    try:
        return request.success(request.effect.body(**request.arguments), ())
    except Exception as error:
        return request.failure(error)


@frozen
class _Rewound:
    rewind: Rewind
    held: list[RecordedCall]  # empty if one of them was given up again
    missed: list[RecordedCall]
    dropped: list[RecordedCall]
    lent: set[str]
    hurried: bool

    @property
    def passed(self) -> bool:
        return bool(self.held) and not self.missed


class RetrySearch:
    """A failure is taken back if nothing that the run finished came of it. So one that it got over stands."""

    def __init__(self, script: Script, past: Past, run: StoredRun) -> None:
        self._script, self._past, self._run = script, past, run
        self._as_it_was: _Rewound | None = None
        self._best: _Rewound | None = None
        self._blocked: _Rewound | None = None  # of the failure that least came of
        self._tries = 0
        self.found: Rewind | None = None

    def steps(self) -> Work[None]:
        """Sets `found`, if there is anything to retry. Raises `ResumeError` if going on would not be exact."""
        self._as_it_was = yield from self._play(Rewind())  # it also tells which effects are model calls
        failures, missed = self._failures(), self._as_it_was.missed
        unknown = self._run.stop is not None and any(it.failed for it in missed)  # it may be a model call
        if missed and (failures or unknown):
            raise refusals.retry_changed(missed)
        if not failures:
            return
        yield from self._add(failures)
        if self._best is None:
            if self._blocked is not None and self._run.stop is not None:
                raise refusals.retry_blocked(self._blocked.held[0], self._blocked.missed)
            return
        rewind = evolve(self._best.rewind, lost=_charges(self._best))
        if rewind.lost.total() and not (yield from self._play(rewind)).passed:
            raise refusals.retry_unaffordable(self._best.held[0], rewind.lost.total())
        self.found = rewind

    def _failures(self) -> list[RecordedCall]:
        """In the order of their ends, without those that their caller or a team plainly got over."""
        past, ends = self._past, self._past.events if self._run.stop == "done" else ()
        team_done = max((it.seq for it in ends if it.kind == "finish"), default=0)
        calls = [it for it in past.due.values() if not past.acts(it) and (it.id, 1) in past.latest]
        answered = {_question(it): it.request.start.seq for it in calls if it.last.finished}
        failed = {end.seq: it for it in calls if it.failed and (end := it.last.end)}
        return [it for seq, it in sorted(failed.items()) if seq > max(team_done, answered.get(_question(it), 0))]

    def _add(self, calls: Sequence[RecordedCall]) -> Work[None]:
        """As many of these as can be made again, beside those found so far."""
        self._tries += 1
        found = self._best.rewind.calls if self._best else frozenset()
        trial = yield from self._play(Rewind(found | {it.id for it in calls}))
        if not trial.passed and trial.hurried:  # the others' requests may depend on the time
            unhurried = yield from self._play(evolve(trial.rewind, hasty=False))
            trial = unhurried if unhurried.passed else trial
        if trial.passed:
            self._best = trial
        elif len(calls) > 1:
            for half in calls[len(calls) // 2 :], calls[: len(calls) // 2]:
                if self._tries < _TRIES:
                    yield from self._add(half)
        elif trial.held and (self._blocked is None or len(trial.missed) < len(self._blocked.missed)):
            self._blocked = trial

    def _play(self, rewind: Rewind) -> Work[_Rewound]:
        past, kernel = self._past, self._script.start()
        recovery = Rewinding(past, self._script.accepted, rewind)
        try:
            try:
                yield from recovery.catch_up(Boundary(kernel, recovery))
                given_up: tuple[str, ...] = ()
            except refusals.Refusal as refusal:
                given_up = refusal.ids
            waiting = not kernel.closing and not any(it.future.done() for it in recovery.held.values())
        finally:
            kernel.abandon()
        # An answer that only the rewinding has lent was to another question.
        lent = set(recovery.matcher.lent)
        mistaken = sorted(lent - self._as_it_was.lent) if self._as_it_was else []
        missed = [*recovery.missed(), *(past.calls[name] for name in (*given_up, *mistaken))]
        held = [past.calls[name] for name in recovery.held if waiting]
        return _Rewound(rewind, held, missed, recovery.dropped(), lent, recovery.hurried)


def _question(call: RecordedCall) -> tuple[str, ...]:
    """A `Model` changes its request as it tries again or falls back. A user's effect with other arguments asks anew."""
    request = call.request
    return request.start.actor, request.name, "" if request.name == stored.MODEL_CALL else repr(request.arguments)


def _charges(trial: _Rewound) -> Counter[str]:
    """Each failure's cost goes to the call that replaces it, or else to its caller's, or else to the first."""
    by_caller = {it.request.start.actor: it.id for it in reversed(trial.held)}
    held, charges = {it.id for it in trial.held}, Counter[str]()
    for call in trial.dropped:
        payer = call.id if call.id in held else by_caller.get(call.request.start.actor, trial.held[0].id)
        charges[payer] += sum(it.lost for it in call.attempts.values()) + (not call.last.lost and _may_have_cost(call))
    return charges


def _may_have_cost(call: RecordedCall) -> bool:
    """The library's own errors say if the provider did any work. For any other call, the reservation stands."""
    error = (call.last.result or {}).get("error", {})
    if not error or (call.request.name != stored.MODEL_CALL and error["type"] != stored.REQUEST_FAILED):
        return True
    return bool(error.get("attributes", {}).get("billed"))
