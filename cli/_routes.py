"""`callboard routes`: checks a router's choices against a table."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from ._advice import in_flags
from ._batch._options import worker_options
from ._options import json_option, quiet_option, run_options, seed_option, team_argument
from ._terminal import count, progress, say, say_json, say_prose

if TYPE_CHECKING:
    from ..patterns import RouteReport
    from ._settings import RunSettings
    from ._source import TeamSource

_LISTED = 10


def _share(text: str) -> float:
    try:
        share = float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise click.BadParameter(f"{text!a} is not a share. Write it as 0.9 or 90%.")
    return share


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
@worker_options
@run_options
@seed_option
@quiet_option
@json_option
def routes(
    source: "TeamSource",
    table: str,
    min_accuracy: float,
    request_column: str | None,
    route_column: str | None,
    max_in_flight: int,
    everything: bool,
    settings: "RunSettings",
    base_url: str | None,
    workers: int | None,
    cluster: str | None,
    seed: int,
    quiet: bool,
    as_json: bool,
) -> None:
    """Check a router's choices against a table of requests and their intended routes. Only the choice is run.

    TABLE is CSV, JSON Lines or YAML. The caps hold for the whole table, and a script gives the router's replies in
    the table's order.

    The exit code is 0 at or above the pass mark, 1 below it or if the check stopped early, and 2 for bad input.
    """
    from ..patterns import RouteReport, read_route_table
    from ._batch._workers import open_workers
    from ._program import Program, budget_of, totals
    from ._routing import choose_all, router_of
    from ._story import spent

    program = Program(source, settings, base_url)
    names = router_of(program).options
    rows = list(read_route_table(table, request_column=request_column, route_column=route_column, routes=names))
    budget = budget_of(settings)
    with (
        open_workers(source, workers, cluster, spends=budget is not None) as executor,
        progress("Requests routed", len(rows), show=not quiet) as advance,
        redirect_stdout(sys.stderr),
    ):
        results, why = choose_all(
            program, rows, budget=budget, at_once=max_in_flight, seed=seed, advance=advance, executor=executor
        )
    report = RouteReport(results)
    passed, usage = not why and report.accuracy >= min_accuracy, totals(report.usage)
    if why:
        say(f"Stopped after {len(results):,} of {count(len(rows), 'request')}. {in_flags(why)}", err=True)
    if as_json:
        marks = {"passed": passed, "accuracy": report.accuracy, "min_accuracy": min_accuracy, "total": len(rows)}
        say_json({**marks, **_as_data(report), "stopped": in_flags(why) or None, "usage": usage})
    else:
        _print(report, None if everything else _LISTED)
        say(f"It took {spent(usage)}.")
        mark = f"{min_accuracy * 100:g}%{' of all' if why else ''}"
        say(f"{'Passed' if passed else 'Failed'}: the pass mark is {mark}.")
    if not passed:
        raise SystemExit(1)


def _as_data(report: "RouteReport") -> dict[str, Any]:
    fields = ("request", "expected", "chosen", "reasoning")
    return {
        "checked": len(report.results),
        "correct": len(report.results) - len(report.misroutes),
        "misroutes": [{name: getattr(miss, name) for name in fields} for miss in report.misroutes],
        "confusions": [{"expected": meant, "chosen": got, "count": n} for (meant, got), n in report.confusions.items()],
    }


def _print(report: "RouteReport", most: int | None) -> None:
    from ._story import clipped, one_line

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
