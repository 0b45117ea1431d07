"""The journal's file: its tables, opening it without harm to any other file, and writing its rows.

Each statement handles many rows, since Python's sqlite3 gives up the interpreter's lock for every
step, and a busy event loop takes 5 ms to hand it back.
"""

import datetime as dt
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

from ... import _stored as stored
from ..._effects import Key, Question
from ..._errors import RecordingError
from .._store import FINAL, EventBatch
from ._blobs import has_blobs, without_blobs, write_blobs
from ._forks import no_fork
from ._shield import Shield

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
# A damaged index hides rows without an error, so each has a twin to be compared with. SQLite keeps
# these up whoever writes, and so they are no change of format.
TWINS = {"runs_twin": "runs (id)", "events_twin": "events (run)", "results_twin": "results (run)"}
_VALUES = 999  # the most that every SQLite takes in one statement


class OpenFile:
    """A connection, with the locks that shield it."""

    def __init__(self, path: str, mode: str) -> None:
        self.path, self.db = path, _connect(path, mode)
        try:
            self.shield = Shield(path, PATIENCE)
        except BaseException:
            self.db.close()
            raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.shield.writing():
            self.db.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.db.execute("COMMIT")
            finally:
                if self.db.in_transaction:
                    self.db.execute("ROLLBACK")

    def close(self) -> None:
        with self.shield.closing():
            self.db.close()


def open_to_write(path: str) -> OpenFile:
    """Creates the journal if the file is missing or empty."""
    if not os.path.isdir(os.path.dirname(path)):
        raise RecordingError(f"Cannot create the journal {path}: its folder does not exist. Create that first.")
    if os.path.isfile(path) and not os.access(path, os.W_OK):  # SQLite would leave a read-only log beside it
        raise RecordingError(f"Cannot write the journal {path}: it is read-only. Make it writable, and try again.")
    file = OpenFile(path, "mode=rwc")
    db = file.db
    try:
        with file.shield.opening():
            _is_ready(db, path)  # another kind of file must not be changed
            _use_wal(db)
            complete = has_twins(db)
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA secure_delete = ON")  # a run is often deleted for what it holds
        db.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
        if not complete:
            with file.transaction():
                for statement in () if _is_ready(db, path) else _SCHEMA:  # another process may have been first
                    db.execute(statement)
                for name, columns in TWINS.items():
                    db.execute(f"CREATE INDEX IF NOT EXISTS {name} ON {columns}")
    except BaseException:
        file.close()
        raise
    return file


@contextmanager
def reading(path: str) -> Iterator["Connection | None"]:
    """One consistent view of the journal, or None if the file is still empty. It creates and changes nothing."""
    if not os.path.exists(path):
        raise RecordingError(f"There is no journal at {path}. Check the path; live(..., journal=path) creates one.")
    # A connection that may write would fold a crashed writer's log into the file. One that may
    # not would leave an empty log behind, and cannot make one in a read-only folder.
    writable = os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "mode=rw" if writable else "immutable=1"
    with no_fork(), explained(path, "read"), closing(OpenFile(path, mode)) as file:
        with file.shield.opening():
            file.db.execute("PRAGMA query_only = ON")
            ready = _is_ready(file.db, path)
        with file.shield.reading():
            file.db.execute("BEGIN")
            yield file.db if ready else None


def has_twins(db: "Connection") -> bool:
    """The first release made none."""
    count = db.execute("SELECT count(*) FROM sqlite_master WHERE name IN (?, ?, ?)", [*TWINS]).fetchone()[0]
    return bool(count == len(TWINS))


@contextmanager
def explained(path: str, verb: str) -> Iterator[None]:
    """Turns SQLite's errors into ones that name the file and the fix."""
    import sqlite3

    try:
        yield
    except UnicodeDecodeError:  # SQLite's own message quotes the damage
        raise damaged(path, "its list of tables cannot be read") from None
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
    uri = f"{Path(path).as_uri()}?{mode}"  # a thread that forks closes the writer's connection
    return sqlite3.connect(uri, timeout=PATIENCE, isolation_level=None, uri=True, check_same_thread=False)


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
        state, blobs = batch.state, dict[str, str]()
        if batch.state_changed:
            header = without_blobs(state.header, blobs)
            row = header, state.revision, state.status, _questions_text(state.questions), state.error
            if number is None:
                number = self.db.execute(
                    "INSERT INTO runs (header, revision, status, questions, error, id, main, started_at) "
                    "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    (*row, run_id, main, batch.wall),
                ).lastrowid
            else:
                self.db.execute(
                    "UPDATE runs SET (header, revision, status, questions, error, main) = (?, ?, ?, ?, ?, ?) "
                    "WHERE number = ?",
                    (*row, main, number),
                )
        for seq, wall, whole in batch.events():
            line = without_blobs(whole, blobs)
            self.events.append((number, state.revision, seq, wall, checksum(line), line))
        write_blobs(self.db, number, blobs)
        if state.status in FINAL:
            self._finished.append(number)
        return number

    def store_result(self, number: int | None, key: Key, data: dict[str, Any]) -> None:
        blobs: dict[str, str] = {}
        line = without_blobs(json.dumps([*key, data], separators=(",", ":")), blobs)
        write_blobs(self.db, number, blobs)
        self._results.append((number, checksum(line), line))

    def write(self) -> None:
        for table, rows in (("events", self.events), ("results", self._results)):
            width = len(rows[0]) if rows else 1
            for start in range(0, len(rows), _VALUES // width):
                part = rows[start : start + _VALUES // width]
                marks = ",".join([f"({'?,' * (width - 1)}?)"] * len(part))
                self.db.execute(f"INSERT INTO {table} VALUES {marks}", [*chain.from_iterable(part)])
        for number in self._finished:  # a rehearsal's model call was paid for, and may be in no transcript
            self.db.execute("""DELETE FROM results WHERE run = ? AND line NOT LIKE '["",0,{"rehearsed"%'""", (number,))


def checksum(line: str) -> int:
    return crc32(line.encode())


def _questions_text(questions: Sequence[Question]) -> str:
    form = stored.question
    rows = [{name: getattr(it, name) for name in form.fields if it.tool or name in form.always} for it in questions]
    return json.dumps(rows, default=dt.datetime.isoformat)


def delete_run(db: "Connection", run_id: str) -> None:
    for table in ("events", "results", *["blobs"] * has_blobs(db)):
        db.execute(f"DELETE FROM {table} WHERE run = (SELECT number FROM runs WHERE id = ?)", (run_id,))
    db.execute("DELETE FROM runs WHERE id = ?", (run_id,))
