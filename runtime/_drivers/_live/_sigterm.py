"""Turns SIGTERM into a worker's cancellation, where the application has left the signal alone."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..._threads import call_from_thread

_serving: set[Callable[[], object]] = set()  # how to stop each worker


@contextmanager
def ending_on_sigterm() -> Iterator[None]:
    """The signal would have ended the process, and so it does, once the last worker has handed its runs back."""
    is_ours = signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _stop_all)
    if not is_ours or threading.current_thread() is not threading.main_thread():
        yield
        return
    task, loop, signalled = asyncio.current_task(), asyncio.get_running_loop(), False
    assert task is not None

    def stop() -> None:
        nonlocal signalled
        signalled = True
        call_from_thread(loop, task.cancel)

    _serving.add(stop)
    signal.signal(signal.SIGTERM, _stop_all)
    try:
        yield
    except asyncio.CancelledError:
        if not signalled:
            raise
        task.uncancel()
    finally:
        _serving.remove(stop)
        if not _serving:
            _restore()
    if signalled and not _serving:
        raise SystemExit(0)


def _stop_all(*_: object) -> None:
    for stop in list(_serving):
        stop()


def _restore() -> None:
    if signal.getsignal(signal.SIGTERM) is _stop_all:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):  # or a child of an effect's could not be terminated
    os.register_at_fork(after_in_child=_restore)
