"""The journal's file: its tables, opening it without harm to any other file, and reading and writing its rows.

Each statement handles many rows, since Python's sqlite3 gives up the interpreter's lock for every
step, and a busy event loop takes 5 ms to hand it back.
"""

import datetime as dt
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

from ... import _stored as stored
from ..._effects import Key, Question
from ..._errors import RecordingError
from ..._transcript import Transcript, check_header
from .._store import FINAL, EventBatch, History, StoredRun

if TYPE_CHECKING:
    from sqlite3 import Connection

FORMAT = 1
PATIENCE = 10.0  # seconds for which another process may keep the file locked
_APPLICATION = 0x43616C42  # "CalB"

_SCHEMA = (
    """CREATE TABLE runs (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, main TEXT NOT NULL, header TEXT NOT NULL,
        started_at REAL NOT NULL, revision INTEGER NOT NULL, status TEXT NOT NULL, questions TEXT NOT NULL, error TEXT
    )""",
    """CREATE TABLE events (
        run INTEGER NOT NULL, revision INTEGER NOT NULL, seq INTEGER NOT NULL, wall REAL NOT NULL,
        crc INTEGER NOT NULL, line TEXT NOT NULL, UNIQUE (run, revision, seq)
    )""",
    "CREATE TABLE results (run INTEGER NOT NULL, crc INTEGER NOT NULL, line TEXT NOT NULL)",
    "CREATE INDEX results_by_run ON results (run)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)
_VALUES = 999  # the most that every SQLite takes in one statement


def open_to_write(path: str) -> "Connection":
    """Creates the journal if the file is missing or empty."""
    if not os.path.isdir(os.path.dirname(path)):
        raise RecordingError(f"Cannot create the journal {path}: its folder does not exist. Create that first.")
    if os.path.isfile(path) and not os.access(path, os.W_OK):  # SQLite would leave a read-only log beside it
        raise RecordingError(f"Cannot write the journal {path}: it is read-only. Make it writable, and try again.")
    with _closed_on_error(_connect(path, "mode=rwc")) as db:
        ready = _is_ready(db, path)
        _use_wal(db)
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA secure_delete = ON")  # a run is often deleted for what it holds
        db.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
        if not ready:
            with transaction(db):
                for statement in () if _is_ready(db, path) else _SCHEMA:  # another process may have been first
                    db.execute(statement)
    return db


@contextmanager
def reading(path: str) -> Iterator["Connection | None"]:
    """One consistent view of the journal, or None if the file is still empty. It creates and changes nothing."""
    if not os.path.exists(path):
        raise RecordingError(f"There is no journal at {path}. Check the path; live(..., journal=path) creates one.")
    # A connection that may write would fold a crashed writer's log into the file. One that may
    # not would leave an empty log behind, and cannot make one in a read-only folder.
    writable = os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "mode=rw" if writable else "immutable=1"
    with explained(path, "read"):
        db = _connect(path, mode)
        try:
            db.execute("PRAGMA query_only = ON")
            db.execute("BEGIN")
            yield db if _is_ready(db, path) else None
        finally:
            db.close()


@contextmanager
def transaction(db: "Connection") -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


@contextmanager
def explained(path: str, verb: str) -> Iterator[None]:
    """Turns SQLite's errors into ones that name the file and the fix."""
    import sqlite3

    try:
        yield
    except (sqlite3.Error, OSError) as error:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_NOTADB":
            raise _not_a_journal(path) from None
        if code.startswith("SQLITE_CORRUPT") or "decode to UTF-8" in str(error) or "no such" in str(error):
            raise damaged(path, str(error)[:80]) from None
        advice = " Nothing more was started. Once that is mended, the same call resumes the run." * (verb == "write")
        raise RecordingError(f"Cannot {verb} the journal {path}: {error}.{advice}") from error


def damaged(path: str, how: str) -> RecordingError:
    return RecordingError(f"The journal {path} is damaged ({how}). Restore it from a copy.")


def _not_a_journal(path: str) -> RecordingError:
    return RecordingError(
        f"{path} is not a Callboard journal, or its start is damaged; it was not changed. "
        "Name another file. A saved transcript is read with Transcript.read."
    )


def _connect(path: str, mode: str) -> "Connection":
    import sqlite3

    # SQLite takes a file of one byte for an empty one.
    if os.path.exists(path) and (not os.path.isfile(path) or 0 < os.path.getsize(path) < 512):
        raise _not_a_journal(path)
    return sqlite3.connect(f"{Path(path).as_uri()}?{mode}", timeout=PATIENCE, isolation_level=None, uri=True)


@contextmanager
def _closed_on_error(db: "Connection") -> Iterator["Connection"]:
    try:
        yield db
    except BaseException:
        db.close()
        raise


def _is_ready(db: "Connection", path: str) -> bool:
    """False if the database is empty."""
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (application, version, tables) == (0, 0, 0):
        return False
    if application != _APPLICATION:
        raise _not_a_journal(path)
    if version > FORMAT:
        raise RecordingError(
            f"The journal {path} has format {version}, and this release reads up to {FORMAT}. Upgrade Callboard."
        )
    return True


def _use_wal(db: "Connection") -> None:
    import sqlite3

    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            # Here SQLite does not wait for another process that is creating the same file.
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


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
