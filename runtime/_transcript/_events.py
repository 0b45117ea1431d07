"""Events: reading one from a line of a transcript, showing it, and saying how two differ."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any

from attrs import frozen

from .._stored import BLOB
from .._values import MAX_PARTS, BlobReader, attachment_label, decode_loosely, is_attachment

MAX_BYTES = 2 << 30
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SHOWN = 300


@frozen(slots=False)
class Event:
    """One thing that happened. `cause` is the `seq` of the event that led to it."""

    seq: int
    time_ns: int
    actor: str
    kind: str
    cause: int | None
    encoded: dict[str, Any]

    @property
    def time(self) -> float:
        return self.time_ns / 1e9

    @cached_property
    def cursor(self) -> int:
        """Its place among the events that `RunHandle.events` gives. Until changed code rewrites them, that is `seq`."""
        return self.seq

    @cached_property
    def data(self) -> dict[str, Any]:
        """The fields as Python values. An instance of a class is a dict, with the class's name under "$"."""
        return {name: decode_loosely(value) for name, value in self.encoded.items()}

    def __str__(self) -> str:
        fields = " ".join(f"{name}={show(value)}" for name, value in self.data.items())
        return printable(f"{self.seq:>4} {self.time:>9.3f}s  {self.actor}  {self.kind}  {fields}".rstrip())


def with_cursor(event: Event, cursor: int) -> Event:
    vars(event)["cursor"] = cursor
    return event


def identity_of(event: Event) -> tuple[Any, ...]:
    """What makes an event the same one after the code has changed."""
    return event.kind, event.actor, repr(event.encoded.get("id")), repr(event.encoded.get("attempt"))


def show(value: Any) -> str:
    """Loosely decoded data, written as the code that made it."""
    if isinstance(value, dict):
        if is_attachment(value):
            return attachment_label(str(value["media_type"]), str(value["name"]))
        if "$" in value:
            return f"{value['$']}({', '.join(f'{key}={show(item)}' for key, item in value.items() if key != '$')})"
        return f"{{{', '.join(f'{show(key)}: {show(item)}' for key, item in value.items())}}}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(show, value))}]"
    if isinstance(value, (set, frozenset)):
        return f"{{{', '.join(sorted(map(show, value)))}}}"
    return hex(value) if type(value) is int and value.bit_length() > 4096 else repr(value)


def with_digests(text: str, holder: dict[str, Any]) -> str:
    """With a line for each attachment of an event's or a note's data. A label would not do: two files may share one."""
    if "attachments" not in holder:
        return text
    return "\n".join([text, *(label_and_digest(show(it), it["data"]) for it in holder["attachments"])])


def label_and_digest(label: str, blob: bytes) -> str:
    return f"{label} {blob!r}"


