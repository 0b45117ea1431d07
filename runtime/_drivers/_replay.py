"""The driver that takes its clock and its inputs from a transcript."""

import math
import os
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from .._effects._boundary import INPUT_KINDS, Cancellation, Door, Input, Key, Request
from .._effects._question import open_questions
from .._errors import RecordingError, ReplayError
from .._kernel._kernel import MAX_STEPS, Kernel
from .._kernel._owner import Step
from .._transcript._difference import changes, difference
from .._transcript._events import Event
from .._transcript._recorder import Recorder
from .._transcript._transcript import BEHAVIOUR, Transcript
from .._values._decode import decode_loosely
from .._values._encode import encode
from .._values._snapshot import snapshot_or_opaque
from ._run import Run, conclude

T = TypeVar("T")
Recording = Run[Any] | Transcript | str | os.PathLike[str]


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
        questions = open_questions(player.door)
        waits = bool(player.door.open) and all(request.effect._listens for request in player.door.open.values())
    finally:
        kernel.abandon()
    if problem := player.problem(args):
        problem.__cause__ = kernel.error
        kernel.error, kernel.result = problem, None
    elif player.cut_off:
        time = recorded.events[-1].time if len(recorded) else 0.0
        return Run("waiting" if waits else "interrupted", None, None, time, player.so_far(), questions * waits)
    return conclude(kernel, check, "It was raised in a replay; add check=False to get the new transcript.")


def as_transcript(recording: Recording) -> Transcript:
    if isinstance(recording, (Run, Transcript)):
        return recording.transcript if isinstance(recording, Run) else recording
    if not isinstance(recording, (str, os.PathLike)):
        raise TypeError(f"Give a run, its transcript or the path of a saved one, not this {type(recording).__name__}.")
    return Transcript.read(recording)


def recorded_input(door: Door, event: Event) -> Step | None:
    """The step that repeats a recorded input, or None if nothing waits for it."""
    data = event.encoded
    if event.kind == "cancel":
        return Cancellation(door.kernel, event.data["reason"], event.data["failed"])
    request = door.open.get(key_of(event))
    return Input(request, event.kind, data) if request else None


def key_of(event: Event) -> Key:
    try:
        name = event.encoded["id"]
        return name if type(name) is str else decode_loosely(name), event.encoded["attempt"]
    except KeyError as error:
        raise RecordingError(f"The recording is damaged: event {event.seq} has no {error}.") from None


def argument_changes(recorded: list[Any], args: tuple[Any, ...]) -> str:
    """How a run's arguments differ from those in a header; empty if they do not."""
    new = [encode(snapshot_or_opaque(arg)) for arg in args]
    if new == recorded:
        return ""
    return next(changes(decode_loosely(recorded), decode_loosely(new), "args"), "a value's type")


class _Player:
    def __init__(self, kernel: Kernel, recorded: Transcript) -> None:
        self.kernel, self.door, self.recorded = kernel, Door(kernel, self), recorded
        self.cut_off = not recorded.events or recorded.events[-1].kind != "end"
        self._lines, self._same = list[str](), 0
        self._inputs = deque(recorded.filter(INPUT_KINDS))

    def begin(self, request: Request) -> None:
        """The answer is in the recording."""

    def abandon(self, request: Request) -> None:
        """Nothing was started."""

    def stands_in(self, name: str) -> bool:
        """In a simulation, a plain tool that has a stand-in is recorded as an effect."""
        following = self.recorded.events[self.kernel.seq : self.kernel.seq + 1]
        return any(event.kind == "effect" and event.encoded.get("name") == name for event in following)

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
                if (step := recorded_input(self.door, inputs[0])) is None:
                    return
                self.door.admit(step, inputs.popleft().time_ns)
            elif kernel.clock.next_time() is None:
                kernel.stand_still()
            else:  # the new code is late; what it does next is the difference
                inputs.clear()
                last = math.inf

    def _compare(self) -> bool:
        self._lines += self.kernel.recorder.drain()
        ours, theirs = self._lines, self.recorded._lines
        while self._same < min(len(ours), len(theirs) - 1):
            if ours[self._same] != theirs[self._same + 1]:
                return False
            self._same += 1
        return True

    def so_far(self) -> Transcript:
        lines = [self.kernel.recorder.header, *self._lines[: self._same]]
        transcript = Transcript(lambda: lines)
        transcript.truncated = self.recorded.truncated
        return transcript

    def problem(self, args: tuple[Any, ...]) -> ReplayError | None:
        events, same = self.recorded.events, self._same
        changed = argument_changes(self.recorded.header["args"], args)
        lines = [f"The arguments are not the recorded ones: {changed}"] if changed else []
        if same < len(events):
            new = self.kernel.recorder.finish().events[same : same + 1]
            lines.append(difference(events[:same], events[same], new[0] if new else None).describe("recorded", "new"))
        return ReplayError("The replay parted from the recording. " + "\n".join(lines)) if lines else None
