"""Events, and the reading of one from a line of a transcript."""

import json
import re
from functools import cached_property
from typing import Any

from attrs import frozen

from ._decode import decode_loosely

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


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
    def data(self) -> dict[str, Any]:
        """The fields as Python values. An instance of a class is a dict, with the class's name under "$"."""
        return {name: decode_loosely(value) for name, value in self.encoded.items()}

    def __str__(self) -> str:
        fields = " ".join(f"{name}={show(value)}" for name, value in self.data.items())
        return printable(f"{self.seq:>4} {self.time:>9.3f}s  {self.actor}  {self.kind}  {fields}".rstrip())


def show(value: Any) -> str:
    """Loosely decoded data, written as the code that made it."""
    if isinstance(value, dict):
        if "$" in value:
            return f"{value['$']}({', '.join(f'{key}={show(item)}' for key, item in value.items() if key != '$')})"
        return f"{{{', '.join(f'{show(key)}: {show(item)}' for key, item in value.items())}}}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(show, value))}]"
    if isinstance(value, (set, frozenset)):
        return f"{{{', '.join(sorted(map(show, value)))}}}"
    return hex(value) if type(value) is int and value.bit_length() > 4096 else repr(value)


def printable(text: str) -> str:
    """The text with nothing in it that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


class EventReader:
    """Reads the lines of one transcript, in order, and resolves what they share."""

    def __init__(self) -> None:
        self._texts: dict[int, Any] = {}
        self._sequences: dict[int, list[Any]] = {}
        self._parse = json.JSONDecoder(object_hook=self._resolve).decode

    def read(self, line: str) -> Event:
        raw = self._parse(line)
        event = Event(raw["seq"], raw["time"], raw["actor"], raw["kind"], raw["cause"], raw["data"])
        found = map(type, (event.seq, event.time_ns, event.actor, event.kind, event.cause or 0, event.encoded))
        if tuple(found) != (int, int, str, str, int, dict):
            raise ValueError("a field has the wrong type")
        return event

    def _resolve(self, data: dict[str, Any]) -> Any:
        if "$text" in data:
            body = data["$text"]
            if type(body) is int:
                return self._texts[body]
            if len(body) == 4:
                number, base, kept, rest = body
                body = number, self._texts[base][:kept] + rest
            number, text = body
            self._texts[number] = text
            return text
        if "$seq" in data:
            number, base, kept, rest = data["$seq"]
            items = self._sequences[number] = self._sequences[base][:kept] + rest if kept else rest
            return items
        return data
