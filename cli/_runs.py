"""`callboard runs`: lists a journal's runs, and what they wait for."""

from typing import TYPE_CHECKING, Any

import click

from ._options import json_option
from ._terminal import say, say_json

if TYPE_CHECKING:
    from ..runtime import StoredRun

_STATUSES = ("running", "interrupted", "waiting", "done", "failed", "cancelled")


@click.command()
@click.argument("journal")
@click.option("--status", type=click.Choice(_STATUSES, case_sensitive=False), help="Only the runs with this status.")
@json_option
def runs(journal: str, status: Any, as_json: bool) -> None:
    """List the runs in a journal, oldest first, and the questions that they wait for. It changes nothing."""
    from ._recordings import open_journal

    rows = [_row(run) for run in open_journal(journal).runs(status)]
    if as_json:
        say_json({"runs": rows})
    elif rows:
        _print(rows)
    else:
        say(f"{journal} has no {f'{status} ' if status else ''}runs.")


def _row(run: "StoredRun") -> dict[str, Any]:
    from ._asking import question_data
    from ._results import request_in

    return {
        "id": run.id,
        "status": run.status,
        "team": run.main,
        "request": request_in(run.args),
        "questions": [question_data(question) for question in run.questions],
        "error": run.error,
        "started_at": run.started_at.isoformat(),
        "updated_at": run.updated_at.isoformat(),
    }


def _print(rows: list[dict[str, Any]]) -> None:
    from ._story import clipped, one_line

    table = [("ID", "STATUS", "UPDATED (UTC)", "TEAM", "REQUEST")]
    for row in rows:
        when, request = row["updated_at"][:16].replace("T", " "), " ".join((row["request"] or "").split())
        table.append((one_line(row["id"]), row["status"], when, row["team"], request))
    widths = [max(len(cells[column]) for cells in table) + 2 for column in range(4)]
    for cells, shown in zip(table, [None, *rows], strict=True):
        start = "".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=False))
        say((start + clipped(cells[4], max(20, 80 - len(start)))).rstrip())
        for question in shown["questions"] if shown else ():
            expiry = f", until {question['expires_at'][:16].replace('T', ' ')}" if question["expires_at"] else ""
            say(f"  waits for: {one_line(question['text'])}\n    ({question['expects']}{expiry}) {question['id']}")
        if shown and shown["error"]:
            say(f"  {one_line(shown['error'])}")
