"""Values as canonical JSON text, and back. docs/formats.md specifies the tags.

In reading, classes come from the caller's annotations, and never from the data.
"""

import datetime as dt
import json
import math
import re
import typing
from base64 import b64decode, b64encode
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from enum import Enum
from functools import cache
from json.encoder import encode_basestring as quote
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

from .._errors import RecordingError
from .._stored import form_of, stored_name
from ._shapes import Token, getter, shape_of
from ._snapshot import snapshot

Writer = Callable[["Encoder", Any], str]

_LONG_TEXT = 80
_LONG_OPENING = 1000
_LONG_SEQUENCE = 4
_REMEMBERED = 20_000  # bounds the memory of a streamed run; past it, things are written anew
_RIVALS = 8  # sequences with the same first item that can grow side by side
_SURROGATE = re.compile("([\ud800-\udfff])")


class Encoder:
    """Writes each value in full. Values must have been through `snapshot`."""

    def write(self, value: Any) -> str:
        return _WRITERS[type(value)](self, value)

    def long_text(self, value: str) -> str:
        return _text(value)

    def sequence(self, items: Sequence[Any]) -> str:
        return f"[{','.join([_WRITERS[type(item)](self, item) for item in items])}]"


plain = Encoder().write


class SharingEncoder(Encoder):
    """Writes a long text, or the start of a growing text or sequence, once, and refers to it after that."""

    def __init__(self) -> None:
        self._count = 0
        self._texts: dict[str, int] = {}
        self._openings: dict[str, tuple[int, str]] = {}  # the latest text that began this way
        self._sequences: dict[str, list[tuple[int, Sequence[Any]]]] = {}

    def _next_id(self) -> int:
        self._count += 1
        if self._count % _REMEMBERED == 0:
            self._texts.clear()
            self._openings.clear()
            self._sequences.clear()
        return self._count

    def long_text(self, value: str) -> str:
        if number := self._texts.get(value):
            return f'{{"$text":{number}}}'
        number = self._texts[value] = self._next_id()
        if len(value) > _LONG_OPENING and (value.isascii() or not _SURROGATE.search(value)):
            base, known = self._openings.get(opening := value[:_LONG_OPENING], (0, ""))
            self._openings[opening] = number, value
            if base:
                kept = bisect_left(range(len(known)), True, key=lambda end: not value.startswith(known[: end + 1]))
                return f'{{"$text":[{number},{base},{kept},{quote(value[kept:])}]}}'
        return f'{{"$text":[{number},{_text(value)}]}}'

    def sequence(self, items: Sequence[Any]) -> str:
        if len(items) < _LONG_SEQUENCE or type(items[0]) in (int, float, bool, type(None)):
            return super().sequence(items)
        rivals = self._sequences.setdefault(plain(items[0]), [])
        kept, base = max(((_common(items, known), number) for number, known in rivals), default=(0, 0))
        rest = super().sequence(items[kept:])
        number = self._next_id()
        rivals[:] = [rival for rival in rivals[1 - _RIVALS :] if rival[0] != base or len(rival[1]) > kept]
        rivals.append((number, items))
        return f'{{"$seq":[{number},{base},{kept},{rest}]}}'


def _common(ours: Sequence[Any], theirs: Sequence[Any]) -> int:
    for index, (mine, other) in enumerate(zip(ours, theirs, strict=False)):
        if mine is not other and plain(mine) != plain(other):
            return index
    return min(len(ours), len(theirs))


def encode(value: object) -> Any:
    """The value as JSON data, in the recording's encoding. `decode` is the way back."""
    return json.loads(plain(snapshot(value)))


def _tagged(tag: str, text: str) -> str:
    return f'{{"${tag}":{_text(text)}}}'


def _text(value: str) -> str:
    if value.isascii() or not _SURROGATE.search(value):
        return quote(value)
    parts = _SURROGATE.split(value)
    return f'{{"$str":[{",".join(str(ord(p)) if i % 2 else quote(p) for i, p in enumerate(parts))}]}}'


