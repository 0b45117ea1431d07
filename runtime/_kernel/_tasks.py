"""Tasks, futures and callbacks whose order never depends on an address."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from ._internals import enter_task, is_timeout, leave_task, running_loop, stops_worker_thread
from ._owner import Owner, Step

if TYPE_CHECKING:
    from ._loop import Loop

FIRST_HIDDEN = 1 << 40


class Future(asyncio.Future[Any]):
    number = 0

    def __hash__(self) -> int:
        if not self.number:
            self.number = next(self.get_loop().future_numbers)  # type: ignore[attr-defined]
        return self.number


class Task(asyncio.Task[Any]):
    """Hashed by its number in the run, since asyncio and anyio keep tasks in sets."""

    __slots__ = ("number", "on_done", "owner")

    number: int
    owner: Owner
    on_done: Callable[["Task"], None] | None
    get_loop: Callable[[], "Loop"]

    def __hash__(self) -> int:
        return self.number

    @property
    def hidden(self) -> bool:
        """Whether some runs lack it: those under another version of Python, or under another driver."""
        return self.number >= FIRST_HIDDEN

    cancel_in_order = asyncio.Task.cancel

    def cancel(self, msg: Any = None) -> bool:
        # anyio walks its scopes in the order of their addresses, so the tasks that are
        # cancelled together are woken in the order of their birth instead.
        ready = self.get_loop().ready
        before = len(ready)
        cancelled = super().cancel(msg)
        if woken := [ready.pop() for _ in range(len(ready) - before)]:
            if not ready or type(ready[-1]) is not Cancellations:
                ready.append(Cancellations(self.get_loop()))
            ready[-1].args.extend((self.number, callback) for callback in reversed(woken))
        return cancelled

    def add_done_callback(self, fn: Callable[..., object], /, *, context: Context | None = None) -> None:
        if stops_worker_thread(fn):
            fn(self)
            self.get_loop().refuse("A thread")
        super().add_done_callback(fn, context=context)


def run_at_once(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Runs a coroutine that never suspends. anyio insists on a current task, so a finished one stands in."""
    loop: Any = running_loop()
    task = loop.finished_task
    enter_task(loop, task)
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    finally:
        leave_task(loop, task)


class Callback:
    """What `call_soon` returns. `task` is set if the callback is a step of that task."""

    __slots__ = ("args", "callback", "context", "owner", "task")

    def __init__(self, callback: Any, args: Any, context: Context, owner: Owner, task: Task | None) -> None:
        self.callback = callback
        self.args = args
        self.context = context
        self.owner = owner
        self.task = task

    def cancel(self) -> None:
        self.callback = None

    def cancelled(self) -> bool:
        return self.callback is None

    def get_context(self) -> Context:
        return self.context


class Cancellations(Callback):
    """Holds the place of wake-ups that were caused by cancelling, until all of them are known."""

    __slots__ = ()

    def __init__(self, loop: "Loop") -> None:
        def wake(*woken: tuple[int, Callback]) -> None:
            loop.ready.extendleft(callback for _, callback in sorted(woken, key=itemgetter(0))[::-1])

        super().__init__(wake, [], Context(), loop.kernel.current, None)


class Timer(Step):
    """What `call_later` and `call_at` return."""

    __slots__ = ("args", "callback", "context", "deadline", "loop")

    def __init__(self, loop: "Loop", deadline: float, callback: Any, args: Any, context: Context) -> None:
        self.loop = loop
        self.owner = loop.kernel.current
        self.sender = None
        self.deadline = deadline
        self.callback = callback
        self.args = args
        self.context = context

    def run(self) -> None:
        if self.callback is not None:
            callback = self.loop.last = self.callback
            self.callback = None  # so that cancelling it now costs nothing
            self.context.run(callback, *self.args)

    def cancel(self) -> None:
        if self.callback is not None:
            self.callback = self.args = None
            self.loop.clock.cancel(self)

    def cancelled(self) -> bool:
        return self.args is None

    def when(self) -> float:
        return self.deadline

    @property
    def is_work(self) -> bool:
        return not is_timeout(self.callback)

    @property
    def withdrawn(self) -> bool:
        return self.callback is None

    def describe(self) -> str:
        return "a timer"


class Timeout(Timer):
    """A timer that the library sets to bound a wait."""

    __slots__ = ()

    is_work = False


class Deadline(Timer):
    """A timer set for a time, whose callback may compare that float with the loop's."""

    __slots__ = ()

    def run(self) -> None:
        if self.callback is not None:
            self.loop.clock.seconds = max(self.loop.clock.seconds, self.deadline)
            super().run()
