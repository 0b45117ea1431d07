"""Finds, before any work is done, an annotation of which no value could ever be recorded."""

import collections.abc as abc
import dataclasses
import inspect
import types
import typing
from abc import ABC
from enum import Enum
from pathlib import PurePath
from typing import Any

import attrs

from .._errors import Unrecordable
from ._classes import field_hints, is_alias, subclasses
from ._shapes import Token, shape_of
from ._snapshot import ATOMS
from ._wrappers import is_secret, wrapper_of

_PLAIN = (object, list, tuple, set, frozenset, dict, bytearray)
_STREAMS = (abc.Iterator, abc.Generator, abc.AsyncIterator, abc.AsyncGenerator)


def check_recordable(annotation: Any, what: str, *, read_back: bool = False) -> None:
    """Raises `Unrecordable`, which begins with `what`. With `read_back`, a value must also return from a recording.

    What might work is let through: `list[Socket]` may be empty, and `Socket | None` may be None.
    """
    if problem := _problem(annotation, read_back, frozenset()):
        raise Unrecordable(f"{what} can never be recorded: {problem}")


def _problem(hint: Any, read_back: bool, seen: frozenset[int]) -> str | None:
    if id(hint) in seen:
        return None
    seen |= {id(hint)}
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if is_alias(hint) or isinstance(hint, typing.NewType):
        return _problem(hint.__value__ if is_alias(hint) else hint.__supertype__, read_back, seen)
    if origin is typing.Annotated:
        return _problem(args[0], read_back, seen)
    if origin in (typing.Union, types.UnionType):
        problems = [_problem(arg, read_back, seen) for arg in args]
        return problems[0] if all(problems) else None
    if origin is tuple and ... not in args:
        return next(filter(None, (_problem(arg, read_back, seen) for arg in args)), None)
    if not isinstance(cls := origin or hint, type) or cls in _PLAIN or cls is Any:
        return None
    if issubclass(cls, (Token, type)):
        return f"a {cls.__name__} cannot be read back. Use plain data there." if read_back else None
    problem = _own_problem(cls, read_back, seen)
    return problem if problem and all(_problem(it, read_back, seen) for it in subclasses(cls)) else None


def _own_problem(cls: type, read_back: bool, seen: frozenset[int]) -> str | None:
    if shape_of(cls) or typing.is_typeddict(cls):
        for name, hint in _required(cls).items():
            if problem := _problem(hint, read_back, seen):
                return f"in {cls.__name__}.{name}, {problem}"
        return None
    if read_back and is_secret(cls):
        return f"a {cls.__name__} is never written down. Keep it in deps, or give its name."
    if cls in _STREAMS:
        return "an iterator is used up by reading it. Give a list."
    if cls in ATOMS or issubclass(cls, (Enum, PurePath)) or wrapper_of(cls):
        return None
    # These stand for other classes: an interface, or what is awaited for the result.
    is_interface = inspect.isabstract(cls) or ABC in cls.__bases__ or typing.Protocol in cls.__bases__
    if is_interface or cls.__module__ in ("typing", "numbers", "collections.abc") or hasattr(cls, "__await__"):
        return None
    return (
        f"{cls.__name__} is not a type that a transcript can hold. "
        "Use plain data, an attrs class, a dataclass, an enum or a Pydantic model."
    )


def _required(cls: Any) -> dict[str, Any]:
    """The hints of the fields that have no default."""
    if hasattr(cls, "__to_record__"):
        return {}
    if typing.is_typeddict(cls):
        names = cls.__required_keys__
    elif hasattr(cls, "model_construct"):
        names = [name for name, field in cls.model_fields.items() if field.is_required() and not field.metadata]
    elif hasattr(cls, "__attrs_attrs__"):
        names = [field.name for field in cls.__attrs_attrs__ if field.default is attrs.NOTHING and not field.converter]
    elif dataclasses.is_dataclass(cls):
        names = [it.name for it in dataclasses.fields(cls) if it.default is it.default_factory]  # both are MISSING
    elif hasattr(cls, "__struct_fields__"):
        from msgspec import NODEFAULT

        defaults = dict(zip(cls.__struct_fields__[::-1], cls.__struct_defaults__[::-1], strict=False))
        names = [name for name in cls.__struct_fields__ if defaults.get(name, NODEFAULT) is NODEFAULT]
    else:
        names = [name for name in cls._fields if name not in vars(cls).get("_field_defaults", cls._fields)]
    return {name: hint for name, hint in field_hints(cls).items() if name in names}
