"""An asyncio event loop on the virtual clock, with no sockets, and tasks and timers whose order never varies."""

import asyncio
import sys
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from functools import cached_property
from itertools import count
from operator import itemgetter
from types import MethodType
from typing import TYPE_CHECKING, Any, NoReturn

from .._errors import CallboardError
from . import _internals as internals
from ._clock import Clock, nanoseconds
from ._interface import Owner, Step

if TYPE_CHECKING:
    from ._kernel import Kernel

_CANCEL_RETRIES = 64


class Future(asyncio.Future[Any]):
    number = 0

    def __hash__(self) -> int:
        if not self.number:
            self.number = next(self.get_loop().future_numbers)  # type: ignore[attr-defined]
        return self.number


class Task(asyncio.Task[Any]):
    """Hashed by its number in the run, since asyncio and anyio keep tasks in sets."""

    __slots__ = ("hidden", "number", "on_done", "owner")

    number: int
    hidden: bool  # whether some runs lack it: those under another version of Python, or under another driver
    owner: Owner
    on_done: Callable[["Task"], None] | None
    get_loop: Callable[[], "Loop"]

    def __hash__(self) -> int:
        return self.number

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
        if internals.stops_worker_thread(fn):
            fn(self)
            self.get_loop().refuse("A thread")
        super().add_done_callback(fn, context=context)


