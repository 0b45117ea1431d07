"""An asyncio event loop on the virtual clock, with no sockets, and callbacks and timers whose order never varies."""

import asyncio
import sys
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextvars import Context, copy_context
from functools import cached_property
from itertools import count
from operator import itemgetter
from types import MethodType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from .._errors import CallboardError, is_fatal
from . import _internals as internals
from ._clock import Clock, nanoseconds
from ._completions import Completions
from ._guests import current_guest, hosting
from ._interface import Owner, Step
from ._tasks import Future, Task, release_cancels

if TYPE_CHECKING:
    from ._kernel import Kernel

T = TypeVar("T")

_BLANK = object()
_CANCEL_RETRIES = 64
_LATEST_FAILURES = 16  # failed tasks that are looked at after a callback, to let go of those whose error was seen


def run_at_once(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Runs a coroutine that never suspends. anyio insists on a current task, so a finished one stands in."""
    loop: Any = internals.running_loop()
    task = loop.finished_task
    try:
        internals.enter_task(loop, task)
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
            callback, args = self.callback, self.args
            self.callback, self.args = None, ()  # so that cancelling it now costs nothing
            self.loop.last = _label(callback)
            try:
                self.context.run(callback, *args)
            except Exception as error:
                self.loop.callback_failed(self, error)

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


def _label(callback: object) -> tuple[str, str]:
    """Its module and name. The callback itself would keep alive all that it refers to."""
    return getattr(callback, "__module__", "asyncio"), getattr(callback, "__name__", None) or type(callback).__name__


class Loop(asyncio.AbstractEventLoop):
    def __init__(self, kernel: "Kernel", clock: Clock) -> None:
        self.kernel = kernel
        self.clock = clock
        self.last = _label(None)  # the latest plain callback, to name one that never rests
        self.ready: deque[Callback] = deque()
        self.resting: list[Callback] = []
        self.tasks: dict[int, Task] = {}  # held strongly, so that the collector never runs their clean-up
        self.failed_tasks: list[Task] = []
        self.generators: list[tuple[AsyncGenerator[Any, Any], Owner]] = []
        self.future_numbers = count(1)
        self.held_cancels: list[tuple[list[int], Task, Any]] = []
        self.completions = Completions(self.begin)
        self.watch: Callable[[Task | None, tuple[Any, ...]], None] | None = None  # is told of all that will run soon
        self.closed = False
        self._handler: Callable[[Any, dict[str, Any]], object] | None = None
        self._task_numbers, self._hidden_numbers = count(1), count(1 << 40)
        self._retries: dict[object, int] = {}
        self._generators_pruned_at = 64

    def call_inside(self, function: Callable[..., T], *args: object) -> T:
        """Calls it with this as the running loop. A `with` block would not do: a signal can land at its edges."""
        kernel, hooks, was_running = self.kernel, sys.get_asyncgen_hooks(), self.kernel.running
        swap, undo = internals.loop_swap(self)

        def leave() -> None:
            kernel.running = was_running
            sys.set_asyncgen_hooks(*hooks)
            undo()

        try:
            swap()
            sys.set_asyncgen_hooks(self._hold_generator, lambda generator: None)
            kernel.running = True
            return function(*args)
        finally:
            try:
                leave()
            except BaseException:  # a signal's
                leave()
                raise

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
            self.callback_failed(handle, error)
        finally:
            if failed := self.failed_tasks:
                failed[-_LATEST_FAILURES:] = filter(internals.has_unseen_error, failed[-_LATEST_FAILURES:])
            if task is None:
                self.last = _label(callback)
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
        """A hidden task does not shift the numbers of the others, on which their order in a set depends.

        One for `_BLANK` has its number, and waits for `begin`.
        """
        task, number = Task.__new__(Task), next(self._hidden_numbers if hidden else self._task_numbers)
        task.number, task.hidden, task.guest, task.owner, task.on_done = number, hidden, None, owner, on_done
        if coro is not _BLANK:
            self.begin(task, coro, context)
        return task

    def begin(self, task: Task, coro: Any, context: Context | None) -> None:
        owner = task.owner
        Task.__init__(task, coro, loop=self, name=owner.path, context=context)
        if owner.tasks is None:
            owner.tasks = {}
        self.tasks[task.number] = owner.tasks[task.number] = task

    def create_task(self, coro: Any, *, name: str | None = None, context: Context | None = None, **more: Any) -> Task:
        owner, maker = self.kernel.current, internals.maker_of_task()
        task = self.start(_BLANK, owner, None, None, maker is not None and maker.f_code is internals.WAIT_FOR)
        if (guest := hosting.get()) is not None:
            task.guest = guest
            guest.adopt(task)
            if context is not None and hosting not in context:  # a task that is to inherit nothing is still hosted
                context.run(hosting.set, guest)
        if maker is not None and maker.f_code is internals.AS_COMPLETED:
            self.completions.hold(maker, coro, task)
        elif more.get("eager_start") and sys.version_info >= (3, 12) and asyncio.iscoroutine(coro):
            self._begin_eagerly(task, coro, context, owner.path if name is None else name)
        else:
            self.begin(task, coro, context)
            if name is not None:
                task.set_name(name)
        return task

    def _begin_eagerly(self, task: Task, coro: Any, context: Context | None, name: str) -> None:
        tasks = task.owner.tasks = task.owner.tasks or {}
        self.tasks[task.number] = tasks[task.number] = task  # first, since its first step may stop its owner
        if self.watch is not None:
            self.watch(task, ())
        options: dict[str, Any] = {"eager_start": True}
        Task.__init__(task, coro, loop=self, name=name, context=context, **options)
        if task.done():
            self._retire(task)

    def wake_by_birth(self, task: Task, since: int) -> None:
        """The ready callbacks from the place `since` on were caused by cancelling `task`."""
        ready = self.ready
        if woken := [ready.pop() for _ in range(len(ready) - since)]:
            if not ready or type(ready[-1]) is not Cancellations:
                ready.append(Cancellations(self))
            ready[-1].args.extend((task.number, callback) for callback in reversed(woken))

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
            if (code := getattr(callback, "__code__", None)) is internals.ON_COMPLETION:
                handle.args = (self.completions.next_done(callback, *args),)
            elif type(callback) is MethodType and internals.is_cancel_retry(code):
                release_cancels(self.held_cancels)  # anyio asks for a retry at the end of each walk
                # A task that needs time to clean up would keep the loop busy for ever, so the retries
                # rest until something happens.
                tries = self._retries[task] = self._retries.get(task, 0) + 1
                if tries % _CANCEL_RETRIES == 0:
                    self.resting.append(handle)
                    return handle
        if self.watch is not None:
            self.watch(handle.task, args)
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

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        """Hosted code's hop to a thread runs in place. It takes no turn, since some are made only on first use."""
        self._only_for_guests()
        future = self.create_future()
        try:
            future.set_result(copy_context().run(func, *args))
        except StopIteration as stop:  # no future takes one
            raise RuntimeError("The function raised StopIteration.") from stop
        except Exception as error:
            future.set_exception(error)
        return future

    def call_soon_threadsafe(self, callback: Any, *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        self._only_for_guests()
        return self.call_soon(callback, *args, context=context)

    def set_default_executor(self, executor: Any) -> None:
        self._only_for_guests()

    def _only_for_guests(self) -> None:
        if (guest := current_guest()) is None or guest.loop is not self:
            self.refuse("A thread")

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

    def get_exception_handler(self) -> Any:
        return self._handler

    def set_exception_handler(self, handler: Any) -> None:
        if handler is not None and not callable(handler):
            raise TypeError(f"A callable object or None is expected, got {handler!r}")
        self._handler = handler

    def callback_failed(self, handle: Callback | Timer, error: BaseException) -> None:
        if self._handler is None or is_fatal(error):
            handle.owner.fail(error)
        else:
            handle.context.run(self._handle, {"message": "Exception in callback", "exception": error, "handle": handle})

    def report_unseen_errors(self) -> None:
        """asyncio does it when the collector finds the task, which is at no repeatable moment."""
        failed, self.failed_tasks = self.failed_tasks, []
        for task in failed:
            if internals.has_unseen_error(task) and (error := task.exception()):
                if task.guest is not None and task.guest.excuses(error):
                    continue
                error.add_note("It was raised in a task that nobody awaited.")
                context = {"message": "Task exception was never retrieved", "exception": error, "future": task}
                (self.default_exception_handler if is_fatal(error) else self._handle)(context)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if self.kernel.running and not internals.is_from_collector(context):
            self._handle(context)

    def _handle(self, context: dict[str, Any]) -> None:
        try:
            (self._handler or Loop.default_exception_handler)(self, context)
        except Exception as error:
            self.kernel.fail(error, self.kernel.current)

    def default_exception_handler(self, context: dict[str, Any]) -> None:
        """Where asyncio would log, the owner fails. A task's error does so only if nobody has seen it by the end."""
        if internals.is_from_collector(context):
            self.kernel.fail(context["exception"], getattr(context["future"], "owner", None))
        elif "future" not in context and "task" not in context:
            self.kernel.current.fail(context.get("exception") or CallboardError(context["message"]))

    def refuse(self, what: str) -> NoReturn:
        if (guest := current_guest()) is not None:
            guest.refuse(what)
        error = CallboardError(
            f"{what} cannot be used inside a run ({self.kernel.current.path} tried), because it would not repeat. "
            "Move that work into a function marked @effect."
        )
        error.add_note("If it is another framework's agent, mark the async function that runs it @hosted.")
        if internals.running_loop() is self:
            self.kernel.fail(error, self.kernel.current)  # an HTTP client would catch it, and retry
        raise error


def _refuser(what: str) -> Callable[..., Coroutine[Any, Any, Any]]:
    return lambda self, *args, **kwargs: self.refuse(what)


for _what, _names in {
    "A subprocess": "subprocess_exec subprocess_shell connect_read_pipe connect_write_pipe",
    "A signal handler": "add_signal_handler",
    "A task factory": "set_task_factory",
    "A socket": "getaddrinfo getnameinfo create_connection create_server create_unix_connection create_unix_server "
    "create_datagram_endpoint connect_accepted_socket start_tls sendfile add_reader add_writer sock_accept "
    "sock_connect sock_recv sock_recv_into sock_recvfrom sock_recvfrom_into sock_sendall sock_sendto sock_sendfile",
}.items():
    for _name in _names.split():
        setattr(Loop, _name, _refuser(_what))
