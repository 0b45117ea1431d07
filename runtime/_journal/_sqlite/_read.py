"""Queries on the journal's file. A run's rows are checked against twin indexes, which show a hidden one.

Each statement handles many rows where it can, since Python's sqlite3 gives up the interpreter's lock for every
step, and a busy event loop takes 5 ms to hand it back.
"""

import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._database import Rows, Sql, damaged, listed
from .._rows import whole_run
from ._file import has_twins

if TYPE_CHECKING:
    from sqlite3 import Connection

_LIST = re.compile(r"\bIN :(\w+)")
# What one index of each table finds of a run. Its twin must find the same.
_FOUND = """SELECT
    (SELECT group_concat(number) FROM main.runs INDEXED BY {} WHERE id = :id),
    (SELECT printf('%d %d %d %d', count(*), total(rowid), total(revision), total(seq))
        FROM events INDEXED BY {} WHERE run = :number),
    (SELECT printf('%d %d', count(*), total(rowid)) FROM results INDEXED BY {} WHERE run = :number)"""
_INDEXES_AGREE = (
    _FOUND.format("sqlite_autoindex_runs_1", "sqlite_autoindex_events_1", "results_by_run")
    + " INTERSECT "
    + _FOUND.format("runs_twin", "events_twin", "results_twin")
)


class FileReading:
    """Inside one transaction. A caller that knows that the file has `twins` saves a query."""

    def __init__(self, db: "Connection", path: str, twins: bool = False) -> None:
        self._db, self._path, self._twins = db, path, twins

    def run(self, query: Sql) -> list[Rows]:
        now = time.time()
        values = {**query.values, "now": now, "clock": now}
        texts = (_LIST.sub(lambda found: f"IN {listed(values[found[1]])}", it) for it in query.statements)
        return [self._db.execute(text.removesuffix(" FOR UPDATE"), values).fetchall() for text in texts]

    def read_run(self, run_id: str) -> list[Rows]:
        db, query = self._db, whole_run(run_id)
        found = self.run(query._replace(statements=query.statements[:3]))
        number = found[0][0][0] if found[0] else None
        if (self._twins or has_twins(db)) and not db.execute(
            _INDEXES_AGREE, {"id": run_id, "number": number}
        ).fetchall():
            raise damaged(self._path, f"its indexes disagree about the run {run_id!r}")
        if number is None:
            return [*found, [], []]
        try:
            events = self._rows("events", "printf('%d %d %.6f %d ', revision, seq, wall, crc)", number, 4)
            results = self._rows("results", "rowid || ' ' || crc || ' '", number, 2)
            return [
                *found,
                [(int(revision), int(seq), float(wall), int(crc), line) for revision, seq, wall, crc, line in events],
                [(int(place), int(crc), line) for place, crc, line in results],
            ]
        except (ValueError, TypeError):
            raise damaged(self._path, f"an event of the run {run_id!r} fails its checksum") from None

    def _rows(self, table: str, prefix: str, number: int, numbers: int) -> Iterator[Any]:
        """They come in one step if SQLite can hold them in one text, of 1 GB."""
        import sqlite3

        source = f"FROM {table} WHERE run = ?"
        try:
            joined = f"SELECT group_concat(ifnull({prefix} || line, '?'), char(10)) {source}"
            text = self._db.execute(joined, (number,)).fetchone()[0]
            rows = text.split("\n") if text else []
        except sqlite3.DataError:
            rows = [start + line for start, line in self._db.execute(f"SELECT {prefix}, line {source}", (number,))]
        return (row.split(" ", numbers) for row in rows)
