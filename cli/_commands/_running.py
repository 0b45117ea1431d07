"""`run`, `resume` and `answer`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from .._errors import BadInput
from .._passwords import as_typed
from .._render._terminal import say, say_json, warn
from ._options import (
    assignment,
    attach_option,
    named_team,
    named_team_argument,
    one_line_id,
    read_request,
    record_option,
    resume_options,
    run_options,
    seed_option,
    short_key,
    tools_option,
    watch_options,
)

if TYPE_CHECKING:
    from .._stored import RunSettings
    from .._teams._launch import Launch


@click.command()
@named_team_argument
@click.argument("request", required=False, type=as_typed)
@run_options
@attach_option
@record_option
@click.option("--journal", metavar="FILE|URL", help="Keep the run here, so that it can wait and be resumed.")
@click.option(
    "--run-id",
    type=one_line_id,
    metavar="ID",
    help="Its name in the journal; a random one by default. Using it again resumes that run.",
)
@click.option("--detach", is_flag=True, help="Only put it in the journal, for a worker, and print its id.")
@click.option(
    "--session", type=short_key, metavar="KEY", help="With --detach: runs of one key go one at a time, in order."
)
@seed_option
@watch_options
def run(request: str | None, settings: "RunSettings", detach: bool, session: str | None, **options: Any) -> None:
    """Give a team a request, and show who speaks and what is spent.

    TEAM is a YAML file or module:name. Without REQUEST, or with -, it is read from standard input. With --attach, a
    function gets a list of the text and the attachments, which it can pass to a team as it is.

    The answer goes to standard output, and all else to standard error, as plain lines if that is piped or NO_COLOR is
    set. Cited sources are shown even with --quiet. Control characters in a model's text are spelled out.

    A run that needs no model, effect or journal is simulated, so a wall_sleep for a length of time takes none. A
    journaled run that comes to a wall_sleep says until when it sleeps, and exits with 1. A worker, or a resume after
    that time, goes on with it.

    With --detach the team is checked, and no key is needed. The same --run-id twice starts one run.

    The exit code is 0 if the run ended done, 1 if it did not, and 2 for bad input. A function that returns normally
    gives 0. If the last team that it called stopped early, run says so, and show, runs and view give that stop.

    JSON: a result (answer, stop, reason and usage), run_id, questions, the transcript's digest, and wakes_at if it
    sleeps. With --detach: run_id, team and status.
    """

    def begin(launch: "Launch") -> None:
        launch.begin(settings, lambda: read_request(request, bool(settings.attachments)), here=not detach)

    if detach:
        _queue(begin, session, **options)
    elif session is not None:
        raise BadInput("Workers take the runs of a session in order. Give --detach too.")
    else:
        _launch(begin, **options)


@click.command()
@click.argument("journal")
@click.argument("team", required=False)
@tools_option
@click.option("--check", is_flag=True, help="Only say which unfinished runs today's code could go on with.")
@click.option("--retry", is_flag=True, help="Make again the model calls whose failure stopped the run.")
@click.option("--detach", is_flag=True, help="Without TEAM: put a run that is aside or failed back, for a worker.")
@resume_options
def resume(team: str | None, check: bool, retry: bool, detach: bool, **options: Any) -> None:
    """Go on with a run that was interrupted, failed or waits. Nothing that it has done is done again.

    The journal holds the request, the model, the script and the caps. The output and the exit code are those of run.
    For a run that is done, it prints the result again.

    With --retry, a run that stopped because a provider was down goes on from there. runs --stop failed finds those.

    With --check, every unfinished run is rehearsed. Nothing is changed and no model is called.
    The exit code is then 1 if any run would be refused.

    JSON: as for run. With --detach: run_id. With --check: runs, each with run_id, status, reason and ids, and the
    counts resumes, refused and undecided.
    """
    if check and retry:
        raise BadInput("--check tries unfinished runs, and calls no model. Leave out --check or --retry.")
    if detach:
        from .._teams._detached import put_back

        _refuse_unused(options, "tools", "base_url", "record", "no_stream", TEAM=team, check=check)
        run_id = put_back(options["journal"], options["run_id"], options["accept"], retry)
        _say_left(run_id, f"{run_id} is put back, for a worker to go on with.", options["as_json"])
        return
    if team is None:
        raise click.UsageError("Missing argument 'TEAM'. To leave the run to a worker, give --detach.")
    options |= named_team(team, options.pop("tools"))
    if check:
        _check(**options)
    else:
        _launch(lambda launch: launch.resume(), retry=retry, **options)


@click.command()
@click.argument("journal")
@click.argument("team", metavar="[TEAM]")
@tools_option
@click.argument("text", metavar="ANSWER", required=False, type=as_typed)
@click.option("--question", "which", metavar="ID", help="Which question, if the run has several open.")
@click.option(
    "--set",
    "changes",
    type=assignment,
    multiple=True,
    metavar="NAME=VALUE",
    help="With yes: edit an argument (repeatable).",
)
@click.option("--reason", type=as_typed, metavar="TEXT", help="With no: why not. The agent reads it.")
@click.option("--detach", is_flag=True, help="Without TEAM: only put the answer in the journal, for a worker.")
@resume_options
def answer(
    team: str,
    text: str | None,
    which: str | None,
    changes: tuple[str, ...],
    reason: str | None,
    detach: bool,
    **options: Any,
) -> None:
    """Answer a question that a run waits for, and go on with the run.

    ANSWER is yes or no for an approval, the text itself where text is wanted, and otherwise JSON.
    An approval also takes all its arguments anew, as in '{"arguments": {"order": "A17"}}'.
    The output and the exit code are those of run.

    With --set, an argument that was text stays text, and any other is read as JSON if it is JSON. Edited arguments are
    checked, and wrong ones leave the question open.

    With --detach, only a worker can check edited arguments or a class's JSON. If none is running, a wrong answer is
    accepted, and later leaves the question open.

    JSON: as for run. With --detach: run_id.
    """
    if detach:  # the one word after JOURNAL is then the answer
        from .._teams._detached import leave_answer

        _refuse_unused(options, "tools", "base_url", "record", "no_stream", "accept", TEAM=text is not None)
        run_id = leave_answer(options["journal"], options["run_id"], which, as_typed(team), changes, reason)
        _say_left(run_id, f"The answer to {run_id} is in the journal, for a worker.", options["as_json"])
        return
    if text is None:
        raise click.UsageError("Missing argument 'ANSWER'. To answer without TEAM, give --detach.")
    options |= named_team(team, options.pop("tools"))
    _launch(lambda launch: launch.answer(which, text, changes, reason), **options)


def _refuse_unused(options: dict[str, Any], *names: str, **others: object) -> None:
    for name, value in (others | {name: options[name] for name in names}).items():
        if value:
            word = name if name.isupper() else f"--{name.replace('_', '-')}"
            raise BadInput(f"With --detach a worker runs it, and nothing is run here. Leave out {word}.")


def _say_left(run_id: str, words: str, as_json: bool) -> None:
    if as_json:
        say_json({"run_id": run_id})
    else:
        say(words)


def _queue(begin: Callable[["Launch"], None], session: str | None, quiet: bool, as_json: bool, **options: Any) -> None:
    import asyncio

    from .._teams._launch import Launch

    if options["journal"] is None:
        raise BadInput("--detach leaves the run in a journal, for its workers. Give --journal too.")
    _refuse_unused(options, "record", "no_stream")
    for key in filter(None, (options["run_id"], options["name"])):
        short_key(key)
    begin(launch := Launch(warn=warn, **options))
    run = asyncio.run(launch.queue(session))
    if not quiet:
        say(f"A run of {run.main}, which is {run.status}.", err=True)
    if as_json:
        say_json({"run_id": run.id, "team": run.main, "status": run.status})
    else:
        say(run.id)


def _check(journal: str, quiet: bool, as_json: bool, **options: Any) -> None:
    from .._render._verdicts import say_verdicts
    from .._teams._verdicts import verdicts

    if options["record"] is not None:
        raise BadInput("--check changes nothing, and so records nothing. Leave out --record.")
    found = verdicts(journal, options["source"], options["name"], options["run_id"], options["accept"], warn)
    say_verdicts(found, quiet, as_json)
    if any(verdict.status == "refused" for verdict in found):
        raise SystemExit(1)


def _launch(prepare: Callable[["Launch"], None], quiet: bool, as_json: bool, **options: Any) -> None:
    from .._render._watch import watch
    from .._teams._launch import Launch

    launch = Launch(warn=warn, **options)
    prepare(launch)
    watch(launch, quiet, as_json)
