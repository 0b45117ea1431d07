"""`run`, `resume` and `answer`."""

import os
from typing import TYPE_CHECKING, Any

import click

from .._errors import BadInput
from .._render._terminal import warn
from ._options import (
    json_option,
    one_line_id,
    quiet_option,
    read_request,
    record_option,
    resume_options,
    run_options,
    seed_option,
    stream_option,
    team_argument,
)

if TYPE_CHECKING:
    from .._stored import RunSettings
    from .._teams._source import TeamSource


@click.command()
@team_argument
@click.argument("request", required=False)
@run_options
@record_option
@click.option("--journal", metavar="FILE", help="Keep the run here, so that it can wait and be resumed.")
@click.option("--run-id", type=one_line_id, metavar="ID", help="Its name in the journal. Using it again resumes it.")
@seed_option
@stream_option
@quiet_option
@json_option
def run(
    source: "TeamSource",
    request: str | None,
    settings: "RunSettings",
    base_url: str | None,
    record: str | None,
    journal: str | None,
    run_id: str | None,
    seed: int,
    no_stream: bool,
    quiet: bool,
    as_json: bool,
) -> None:
    """Give a team a request, and show who speaks and what is spent.

    TEAM is a YAML file or module:name. Without REQUEST, or with -, it is read from standard input.
    The answer goes to standard output, and all else to standard error.

    The exit code is 0 if the run ended done, 1 if it did not, and 2 for bad input.
    """
    from attrs import evolve

    from .._teams._launch import Launch, with_starting_day
    from .._teams._program import TeamProgram
    from .._teams._recordings import check_output, check_record
    from ._watch import watch

    if run_id is not None and journal is None:
        raise BadInput("--run-id names a run in a journal. Give --journal FILE too.")
    check_record(record, [journal])
    check_output("--journal", journal, [source.name])
    if journal is not None and run_id is not None:
        settings = with_starting_day(settings, journal, run_id)
    program = TeamProgram(source, settings, base_url, stream=not no_stream, on_warning=warn)
    launch = Launch(
        source=source,
        main=program,
        args=(evolve(settings, request=read_request(request)),),
        try_simulating=not program.has_models,
        own_server=settings.own_server,
        seed=seed,
        record=record,
        journal=journal,
        run_id=os.urandom(4).hex() if journal and run_id is None else run_id,
    )
    watch(launch, quiet, as_json)


@click.command()
@click.argument("journal")
@team_argument
@resume_options
def resume(journal: str, source: "TeamSource", run_id: str | None, quiet: bool, as_json: bool, **options: Any) -> None:
    """Go on with a run that was interrupted, failed or waits. Nothing that it has done is done again.

    The journal holds the request, the model, the script and the caps. The output and the exit code are those of run.
    """
    from .._teams._launch import resuming
    from .._teams._recordings import pick_run
    from ._watch import watch

    run = pick_run(journal, run_id, lambda run: run.status in ("interrupted", "waiting", "failed"))
    watch(resuming(source, journal, run, {}, warn, **options), quiet, as_json)


@click.command()
@click.argument("journal")
@team_argument
@click.argument("text", metavar="ANSWER")
@click.option("--question", "which", metavar="ID", help="Which question, if the run has several open.")
@resume_options
def answer(
    journal: str,
    source: "TeamSource",
    text: str,
    which: str | None,
    run_id: str | None,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Answer a question that a run waits for, and go on with the run.

    ANSWER is yes or no for an approval, the text itself where text is wanted, and otherwise JSON.
    The output and the exit code are those of run.
    """
    from .._teams._launch import pick_question, read_answer, resuming
    from .._teams._recordings import pick_run
    from ._watch import watch

    run = pick_run(journal, run_id, lambda run: bool(run.questions))
    question = pick_question(run, which)
    answers = {question.id: read_answer(question, text)}
    watch(resuming(source, journal, run, answers, warn, **options), quiet, as_json)
