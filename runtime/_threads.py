"""Work that crosses between the caller's event loop and other threads."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")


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


def call_from_thread(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    with suppress(RuntimeError):  # the loop has closed, so nobody waits
        loop.call_soon_threadsafe(callback, *args)


async def to_the_end(work: Awaitable[None]) -> None:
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
