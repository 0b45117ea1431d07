"""The kernel: takes one step at a time, and runs the loop until that step's consequences are over.

It never decides that time passes or that something comes in. The driver that pumps it does.
"""

import asyncio
import inspect
import math
from collections import deque
from collections.abc import Callable, Hashable
from contextvars import copy_context
from typing import Any, Literal, TypeVar

from .. import _stored as stored
from .._errors import CallboardError, Cancelled, describe_error
from .._run_variables import starting_context
from .._transcript import Recorder
from .._values import forget_measures, recorded_result
from ._clock import Clock, nanoseconds
from ._dismissal import dismiss_guests
from ._interface import KernelAPI, Owner, Scheduler, Step
from ._internals import discard, running_loop
from ._loop import Loop, Timeout
from ._tasks import Task
from ._waits import standstill, step_limit

T = TypeVar("T")
More = Callable[[], float | None]

MAX_STEPS = 2_000_000
_SLICE = 2048  # steps in one pump, after which the driver gets a turn
_ROUNDS = 50  # rounds of callbacks after which tasks that only spin let a message through


class _Locals(dict[type, Any]):
    def __missing__(self, cls: type) -> Any:
        local = self[cls] = cls()
        return local


class Kernel:
    """One run. `KernelAPI` documents the part that the layers above use."""

    # CPython reads attributes more slowly from an object that has thirty or more, unless they are slots.
    __slots__ = (
        "__weakref__", "_dropped", "_locals", "_rounds", "_scheduler", "clock", "closing", "current", "ended",
        "entries", "error", "explored", "invariants", "local", "loop", "max_steps", "name", "owners", "pending",
        "recorder", "result", "root", "running", "schedule", "seed", "send", "seq", "settling", "start_task", "steps",
        "unschedule",
    )  # fmt: skip

    def __init__(self, recorder: Recorder, seed: int, max_steps: int | None, name: str = "") -> None:
        if type(seed) is not int:
            raise TypeError(f"seed must be an integer, not {seed!r}.")
        if max_steps is not None and not max_steps >= 1:
            raise ValueError(f"max_steps must be 1 or more, or None for no limit, not {max_steps!r}.")
        self.recorder, self.entries, self.seq = recorder, recorder.entries, 0
        self.seed, self.name = seed, name or f"seed-{seed}"
        self.steps, self.max_steps = 0, max_steps or math.inf
        self.root: Owner = Owner(self, None, "main")
        self.current: Owner = self.root
        self.owners = self.root.living
        self.clock = Clock()
        self.loop = Loop(self, self.clock)  # type: ignore[abstract]
        self.pending: deque[Step] = deque()  # the contents of every channel, in order of sending
        self.send, self.schedule, self.unschedule = self.pending.append, self.clock.schedule, self.clock.cancel
        self.start_task = self.loop.start
        self.settling: list[tuple[Owner, asyncio.Future[None]]] = []
        self._scheduler: Scheduler | None = None
        self.invariants: list[Callable[[], None]] = []  # each is called after every step
        self._locals = _Locals()
        self.local: Callable[[type[T]], T] = self._locals.__getitem__
        self.running = self.closing = self.ended = self.explored = self._dropped = False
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

        @stored.run_main
        async def run_main() -> Any:
            result = main(*args)
            return await result if inspect.isawaitable(result) else result

        self.loop.start(run_main(), self.root, starting_context(), self._main_ended)

    def reseed(self, seed: int) -> None:
        """For a resumed run, before its first step."""
        self.seed = self.recorder.seed = seed

    def explore_with(self, scheduler: Scheduler) -> None:
        self._scheduler, self.explored = scheduler, True

    def provide(self, local: object) -> None:
        self._locals[type(local)] = local

    def pump(self, until: float = math.inf, more: More | None = None) -> bool:
        """Runs what is due up to the time `until`. False means that it only paused, and must be pumped again.

        Whenever it is idle it calls `more`, which may let an input in, and gives the next `until`, or None to stop.
        """
        return self.loop.call_inside(self._pump, until, more)

    def has_work(self, until: float) -> bool:
        """False if a pump would do nothing, which is quicker to learn than to find out."""
        clock = self.clock
        if self.loop.ready or self.pending or clock.due or clock.inputs or self.closing or self.settling:
            return True
        return (due := clock.next_time()) is not None and due <= until

    def _pump(self, until: float, more: More | None) -> bool:
        loop, clock, ready, pending, due = self.loop, self.clock, self.loop.ready, self.pending, self.clock.due
        scheduler, invariants, pause = self._scheduler, self.invariants, min(self.steps + _SLICE, self.max_steps)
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
                step = scheduler.next_step()
            elif queue := pending or due or (not ready and clock.inputs):
                step = queue.popleft()
            else:
                step = None
            if step is not None:
                self.steps += 1
                owner = self.current = step.owner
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
                if more is None or (later := more()) is None:
                    return True
                until = later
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
            if self._scheduler is not None:
                self._scheduler.order_callbacks(ready)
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
                    if self._scheduler is not None:
                        self._scheduler.settled(owner)
                return True
        return False

    def fail(self, error: BaseException, owner: Owner | None = None) -> None:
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
            if self._scheduler is not None:
                self._scheduler.give_back()
            self._drop_steps()
        while self.owners:
            owner = self.current = self.owners.popitem()[0]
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
        self.loop.report_unseen_errors()
        if self.error is None:
            self.root.record(stored.END, "done", recorded_result(self.result))
        else:
            self.result = None
            self.root.record(stored.ERROR_END, status_of(self.error), describe_error(self.error))
        self.abandon()

    def abandon(self) -> None:
        """Leaves the run where it is, as a crash would. Nothing more is recorded, and no task remains."""
        if self.ended:
            return
        self.closing = self.ended = True
        self.entries = []
        if self.loop.tasks:
            self.loop.call_inside(self._discard_tasks)
        self.loop.closed = True
        forget_measures()

    def _discard_tasks(self) -> None:
        dismiss_guests(self.loop)
        while tasks := list(self.loop.tasks.values()):  # cleaning up may start more
            self.loop.tasks.clear()
            for task in tasks:
                self.current = task.owner
                discard(task)

    # The rest of KernelAPI.

    @property
    def now(self) -> int:
        return self.clock.now

    def set_timeout(self, seconds: float, callback: Callable[..., object], *args: object) -> Timeout:
        timer = Timeout(self.loop, self.clock.seconds + seconds, callback, args, copy_context())
        self.clock.schedule(timer, nanoseconds(seconds))
        return timer

    def settled(self) -> asyncio.Future[None]:
        future = asyncio.Future[None](loop=self.loop)
        self.settling.append((self.current, future))
        return future

    def record(self, owner: Owner, fields: stored.Fields, cause: int, values: tuple[Any, ...]) -> int:
        self.entries += (self.clock.now, owner.path, fields, cause) + values  # noqa: RUF005 (unpacking is slower)
        self.seq = seq = self.seq + 1
        return seq

    def choose(self, label: str, count: int) -> int:
        return 0 if self._scheduler is None else self._scheduler.choose(label, count)

    def fault(self, kind: str, label: str) -> bool:
        return self._scheduler is not None and self._scheduler.fault(kind, label)

    def touch(self, shared: Hashable) -> None:
        if self._scheduler is not None:
            self._scheduler.touch(shared)


def status_of(error: BaseException | None) -> Literal["done", "cancelled", "failed"]:
    return "done" if error is None else "cancelled" if isinstance(error, Cancelled) else "failed"


def running_kernel() -> Kernel | None:
    loop = running_loop()
    return loop.kernel if type(loop) is Loop else None


def whole_kernel(what: str) -> Kernel:
    """The running kernel. `what` names the caller in the error if there is none."""
    loop = running_loop()
    if type(loop) is not Loop:
        raise CallboardError(
            f"{what} works only inside a run, and not in an effect's body. "
            "Start one with simulate(main, ...) or await live(main, ...)."
        )
    return loop.kernel


current_kernel: Callable[[str], KernelAPI] = whole_kernel
