"""The record of a run, as JSON Lines, and the recorder that makes its lines only when someone needs them."""

import codecs
import hashlib
import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import count, islice, zip_longest
from json.encoder import encode_basestring as quote
from pathlib import Path
from typing import Any, BinaryIO, Literal

from attrs import evolve, frozen

from .. import _stored as stored
from .._errors import RecordingError
from .._stored import FORMAT
from .._values import BlobEncoder, SharingEncoder, decode_loosely, snapshot_or_opaque, verbatim
from ._events import (
    MAX_BYTES,
    Difference,
    Event,
    EventReader,
    changes,
    difference,
    read_header,
    with_digests,
    with_plain_seed,
)

Keep = Literal["memory", "digest"] | os.PathLike[str] | str


@frozen
class Turn:
    """One use of a policy: who was asked what, and what they answered. It is stable across releases.

    A text that came with attachments ends in a line for each: its label, size and digest.
    """

    agent: str
    task: str
    instruction: str
    inputs: tuple[tuple[str, str, str], ...]  # sender, kind, text
    reply: str


class Transcript:
    """What a run did. Get one from `Run.transcript`, `Transcript.read` or `Transcript.from_jsonl`.

    Printing it gives one event a line. A file that was cut off in mid-line opens up to the cut, with a warning and with
    `truncated` set.
    """

    def __init__(
        self,
        load: Callable[[], list[str]],
        digest: str | None = None,
        source: str = "The transcript",
        truncated: bool = False,
    ) -> None:
        self._load, self._digest, self._source = load, digest, source
        self.truncated = truncated

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Transcript":
        try:
            with Path(path).open("rb") as file:
                if os.fstat(file.fileno()).st_size > MAX_BYTES:
                    raise RecordingError(f"{path} is over {MAX_BYTES >> 30} GiB. Copy its first lines, and open those.")
                data = file.read(4096)
                if b"callboard" in data.replace(b"\0", b""):  # the rest of a file of another kind is not needed
                    data += file.read()
        except OSError as error:
            raise RecordingError(f"Cannot read the transcript {path}: {error.strerror}.") from None
        return cls._parse(data, str(path))

    @classmethod
    def from_jsonl(cls, data: bytes | str) -> "Transcript":
        return cls._parse(data.encode() if isinstance(data, str) else data, "The transcript")

    @classmethod
    def _parse(cls, data: bytes, source: str) -> "Transcript":
        if data.startswith(b"SQLite format 3"):
            raise RecordingError(f"{source} is a journal, not a transcript. Open it with Journal, and name a run.")
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:  # not final, since a cut may fall inside a character
            text = codecs.getincrementaldecoder("utf-16" if wide else "utf-8-sig")().decode(data)
        except UnicodeError:
            raise RecordingError(f"{source} is not UTF-8 text: it is damaged, or not a transcript.") from None
        lines = [line for line in (row.strip(" \t\r") for row in text.split("\n")) if line]
        check_header(lines[0] if lines else "", source)
        if truncated := len(lines) > 1 and not text.endswith("\n") and _json_or_none(lines[-1]) is None:
            lines.pop()
            warnings.warn(f"{source} is cut off in mid-line; read its first {len(lines) - 1} events.", stacklevel=3)
        transcript = cls(lambda: lines, None, source, truncated)
        _ = transcript.events  # damage is reported on opening
        return transcript

    @cached_property
    def _jsonl(self) -> list[str]:
        return self._load()

    @cached_property
    def header(self) -> dict[str, Any]:
        """`format`, `behaviour`, `seed`, and the run's `args` as `encode` gives them."""
        return read_header(self._jsonl[0])

    @cached_property
    def events(self) -> tuple[Event, ...]:
        read, events = EventReader(self._jsonl[0]).read, []
        for seq, line in enumerate(self._jsonl[1:], 1):
            try:
                events.append(read(line))
                if events[-1].seq != seq:
                    raise ValueError(f"event {events[-1].seq} stands in its place")
            except (ValueError, LookupError, TypeError, RecursionError) as error:
                raise RecordingError(
                    f"{self._source} is damaged at event {seq}, line {seq + 1} ({type(error).__name__}: {error}). "
                    "Restore it from a copy, or keep only the lines above that one."
                ) from None
        return tuple(events)

    def to_jsonl(self) -> bytes:
        return as_bytes(self._jsonl)

    @property
    def digest(self) -> str:
        """The SHA-256 of `to_jsonl()`, in hex."""
        self._digest = self._digest or hashlib.sha256(self.to_jsonl()).hexdigest()
        return self._digest

    def write(self, path: str | os.PathLike[str]) -> None:
        data = self.to_jsonl()
        try:
            Path(path).write_bytes(data)
        except OSError as error:
            raise RecordingError(f"Cannot write the transcript to {path}: {error.strerror}.") from None

    def filter(self, kind: str | Iterable[str] | None = None, *, actor: str | None = None) -> list[Event]:
        """The events of some kinds, or of one actor, given by its path or the end of its path."""
        kinds = None if kind is None else {kind} if isinstance(kind, str) else set(kind)
        return [
            event
            for event in self.events
            if (kinds is None or event.kind in kinds) and (actor is None or _is_named(event.actor, actor))
        ]

    def turns(self) -> list[Turn]:
        """Every turn that gave a reply, in the order in which they ended."""
        turns: list[Turn] = []
        latest: dict[str, int] = {}  # for each actor
        try:
            for event in self.filter(["turn", "finish"]):
                if event.kind == "turn" and event.data["reply"] is not None:
                    latest[event.actor] = len(turns)
                    turns.append(_turn(event.data))
                elif (last := latest.pop(event.actor, None)) is not None:
                    reply = turns[last].reply  # its attachments are recorded only with the answer that it became
                    if "attachments" in event.encoded and reply == event.data.get("answer"):
                        turns[last] = evolve(turns[last], reply=with_digests(reply, event.data))
        except (LookupError, TypeError) as error:
            raise RecordingError(f"{self._source} has a damaged turn ({error}). Restore it from a copy.") from None
        return turns

    def diff(self, other: "Transcript") -> Difference | None:
        """The first event that differs, or None if the two are the same."""
        for index, (ours, theirs) in enumerate(zip_longest(self._jsonl[1:], other._jsonl[1:])):
            if ours != theirs:
                left, right = self.events[index] if ours else None, other.events[index] if theirs else None
                return difference(self.events[:index], left, right)
        if self._jsonl[0] == other._jsonl[0]:
            return None
        return Difference(0, None, None, "; ".join(changes(*map(decode_loosely, (self.header, other.header)))))

    def __iter__(self) -> Iterator[Event]:
        return iter(self.events)

    def __len__(self) -> int:
        return len(self._jsonl) - 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Transcript) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __str__(self) -> str:
        return "\n".join([*map(str, self.events), *["(cut off here)"] * self.truncated])

    def __repr__(self) -> str:
        return f"<Transcript {self.digest[:12]}>"


