"""Work that crosses between the caller's event loop and other threads."""

import asyncio
import threading
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")

_NO_THREAD = ("can't start new thread", "can't create new thread", "cannot schedule new futures after interpreter")


async def in_thread(function: Callable[[], T]) -> T:
    """Each call gets a thread: the loop's pool has only a few, and one that hangs would block the process's exit."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def work() -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = function(), None
        except BaseException as error:
            outcome = None, error
        call_from_thread(loop, lambda: None if future.done() else future.set_result(outcome))

    threading.Thread(target=copy_context().run, args=(work,), name="callboard-effect", daemon=True).start()
    value, error = await future
    if error is not None:
        raise error
    return value  # type: ignore[no-any-return]


def lacks_a_thread(error: BaseException) -> bool:
    """Whether the error, or a cause of it, is that the host could not start a thread. Only its text says so."""
    errors = [error]
    for it in errors:
        if type(it) is RuntimeError and str(it).startswith(_NO_THREAD):
            return True
        causes = [it.__cause__, *(it.exceptions if isinstance(it, BaseExceptionGroup) else ())]
        errors += [cause for cause in causes if cause is not None and not any(cause is seen for seen in errors)]
    return False


def raised_on_main_thread(error: BaseException) -> bool:
    """False also for one that a future has brought here from another thread."""
    if threading.current_thread() is not threading.main_thread():
        return False
    for frame, _ in traceback.walk_tb(error.__traceback__):
        while frame.f_back is not None:
            frame = frame.f_back
        if frame.f_globals is vars(threading):  # where every other thread's stack begins
            return False
    return True


def call_from_thread(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    with suppress(RuntimeError):  # the loop has closed, so nobody waits
        loop.call_soon_threadsafe(callback, *args)


async def to_the_end(work: Awaitable[object]) -> None:
    """Finishes clean-up though the caller is cancelled, and passes the cancellation on afterwards."""
    task, cancelled = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled is not None:
        raise cancelled
    task.result()
