"""A journal's runs, as a table."""

import datetime as dt
from collections.abc import Iterator
from typing import Any

from .._errors import in_flags
from .._teams._answers import OTHER_ANSWERS, call_in_words
from .._text import one_line, shortened
from ._terminal import say


def print_runs(rows: list[dict[str, Any]]) -> None:
    table = [("ID", "STATUS", "STOP", "UPDATED (UTC)", "TEAM", "REQUEST")]
    for row in rows:
        when, request = _minute(row["updated_at"]), row["request"] or ""
        table.append((one_line(row["id"]), row["status"], row["stop"] or "-", when, row["team"], request))
    widths = [max(len(cells[column]) for cells in table) + 2 for column in range(5)]
    for cells, shown in zip(table, [None, *rows], strict=True):
        start = "".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=False))
        say((start + shortened(cells[5], max(20, 80 - len(start)))).rstrip())
        for line in _details(shown) if shown else ():
            say(f"  {one_line(line)}")
    if any("tool" in question for row in rows for question in row["questions"]):
        say(f"\nAnswer with: callboard answer JOURNAL TEAM yes --run-id ID\n{OTHER_ANSWERS}")
    if any(row["status"] == "aside" for row in rows):
        say("\nPut one that is aside back with: callboard resume JOURNAL --detach --run-id ID")


def _details(row: dict[str, Any]) -> Iterator[str]:
    if "session" in row:
        yield f"session: {row['session']}"
    for question in row["questions"]:
        expiry = f", until {_minute(question['expires_at'])}" if question["expires_at"] else ""
        yield f"waits for: {question['text']}"
        yield f"  ({question['expects']}{expiry}) {question['id']}"
        if "tool" in question:
            yield f"  {call_in_words(question['tool'], question['arguments'])}"
    if "wakes_at" in row and row["questions"] and dt.datetime.fromisoformat(row["wakes_at"]) <= dt.datetime.now(dt.UTC):
        yield f"due for a worker since {_minute(row['wakes_at'])}: it may have been answered or cancelled already"
    elif "wakes_at" in row:
        yield f"wakes at: {_minute(row['wakes_at'])}"
    if row["status"] == "aside":
        yield f"set aside: {in_flags(row['reason'])}"
    elif why := row["error"] or (row["stop"] != "done" and in_flags(row["reason"])):
        yield why


def _minute(moment: str) -> str:
    return moment[:16].replace("T", " ")
