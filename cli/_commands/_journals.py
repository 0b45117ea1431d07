"""`runs`, `delete` and `copy`, which look after a journal."""

import datetime as dt
import re
from contextlib import suppress
from typing import Any

import click

from .._errors import BadInput
from .._render._terminal import say, say_json
from .._text import count, one_line
from ._options import COUNT, json_option, one_line_id, short_key

_STATUSES = ("running", "interrupted", "waiting", "done", "failed", "cancelled", "queued", "aside")
_STOPS = ("done", "limit", "budget", "timeout", "stalled", "failed", "blocked")
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _time_ago(text: str) -> dt.datetime:
    if age := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", text.strip()):
        with suppress(OverflowError):
            return dt.datetime.now(dt.UTC) - dt.timedelta(seconds=float(age[1]) * _UNITS[age[2]])
    raise click.BadParameter(f"{text!a} is not an age. Write it as in 30d, 12h, 5m or 90s.")


_STATUS = click.option(
    "--status", type=click.Choice(_STATUSES, case_sensitive=False), help="Only the runs with this status."
)
_SESSION = click.option("--session", type=short_key, metavar="KEY", help="Only the runs of this session.")
_AGE = click.option(
    "--older-than", "before", type=_time_ago, metavar="AGE", help="Only those unchanged for so long, as in 30d or 12h."
)


@click.command()
@click.argument("journal")
@_STATUS
@click.option("--stop", type=click.Choice(_STOPS, case_sensitive=False), help="Only those whose work stopped this way.")
@_SESSION
@_AGE
@click.option("--limit", type=COUNT, metavar="N", help="Only so many, and then say how to get the next page.")
@click.option("--after", type=click.IntRange(min=0), metavar="CURSOR", help="Start where an earlier page ended.")
@json_option
def runs(journal: str, status: Any, stop: str | None, limit: int | None, as_json: bool, **chosen: Any) -> None:
    """List the runs in a journal, oldest first, and what they wait for. It changes nothing.

    It gives each run's status, stop and session, why it stopped early or was set aside, when it wakes, and its open
    questions.

    JSON: runs, each with id, status, stop, reason, team, request, questions, error, started_at and updated_at, and with
    session and wakes_at if it has them. With --limit, also next: the cursor for --after, or null.
    """
    from .._render._runs import print_runs
    from .._teams._recordings import open_journal
    from .._teams._results import run_data

    found = open_journal(journal).runs(status, stop, limit=limit and limit + 1, **chosen)
    rows = [run_data(run) for run in found[:limit]]
    following = found[len(rows) - 1].cursor if len(found) > len(rows) else None
    if as_json:
        say_json({"runs": rows, **({"next": following} if limit else {})})
    elif rows:
        print_runs(rows)
        if following:
            say(f"\nFor the next page, add: --after {following}")
    elif any(chosen.values()):
        say(f"{journal} has no such runs.")
    else:
        say(f"{journal} has no {f'{status} ' if status else ''}runs{f' whose stop is {stop}' if stop else ''}.")


@click.command()
@click.argument("journal")
@click.option("--run-id", type=one_line_id, metavar="ID", help="Only this run.")
@_SESSION
@_STATUS
@_AGE
@json_option
def delete(journal: str, run_id: str | None, as_json: bool, **chosen: Any) -> None:
    """Delete the runs that match all the options, for good.

    --older-than alone takes only runs that have ended. A run that is running cannot be deleted.

    It asks for no confirmation. To look first, give the same --session, --status and --older-than to runs.

    JSON: deleted, a count.
    """
    from .._teams._recordings import open_journal

    if run_id is None and not any(chosen.values()):
        raise BadInput("Say which runs to delete, with --run-id, --session, --status or --older-than.")
    deleted = open_journal(journal).delete(run_id, **chosen)
    if as_json:
        say_json({"deleted": deleted})
    else:
        say(f"Deleted {count(deleted, 'run')}.")


@click.command()
@click.argument("journal")
@click.argument("other")
@json_option
def copy(journal: str, other: str, as_json: bool) -> None:
    """Copy each run of JOURNAL that the journal OTHER lacks, with its mail, as from a file into PostgreSQL.

    Stop the workers of JOURNAL first. A copy that was cut short can be repeated.

    JSON: copied, a count.
    """
    from .._teams._recordings import journal_to_write, open_journal

    copied = open_journal(journal).copy_to(journal_to_write("The copy", other, [journal]))
    if as_json:
        say_json({"copied": copied})
    else:
        say(f"Copied {count(copied, 'run')} to {one_line(other)}.")
