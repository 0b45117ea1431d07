"""`callboard resume`: goes on with a run in a journal."""

from typing import TYPE_CHECKING, Any

import click

from ._options import resume_options, team_argument

if TYPE_CHECKING:
    from ._source import TeamSource


@click.command()
@click.argument("journal")
@team_argument
@resume_options
def resume(journal: str, source: "TeamSource", run_id: str | None, **options: Any) -> None:
    """Go on with a run that was interrupted, failed or waits. Nothing that it has done is done again.

    The journal holds the request, the model, the script and the caps. The output and the exit code are those of run.
    """
    from ._again import go_on
    from ._recordings import pick_run

    run = pick_run(journal, run_id, lambda run: run.status in ("interrupted", "waiting", "failed"))
    go_on(source, journal, run, {}, **options)
