"""The class that users' actors extend, and the functions that start and await them."""

import inspect
import re
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, ClassVar, Concatenate, ParamSpec, TypeVar, overload

from attrs import define

from ...runtime import CallboardError
from ...runtime._core import BIRTHS, Changes, Updates, current_kernel, duration, stored_name
from .. import _stored as stored
from ._cell import ActorCell
from ._handlers import Handlers
from ._options import Mailbox, OnFailure, Restart
from ._ref import Ref

P = ParamSpec("P")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")


class Actor:
    """State, and methods marked `@on` that handle one message at a time. Start one with `spawn`.

    `self.ref` is its address, from before `__init__` runs. A method `on_stop(self)`, if there
    is one, is called when the actor stops, and before it restarts.
    """

    __slots__ = ("ref",)

    ref: Ref
    _dispatch: ClassVar["_ActorType | None"] = None

    def set_timer(self, key: Hashable, message: object, after: float, *, repeat: bool = False) -> None:
        """Has `message` sent to this actor `after` some seconds. It replaces any timer with that key.

        The message of a replaced or cancelled timer is never handled, even if it is already queued. A repeating timer
        skips the beats that pass while the actor is busy.
        """
        delay = duration("after", after)
        if repeat and delay == 0:
            raise ValueError("A repeating timer needs `after` to be more than zero.")
        self.ref._cell.set_timer(key, message, delay, delay if repeat else None)

    def cancel_timer(self, key: Hashable) -> None:
        self.ref._cell.cancel_timer(key)

    def watch(self, other: Ref) -> None:
        """Has a `Stopped` message sent to this actor when the other ends, or now if it has.

        It arrives after the messages that the other has sent.
        """
        other._cell.add_watcher(self.ref._cell)

    def unwatch(self, other: Ref) -> None:
        other._cell.remove_watcher(self.ref._cell)

    def stash(self) -> None:
        """Puts the message in hand aside until `unstash`. If it was asked, the asker goes on waiting."""
        self.ref._cell.stash_message()

    def unstash(self) -> None:
        """Puts the stashed messages back, in their order, ahead of all other mail."""
        self.ref._cell.unstash_messages()


# No keyword may follow a ParamSpec's args, so the options stand before them, once for each count of arguments.
# `mailbox` is first, since an argument too many is least likely to pass for one.
# fmt: off
@overload
def spawn(
    cls: Callable[P, Actor], /,
    mailbox: Mailbox | None = ..., on_failure: OnFailure = ..., name: str | None = ..., *_: P.args, **kwargs: P.kwargs,
) -> Ref: ...
@overload
def spawn(
    cls: Callable[Concatenate[A, P], Actor], a: A, /,
    mailbox: Mailbox | None = ..., on_failure: OnFailure = ..., name: str | None = ..., *_: P.args, **kwargs: P.kwargs,
) -> Ref: ...
@overload
def spawn(
    cls: Callable[Concatenate[A, B, P], Actor], a: A, b: B, /,
    mailbox: Mailbox | None = ..., on_failure: OnFailure = ..., name: str | None = ..., *_: P.args, **kwargs: P.kwargs,
) -> Ref: ...
@overload
def spawn(
    cls: Callable[Concatenate[A, B, C, P], Actor], a: A, b: B, c: C, /,
    mailbox: Mailbox | None = ..., on_failure: OnFailure = ..., name: str | None = ..., *_: P.args, **kwargs: P.kwargs,
) -> Ref: ...
@overload
def spawn(
    cls: Callable[Concatenate[A, B, C, D, P], Actor], a: A, b: B, c: C, d: D, /,
    mailbox: Mailbox | None = ..., on_failure: OnFailure = ..., name: str | None = ..., *_: P.args, **kwargs: P.kwargs,
) -> Ref: ...
@overload
def spawn(
    cls: type[Actor], a: Any, b: Any, c: Any, d: Any, e: Any, /, *args: Any,
    mailbox: Mailbox | None = ..., on_failure: OnFailure = ..., name: str | None = ..., **kwargs: Any,
) -> Ref: ...
# fmt: on
def spawn(  # type: ignore[misc]
    cls: type[Actor],
    /,
    *args: Any,
    name: str | None = None,
    on_failure: OnFailure = "escalate",
    mailbox: Mailbox | None = None,
    **kwargs: Any,
) -> Ref:
    """Starts `cls(*args, **kwargs)` as a child of the caller. A name in use gets a number: "worker#2".

    A name that an earlier child had also gets a number. The arguments are neither copied nor recorded.

    `on_failure` is "escalate", which fails the caller too, "stop", "restart" or a `Restart`. Without a `mailbox`, the
    actor's mail is unbounded.

    A type checker checks the arguments against `cls` only if at most four are positional.
    """
    kernel = current_kernel("spawn()")
    known = getattr(cls, "_dispatch", None)
    if known is None or known.cls is not cls:
        known = _prepare(cls)
    if name is None:
        name = known.default_name
    elif not (type(name) is str and name.isprintable() and name) or "/" in name or "#" in name:
        raise ValueError(f"An actor's name is printable text without '/' or '#', not {name!r}.")
    if on_failure not in ("escalate", "stop"):
        on_failure = Restart() if on_failure == "restart" else on_failure
        if not isinstance(on_failure, Restart):
            raise ValueError(f"on_failure must be 'escalate', 'stop', 'restart' or a Restart, not {on_failure!r}.")
    if mailbox is not None and not isinstance(mailbox, Mailbox):
        raise TypeError(f"mailbox must be a Mailbox, such as Mailbox(100), not {mailbox!r}.")
    parent = kernel.current
    if not parent.alive:
        raise CallboardError(f"{parent.path} has stopped, and cannot spawn {name}.")
    cell = ActorCell(parent, name, (cls, args, kwargs or None), known.handlers, on_failure, mailbox)
    if kernel.explored:
        kernel.touch(Updates((parent, name)))  # the number that the name gets
        kernel.touch(Changes(BIRTHS))
    cell.cause = kernel.record(cell, stored.SPAWN, parent.cause, (known.name,))
    try:
        cell.build()
    except BaseException:
        cell.stop()
        raise
    return cell.ref


@define
class _ActorType:
    cls: type
    handlers: Handlers
    name: str
    default_name: str


def _prepare(cls: type[Actor]) -> _ActorType:
    if not (isinstance(cls, type) and issubclass(cls, Actor)):
        raise TypeError(
            f"spawn takes a subclass of Actor and then its arguments, as in spawn(Counter, 0), not {cls!r}."
        )
    if inspect.iscoroutinefunction(getattr(cls, "on_stop", None)):
        raise TypeError(f"{cls.__name__}.on_stop must be a plain def: an actor that has stopped cannot wait.")
    cls._dispatch = _ActorType(cls, Handlers(cls), stored_name(cls), snake_case(stored_name(cls)))
    return cls._dispatch


@cache
def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower().strip("_") or name


async def settle() -> None:
    """Waits until no actor below the caller has a message queued, delayed or in hand.

    Repeating timers and stashed messages do not count.
    """
    kernel = current_kernel("settle()")
    kernel.touch(Updates("settling"))  # of those that could return, the first to have begun does
    await kernel.settled()


def sender() -> Ref | None:
    """Who sent the message in hand; None if it came from `main`."""
    cell = current_kernel("sender()").current
    if not isinstance(cell, ActorCell) or cell.envelope is None:
        raise CallboardError("sender() works only in a handler.")
    return cell.envelope.sender.ref if isinstance(cell.envelope.sender, ActorCell) else None
