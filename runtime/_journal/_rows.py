"""The journal's rows, and the statements that read and write them.

Each statement handles many rows, since Python's sqlite3 gives up the interpreter's lock for every
step, and a busy event loop takes 5 ms to hand it back.
"""

import datetime as dt
import json
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal
from zlib import crc32

from attrs import asdict, field, frozen

from .._effects._question import Question
from .._transcript._transcript import Transcript, _check_header
from ._file import damaged

if TYPE_CHECKING:
    from sqlite3 import Connection

_VALUES = 999  # the most that every SQLite takes in one statement

StoredStatus = Literal["running", "interrupted", "waiting", "done", "failed", "cancelled"]


@frozen
class StoredRun:
    """A run in a journal. It is "interrupted" if it was running and has no owner now.

    `main` is the name of its function or team, and `args` are as `encode` gives them.
    """

    id: str
    status: StoredStatus
    main: str
    args: tuple[Any, ...]
    seed: int
    questions: tuple[Question, ...]
    error: str | None
    started_at: dt.datetime
    updated_at: dt.datetime


@frozen
class History:
    """All that a journal has of one run. The last of `revisions` is its transcript."""

    number: int
    run: StoredRun
    revisions: list[Transcript] = field(repr=False)
    walls: list[float] = field(repr=False)
    results: list[Any] = field(repr=False)  # id, attempt and fields


class Batch:
    """The rows of one commit."""

    def __init__(self, db: "Connection") -> None:
        self.db = db
        self.events: list[tuple[Any, ...]] = []
        self.results: list[tuple[Any, ...]] = []
        self.finished: list[int] = []

    def write(self) -> None:
        for table, rows in (("events", self.events), ("results", self.results)):
            width = len(rows[0]) if rows else 1
            for start in range(0, len(rows), _VALUES // width):
                part = rows[start : start + _VALUES // width]
                marks = ",".join([f"({'?,' * (width - 1)}?)"] * len(part))
                self.db.execute(f"INSERT INTO {table} VALUES {marks}", [*chain.from_iterable(part)])
        for number in self.finished:
            self.db.execute("DELETE FROM results WHERE run = ?", (number,))


def checksum(line: str) -> int:
    return crc32(line.encode())


def write_questions(questions: Sequence[Question]) -> str:
    return json.dumps([asdict(question) for question in questions], default=dt.datetime.isoformat)


def read_runs(db: "Connection", path: str, where: str = "1", *values: object) -> dict[int, StoredRun]:
    rows = db.execute(
        f"""SELECT number, id, status, main, header, questions, error, started_at, (
                SELECT wall FROM events WHERE run = number ORDER BY revision DESC, seq DESC LIMIT 1
            ) FROM runs WHERE {where} ORDER BY number""",
        values,
    ).fetchall()
    return {row[0]: _stored_run(path, *row[1:]) for row in rows}


def _stored_run(
    path: str, id: str, status: Any, main: str, header: str, questions: str, error: Any, started: float, updated: Any
) -> StoredRun:
    _check_header(header, f"The run {id!r} in {path}")
    try:
        start = json.loads(header)
        asked = tuple(_question(**question) for question in json.loads(questions))
        times = utc(started), utc(updated or started)
        return StoredRun(id, status, main, tuple(start["args"]), start["seed"], asked, error, *times)
    except (ValueError, TypeError, OverflowError):
        raise damaged(path, f"the run {id!r} cannot be read") from None


def _question(asked_at: str, expires_at: str | None, **fields: Any) -> Question:
    expiry = dt.datetime.fromisoformat(expires_at) if expires_at else None
    return Question(**fields, asked_at=dt.datetime.fromisoformat(asked_at), expires_at=expiry)


def utc(wall: float) -> dt.datetime:
    return dt.datetime.fromtimestamp(wall, dt.UTC)


def read_history(db: "Connection", path: str, run_id: str) -> History | None:
    for number, run in read_runs(db, path, "id = ?", run_id).items():
        header, revision, events, results = db.execute(
            """SELECT header, revision,
                (SELECT group_concat(printf('%d %d %.6f %d ', revision, seq, wall, crc) || line, char(10))
                    FROM events WHERE run = number),
                (SELECT group_concat(crc || ' ' || line, char(10)) FROM results WHERE run = number)
            FROM runs WHERE number = ?""",
            (number,),
        ).fetchone()
        try:
            revisions: list[list[tuple[int, float, str]]] = [[] for _ in range(revision)]
            for row in events.split("\n") if events else ():
                index, seq, wall, rest = row.split(" ", 3)
                revisions[int(index) - 1].append((int(seq), float(wall), _checked(rest)))
            fields = [json.loads(_checked(row)) for row in (results.split("\n") if results else ())]
            walls = [wall for _, wall, _ in sorted(revisions[-1])]
        except (ValueError, TypeError, LookupError):
            raise damaged(path, f"an event of the run {run_id!r} fails its checksum") from None
        transcripts = [_transcript(header, rows, f"The run {run_id!r} in {path}") for rows in revisions]
        return History(number, run, transcripts, walls, fields)
    return None


def _checked(row: str) -> str:
    crc, line = row.split(" ", 1)
    if int(crc) != checksum(line):
        raise ValueError
    return line


def _transcript(header: str, rows: list[tuple[int, float, str]], source: str) -> Transcript:
    lines = [header, *(line for _, _, line in sorted(rows))]
    transcript = Transcript(lambda: lines)
    transcript._source = source
    return transcript
