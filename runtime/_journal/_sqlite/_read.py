"""Reads runs from the journal's file, and notices damage: a checksum shows a changed row, a twin index a hidden one."""

import datetime as dt
import json
from typing import TYPE_CHECKING, Any, get_args

from ..._effects import Question
from ..._transcript import Transcript, check_header, read_header
from .._store import FINAL, History, StoredRun, StoredStatus
from ._blobs import StoredBlobs
from ._endings import stop_of
from ._file import checksum, damaged, has_twins

if TYPE_CHECKING:
    from sqlite3 import Connection

# What one index of each table finds of a run. Its twin must find the same.
_FOUND = """SELECT
    (SELECT group_concat(number) FROM runs INDEXED BY {} WHERE id = :id),
    (SELECT printf('%d %d %d %d', count(*), total(rowid), total(revision), total(seq))
        FROM events INDEXED BY {} WHERE run = :number),
    (SELECT printf('%d %d', count(*), total(rowid)) FROM results INDEXED BY {} WHERE run = :number)"""
_INDEXES_AGREE = (
    _FOUND.format("sqlite_autoindex_runs_1", "sqlite_autoindex_events_1", "results_by_run")
    + " INTERSECT "
    + _FOUND.format("runs_twin", "events_twin", "results_twin")
)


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
    return {row[0]: _stored_run(db, path, *row) for row in rows}


def _stored_run(db: "Connection", path: str, number: int, *row: Any) -> StoredRun:
    id, status, main, header, questions, error, started, updated = row
    if status not in get_args(StoredStatus) or not isinstance(header, str):
        raise damaged(path, f"the run {id!r} cannot be read")
    check_header(header, f"The run {id!r} in {path}")
    try:
        start = read_header(StoredBlobs(db, number).put_back(header))
        asked = tuple(_question(**question) for question in json.loads(questions))
        started, updated = [dt.datetime.fromtimestamp(wall, dt.UTC) for wall in (started, updated or started)]
        stop = stop_of(db, number, status, error, start["args"])
        return StoredRun(id, status, main, tuple(start["args"]), start["seed"], asked, error, started, updated, *stop)
    except (ValueError, TypeError, OverflowError, OSError):
        raise damaged(path, f"the run {id!r} cannot be read") from None


def _question(asked_at: str, expires_at: str | None, **fields: Any) -> Question:
    expiry = dt.datetime.fromisoformat(expires_at) if expires_at else None
    return Question(**fields, asked_at=dt.datetime.fromisoformat(asked_at), expires_at=expiry)


def read_history(db: "Connection", path: str, run_id: str, twins: bool = False) -> tuple[int | None, History | None]:
    """The run's number and history. A caller that knows that the file has `twins` saves a query."""
    number, run = next(iter(read_runs(db, path, None, run_id).items()), (None, None))
    if (twins or has_twins(db)) and not db.execute(_INDEXES_AGREE, {"id": run_id, "number": number}).fetchall():
        raise damaged(path, f"its indexes disagree about the run {run_id!r}")
    if run is None:
        return None, None
    try:
        header, revision = db.execute("SELECT header, revision FROM runs WHERE number = ?", (number,)).fetchone()
        put_back = StoredBlobs(db, number).put_back
        header = put_back(header)
        revisions: list[list[tuple[int, float, str]]] = [[] for _ in range(revision)]
        for row in _rows(db, "events", "printf('%d %d %.6f %d ', revision, seq, wall, crc)", number):
            index, seq, wall, rest = row.split(" ", 3)
            revisions[int(index) - 1].append((int(seq), float(wall), put_back(_checked(rest))))
        results = (row.split(" ", 1) for row in _rows(db, "results", "rowid || ' ' || crc || ' '", number))
        fields = [json.loads(put_back(_checked(rest))) for _, rest in sorted(results, key=lambda it: int(it[0]))]
        walls = [wall for _, wall, _ in sorted(revisions[-1])]
    except (ValueError, TypeError, LookupError):
        raise damaged(path, f"an event of the run {run_id!r} fails its checksum") from None
    transcripts = [_transcript(header, rows, f"The run {run_id!r} in {path}") for rows in revisions]
    return number, History(run, transcripts, walls, fields)


def _rows(db: "Connection", table: str, prefix: str, number: int | None) -> list[str]:
    """Each line of the run, after its prefix. They come in one step if SQLite can hold them in one text, of 1 GB."""
    import sqlite3

    source = f"FROM {table} WHERE run = ?"
    try:
        joined = f"SELECT group_concat(ifnull({prefix} || line, '?'), char(10)) {source}"
        text = db.execute(joined, (number,)).fetchone()[0]
    except sqlite3.DataError:
        return [start + line for start, line in db.execute(f"SELECT {prefix}, line {source}", (number,))]
    return text.split("\n") if text else []


def _checked(row: str) -> str:
    crc, line = row.split(" ", 1)
    if int(crc) != checksum(line):
        raise ValueError
    return line


def _transcript(header: str, rows: list[tuple[int, float, str]], source: str) -> Transcript:
    lines = [header, *(line for _, _, line in sorted(rows))]
    return Transcript(lambda: lines, source=source)
