"""A run's rows, and what they stand for. A checksum shows a changed one."""

import datetime as dt
import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, get_args

from attrs import evolve

from .. import _stored as stored
from .._effects import Question
from .._errors import RecordingError
from .._transcript import Transcript, check_header, read_header, stop_of
from ._blobs import StoredBlobs
from ._database import Rows, Sql, damaged
from ._packs import EventRow, Pack, unpack
from ._store import History, StoredRun, StoredStatus


class RunRow(NamedTuple):
    """The table's columns. docs/formats.md says what each means."""

    number: int
    id: str
    main: str
    header: str
    started_at: float
    revision: int
    status: StoredStatus
    questions: str
    error: str | None
    updated_at: float | None
    stop: str | None
    reason: str | None
    result: str | None
    waits: str | None
    session: str | None
    turn: int | None
    hold: StoredStatus | None
    hold_note: str | None
    due: float | None
    mailed: int
    crashes: int

    @property
    def note(self) -> dict[str, Any]:
        return dict(json.loads(self.hold_note or "{}"))

    @property
    def open_questions(self) -> tuple[Question, ...]:
        return tuple(_question(**question) for question in json.loads(self.questions))


COLUMNS = ", ".join(RunRow._fields)
NUMBER = "(SELECT number FROM runs WHERE id = :id)"
EVENTS = f"SELECT revision, seq, wall, crc, line FROM events WHERE run = {NUMBER}"
TEXTS = f"SELECT digest, data FROM texts WHERE digest IN (SELECT digest FROM uses WHERE run = {NUMBER})"


def whole_run(run_id: str) -> Sql:
    """The two kinds of row that are many come last."""
    statements = [
        f"SELECT {COLUMNS}, (SELECT data FROM packs WHERE run = number) FROM runs WHERE id = :id",
        TEXTS,
        f"SELECT digest, base64 FROM blobs WHERE run = {NUMBER}",
        EVENTS,
        f"SELECT rowid, crc, line FROM results WHERE run = {NUMBER}",
    ]
    return Sql(statements, {"id": run_id})


class RunRows:
    """As `whole_run` gives them; a listing leaves out the last two. `journal` is its name."""

    def __init__(
        self, journal: str, row: Sequence[Any], texts: Any, blobs: Any, events: Rows, results: Rows, whole: bool = True
    ) -> None:
        self.row, self._journal, self._events, self._results = RunRow(*row[:-1]), journal, events, results
        self.put_back, self.header, self._packed = StoredBlobs(blobs).put_back, self.row.header, list[EventRow]()
        if row[-1] is not None:
            with self._checking("the run {!r} fails its checksum"):
                header, self._packed = unpack(Pack(row[-1], texts), only_header=not whole)
                self.header = self.header or header

    @classmethod
    def of(cls, journal: str, found: list[Rows]) -> "RunRows | None":
        runs, texts, blobs, events, results = found
        return cls(journal, runs[0], dict(texts), dict(blobs), events, results) if runs else None

    @cached_property
    def events(self) -> list[EventRow]:
        """Of every revision, in order, with the blobs left out."""
        with self._checking("an event of the run {!r} fails its checksum"):
            return self._packed + event_rows(self._events)

    def ending(self) -> tuple[str | None, str]:
        row = self.row
        if row.status != "done":
            return ("failed", row.error or "") if row.status == "failed" else (None, "")
        try:
            if row.stop is not None:
                return row.stop, json.loads(row.reason or '""')
            return stop_of(self.header, [it[3] for it in self.events if it[0] == row.revision])  # format 1
        except (ValueError, TypeError, LookupError, AttributeError):  # the others can still be listed, and this deleted
            return None, "Its stop cannot be read, since the journal is damaged. Restore it from a copy."

    def stored(self, last_wall: float | None) -> StoredRun:
        row, problem = self.row, "the run {!r} cannot be read"
        if row.status not in get_args(StoredStatus) or not isinstance(self.header, str):
            raise damaged(self._journal, problem.format(row.id))
        check_header(self.header, f"The run {row.id!r} in {self._journal}")
        with self._checking(problem):
            start = read_header(self.put_back(self.header))
            times = moment(row.started_at), moment(max(last_wall or 0, row.updated_at or row.started_at))
            wakes_at = moment(row.due) if row.status == "waiting" and row.due and row.due > 0 else None
            fields = row.main, tuple(start["args"]), start["seed"], row.open_questions, row.error, *times
            return StoredRun(row.id, row.status, *fields, *self.ending(), row.session, wakes_at, row.number)

    def listed(self, status: StoredStatus, last_wall: float | None) -> StoredRun:
        run = self.stored(last_wall)
        return run if status == run.status else evolve(run, status=status, **self._on_hold())

    def _on_hold(self) -> dict[str, Any]:
        with self._checking("the run {!r} cannot be read"):
            return {"stop": None, "reason": self.row.note.get("reason", "")} if self.row.hold else {}

    def history(self) -> History:
        row, put_back = self.row, self.put_back
        run = self.stored(self.events[-1][2] if self.events else None)
        with self._checking("an event of the run {!r} fails its checksum"):
            revisions = [[put_back(self.header)] for _ in range(row.revision)]
            for revision, _, _, line in self.events:
                revisions[revision - 1].append(put_back(line))
            walls = [wall for revision, _, wall, _ in self.events if revision == row.revision]
            results = json.loads(f"[{put_back(','.join([_checked(*row[1:]) for row in sorted(self._results)]))}]")
            waits = tuple(json.loads(row.waits or "{}").items())
            source = f"The run {row.id!r} in {self._journal}"
            transcripts = [Transcript(lines.copy, source=source) for lines in revisions]
            return History(run, transcripts, walls, results, waits, bool(row.hold) or row.due is not None, row.result)

    @contextmanager
    def _checking(self, problem: str) -> Iterator[None]:
        try:
            yield
        except RecordingError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, OSError, zlib.error):
            raise damaged(self._journal, problem.format(self.row.id)) from None


def event_rows(rows: Rows) -> list[EventRow]:
    """Raises `ValueError` if one has changed."""
    return [(revision, seq, round(wall, 6), _checked(crc, line)) for revision, seq, wall, crc, line in sorted(rows)]


def result_of(history: History) -> Any:
    """Encoded. The run must be done."""
    return json.loads(history.result) if history.result else history.revisions[-1].events[-1].encoded["result"]


def checksum(line: str) -> int:
    return zlib.crc32(line.encode())


def _checked(crc: int, line: str) -> str:
    if crc != checksum(line):
        raise ValueError("a line does not match its checksum")
    return line


def moment(wall: float) -> dt.datetime:
    return dt.datetime.fromtimestamp(wall, dt.UTC)


def questions_text(questions: Sequence[Question]) -> str:
    form = stored.question
    rows = [{name: getattr(it, name) for name in form.fields if it.tool or name in form.always} for it in questions]
    return json.dumps(rows, default=dt.datetime.isoformat)


def _question(asked_at: str, expires_at: str | None, **fields: Any) -> Question:
    expiry = dt.datetime.fromisoformat(expires_at) if expires_at else None
    return Question(**fields, asked_at=dt.datetime.fromisoformat(asked_at), expires_at=expiry)
