"""All that the library knows of asyncio's and anyio's internals. Each has a test in tests/runtime/test_internals.py."""

import asyncio
import gc
import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, GeneratorType
from typing import Any

running_loop = asyncio._get_running_loop  # None if there is none
enter_task, leave_task = asyncio.tasks._enter_task, asyncio.tasks._leave_task

_ANYIO = "anyio._backends._asyncio"  # imported only for hosting, so that no other program pays for it
SLEEP = asyncio.sleep.__code__  # it makes its future itself, and puts it in no set
WAIT_FOR = asyncio.wait_for.__code__ if sys.version_info < (3, 12) else None  # it makes a task only until then
_CLOSINGS = 100  # a coroutine that still awaits after so many is ignoring them in a loop

_tasks: Any = asyncio.tasks
_ENSURE_FUTURE = getattr(_tasks, "_ensure_future", asyncio.ensure_future).__code__
if sys.version_info >= (3, 13):
    AS_COMPLETED = _tasks._AsCompletedIterator.__init__.__code__
    ON_COMPLETION = _tasks._AsCompletedIterator._handle_completion.__code__
else:
    AS_COMPLETED = asyncio.as_completed.__code__
    ON_COMPLETION = next(it for it in AS_COMPLETED.co_consts if getattr(it, "co_name", "") == "_on_completion")


def loop_swap(loop: asyncio.AbstractEventLoop) -> tuple[Callable[[], None], Callable[[], None]]:
    """Functions that make it the running loop, also from inside another loop's task, and undo any part of that."""
    outer = running_loop()
    task = asyncio.current_task(outer) if outer else None

    def swap() -> None:
        if outer and task:
            leave_task(outer, task)
        asyncio._set_running_loop(loop)

    def undo() -> None:
        asyncio._set_running_loop(outer)
        if outer and task and asyncio.current_task(outer) is not task:
            enter_task(outer, task)

    return swap, undo


def maker_of_task() -> FrameType | None:
    """For the loop's `create_task`: the caller of `ensure_future`, if that called it."""
    frame: Any = sys._getframe(2)
    if frame.f_code is not _ENSURE_FUTURE:
        return None
    while frame and frame.f_code.co_name in ("_ensure_future", "ensure_future", "<setcomp>"):
        frame = frame.f_back
    return frame  # type: ignore[no-any-return]


def as_completed_state(frame: FrameType) -> tuple[Any, set[Any]]:
    """What `as_completed` was given, and the futures that it made of that. For when it gives them `ON_COMPLETION`."""
    names = frame.f_locals
    return names["aws" if "aws" in names else "fs"], names["todo"]


def awaitable_of(coroutine: Any) -> Any:
    """`ensure_future` wraps an awaitable that is no coroutine in one. Otherwise, the coroutine itself."""
    frame = getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None)
    return frame.f_locals["awaitable"] if frame and frame.f_code.co_name == "_wrap_awaitable" else coroutine


def is_from_collector(context: dict[str, Any]) -> bool:
    """Of a report to the loop's exception handler."""
    return str(context.get("message")).endswith(("exception was never retrieved", "destroyed but it is pending!"))


def has_unseen_error(task: asyncio.Task[Any]) -> bool:
    return task._log_traceback


def discard(task: Any) -> None:
    """Ends a task where it stands, and keeps asyncio from reporting it."""
    task._log_destroy_pending = False
    _close(task.get_coro())


def _close(outermost: Any) -> None:
    """From the inside out, and again while clean-up awaits, or the collector would run the rest outside the run."""
    coroutines, tries = [outermost], _CLOSINGS
    while coroutines:
        while type(inner := getattr(coroutines[-1], "cr_await", None)) is CoroutineType and inner.cr_frame and tries:
            coroutines.append(inner)
        with suppress(BaseException):
            coroutines[-1].close()
        if tries and getattr(coroutines[-1], "cr_frame", None):
            tries -= 1
        else:
            coroutines.pop()