def run_at_once(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Runs a coroutine that never suspends. anyio insists on a current task, so a finished one stands in."""
    loop: Any = internals.running_loop()
    task = loop.finished_task
    internals.enter_task(loop, task)
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    finally:
        internals.leave_task(loop, task)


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
        return not internals.is_timeout(self.callback)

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


class Loop(asyncio.AbstractEventLoop):
    def __init__(self, kernel: "Kernel", clock: Clock) -> None:
        self.kernel = kernel
        self.clock = clock
        self.last: object = None  # the latest plain callback, to name one that never rests
        self.ready: deque[Callback] = deque()
        self.resting: list[Callback] = []
        self.tasks: dict[int, Task] = {}  # held strongly, so that the collector never runs their clean-up
        self.failed_tasks: list[Task] = []
        self.generators: list[tuple[AsyncGenerator[Any, Any], Owner]] = []
        self.future_numbers = count(1)
        self.closed = False
        self._task_numbers, self._hidden_numbers = count(1), count(1 << 40)
        self._retries: dict[object, int] = {}
        self._generators_pruned_at = 64

    @contextmanager
    def entered(self) -> Iterator[None]:
        kernel, hooks, was_running = self.kernel, sys.get_asyncgen_hooks(), self.kernel.running
        with internals.as_running_loop(self):
            sys.set_asyncgen_hooks(self._hold_generator, lambda generator: None)
            kernel.running = True
            try:
                yield
            finally:
                kernel.running = was_running
                sys.set_asyncgen_hooks(*hooks)

    def run_callback(self, handle: Callback) -> None:
        callback, task = handle.callback, handle.task
        if callback is None:
            return
        owner = self.kernel.current = handle.owner
        owner.steps += 1
        try:
            handle.context.run(callback, *handle.args)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            owner.fail(error)
        finally:
            if task is None:
                self.last = callback
            elif task.done():
                self._retire(task)

    def _retire(self, task: Task) -> None:
        if self.tasks.pop(task.number, None) and task.owner.tasks:
            del task.owner.tasks[task.number]
            if task.on_done is not None:
                task.on_done(task)
            elif internals.has_unseen_error(task):
                self.failed_tasks.append(task)

    def start(
        self,
        coro: Any,
        owner: Owner,
        context: Context | None,
        on_done: Callable[[Task], None] | None,
        hidden: bool = False,
    ) -> Task:
        """A hidden task does not shift the numbers of the others, on which their order in a set depends."""
        task, number = Task.__new__(Task), next(self._hidden_numbers if hidden else self._task_numbers)
        task.number, task.hidden, task.owner, task.on_done = number, hidden, owner, on_done
        Task.__init__(task, coro, loop=self, name=owner.path, context=context)
        if owner.tasks is None:
            owner.tasks = {}
        self.tasks[number] = owner.tasks[number] = task
        return task

    def create_task(self, coro: Any, *, name: str | None = None, context: Context | None = None, **_: Any) -> Task:
        hidden = internals.WAIT_FOR_MAKES_A_TASK and internals.called_by_wait_for()
        task = self.start(coro, self.kernel.current, context, None, hidden)
        if name is not None:
            task.set_name(name)
        return task

    def create_future(self) -> asyncio.Future[Any]:
        # A task awaits asyncio's own class faster, and a sleep's future never gets into a set.
        return asyncio.Future(loop=self) if sys._getframe(1).f_code is internals.SLEEP else Future(loop=self)

    @cached_property
    def finished_task(self) -> Task:
        async def nothing() -> None: ...

        task = self.start(nothing(), self.kernel.current, None, None, hidden=True)
        self.run_callback(self.ready.pop())
        return task

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        if context is None:
            context = copy_context()
        task = getattr(callback, "__self__", None)  # asyncio binds a task's steps to it; a call would cost each one
        if type(task) is Task:
            handle = Callback(callback, args, context, task.owner, task)
        else:
            handle = Callback(callback, args, context, self.kernel.current, None)
            if type(callback) is MethodType and internals.is_cancel_retry(callback):
                # A task that needs time to clean up would keep the loop busy for ever, so the retries
                # rest until something happens.
                tries = self._retries[task] = self._retries.get(task, 0) + 1
                if tries % _CANCEL_RETRIES == 0:
                    self.resting.append(handle)
                    return handle
        self.ready.append(handle)
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        timer = Timer(self, self.clock.seconds + delay, callback, args, copy_context() if context is None else context)
        self.clock.schedule(timer, nanoseconds(delay))
        return timer

    def call_at(self, when: float, callback: Any, *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        timer = Deadline(self, when, callback, args, copy_context() if context is None else context)
        self.clock.schedule(timer, nanoseconds(when - self.clock.seconds))
        return timer

    def wake_resting(self) -> None:
        self.ready.extend(self.resting)
        self.resting.clear()
        self._retries.clear()

    def _hold_generator(self, generator: AsyncGenerator[Any, Any]) -> None:
        if len(self.generators) >= self._generators_pruned_at:
            self.generators = [held for held in self.generators if held[0].ag_frame]  # type: ignore[attr-defined]
            self._generators_pruned_at = 2 * len(self.generators) + 64
        self.generators.append((generator, self.kernel.current))

    def time(self) -> float:
        return self.clock.seconds

    def is_running(self) -> bool:
        return self.kernel.running

    def is_closed(self) -> bool:
        return self.closed

    get_debug = staticmethod(bool)  # always False; every new future asks, and a def would cost it a frame

    def get_task_factory(self) -> None:
        return None

    def get_exception_handler(self) -> None:
        return None

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        # A report on a future comes from the collector, at no repeatable moment. Failed tasks
        # are found by `failed_tasks`, and a task group raises what it reports here.
        if "future" not in context and "task" not in context and self.kernel.running:
            self.kernel.current.fail(context.get("exception") or CallboardError(context["message"]))

    def refuse(self, what: str) -> NoReturn:
        error = CallboardError(
            f"{what} cannot be used inside a run ({self.kernel.current.path} tried), because it would not repeat. "
            "Move that work into a function marked @effect."
        )
        if internals.running_loop() is self:
            self.kernel.fail(error, self.kernel.current)  # an HTTP client would catch it, and retry
        raise error


def _refuser(what: str) -> Callable[..., Coroutine[Any, Any, Any]]:
    return lambda self, *args, **kwargs: self.refuse(what)


for _what, _names in {
    "A thread": "run_in_executor call_soon_threadsafe set_default_executor",
    "A subprocess": "subprocess_exec subprocess_shell connect_read_pipe connect_write_pipe",
    "A signal handler": "add_signal_handler",
    "A task factory": "set_task_factory",
    "A socket": "getaddrinfo getnameinfo create_connection create_server create_unix_connection create_unix_server "
    "create_datagram_endpoint connect_accepted_socket start_tls sendfile add_reader add_writer sock_accept "
    "sock_connect sock_recv sock_recv_into sock_recvfrom sock_recvfrom_into sock_sendall sock_sendto sock_sendfile",
}.items():
    for _name in _names.split():
        setattr(Loop, _name, _refuser(_what))
