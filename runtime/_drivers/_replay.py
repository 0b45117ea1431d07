"""The driver that takes its clock and its inputs from a transcript."""

import math
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from .. import _advice as advice
from .._effects import INPUT_KINDS, Boundary, Driver, EffectRequest, open_questions
from .._errors import ReplayError
from .._kernel import MAX_STEPS, Kernel
from .._stored import BEHAVIOUR, INTERRUPTED
from .._transcript import Event, Recorder, Transcript, difference, lines_of
from ._recorded import Recording, adopt_generated, argument_changes, as_transcript, key_of, recorded_input
from ._run import Run, conclude

T = TypeVar("T")


@overload
def replay(
    transcript: Recording,
    main: Callable[..., Awaitable[T]],
    /,
    *args: Any,
    check: bool = True,
    max_steps: int | None = MAX_STEPS,
) -> Run[T]: ...
@overload
def replay(
    transcript: Recording, main: Callable[..., T], /, *args: Any, check: bool = True, max_steps: int | None = MAX_STEPS
) -> Run[T]: ...
def replay(
    transcript: Recording,
    main: Callable[..., Any],
    /,
    *args: Any,
    check: bool = True,
    max_steps: int | None = MAX_STEPS,
) -> Run[Any]:
    """Runs `main(*args)` again from its recording, and raises `ReplayError` at the first event that differs.

    It takes no wall time and runs no effect. A recording of a failed run fails again, with the same error.
    """
    recorded = as_transcript(transcript)
    if (behaviour := recorded.header["behaviour"]) != BEHAVIOUR:
        raise ReplayError(
            f"The recording has behaviour {behaviour} and this release {BEHAVIOUR}, so the bytes would differ. "
            "Replay it with the release that made it, or use its answers with simulate(..., reuse=recording)."
        )
    seed = recorded.header["seed"]
    kernel = Kernel(Recorder(seed, args), seed, max_steps)
    player = _Player(kernel, recorded)
    kernel.start(main, args)
    try:
        player.play()
        questions = open_questions(player.boundary)
        waits = bool(player.boundary.open) and all(request.waits for request in player.boundary.open.values())
    finally:
        kernel.abandon()
    if (problem := player.problem(args)) is None and player.cut_off:
        time = recorded.events[-1].time if len(recorded) else 0.0
        return Run("waiting" if waits else "interrupted", None, None, time, player.so_far(), questions * waits)
    return conclude(kernel, check, "It was raised in a replay; add check=False to get the new transcript.", problem)


class _Player(Driver):
    """It starts nothing for a request, since the answer is in the recording."""

    def __init__(self, kernel: Kernel, recorded: Transcript) -> None:
        self.kernel, self.boundary, self.recorded = kernel, Boundary(kernel, self), recorded
        self.cut_off = not recorded.events or recorded.events[-1].kind != "end"
        self._lines, self._same = list[str](), 0
        self._inputs = deque(recorded.filter(INPUT_KINDS))
        self._lost = {key_of(it) for it in self._inputs if it.encoded.get("error") == INTERRUPTED["error"]}

    def identify(self, request: EffectRequest) -> str:
        """A run that was resumed by changed code kept its old ids, so they need not be in order."""
        event = self._coming_effect(request.effect.name)
        if event is None or event.actor != request.owner.path:
            return ""
        adopt_generated(request, event.encoded.get("arguments", {}))
        return key_of(event)[0]

    def _coming_effect(self, name: str) -> Event | None:
        following = self.recorded.events[self.kernel.seq : self.kernel.seq + 1]
        return next((it for it in following if it.kind == "effect" and it.encoded.get("name") == name), None)

    def stands_in(self, name: str) -> bool:
        """In a simulation, a plain tool that has a stand-in is recorded as an effect."""
        return self._coming_effect(name) is not None

    def play(self) -> None:
        kernel, events, inputs = self.kernel, self.recorded.events, self._inputs
        last: float = events[-1].time_ns if events else 0
        while not kernel.ended and self._same < len(events):
            idle = kernel.pump(inputs[0].time_ns if inputs else last)
            if not self._compare() or kernel.ended or (idle and self._same == len(events)):
                return
            if not idle:
                continue
            if inputs and inputs[0].seq == kernel.seq + 1:
                lost = inputs[0].kind == "chunk" and key_of(inputs[0]) in self._lost
                if (step := recorded_input(self.boundary, inputs[0], lost)) is None:
                    return
                self.boundary.admit(step, inputs.popleft().time_ns)
            elif kernel.clock.next_time() is None:
                kernel.stand_still()
            else:  # the new code is late; what it does next is the difference
                inputs.clear()
                last = math.inf

    def _compare(self) -> bool:
        self._lines += self.kernel.recorder.drain()
        ours, theirs = self._lines, lines_of(self.recorded)
        while self._same < min(len(ours), len(theirs) - 1):
            if ours[self._same] != theirs[self._same + 1]:
                return False
            self._same += 1
        return True

    def so_far(self) -> Transcript:
        lines = [self.kernel.recorder.header, *self._lines[: self._same]]
        return Transcript(lambda: lines, truncated=self.recorded.truncated)

    def problem(self, args: tuple[Any, ...]) -> Exception | None:
        events, same, parting = self.recorded.events, self._same, None
        changed = argument_changes(self.recorded.header["args"], args)
        lines = [f"The arguments are not the recorded ones: {changed}"] if changed else []
        if same < len(events):
            new = self.kernel.recorder.finish().events[same : same + 1]
            parting = difference(events[:same], events[same], new[0] if new else None)
            lines.append(parting.describe("recorded", "new"))
        error = ReplayError("The replay parted from the recording. " + "\n".join(lines))
        return advice.with_fields(error, causes=len(parting.causes) if parting else 0) if lines else None
