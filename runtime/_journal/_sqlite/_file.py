"""The journal's file: opening it without harm to any other file, and bringing it to today's format."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..._errors import RecordingError
from .. import _tables as tables
from .._database import FORMAT, damaged, too_new, unavailable
from . import _locks
from ._forks import no_fork
from ._shield import Shield

if TYPE_CHECKING:
    from sqlite3 import Connection

PATIENCE = 10.0  # seconds for which another process may keep the file locked
_APPLICATION = 0x43616C42  # "CalB"

_TYPES = {"int": "INTEGER", "real": "REAL", "bytes": "BLOB", "narrow": "WITHOUT ROWID"}
_TO_FORMAT_1 = (
    f"CREATE TABLE runs (number INTEGER PRIMARY KEY, {tables.RUNS.format_map(_TYPES)})",
    f"CREATE TABLE events ({tables.EVENTS.format_map(_TYPES)})",
    f"CREATE TABLE results ({tables.RESULTS.format_map(_TYPES)})",
    "CREATE INDEX results_by_run ON results (run)",
    f"PRAGMA application_id = {_APPLICATION}",
)
_TO_FORMAT_2 = (
    *tables.to_format_2(_TYPES),
    f"UPDATE runs SET due = 0 WHERE {tables.DUE} = 0",
    "PRAGMA user_version = 2",
)
# A damaged index hides rows without an error, so each has a twin to be compared with. SQLite keeps
# these up whoever writes, and so they are no change of format.
TWINS = {"runs_twin": "runs (id)", "events_twin": "events (run)", "results_twin": "results (run)"}


class OpenFile:
    """A connection, with the locks that shield it."""

    def __init__(self, path: str, mode: str) -> None:
        self.path, self.db = path, _connect(path, mode)
        try:
            self.db.create_function("locked", 1, partial(_locks.is_owned, path))
            self.db.create_function("absent", 1, lambda owner: not _locks.is_owned(path, _locks.sign_of(owner)))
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
    """Creates the journal if the file is missing or empty. A migration is one transaction, so a kill undoes it."""
    if not os.path.isdir(os.path.dirname(path)):
        raise RecordingError(f"Cannot create the journal {path}: its folder does not exist. Create that first.")
    if os.path.isfile(path) and not os.access(path, os.W_OK):  # SQLite would leave a read-only log beside it
        raise RecordingError(f"Cannot write the journal {path}: it is read-only. Make it writable, and try again.")
    file = OpenFile(path, "mode=rwc")
    db = file.db
    try:
        with file.shield.opening():
            version = _format_of(db, path)  # another kind of file must not be changed
            _use_wal(db)
            complete = has_twins(db) and version == FORMAT
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA secure_delete = ON")  # a run is often deleted for what it holds
        db.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
        if not complete:
            with file.transaction():
                for step in (_TO_FORMAT_1, _TO_FORMAT_2)[_format_of(db, path) :]:  # another process may have been first
                    for statement in step:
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
    check_exists(path)
    # A connection that may write would fold a crashed writer's log into the file. One that may
    # not would leave an empty log behind, and cannot make one in a read-only folder.
    writable = os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "mode=rw" if writable else "immutable=1"
    with no_fork(), explained(path, "read"), closing(OpenFile(path, mode)) as file:
        with file.shield.opening():
            _format_of(file.db, path)
        with file.shield.reading():
            file.db.execute("PRAGMA temp_store = MEMORY")
            file.db.execute("BEGIN")
            if (version := _format_of(file.db, path)) == 1:
                _read_as_format_2(file.db)
            file.db.execute("PRAGMA query_only = ON")
            yield file.db if version else None


def _read_as_format_2(db: "Connection") -> None:
    """For this connection alone, since a temporary table hides the file's own."""
    values = {name: "0" if "DEFAULT 0" in kind else "NULL" for name, kind in tables.NEW_COLUMNS.items()}
    columns = ", ".join(f"{value} AS {name}" for name, value in (values | {"due": tables.DUE}).items())
    db.execute(f"CREATE TEMP VIEW runs AS SELECT *, {columns} FROM main.runs")
    present = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    for name in tables.NEW_TABLES.keys() - present:
        db.execute(f"CREATE TEMP TABLE {name} {tables.NEW_TABLES[name].format_map(_TYPES)}")


def check_exists(path: str) -> None:
    if not os.path.exists(path):
        raise RecordingError(f"There is no journal at {path}. Check the path; live(..., journal=path) creates one.")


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
        raise unavailable(f"Cannot {verb} the journal {path}: {error}.{advice}") from error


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


def _format_of(db: "Connection", path: str) -> int:
    """0 if the database is empty."""
    application, version, count = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (application, version, count) == (0, 0, 0):
        return 0
    if application != _APPLICATION:
        raise _not_a_journal(path)
    if version > FORMAT:
        raise too_new(path, version)
    return max(int(version), 1)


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
