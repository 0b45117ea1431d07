"""Writes to a run through its journal alone, without its team, for a worker to go on with."""

import asyncio
from collections.abc import Sequence

from ...runtime import StoredRun
from .._errors import BadInput
from ._answers import pick_question, read_answer
from ._recordings import open_journal, pick_run

RETRIABLE = ("failed", "timeout")


def put_back(path: str, run_id: str | None, accept: Sequence[str], retry: bool) -> str:
    def likely(run: StoredRun) -> bool:
        return run.stop in RETRIABLE if retry else run.status in ("aside", "failed")

    run = pick_run(path, run_id, likely)
    if run.status == "done" and not retry:
        raise BadInput(f"The run {run.id} is done. If a provider's outage stopped its work, give --retry.")
    if run.status not in ("aside", "failed", "done", "cancelled"):
        raise BadInput(f"The run {run.id} is {run.status}, which workers take as it is. There is nothing to put back.")
    asyncio.run(open_journal(path).handle(run.id).resume(accept=accept, retry=retry))
    return run.id


def leave_answer(
    path: str, run_id: str | None, which: str | None, text: str, changes: Sequence[str], reason: str | None
) -> str:
    run = pick_run(path, run_id, lambda run: bool(run.questions))
    question = pick_question(run, which)
    asyncio.run(open_journal(path).handle(run.id).answer(question.id, read_answer(question, text, changes, reason)))
    return run.id
