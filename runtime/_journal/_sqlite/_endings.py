"""Reads a run's stop and its reason from a few rows, without reading its transcript."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..._values import decode_loosely
from .._stops import WINDOW, outcome_of
from ._file import checksum

if TYPE_CHECKING:
    from sqlite3 import Connection

_EVENTS = """SELECT crc, line FROM events
    WHERE run = :run AND revision = (SELECT revision FROM runs WHERE number = :run) AND {} ORDER BY seq DESC LIMIT {}"""
# A line begins with its seq, time, actor and kind. No text can hold these marks, since its quotes are escaped.
_HEAD = "substr(line, 1, 300)"
_SPAWNS_AND_FINISHES = f"""seq > :after
    AND ({_HEAD} GLOB '*","kind":"finish","cause":*' OR {_HEAD} GLOB '*","kind":"spawn","cause":*')
    AND substr(line, 1, instr(line, '","kind":')) NOT GLOB '*/*/*'"""

_OUTCOME = '"data":{"status":"done","result":{"$":"Outcome","answer":'
_value_at = json.JSONDecoder().raw_decode


def stop_of(db: "Connection", number: int, status: str, error: str | None, args: list[Any]) -> tuple[str | None, str]:
    if status != "done":
        return ("failed", error or "") if status == "failed" else (None, "")
    try:
        return _Ending(db, number).stop_and_reason(args)
    except (ValueError, TypeError, LookupError, AttributeError):  # the others can still be listed, and this deleted
        return None, "Its stop cannot be read, since the journal is damaged. Restore it from a copy."


class _Ending:
    def __init__(self, db: "Connection", number: int) -> None:
        self._db, self._number = db, number
        self._end = _read_end(next(self._lines("1", limit=1), ""))

    def stop_and_reason(self, args: list[Any]) -> tuple[str, str]:
        if (outcome := outcome_of(self._end["data"]["result"], args, self._members)) is None:
            return "done", ""
        stop = outcome["stop"]
        return stop["$enum"][1] if isinstance(stop, dict) else stop, self._text(outcome["reason"])

    def _members(self) -> Iterator[dict[str, Any]]:
        for line in self._lines(_SPAWNS_AND_FINISHES, after=self._end["seq"] - WINDOW):
            event = json.loads(line)
            if event["kind"] == "spawn" or {"stop", "reason", "usage"} <= event["data"].keys():  # or it is a user's
                yield event

    def _text(self, encoded: Any) -> str:
        """A long text is spelt out only where it first appears, and may begin with a part of another."""
        if not (isinstance(encoded, dict) and "$text" in encoded):
            return str(decode_loosely(encoded))
        if isinstance(body := encoded["$text"], int):
            mark = f'{{"$text":[{body},'
            line = next(self._lines("instr(line, :mark)", limit=1, mark=mark), "")
            return self._text(_value_at(line, line.index(mark))[0])
        return self._text(body[1]) if len(body) == 2 else self._text({"$text": body[1]})[: body[2]] + str(body[3])

    def _lines(self, test: str, limit: int = -1, **values: Any) -> Iterator[str]:
        for crc, line in self._db.execute(_EVENTS.format(test, limit), {"run": self._number, **values}):
            if crc != checksum(line):
                raise ValueError
            yield line


def _read_end(line: str) -> Any:
    """Without an outcome's detail and conversation, which are most of the line."""
    if (at := line.find(_OUTCOME, 0, 300)) >= 0:
        after_answer = _value_at(line, at + len(_OUTCOME))[1]
        if (detail := line.find(',"detail":', after_answer)) >= 0:
            line = line[:detail] + "}}}"
    return json.loads(line)
