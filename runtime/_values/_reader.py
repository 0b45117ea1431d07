"""Encoded data as values again. Classes come from the caller's annotations, and never from the data."""

import datetime as dt
import re
import typing
from base64 import b64decode
from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

from .._errors import RecordingError
from .._stored import BLOB, attachment
from ._blobs import is_attachment, read_blob
from ._classes import beside, classes_named, field_hints, labelled, named_by, named_outright
from ._codec import plain
from ._shapes import Shape, shape_of
from ._snapshot import joined_as_is, snapshot
from ._state import Lost, set_state
from ._wrappers import wrapper_of

NESTED = frozenset({list, dict})  # all other data stands for itself


def decode(data: Any, annotation: Any = Any) -> Any:
    """The value that `encode` turned into `data`. `annotation` must lead to every class in it.

    Classes come from the annotation, its fields' annotations and their subclasses, or from a fixed list that has
    `Attachment`, `Counter`, `Fraction` and the like. No name in `data` is ever imported or called.
    """
    return Reader(annotation).whole(data, annotation) if type(data) in NESTED else data


def decode_as(data: Any, annotation: Any) -> Any:
    """For a value that other code made: if the annotation is `str` or a class with fields, it must be of that."""
    value, cls = decode(data, annotation), typing.get_origin(annotation) or annotation
    is_class = isinstance(cls, type) and (cls is str or shape_of(cls)) and not typing.is_typeddict(cls)
    if is_class and value is not None and not isinstance(value, cls):
        raise RecordingError(f"It is of the type {type(value).__name__}, and not {cls.__name__}.")
    return value


def decode_loosely(data: Any) -> Any:
    """As `decode`, with no classes: a record is a dict with its name under "$", an enum its value."""
    return _Loose().whole(data, None) if type(data) in NESTED else data


def _moment(cls: Any, text: str) -> Any:
    stamp, _, zone = text.removesuffix(" fold").partition("[")
    value = cls.fromisoformat(stamp).replace(fold=int(text.endswith(" fold")))
    if not zone:
        return value
    from zoneinfo import ZoneInfo

    return value.replace(tzinfo=ZoneInfo(zone[:-1]))


_SCALARS: dict[str, Callable[[Any], Any]] = {
    "$int": lambda text: int(text, 16),
    "$float": float,
    "$str": lambda parts: "".join(chr(part) if isinstance(part, int) else part for part in parts),
    "$bytes": b64decode,
    "$bytearray": lambda text: bytearray(b64decode(text)),
    BLOB: read_blob,
    "$decimal": Decimal,
    "$uuid": UUID,
    "$date": dt.date.fromisoformat,
    "$datetime": lambda text: _moment(dt.datetime, text),
    "$time": lambda text: _moment(dt.time, text),
    "$timedelta": lambda parts: dt.timedelta(*parts),
}
_COLLECTIONS: dict[str, Callable[[Any], Any]] = {"$tuple": tuple, "$set": set, "$frozenset": frozenset}
_MARKS = frozenset({"$class", "$as_is", "$set_fields", "$state"})  # see _results.py


class _Loose:
    def whole(self, data: Any, hint: Any) -> Any:
        try:
            return self.finish(self.read(data, hint))
        except RecordingError:
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError, re.error) as error:
            raise RecordingError(f"A recorded value is damaged ({type(error).__name__}: {error}).") from None

    def finish(self, value: Any) -> Any:
        return value

    def read(self, data: Any, hint: Any) -> Any:
        if type(data) is list:
            return [self.read(item, hint) for item in data]
        if type(data) is not dict:
            return data
        tag = next(iter(data), "")
        if "$" in data:
            return self.record(data, hint)
        if tag[:1] != "$":
            return {key: self.read(item, hint) if type(item) in NESTED else item for key, item in data.items()}
        if tag in _SCALARS:
            return _SCALARS[tag](data[tag])
        body = self.read(data[tag], hint)
        if tag in _COLLECTIONS or tag == "$dict":
            return self.collection(_COLLECTIONS.get(tag, dict), body)
        return self.named(tag, body, hint)

    def collection(self, cls: Callable[[Any], Any], items: list[Any]) -> Any:
        try:
            return cls(items)
        except TypeError:  # a record read as a dict cannot be hashed
            return items

    def record(self, data: dict[str, Any], hint: Any) -> Any:
        if "$value" not in data:
            return {key: self.read(item, hint) for key, item in data.items() if key not in _MARKS}
        return self.read(data["$value"], hint)

    def named(self, tag: str, body: Any, hint: Any) -> Any:
        return body[1] if tag == "$enum" else body


