"""Keeps SQLite's connections from crossing a fork.

A child that inherits one believes that it has its parent's locks, also on the connections that it opens itself.
So a fork waits until none is in use, and closes those that are idle. They open again when they are needed.
"""

import atexit
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

closers: set[Callable[[], None]] = set()  # of the connections that stay open between uses
_entrance = threading.RLock()  # a fork holds it, so that new uses cannot keep it waiting for ever
_changed = threading.Condition()
_users: list[int] = []


@contextmanager
def no_fork() -> Iterator[None]:
    """Around each use of a connection or a lock. Many threads can be inside at once."""
    with _entrance, _changed:
        _users.append(user := threading.get_ident())
    try:
        yield
    finally:
        with _changed:
            _users.remove(user)
            _changed.notify()


def _pause() -> None:
    _entrance.acquire()
    with _changed:
        _changed.wait_for(lambda: set(_users) <= {threading.get_ident()})  # a signal's handler may be what forks
    for close in list(closers):
        close()


@atexit.register
def _close_all() -> None:
    """Leaves each file whole, without SQLite's log beside it."""
    try:
        _pause()
    finally:
        _entrance.release()


def _start_anew() -> None:
    global _entrance, _changed
    _entrance, _changed = threading.RLock(), threading.Condition()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=lambda: _entrance.release(), after_in_child=_start_anew)
