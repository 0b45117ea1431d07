"""Sends a query as one message, which is one transaction.

Behind a pooler nothing may outlast that. A direct connection keeps its settings, and prepares the statements that
come often, since planning them costs more than running them.
"""

import re
import time
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .._database import Rows, Sql

if TYPE_CHECKING:
    import psycopg

# A table that was small when it was last analysed must not be scanned once it has grown.
_SETTINGS = ("search_path = callboard", "jit = off", "enable_seqscan = off", "plan_cache_mode = force_generic_plan")
_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended(:lock, 0))"
_VALUE = re.compile(r"(?<![:\w]):(\w+)")
_OWN_WORDS = {
    r"(?<![:\w]):now\b": "date_part('epoch', statement_timestamp())",
    r"(?<![:\w]):clock\b": "date_part('epoch', clock_timestamp())",
    r"\blocked\([\w.]+\)": "false",
    r"\babsent\(": "pg_try_advisory_xact_lock(",
    r"\bIN (:\w+)": r"= ANY(CAST(\1 AS bigint[]))",
    r"\bgroup_concat\(": "string_agg(",
}
_TYPES = {int: "bigint", float: "float8", bytes: "bytea"}  # any other is inferred
_OFTEN, _MOST = 5, 200
_REPLAN = 5.0  # seconds, since the tables grow


@lru_cache(maxsize=512)
def _translated(statement: str) -> tuple[str, tuple[str, ...], str]:
    """For psycopg; the names of its values; and for PREPARE."""
    for ours, theirs in _OWN_WORDS.items():
        statement = re.sub(ours, theirs, statement)
    names = tuple(dict.fromkeys(_VALUE.findall(statement)))
    numbered = _VALUE.sub(lambda found: f"${names.index(found[1]) + 1}", statement)
    return _VALUE.sub(r"%(\1)s", statement.replace("%", "%%")), names, numbered


class Statements:
    def __init__(self, db: "psycopg.Connection[Any]") -> None:
        self._db, self._keeps_state = db, False
        self._seen: Counter[tuple[str, ...]] = Counter()
        self._prepared: dict[tuple[str, ...], str] = {}
        self._planned = time.monotonic()

    def keep_state(self) -> None:
        settings = (*_SETTINGS, "default_transaction_isolation = 'read committed'")
        self._db.execute(";".join(f"SET {setting}" for setting in settings))
        self._keeps_state = True

    def run(self, query: Sql) -> list[Rows]:
        values, opening = {**query.values, "lock": query.lock}, []
        if not (query.writes and self._keeps_state):
            opening.append(f"SET TRANSACTION ISOLATION LEVEL {'READ COMMITTED' if query.writes else 'REPEATABLE READ'}")
        if not self._keeps_state:
            opening += [f"SET LOCAL {setting}" for setting in _SETTINGS]
        elif time.monotonic() - self._planned > _REPLAN:
            self._planned = time.monotonic()
            opening.append("DISCARD PLANS")
        statements = [_LOCK] * (query.lock is not None) + list(query.statements)
        with self._db.cursor() as cursor:
            cursor.execute(";".join([*opening, *(self._text(it, values) for it in statements)]), values)
            found = [cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else [] for _ in cursor.results()]
        return found[-len(query.statements) :]

    def _text(self, statement: str, values: dict[str, Any]) -> str:
        text, names, numbered = _translated(statement)
        if not (self._keeps_state and 0 < len(names) < 30):
            return text
        key = numbered, *(_TYPES.get(type(values[name]), "unknown") for name in names)
        if key not in self._prepared:
            if len(self._seen) > 10 * _MOST:
                self._seen.clear()
            self._seen[key] += 1
            if self._seen[key] < _OFTEN or len(self._prepared) >= _MOST:
                return text
            name = f"callboard_{len(self._prepared)}"
            self._db.execute(f"PREPARE {name} ({', '.join(key[1:])}) AS {numbered}")
            self._prepared[key] = f"EXECUTE {name} ({', '.join(f'%({it})s' for it in names)})"
        return self._prepared[key]
