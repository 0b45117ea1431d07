"""The driver that takes its clock and its inputs from a transcript."""

import math
import os
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ._door import INPUT_KINDS, Door, Input, Request
from ._errors import ReplayError
from ._kernel import MAX_STEPS, Kernel
from ._recorder import Recorder
from ._run import Run, conclude
from ._transcript import BEHAVIOUR, Transcript

T = TypeVar("T")


class _NoWorld:
    def begin(self, request: Request) -> None:
        """The answer is in the recording."""

    def abandon(self, request: Request) -> None:
        """Nothing was started."""


def replay(
    transcript: Transcript | str | os.PathLike[str],
    main: Callable[..., Awaitable[T]],
    /,
    *args: Any,
    check: bool = True,
    max_steps: int | None = MAX_STEPS,
) -> Run[T]:
    """Runs `main(*args)` again from its recording, and raises `ReplayError` at the first event that differs."""
    recorded = transcript if isinstance(transcript, Transcript) else Transcript.read(transcript)
    if (behaviour := recorded.header["behaviour"]) != BEHAVIOUR:
        raise ReplayError(f"The recording has behaviour {behaviour} and this release {BEHAVIOUR}, so the bytes differ.")
    seed = recorded.header["seed"]
    kernel = Kernel(Recorder(seed, args), seed, max_steps)
    door, inputs = Door(kernel, _NoWorld()), deque(recorded.filter(INPUT_KINDS))
    kernel.start(main, args)
    try:
        while not kernel.ended:
            if not kernel.pump(inputs[0].time_ns if inputs else math.inf) or kernel.ended:
                continue
            if not inputs:
                kernel.stand_still()
                continue
            event = inputs.popleft()
            request = door.open.get((event.encoded["id"], event.encoded["attempt"]))
            if request is None or event.seq != kernel.seq + 1:
                break
            kernel.clock.advance(event.time_ns)
            kernel.clock.schedule(Input(request, event.kind, event.encoded), 0)
    finally:
        kernel.abandon()
    if parting := recorded.diff(kernel.recorder.finish()):
        kernel.error = ReplayError(f"The replay parted from the recording. {parting.describe('recorded', 'new')}")
        kernel.result = None
    return conclude(kernel, check, "It was raised in a replay; add check=False to get the new transcript.")
