"""`run`, `resume` and `answer`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from .._errors import BadInput
from .._render._terminal import warn
from ._options import (
    attach_option,
    one_line_id,
    read_request,
    record_option,
    resume_options,
    run_options,
    seed_option,
    team_argument,
    watch_options,
)

if TYPE_CHECKING:
    from .._stored import RunSettings
    from .._teams._launch import Launch


@click.command()
@team_argument
@click.argument("request", required=False)
@run_options
@attach_option
@record_option
@click.option("--journal", metavar="FILE", help="Keep the run here, so that it can wait and be resumed.")
@click.option("--run-id", type=one_line_id, metavar="ID", help="Its name in the journal. Using it again resumes it.")
@seed_option
@watch_options
def run(request: str | None, settings: "RunSettings", **options: Any) -> None:
    """Give a team a request, and show who speaks and what is spent.

    TEAM is a YAML file or module:name. Without REQUEST, or with -, it is read from standard input.
    The answer goes to standard output, and all else to standard error.

    The exit code is 0 if the run ended done, 1 if it did not, and 2 for bad input.
    """
    _launch(lambda launch: launch.begin(settings, lambda: read_request(request, bool(settings.attachments))), **options)


@click.command()
@click.argument("journal")
@team_argument
@click.option("--check", is_flag=True, help="Only say which unfinished runs today's code could go on with.")
@click.option("--retry", is_flag=True, help="Make again the model calls whose failure stopped the run.")
@resume_options
def resume(check: bool, retry: bool, **options: Any) -> None:
    """Go on with a run that was interrupted, failed or waits. Nothing that it has done is done again.

    The journal holds the request, the model, the script and the caps. The output and the exit code are those of run.

    With --retry, a run that stopped because a provider was down goes on from there.

    With --check, every unfinished run is rehearsed. Nothing is changed and no model is called.
    The exit code is then 1 if any run would be refused.
    """
    if check and retry:
        raise BadInput("--check tries unfinished runs, and calls no model. Leave out --check or --retry.")
    if check:
        _check(**options)
    else:
        _launch(lambda launch: launch.resume(), retry=retry, **options)


@click.command()
@click.argument("journal")
@team_argument
@click.argument("text", metavar="ANSWER")
@click.option("--question", "which", metavar="ID", help="Which question, if the run has several open.")
@click.option("--set", "changes", multiple=True, metavar="NAME=VALUE", help="With yes: edit an argument (repeatable).")
@click.option("--reason", metavar="TEXT", help="With no: why not. The agent reads it.")
@resume_options
def answer(text: str, which: str | None, changes: tuple[str, ...], reason: str | None, **options: Any) -> None:
    """Answer a question that a run waits for, and go on with the run.

    ANSWER is yes or no for an approval, the text itself where text is wanted, and otherwise JSON.
    An approval also takes all its arguments anew, as in '{"arguments": {"order": "A17"}}'.
    The output and the exit code are those of run.
    """
    _launch(lambda launch: launch.answer(which, text, changes, reason), **options)


def _check(journal: str, quiet: bool, as_json: bool, **options: Any) -> None:
    from .._render._verdicts import say_verdicts
    from .._teams._verdicts import verdicts

    if options["record"] is not None:
        raise BadInput("--check changes nothing, and so records nothing. Leave out --record.")
    found = verdicts(journal, options["source"], options["run_id"], options["accept"], warn)
    say_verdicts(found, quiet, as_json)
    if any(verdict.status == "refused" for verdict in found):
        raise SystemExit(1)


def _launch(prepare: Callable[["Launch"], None], quiet: bool, as_json: bool, **options: Any) -> None:
    from .._render._watch import watch
    from .._teams._launch import Launch

    launch = Launch(warn=warn, **options)
    prepare(launch)
    watch(launch, quiet, as_json)