def _write_dict(encoder: Encoder, value: dict[Any, Any]) -> str:
    write = encoder.write
    if all(type(key) is str and key[:1] != "$" and (key.isascii() or not _SURROGATE.search(key)) for key in value):
        return f"{{{','.join([f'{quote(key)}:{write(item)}' for key, item in value.items()])}}}"
    return f'{{"$dict":[{",".join([f"[{write(key)},{write(item)}]" for key, item in value.items()])}]}}'


def _write_set(encoder: Encoder, value: set[Any] | frozenset[Any]) -> str:
    return f'{{"${type(value).__name__}":[{",".join(sorted(map(plain, value)))}]}}'


def _write_moment(encoder: Encoder, value: dt.datetime | dt.time) -> str:
    zone = getattr(value.tzinfo, "key", None)
    return _tagged(type(value).__name__, value.isoformat() + (f"[{zone}]" if zone else "") + " fold" * value.fold)


def _record_writer(cls: type) -> Writer:
    shape, form = shape_of(cls), form_of(cls)
    assert shape is not None, f"{cls.__name__} did not go through snapshot"
    if form and not form.fields and (hasattr(cls, "__to_record__") or not hasattr(cls, "__attrs_attrs__")):
        form = None  # it gives only the name
    names, defaults = form.layout(cls) if form else (shape.fields, {})
    opening, split = f'{{"$":{quote(stored_name(cls))}', getter(names) if form else shape.split
    template = opening.replace("%", "%%") + "".join(f",{quote(name)}:%s" for name in names) + "}"

    def write(encoder: Encoder, value: Any) -> str:
        return template % tuple([_WRITERS[type(part)](encoder, part) for part in split(value)])

    def write_without_defaults(encoder: Encoder, value: Any) -> str:
        fields = zip(names, split(value), strict=True)
        kept = [(name, part) for name, part in fields if name not in defaults or plain(part) != plain(defaults[name])]
        return opening + "".join(f",{quote(name)}:{encoder.write(part)}" for name, part in kept) + "}"

    return write_without_defaults if defaults else write


class _Writers(dict[type, Writer]):
    def __missing__(self, cls: type) -> Writer:
        writer: Writer
        if issubclass(cls, Enum):
            writer = lambda _, it: f'{{"$enum":[{quote(stored_name(cls))},{plain(snapshot(it.value))}]}}'  # noqa: E731
        elif issubclass(cls, PurePath):
            writer = lambda _, it: _tagged("path", it.as_posix())  # noqa: E731
        elif issubclass(cls, Token):
            writer = lambda _, it: _tagged(*it.__token__())  # noqa: E731
        elif issubclass(cls, type):
            writer = lambda _, it: _tagged("type", stored_name(it))  # noqa: E731
        else:
            writer = _record_writer(cls)
        self[cls] = writer
        return writer


_WRITERS = _Writers(
    {
        type(None): lambda _, it: "null",
        bool: lambda _, it: "true" if it else "false",
        # Other JSON readers round an integer past 2**53.
        int: lambda _, it: str(it) if -(2**53) < it < 2**53 else _tagged("int", hex(it)),
        float: lambda _, it: repr(it) if math.isfinite(it) else _tagged("float", repr(it)),
        str: lambda encoder, it: _text(it) if len(it) < _LONG_TEXT else encoder.long_text(it),
        bytes: lambda _, it: _tagged("bytes", b64encode(it).decode()),
        bytearray: lambda _, it: _tagged("bytearray", b64encode(it).decode()),
        list: lambda encoder, it: encoder.sequence(it),
        tuple: lambda encoder, it: f'{{"$tuple":{encoder.sequence(it) if it else "[]"}}}',
        dict: _write_dict,
        set: _write_set,
        frozenset: _write_set,
        Decimal: lambda _, it: _tagged("decimal", str(it)),
        UUID: lambda _, it: _tagged("uuid", str(it)),
        dt.date: lambda _, it: _tagged("date", it.isoformat()),
        dt.datetime: _write_moment,
        dt.time: _write_moment,
        dt.timedelta: lambda _, it: f'{{"$timedelta":[{it.days},{it.seconds},{it.microseconds}]}}',
    }
)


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
