"""Checks that a value can be recorded, and copies whatever in it could change later."""

import datetime as dt
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from enum import Enum
from itertools import repeat, takewhile
from pathlib import PurePath
from typing import Any, TypeVar
from uuid import UUID

from ._errors import Unrecordable
from ._shapes import Shape, Token, shape_of

T = TypeVar("T")
Copier = Callable[[Any, int], Any]

MAX_DEPTH = 100

# Classes whose instances never change. Enums, paths and tokens join when first met.
_ATOMS: set[type] = {type(None), bool, int, float, str, bytes, Decimal, UUID}
_ATOMS |= {dt.date, dt.time, dt.datetime, dt.timedelta}
_all_atoms = _ATOMS.issuperset


class _Refusal(Exception):
    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: list[str] = []


class Opaque(Token):
    """Stands for an argument or result of a run that cannot be recorded."""

    __slots__ = ("name",)

    def __init__(self, value: object) -> None:
        self.name = type(value).__name__

    def _token(self) -> tuple[str, str]:
        return "opaque", self.name


def snapshot(value: T) -> T:
    """The value as it is now: itself if it is immutable all the way down, or else a copy."""
    cls = type(value)
    if cls in _ATOMS:
        return value
    try:
        split = _SPLITS[cls]
        if split and (_all_atoms(map(type, split(value))) or _height(value) <= MAX_DEPTH):
            return value
    except (AttributeError, RecursionError):
        pass  # the copy meets the same fault, and says where
    try:
        return _copy(value, MAX_DEPTH)  # type: ignore[no-any-return]
    except _Refusal as refusal:
        where = "".join(reversed(refusal.path[-8:]))
        raise Unrecordable(f"Cannot record {cls.__name__}{where}: {refusal.problem}") from None


def snapshot_or_opaque(value: object) -> object:
    try:
        return snapshot(value)
    except Unrecordable:
        return Opaque(value)


# What has been found immutable, by id: a conversation passes the same notes again and again. Holding
# each value keeps its id from being reused. It is only a cache, and changes no result.
_known: tuple[dict[int, int], list[object]] = {}, []
_MUTABLE = 10**6


def forget_snapshots() -> None:
    global _known
    _known = {}, []  # not cleared in place: a run in another thread may be using them


def _height(value: Any) -> int:
    """How deep a value nests, or at least _MUTABLE if any part of it could change."""
    heights, held = _known
    if id(value) in heights:
        return heights[id(value)]
    if (split := _SPLITS[type(value)]) is None:
        return _MUTABLE
    if type(value) in _ATOMS:  # of a class that is new to us
        return 0
    parts, height = split(value), 0
    if len(parts) > 24:  # most likely all but its end is known, and this finds that out at the speed of C
        known = list(takewhile(bool, map(heights.get, map(id, parts), repeat(0))))
        height, parts = max(known, default=0), parts[len(known) :]
    for part in parts:
        if type(part) not in _ATOMS and (inner := heights.get(id(part)) or _height(part)) > height:
            if inner >= _MUTABLE:
                return inner
            height = inner
    if len(held) > 20_000:
        forget_snapshots()
    held.append(value)
    heights[id(value)] = height + 1
    return height + 1


def _copy(value: Any, depth: int) -> Any:
    try:
        if _height(value) <= depth:
            return value
    except (AttributeError, RecursionError):
        pass
    return _COPIERS[type(value)](value, depth)


def _copy_each(parts: Collection[Any], depth: int, label: Callable[[int], str]) -> list[Any]:
    if not depth:
        raise _Refusal(f"it contains itself, or is nested more than {MAX_DEPTH} deep. Flatten it.")
    if _all_atoms(map(type, parts)):
        return list(parts)
    copies: list[Any] = []
    try:
        for part in parts:
            copies.append(part if type(part) in _ATOMS else _copy(part, depth - 1))
    except _Refusal as refusal:
        refusal.path.append(label(len(copies)))
        raise
    return copies


_index = "[{}]".format


def _copy_set(value: set[Any] | frozenset[Any], depth: int) -> set[Any] | frozenset[Any]:
    return type(value)(_copy_each(value, depth, lambda _: "{...}"))


def _copy_dict(value: dict[Any, Any], depth: int) -> dict[Any, Any]:
    keys = _copy_each(value, depth, lambda _: ".keys()")
    return dict(zip(keys, _copy_each(value.values(), depth, lambda i: f"[{keys[i]!r}]"), strict=True))


def _record_copier(shape: Shape) -> Copier:
    def copy(value: Any, depth: int) -> Any:
        try:
            parts = shape.split(value)
        except AttributeError as error:
            raise _Refusal(f"a field has no value ({error}). Give it a default.") from None
        twin = shape.join(_copy_each(parts, depth, lambda index: f".{shape.fields[index]}"))
        for name, extra in getattr(value, "__dict__", {}).items():  # what __post_init__ derived
            vars(twin).setdefault(name, extra)
        return twin

    return copy


def _refuse(value: Any, depth: int) -> Any:
    base = next((base for base in (dict, list, set, tuple, str, int, float) if isinstance(value, base)), None)
    fix = (
        f"Convert it with {base.__name__}(...)."
        if base
        else "Use plain data, an attrs class, a dataclass, an enum or a Pydantic model."
    )
    raise _Refusal(f"{type(value).__name__} is not a type that a transcript can hold. {fix}")


class _Splits(dict[type, Callable[[Any], Sequence[Any]] | None]):
    """How to get at the parts of an instance that cannot itself change. None for every other class."""

    def __missing__(self, cls: type) -> Callable[[Any], Sequence[Any]] | None:
        if cls in _ATOMS or issubclass(cls, (Enum, PurePath, Token, type)):
            _ATOMS.add(cls)
            self[cls] = lambda _: ()
        else:
            shape = shape_of(cls)
            self[cls] = shape.split if shape and shape.frozen else None
        return self[cls]


class _Copiers(dict[type, Copier]):
    def __missing__(self, cls: type) -> Copier:
        shape = shape_of(cls)
        copier = self[cls] = _record_copier(shape) if shape else _refuse
        return copier


_SPLITS = _Splits({tuple: tuple, frozenset: tuple})
_COPIERS = _Copiers(
    {
        tuple: lambda value, depth: tuple(_copy_each(value, depth, _index)),
        list: lambda value, depth: _copy_each(value, depth, _index),
        dict: _copy_dict,
        set: _copy_set,
        frozenset: _copy_set,
        bytearray: lambda value, depth: bytearray(value),
    }
)
