"""`worker`, and `send` and `cancel`, which write to a run that a worker has or will take."""

from typing import Any

import click

from .._errors import BadInput
from .._passwords import as_typed
from .._render._terminal import say, say_json, warn
from ._options import (
    COUNT,
    base_url_option,
    build_options,
    json_option,
    no_stream_option,
    one_line_id,
    seconds,
    short_key,
    tools_option,
)

_RUN_ID = click.option("--run-id", required=True, type=one_line_id, metavar="ID", help="Which run.")


def _lease(text: str) -> float:
    if (lease := seconds(text)) < 0.1:
        raise click.BadParameter("A lease is 0.1 seconds or more.")
    return lease


def _seconds_or_zero(text: str) -> float:
    return 0 if text.strip() == "0" else seconds(text)


@click.command()
@click.argument("journal")
@click.argument("teams", nargs=-1, required=True, metavar="[NAME=]TEAM...")
@click.option("--at-once", type=COUNT, metavar="N", help="The most runs at a time; 100 by default.")
@click.option("--lease", type=_lease, metavar="S", help="If silent for so long, it loses its runs; 10 by default.")
@click.option("--grace", type=_seconds_or_zero, metavar="S", help="For effects in flight at a stop; 20 by default.")
@click.option(
    "--deps",
    metavar="MODULE:NAME",
    help="What effects get as deps, or a function that makes it. A function without parameters, plain or "
    "async, is called in the worker's loop. If it gives an async context manager, that is entered, and "
    "left when the worker stops.",
)
@base_url_option
@no_stream_option
@tools_option
@build_options
@json_option
def worker(
    journal: str,
    teams: tuple[str, ...],
    at_once: int | None,
    lease: float | None,
    grace: float | None,
    deps: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Take a journal's new, woken and orphaned runs, until it is stopped.

    TEAM is a YAML file, or module:name of a function, a team, or a mapping from names to them. NAME=TEAM serves it
    under another name.

    A run that the command began brings its own model, script, variables and caps. One that Python began calls the team
    as it is written, and --entry, --var and --waive are for those. If the team cannot be built for a run, that run is
    set aside with the reason.

    Standard output gets one line, when the worker is ready. Standard error gets what your code prints, and a line for
    each run that fails, is set aside or is lost.

    On SIGTERM or Ctrl-C it starts no effect, lets those in flight finish, hands its runs back, and exits with 0. A
    second signal ends it at once, with 1, and those effects run again elsewhere with the same keys.

    JSON, when it is ready: journal, and the names that it serves.
    """
    from .._render._worker import stopped_by_signals, work
    from .._teams._recordings import journal_to_write
    from .._teams._served import served

    limits = {"at_once": at_once, "lease": lease, "grace": grace}
    with stopped_by_signals():
        opened, mains = journal_to_write("The journal", journal), served(teams, warn, **options)
        work(opened, mains, deps, as_json, {name: it for name, it in limits.items() if it is not None})


@click.command()
@click.argument("journal")
@click.argument("message", type=as_typed)
@_RUN_ID
@click.option("--data", "is_data", is_flag=True, help="MESSAGE is JSON, and not text.")
@click.option("--key", type=short_key, metavar="KEY", help="A message with this key is delivered only once.")
@json_option
def send(journal: str, message: str, run_id: str, is_data: bool, key: str | None, as_json: bool) -> None:
    """Send a message to a run, for its receive(). The journal keeps it until the run takes it.

    JSON: run_id.
    """
    import asyncio
    import json

    from .._teams._recordings import open_journal

    try:
        value = json.loads(message) if is_data else message
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The message is not JSON ({error}). To send it as text, leave out --data.") from None
    asyncio.run(open_journal(journal).handle(run_id).send(value, key=key))
    if as_json:
        say_json({"run_id": run_id})
    else:
        say(f"Sent to {run_id}.")


@click.command()
@click.argument("journal")
@_RUN_ID
@click.option("--reason", type=as_typed, default="It was cancelled by the command.", metavar="TEXT", help="Why.")
@json_option
def cancel(journal: str, run_id: str, reason: str, as_json: bool) -> None:
    """End a run for good. Whoever has it, or takes it next, first runs its finally blocks.

    A run that is set aside ends at once, without them.

    JSON: run_id, and its status now.
    """
    import asyncio

    from .._teams._recordings import open_journal

    opened = open_journal(journal)
    asyncio.run(opened.handle(run_id).cancel(reason))
    status = opened.run(run_id).status
    if as_json:
        say_json({"run_id": run_id, "status": status})
    elif status in ("done", "failed", "cancelled"):
        say(f"{run_id} has ended: its status is {status}.")
    else:
        say(f"{run_id} ends as soon as a worker has run its finally blocks.")
