"""Values as canonical JSON text. docs/formats.md specifies the tags."""

import datetime as dt
import gc
import json
import math
import re
from base64 import b64encode
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from enum import Enum
from json.encoder import encode_basestring as quote
from pathlib import PurePath
from typing import Any
from uuid import UUID

from .._stored import BLOB, form_of, later_fields, stored_name
from ._blobs import Blob, BlobReader, EncodedBlob, read_blob
from ._shapes import Token, getter, shape_of
from ._snapshot import ATOMS, MAX_DEPTH, MAX_PARTS, snapshot
from ._wrappers import wrapper_of

Writer = Callable[["Encoder", Any], str]

_LONG_TEXT = 80
_LONG_OPENING = 1000
_LONG_SEQUENCE = 4
_REMEMBERED = 20_000  # bounds the memory of a streamed run; past it, things are written anew
_RIVALS = 8  # sequences with the same first item that can grow side by side
_EXACT = 2**53  # other JSON readers round an integer past it
_SURROGATE = re.compile("([\ud800-\udfff])")


class Encoder:
    """Writes each value in full, and a blob as its digest. Values must have been through `snapshot`."""

    def write(self, value: Any) -> str:
        return _WRITERS[type(value)](self, value)

    def each(self, values: Iterable[Any]) -> list[str]:
        return [_WRITERS[type(value)](self, value) for value in values]

    def long_text(self, value: str) -> str:
        return _text(value)

    def sequence(self, items: Sequence[Any]) -> str:
        return f"[{','.join(self.each(items))}]" if items else "[]"

    def blob(self, value: Blob) -> str:
        return f'{{"{BLOB}":"{value.digest}"}}'

    def apart(self, value: Any) -> str:
        """Without sharing a text or a sequence."""
        return self.write(value)


plain = Encoder().write


class _Collector(Encoder):
    def __init__(self) -> None:
        self.blobs = BlobReader()

    def blob(self, value: Blob) -> str:
        self.blobs[value.digest] = EncodedBlob.of(value)
        return super().blob(value)


class BlobEncoder(Encoder):
    """Spells out a blob the first time. `written` has the digests of those that it has."""

    def __init__(self, written: set[str]) -> None:
        self.written = written

    def blob(self, value: Blob) -> str:
        if value.digest in self.written:
            return super().blob(value)
        self.written.add(value.digest)
        return f'{{"{BLOB}":["{value.digest}","{value.base64}"]}}'


class SharingEncoder(BlobEncoder):
    """Writes a long text, or the start of a growing text or sequence, once, and refers to it after that."""

    def __init__(self) -> None:
        super().__init__(set())
        self._count = 0
        self._texts: dict[str, int] = {}
        self._openings: dict[str, tuple[int, str]] = {}  # the latest text that began this way
        self._sequences: dict[str, list[tuple[int, Sequence[Any]]]] = {}

    def apart(self, value: Any) -> str:
        return BlobEncoder(self.written).write(value)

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
            return Encoder.sequence(self, items)
        rivals = self._sequences.setdefault(plain(items[0]), [])
        kept, base = max(((_common(items, known), number) for number, known in rivals), default=(0, 0))
        rest = super().sequence(items[kept:])
        number = self._next_id()
        rivals[:] = [rival for rival in rivals[1 - _RIVALS :] if rival[0] != base or len(rival[1]) > kept]
        rivals.append((number, items))
        return f'{{"$seq":[{number},{base},{kept},{rest}]}}'


def _common(ours: Sequence[Any], theirs: Sequence[Any]) -> int:
    for index, (mine, other) in enumerate(zip(ours, theirs, strict=False)):
        if mine is not other and not _same(mine, other):
            return index
    return min(len(ours), len(theirs))


def _same(one: Any, other: Any) -> bool:
    """Whether their plain texts are equal. A history is compared at every turn, so it is not written out for that."""
    if one is other:
        return True
    if (cls := type(one)) is type(other):
        if cls is str:
            return one == other  # type: ignore[no-any-return]
        if split := _PARTS.get(cls):
            ours, theirs = split(one), split(other)
            return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    return plain(one) == plain(other)


