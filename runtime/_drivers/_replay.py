"""The driver that takes its clock and its inputs from a transcript."""

import math
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, TypeVarTuple, overload

from .. import _advice as advice
from .._effects import INPUT_KINDS, Boundary, Driver, EffectRequest, open_questions
from .._errors import ReplayError
from .._kernel import MAX_STEPS, Kernel
from .._stored import BEHAVIOUR, BY_HAND, FORK, IDENTITY, INTERRUPTED
from .._transcript import Event, Recorder, Transcript, difference, lines_of
from ._recorded import Recording, adopt_generated, argument_changes, as_transcript, key_of, recorded_input
from ._run import Run, Status, conclude, copies

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


@overload
def replay(
    transcript: Recording,
    main: Callable[[*Ts], Awaitable[T]],
    /,
    *args: *Ts,
    check: bool = True,
    max_steps: int | None = MAX_STEPS,
) -> Run[T]: ...
@overload
def replay(
    transcript: Recording,
    main: Callable[[*Ts], T],
    /,
    *args: *Ts,
    check: bool = True,
    max_steps: int | None = MAX_STEPS,
) -> Run[T]: ...
def replay(
    transcript: Recording,
    main: Callable[[*Ts], Any],
    /,
    *args: *Ts,
    check: bool = True,
    max_steps: int | None = MAX_STEPS,
) -> Run[Any]:
    """Runs `main(*args)` again from its recording, and raises `ReplayError` at the first event that differs.

    It takes no wall time and runs no effect. A recording of a failed run fails again, with the same error, and one of a
    cancelled or waiting run gives that status. A recording that stops short replays that far, as "interrupted".
    """
    recorded = as_transcript(transcript)
    if (behaviour := recorded.header["behaviour"]) != BEHAVIOUR:
        raise ReplayError(
            f"The recording has behaviour {behaviour} and this release {BEHAVIOUR}, so the bytes would differ. "
            "Replay it with the release that made it, or use its answers with simulate(..., reuse=recording)."
        )
    spare_args = copies(args)
    player = _Player(recorded, main, args, max_steps, simulated=True)
    if player.stood_in and player.same < len(recorded):  # it may have been a tool that calls an effect of its own name
        other = _Player(recorded, main, spare_args, max_steps, simulated=False)
        player = other if other.same > player.same else player
    if (problem := player.problem()) is None and player.cut_off:
        time = recorded.events[-1].time if len(recorded) else 0.0
        status: Status = "waiting" if player.waits else "interrupted"
        return Run(status, None, None, time, player.so_far(), player.questions * player.waits)
    again = "It was raised in a replay; add check=False to get the new transcript."
    return conclude(player.kernel, check, again, problem)


class _Player(Driver):
    """One playing of the recording. It starts nothing for a request, since the answer is in there."""

    def __init__(
        self, recorded: Transcript, main: Callable[..., Any], args: tuple[Any, ...], steps: int | None, simulated: bool
    ) -> None:
        seed = recorded.header["seed"]
        self.kernel = kernel = Kernel(Recorder(seed, args), seed, steps)
        kernel.recorder.lineage = recorded.header.get(FORK)
        self.boundary, self.recorded, self._args = Boundary(kernel, self), recorded, args
        self._simulated, self.stood_in = simulated, False
        self.cut_off = not recorded.events or recorded.events[-1].kind != "end"
        self._lines, self.same = list[str](), 0
        self._inputs = deque(recorded.filter(INPUT_KINDS))
        self._lost = {key_of(it) for it in self._inputs if it.encoded.get("error") == INTERRUPTED["error"]}
        kernel.start(main, args)
        try:
            self._play()
            self.questions = open_questions(self.boundary)
            self.waits = bool(self.boundary.open) and all(request.waits for request in self.boundary.open.values())
        finally:
            kernel.abandon()

    def identify(self, request: EffectRequest) -> str:
        """A run that was resumed by changed code kept its old ids, so they need not be in order."""
        event = self._coming_effect(request.effect.name)
        if event is None or event.actor != request.owner.path:
            return ""
        adopt_generated(request, event.encoded.get("arguments", {}))
        if request.traits.loose_identity and IDENTITY in event.encoded:
            request.identity = (event.data[IDENTITY],)
        return key_of(event)[0]

    def _coming_effect(self, name: str) -> Event | None:
        following = self.recorded.events[self.kernel.seq : self.kernel.seq + 1]
        return next((it for it in following if it.kind == "effect" and it.encoded.get("name") == name), None)

    def stands_in(self, name: str, actor: str) -> bool:
        """In a simulation, a plain tool that has a stand-in is recorded as an effect."""
        stands_in = self._simulated and self._coming_effect(name) is not None
        self.stood_in |= stands_in
        return stands_in

    def answers_turn(self, actor: str, turn: int) -> bool:
        event = self._coming_effect(BY_HAND)
        return event is not None and (event.actor, event.encoded.get("arguments")) == (actor, {"turn": turn})

    def _play(self) -> None:
        kernel, events, inputs = self.kernel, self.recorded.events, self._inputs
        last: float = events[-1].time_ns if events else 0
        while not kernel.ended and self.same < len(events):
            idle = kernel.pump(inputs[0].time_ns if inputs else last)
            if not self._compare() or kernel.ended or (idle and self.same == len(events)):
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
        while self.same < min(len(ours), len(theirs) - 1):
            if ours[self.same] != theirs[self.same + 1]:
                return False
            self.same += 1
        return True

    def so_far(self) -> Transcript:
        lines = [self.kernel.recorder.header, *self._lines[: self.same]]
        return Transcript(lambda: lines, truncated=self.recorded.truncated)

    def problem(self) -> Exception | None:
        events, same, parting = self.recorded.events, self.same, None
        changed = argument_changes(self.recorded.header["args"], self._args)
        lines = [f"The arguments are not the recorded ones: {changed}"] if changed else []
        if same < len(events):
            new = self.kernel.recorder.finish().events[same : same + 1]
            parting = difference(events[:same], events[same], new[0] if new else None)
            lines.append(parting.describe("recorded", "new"))
        error = ReplayError("The replay parted from the recording. " + "\n".join(lines))
        return advice.with_fields(error, causes=len(parting.causes) if parting else 0) if lines else None
