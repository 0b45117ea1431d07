"""Follows a run from outside. The process polls once for all the runs that it follows, and reads those that changed."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from .._errors import ResumeError
from .._transcript import Event
from ._blobs import has_blobs
from ._checks import no_such_run
from ._database import Sql
from ._feed import Feed
from ._packs import EventRow
from ._queue import IS_OPEN
from ._rows import COLUMNS, EVENTS, NUMBER, RunRow, RunRows, checksum, event_rows, result_of
from ._store import ENDED
from ._writer import Watch, Writer

_OUTCOME = f"CASE WHEN {IS_OPEN} THEN '' ELSE coalesce(hold, status) || revision END"
_PROGRESS = """coalesce(hold, status) || revision || '.'
    || coalesce((SELECT max(seq) FROM events WHERE run = number AND revision = runs.revision), 0)"""
_LAST_EVENT = f"""SELECT last.crc, last.line, {COLUMNS} FROM runs, (
    SELECT crc, line FROM events WHERE run = {NUMBER} ORDER BY revision DESC, seq DESC LIMIT 1
) last WHERE id = :id AND started_at = :started_at"""
_SHARED = re.compile(r'\{"\$(text|seq|blob)":')


async def read_whole(writer: Writer, run_id: str, started_at: float | None = None) -> RunRows:
    """`started_at` tells a run from a later one with its id."""
    rows = RunRows.of(writer.database.name, await writer.ask(lambda it: it.read_run(run_id)))
    if rows is None or started_at not in (None, rows.row.started_at):
        raise no_such_run(writer.database.name, run_id)
    return rows


async def ending_of(writer: Writer, run_id: str) -> tuple[RunRow, Any]:
    """Waits for it, and gives the encoded result too. Raises `ResumeError` if the run is set aside."""
    async with _watching(writer, run_id, _OUTCOME) as (watch, changed, started_at):
        while True:
            if watch.value != "":
                found = (await writer.run(Sql([_LAST_EVENT], {"id": run_id, "started_at": started_at})))[0]
                if found and _has_ended(row := RunRow(*found[0][2:])) and (result := _plain_result(row, *found[0][:2])):
                    return row, result[0]
                if _has_ended((rows := await read_whole(writer, run_id, started_at)).row):
                    return rows.row, result_of(rows.history()) if rows.row.status == "done" else None
            await changed.wait()
            changed.clear()


def _plain_result(row: RunRow, crc: int, line: str) -> list[Any]:
    """Empty unless the last line is enough, as it is if it shares nothing with earlier ones."""
    if row.status != "done" or row.result or crc != checksum(line) or _SHARED.search(line):
        return []
    return [data["result"]] if "result" in (data := json.loads(line)["data"]) and '"kind":"end"' in line[:200] else []


async def events_of(writer: Writer, run_id: str) -> AsyncGenerator[Event, None]:
    async with _watching(writer, run_id, _PROGRESS) as (_, changed, started_at):
        feed, rows = Feed(), await read_whole(writer, run_id, started_at)
        news = None
        while True:
            if news is None:
                rest = (row for row in rows.events if row[:2] > (feed.revision, feed.seq))
                news = [(*row[:3], rows.put_back(row[3])) for row in rest]
            for event in feed.extend(rows.put_back(rows.header), news):
                yield event
            if _has_ended(rows.row):
                return
            await changed.wait()
            changed.clear()
            if (news := await _plain_news(writer, rows.row, feed)) is None:
                rows = await read_whole(writer, run_id, started_at)


async def _plain_news(writer: Writer, known: RunRow, feed: Feed) -> list[EventRow] | None:
    """The rows that follow the feed's, or None if more has happened than that."""
    statements = [
        f"SELECT started_at, revision FROM runs WHERE id = :id AND {IS_OPEN}",
        f"{EVENTS} AND revision = :revision AND seq > :seq",
    ]
    state, found = await writer.run(Sql(statements, {"id": known.id, "revision": feed.revision, "seq": feed.seq}))
    if state == [(known.started_at, feed.revision)] and not any(has_blobs(row[-1]) for row in found):
        with suppress(ValueError):  # reading it whole reports the damage
            return event_rows(found)
    return None


@asynccontextmanager
async def _watching(writer: Writer, run_id: str, expression: str) -> AsyncIterator[tuple[Watch, asyncio.Event, float]]:
    statement = f"SELECT number, {expression}, started_at FROM runs WHERE id = :id"
    [found] = await writer.run(Sql([statement], {"id": run_id}))
    if not found:
        raise no_such_run(writer.database.name, run_id)
    [(number, value, started_at)], changed = found, asyncio.Event()
    writer.watch(watch := Watch(number, expression, value, asyncio.get_running_loop(), changed.set))
    try:
        yield watch, changed, started_at
    finally:
        writer.watches.discard(watch)


def _has_ended(row: RunRow) -> bool:
    if row.hold == "aside":
        error = ResumeError(f"The run {row.id!r} is set aside. {row.note['reason']}")
        error.ids = tuple(row.note.get("ids", ()))
        raise error
    return (row.hold or row.status) in ENDED
