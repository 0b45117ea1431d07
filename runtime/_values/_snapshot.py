"""Checks that a value can be recorded, and copies whatever in it could change later."""

import datetime as dt
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from operator import is_
from pathlib import PurePath
from typing import Any, TypeVar
from uuid import UUID

from .._errors import Unrecordable
from .._stored import form_of, stored_name
from ._blobs import Blob
from ._shapes import Shape, Token, shape_of
from ._state import has_caches, set_state, state_of, state_reader
from ._wrappers import Wrapper, wrapper_of

T = TypeVar("T")

MAX_DEPTH = 100
MAX_PARTS = 5_000_000


class Opaque(Token):
    """Stands for an argument or result of a run that cannot be recorded."""

    __slots__ = ("name",)

    def __init__(self, value: object) -> None:
        self.name = stored_name(type(value))

    def __token__(self) -> tuple[str, str]:
        return "opaque", self.name


def snapshot(value: T) -> T:
    """The value as it is now: itself if it is immutable all the way down, or else a copy."""
    cls = type(value)
    if cls in ATOMS or value is _EMPTY:
        return value
    try:
        if split := SPLITS[cls]:
            if len(parts := split(value)) < _LONG and all_atoms(map(type, parts)):
                return value
            if (found := measure(value)) and found[0] <= MAX_DEPTH and found[1] <= MAX_PARTS:
                return value
        elif cls is dict and _is_flat(value):
            return value.copy()  # type: ignore[attr-defined, no-any-return]
    except (AttributeError, RecursionError):
        pass  # the copy meets the same fault, and says where
    try:
        try:
            return _Copy().of(value, MAX_DEPTH)  # type: ignore[no-any-return]
        except _HoldsState:
            return _LinkedCopy().whole(value)  # type: ignore[no-any-return]
    except _NotCopied as refusal:
        where = "".join(reversed(refusal.path[-8:]))
        raise Unrecordable(f"Cannot record {stored_name(cls)}{where}: {refusal.problem}") from None


def _is_flat(fields: Any) -> bool:
    """As the arguments of most effects are."""
    return len(fields) < _LONG and all_atoms(map(type, [*fields, *fields.values()]))


def snapshot_or_opaque(value: object) -> object:
    """For a run's own arguments and result, where stored runs have `Opaque` for what holds a wrapper."""
    try:
        copy = snapshot(value)
    except Unrecordable:
        return Opaque(value)
    return Opaque(value) if _holds_wrapper(copy) else copy


def _holds_wrapper(value: Any) -> bool:
    cls = type(value)
    if cls in ATOMS:
        return False
    if cls in (list, tuple, set, frozenset, dict):
        return any(map(_holds_wrapper, [*value, *value.values()] if cls is dict else value))
    if form_of(cls):  # a wrapper could get no further into the library's classes than an outcome's detail
        return _holds_wrapper(getattr(value, "detail", None))
    if shape := shape_of(cls):
        return any(map(_holds_wrapper, shape.split(value)))
    return wrapper_of(cls) is not None


def relinked(value: Any, twins: dict[int, tuple[Any, Any]]) -> Any:
    """A copy in which the objects whose ids are in `twins` give way to what is listed there."""
    copy = _LinkedCopy()
    copy.twins, copy.linking = dict(twins), True
    return copy.whole(value)


def joined_as_is(cls: type, shape: Shape, parts: Sequence[Any]) -> Any:
    """A record of exactly these parts, whatever its class's own code would make of them."""
    if shape.join_as_is is None:
        return shape.join(parts)
    # No struct can be made blank, so its code runs on copies.
    original = shape.join(relinked(list(parts), {})) if hasattr(cls, "__struct_fields__") else None
    return shape.join_as_is(parts, original)


class _HoldsState(Exception):
    """The quick copy gives up."""


class _NotCopied(Exception):
    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path: list[str] = []


