"""The kernel: takes one step at a time, and runs the loop until that step's consequences are over.

It never decides by itself that time passes or that something comes in. A driver pumps it, and says.
"""

import asyncio
import inspect
import math
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from .._errors import CallboardError, Cancelled, describe_error
from .._transcript._recorder import Recorder
from .._values._immutable import ATOMS, forget_measures
from .._values._snapshot import snapshot, snapshot_or_opaque
from ._choices import Scheduler
from ._clock import Clock
from ._loop import Loop
from ._owner import Owner, Step
from ._tasks import Task
from ._waits import standstill, step_limit

MAX_STEPS = 2_000_000
_SLICE = 2048  # steps in one pump, after which the driver gets a turn
_ROUNDS = 50  # rounds of callbacks after which tasks that only spin let a message through


class Kernel:
    def __init__(self, recorder: Recorder, seed: int, max_steps: int | None, name: str = "") -> None:
        if type(seed) is not int:
            raise TypeError(f"seed must be an integer, not {seed!r}.")
        if max_steps is not None and not max_steps >= 1:
            raise ValueError(f"max_steps must be 1 or more, or None for no limit, not {max_steps!r}.")
        self.recorder, self.entries, self.seq = recorder, recorder.entries, 0
        self.seed, self.name = seed, name or f"seed-{seed}"
        self.steps, self.max_steps = 0, max_steps or math.inf
        self.owners: dict[Owner, None] = {}  # the living, in order of birth
        self.root = Owner(self, None, "main")
        self.clock = Clock()
        self.loop = Loop(self, self.clock, self.root)  # type: ignore[abstract]
        self.pending: deque[Step] = deque()  # the contents of every channel, in order of sending
        self.settling: list[tuple[Owner, asyncio.Future[None]]] = []
        self.scheduler: Scheduler | None = None
        self.invariants: list[Callable[[], None]] = []  # each is called after every step
        self.locals: dict[Hashable, Any] = {}  # state that upper layers keep for one run
        self.closing = self.ended = self._dropped = False
        self.result: Any = None
        self.error: BaseException | None = None
        self._rounds = 0

    def start(self, main: Callable[..., Any], args: tuple[Any, ...]) -> None:
        if not callable(main):
            if inspect.iscoroutine(main):
                main.close()
            raise TypeError(
                f"Give the function and its arguments, as in simulate(main, 2), not a {type(main).__name__}."
            )

        async def run_main() -> Any:
            result = main(*args)
            return await result if inspect.isawaitable(result) else result

        self.loop.start(run_main(), self.root, copy_context(), self._main_ended)

    def record(self, owner: Owner, kind: str, /, **fields: Any) -> int:
        values = [value if type(value) in ATOMS else snapshot(value) for value in fields.values()]
        return self.record_snapshots(owner, (kind, *fields), *values)

    def record_snapshots(self, owner: Owner, names: tuple[str, ...], *values: Any) -> int:
        """For values that can no longer change. `names` are the kind and the fields."""
        self.entries.extend((self.clock.now, owner.path, names, owner.cause, *values))
        self.seq += 1
        return self.seq

    def pump(self, until: float = math.inf) -> bool:
        """Runs what is due up to the time `until`. False means that it only paused, and must be pumped again."""
        loop, clock, ready, pending, due = self.loop, self.clock, self.loop.ready, self.pending, self.clock.due
        scheduler, invariants, pause = self.scheduler, self.invariants, min(self.steps + _SLICE, self.max_steps)
        with loop.entered():
            while self.steps < pause:
                if ready and self._run_callbacks():
                    continue
                if invariants:
                    self._check_invariants()
                if self.closing and self._wind_down():
                    if self.ended:
                        return True
                    continue
                if self.settling and not (pending or (scheduler and scheduler.mail)) and self._wake_settled():
                    continue
                step: Step | None
                if scheduler is not None and not self.closing:
                    step = scheduler.next_step(self)
                elif queue := pending or due or (not ready and clock.inputs):
                    step = queue.popleft()
                else:
                    step = None
                if step is not None:
                    self.steps += 1
                    owner = loop.owner = step.owner
                    owner.steps += 1
                    try:
                        step.run()
                    except (KeyboardInterrupt, SystemExit):
                        raise
                    except BaseException as error:
                        owner.fail(error)
                    if loop.resting:
                        loop.wake_resting()
                elif not (ready or clock.jump(until)):
                    return True
            if self.steps >= self.max_steps:
                self._exceed_limit()
        if self.recorder.streams:
            self.recorder.drain()
        return self.ended

    def _run_callbacks(self) -> bool:
        """Runs one round of callbacks. True if there are more that should go before any step."""
        loop = self.loop
        left = len(ready := loop.ready)
        self.steps += left
        while left:
            left -= 1
            if self.scheduler is not None:
                self.scheduler.order_callbacks(self)
            loop.run_callback(ready.popleft())
        self._rounds = self._rounds + 1 if ready else 0
        return self._rounds % _ROUNDS != 0

    def _check_invariants(self) -> None:
        for check in self.invariants:
            check()
        if self.closing:  # they need not hold while the run is taken apart
            self.invariants.clear()

    def _wake_settled(self) -> bool:
        for index, (owner, future) in enumerate(self.settling):
            if not owner.load or future.done():
                del self.settling[index]
                if not future.done():
                    future.set_result(None)
                    if self.scheduler is not None:
                        self.scheduler.settled(owner)
                return True
        return False

    def fail(self, error: BaseException, owner: Owner | None = None) -> None:
        """Ends the run. The first error is the one that it reports."""
        if self.error is None and not self.ended:
            self.error = error
            if owner is not None and owner is not self.root:
                error.add_note(f"Raised in {owner.path}, at {self.clock.now / 1e9:g} s.")
        self._close()

    def stand_still(self) -> None:
        """The driver has nothing more to give, and the run has not ended."""
        if self.closing:  # a task's clean-up waits for something that will never come
            self.steps += 1000
            for task in list(self.loop.tasks.values()):
                task.cancel_in_order()
        else:
            self.fail(standstill(self))

    def _main_ended(self, task: Task) -> None:
        try:
            self.result = task.result()
        except asyncio.CancelledError:
            if not self.closing:
                self.fail(CallboardError("main was cancelled, or awaited something that was."))
        except BaseException as error:
            self.fail(error)
        self._close()

    def _close(self) -> None:
        if not self.closing:
            self.closing = True
            self.max_steps = self.steps + 100_000 + 20 * len(self.loop.tasks)  # room for cleaning up

    def _exceed_limit(self) -> None:
        was_closing = self.closing
        self.fail(step_limit(self))
        if was_closing:
            self._end()

    def _wind_down(self) -> bool:
        """Takes the next step of closing. False means that tasks are still cleaning up."""
        loop = self.loop
        if not self._dropped:
            self._dropped = True
            if self.scheduler is not None:
                self.scheduler.give_back()
            self._drop_steps()
        while self.owners:
            owner = loop.owner = self.owners.popitem()[0]
            owner.stop()
            if owner.tasks:
                return True
        if loop.tasks:
            return False
        if loop.generators:
            generator, owner = loop.generators.pop()
            loop.start(generator.aclose(), owner, None, None)
        else:
            self._end()
        return True

    def _drop_steps(self) -> None:
        for queue in (self.pending, self.clock.due):
            for step in [queue.popleft() for _ in range(len(queue))]:
                if not step.drop():
                    queue.append(step)
        for step in self.clock.waiting():
            if step.drop():
                self.clock.cancel(step)

    def _end(self) -> None:
        self._drop_steps()
        for task in self.loop.failed_tasks:
            if task._log_traceback and (error := task.exception()):
                error.add_note("It was raised in a task that nobody awaited.")
                self.fail(error, task.owner)
        if self.error is None:
            self.record(self.root, "end", status="done", result=snapshot_or_opaque(self.result))
        else:
            self.result = None
            status = "cancelled" if isinstance(self.error, Cancelled) else "failed"
            self.record(self.root, "end", status=status, error=describe_error(self.error))
        self.abandon()

    def abandon(self) -> None:
        """Leaves the run where it is, as a crash would. Nothing more is recorded, and no task remains."""
        if self.ended:
            return
        self.closing = self.ended = True
        self.entries = []
        if self.loop.tasks:
            with self.loop.entered():
                for task in list(self.loop.tasks.values()):
                    task._log_destroy_pending = False  # type: ignore[attr-defined]
                    self.loop.owner = task.owner
                    with suppress(BaseException):  # clean-up that awaits cannot finish now
                        task.get_coro().close()
            self.loop.tasks.clear()
        self.loop.closed = True
        forget_measures()


def current_kernel(what: str) -> Kernel:
    loop = asyncio._get_running_loop()
    if type(loop) is not Loop:
        raise CallboardError(
            f"{what} works only inside a run, and not in an effect's body. "
            "Start one with simulate(main, ...) or await live(main, ...)."
        )
    return loop.kernel
