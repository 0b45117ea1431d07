"""Collects a run's events, and turns them into lines only when someone needs the lines."""

import hashlib
import os
from contextlib import suppress
from itertools import count, islice
from json.encoder import encode_basestring as quote
from typing import Any, BinaryIO, Literal

from .. import _stored as stored
from .._errors import RecordingError
from .._values import SharingEncoder, plain, snapshot_or_opaque
from ._transcript import Transcript, as_bytes, lines_of

Keep = Literal["memory", "digest"] | os.PathLike[str] | str


class Recorder:
    def __init__(self, seed: int, args: tuple[Any, ...], keep: Keep = "memory") -> None:
        # For each event: time, actor, (kind, *field names), cause, and a snapshot of each field. The list is
        # flat, since a tuple for each event would make the garbage collector's passes twice as long.
        self.entries: list[Any] = []
        self.streams = keep != "memory"
        self.seed, self._args = seed, [snapshot_or_opaque(arg) for arg in args]
        self._written = 0
        self._lines: list[str] = []
        self._encoder = SharingEncoder()
        self._templates: dict[stored.Fields, str] = {}
        self._file = None if keep in ("memory", "digest") else TranscriptFile(os.fspath(keep))
        if self.streams:
            self._hash = hashlib.sha256()
            self._stream([self.header])

    @property
    def header(self) -> str:
        return plain(stored.header(self.seed, self._args))

    def drain(self) -> list[str]:
        """The lines of the events since the last drain."""
        write, templates, lines = self._encoder.write, self._templates, []
        items = iter(self.entries)
        for seq, time, actor, fields, cause in zip(count(self._written + 1), items, items, items, items, strict=False):
            values = islice(items, len(fields) - 1)
            template = templates.get(fields) or templates.setdefault(fields, stored.line_template(fields))
            lines.append(template % (seq, time, quote(actor), cause or "null", *map(write, values)))
        self._written += len(lines)
        self.entries.clear()
        if self.streams:
            self._stream(lines)
        else:
            self._lines += lines
        return lines

    def _stream(self, lines: list[str]) -> None:
        self._hash.update(data := as_bytes(lines))
        if self._file is not None:
            self._file.write(data)

    def _all_lines(self) -> list[str]:
        self.drain()
        return [self.header, *self._lines]

    def _lines_from_file(self) -> list[str]:
        if self._file is None:
            raise RecordingError('This run kept only its digest. Leave out record="digest" to keep its events.')
        return lines_of(Transcript.read(self._file.path))

    def finish(self) -> Transcript:
        if not self.streams:
            return Transcript(self._all_lines)
        try:
            self.drain()
        finally:
            if self._file is not None:
                self._file.close()
        return Transcript(self._lines_from_file, self._hash.hexdigest())


class TranscriptFile:
    """A transcript that is written as it grows. The first write creates the file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        self._file: BinaryIO | None = None

    def write(self, data: bytes) -> None:
        try:
            self._file = self._file or open(self.path, "wb")  # noqa: SIM115
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise RecordingError(f"Cannot write the transcript to {self.path}: {error.strerror}.") from error

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # the write that failed has been reported
                self._file.close()