class Reader(_Loose):
    """`root` is the value into which `$same` points, if that is not the one being read."""

    def __init__(self, annotation: Any, root: Any = None) -> None:
        self.annotation, self.root = annotation, root
        self.marked = False  # whether the data says more than `encode` would of the value
        self._found: dict[tuple[str, str, int], Any] = {}
        self._states: list[tuple[Any, dict[str, Any]]] = []
        self._in_state = root is not None
        self._parts: dict[int, tuple[Any, dict[str, Any]]] = {}

    def collection(self, cls: Callable[[Any], Any], items: list[Any]) -> Any:
        return cls(items)

    def find(self, name: str, hint: Any, which: str = "") -> Any:
        if not which and (outright := named_outright(hint).get(name)):
            return outright
        if (key := (name, which, id(hint))) not in self._found:
            rivals = classes_named(name, hint, self.annotation)
            if (cls := labelled(which, rivals) if which else next(rivals, None)) is None:
                raise unnamed(which or name)
            self._found[key] = cls
        return self._found[key]

    def record(self, data: dict[str, Any], hint: Any) -> Any:
        cls = (is_attachment(data) and attachment.cls) or self.find(data["$"], hint, data.get("$class", ""))
        if "$value" in data:
            value = self._wrapped(cls, self.read(data["$value"], hint))
        elif shape := shape_of(cls):
            value = self._joined(cls, shape, data)
        else:
            raise RecordingError(f"The value holds a {cls.__name__}, which is no longer a class with fields.")
        if "$value" in data or not _MARKS.isdisjoint(data):
            self.marked = True
            self._states.append((value, data))
        return value

    def _wrapped(self, cls: Any, inner: Any) -> Any:
        if issubclass(cls, (Enum, PurePath)):
            return cls(inner)
        if wrapper := wrapper_of(cls):
            return wrapper.wrap(cls, inner)
        raise RecordingError(f"The value holds a {cls.__name__}, which is no longer the same kind of class.")

    def _joined(self, cls: Any, shape: Shape, data: dict[str, Any]) -> Any:
        hints = field_hints(cls)
        fields = {
            key: self.read(item, hints.get(key, Any)) if type(item) in NESTED else item
            for key, item in data.items()
            if key[:1] != "$"
        }
        if fields.keys() == set(shape.fields):
            parts = [fields[name] for name in shape.fields]
            return joined_as_is(cls, shape, parts) if "$as_is" in data else shape.join(parts)
        aliases = {field.name: field.alias for field in getattr(cls, "__attrs_attrs__", ())}
        try:  # a field added since the recording takes its default
            return cls(**{aliases.get(name, name): value for name, value in fields.items()})
        except (TypeError, ValueError) as error:
            raise RecordingError(f"The recorded {cls.__name__} does not fit today's class: {error}") from None

    def finish(self, value: Any) -> Any:
        """State comes last, since it may point at any part, and a parent's constructor may have written over it."""
        self.root, self._in_state = self.root if self._in_state else value, True
        for it, data in self._states:
            if "$set_fields" in data:
                object.__setattr__(it, "__pydantic_fields_set__", set(self.read(data["$set_fields"], Any)))
            for name, part in self.read(data.get("$state", {}), beside(type(it))).items():
                set_state(it, name, part)
        return value

    def named(self, tag: str, body: Any, hint: Any) -> Any:
        if tag == "$enum":
            cls = self.find(body[0], hint)
            if issubclass(cls, Enum):
                return cls(body[1])
        if tag == "$path":
            return path_class(hint)(body)
        if self._in_state and tag in ("$lost", "$type", "$same"):
            return Lost(body) if tag == "$lost" else self.find(body, hint) if tag == "$type" else self._part(body)
        raise RecordingError(f"The value holds a {tag[1:]} ({body}), which cannot be read back. Use plain data there.")

    def _part(self, path: str) -> Any:
        part = self.root
        for step in path.split("/")[1:]:
            if id(part) not in self._parts:
                self._parts[id(part)] = part, parts_of(part)
            part = self._parts[id(part)][1][step]
        return part


def unnamed(name: str) -> RecordingError:
    return RecordingError(f"The value holds a {name}, which its annotation does not name. Add it to the annotation.")


def path_class(hint: Any) -> Any:
    return next((cls for cls in named_by(hint) if issubclass(cls, PurePath)), Path)


def parts_of(value: Any) -> dict[str, Any]:
    """What a value is made of, by the steps of a `$same` path, in the order in which it is written."""
    cls = type(value)
    if cls is dict:
        value = [part for pair in value.items() for part in pair]
    elif cls in (set, frozenset):
        value = sorted(value, key=lambda item: (plain(snapshot(item)), type(item).__qualname__))
    elif cls not in (list, tuple):
        if isinstance(value, Enum):
            return {}
        if shape := shape_of(cls):
            return dict(zip(shape.fields, shape.split(value), strict=True))
        return {"$value": wrapper.unwrap(value)} if (wrapper := wrapper_of(cls)) else {}
    return {str(index): part for index, part in enumerate(value)}
