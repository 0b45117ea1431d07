"""The page's table of values, in which each distinct value stands once. values.js reads it.

A transcript shares texts and sequences by reference, so a small file can stand for a vast value.
Nothing here or in the page ever writes one out in full.
"""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any

from ...runtime._core import BLOB, EncodedBlob

MAX_TEXT = 1_000_000
_MAX_DEPTH = 100
_CHUNK = 32
_LIST = -1


class Values:
    """A row is a scalar, `[-1, earlier chunk or -1, *items]` for a list, or `[shape, *fields]` for a record.

    A row refers only to rows before it, and equal values get the same row.
    """

    def __init__(self, leave_out: Mapping[str, Collection[str]] | None = None, sort_keys: bool = False) -> None:
        """`leave_out` has names of fields, by class. With `sort_keys`, the order of a record's fields is lost."""
        self._leave_out, self._sort_keys = leave_out or {}, sort_keys
        self.rows: list[Any] = []
        self.shapes: dict[tuple[str, ...], int] = {}  # a class's name, then its fields' names
        self.blobs: dict[int, str] = {}  # an attachment's base64, by the row that describes it
        self._row_of: dict[object, int] = {}
        self._seen: dict[int, int] = {}  # by identity: what is added must outlive this table
        self._joined: set[int] = set()

    def without(self, leave_out: Mapping[str, Collection[str]]) -> "Values":
        """Another way into the same rows."""
        other = Values(leave_out)
        other.rows, other.shapes, other.blobs, other._row_of = self.rows, self.shapes, self.blobs, self._row_of
        return other

    def add(self, data: Any, depth: int = 0) -> int:
        """The row of a value, given in the recording's encoding."""
        cls = type(data)
        if cls is not dict and cls is not list:
            key = data if cls is str else (cls, data)  # True equals 1
            row = self._row_of.get(key)
            if row is None:
                row = self._row_of[key] = len(self.rows)
                self.rows.append(_showable(data))
            return row
        row = self._seen.get(id(data))
        if row is None:
            if depth > _MAX_DEPTH:
                return self.add("(nested too deeply to show)")
            row = self._seen[id(data)] = (self._list if cls is list else self._dict)(data, depth + 1)
        return row

    def _row(self, parts: tuple[int, ...]) -> int:
        row = self._row_of.setdefault(parts, len(self.rows))
        if row == len(self.rows):
            self.rows.append(parts)
        return row

    def _list(self, items: list[Any], depth: int) -> int:
        """In chunks, so that a list shares its start with the shorter one that it grew from."""
        row = _LIST
        for start in range(0, len(items), _CHUNK):
            chunk = items[start : start + _CHUNK]
            rows: list[Any] = list(map(self._seen.get, map(id, chunk)))
            row = self._row((_LIST, row, *([self.add(item, depth) for item in chunk] if None in rows else rows)))
        return row if items else self._row((_LIST, _LIST))

    def _dict(self, data: dict[str, Any], depth: int) -> int:
        if isinstance(blob := data.get(BLOB), EncodedBlob):
            digest, text = blob
            row = self.add(f"{len(text) * 3 // 4 - text[-2:].count('='):,} bytes, SHA-256 {digest}")
            self.blobs[row] = text
            return row
        if len(data) == 1 and (tag := next(iter(data))).startswith("$") and tag != "$":
            return self.add(data[tag] if tag == "$tuple" else self._untagged(tag, data[tag]), depth)
        name = (fields := dict(sorted(data.items())) if self._sort_keys else data.copy()).pop("$", "")
        name = name[:200] if type(name) is str else ""
        for field in self._leave_out.get(name, ()):
            fields.pop(field, None)
        shape = self.shapes.setdefault((name, *fields), len(self.shapes))
        return self._row((shape, *map(self.add, fields.values(), repeat(depth))))

    def _untagged(self, tag: str, body: Any) -> Any:
        """What a person would read: a date, a decimal or an address is its text, and a tuple or a set its list."""
        with suppress(ValueError, TypeError, LookupError, OverflowError):  # then it is shown as it was written
            if tag == "$enum":
                return body[1]
            if tag == "$str" and type(body) is list:
                return "".join(map(self._piece, body))
            if tag == "$int" and len(body) < 1000:
                return str(int(body, 16))
            if tag == "$timedelta":
                days, seconds, microseconds = map(float, body)
                return f"{days * 86400 + seconds + microseconds / 1e6} s"
        return body

    def _piece(self, piece: Any) -> Any:
        """Joining copies, so a piece that the file shares is joined only once."""
        if type(piece) is int:
            return chr(piece)
        if len(piece) > 1 and id(piece) in self._joined:
            raise ValueError
        self._joined.add(id(piece))
        return piece


def inside(data: Any, key: str) -> Any:
    """A field of encoded data, which may be of any shape."""
    return data.get(key) if type(data) is dict else None


def _showable(value: Any) -> Any:
    if type(value) is str and len(value) > MAX_TEXT:
        return f"{value[:MAX_TEXT]}\n[{len(value) - MAX_TEXT:,} more characters are in the transcript only]"
    if (type(value) is float and not math.isfinite(value)) or (type(value) is int and abs(value) >= 2**53):
        return str(value)
    return value
