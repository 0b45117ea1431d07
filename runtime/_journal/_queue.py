"""Which run is whose, and which is next. A run is there to be taken while it has no owner and its `due` has passed.

A run whose owners have died n times in a row is due at -n. So it goes first, and the index keeps it apart.
"""

import json
from collections.abc import Collection, Iterable
from typing import Any

from ._database import Sql, listed
from ._rows import COLUMNS

SUSPECT, ALONE = 3, 5  # after so many, only a few such runs share a worker, and then one
MOST_CRASHES = 8  # fewer would also catch runs that were merely unlucky
_KILLS_WORKERS = (
    f"Its worker died, or lost its lease, {MOST_CRASHES} times in a row before it got any further, "
    "so it may be the cause. Mend that, and put it back with handle.resume()."
)

HAS_ENDED = "coalesce(hold, status) IN ('done', 'failed', 'cancelled')"
IS_NEW = "(hold = 'queued' AND updated_at IS NULL)"  # nobody has written it since its start
_OPEN = "('queued', 'running', 'waiting')"
IS_OPEN = f"coalesce(hold, status) IN {_OPEN}"
_HAS_LEASE = """EXISTS (
    SELECT 1 FROM owners WHERE owners.id = runs.owner AND until > :now AND NOT (signed = 1 AND absent(owners.id))
)"""
IS_OWNED = f"(locked(runs.id) OR {_HAS_LEASE})"
# A run that was cancelled before it began has turn 0. It will do nothing, so it need not wait.
IS_BLOCKED = f"""(runs.session IS NOT NULL AND runs.turn > 0 AND EXISTS (
    SELECT 1 FROM runs other WHERE session IS NOT NULL AND {IS_OPEN} AND session = runs.session AND turn > 0
    AND turn < CASE WHEN coalesce(runs.hold, runs.status) IN {_OPEN} THEN runs.turn ELSE {2**62} END
))"""
NEXT_TURN = f"(SELECT coalesce(max(turn), 0) + 1 FROM runs other WHERE session = :session AND {IS_OPEN})"
SET_DUE_NOW = "due = CASE WHEN hold = 'aside' THEN NULL WHEN due <= :now THEN due ELSE :now END"
_SET_CRASHED = f"""
    owner = 0, crashes = CASE WHEN due <= :now THEN crashes + 1 ELSE crashes END,
    hold = CASE WHEN due <= :now AND crashes + 1 >= {MOST_CRASHES} THEN 'aside' ELSE hold END,
    hold_note = CASE WHEN due <= :now AND crashes + 1 >= {MOST_CRASHES} THEN :kills ELSE hold_note END,
    due = CASE WHEN due > :now THEN due WHEN due <= :now AND crashes + 1 < {MOST_CRASHES} THEN -1 - crashes END"""
_KILLS = {"kills": json.dumps({"reason": _KILLS_WORKERS})}
_FENCE = "id = :id AND owner = :owner AND epoch = :epoch"
_SET_TAKEN = "owner = :owner, epoch = epoch + 1, writes = 0"
_IS_DOUBTED = "id <> :owner AND signed = 1 AND until > :clock + :doubt AND absent(id)"


def session_lock(session: str | None) -> str | None:
    """So that its runs get their numbers and turns in the order of their commits."""
    return None if session is None else f"session {session}"


def put_back(run_id: str, session: str | None, accept: Iterable[str], retry: bool) -> Sql:
    """At the end of its session. The last statement gives whether the run is open now."""
    statements = [
        f"""UPDATE runs SET hold = 'queued', hold_note = :note, due = :now, crashes = 0, updated_at = :now,
            owner = 0, epoch = epoch + 1, turn = CASE WHEN session IS NULL THEN turn ELSE {NEXT_TURN} END
        WHERE id = :id AND coalesce(hold, status) IN ('aside', 'failed', :also) AND NOT locked(id)""",
        f"SELECT {IS_OPEN} FROM runs WHERE id = :id",
    ]
    note = json.dumps({"accept": sorted(accept), "retry": retry})
    values = {"id": run_id, "note": note, "session": session, "also": "done" if retry else "failed"}
    return Sql(statements, values, True, session_lock(session))


# Owners.


def register(owner: int, lease: float, signed: bool) -> Sql:
    insert = "INSERT INTO owners VALUES (:owner, :clock + :lease, :signed) ON CONFLICT DO NOTHING"
    return Sql([insert, *renew(owner, lease).statements], {"owner": owner, "lease": lease, "signed": +signed}, True)


def renew(owner: int, lease: float) -> Sql:
    """The last statement gives the database's time, or no row if the owner has been taken for dead."""
    statements = [
        "UPDATE owners SET until = :clock + :lease WHERE id = :owner",
        "SELECT :clock FROM owners WHERE id = :owner",
    ]
    return Sql(statements, {"owner": owner, "lease": lease}, True)


