"""`explore` and `routes`, which put a team to a test."""

import shlex
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from .._errors import BadInput, explain, in_flags
from .._passwords import as_typed
from .._render._terminal import progress_bar, say, say_json, say_prose, warn
from .._text import clipped, count, one_line, spent
from ._options import COUNT, attach_option, read_request, run_id_option, seconds, team_argument, testing_options

if TYPE_CHECKING:
    from ...patterns import RouteReport
    from ...runtime import Report

_STRATEGIES = ("mix", "uniform", "pct", "pos", "exhaustive")
_FAULTS = ("all", "late", "slow", "error", "timeout", "unreadable", "cut_off", "crash", "resume")
_NETWORK = ("drop", "duplicate", "partition")
_STOPS = ("done", "limit", "budget", "timeout", "stalled", "blocked", "failed")
_LISTED = 10


@click.command()
@team_argument
@click.argument("request", required=False, type=as_typed)
@click.option(
    "--reuse",
    metavar="FILE",
    help="Take the request, its attachments, the settings and every answer from this recording.",
)
@run_id_option
@click.option("--runs", type=COUNT, default=1000, show_default=True, metavar="N", help="The most runs.")
@click.option("--strategy", type=click.Choice(_STRATEGIES), default="mix", show_default=True, help="How to search.")
@click.option(
    "--fault",
    "faults",
    type=click.Choice(_FAULTS + _NETWORK),
    multiple=True,
    help="Also inject this (repeatable). slow, error, timeout and resume strike effects, so they need --reuse "
    "or a question. drop, duplicate and partition strike your own actors' messages, and 'all' leaves them "
    "out.",
)
@click.option("--max-faults", type=click.IntRange(min=0), default=2, show_default=True, metavar="N", help="In one run.")
@click.option("--allow", type=click.Choice(_STOPS), multiple=True, help="A stop that, like done, is no failure.")
@click.option("--same-answer", is_flag=True, help="It is a failure if the answer depends on the order.")
@click.option("--time-limit", type=seconds, metavar="S", help="End the search after this many seconds.")
@click.option("--schedule", metavar="TEXT", help="Do not search: repeat a failure that was found.")
@click.option("--record", metavar="FILE", help="Write the failing run's transcript to this file.")
@testing_options
@attach_option
def explore(
    request: str | None,
    reuse: str | None,
    run_id: str | None,
    record: str | None,
    base_url: str | None,
    workers: int | None,
    cluster: str | None,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Run a team in many legal orders, under a script or a recording, and shrink the first run that fails.

    A run fails if it raises an error or does not end done. Every one_of in the script is tried, and every approval
    both ways. No model is called and no effect is run.

    The exit code is 0 if no failure was found, 1 if one was, and 2 for bad input.

    JSON: runs, complete, and failure, which is null or has error, schedule and departures.
    """
    from .._batch._workers import open_workers
    from .._teams._recordings import check_record, open_recording
    from .._teams._search import find_failure

    if options["strategy"] == "exhaustive" and (workers or cluster):
        raise BadInput("The exhaustive search cannot be spread. Leave out --workers and --cluster.")
    if run_id is not None and reuse is None:
        raise BadInput("--run-id names a run in a journal. Give --reuse FILE too.")
    check_record(record, [reuse])
    recorded = None if reuse is None else open_recording(reuse, run_id)
    if recorded is None and request is not None:
        request = read_request(request, bool(options["settings"].attachments))
    options["faults"] = [kind for it in options["faults"] for kind in (_FAULTS[1:] if it == "all" else [it])]
    spread = open_workers(options["source"], workers, cluster)
    bar = partial(progress_bar, "Runs explored", show=not quiet)
    report = find_failure(request, recorded, spread, bar, warn, **options)
    _print_search(report, record, recorded is not None, as_json)


def _print_search(report: "Report", record: str | None, recorded: bool, as_json: bool) -> None:
    from ...runtime import MissingStandIn
    from ...runtime._core import advice

    failure, found = report.failure, None
    if failure is not None:
        text = in_flags(explain(failure.error))
        if isinstance(failure.error, MissingStandIn) and not recorded:
            did = advice.field(failure.error, "did", "An agent that no script reaches asked a model")
            raise BadInput(f"{did}, and explore runs none. Record a run, and give it as --reuse FILE.")
        found = {"error": text, "schedule": failure.schedule, "departures": failure.departures}
        if record is not None:
            failure.transcript.write(record)
    if as_json:
        say_json({"runs": report.runs, "complete": report.complete, "failure": found})
    elif failure is None:
        say(str(report))
    else:
        say_prose(f"A failure, after {count(report.runs, 'run')}:\n  {text}")
        if failure.departures:
            say_prose("\n".join(["It is the default run, except that:", *(f"  - {it}" for it in failure.departures)]))
        say(f"Repeat it with the same command and\n  --schedule {shlex.quote(failure.schedule)}")
        say(f"Its transcript is in {record}." if record else "With --record FILE you get its transcript.")
    if failure is not None:
        raise SystemExit(1)


def _share(text: str) -> float:
    with suppress(ValueError):
        share = float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
        if 0 <= share <= 1:
            return share
    raise click.BadParameter(f"{text!a} is not a share. Write it as 0.9 or 90%.")


@click.command()
@team_argument
@click.argument("table")
@click.option("--min-accuracy", type=_share, default="100%", show_default=True, metavar="SHARE", help="The pass mark.")
@click.option("--request-column", metavar="NAME", help="The column of requests, if its name is not a usual one.")
@click.option("--route-column", metavar="NAME", help="The column of intended routes, likewise.")
@click.option(
    "--max-in-flight", type=click.IntRange(1, 200), default=8, show_default=True, metavar="N", help="Requests at once."
)
@click.option("--all", "everything", is_flag=True, help=f"List every misroute and confusion, not the first {_LISTED}.")
@testing_options
def routes(min_accuracy: float, everything: bool, quiet: bool, as_json: bool, **options: Any) -> None:
    """Check a router's choices against a table of requests and their intended routes. Only the choice is run.

    TABLE is CSV, JSON Lines or YAML. The caps hold for the whole table, and a script gives the router's replies in
    the table's order.

    The exit code is 0 at or above the pass mark, 1 below it or if the check stopped early, and 2 for bad input.

    JSON: passed, accuracy, min_accuracy, total, checked, correct and usage. misroutes each have request, expected,
    chosen and reasoning, and confusions each have expected, chosen and count. stopped is null, or why it ended early.
    """
    from .._batch._routing import check_table
    from .._stored import totals

    report, total, why = check_table(partial(progress_bar, "Requests routed", show=not quiet), warn, **options)
    passed, usage = not why and report.accuracy >= min_accuracy, totals(report.usage)
    if why:
        say(f"Stopped after {len(report.results):,} of {count(total, 'request')}. {in_flags(why)}", err=True)
    if as_json:
        marks = {"passed": passed, "accuracy": report.accuracy, "min_accuracy": min_accuracy, "total": total}
        say_json({**marks, **_routes_data(report), "stopped": in_flags(why) or None, "usage": usage})
    else:
        _print_routes(report, None if everything else _LISTED)
        say(f"It took {spent(usage)}.")
        mark = f"{min_accuracy * 100:g}%{' of all' if why else ''}"
        say(f"{'Passed' if passed else 'Failed'}: the pass mark is {mark}.")
    if not passed:
        raise SystemExit(1)


def _routes_data(report: "RouteReport") -> dict[str, Any]:
    fields = ("request", "expected", "chosen", "reasoning")
    return {
        "checked": len(report.results),
        "correct": len(report.results) - len(report.misroutes),
        "misroutes": [{name: getattr(miss, name) for name in fields} for miss in report.misroutes],
        "confusions": [{"expected": meant, "chosen": got, "count": n} for (meant, got), n in report.confusions.items()],
    }


def _print_routes(report: "RouteReport", most: int | None) -> None:
    misroutes, confusions, total = report.misroutes, list(report.confusions.items()), len(report.results)
    misses = []
    for miss in misroutes:
        text = f"  {clipped(one_line(miss.request), 300)}"
        text += f"\n    expected {miss.expected}, got {miss.chosen or 'no choice'}"
        if miss.reasoning:
            text += f"\n    because: {clipped(one_line(in_flags(miss.reasoning)), 300)}"
        misses.append(text)
    pairs = [f"  {n:>4} x {meant} -> {got or 'no choice'}" for (meant, got), n in confusions]
    for heading, lines in (("Misroutes:", misses), ("Confusions, the commonest first:", pairs)):
        rest = [f"  And {len(lines) - most:,} more, which --all lists."] if most and len(lines) > most else []
        if lines:
            say_prose("\n".join([heading, *lines[:most], *rest, ""]))
    say(f"{total - len(misroutes):,} of {total:,} routed as intended ({report.accuracy:.1%}).")
