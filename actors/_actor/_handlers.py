"""`@on`, and the table that takes a message's class to its handler."""

import dis
import inspect
import types
import typing
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, overload

from ...runtime._core import local_names, run_at_once, type_hints

F = TypeVar("F", bound=Callable[..., Any])
Exceptions = type[Exception] | tuple[type[Exception], ...]


class Handler(NamedTuple):
    function: Callable[[Any, Any], Any]
    raises: Exceptions


@overload
def on(handler: F, /) -> F: ...
@overload
def on(*, raises: Exceptions = ()) -> Callable[[F], F]: ...
def on(handler: Any = None, /, *, raises: Exceptions = ()) -> Any:
    """Marks the method that handles the messages of its parameter's type.

    An exception listed in `raises` is a reply: it is raised in the asker, and the actor goes on.
    """

    def mark(function: Any) -> Any:
        if not inspect.isfunction(function) or len(inspect.signature(function).parameters) < 2:
            raise TypeError(
                "@on goes on a method like `def add(self, message: Add)`; the annotation picks the message."
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{function.__qualname__} has a yield, so it would never run. Use await and return.")
        vars(function)["__handles__"] = raises, local_names(function)
        return function

    return mark if handler is None else mark(handler)


class Handlers(dict[type, Handler | None]):
    """The handler for the nearest base of a message's class, or None."""

    def __init__(self, cls: type) -> None:
        self.declared: dict[type, Handler] = {}
        self.of_library = False  # as an agent's worker is, or a board
        for base in reversed(cls.__mro__):
            own: dict[type, str] = {}
            for name, function in vars(base).items():
                if inspect.isfunction(function) and hasattr(function, "__handles__"):
                    raises, names = function.__handles__
                    self.of_library |= is_of_library(base)
                    for message in _message_types(function, names):
                        if own.setdefault(message, name) != name:
                            raise TypeError(
                                f"{base.__name__}.{own[message]} and .{name} both handle {message.__name__}. Keep one."
                            )
                        self.declared[message] = _handler(getattr(cls, name), raises)  # a subclass may override it

    def __missing__(self, message: type) -> Handler | None:
        handler = self[message] = next((self.declared[base] for base in message.__mro__ if base in self.declared), None)
        return handler


def is_of_library(cls: type) -> bool:
    return cls.__module__.startswith("callboard.")


def _handler(function: Any, raises: Exceptions) -> Handler:
    """An async def with no await in it cannot suspend, and so needs no task of its own."""
    code = getattr(function, "__code__", None)
    if code and code.co_flags & inspect.CO_COROUTINE and dis.opmap["SEND"] not in code.co_code[::2]:
        return Handler(lambda actor, message: run_at_once(function(actor, message)), raises)
    return Handler(function, raises)


def _message_types(function: Any, names: dict[str, Any]) -> list[type]:
    parameter = list(inspect.signature(function).parameters)[1]
    hints = [type_hints(function, names, only=parameter).get(parameter)]
    found = []
    for hint in hints:
        origin = typing.get_origin(hint)
        if origin in (typing.Union, types.UnionType):
            hints += typing.get_args(hint)
        elif origin is typing.Annotated:
            hints.append(typing.get_args(hint)[0])
        elif isinstance(cls := object if hint is Any else origin or hint, type):
            found.append(cls)
        else:
            raise TypeError(
                f"{function.__qualname__}: annotate `{parameter}` with the class of message that it handles."
            )
    return found