def _turn(data: dict[str, Any]) -> Turn:
    inputs = tuple((note["sender"], note["kind"], with_digests(note["text"], note)) for note in data["inputs"])
    return Turn(data["agent"], with_digests(data["task"], data), data["instruction"], inputs, data["reply"])


def as_bytes(lines: Iterable[str]) -> bytes:
    return "\n".join([*lines, ""]).encode()


def lines_of(transcript: Transcript) -> list[str]:
    """The header's line, and then one for each event."""
    return transcript._jsonl


def _is_named(path: str, name: str) -> bool:
    """A name matches its numbered namesakes too: "worker" finds "main/worker#2"."""
    return f"/{path}".endswith(f"/{name}") or path.rpartition("/")[2].partition("#")[0] == name


def _json_or_none(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def check_header(line: str, source: str) -> None:
    header = _json_or_none(line)
    if not isinstance(header, dict) or header.get("callboard") != "transcript":
        raise RecordingError(f"{source} is not a Callboard transcript: its first line is no transcript header.")
    if type(header.get("format")) is int and header["format"] > FORMAT:
        raise RecordingError(
            f"{source} has format {header['format']}, and this release reads up to {FORMAT}. Upgrade Callboard."
        )
    with suppress(RecordingError):
        header = with_plain_seed(header)
    if [type(header.get(key)) for key in ("format", "behaviour", "seed", "args")] != [int, int, int, list]:
        raise RecordingError(f"{source} has a damaged header. Restore it from a copy.")
    try:
        EventReader(line)
    except (ValueError, LookupError, TypeError):
        raise RecordingError(f"{source} has a damaged attachment in its header. Restore it from a copy.") from None


class Recorder:
    """Keeps each event as values that can no longer change. They become JSON only when something needs that."""

    def __init__(self, seed: int, args: tuple[Any, ...], keep: Keep = "memory") -> None:
        # For each event: time, actor, (kind, *field names), cause, and a snapshot of each field. The list is
        # flat, since a tuple for each event would make the garbage collector's passes twice as long.
        self.entries: list[Any] = []
        self.streams = keep != "memory"
        self.seed, self._args = seed, [snapshot_or_opaque(arg) for arg in args]
        self.lineage: dict[str, Any] | None = None  # of a fork, encoded; it is replaced, and never changed
        self._header: tuple[object, str] = None, ""  # with the seed and the lineage that it holds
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
        if self._header[0] != (holds := (self.seed, self.lineage)):
            more = {} if self.lineage is None else {stored.FORK: verbatim(self.lineage)}
            self._header = holds, BlobEncoder(set()).write(stored.header(self.seed, self._args) | more)
        return self._header[1]

    def drain(self) -> list[str]:
        """The lines of the events since the last drain."""
        if not self.entries:
            return []
        each, templates, lines = self._encoder.each, self._templates, []
        if not self._written and stored.BLOB in self.header:  # events refer to the header's blobs
            self._encoder.apart(self._args)
        items = iter(self.entries)
        for seq, time, actor, fields, cause in zip(count(self._written + 1), items, items, items, items, strict=False):
            values = islice(items, len(fields) - 1)
            template = templates.get(fields) or templates.setdefault(fields, stored.line_template(fields))
            lines.append(template % (seq, time, quote(actor), cause or "null", *each(values)))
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
