"""Who answers each request of a fork: the recording, a person's hand, a stand-in, or the world."""

import datetime as dt
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from ... import _advice as advice
from ... import _stored as stored
from ..._effects import Asking, Cancellation, EffectRequest, Input, Key, Receiving, Sleeping, wall_time
from ..._errors import ReplayError
from ..._kernel import Kernel, Step, nanoseconds
from ..._transcript import Transcript, printable
from ..._values import convert
from .._points import Point
from .._recorded import OF_A_CALL, Attempt, key_of
from .._run import Readings
from .._stand_ins import Simulator, StandIn, as_stand_in
from ._matching import Asked
from ._past import Past, RecordedCall, as_attempt
from ._recorded_acts import RecordedActs, done_and_pretended, lineage, whereabouts, with_those_of
from ._refusals import Refusal
from ._resume import Recovery
from ._retry import looked_up
from ._stood_in import tools_stood_in

_NEVER = 2**63
_NO_ACTS = (*stored.LOOK_UPS, stored.HOSTED_MODEL, stored.BY_HAND)


class Forking(Recovery):
    """The calls that the point keeps are matched as in a resume, so a reworded one is lent its answer.

    Until something is asked of the world, the clock jumps. `answer` is empty, or the one by hand.
    """

    def __init__(
        self,
        recording: Transcript,
        point: Point,
        answer: tuple[Any, ...],
        simulator: Simulator,
        allowed: Collection[str],
        others: Sequence[Transcript],
    ) -> None:
        events = recording.events
        super().__init__(Past([[it for it in events if it.kind in OF_A_CALL and key_of(it) in point.kept]]))
        self._point, self._simulator, self.allowed = point, simulator, allowed
        self.answer = answer  # until it is used
        self.stopped_by: dict[str, None] = {}  # the reasons for which it may have ended the run
        done, pretended = done_and_pretended(recording, point.attempts)
        self._acts, self._was_pretended = RecordedActs(with_those_of(done, others)), set(pretended)
        self._pretences = RecordedActs(it for it in pretended if it.result is not None)
        self._pretended: dict[Key, None] = {}  # its own
        # Those that were under way at the point and brought nothing. They are made again, ahead of some that are kept.
        dropped = (it for key, it in point.attempts.items() if key not in point.kept and it.start.seq < point.seq)
        self._unfinished = Counter((it.start.actor, it.name) for it in dropped)
        self._doubtful: dict[EffectRequest, list[RecordedCall]] = {}
        self._turns: dict[str, int] = {}  # each agent's present one
        self._by_hand = {(it.start.actor, it.arguments["turn"]) for it in point.kept.values() if _is_by_hand(it)}
        tools = (it for it in events[: max(0, point.seq - 1)] if it.kind == "tool")
        self._earlier_tools = {(it.actor, it.encoded.get("turn"), str(it.encoded.get("name"))) for it in tools}
        self._stood_in = tools_stood_in(events)

    # What an agent asks of its driver.

    def answers_turn(self, actor: str, turn: int) -> bool:
        self._turns[actor] = turn
        return (actor, turn) in self._by_hand or self._is_the_turn(actor, turn)

    def _is_the_turn(self, actor: str, turn: int) -> bool:
        chosen = self._point.turn
        return bool(self.answer) and chosen is not None and (chosen.actor, chosen.encoded["turn"]) == (actor, turn)

    def stands_in(self, name: str, actor: str) -> bool:
        given = self._simulator.stands_in(name, actor)
        if (actor, self._turns.get(actor), name) in self._earlier_tools:
            return name in self._stood_in or (given and f"{actor}:{name}" in self.past.highest)
        return given or (name in self._stood_in and name not in self.allowed)

    # Requests.

    def answers(self, request: EffectRequest) -> bool:
        if (kept := self._point.kept.get(request.key)) is not None:
            for recorded in self._acts, self._pretences:
                recorded.spend(kept)
            if kept in self._was_pretended:
                self._pretended[request.key] = None
            return super().answers(request)
        if self._is_for_the_hand(request):
            self._answer_by_hand(request)
        elif stand_in := self._simulator.stand_in_for(request.effect.name):
            self._give(request, stand_in, "The stand-in")
        elif not ((request.acts or request.traits.local) and self._answer_act(request)):
            self._doubt(request)
            self.new.add(request)
            return False
        return True

    def _is_for_the_hand(self, request: EffectRequest) -> bool:
        name, call = request.effect.name, self._point.call
        if call is None:
            return name == stored.BY_HAND and self._is_the_turn(request.owner.path, request.arguments["turn"])
        if not self.answer or (request.owner.path, name) != (call.start.actor, call.name):
            return False
        # A model's request may have been reworded, but an act must be the very one.
        return Asked(request).is_same(call) or (not request.acts and self._rewords(request, call, unsure=True))

    def _answer_by_hand(self, request: EffectRequest) -> None:
        [answer], self.answer = self.answer, ()
        if request.acts and request.effect.repeatable:  # any other stays, so that a second try does not do it again
            self._acts.take(request)
        is_value = not (callable(answer) or isinstance(answer, (Exception, StandIn, Readings)))
        self._give(request, as_stand_in(Readings(lambda _: [answer]) if is_value else answer), "The answer by hand")

    def _give(self, request: EffectRequest, stand_in: StandIn, what: str) -> None:
        if not request.effect.repeatable:
            self._pretended[request.key] = None
        if isinstance(stand_in.answer, Readings):
            try:
                stand_in = StandIn(_fitting(request, stand_in.answer))
            except (ValueError, TypeError) as error:
                return self._stop(request, f"{what} does not fit {request.id}. {error}")
        self._simulator.stand_in(request, stand_in)
        if latency := nanoseconds(stand_in.latency):
            self._after(latency, request, None)  # so that the clock may skip it

    def _answer_act(self, request: EffectRequest) -> bool:
        """False if it is for the world, or for a person."""
        effect, recorded = request.effect, self._acts.take(request)
        allowed = effect.name in self.allowed and not request.waits
        if allowed and (recorded is None or effect.repeatable):
            return False
        if recorded is None and (recorded := self._pretences.take(request)):
            self._pretended[request.key] = None
        if recorded is not None and recorded.result is not None:
            self._repeat(request, recorded, recorded.result)
        elif isinstance(effect, Sleeping):
            self._after(nanoseconds(effect.expires or 0) or 0, request, effect.expiry(request))
        elif request.waits:
            return False
        elif request.traits.local:
            self._after(0, request, looked_up(request))
        elif effect is wall_time or request.traits.of_journal:
            self._simulator.stand_in(request, dt.datetime.now(dt.UTC) if effect is wall_time else None)
        else:
            self._refuse(request, recorded)
        return True

    def _repeat(self, request: EffectRequest, attempt: Attempt, result: dict[str, Any]) -> None:
        steps = [Input(request, "chunk", it.encoded, lost=attempt.lost) for it in attempt.chunks]
        for event, step in zip([*attempt.chunks, attempt.end], [*steps, Input(request, "result", result)], strict=True):
            assert event is not None
            self._after(event.time_ns - attempt.start.time_ns, request, step, event.seq)

    def _refuse(self, request: EffectRequest, recorded: Attempt | None) -> None:
        name, wants = request.effect.name, f"The fork stopped before {request.owner.path} did {as_attempt(request)}."
        fix = advice.ALLOW_OR_STAND_IN.format(name)
        if recorded is None:
            self._pretended[request.key] = None
            return self._stop(request, f"{wants} {self._acts.explain(request)} {fix}")
        if not request.effect.repeatable:
            fix = f"It may have been done, and is unsafe to repeat. {advice.STAND_IN.format(name)}"
        # If it is given up as it was before, its answer is not needed.
        patience = recorded.end.time_ns - recorded.start.time_ns + 1 if recorded.end else 0
        self._stop(request, f"{wants} That call, {whereabouts(recorded)}, has no result. {fix}", patience)

    def _stop(self, request: EffectRequest, reason: str, delay: int = 0) -> None:
        """By an input, so that the fork replays."""
        self.stopped_by[reason := printable(reason)] = None
        self._after(delay, request, Cancellation(self._kernel, reason, failed=True))

    def _after(self, delay: int, request: EffectRequest, step: Step | None, seq: int = _NEVER) -> None:
        self._expect(request.owner.kernel.now + delay, (0, seq), request, step)

    def lineage(self) -> dict[str, Any] | None:
        """As it stands now."""
        costs = self.past.model_calls
        acts = (it for it in self._acts.left() if not (costs.get(it.name) or it.name in _NO_ACTS))
        return lineage(acts, self._pretended)

    def abandon(self, request: EffectRequest) -> None:
        self.new.discard(request)
        self._simulator.abandon(request)

    def _horizon(self, now: int) -> int:
        return _NEVER

    # Nothing before the point is paid for again.

    def _doubt(self, request: EffectRequest) -> None:
        """Notes the calls before the point that this one would replace, should the code not come to them."""
        if request.attempt > 1 or request.waits:
            return
        if self._unfinished[whose := (request.owner.path, request.effect.name)]:
            self._unfinished[whose] -= 1
            return
        alike = [it for it in self.missed() if it.request.name == whose[1] and (request.acts or it.last.finished)]
        own = [it for it in alike if it.request.start.actor == whose[0]]
        if replaced := own + [it for it in alike if request.acts or self._rewords(request, it.request)]:
            self._doubtful[request] = replaced

    def missed(self) -> list[RecordedCall]:
        return [it for it in self.unreached.values() if it.request.start.seq < self._point.seq]

    def _rewords(self, request: EffectRequest, recorded: Attempt, unsure: bool = False) -> bool:
        asked, lends = Asked(request), request.traits.lends
        return lends(recorded.arguments, asked.encoded) if lends else unsure or asked.is_same(recorded)

    async def check(self, kernel: Kernel, requests: Sequence[EffectRequest], events: object) -> None:
        """Before these go out to the world."""
        if self.refusal is not None:
            raise self.refusal
        for request in requests if not kernel.ended else ():
            if call := next((it for it in self._doubtful.pop(request, ()) if (it.id, 1) in self.unreached), None):
                raise self._parted(call, _how(request, call.request))

    def error(self, refusal: Refusal) -> Exception:
        return self._parted(self.past.calls[refusal.ids[0]], refusal.reason)

    def _parted(self, call: RecordedCall, how: str) -> ReplayError:
        seq = call.attempts[1].start.seq
        return ReplayError(
            printable(
                f"The code parts from the recording at event {seq}, before the fork's point, {self._point.seq}. {how} "
                f"To go on anew from there, fork at {seq}."
            )
        )

    # The rest of what a live run asks of whoever guides it.

    @property
    def recovery(self) -> Recovery:
        return self

    def join(self, kernel: Kernel) -> None:
        self._kernel, kernel.recorder.lineage = kernel, self.lineage()  # enough, should the process die
        self._simulator.join(kernel)

    def began(self, request: EffectRequest) -> None: ...


def _fitting(request: EffectRequest, readings: Readings) -> Any:
    """Plain data is made into the class that is expected."""
    effect = request.effect

    def fit(value: Any) -> Any:
        if isinstance(effect, Receiving):
            return effect.fit(value)
        return value if request.traits.adapts else convert(value, request.returns, or_refuse=False)

    first, *others = readings.of(effect.question(request) if isinstance(effect, Asking) else None)
    try:
        return fit(first)
    except (ValueError, TypeError):
        for other in others:
            with suppress(ValueError, TypeError):
                return fit(other)
        raise


def _is_by_hand(attempt: Attempt) -> bool:
    return attempt.name == stored.BY_HAND and list(attempt.arguments) == ["turn"]


def _how(request: EffectRequest, recorded: Attempt) -> str:
    caller, changes = request.owner.path, "; ".join(recorded.changes(Asked(request).encoded)[:3])
    if request.acts:
        return f"{caller} would do another {recorded.name} in its place (recorded != new): {changes}."
    if caller != recorded.start.actor:
        return f"{caller} asks a model what {recorded.start.actor} did, so an agent was renamed or moved, or added."
    return f"{caller} asks its model something else (recorded != new): {changes}."