def printable(text: str) -> str:
    """The text with nothing in it that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def read_header(line: str, blobs: BlobReader | None = None) -> dict[str, Any]:
    return with_plain_seed(dict(json.loads(line, object_hook=(BlobReader() if blobs is None else blobs).resolve)))


def with_plain_seed(header: dict[str, Any]) -> dict[str, Any]:
    """A large number is written with a tag."""
    return header | {"seed": decode_loosely(header["seed"])} if type(header.get("seed")) is dict else header


def _may_share(line: str) -> bool:
    return "$text" in line or "$seq" in line or BLOB in line or "\\u" in line  # an escape could spell those


@cache
def _quick_parser() -> Callable[[str], Any]:
    """It has no hook for objects, but is several times as fast, and gives all events the same strings as keys."""
    import msgspec

    return msgspec.json.Decoder().decode


class EventReader:
    """Reads the lines of one transcript, in order, and resolves what they share."""

    def __init__(self, header: str) -> None:
        self._blobs = BlobReader()
        if BLOB in header:
            read_header(header, self._blobs)
        self._texts: dict[int, Any] = {}
        self._sequences: dict[int, tuple[list[Any], list[int]]] = {}
        self._sizes: dict[int, tuple[int, list[Any]]] = {}
        self._expanded = 0
        self._parse = json.JSONDecoder(object_hook=self._resolve).decode

    def read(self, line: str) -> Event:
        raw = self._parse(line) if _may_share(line) else self._parse_plain(line)
        event = Event(raw["seq"], raw["time"], raw["actor"], raw["kind"], raw["cause"], raw["data"])
        numbers = type(event.seq) is type(event.time_ns) is type(event.cause or 0) is int
        if not (numbers and type(event.actor) is type(event.kind) is str and type(event.encoded) is dict):
            raise ValueError("a field has the wrong type")
        return event

    def _parse_plain(self, line: str) -> Any:
        try:
            return _quick_parser()(line)
        except Exception:  # its class varies with msgspec's version; Python's own takes more, and has the last word
            return self._parse(line)

    def _resolve(self, data: dict[str, Any]) -> Any:
        if "$text" in data:
            return self._text(data["$text"])
        if BLOB in data:
            return self._blobs.resolve(data)
        return self._sequence(*data["$seq"]) if "$seq" in data else data

    def _text(self, body: Any) -> Any:
        if type(body) is int:
            return self._texts[body]
        if len(body) == 4:
            number, base, kept, rest = body
            start = self._texts[base][:kept]
            self._allow(len(start) + len(rest))
            body = number, start + rest
        number, text = body
        if type(text) is not str and list(text) != ["$str"]:
            raise ValueError("a shared text is not text")
        self._texts[number] = text
        return text

    def _sequence(self, number: int, base: int, kept: int, rest: list[Any]) -> list[Any]:
        """Counts the parts of each item, since a few lines that share and nest could stand for billions."""
        items, sizes = self._sequences[base] if kept > 0 else ([], [])
        self._allow(16 * len(items))
        items, sizes = items[:kept] + rest, sizes[:kept] + list(map(self._size, rest))
        self._sequences[number] = items, sizes
        self._sizes[id(items)] = sum(sizes), items
        if self._size(items) > 2 * MAX_PARTS:
            raise ValueError("it stands for a larger value than any run can record")
        return items

    def _size(self, data: Any) -> int:
        if id(data) in self._sizes:
            return self._sizes[id(data)][0]
        if type(data) is dict:  # tags are not parts
            return max(1, sum(self._size(part) for key, part in data.items() if key != "$"))
        return max(1, sum(map(self._size, data))) if type(data) is list else 1

    def _allow(self, size: int) -> None:
        self._expanded += size
        if self._expanded > MAX_BYTES:
            raise ValueError(f"what its events share takes more than {MAX_BYTES >> 30} GiB to spell out")


@frozen
class Difference:
    """The first event that differs. A side is None if it had ended; both are if only the headers differ."""

    seq: int
    left: Event | None
    right: Event | None
    where: str
    causes: tuple[Event, ...] = ()

    def describe(self, left: str = "left", right: str = "right") -> str:
        event = self.left or self.right
        if event is None:
            return f"The events are the same, but the headers differ: {self.where}"
        width = max(len(left), len(right)) + 1
        lines = [printable(f"Event {self.seq} differs, at {event.actor}: {self.where}")]
        for label, side in ((left, self.left), (right, self.right)):
            lines.append(f"  {label + ':':<{width}} {_clip(str(side)) if side else '(no more events)'}")
        if self.causes:
            lines += ["What led there:", *(f"  {_clip(str(cause))}" for cause in self.causes)]
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.describe()


def difference(before: Sequence[Event], left: Event | None, right: Event | None) -> Difference:
    """Describes the place where two runs part, after the events that they share."""
    event = left or right
    assert event is not None
    causes: list[Event] = []
    while event.cause and 0 < event.cause <= len(before) and len(causes) < 5:
        event = before[event.cause - 1]
        causes.insert(0, event)
    where = next(changes(_fields(left), _fields(right)), "a value's type") if left and right else "one run has ended"
    return Difference(len(before) + 1, left, right, where, tuple(causes))


def _fields(event: Event) -> dict[str, Any]:
    return {"kind": event.kind, "actor": event.actor, **event.data, "time": event.time, "cause": event.cause}


def changes(left: Any, right: Any, path: str = "") -> Iterator[str]:
    """Each place where two loosely decoded values differ, as "path: left != right"."""
    if isinstance(left, dict) and isinstance(right, dict) and left.get("$") == right.get("$"):
        for key in {**left, **right}:
            yield from changes(left.get(key), right.get(key), f"{path}.{key}" if path else str(key))
    elif isinstance(left, (list, tuple)) and isinstance(right, (list, tuple)) and len(left) == len(right):
        for index, pair in enumerate(zip(left, right, strict=True)):
            yield from changes(*pair, path=f"{path}[{index}]")
    elif (ours := show(left)) != (theirs := show(right)):
        same = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), len(ours))
        start = max(0, min(same, len(theirs)) - 40)
        yield f"{path}: " + " != ".join("..." * bool(start) + _clip(text[start:], 100) for text in (ours, theirs))


def _clip(text: str, width: int = _SHOWN) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
