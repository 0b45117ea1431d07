"""Opens a journal's file, and makes sure that it is one before anything is written."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..._errors import RecordingError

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
