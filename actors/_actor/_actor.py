"""The class that users' actors extend, and the functions that start and await them."""

import asyncio
import inspect
import re
from collections.abc import Hashable
from functools import cache
from typing import Any, ClassVar

from ...runtime import CallboardError
from ...runtime._core import check_seconds, current_kernel, nanoseconds, stored_name
from ._cell import Cell
from ._handlers import Handlers
from ._mail import Letter
from ._options import Mailbox, OnFailure, Restart
from ._ref import Ref
from ._timers import Tick


class Actor:
    """State, and methods marked `@on` that handle one message at a time. Start one with `spawn`.

    `self.ref` is its address, from before `__init__` runs. A method `on_stop(self)`, if there
    is one, is called when the actor stops, and before it restarts.
    """

    __slots__ = ("ref",)

    ref: Ref
    _dispatch: ClassVar[tuple[type, Handlers, str] | None] = None

    def set_timer(self, key: Hashable, message: object, after: float, *, repeat: bool = False) -> None:
        """Has `message` sent to this actor `after` some seconds. It replaces any timer with that key."""
        check_seconds("after", after)
        delay = nanoseconds(after)
        if repeat and delay == 0:
            raise ValueError("A repeating timer needs `after` to be more than zero.")
        Tick(self.ref._cell, key, message, delay, delay if repeat else None)

    def cancel_timer(self, key: Hashable) -> None:
        timers = self.ref._cell.timers
        if timers and key in timers:
            timers.pop(key).cancel()

    def watch(self, other: Ref) -> None:
        """Has a `Stopped` message sent to this actor when the other ends, or now if it has."""
        cell, watched = self.ref._cell, other._cell
        if not other.alive:
            watched.notify(cell)
        elif watched.watchers is None:
            watched.watchers = {cell: None}
        else:
            watched.watchers[cell] = None

    def unwatch(self, other: Ref) -> None:
        if other.alive and other._cell.watchers:
            other._cell.watchers.pop(self.ref._cell, None)

    def stash(self) -> None:
        """Puts the message in hand aside until `unstash`. If it was asked, the asker goes on waiting."""
        cell = self.ref._cell
        letter = cell.letter
        if letter is None:
            raise CallboardError(f"{cell.path} has no message in hand to stash. Call stash() once, in a handler.")
        # A plain letter stays in hand in its place, so that this handler's return is no reply.
        blank = cell.letter = Letter(cell, None)
        blank.sender, blank.held, letter.held = letter.sender, letter.held, False
        if cell.stash is None:
            cell.stash = []
        cell.stash.append(letter)

    def unstash(self) -> None:
        """Puts the stashed messages back, in their order, ahead of all other mail."""
        cell = self.ref._cell
        cell.unstash()
        if cell.letter is None and not cell.busy:
            cell.look_in_mailbox()


def spawn(
    cls: type[Actor],
    /,
    *args: Any,
    name: str | None = None,
    on_failure: OnFailure = "escalate",
    mailbox: Mailbox | None = None,
    **kwargs: Any,
) -> Ref:
    """Starts `cls(*args, **kwargs)` as a child of the caller. A name in use gets a number: "worker#2"."""
    kernel = current_kernel("spawn()")
    dispatch = getattr(cls, "_dispatch", None)
    if dispatch is None or dispatch[0] is not cls:
        dispatch = _prepare(cls)
    if name is None:
        name = dispatch[2]
    elif not (type(name) is str and name.isprintable() and name) or "/" in name or "#" in name:
        raise ValueError(f"An actor's name is printable text without '/' or '#', not {name!r}.")
    if on_failure not in ("escalate", "stop"):
        on_failure = Restart() if on_failure == "restart" else on_failure
        if not isinstance(on_failure, Restart):
            raise ValueError(f"on_failure must be 'escalate', 'stop', 'restart' or a Restart, not {on_failure!r}.")
    if mailbox is not None and not isinstance(mailbox, Mailbox):
        raise TypeError(f"mailbox must be a Mailbox, such as Mailbox(100), not {mailbox!r}.")
    parent = kernel.loop.owner
    if not parent.alive:
        raise CallboardError(f"{parent.path} has stopped, and cannot spawn {name}.")
    cell = Cell(kernel, name, (cls, args, kwargs or None), dispatch[1], on_failure, mailbox)
    kernel.entries.extend((kernel.clock.now, cell.path, _SPAWN, parent.cause, stored_name(cls)))
    cell.cause = kernel.seq = kernel.seq + 1
    try:
        cell.build()
    except BaseException:
        cell.stop()
        raise
    return cell.ref


_SPAWN = ("spawn", "type")


def _prepare(cls: type[Actor]) -> tuple[type, Handlers, str]:
    if not (isinstance(cls, type) and issubclass(cls, Actor)):
        raise TypeError(
            f"spawn takes a subclass of Actor and then its arguments, as in spawn(Counter, 0), not {cls!r}."
        )
    if inspect.iscoroutinefunction(getattr(cls, "on_stop", None)):
        raise TypeError(f"{cls.__name__}.on_stop must be a plain def: an actor that has stopped cannot wait.")
    dispatch = cls._dispatch = cls, Handlers(cls), snake_case(stored_name(cls))
    return dispatch


@cache
def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower().strip("_") or name


async def settle() -> None:
    """Waits until no actor below the caller has a message queued, delayed or in hand."""
    kernel = current_kernel("settle()")
    future = asyncio.Future[None](loop=kernel.loop)
    kernel.settling.append((kernel.loop.owner, future))
    await future


def sender() -> Ref | None:
    """Who sent the message in hand; None if it came from `main`."""
    cell = current_kernel("sender()").loop.owner
    if not isinstance(cell, Cell) or cell.letter is None:
        raise CallboardError("sender() works only in a handler.")
    return cell.letter.sender.ref if isinstance(cell.letter.sender, Cell) else None
