"""All that the library knows of asyncio's and anyio's internals. Each has a test in tests/runtime/test_internals.py."""

import asyncio
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType, FrameType
from typing import Any

running_loop = asyncio._get_running_loop  # None if there is none
enter_task, leave_task = asyncio.tasks._enter_task, asyncio.tasks._leave_task

_ANYIO = "anyio._backends._asyncio"  # never imported here, so that only a program that uses anyio pays for it
SLEEP = asyncio.sleep.__code__  # it makes its future itself, and puts it in no set
WAIT_FOR_MAKES_A_TASK = sys.version_info < (3, 12)


@contextmanager
def as_running_loop(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Works also from inside another loop's task."""
    outer = running_loop()
    task = asyncio.current_task(outer) if outer else None
    if outer and task:
        leave_task(outer, task)
    asyncio._set_running_loop(loop)
    try:
        yield
    finally:
        asyncio._set_running_loop(outer)
        if outer and task:
            enter_task(outer, task)


def called_by_wait_for() -> bool:
    """For the loop's `create_task`."""
    frame = sys._getframe(2).f_back
    return bool(frame and frame.f_back and frame.f_back.f_code is asyncio.wait_for.__code__)


def has_unseen_error(task: asyncio.Task[Any]) -> bool:
    return task._log_traceback


def discard(task: Any) -> None:
    """Ends a task where it stands, and keeps asyncio from reporting it."""
    task._log_destroy_pending = False
    task.get_coro().close()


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


def is_cancel_retry(method: Any) -> bool:
    """anyio cancels a task again and again, until it ends."""
    return _ANYIO in sys.modules and getattr(method, "__code__", False) is _of_cancel_scope("_deliver_cancellation")


def stops_worker_thread(callback: object) -> bool:
    """anyio starts its threads without asking the loop. The first sign of one is this callback on the root task."""
    return isinstance(getattr(callback, "__self__", None), threading.Thread)


@cache
def _asyncio_timeouts() -> set[CodeType]:
    tasks: Any = asyncio.tasks
    functions = [vars(asyncio.Timeout)["_on_timeout"], tasks._release_waiter]
    if sys.version_info >= (3, 13):
        functions.append(tasks._AsCompletedIterator._handle_timeout)
    closures = [it for it in asyncio.as_completed.__code__.co_consts if isinstance(it, CodeType)]
    return {*closures, *(function.__code__ for function in functions)}


def _of_cancel_scope(method: str) -> CodeType | None:
    scope = getattr(sys.modules.get(_ANYIO), "CancelScope", None)
    return getattr(getattr(scope, method, None), "__code__", None)
