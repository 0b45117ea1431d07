"""Many runs' changes as one statement, which writes a run only where its fence holds."""

import json
import re
from collections.abc import Sequence
from typing import Any

from .._database import NOT_REHEARSED, SET_STATE, SET_TAKEN, TEXTS_LOCK, Change, Sql

_STATE = (
    "main text, header text, revision int, status text, questions text, error text, wall float8, waits text, "
    "wake_at float8, stop text, reason text, result text, mail_seen bigint"
)
_FENCE = "id text, owner bigint, epoch bigint, releases bool"
_CREATE = """INSERT INTO runs (id, main, header, started_at, revision, status, questions, owner, epoch)
    SELECT id, main, '', wall, 1, 'running', '[]', owner, epoch
    FROM json_to_recordset(:new) w(id text, main text, wall float8, owner bigint, epoch bigint)
    ORDER BY id ON CONFLICT DO NOTHING"""
# `writes` rises with each commit. So one that is sent again does nothing, nor does its first copy if that comes late.
_HOLD = """UPDATE runs SET writes = :serial, owner = CASE WHEN w.releases THEN 0 ELSE w.owner END {more}
    FROM json_to_recordset(:{rows}) w({columns})
    WHERE runs.id = ANY(:ids) AND runs.id = w.id AND runs.owner = w.owner AND runs.epoch = w.epoch AND writes < :serial
    RETURNING runs.id, runs.epoch, number, runs.owner"""
_SET_STATE = re.sub(r":(?!now)", "w.", SET_STATE)
_HOLDS = {
    "changed": _HOLD.format(more=f", {_SET_STATE}", rows="changed", columns=f"{_FENCE}, {_STATE}"),
    "same": _HOLD.format(more="", rows="same", columns=_FENCE),
}


def _held(rows: str, columns: str) -> str:
    return f"held JOIN json_to_recordset(:{rows}) w(id text, {columns}) USING (id)"


_PARTS = {
    "events": f"""INSERT INTO events SELECT number, revision, seq, wall, crc, line
        FROM {_held("events", "revision int, seq int, wall float8, crc bigint, line text")}""",
    "results": f"""INSERT INTO results (run, crc, line) SELECT number, crc, line
        FROM {_held("results", "place int, crc bigint, line text")} ORDER BY place""",
    "blobs": f"""INSERT INTO blobs SELECT number, digest, base64
        FROM {_held("blobs", "digest text, base64 text")} ON CONFLICT DO NOTHING""",
    "taken": f"""UPDATE mail SET {SET_TAKEN} FROM {_held("taken", "seq bigint")}
        WHERE run = ANY(ARRAY(SELECT number FROM held)) AND run = number AND mail.seq = w.seq""",
    "final": f"""DELETE FROM results
        WHERE run = ANY(ARRAY(SELECT number FROM {_held("final", "_ int")})) AND {NOT_REHEARSED}""",
    "packed": f"DELETE FROM events WHERE run = ANY(ARRAY(SELECT number FROM {_held('packed', '_ int')}))",
    "packs": f"""INSERT INTO packs SELECT number, decode(data, 'hex') FROM {_held("packs", "data text")}
        ON CONFLICT (run) DO UPDATE SET data = excluded.data""",
    "texts": f"""INSERT INTO texts SELECT decode(digest, 'hex'), decode(data, 'hex')
        FROM {_held("texts", "digest text, data text")} ORDER BY digest ON CONFLICT DO NOTHING""",
    "uses": f"""INSERT INTO uses SELECT number, decode(digest, 'hex')
        FROM {_held("uses", "digest text")} ON CONFLICT DO NOTHING""",
}
_WRITTEN = "SELECT id, epoch, number, owner FROM runs WHERE id = ANY(:ids) AND writes = :serial"


def commit_query(changes: Sequence[Change], serial: int) -> Sql:
    """Its last statement gives the runs that it wrote, for `see_written`."""
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in ("new", *_HOLDS, *_PARTS)}
    for change in changes:
        _add(change, rows)
    holds = [name for name in _HOLDS if rows[name]]
    steps = [f"{name} AS ({_HOLDS[name]})" for name in holds]
    steps.append(f"held AS ({' UNION ALL '.join(f'TABLE {name}' for name in holds)})")
    steps += [f"write_{name} AS ({statement})" for name, statement in _PARTS.items() if rows[name]]
    statements = [
        *["SELECT pg_advisory_xact_lock_shared(hashtextextended(:texts_lock, 0))"] * bool(rows["texts"]),
        *[_CREATE] * bool(rows["new"]),
        f"WITH {', '.join(steps)} TABLE held",
    ]
    values = {name: json.dumps(it, ensure_ascii=False, separators=(",", ":")) for name, it in rows.items() if it}
    ids = [change.fence.id for change in changes]
    return Sql(statements, {**values, "ids": ids, "serial": serial, "texts_lock": TEXTS_LOCK}, writes=True)


def written_query(changes: Sequence[Change], serial: int) -> Sql:
    """Gives the runs that have this commit."""
    return Sql([_WRITTEN], {"ids": [change.fence.id for change in changes], "serial": serial})


def _add(change: Change, rows: dict[str, list[dict[str, Any]]]) -> None:
    id, fence, state = change.fence.id, change.fence._asdict() | {"releases": change.releases}, change.state
    rows["same" if state is None else "changed"].append(fence | (state or {}))
    if change.is_new and state:
        rows["new"].append(fence | {"main": state["main"], "wall": state["wall"]})
    rows["events"] += (
        {"id": id, "revision": revision, "seq": seq, "wall": wall, "crc": crc, "line": line}
        for revision, seq, wall, crc, line in change.events
    )
    rows["results"] += (
        {"id": id, "place": place, "crc": crc, "line": line} for place, (crc, line) in enumerate(change.results)
    )
    rows["blobs"] += ({"id": id, "digest": digest, "base64": text} for digest, text in change.blobs.items())
    rows["taken"] += ({"id": id, "seq": seq} for seq in change.mail_taken)
    rows["final"] += [{"id": id}] * change.is_final
    if (pack := change.pack) is not None:
        rows["packed"].append({"id": id})
        rows["packs"].append({"id": id, "data": pack.data.hex()})
        rows["texts"] += ({"id": id, "digest": it.hex(), "data": data.hex()} for it, data in pack.texts.items())
        rows["uses"] += ({"id": id, "digest": it.hex()} for it in pack.texts)


def see_written(changes: Sequence[Change], written: list[Any]) -> None:
    numbers = {(id, epoch, owner): number for id, epoch, number, owner in written}
    for change in changes:
        id, owner, epoch = change.fence
        change.number = numbers.get((id, epoch, 0 if change.releases else owner))
