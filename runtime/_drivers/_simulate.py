"""The driver whose clock jumps."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Iterable
from contextvars import copy_context
from typing import Any, TypedDict, TypeVar, TypeVarTuple, Unpack, overload

from .._effects import BodyRunner, EffectRequest, Input
from .._kernel import MAX_STEPS, Kernel, hosting
from .._transcript import Keep, Recorder
from ._recorded import RecordedAnswers, Reuse, recordings
from ._run import Run, conclude, simulate_again
from ._stand_ins import Simulator, StandIns, allowed_names

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class SimulateOptions(TypedDict, total=False):
    seed: int
    schedule: str | None
    check: bool
    stand_ins: StandIns | None
    reuse: Reuse | None
    record_missing: bool
    allow: Iterable[Any]
    deps: Any
    max_steps: int | None
    record: Keep


@overload
def simulate(main: Callable[[*Ts], Awaitable[T]], /, *args: *Ts, **options: Unpack[SimulateOptions]) -> Run[T]: ...
@overload
def simulate(main: Callable[[*Ts], T], /, *args: *Ts, **options: Unpack[SimulateOptions]) -> Run[T]: ...
def simulate(
    main: Callable[[*Ts], Any],
    /,
    *args: *Ts,
    seed: int = 0,
    schedule: str | None = None,
    check: bool = True,
    stand_ins: StandIns | None = None,
    reuse: Reuse | None = None,
    record_missing: bool = False,
    allow: Iterable[Any] = (),
    deps: Any = None,
    max_steps: int | None = MAX_STEPS,
    record: Keep = "memory",
) -> Run[Any]:
    """Runs `main(*args)` on a virtual clock that jumps whenever everything waits.

    `stand_ins` maps an effect, a tool or the name of one to a value, an exception, a `StandIn`, or a plain or async
    function of its arguments. One that is never used is no error, but one that nearly names a tool that ran gets a
    warning.

    `reuse` is one recording or several. It answers the other effects, by caller and request, with the recorded
    latencies.

    With `record_missing`, an effect that has neither really runs, with `deps`, in no virtual time. Give `record` a path
    to keep the new answers. If it has `repeatable=False` and a recording has any call of it, `allow` must name it too,
    since this may be the same act in other words.

    A failed run raises its error, unless `check` is False. `record` is "memory", "digest" to keep no more than that, or
    a path to which the transcript streams.

    `schedule` repeats a run that `explore` found, with its seed and its faults. Give the same `stand_ins` and `reuse`
    again. If the code no longer has a place for one of its departures, `ReplayError` is raised.
    """
    recorded, allowed = recordings(reuse, may_be_missing=record_missing), allowed_names(allow) if allow else ()
    if allowed and not record_missing:
        raise ValueError("In a simulation, allow is for effects that record_missing=True would run. Give that too.")
    if schedule is not None:
        from ._explore._program import Program

        if record_missing or deps is not None:
            raise ValueError("A schedule is repeated as it was explored, with no record_missing or deps.")
        return Program(main, args, seed, stand_ins, max_steps, recorded).repeat(schedule, check, record)
    for_real = _BodyThread() if record_missing else None
    simulator = Simulator(stand_ins, None if recorded is None else RecordedAnswers(recorded), for_real, deps, allowed)
    # A body that really runs must not share its idempotency key with another run's.
    kernel = Kernel(Recorder(seed, args, record), seed, max_steps, os.urandom(12).hex() if for_real else "")
    simulator.attach(kernel)
    kernel.start(main, args)
    try:
        run_to_end(kernel)
    except (KeyboardInterrupt, SystemExit):
        kernel.recorder.finish()  # a file gets the events so far
        raise
    finally:
        if for_real is not None:
            for_real.close()
    if kernel.error is None:
        run = conclude(kernel, check, "")
        simulator.warn_of_misspellings()
        return run
    return conclude(kernel, check, simulate_again(main, args, seed=seed))


def run_to_end(kernel: Kernel) -> None:
    try:
        while not kernel.ended:
            if kernel.pump() and not kernel.ended:
                kernel.stand_still()
    finally:
        kernel.abandon()


class _BodyThread:
    """Runs the bodies for `record_missing`: one at a time, in another thread, while the virtual clock stands still."""

    def __init__(self) -> None:
        self._bodies: BodyRunner | None = None
        self._started = threading.Event()

    def __call__(self, request: EffectRequest, bodies: BodyRunner) -> list[Input]:
        context = copy_context()
        context.run(hosting.set, None)  # hosted code may not wait for a thread
        return context.run(self._wait_for, request, bodies)

    def _wait_for(self, request: EffectRequest, bodies: BodyRunner) -> list[Input]:
        if self._bodies is None:
            self._bodies = bodies
            self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(bodies)), daemon=True)
            self._thread.start()
            self._started.wait()
        return asyncio.run_coroutine_threadsafe(_perform(request, bodies), self._loop).result()

    async def _serve(self, bodies: BodyRunner) -> None:
        self._loop, self._over = asyncio.get_running_loop(), asyncio.Event()
        self._started.set()
        await self._over.wait()
        await bodies.resources.close()

    def close(self) -> None:
        if self._bodies is not None:
            self._loop.call_soon_threadsafe(self._over.set)
            self._thread.join()


async def _perform(request: EffectRequest, bodies: BodyRunner) -> list[Input]:
    chunks: list[Input] = []
    effect = request.effect
    try:
        async with asyncio.timeout(effect.timeout):
            result = await bodies.perform(request, chunks.append)
    except TimeoutError:
        late = TimeoutError(f"{effect.name} gave no result in {effect.timeout:g} s.")
        result = request.failure(late)
    return [*chunks, result]
