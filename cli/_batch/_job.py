"""A whole batch, from its inputs to its report."""

import datetime
import inspect
import os
import sqlite3
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from decimal import Decimal
from functools import partial

from attrs import evolve, frozen

from .._errors import BadInput
from .._stored import RunSettings
from .._teams._program import OnWarning, Progress, TeamProgram
from .._teams._source import TeamSource
from ._chunk import Chunk
from ._code import team_code
from ._coordinator import Coordinator
from ._folder import RESULTS, SHEET, BatchFolder, option_digests
from ._inputs import Inputs, read_inputs
from ._report import BatchReport
from ._results import ResultWriter, Score
from ._workers import open_workers


@frozen(kw_only=True)
class BatchJob:
    source: TeamSource
    settings: RunSettings  # its dollars are for the whole batch, and its other caps for each row
    base_url: str | None
    seed: int
    inputs: Inputs
    out: str | os.PathLike[str]
    column: str | None
    expect: str | None
    score: Score | None
    workers: int | None
    cluster: str | None
    executor: Executor | None = None
    max_in_flight: int | None
    retry_failed: bool
    on_warning: OnWarning

    def run(self, progress: Progress) -> BatchReport:
        """`progress` is given the number of rows, and what it yields the number that are done."""
        if self.score is not None and (not callable(self.score) or inspect.iscoroutinefunction(self.score)):
            raise BadInput("A score is a plain function of the answer and the row, named as in checks:score.")
        settings = evolve(self.settings, max_usd=None)
        program = TeamProgram(self.source, settings, self.base_url, on_warning=self.on_warning)
        try:
            with closing(BatchFolder(self.out)) as folder, ExitStack() as stack:
                return self._run(program, folder, progress, stack)
        except (OSError, sqlite3.DatabaseError) as error:
            fix = "Mend that, and the same command goes on; or give --out another folder."
            raise BadInput(f"Cannot go on with the batch in {self.out}: {error}. {fix}") from error

    def _run(self, program: TeamProgram, folder: BatchFolder, progress: Progress, stack: ExitStack) -> BatchReport:
        if isinstance(self.inputs, (str, os.PathLike)):
            for name in (RESULTS, SHEET):
                if os.path.realpath(self.inputs) == os.path.realpath(folder.path / name):
                    raise BadInput(f"The batch would write over its inputs, {self.inputs}. Give --out another folder.")
        settings = evolve(self.settings, max_usd=None, variables=_first_day(self.settings.variables, folder))
        if settings.variables != self.settings.variables:
            program = TeamProgram(self.source, settings, self.base_url)
        inputs = read_inputs(self.inputs, self.column, self.expect)
        options = option_digests(self.source, settings, self.seed)
        rows = folder.start_or_resume(options, team_code(self.source), inputs, fields=self.score is not None)
        results = ResultWriter(folder, self.expect is not None, self.score, stack)
        advance = stack.enter_context(progress(rows))

        def on_news(left: int) -> None:
            results.write()
            advance(rows - left)

        cap = None if self.settings.max_usd is None else Decimal(self.settings.max_usd)
        chunk = partial(Chunk, program=program, settings=settings, seed=self.seed, batch_id=folder.fact("id"))
        coordinator = Coordinator(folder, chunk, cap, self.max_in_flight, on_news)
        if coordinator.recover(rows, self.retry_failed):
            with open_workers(self.source, self.workers, self.cluster, self.executor) as workers:
                coordinator.run(workers)
        results.write(to_the_end=True)
        return results.tally.report(self.out, float(max(folder.spent - results.usd, Decimal(0))))


def _first_day(variables: dict[str, str], folder: BatchFolder) -> dict[str, str]:
    """A batch that goes on after midnight keeps the {{date}} with which it began."""
    if variables.get("date") != (today := datetime.date.today().isoformat()):
        return variables
    folder.remember("date", date := folder.fact("date", today))
    return {**variables, "date": date}