class _Copy:
    room = MAX_PARTS

    def of(self, value: Any, depth: int) -> Any:
        cls = type(value)
        if cls is dict:
            keys = self._each(value, depth, lambda _: ".keys()")
            return dict(zip(keys, self._each(value.values(), depth, lambda i: f"[{keys[i]!r}]"), strict=True))
        if cls is list:
            return self._each(value, depth, "[{}]".format)
        try:
            if (found := measure(value)) and found[0] <= depth:
                self._use(found[1])
                return value
        except (AttributeError, RecursionError):
            pass
        if cls in (tuple, set, frozenset):
            return cls(self._each(value, depth, "[{}]".format if cls is tuple else lambda _: "{...}"))
        return bytearray(value) if cls is bytearray else self._record(value, depth)

    def _record(self, value: Any, depth: int) -> Any:
        cls: type = type(value)
        if shape := shape_of(cls):
            try:
                parts = shape.split(value)
            except AttributeError as error:
                raise _NotCopied(f"a field has no value ({error}). Give it a default.") from None
            parts = self._each(parts, depth, lambda index: f".{shape.fields[index]}")
            twin = shape.join_as_is(parts, value) if shape.join_as_is else shape.join(parts)
            if state := state_reader(cls, shape.fields)(value):
                self._give(twin, _unless_restored(state, twin, shape))
            return twin
        if wrapper := wrapper_of(cls):
            return self._wrapped(value, wrapper, depth)
        return self._unknown(value, f"{type(value).__name__} is not a type that a transcript can hold.")

    def _wrapped(self, value: Any, wrapper: Wrapper, depth: int) -> Any:
        try:
            inner = wrapper.unwrap(value)
        except Exception as error:
            return self._unknown(value, f"this {type(value).__name__} has no plain form ({error}).")
        (inner,) = self._each([inner], depth, lambda _: "")
        if wrapper.copy:
            return wrapper.copy(value)
        twin = wrapper.wrap(type(value), inner)
        self._give(twin, _unless_restored(state_of(value), twin, None))
        return twin

    def _unknown(self, value: Any, problem: str) -> Any:
        raise _NotCopied(f"{problem} {_fix(value)}")

    def _give(self, twin: Any, state: dict[str, Any]) -> None:
        if not all_atoms(map(type, state.values())):
            raise _HoldsState
        for name, part in state.items():
            set_state(twin, name, part)

    def _each(self, parts: Collection[Any], depth: int, label: Callable[[int], str]) -> list[Any]:
        if not depth:
            raise _NotCopied(f"it contains itself, or is nested more than {MAX_DEPTH} deep. Flatten it.")
        self._use(len(parts))
        if all_atoms(map(type, parts)):
            return list(parts)
        copies: list[Any] = []
        try:
            for part in parts:
                copies.append(part if type(part) in ATOMS else self.of(part, depth - 1))
        except _NotCopied as refusal:
            refusal.path.append(label(len(copies)))
            raise
        return copies

    def _use(self, parts: int) -> None:
        self.room -= parts
        if self.room < 0:
            raise _NotCopied(f"it has more than {MAX_PARTS:,} parts. Send it in pieces, or send where it is stored.")


class _LinkedCopy(_Copy):
    """State is copied last, since it may point at any part of the value: an index of its items, or a parent."""

    def __init__(self) -> None:
        self.twins: dict[int, tuple[Any, Any]] = {}  # the copy, and the original, which keeps its id from reuse
        self.linking = False
        self._waiting: list[tuple[Any, str, Any]] = []

    def whole(self, value: Any) -> Any:
        copy = self._state(value) if self.linking else self.of(value, MAX_DEPTH)
        self.linking = True
        for twin, name, part in self._waiting:
            set_state(twin, name, self._state(part))
        return copy

    def of(self, value: Any, depth: int) -> Any:
        if self.linking and id(value) in self.twins:
            return self.twins[id(value)][0]
        twin = super().of(value, depth)
        self.twins[id(value)] = twin, value
        return twin

    def _state(self, part: Any) -> Any:
        with suppress(_NotCopied):
            return self.of(part, MAX_DEPTH)
        return part

    def _unknown(self, value: Any, problem: str) -> Any:
        """State is not recorded, so it may hold a lock or a client. Such a thing is shared."""
        return value if self.linking else super()._unknown(value, problem)

    def _give(self, twin: Any, state: dict[str, Any]) -> None:
        for name, part in state.items():
            set_state(twin, name, part)  # the twin's hash may need it before it is copied
            self._waiting.append((twin, name, part))


