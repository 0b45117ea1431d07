"""What can be learnt of users' types: how to take a record apart and rebuild it, and what annotations name."""

import copy
import dataclasses
import inspect
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from types import FrameType, SimpleNamespace
from typing import Any, NamedTuple

from ._state import CACHED_HASH


class Token:
    """An object that travels by reference and is recorded by name, such as an actor's address."""

    __slots__ = ()

    def __token__(self) -> tuple[str, str]:
        """The tag and the text that stand for it in a transcript."""
        raise NotImplementedError


class Shape(NamedTuple):
    fields: tuple[str, ...]
    frozen: bool
    split: Callable[[Any], Sequence[Any]]
    join: Callable[[Sequence[Any]], Any]
    # Only where `join` runs the class's own code, which may alter the parts: joins them as they are.
    # The second argument is the value that is being copied. Without one, use `joined_as_is`.
    join_as_is: Callable[[Sequence[Any], Any], Any] | None = None


def _find_shape(cls: Any) -> Shape | None:
    if issubclass(cls, BaseException):
        return None
    if hasattr(cls, "__to_record__"):
        return Shape(("value",), False, lambda it: (it.__to_record__(),), lambda parts: cls.__from_record__(*parts))
    if hasattr(cls, "__attrs_attrs__"):
        frozen = cls.__setattr__.__name__ == "_frozen_setattrs"
        return _by_attribute(cls, tuple(field.name for field in cls.__attrs_attrs__), frozen)
    if dataclasses.is_dataclass(cls):
        frozen = cls.__dataclass_params__.frozen  # type: ignore[union-attr]
        return _by_attribute(cls, tuple(field.name for field in dataclasses.fields(cls)), frozen)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return Shape(cls._fields, True, tuple, cls._make)
    if hasattr(cls, "__struct_fields__"):
        return _struct(cls)
    if hasattr(cls, "model_construct") and hasattr(cls, "model_config"):
        return _pydantic(cls)
    return None


shape_of: Callable[[Any], Shape | None] = lru_cache(maxsize=4096)(_find_shape)


def getter(names: tuple[str, ...]) -> Callable[[Any], Sequence[Any]]:
    if len(names) > 1:
        return attrgetter(*names)
    if names:
        get = attrgetter(*names)
        return lambda it: (get(it),)
    return lambda it: ()


def _by_attribute(cls: Any, names: tuple[str, ...], frozen: bool) -> Shape:
    caches_hash = CACHED_HASH in getattr(getattr(cls.__hash__, "__code__", None), "co_names", ())

    def join(parts: Sequence[Any]) -> Any:
        # Skips __init__: converters and validators have had their turn.
        it = object.__new__(cls)
        for name, part in zip(names, parts, strict=True):
            object.__setattr__(it, name, part)
        if caches_hash:
            object.__setattr__(it, CACHED_HASH, None)
        return it

    return Shape(names, frozen, getter(names), join)


def _struct(cls: Any) -> Shape:
    from msgspec.structs import force_setattr

    names = cls.__struct_fields__

    def join(parts: Sequence[Any]) -> Any:
        return cls(**dict(zip(names, parts, strict=True)))

    def join_as_is(parts: Sequence[Any], original: Any) -> Any:
        it = copy.copy(original)
        for name, part in zip(names, parts, strict=True):
            force_setattr(it, name, part)
        return it

    return Shape(names, False, getter(names), join, join_as_is)


def _pydantic(cls: Any) -> Shape:
    names = tuple(cls.model_fields)
    if cls.model_config.get("extra") == "allow":
        names += ("__pydantic_extra__",)

    def join(parts: Sequence[Any]) -> Any:
        fields = dict(zip(names, parts, strict=True))
        extra = fields.pop("__pydantic_extra__", None) or {}
        return cls.model_construct(**fields, **extra)

    def join_as_is(parts: Sequence[Any], original: Any) -> Any:
        it, fields = object.__new__(cls), dict(zip(names, parts, strict=True))
        if "__pydantic_extra__" in fields:
            extra = fields.pop("__pydantic_extra__")
        else:  # one validation can allow them, though the class does not
            extra = copy.deepcopy(getattr(original, "__pydantic_extra__", None))
        given = {*fields, *(extra or ())} if original is None else set(original.__pydantic_fields_set__)
        object.__setattr__(it, "__dict__", fields)
        object.__setattr__(it, "__pydantic_fields_set__", given)
        if cls.__private_attributes__ or not cls.__pydantic_root_model__:
            object.__setattr__(it, "__pydantic_private__", {} if cls.__private_attributes__ else None)
        if not cls.__pydantic_root_model__:
            object.__setattr__(it, "__pydantic_extra__", extra)
        return it

    return Shape(names, False, getter(names), join, join_as_is)


def local_names(function: Callable[..., Any]) -> dict[str, Any]:
    """The locals of the functions in which `function` was defined, while they are on the stack."""
    scopes = getattr(function, "__qualname__", "").split(".")[:-1]
    names: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe(1) if "<locals>" in scopes else None
    while frame is not None:
        if frame.f_code.co_name in scopes:
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names


def annotated_part(function: Any) -> Any:
    """Of a partial or a callable object, the function that has its annotations."""
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) or hasattr(function, "__wrapped__") else type(function).__call__


def type_hints(function: Any, names: Mapping[str, Any] | None = None, *, only: str = "") -> dict[str, Any]:
    """The annotations of a function, or `only` one of them, so that the rest need not exist at run time."""
    target = inspect.unwrap(function)
    try:
        if only and inspect.isroutine(target):
            wanted = {name: hint for name, hint in target.__annotations__.items() if name == only}
            part = SimpleNamespace(__annotations__=wanted)
            return typing.get_type_hints(part, getattr(target, "__globals__", {}), names or None, include_extras=True)
        return typing.get_type_hints(target, localns=names or None, include_extras=True)
    except NameError as error:
        raise TypeError(
            f"Cannot resolve the annotations of {function.__qualname__}: {error}. "
            "Define or import that name at the top level of the module, outside TYPE_CHECKING."
        ) from None