def is_own_data(value: object) -> bool:
    """Whether it is a scalar that is encoded as itself."""
    if type(value) is str:
        return value.isascii() or not _SURROGATE.search(value)
    return value is None or type(value) is bool or (type(value) is int and -_EXACT < value < _EXACT)


def encode(value: object) -> Any:
    """The value as JSON data, in the recording's encoding. `decode` is the way back.

    Besides plain data, it takes enums, attrs classes, dataclasses, named tuples, msgspec structs, Pydantic models,
    attachments, bytes, `Decimal`, `UUID`, paths, dates and times. A time keeps its offset and a `ZoneInfo`, but no
    other kind of zone.

    It also takes classes that stand for one plainer value: those of `collections`, `ipaddress` and `fractions`;
    `complex`, `range`, `re.Pattern`, `ZoneInfo`, `SimpleNamespace` and `MappingProxyType`; subclasses of `str`, `int`,
    `list`, `dict` and so on; the URLs of httpx and yarl; and what Pydantic can serialise. Any other class can define
    `__to_record__(self)`, which gives a value, and the class method `__from_record__(cls, value)`.

    An effect's body, and the receiver of a message, get a copy with the same class, fields and private state. No
    constructor runs again, and only the fields are recorded. A lock or a client is shared if it is private state, and
    refused if it is in a field. One list in two fields becomes two lists.

    An effect's result is recorded with its private state too, so keep a key in a `Secret` or a `SecretStr`, which is
    never written. State that cannot be recorded arrives as an object that raises `Unrecordable` when it is used. If
    Pydantic gives it a default, it keeps that default, with a warning.
    """
    return value if is_own_data(value) else with_text(snapshot(value))[0]


def with_text(value: Any) -> tuple[Any, str]:
    """A snapshot as JSON data, and its plain text."""
    text = (encoder := _Collector()).write(value)
    return json.loads(text, object_hook=encoder.blobs.resolve) if encoder.blobs else json.loads(text), text


class _Verbatim(dict[str, Any]):
    """An object of encoded data, whose keys are tags already."""


def verbatim(data: Any) -> Any:
    """What to record so that the transcript holds this encoded data."""
    if type(data) is dict:
        if BLOB in data:
            return read_blob(data[BLOB])
        return _Verbatim({key: verbatim(item) for key, item in data.items()})
    return list(map(verbatim, data)) if type(data) is list else data


class _Sealed(dict[str, Any]):
    """An object of JSON data that nobody changes, so that `snapshot` need not copy it."""


ATOMS.add(_Sealed)