def _unless_restored(state: dict[str, Any], twin: Any, shape: Shape | None) -> dict[str, Any]:
    """Leaves alone what `__from_record__`, or a namespace's constructor, has made."""
    if state and (shape is None or hasattr(type(twin), "__to_record__")):
        made = getattr(twin, "__dict__", {}) if shape is None else state_of(twin)
        return {name: part for name, part in state.items() if name not in made}
    return state


def _fix(value: object) -> str:
    for base in (dict, list, set, tuple, str, int, float):
        if isinstance(value, base):
            return f"Convert it with {base.__name__}(...)."
    return "Use plain data, an attrs class, a dataclass, an enum or a Pydantic model."


Split = Callable[[Any], Sequence[Any]]
Measure = tuple[int, int, Any]  # how deep it nests, how many parts it has with repeats, and the value

# Classes whose instances never change. Enums, paths and tokens join when first met.
ATOMS: set[type] = {type(None), bool, int, float, str, bytes, Blob, Decimal, UUID}
ATOMS |= {dt.date, dt.time, dt.datetime, dt.timedelta}
all_atoms = ATOMS.issuperset

_EMPTY = ()  # most fields of the library's messages hold this
_NO_PARTS = 1, 0, _EMPTY
_LONG = 16
_REMEMBERED = 20_000

# Only a cache, since a conversation passes the same notes again and again. A value is under its id, which
# cannot be reused while it is held here. A long tuple is also under minus the id of its first item.
_known: dict[int, Measure] = {}
forget_measures = _known.clear
_id = object.__hash__  # as unique as id(), which is audited, and so slow once `live` has installed its hook


def measure(value: Any) -> Measure | None:
    """None if any part of the value could change."""
    if found := _known.get(key := _id(value)):
        return found
    if (split := SPLITS[type(value)]) is None:
        return None
    if type(value) in ATOMS:
        return 0, 0, value
    parts, height, size = split(value), 1, 0
    grows = len(parts) > _LONG and type(value) is tuple
    start = _known.get(-_id(parts[0])) if grows else None
    if start and len(start[2]) <= len(parts) and all(map(is_, start[2], parts)):
        height, size, parts = start[0], start[1], parts[len(start[2]) :]
    size += len(parts)
    for part in parts:
        if type(part) not in ATOMS:
            if (inner := _NO_PARTS if part is _EMPTY else measure(part)) is None:
                return None
            size += inner[1]
            if inner[0] >= height:
                height = inner[0] + 1
    if len(_known) > _REMEMBERED:
        _known.clear()
    found = _known[key] = height, size, value
    if grows:
        _known[-_id(value[0])] = found
    return found


class _Splits(dict[type, Split | None]):
    """How to get at the parts of an instance that cannot itself change. None for every other class."""

    def __missing__(self, cls: type) -> Split | None:
        if cls in ATOMS or issubclass(cls, (Enum, PurePath, Token, type)):
            ATOMS.add(cls)
            self[cls] = lambda _: ()
        else:
            shape = shape_of(cls)
            if shape is None or not shape.frozen or has_caches(cls, shape.fields):
                self[cls] = None
            elif not form_of(cls) and (hasattr(cls, "__post_init__") or hasattr(cls, "__attrs_post_init__")):
                self[cls] = lambda it: (*shape.split(it), *state_of(it, shape.fields).values())
            else:
                self[cls] = shape.split
        return self[cls]


SPLITS = _Splits({tuple: tuple, frozenset: tuple})
