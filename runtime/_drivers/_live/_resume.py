"""Brings a new kernel to where an earlier one stopped. It knows no file and no wall clock.

Unlike a replay it checks only effects, since code is deployed while runs wait.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..._effects import INPUT_KINDS, Boundary, EffectRequest, Input, Key
from ..._errors import RecordingError, ResumeError
from ..._stored import INTERRUPTED
from ..._transcript import Event, printable
from ..._values import decode, decode_loosely, encode
from .._recorded import Attempt, attempts_in, key_of, recorded_input

_ADVICE = "Nothing was done. Resume it with the code that began it, or start anew under another run id."


class Recovery:
    """Answers the effects that earlier processes began. The driver asks its `begin` first, and tells its `abandon`.

    `revisions` are the run's transcripts under each version of the code, the latest last. `results`
    holds (id, attempt, fields) for results that arrived, whether or not they became events.
    """

    def __init__(self, revisions: Sequence[Sequence[Event]], results: Iterable[Sequence[Any]] = ()) -> None:
        self.events = revisions[-1]
        self.attempts: dict[Key, Attempt] = {}
        for events in revisions:
            self._latest = attempts_in(events)
            self.attempts |= self._latest
        for effect_id, number, data in results:
            if (attempt := self.attempts.get((effect_id, number))) and attempt.result is None:
                attempt.result = data
        self.refusal: ResumeError | None = None
        self._unreached = dict(self.attempts)
        self._overdue: set[Key] = set()  # their turn came before the new code asked
        self._sent: set[Key] = set()
        self._new: list[EffectRequest] | None = []  # requests to check, once it is known what the new code leaves out
        self._caught_up = False

    def catch_up(self, boundary: Boundary) -> Iterator[None]:
        """Feeds the kernel the recorded inputs, at their times. It yields often, so that a caller can do other work."""
        kernel = boundary.kernel
        for event in self.events:
            if event.kind in INPUT_KINDS:
                yield from self._pump(boundary, event.time_ns)
                if kernel.ended:
                    break
                if event.kind != "cancel" and key_of(event) in self._sent:
                    continue
                if (step := recorded_input(boundary, event)) is not None:
                    boundary.admit(step, event.time_ns)
                elif event.kind == "result":
                    self._overdue.add(key_of(event))
        end = self.events[-1].time_ns if self.events else 0
        yield from self._pump(boundary, end)
        self._caught_up = True
        for request in list(boundary.open.values()):
            if request.key in self.attempts and request.key not in self._sent:
                self._settle(request, self.attempts[request.key])
        yield from self._pump(boundary, end)
        self._check_unreached(boundary)
        self.check()

    def _pump(self, boundary: Boundary, until: int) -> Iterator[None]:
        kernel = boundary.kernel
        while not kernel.ended:
            idle = kernel.pump(until)
            self.check()
            yield
            if idle and not kernel.ended:
                if not boundary.nothing_can_come():
                    return
                kernel.stand_still()

    def check(self) -> None:
        if self.refusal is not None:
            raise self.refusal

    def begin(self, request: EffectRequest) -> bool:
        """False if the request is the driver's to answer."""
        attempt, key = self.attempts.get(request.key), request.key
        if attempt is None:
            if request.attempt == 1 and not request.waits:
                self._check_new(request)
            return False
        self._unreached.pop(key, None)
        if request.kind != "model_call" and not _is_same(request.arguments, attempt.arguments):
            changed = "; ".join(attempt.changes(encode(request.arguments))[:5])
            self._refuse(f"{request.id} was called with other arguments before (recorded != new): {changed}.")
        elif attempt.result is not None and (misfit := _misfit(attempt, request)):
            self._refuse(f"The recorded result of {request.id} no longer fits its annotation. {misfit}")
        elif self._caught_up or (attempt.result is not None and (key in self._overdue or key not in self._latest)):
            self._settle(request, attempt)
        elif attempt.result is not None and attempt.end and request.owner.kernel.now < attempt.start.time_ns:
            self._send(request, attempt, attempt.end.time_ns - attempt.start.time_ns)  # the new code is early
        return attempt.result is not None or not request.waits

    def abandon(self, request: EffectRequest) -> None:
        attempt = self.attempts.get(request.key)
        finished = attempt and attempt.end and attempt.end.kind == "result" and "value" in attempt.end.encoded
        if finished and request.kind != "model_call" and not request.owner.kernel.closing:
            self._refuse(f"{request.id} finished, but the new code gives it up before its result comes.")

    def _settle(self, request: EffectRequest, attempt: Attempt) -> None:
        if attempt.result is not None:
            self._send(request, attempt, 0)
        elif not request.waits:
            request.owner.kernel.schedule(Input(request, "result", INTERRUPTED), 0)

    def _send(self, request: EffectRequest, attempt: Attempt, delay: int) -> None:
        assert attempt.result is not None
        self._sent.add(request.key)
        schedule = request.owner.kernel.schedule
        for chunk in attempt.chunks if attempt.end else ():  # with no end, it has had them already
            schedule(Input(request, "chunk", chunk.encoded), min(delay, chunk.time_ns - attempt.start.time_ns))
        schedule(Input(request, "result", attempt.result), delay)

    def _check_new(self, request: EffectRequest) -> None:
        """A renamed effect or caller gets a new id, and would do again what has been done."""
        if self._new is not None:
            self._new.append(request)
        elif self._unreached:
            self._check_twins(request, None)

    def _check_twins(self, request: EffectRequest, living: set[str] | None) -> None:
        arguments = encode(request.arguments)
        for key, attempt in self._unreached.items():
            namesake = attempt.name == request.effect.name
            moved = namesake and living is not None and key in self._latest and attempt.start.actor not in living
            alike = namesake or (arguments and _could_give(request, attempt))
            if moved or (alike and attempt.arguments == arguments and request.kind != "model_call"):
                self._refuse(
                    f"The run has done {attempt}, as {key[0]}, which the new code has not asked for; it would now do "
                    f"{request.id}. If an agent or an effect was renamed, that would be the same act twice."
                )

    def _check_unreached(self, boundary: Boundary) -> None:
        new, self._new = self._new or [], None
        if not self._unreached:
            return
        living = {owner.path for owner in boundary.kernel.owners}
        for request in new:
            self._check_twins(request, living)
        if self.events and self.events[-1].kind == "end" and (undone := self._latest.keys() & self._unreached):
            attempt = self._latest[min(undone)]
            self._refuse(f"The run did {attempt} before it failed, perhaps to clean up, and the new code does not.")

    def _refuse(self, reason: str) -> None:
        self.refusal = self.refusal or refusal(reason)


def refusal(reason: str) -> ResumeError:
    return ResumeError(f"The run cannot be resumed. {printable(reason)} {_ADVICE}")


def _is_same(arguments: dict[str, Any], recorded: dict[str, Any]) -> bool:
    plain = all(type(value) in (str, int) for value in arguments.values())  # these need no encoding, as a rule
    return (plain and arguments == recorded) or encode(arguments) == recorded


def _misfit(attempt: Attempt, request: EffectRequest) -> str:
    value = (attempt.result or {}).get("value")
    if not isinstance(value, (dict, list)):
        return ""
    try:
        decode(value, request.returns)
    except RecordingError as error:
        return str(error)
    return ""


def _could_give(request: EffectRequest, attempt: Attempt) -> bool:
    """Whether the effect's annotation allows the recorded result, as far as a glance tells."""
    returns, result = request.returns, attempt.result or {}
    if "value" in result and returns in (type(None), str, int, bool):
        return type(decode_loosely(result["value"])) is returns
    return not _misfit(attempt, request)
