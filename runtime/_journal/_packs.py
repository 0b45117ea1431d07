"""Compresses a run that has ended. Its long texts are kept apart, since each run of a chat repeats the earlier ones."""

import re
import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple

SIZES = range(4096, 16 << 20)  # a smaller run would gain little, and a larger one would hold up others' commits
_LONG = 400  # a shorter text costs more to refer to than to repeat
_LONG_STRETCH = re.compile(f'"[^"]{{{_LONG - 2},}}+(?=")')
_MARK = "\0"  # no line has it, since JSON escapes it

EventRow = tuple[int, int, float, str]  # revision, seq, wall, line


class Pack(NamedTuple):
    data: bytes
    texts: Mapping[bytes, bytes]  # compressed, by their digests


def pack(header: str, events: Iterable[EventRow]) -> Pack:
    whole = "\n".join([header, *(f"{revision} {seq} {wall:.6f} {line}" for revision, seq, wall, line in events)])
    parts, texts = _cut_at_long_strings(whole), dict[bytes, bytes]()

    @cache
    def reference(text: str) -> str:
        digest = _digest(data := text.encode())
        texts[digest] = zlib.compress(data)
        return f"{_MARK}{digest.hex()}{_MARK}"

    parts[1::2] = map(reference, parts[1::2])
    return Pack(zlib.compress("".join(parts).encode()), texts)


def _cut_at_long_strings(text: str) -> list[str]:
    """Every second part is one, with its quotes. The short ones are many, and are only counted."""
    masked, cuts = text.replace("\\\\", "..").replace('\\"', ".."), [0]
    quotes = counted = 0
    for found in _LONG_STRETCH.finditer(masked):
        quotes += masked.count('"', counted, counted := found.start())
        if quotes % 2 == 0:  # or it lies between two strings
            cuts += found.start(), found.end() + 1
    return [text[start:end] for start, end in pairwise([*cuts, len(text)])]


def unpack(packed: Pack, only_header: bool = False) -> tuple[str, list[EventRow]]:
    """Raises `ValueError`, `LookupError` or `zlib.error` if it is damaged."""

    @cache
    def text(reference: str) -> str:
        data = zlib.decompress(packed.texts[digest := bytes.fromhex(reference)])
        if _digest(data) != digest:
            raise ValueError("a text does not match its digest")
        return data.decode()

    whole = zlib.decompress(packed.data).decode()
    parts = (whole.partition("\n")[0] if only_header else whole).split(_MARK)
    parts[1::2] = map(text, parts[1::2])
    header, *lines = "".join(parts).split("\n")
    rows = (line.split(" ", 3) for line in lines)
    return header, [(int(revision), int(seq), float(wall), line) for revision, seq, wall, line in rows]


def _digest(data: bytes) -> bytes:
    return sha256(data).digest()[:16]
