"""The journal's rows, and the statements that read and write them.

Each statement handles many rows, since Python's sqlite3 gives up the interpreter's lock for every
step, and a busy event loop takes 5 ms to hand it back.
"""

import datetime as dt
import json
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any
from zlib import crc32

from ... import _stored as stored
from ..._effects._boundary import Key
from ..._effects._question import Question
from ..._transcript._transcript import Transcript, check_header
from .._store import FINAL, EventBatch, History, StoredRun
from ._file import damaged

if TYPE_CHECKING:
    from sqlite3 import Connection

_VALUES = 999  # the most that every SQLite takes in one statement


class Commit:
    """The rows of one transaction."""

    def __init__(self, db: "Connection") -> None:
        self.db = db
        self.events: list[tuple[Any, ...]] = []
        self._results: list[tuple[Any, ...]] = []
        self._finished: list[int | None] = []

    def append(self, number: int | None, run_id: str, main: str, batch: EventBatch) -> int | None:
        """Gives the run's number, which a new run gets here."""
        state = batch.state
        if batch.state_changed:
            row = state.header, state.revision, state.status, _questions_text(state.questions), state.error
            if number is None:
                number = self.db.execute(
                    "INSERT INTO runs (header, revision, status, questions, error, id, main, started_at) "
                    "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    (*row, run_id, main, batch.wall),
                ).lastrowid
            else:
                self.db.execute(
                    "UPDATE runs SET header = ?, revision = ?, status = ?, questions = ?, error = ? WHERE number = ?",
                    (*row, number),
                )
        self.events += [(number, state.revision, seq, wall, _checksum(it), it) for seq, wall, it in batch.events()]
        if state.status in FINAL:
            self._finished.append(number)
        return number

    def store_result(self, number: int | None, key: Key, data: dict[str, Any]) -> None:
        line = json.dumps([*key, data], separators=(",", ":"))
        self._results.append((number, _checksum(line), line))

    def write(self) -> None:
        for table, rows in (("events", self.events), ("results", self._results)):
            width = len(rows[0]) if rows else 1
            for start in range(0, len(rows), _VALUES // width):
                part = rows[start : start + _VALUES // width]
                marks = ",".join([f"({'?,' * (width - 1)}?)"] * len(part))
                self.db.execute(f"INSERT INTO {table} VALUES {marks}", [*chain.from_iterable(part)])
        for number in self._finished:
            self.db.execute("DELETE FROM results WHERE run = ?", (number,))


def _checksum(line: str) -> int:
    return crc32(line.encode())


def _questions_text(questions: Sequence[Question]) -> str:
    rows = [{name: getattr(question, name) for name in stored.question.fields} for question in questions]
    return json.dumps(rows, default=dt.datetime.isoformat)


def delete_run(db: "Connection", run_id: str) -> None:
    for table in ("events", "results"):
        db.execute(f"DELETE FROM {table} WHERE run = (SELECT number FROM runs WHERE id = ?)", (run_id,))
    db.execute("DELETE FROM runs WHERE id = ?", (run_id,))


def is_final(db: "Connection", run_id: str) -> bool:
    return bool(db.execute("SELECT 1 FROM runs WHERE id = ? AND status IN (?, ?)", (run_id, *FINAL)).fetchall())


def read_runs(db: "Connection", path: str, status: str | None, run_id: str | None) -> dict[int, StoredRun]:
    wanted = {test: value for test, value in (("status = ?", status), ("id = ?", run_id)) if value is not None}
    rows = db.execute(
        f"""SELECT number, id, status, main, header, questions, error, started_at, (
                SELECT wall FROM events WHERE run = number ORDER BY revision DESC, seq DESC LIMIT 1
            ) FROM runs WHERE {" AND ".join(wanted) or 1} ORDER BY number""",
        [*wanted.values()],
    ).fetchall()
    return {row[0]: _stored_run(path, *row[1:]) for row in rows}


def _stored_run(
    path: str, id: str, status: Any, main: str, header: str, questions: str, error: Any, started: float, updated: Any
) -> StoredRun:
    check_header(header, f"The run {id!r} in {path}")
    try:
        start = json.loads(header)
        asked = tuple(_question(**question) for question in json.loads(questions))
        times = (dt.datetime.fromtimestamp(wall, dt.UTC) for wall in (started, updated or started))
        return StoredRun(id, status, main, tuple(start["args"]), start["seed"], asked, error, *times)
    except (ValueError, TypeError, OverflowError):
        raise damaged(path, f"the run {id!r} cannot be read") from None


def _question(asked_at: str, expires_at: str | None, **fields: Any) -> Question:
    expiry = dt.datetime.fromisoformat(expires_at) if expires_at else None
    return Question(**fields, asked_at=dt.datetime.fromisoformat(asked_at), expires_at=expiry)


def read_history(db: "Connection", path: str, run_id: str) -> tuple[int | None, History | None]:
    for number, run in read_runs(db, path, None, run_id).items():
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
        return number, History(run, transcripts, walls, fields)
    return None, None


def _checked(row: str) -> str:
    crc, line = row.split(" ", 1)
    if int(crc) != _checksum(line):
        raise ValueError
    return line


def _transcript(header: str, rows: list[tuple[int, float, str]], source: str) -> Transcript:
    lines = [header, *(line for _, _, line in sorted(rows))]
    return Transcript(lambda: lines, source=source)
