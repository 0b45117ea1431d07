"""Tasks and futures whose order never depends on an address, though asyncio and anyio keep them in sets."""

import asyncio
import sys
from collections.abc import Callable
from contextvars import Context
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from . import _internals as internals
from ._interface import Owner

if TYPE_CHECKING:
    from ._guests import GuestAPI
    from ._loop import Loop


class Future(asyncio.Future[Any]):
    number = 0

    def __hash__(self) -> int:
        if not self.number:
            self.number = next(self.get_loop().future_numbers)  # type: ignore[attr-defined]
        return self.number


class Task(asyncio.Task[Any]):
    """Hashed by its number in the run."""

    __slots__ = ("guest", "hidden", "number", "on_done", "owner")

    number: int
    hidden: bool  # whether some runs lack it: those under another version of Python, or under another driver
    guest: "GuestAPI | None"  # if it is running hosted code
    owner: Owner
    on_done: Callable[["Task"], None] | None
    get_loop: Callable[[], "Loop"]

    def __hash__(self) -> int:
        return self.number

    cancel_in_order = asyncio.Task.cancel

    def cancel(self, msg: Any = None) -> bool:
        """Tasks that are cancelled together wake in the order of their birth."""
        loop = self.get_loop()
        # anyio walks nested scopes in the order of their addresses, so those cancels wait for the walk's end.
        if hosts := internals.hosts_of_walked_scopes(sys._getframe(1)):
            loop.held_cancels.append(([getattr(host, "number", 0) for host in hosts], self, msg))
            return True
        before = len(loop.ready)
        cancelled = super().cancel(msg)
        loop.wake_by_birth(self, before)
        return cancelled

    def add_done_callback(self, fn: Callable[..., object], /, *, context: Context | None = None) -> None:
        if internals.stops_worker_thread(fn):
            fn(self)
            self.get_loop().refuse("A thread")
        if getattr(fn, "__code__", None) is internals.ON_COMPLETION:
            loop: Any = self.owner.kernel.loop  # it may be a blank, which has none yet
            loop.completions.start(fn)
        super().add_done_callback(fn, context=context)


def release_cancels(held: list[tuple[list[int], Task, Any]]) -> None:
    """Cancels as anyio would have, had it walked sibling scopes in the order of their hosts' birth.

    Some addresses give that order, so a program that never depended on them is not changed.
    """
    in_order = sorted(held, key=itemgetter(0))
    held.clear()
    for _, task, message in in_order:
        if not internals.is_about_to_wake(task):  # cancelling one task can reach another
            task.cancel(message)
