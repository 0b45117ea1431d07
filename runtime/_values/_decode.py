"""Reads encoded values back. Classes come from the caller's annotations, never from the data."""

import datetime as dt
import typing
from base64 import b64decode
from collections.abc import Callable, Iterator
from decimal import Decimal
from enum import Enum
from functools import cache
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

from .._errors import RecordingError
from .._stored import stored_name
from ._shapes import shape_of


def decode(data: Any, annotation: Any = Any) -> Any:
    """The value that `encode` turned into `data`. `annotation` must lead to every class in it."""
    return _checked(_Typed(annotation), data, annotation)


def decode_loosely(data: Any) -> Any:
    """As `decode`, with no classes: a record is a dict with its name under "$", an enum its value."""
    return _checked(_Loose(), data, None)


def _checked(reader: "_Loose", data: Any, annotation: Any) -> Any:
    try:
        return reader.read(data, annotation)
    except RecordingError:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError) as error:
        raise RecordingError(f"A recorded value is damaged ({type(error).__name__}: {error}).") from None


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
    "$decimal": Decimal,
    "$uuid": UUID,
    "$date": dt.date.fromisoformat,
    "$datetime": lambda text: _moment(dt.datetime, text),
    "$time": lambda text: _moment(dt.time, text),
    "$timedelta": lambda parts: dt.timedelta(*parts),
}
_COLLECTIONS: dict[str, Callable[[Any], Any]] = {"$tuple": tuple, "$set": set, "$frozenset": frozenset}


class _Loose:
    def read(self, data: Any, hint: Any) -> Any:
        if type(data) is list:
            return [self.read(item, hint) for item in data]
        if type(data) is not dict:
            return data
        tag = next(iter(data), "")
        if "$" in data:
            return self.record(data, hint)
        if tag[:1] != "$":
            return {key: self.read(item, hint) for key, item in data.items()}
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
        return {key: self.read(item, hint) for key, item in data.items()}

    def named(self, tag: str, body: Any, hint: Any) -> Any:
        return body[1] if tag == "$enum" else body


class _Typed(_Loose):
    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation

    def collection(self, cls: Callable[[Any], Any], items: list[Any]) -> Any:
        return cls(items)

    def find(self, name: str, hint: Any) -> Any:
        for scope in (hint, self.annotation):
            for cls in _reachable(scope):
                if stored_name(cls) == name:
                    return cls
        raise RecordingError(f"The value holds a {name}, which its annotation does not name. Add it to the annotation.")

    def record(self, data: dict[str, Any], hint: Any) -> Any:
        cls = self.find(data["$"], hint)
        shape, hints = shape_of(cls), _field_hints(cls)
        if shape is None:
            raise RecordingError(f"The value holds a {cls.__name__}, which is no longer a class with fields.")
        fields = {key: self.read(item, hints.get(key, Any)) for key, item in data.items() if key != "$"}
        if fields.keys() == set(shape.fields):
            return shape.join([fields[name] for name in shape.fields])
        aliases = {field.name: field.alias for field in getattr(cls, "__attrs_attrs__", ())}
        try:  # a field added since the recording takes its default
            return cls(**{aliases.get(name, name): value for name, value in fields.items()})
        except (TypeError, ValueError) as error:
            raise RecordingError(f"The recorded {cls.__name__} does not fit today's class: {error}") from None

    def named(self, tag: str, body: Any, hint: Any) -> Any:
        if tag == "$enum":
            cls = self.find(body[0], hint)
            if issubclass(cls, Enum):
                return cls(body[1])
        if tag == "$path":
            return next((cls for cls in _named_by(hint) if issubclass(cls, PurePath)), Path)(body)
        raise RecordingError(f"The value holds a {tag[1:]} ({body}), which cannot be read back. Use plain data there.")


def _named_by(hint: Any) -> Iterator[type]:
    if isinstance(cls := typing.get_origin(hint) or hint, type):
        yield cls
    elif isinstance(hint, Enum):  # inside a Literal
        yield type(hint)
    for inner in (*typing.get_args(hint), getattr(hint, "__supertype__", None)):
        if inner is not None:
            yield from _named_by(inner)


def _reachable(hint: Any) -> Iterator[type]:
    """The record classes and enums that a hint leads to, nearest first, subclasses included."""
    hints, seen = [hint], set[object]()
    for current in hints:
        for alias in (current, *typing.get_args(current)):
            if type(alias).__name__ == "TypeAliasType" and alias not in seen:
                seen.add(alias)
                hints.append(alias.__value__)
        for cls in _named_by(current):
            if cls not in seen and (issubclass(cls, Enum) or typing.is_typeddict(cls) or shape_of(cls)):
                seen.add(cls)
                yield cls
                hints += [*type.__subclasses__(cls), *_field_hints(cls).values()]


@cache
def _field_hints(cls: Any) -> dict[str, Any]:
    if hasattr(cls, "model_construct"):
        return {name: field.annotation for name, field in cls.model_fields.items()}
    try:
        if hasattr(cls, "__to_record__"):
            return {"value": typing.get_type_hints(cls.__to_record__).get("return", Any)}
        return typing.get_type_hints(cls, localns={cls.__name__: cls})
    except NameError:  # `find` names the class if one is really needed
        return {}