def sealed(data: dict[str, Any]) -> dict[str, Any]:
    """For parsed JSON that no user's code can reach. Near a snapshot's limits, it is left to be copied and checked."""
    level, parts = [data], 0
    for _ in range(MAX_DEPTH // 2):
        parts += len(level := gc.get_referents(*level))  # the items of all its lists and dicts at the next depth
        if not level:
            return _Sealed(data) if parts < MAX_PARTS // 4 else data
    return data


def _tagged(tag: str, text: str) -> str:
    return f'{{"${tag}":{_text(text)}}}'


def _text(value: str) -> str:
    if value.isascii() or not _SURROGATE.search(value):
        return quote(value)
    parts = _SURROGATE.split(value)
    return f'{{"$str":[{",".join(str(ord(p)) if i % 2 else quote(p) for i, p in enumerate(parts))}]}}'


def _write_text(encoder: Encoder, value: str) -> str:
    if len(value) >= _LONG_TEXT:
        return encoder.long_text(value)
    return quote(value) if value.isascii() else _text(value)


def _write_dict(encoder: Encoder, value: dict[Any, Any]) -> str:
    for key in value:
        if type(key) is not str or key[:1] == "$" or (not key.isascii() and _SURROGATE.search(key)):
            return f'{{"$dict":[{",".join(["[{},{}]".format(*encoder.each(pair)) for pair in value.items()])}]}}'
    return _write_object(encoder, value)


def _write_object(encoder: Encoder, value: dict[str, Any]) -> str:
    fields = [f"{quote(key)}:{_WRITERS[type(item)](encoder, item)}" for key, item in value.items()]
    return f"{{{','.join(fields)}}}"


def _write_set(encoder: Encoder, value: set[Any] | frozenset[Any]) -> str:
    items = ",".join(sorted(map(plain, value)))
    if BLOB in items:
        items = ",".join(map(encoder.apart, sorted(value, key=plain)))
    return f'{{"${type(value).__name__}":[{items}]}}'


def _write_enum(encoder: Encoder, value: Enum) -> str:
    return f'{{"$enum":[{quote(stored_name(type(value)))},{encoder.apart(snapshot(value.value))}]}}'


def _write_moment(encoder: Encoder, value: dt.datetime | dt.time) -> str:
    zone = getattr(value.tzinfo, "key", None)
    return _tagged(type(value).__name__, value.isoformat() + (f"[{zone}]" if zone else "") + " fold" * value.fold)


def _record_writer(cls: type) -> Writer:
    shape, form = shape_of(cls), form_of(cls)
    assert shape is not None, f"{cls.__name__} did not go through snapshot"
    if form and not form.fields and (hasattr(cls, "__to_record__") or not hasattr(cls, "__attrs_attrs__")):
        form = None  # it gives only the name
    names, defaults = form.layout(cls) if form else (shape.fields, later_fields(cls))
    opening, split = f'{{"$":{quote(stored_name(cls))}', getter(names) if form else shape.split
    fields = [(index, f",{quote(name)}:", defaults.get(name, _REQUIRED)) for index, name in enumerate(names)]
    _PARTS[cls] = split

    def write(encoder: Encoder, value: Any) -> str:
        text, parts = opening, split(value)
        for index, label, default in fields:
            part = parts[index]
            if default is _REQUIRED or not (part is default or _same(part, default)):
                text += label + _WRITERS[type(part)](encoder, part)
        return text + "}"

    return write


_REQUIRED = object()
# What is written of a value, for the classes whose text follows from that. Records join when first written.
_PARTS: dict[type, Callable[[Any], Sequence[Any]]] = {list: tuple, tuple: tuple, dict: lambda it: (*it, *it.values())}


class _Writers(dict[type, Writer]):
    def __missing__(self, cls: type) -> Writer:
        writer: Writer
        if issubclass(cls, Enum):
            writer = _write_enum
        elif issubclass(cls, PurePath):
            writer = lambda _, it: _tagged("path", it.as_posix())  # noqa: E731
        elif issubclass(cls, Token):
            writer = lambda _, it: _tagged(*it.__token__())  # noqa: E731
        elif issubclass(cls, type):
            writer = lambda _, it: _tagged("type", stored_name(it))  # noqa: E731
        elif wrapper := wrapper_of(cls):
            opening = f'{{"$":{quote(stored_name(cls))},"$value":'
            writer = lambda encoder, it: f"{opening}{encoder.write(wrapper.unwrap(it))}}}"  # noqa: E731
        else:
            writer = _record_writer(cls)
        self[cls] = writer
        return writer


_WRITERS = _Writers(
    {
        type(None): lambda _, it: "null",
        bool: lambda _, it: "true" if it else "false",
        int: lambda _, it: str(it) if -_EXACT < it < _EXACT else _tagged("int", hex(it)),
        float: lambda _, it: repr(it) if math.isfinite(it) else _tagged("float", repr(it)),
        str: _write_text,
        bytes: lambda _, it: _tagged("bytes", b64encode(it).decode()),
        Blob: lambda encoder, it: encoder.blob(it),
        bytearray: lambda _, it: _tagged("bytearray", b64encode(it).decode()),
        list: lambda encoder, it: encoder.sequence(it),
        tuple: lambda encoder, it: f'{{"$tuple":{encoder.sequence(it) if it else "[]"}}}',
        dict: _write_dict,
        _Sealed: _write_dict,
        _Verbatim: _write_object,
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
