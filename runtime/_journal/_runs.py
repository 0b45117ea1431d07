"""The runs of a journal, taken together: listing and deleting them. These block."""

import datetime as dt
from collections.abc import Iterator
from typing import Any

from attrs import asdict, evolve, frozen

from .._errors import RecordingError, RunInUse
from . import _tables as tables
from ._checks import no_such_run
from ._claim import RunClaim
from ._database import TEXTS_LOCK, Database, Readable, Sql, listed
from ._queue import HAS_ENDED, IS_OWNED
from ._rows import COLUMNS, RunRow, RunRows
from ._store import Claim, History, StoredRun, StoredStatus
from ._writer import PATIENCE, Writer, opened, reading_of

_PAGE = 200
_STATUS = f"coalesce(hold, CASE WHEN status <> 'running' OR {IS_OWNED} THEN status ELSE 'interrupted' END)"
_TESTS = {
    "id": "id = :id",
    "session": "session = :session",
    "status": f"{_STATUS} = :status",
    "stop": "(stop = :stop OR (stop IS NULL AND status IN ('done', 'failed')))",  # or it is worked out on reading
    "before": f"coalesce(updated_at, started_at) < :before AND {tables.UPDATED_AT} < :before",
}


@frozen
class Selection:
    id: str | None = None
    session: str | None = None
    status: StoredStatus | None = None
    stop: str | None = None
    before: float | None = None

    @property
    def test(self) -> str:
        return " AND ".join(_TESTS[name] for name, value in asdict(self).items() if value is not None) or "true"


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database

    async def claim(self, run_id: str, main: str) -> Claim:
        return await RunClaim.for_live(self.database, run_id, main)

    def history(self, run_id: str) -> History | None:
        with reading_of(self.database) as reading:
            rows = reading and RunRows.of(self.database.name, reading.read_run(run_id))
        return rows.history() if rows else None

    def runs(self, selection: Selection, after: int = 0, limit: int | None = None) -> list[StoredRun]:
        """Oldest first."""
        found = self._listed(selection, after, limit)
        if ownerless := {run.id for run in found if run.status == "interrupted"}:  # it may have just ended
            again = self._listed(selection, after, limit)
            doubtful = {run.id for run in again if run.status == "interrupted"} - ownerless
            found = [evolve(run, status="running") if run.id in doubtful else run for run in again]
        return [run for run in found if selection.status in (None, run.status)]

    def _listed(self, selection: Selection, after: int, limit: int | None) -> list[StoredRun]:
        found: list[StoredRun] = []
        with reading_of(self.database) as reading:
            while reading is not None and len(found) != limit:
                count = _PAGE if limit is None else min(_PAGE, limit - len(found))
                page = list(_page_of(reading, self.database.name, selection, after, count))
                found += [run for run in page if selection.stop in (None, run.stop)]
                if len(page) < count:
                    break
                after = page[-1].cursor
        return found

    def delete(self, selection: Selection, only_ended: bool) -> int:
        """None of them, if one has an owner."""
        test, values, deleted = selection.test + f" AND {HAS_ENDED}" * only_ended, asdict(selection), 0
        with reading_of(self.database) as reading:
            if reading is None:
                return 0
        with opened(self.database) as writer:
            [found] = writer.run_blocking(Sql([f"SELECT number, id, {IS_OWNED} FROM runs WHERE {test}"], values))
            in_use = [run_id for _, run_id, is_owned in found if is_owned]
            for start in range(0, 0 if in_use else len(found), _PAGE):
                numbers = listed(row[0] for row in found[start : start + _PAGE])
                left = writer.run_blocking(_deletion(numbers, test, values))[-1]
                deleted += len(found[start : start + _PAGE]) - len(left)
                in_use += [run_id for run_id, is_wanted in left if is_wanted]
            if deleted or not in_use:
                writer.ask_blocking(lambda connection: connection.scrub())
        if in_use:
            done = f"{deleted} others were deleted." if deleted else "Nothing was deleted."
            raise RunInUse(
                f"The run {in_use[0]!r} in {self.database.name} is running now, and has one owner at a time. {done} "
                "Cancel it, or try again once it waits or has ended."
            )
        return deleted


async def read_listed(writer: Writer, run_id: str) -> StoredRun:
    def read(connection: Readable) -> list[StoredRun]:
        return list(_page_of(connection, writer.database.name, Selection(id=run_id), 0, 1))

    found = await writer.ask(read, PATIENCE)
    if found and found[0].status == "interrupted":  # it may have just ended
        found = await writer.ask(read, PATIENCE)
    if not found:
        raise no_such_run(writer.database.name, run_id)
    return found[0]


def _page_of(reading: Readable, name: str, selection: Selection, after: int, count: int) -> Iterator[StoredRun]:
    chosen = f"FROM runs WHERE number > :after AND {selection.test} ORDER BY number LIMIT :count"
    theirs = f"run IN (SELECT number {chosen})"
    statements = [
        f"SELECT {COLUMNS}, (SELECT data FROM packs WHERE run = number), {_STATUS}, {tables.UPDATED_AT} {chosen}",
        f"SELECT digest, data FROM texts WHERE digest IN (SELECT digest FROM uses WHERE {theirs})",
        f"SELECT digest, base64 FROM blobs WHERE {theirs}",
    ]
    runs, texts, blobs = reading.run(Sql(statements, asdict(selection) | {"after": after, "count": count}))
    shared = dict(texts), dict(blobs)
    for *row, status, last_wall in runs:
        rows, fields = None, RunRow(*row[:-1])
        if fields.status == "done" and fields.stop is None:  # format 1 has it only in the events
            rows = _whole_if_sound(reading, name, fields.id)
        yield (rows or RunRows(name, row, *shared, [], [], whole=False)).listed(status, last_wall)


def _whole_if_sound(reading: Readable, name: str, run_id: str) -> RunRows | None:
    try:
        return RunRows.of(name, reading.read_run(run_id))
    except RecordingError:  # it is still listed, so that it can be deleted
        return None


def _deletion(numbers: str, test: str, values: dict[str, Any]) -> Sql:
    """Its last statement gives those that are left, and whether they still match."""
    gone = f"run IN {numbers} AND run NOT IN (SELECT number FROM runs WHERE number IN {numbers})"
    statements = [
        f"DELETE FROM runs WHERE number IN {numbers} AND {test} AND NOT {IS_OWNED}",
        f"""DELETE FROM texts WHERE digest IN (SELECT digest FROM uses WHERE {gone})
            AND NOT EXISTS (SELECT 1 FROM uses WHERE digest = texts.digest AND NOT ({gone}))""",
        *(f"DELETE FROM {table} WHERE {gone}" for table in tables.PARTS),
        f"SELECT id, {test} FROM runs WHERE number IN {numbers}",
    ]
    return Sql(statements, values, writes=True, lock=TEXTS_LOCK)


def as_wall(moment: dt.datetime | None) -> float | None:
    if moment is not None and not (isinstance(moment, dt.datetime) and moment.utcoffset() is not None):
        raise ValueError(
            f"before is a datetime with its zone, as in datetime.now(UTC) - timedelta(30), not {moment!r}."
        )
    return None if moment is None else moment.timestamp()