def retire(owner: int) -> Sql:
    statements = [
        "DELETE FROM owners WHERE id = :owner",
        "UPDATE runs SET owner = 0 WHERE owner = :owner AND owner <> 0",  # the second test is what finds the index
    ]
    return Sql(statements, {"owner": owner}, True)


def any_dead(owner: int, doubt: float) -> Sql:
    return Sql(
        [f"SELECT 1 FROM owners WHERE until <= :clock OR ({_IS_DOUBTED}) LIMIT 1"], {"owner": owner, "doubt": doubt}
    )


def reap(owner: int, doubt: float) -> Sql:
    """Frees the runs of owners whose leases have run out. The third statement gives those that it sets aside."""
    orphaned = "owner <> 0 AND owner NOT IN (SELECT id FROM owners)"
    statements = [
        f"UPDATE owners SET until = :clock + :doubt WHERE {_IS_DOUBTED}",
        "DELETE FROM owners WHERE id <> :owner AND until <= :clock",
        f"SELECT id, :why FROM runs WHERE {orphaned} AND due <= :now AND crashes + 1 >= {MOST_CRASHES} FOR UPDATE",
        f"UPDATE runs SET {_SET_CRASHED} WHERE {orphaned}",
    ]
    return Sql(statements, {"owner": owner, "doubt": doubt, "why": _KILLS_WORKERS, **_KILLS}, True)


# Taking runs.


def candidates(names: Collection[str], count: int) -> Sql:
    """Gives due, number and epoch."""
    free = f"SELECT due, number, epoch FROM runs WHERE owner = 0 AND NOT {IS_BLOCKED} AND NOT locked(id)"
    values = {f"name{index}": name for index, name in enumerate(names)}
    parts = [
        f"{free} AND main = :{name} AND due > {-SUSPECT} AND due <= :now ORDER BY due LIMIT :count" for name in values
    ]
    parts.append(f"{free} AND main IN ({', '.join(f':{name}' for name in values)}) AND due <= {-SUSPECT} LIMIT 1000")
    union = " UNION ALL ".join(f"SELECT * FROM ({part}) part" for part in parts)
    return Sql([union], {**values, "count": count})


def take(owner: int, epochs: Iterable[tuple[int, int]]) -> Sql:
    """Those of these runs that no other worker has taken since they were seen.

    Gives the epoch of each, whether it is new, and its row as `whole_run` does.
    """
    seen = dict(epochs)
    these = f"number IN {listed(seen)}"
    epoch = f"CASE number {' '.join(f'WHEN {number:d} THEN {epoch:d}' for number, epoch in seen.items())} END"
    statements = [
        f"SELECT 1 FROM runs WHERE {these} ORDER BY number FOR UPDATE",  # in one order, or two could deadlock
        f"UPDATE runs SET {_SET_TAKEN} WHERE {these} AND epoch = {epoch} AND owner = 0 AND due <= :now "
        "AND NOT locked(id)",
        f"""SELECT epoch, {IS_NEW}, {COLUMNS}, NULL FROM runs
        WHERE {these} AND owner = :owner AND epoch = {epoch} + 1 ORDER BY due""",
    ]
    return Sql(statements, {"owner": owner}, True)


def take_one(owner: int, run_id: str, in_turn: bool) -> Sql:
    """For `live`. The last statement gives the run's owner and epoch, and what it must wait for."""
    is_blocked = IS_BLOCKED if in_turn else "false"
    take = f"UPDATE runs SET {_SET_TAKEN} WHERE id = :id AND owner = 0 AND NOT {is_blocked}"
    look = f"SELECT owner, epoch, status, {is_blocked}, owner <> 0 AND NOT {_HAS_LEASE} FROM runs WHERE id = :id"
    return Sql([take, look] if owner else [look], {"id": run_id, "owner": owner}, writes=bool(owner))


# What an owner can say of a run, beside its events.


def _fenced(assignments: str, values: dict[str, Any], test: str = "") -> Sql:
    return Sql([f"UPDATE runs SET {assignments} WHERE {_FENCE} {test}"], values, True)


def release(fence: dict[str, Any]) -> Sql:
    return _fenced("owner = 0", fence)


def survived(fence: dict[str, Any]) -> Sql:
    return _fenced("crashes = 0, due = CASE WHEN due < 0 THEN :now ELSE due END", fence)


def crashed(fence: dict[str, Any]) -> Sql:
    return _fenced(_SET_CRASHED, fence | _KILLS)


def set_aside(fence: dict[str, Any], reason: str, ids: Iterable[str]) -> Sql:
    note = json.dumps({"reason": reason, "ids": list(ids)})
    return _fenced("hold = 'aside', hold_note = :note, due = NULL, updated_at = :now", fence | {"note": note})


def left_as_it_was(fence: dict[str, Any]) -> Sql:
    return _fenced("hold = NULL, hold_note = NULL, due = NULL", fence, "AND status IN ('done', 'cancelled')")
