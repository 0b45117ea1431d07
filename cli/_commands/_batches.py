"""`batch` and `compare`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import click

from .._render._terminal import progress_bar, say, say_json, warn
from ._options import COUNT, json_option, quiet_option, run_options, seed_option, team_argument, worker_options


@click.command()
@team_argument
@click.argument("inputs")
@click.option("--out", required=True, metavar="DIR", help="The folder for results and recordings.")
@click.option(
    "--column",
    metavar="NAME",
    help="The column that holds the request. Not needed for request, text, query, question, message, utterance, "
    "input, prompt or task.",
)
@click.option(
    "--expect",
    metavar="NAME",
    help="Score 1 for an answer that equals this column, apart from case, spacing and Unicode form, and 0 otherwise. "
    "An empty cell is not scored.",
)
@click.option("--score", metavar="MODULE:NAME", help="Score with this judge, or function of the answer and the row.")
@click.option("--trials", type=COUNT, default=1, metavar="K", help="Run each row so many times.")
@click.option("--min-score", type=float, metavar="X", help="Exit with 1 if the score is below this, and else with 0.")
@worker_options
@click.option(
    "--max-in-flight",
    type=COUNT,
    metavar="N",
    help="The most calls under way at once in the whole batch. By default, 16 for each worker.",
)
@click.option(
    "--retry-failed",
    is_flag=True,
    help="Also run again the rows that failed, or ran out of money after acting, but not those that were blocked.",
)
@click.option("--journal", metavar="FILE|URL", help="Keep live rows here, so that those which are cut off resume.")
@run_options
@seed_option
@json_option
@quiet_option
def batch(journal: str | None, as_json: bool, quiet: bool, **options: Any) -> None:
    """Run TEAM once for each row of INPUTS, a CSV or JSON Lines file.

    The whole file is checked before any row runs. The same command goes on with a batch that was stopped. --max-usd is
    for the whole batch, and the other caps are for each row. A script starts from the top in every row. --model,
    --script and --price are for the team, and not for a judge.

    The exit code is 0 if every row ends done, 2 for bad input, and otherwise 1. With --min-score the score decides, and
    a missing score fails.

    JSON: the fields of BatchReport, in callboard.cli.
    """
    from .._batch._job import BatchJob
    from .._teams._recordings import journal_at

    options["journal"] = None if journal is None else journal_at(journal)
    try:
        with redirect_stdout(sys.stderr):
            job = BatchJob(on_warning=warn, **options)
            report = job.run(partial(progress_bar, show=not quiet))
    except KeyboardInterrupt:
        say("Interrupted. Finished rows are kept, and the same command goes on.", err=True)
        raise SystemExit(1) from None
    _show(report, as_json)
    if as_json and report.passed is False:
        say(report.problems[-1], err=True)
    raise SystemExit(0 if (report.done if report.passed is None else report.passed) else 1)


@click.command()
@click.argument("first")
@click.argument("second")
@click.option("--examples", type=click.IntRange(min=0), default=10, metavar="N", help="How many rows to show.")
@click.option("--fail-if-worse", is_flag=True, help="Exit with 1 only if the score is lower by more than noise.")
@json_option
def compare(first: str, second: str, examples: int, fail_if_worse: bool, as_json: bool) -> None:
    """Compare the folders of two batches over the same requests.

    The exit code is 1 if any row's answer, stop or score differs. With --fail-if-worse it is 1 only if SECOND
    scores lower by more than noise, and 2 if scores are missing.

    The batches may have different numbers of trials.

    JSON: the fields of BatchComparison, in callboard.cli.
    """
    from .._batch._comparison import check_settled, compare

    comparison = compare(first, second, examples)
    _show(comparison, as_json)
    if fail_if_worse:
        if comparison.verdict != "worse":
            check_settled(comparison)
        raise SystemExit(1 if comparison.verdict == "worse" else 0)
    raise SystemExit(1 if comparison.changed or comparison.better or comparison.worse else 0)


def _show(report: Any, as_json: bool) -> None:
    from attrs import asdict

    if as_json:
        say_json(asdict(report, value_serializer=lambda _, __, it: str(it) if isinstance(it, Path) else it))
    else:
        say(str(report))
