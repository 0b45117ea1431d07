"""The driver whose clock follows the wall, and whose effects really run."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ._body import perform
from ._door import Door, Input, Request
from ._events import Event, EventReader
from ._kernel import MAX_STEPS, Kernel
from ._recorder import Recorder
from ._resources import Resources
from ._run import Run, conclude

T = TypeVar("T")


async def live(
    main: Callable[..., Awaitable[T]],
    /,
    *args: Any,
    seed: int = 0,
    check: bool = True,
    deps: Any = None,
    on_event: Callable[[Event], object] | None = None,
    max_steps: int | None = MAX_STEPS,
) -> Run[T]:
    """Runs `main(*args)` for real, in the caller's event loop, and records what comes in."""
    kernel = Kernel(Recorder(seed, args), seed, max_steps)
    world = LiveWorld(kernel, deps, on_event)
    kernel.start(main, args)
    await world.drive()
    return conclude(kernel, check, "To run it again offline, pass check=False and give its transcript to replay().")


class LiveWorld:
    def __init__(self, kernel: Kernel, deps: Any, on_event: Callable[[Event], object] | None) -> None:
        self._on_event, self._reader, self._resources = on_event, EventReader(), Resources()
        self._kernel, self._deps, self._door = kernel, deps, Door(kernel, self)
        self._loop, self._began = asyncio.get_running_loop(), time.monotonic_ns()
        self._bodies: dict[Request, asyncio.Task[None]] = {}
        self._inputs: deque[tuple[int, Input]] = deque()
        self._changed = asyncio.Event()

    def _elapsed(self) -> int:
        return time.monotonic_ns() - self._began

    def begin(self, request: Request) -> None:
        task = self._bodies[request] = self._loop.create_task(self._perform(request))
        task.add_done_callback(lambda _: self._bodies.pop(request))

    def abandon(self, request: Request) -> None:
        if request in self._bodies:
            self._bodies[request].cancel()

    async def _perform(self, request: Request) -> None:
        def arrive(kind: str, data: dict[str, Any]) -> None:
            self._inputs.append((self._elapsed(), Input(request, kind, data)))
            self._changed.set()

        name = self._kernel.name
        arrive("result", await perform(request, name, self._deps, self._resources, lambda it: arrive("chunk", it)))

    async def drive(self) -> None:
        kernel = self._kernel
        try:
            while not kernel.ended:
                until = self._inputs[0][0] if self._inputs else self._elapsed()
                idle = kernel.pump(until)
                if self._on_event is not None:
                    for line in kernel.recorder.drain():
                        self._on_event(self._reader.read(line))
                if not idle:
                    await asyncio.sleep(0)
                elif self._inputs and not kernel.ended:
                    step = self._inputs.popleft()[1]
                    if not step.request.future.done():
                        kernel.clock.advance(until)
                        kernel.clock.schedule(step, 0)
                elif not kernel.ended:
                    await self._wait()
        finally:
            kernel.abandon()
            await asyncio.gather(*self._bodies.values(), return_exceptions=True)
            await self._resources.close()

    async def _wait(self) -> None:
        when = self._kernel.clock.next_time()
        if when is None and not self._door.open:
            self._kernel.stand_still()
            return
        self._changed.clear()
        timer = None if when is None else self._loop.call_later((when - self._elapsed()) / 1e9, self._changed.set)
        await self._changed.wait()
        if timer:
            timer.cancel()
