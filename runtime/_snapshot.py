"""Checks that a value can be recorded, and copies whatever in it could change later."""

import datetime as dt
from collections.abc import Callable, Iterable
from decimal import Decimal
from enum import Enum
from operator import is_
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
    try:
        return _COPIERS[type(value)](value, MAX_DEPTH)  # type: ignore[no-any-return]
    except _Refusal as refusal:
        where = "".join(reversed(refusal.path[-8:]))
        raise Unrecordable(f"Cannot record {type(value).__name__}{where}: {refusal.problem}") from None


def snapshot_or_opaque(value: object) -> object:
    try:
        return snapshot(value)
    except Unrecordable:
        return Opaque(value)


def _copy_each(parts: Iterable[Any], depth: int, label: Callable[[int], str]) -> list[Any]:
    if not depth:
        raise _Refusal(f"it contains itself, or is nested more than {MAX_DEPTH} deep. Flatten it.")
    copies: list[Any] = []
    try:
        for part in parts:
            cls = type(part)
            copies.append(part if cls in _ATOMS else _COPIERS[cls](part, depth - 1))
    except _Refusal as refusal:
        refusal.path.append(label(len(copies)))
        raise
    return copies


_index = "[{}]".format


def _copy_tuple(value: tuple[Any, ...], depth: int) -> tuple[Any, ...]:
    if _all_atoms(map(type, value)):
        return value
    copies = _copy_each(value, depth, _index)
    return value if all(map(is_, copies, value)) else tuple(copies)


def _copy_set(value: set[Any] | frozenset[Any], depth: int) -> set[Any] | frozenset[Any]:
    copies = _copy_each(value, depth, lambda _: "{...}")
    return value if isinstance(value, frozenset) and all(map(is_, copies, value)) else type(value)(copies)


def _copy_dict(value: dict[Any, Any], depth: int) -> dict[Any, Any]:
    keys = _copy_each(value, depth, lambda _: ".keys()")
    return dict(zip(keys, _copy_each(value.values(), depth, lambda i: f"[{keys[i]!r}]"), strict=True))


def _record_copier(shape: Shape) -> Copier:
    fields, frozen, split, join = shape

    def label(index: int) -> str:
        return f".{fields[index]}"

    def copy(value: Any, depth: int) -> Any:
        try:
            parts = split(value)
        except AttributeError as error:
            raise _Refusal(f"a field has no value ({error}). Give it a default.") from None
        if frozen and _all_atoms(map(type, parts)):
            return value
        copies = _copy_each(parts, depth, label)
        if frozen and all(map(is_, copies, parts)):
            return value
        twin = join(copies)
        for name, extra in getattr(value, "__dict__", {}).items():  # what __post_init__ derived
            vars(twin).setdefault(name, extra)
        return twin

    return copy


def _keep(value: Any, depth: int) -> Any:
    return value


def _refuse(value: Any, depth: int) -> Any:
    base = next((base for base in (dict, list, set, tuple, str, int, float) if isinstance(value, base)), None)
    fix = (
        f"Convert it with {base.__name__}(...)."
        if base
        else "Use plain data, an attrs class, a dataclass, an enum or a Pydantic model."
    )
    raise _Refusal(f"{type(value).__name__} is not a type that a transcript can hold. {fix}")


class _Copiers(dict[type, Copier]):
    def __missing__(self, cls: type) -> Copier:
        if cls in _ATOMS or issubclass(cls, (Enum, PurePath, Token, type)):
            _ATOMS.add(cls)
            copier: Copier = _keep
        else:
            shape = shape_of(cls)
            copier = _record_copier(shape) if shape else _refuse
        self[cls] = copier
        return copier


_COPIERS = _Copiers(
    {
        tuple: _copy_tuple,
        list: lambda value, depth: _copy_each(value, depth, _index),
        dict: _copy_dict,
        set: _copy_set,
        frozenset: _copy_set,
        bytearray: lambda value, depth: bytearray(value),
    }
)
