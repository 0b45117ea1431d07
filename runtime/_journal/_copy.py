"""Copies one journal's runs into another, row for row."""

import json
from collections.abc import Iterator
from typing import Any

from .._errors import RecordingError, RunInUse
from . import _tables as tables
from ._database import TEXTS_LOCK, Database, Readable, Rows, Sql
from ._rows import NUMBER, TEXTS, RunRow, RunRows
from ._runs import Selection, Store
from ._writer import Writer, opened

_VALUES = 900  # in one statement


def copy_runs(source: Database, target: Database) -> int:
    if running := Store(source).runs(Selection(status="running"), limit=1):
        raise RunInUse(f"The run {running[0].id!r} in {source.name} is running. Stop its worker, and copy again.")
    copied = 0
    with source.reading() as reading, opened(target) as writer:
        if reading is not None:
            for (run_id,) in reading.run(Sql(["SELECT id FROM runs ORDER BY number"]))[0]:
                if rows := RunRows.of(source.name, reading.read_run(run_id)):
                    rows.history()  # damage must not be passed on
                    copied += _copy(reading, rows, writer, source.name)
    return copied


def _copy(reading: Readable, rows: RunRows, writer: Writer, source: str) -> bool:
    """False if the target has it already. Each run is one transaction, so a crash leaves no part of one."""
    row, key = rows.row, {"id": rows.row.id}
    sizes = "started_at, mailed, revision, status, (SELECT count(*) FROM events WHERE run = number)"
    progress = Sql([f"SELECT {sizes} FROM runs WHERE id = :id"], key)
    if theirs := writer.run_blocking(progress)[0]:
        if theirs != reading.run(progress)[0]:
            raise RecordingError(
                f"{writer.database.name} has a run {row.id!r} that differs from the one in {source}. "
                "Delete one of the two, and copy again. The runs ahead of it have been copied."
            )
        return False
    if row.status == "done" and row.stop is None:
        stop, reason = rows.ending()
        row = row._replace(stop=stop, reason=json.dumps(reason))
    values, names = {f"run_{name}": it for name, it in row._asdict().items()} | key, RunRow._fields[1:]
    # Only the copy that made the row has it at epoch -1, so a second one adds nothing to it.
    statements = [
        f"INSERT INTO runs ({', '.join(names)}, epoch) VALUES ({', '.join(f':run_{it}' for it in names)}, -1) "
        "ON CONFLICT DO NOTHING"
    ]
    parts = {name: f"SELECT {columns} FROM {name} WHERE run = {NUMBER}" for name, columns in tables.PARTS.items()}
    parts["results"] += " ORDER BY rowid"
    parts["texts"] = TEXTS
    for table, found in zip(parts, reading.run(Sql(list(parts.values()), key)), strict=True):
        for part in _in_parts(found, values):
            if table == "texts":
                statements.append(f"INSERT INTO texts VALUES {part} ON CONFLICT DO NOTHING")
            else:
                statements.append(
                    f"INSERT INTO {table} (run, {tables.PARTS[table]}) SELECT number, part.* "
                    f"FROM runs, (VALUES {part}) part WHERE runs.id = :id AND epoch = -1"
                )
    statements.append("UPDATE runs SET epoch = 0 WHERE id = :id AND epoch = -1")
    writer.run_blocking(Sql(statements, values, writes=True, lock=TEXTS_LOCK))
    return True


def _in_parts(rows: Rows, values: dict[str, Any]) -> Iterator[str]:
    """Lists for `VALUES`, whose places it adds to `values`."""

    def place(value: Any) -> str:
        values[name := f"value{len(values)}"] = value
        return f":{name}"

    step = _VALUES // len(rows[0]) if rows else 1
    for start in range(0, len(rows), step):
        yield ", ".join(f"({', '.join(map(place, row))})" for row in rows[start : start + step])
