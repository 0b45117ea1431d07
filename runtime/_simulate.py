"""The driver whose clock jumps."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from ._door import Door
from ._kernel import MAX_STEPS, Kernel
from ._recorder import Keep, Recorder
from ._run import Run, call_text, conclude
from ._stand_ins import SimulatedWorld, StandIns

T = TypeVar("T")


@overload
def simulate(
    main: Callable[..., Awaitable[T]],
    /,
    *args: Any,
    seed: int = 0,
    schedule: str | None = None,
    check: bool = True,
    stand_ins: StandIns | None = None,
    max_steps: int | None = MAX_STEPS,
    record: Keep = "memory",
) -> Run[T]: ...
@overload
def simulate(
    main: Callable[..., T],
    /,
    *args: Any,
    seed: int = 0,
    schedule: str | None = None,
    check: bool = True,
    stand_ins: StandIns | None = None,
    max_steps: int | None = MAX_STEPS,
    record: Keep = "memory",
) -> Run[T]: ...
def simulate(
    main: Callable[..., Any],
    /,
    *args: Any,
    seed: int = 0,
    schedule: str | None = None,
    check: bool = True,
    stand_ins: StandIns | None = None,
    max_steps: int | None = MAX_STEPS,
    record: Keep = "memory",
) -> Run[Any]:
    """Runs `main(*args)` on a virtual clock that jumps whenever everything waits.

    A failed run raises its error, unless `check` is False. `record` is "memory", "digest"
    to keep no more than that, or a path to which the transcript streams. `schedule` repeats a
    run that `explore` found.
    """
    if schedule is not None:
        from ._explore._program import Program

        return Program(main, args, seed, stand_ins, max_steps).repeat(schedule, check, record)
    kernel = Kernel(Recorder(seed, args, record), seed, max_steps)
    Door(kernel, SimulatedWorld(stand_ins))
    kernel.start(main, args)
    run_to_end(kernel)
    if kernel.error is None:
        return conclude(kernel, check, "")
    again = call_text("simulate", main, args, seed=seed)
    return conclude(kernel, check, f"Run it again with {again}; add check=False to get its transcript.")


def run_to_end(kernel: Kernel) -> None:
    try:
        while not kernel.ended:
            if kernel.pump() and not kernel.ended:
                kernel.stand_still()
    finally:
        kernel.abandon()
