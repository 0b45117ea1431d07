"""The rows of one transaction, many to a statement."""

import time
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from .._database import NOT_REHEARSED, SET_STATE, SET_TAKEN, Change, listed

if TYPE_CHECKING:
    from sqlite3 import Connection

_VALUES = 999  # the most that every SQLite takes in one statement
_CREATE = """INSERT OR IGNORE INTO runs (id, main, header, started_at, revision, status, questions)
    VALUES (:id, :main, '', :wall, 1, 'running', '[]')"""


class Commit:
    def __init__(self, db: "Connection", changes: Sequence[Change]) -> None:
        self.db, self._changes = db, changes
        self.events: list[tuple[Any, ...]] = []
        self._results: list[tuple[Any, ...]] = []
        self._check_fences([it for it in changes if not it.is_new])
        for change in changes:
            if change.is_new and change.state:
                created = db.execute(_CREATE, change.state | {"id": change.fence.id})
                change.number = created.lastrowid if created.rowcount else None
            if change.number is not None:
                self._stage(change, change.number)

    def _check_fences(self, changes: list[Change]) -> None:
        for start in range(0, len(changes), _VALUES):
            ids = [it.fence.id for it in changes[start : start + _VALUES]]
            rows = self.db.execute(
                "SELECT group_concat(number || ' ' || owner || ' ' || epoch || ' ' || id, char(10)) "
                f"FROM runs WHERE id IN ({','.join('?' * len(ids))})",
                ids,
            ).fetchone()[0]
            fields = (row.split(" ", 3) for row in (rows.split("\n") if rows else ()))
            numbers = {(id, int(owner), int(epoch)): int(number) for number, owner, epoch, id in fields}
            for change in changes[start : start + _VALUES]:
                change.number = numbers.get(change.fence)

    def _stage(self, change: Change, number: int) -> None:
        db = self.db
        if change.state is not None:
            values = change.state | {"number": number, "now": time.time()}
            db.execute(f"UPDATE runs SET {SET_STATE} WHERE number = :number", values)
        self.events += [(number, *row) for row in change.events]
        self._results += [(number, *row) for row in change.results]
        self._insert("OR IGNORE INTO blobs", [(number, *row) for row in change.blobs.items()])
        if change.mail_taken:
            db.execute(f"UPDATE mail SET {SET_TAKEN} WHERE run = ? AND seq IN {listed(change.mail_taken)}", (number,))
        if (pack := change.pack) is not None:
            db.execute("DELETE FROM events WHERE run = ?", (number,))
            self._insert("OR REPLACE INTO packs", [(number, pack.data)])
            self._insert("OR IGNORE INTO texts", list(pack.texts.items()))
            self._insert("OR IGNORE INTO uses", [(number, digest) for digest in pack.texts])

    def write(self) -> None:
        self._insert("INTO events", self.events)
        self._insert("INTO results", self._results)
        if final := [it.number for it in self._changes if it.is_final and it.number is not None]:
            self.db.execute(f"DELETE FROM results WHERE run IN {listed(final)} AND {NOT_REHEARSED}")
        if released := [it.number for it in self._changes if it.releases and it.number is not None]:
            self.db.execute(f"UPDATE runs SET owner = 0 WHERE number IN {listed(released)}")

    def _insert(self, target: str, rows: list[Any]) -> None:
        width = len(rows[0]) if rows else 1
        for start in range(0, len(rows), _VALUES // width):
            part = rows[start : start + _VALUES // width]
            marks = ",".join([f"({'?,' * (width - 1)}?)"] * len(part))
            self.db.execute(f"INSERT {target} VALUES {marks}", [*chain.from_iterable(part)])
