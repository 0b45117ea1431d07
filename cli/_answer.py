"""`callboard answer`: answers a waiting run's question, and goes on with the run."""

from typing import TYPE_CHECKING, Any

import click

from ._options import resume_options, team_argument
from ._terminal import BadInput

if TYPE_CHECKING:
    from ..runtime import Question, StoredRun
    from ._source import TeamSource


@click.command()
@click.argument("journal")
@team_argument
@click.argument("text", metavar="ANSWER")
@click.option("--question", "which", metavar="ID", help="Which question, if the run has several open.")
@resume_options
def answer(
    journal: str, source: "TeamSource", text: str, which: str | None, run_id: str | None, **options: Any
) -> None:
    """Answer a question that a run waits for, and go on with the run.

    ANSWER is yes or no for an approval, the text itself where text is wanted, and otherwise JSON.
    The output and the exit code are those of run.
    """
    from ._again import go_on
    from ._asking import read_answer
    from ._recordings import pick_run

    run = pick_run(journal, run_id, lambda run: bool(run.questions))
    question = _pick(run, which)
    go_on(source, journal, run, {question.id: read_answer(question, text)}, **options)


def _pick(run: "StoredRun", which: str | None) -> "Question":
    if not run.questions:
        raise BadInput(f"The run {run.id} has no open question: its status is {run.status}.")
    found = [question for question in run.questions if which in (None, question.id)]
    if len(found) != 1:
        problem = "has several open questions" if which is None else f"has no open question {which}"
        listed = "".join(f"\n  {question.id}  {' '.join(question.text.split())}" for question in run.questions)
        raise BadInput(f"The run {run.id} {problem}. Name one of these with --question:{listed}")
    return found[0]