def errors_in(task: Any) -> Iterator[BaseException]:
    """What a task has raised, or is suspended in an `except`, `finally` or `__aexit__` for. None counts as seen."""
    if task.done():
        if task._exception is not None:
            yield task._exception
        return
    awaited = task.get_coro()
    while awaited is not None:
        parts = gc.get_referents(awaited)
        if inner := _AWAITS.get(type(awaited)):
            if isinstance(parts[-1], BaseException):  # Python gives no other sight of what a suspended frame handles
                yield parts[-1]
            awaited = getattr(awaited, inner)
        else:  # what `__await__`, `asend` and `athrow` return holds its coroutine or generator
            awaited = next((part for part in parts if type(part) in _AWAITS), None)


_AWAITS: dict[type, str] = {CoroutineType: "cr_await", AsyncGeneratorType: "ag_await", GeneratorType: "gi_yieldfrom"}


def starts_or_wakes(task: Any, args: tuple[Any, ...]) -> bool:
    """Of a callback that is a step of `task`. False if it only goes on after `sleep(0)`."""
    return bool(args) or not getattr(task.get_coro(), "cr_suspended", True)


def frames(task: asyncio.Task[Any]) -> Iterator[FrameType]:
    """Where a task waits, outermost first."""
    coroutine: Any = task.get_coro()
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await


def awaited_by(future: Any) -> Iterator[Any]:
    """What a task or a `gather` waits for directly."""
    yield from getattr(future, "_children", ())
    if isinstance(future, asyncio.Task):
        yield getattr(future, "_fut_waiter", None)
        for frame in frames(future):
            if frame.f_code.co_name == "__aexit__":  # a task group waits for its tasks
                yield from getattr(frame.f_locals.get("self"), "_tasks", ())


def cancelled_by(callback: object) -> object:
    """The task that a timer's callback will cancel, if it is that of a timeout block or a cancel scope."""
    scope = getattr(callback, "__self__", None)
    return getattr(scope, "_host_task", None) or getattr(scope, "_task", None)


def is_timeout(callback: object) -> bool:
    """Whether a timer with this callback bounds a wait. asyncio's API gives a timer no way to say so."""
    code = getattr(callback, "__code__", None)
    return code in _asyncio_timeouts() or (code is not None and code is _of_cancel_scope("_timeout"))


def is_cancel_retry(code: object) -> bool:
    """Of a method's code. anyio walks a cancelled scope, and those in it, again and again until their tasks end."""
    return code is not None and _ANYIO in sys.modules and code is _of_cancel_scope("_deliver_cancellation")


def hosts_of_walked_scopes(caller: FrameType) -> list[Any]:
    """If such a walk calls `Task.cancel`: the host task of each scope on its way there. None is the first scope's host.

    It is empty for that host's own scopes, which lie in one line, and whose cancels anyio counts.
    """
    if caller.f_code.co_name != "_deliver_cancellation" or not is_cancel_retry(caller.f_code):
        return []
    names, hosts = caller.f_locals, []
    scope, origin = names["self"], names["origin"]
    while scope is not origin:
        hosts.append(None if scope._host_task is origin._host_task else scope._host_task)
        scope = scope._parent_scope
    return hosts[::-1] if any(hosts) else []


def is_about_to_wake(task: Any) -> bool:
    """A walk passes over such a task."""
    return bool(task._must_cancel or (isinstance(task._fut_waiter, asyncio.Future) and task._fut_waiter.done()))


def stops_worker_thread(callback: object) -> bool:
    """anyio starts its threads without asking the loop. The first sign of one is this callback on the root task."""
    return isinstance(getattr(callback, "__self__", None), threading.Thread)


def anyio_threads() -> tuple[type, str]:
    """The class, and the name of its class method, through which anyio sends every function to a thread."""
    return importlib.import_module(_ANYIO).AsyncIOBackend, "run_sync_in_worker_thread"


@cache
def _asyncio_timeouts() -> set[CodeType]:
    functions = [vars(asyncio.Timeout)["_on_timeout"], _tasks._release_waiter]
    if sys.version_info >= (3, 13):
        functions.append(_tasks._AsCompletedIterator._handle_timeout)
    closures = [it for it in asyncio.as_completed.__code__.co_consts if isinstance(it, CodeType)]
    return {*closures, *(function.__code__ for function in functions)}


def _of_cancel_scope(method: str) -> CodeType | None:
    scope = getattr(sys.modules.get(_ANYIO), "CancelScope", None)
    return getattr(getattr(scope, method, None), "__code__", None)
