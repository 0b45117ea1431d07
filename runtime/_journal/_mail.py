"""A run's mailbox in the database. Sending and fetching lock the run's row, which puts them in one order."""

import json
import math
from typing import Any

from .._errors import AnswerError
from .._transcript import show
from .._values import decode_loosely, encode
from ._checks import without_secrets
from ._database import Rows, Sql
from ._queue import HAS_ENDED, IS_NEW, SET_DUE_NOW
from ._rows import NUMBER
from ._store import Letter

_SAME = f"FROM mail WHERE run = {NUMBER} AND kind = :kind AND key = :key"


def post(run_id: str, kind: str, key: str, value: object, deadline: float = math.inf) -> Sql:
    """The first statement gives the run's status, and the last the seq and body of the letter with that key, if any."""
    # A run that is cancelled before it has begun goes ahead of its session.
    skip = f", turn = CASE WHEN owner = 0 AND {IS_NEW} THEN 0 ELSE turn END" * (kind == "cancel")
    statements = [
        "SELECT status FROM runs WHERE id = :id FOR UPDATE",
        "INSERT INTO mail (run, seq, kind, key, sent_at, body) SELECT number, mailed + 1, :kind, :key, :clock, :body "
        f"FROM runs WHERE id = :id AND NOT {HAS_ENDED} AND :clock < :deadline ON CONFLICT DO NOTHING",
        f"UPDATE runs SET mailed = mailed + 1, {SET_DUE_NOW} {skip} "
        "WHERE id = :id AND EXISTS (SELECT 1 FROM mail WHERE run = number AND seq = mailed + 1)",
        f"SELECT seq, body {_SAME}",
    ]
    values = {"id": run_id, "kind": kind, "key": key, "body": without_secrets(json.dumps(encode(value)))}
    return Sql(statements, values | {"deadline": deadline}, True)


def earlier(run_id: str, kind: str, key: str) -> Sql:
    return Sql([f"SELECT seq, body {_SAME}"], {"id": run_id, "kind": kind, "key": key})


def fetch(number: int, after: int) -> Sql:
    statements = [
        "SELECT mailed FROM runs WHERE number = :number FOR UPDATE",
        "SELECT :clock",
        """SELECT seq, kind, key, sent_at, body FROM mail
        WHERE run = :number AND seq > :after AND taken = 0 ORDER BY seq""",
    ]
    return Sql(statements, {"number": number, "after": after}, True)


def letters(fetched: list[Rows], after: int) -> tuple[list[Letter], int, float]:
    mailed, [(now,)], rows = fetched
    return [Letter._make([*row[:-1], json.loads(row[-1])]) for row in rows], max([(after,), *mailed])[0], now


def refuse(fence: dict[str, Any], seq: int, problem: str) -> Sql:
    """Its key is freed for a better answer."""
    statement = """UPDATE mail SET taken = 1, key = NULL, body = '', problem = :problem
        WHERE seq = :seq AND run = (SELECT number FROM runs WHERE id = :id AND owner = :owner AND epoch = :epoch)"""
    return Sql([statement], fence | {"seq": seq, "problem": json.dumps(problem)}, True)


def verdict(run_id: str, seq: int) -> Sql:
    """Gives whether the letter is taken, why it was refused, whether its run has ended, and whether any owner lives."""
    statement = f"""SELECT taken, problem, {HAS_ENDED},
            hold IS NULL AND (locked(runs.id) OR EXISTS (SELECT 1 FROM owners WHERE until > :now))
        FROM runs JOIN mail ON run = number WHERE id = :id AND seq = :seq"""
    return Sql([statement], {"id": run_id, "seq": seq})


def unread(run_id: str) -> Sql:
    statement = f"SELECT body FROM mail WHERE run = {NUMBER} AND kind = 'message' AND taken = 0 ORDER BY seq"
    return Sql(["SELECT 1 FROM runs WHERE id = :id", statement], {"id": run_id})


def check_same_answer(question_id: str, result: dict[str, Any], answer: Any) -> None:
    """The same answer again is harmless, as when a request is retried."""
    if "value" not in result:
        raise AnswerError(f"{question_id} expired before it was answered.")
    before, given = _bare(decode_loosely(result["value"])), _bare(decode_loosely(encode(answer)))
    if before != given or isinstance(before, bool) != isinstance(given, bool):
        raise AnswerError(f"{question_id} has been answered already, with {show(before)}.")


def _bare(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _bare(item) for key, item in value.items() if key != "$"}
    return [_bare(item) for item in value] if isinstance(value, (list, tuple)) else value
