"""`callboard explore`: searches for an order, a reply or a fault that breaks a team."""

import shlex
from typing import TYPE_CHECKING, Any

import click

from ._advice import in_flags
from ._batch._options import worker_options
from ._options import json_option, quiet_option, run_id_option, run_options, seconds, seed_option, team_argument
from ._terminal import BadInput, count, explain, progress, say, say_json, say_prose

if TYPE_CHECKING:
    from ..runtime import Report, Transcript
    from ._settings import RunSettings
    from ._source import TeamSource

_STRATEGIES = ("mix", "uniform", "pct", "pos", "exhaustive")
_FAULTS = ("all", "late", "slow", "error", "timeout", "unreadable", "cut_off", "crash", "resume")
_STOPS = ("done", "limit", "budget", "timeout", "stalled", "failed")
_ANY_REQUEST = "A request."


@click.command()
@team_argument
@click.argument("request", required=False)
@click.option("--reuse", metavar="FILE", help="Take the request, the settings and every answer from this recording.")
@run_id_option
@click.option("--runs", type=click.IntRange(min=1), default=1000, show_default=True, metavar="N", help="The most runs.")
@click.option("--strategy", type=click.Choice(_STRATEGIES), default="mix", show_default=True, help="How to search.")
@click.option("--fault", "faults", type=click.Choice(_FAULTS), multiple=True, help="Also inject this (repeatable).")
@click.option("--max-faults", type=click.IntRange(min=0), default=2, show_default=True, metavar="N", help="In one run.")
@click.option("--allow", type=click.Choice(_STOPS), multiple=True, help="A stop that, like done, is no failure.")
@click.option("--same-answer", is_flag=True, help="It is a failure if the answer depends on the order.")
@click.option("--time-limit", type=seconds, metavar="S", help="End the search after this many seconds.")
@click.option("--schedule", metavar="TEXT", help="Do not search: repeat a failure that was found.")
@click.option("--record", metavar="FILE", help="Write the failing run's transcript to this file.")
@worker_options
@run_options
@seed_option
@quiet_option
@json_option
def explore(
    source: "TeamSource",
    request: str | None,
    reuse: str | None,
    run_id: str | None,
    faults: tuple[str, ...],
    allow: tuple[str, ...],
    schedule: str | None,
    record: str | None,
    settings: "RunSettings",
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
    """
    from ._batch._workers import open_workers
    from ._outputs import check_record
    from ._program import Program
    from ._recordings import open_recording
    from ._searching import Expecting, repeat, search

    if options["strategy"] == "exhaustive" and (workers or cluster):
        raise BadInput("The exhaustive search cannot be spread. Leave out --workers and --cluster.")
    if run_id is not None and reuse is None:
        raise BadInput("--run-id names a run in a journal. Give --reuse FILE too.")
    check_record(record, [reuse])
    recorded = None if reuse is None else open_recording(reuse, run_id)
    settings = _settings(settings, request, recorded)
    program = Program(source, settings, offline=True)
    if recorded is None and program.has_models:
        raise BadInput("explore calls no model. Give --script FILE without --model, or --reuse FILE.")
    main = Expecting(program, tuple(dict.fromkeys(("done", *allow))))
    try:
        if schedule is not None:
            report = repeat(main, settings, recorded, schedule, options["same_answer"])
        else:
            with (
                open_workers(source, workers, cluster) as executor,
                progress("Runs explored", options["runs"], show=not quiet) as advance,
            ):
                options |= {"faults": "all" in faults or faults, "advance": advance, "executor": executor}
                report = search(main, settings, recorded, **options)
    except ValueError as error:
        raise BadInput(error) from None
    _report(report, record, recorded is not None, as_json)


def _settings(given: "RunSettings", request: str | None, recorded: "Transcript | None") -> "RunSettings":
    from attrs import evolve

    from ._results import request_in
    from ._run import read_request
    from ._settings import RunSettings, recorded_settings

    if recorded is None:
        return evolve(given, request=_ANY_REQUEST if request is None else read_request(request))
    own = recorded_settings(recorded.header["args"])
    if request is not None or (own and evolve(given, environment={}, variables={}) != RunSettings()):
        raise BadInput("The recording holds the request, the model, the script and the caps. Leave those out.")
    if (asked := request_in(recorded.header["args"])) is None:
        raise BadInput("The recording is of a run that was given no request. Explore it from Python.")
    return own or evolve(given, request=asked)


def _report(report: "Report", record: str | None, recorded: bool, as_json: bool) -> None:
    from ..runtime import MissingStandIn

    failure, found = report.failure, None
    if failure is not None:
        text = in_flags(explain(failure.error))
        if isinstance(failure.error, MissingStandIn) and not recorded:
            effect = text.partition(", whose body")[0].partition(". Give it")[0]
            raise BadInput(f"{effect}, and explore runs none. Record a run, and give it as --reuse FILE.")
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
