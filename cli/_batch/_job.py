"""A whole batch, from its inputs to its result files and its report."""

import datetime
import math
import os
import sqlite3
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from decimal import Decimal
from functools import partial

from attrs import evolve, frozen

from ...runtime import Journal, RecordingError
from .._errors import BadInput
from .._stored import RunSettings
from .._teams._program import OnWarning, TeamProgram
from .._teams._source import TeamSource
from ._chunk import SLOTS
from ._code import team_code
from ._coordinator import Coordinator
from ._cut_off import use_journal
from ._folder import RESULTS, SHEET, BatchFolder, option_digests, owns
from ._inputs import Inputs, read_inputs
from ._report import BatchReport
from ._results import ResultWriter
from ._row import Chunk
from ._scorers import Score, Scorer
from ._scoring import Scoring
from ._workers import open_workers

Bars = Callable[[str, int], AbstractContextManager[Callable[[int], object]]]

SCORES = "Scores"  # the label of the second bar, for a judge
_MOST_TRIALS = 1000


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
    trials: int
    min_score: float | None
    workers: int | None
    cluster: str | None
    executor: Executor | None = None
    max_in_flight: int | None
    retry_failed: bool
    journal: Journal | None
    on_warning: OnWarning

    def __attrs_post_init__(self) -> None:
        if self.trials > _MOST_TRIALS:
            raise BadInput(f"A row has at most {_MOST_TRIALS:,} trials. More rows make a score surer than more trials.")
        if self.min_score is not None and not math.isfinite(self.min_score):
            raise BadInput(f"--min-score is a number, such as 0.8, and not {self.min_score}.")
        if self.min_score is not None and self.expect is None and self.score is None:
            raise BadInput("--min-score needs scores. Give --expect or --score too.")

    def run(self, progress: Bars) -> BatchReport:
        """`progress` is given a label and a number of things to do, and what it yields the number that are done."""
        scorer = None if self.score is None else Scorer(self.score)
        settings = evolve(self.settings, max_usd=None)
        program = TeamProgram(self.source, settings, self.base_url, on_warning=self.on_warning)
        try:
            with closing(BatchFolder(self.out)) as folder, ExitStack() as stack:
                return self._run(program, scorer, folder, progress, stack)
        except RecordingError as error:  # the journal's
            raise BadInput(f"Cannot go on with the batch in {self.out}. {error}") from error
        except (OSError, sqlite3.DatabaseError) as error:
            fix = "Mend that, and the same command goes on; or give --out another folder."
            raise BadInput(f"Cannot go on with the batch in {self.out}: {error}. {fix}") from error

    def _run(
        self, program: TeamProgram, scorer: Scorer | None, folder: BatchFolder, progress: Bars, stack: ExitStack
    ) -> BatchReport:
        if isinstance(self.inputs, (str, os.PathLike)):
            for name in (RESULTS, SHEET):
                if os.path.realpath(self.inputs) == os.path.realpath(folder.path / name):
                    raise BadInput(f"The batch would write over its inputs, {self.inputs}. Give --out another folder.")
        if self.journal is not None and self.journal.is_file and owns(self.out, self.journal.path):
            raise BadInput(f"The batch would write over its journal, {self.journal.path}. Give that another name.")
        settings = evolve(self.settings, max_usd=None, variables=_first_day(self.settings.variables, folder))
        if settings.variables != self.settings.variables:
            program = TeamProgram(self.source, settings, self.base_url)
        inputs = read_inputs(self.inputs, self.column, self.expect)
        options = option_digests(self.source, settings, self.seed)
        rows = folder.start_or_resume(options, team_code(self.source), inputs, scorer is not None, self.trials)
        folder.remember("scorer", scorer.name if scorer else self.expect and f"--expect {self.expect}")
        cut_off = use_journal(folder, self.journal, self.retry_failed, stack)
        cap = None if self.settings.max_usd is None else Decimal(self.settings.max_usd)
        in_flight = self.max_in_flight or SLOTS * (self.workers or 1)
        scoring = Scoring(scorer, folder, stack, cap, in_flight, self.seed, self.retry_failed) if scorer else None
        results, runs = ResultWriter(folder, program, self.expect is not None, scoring, stack), rows * self.trials

        def on_news(left: int) -> None:
            results.write()
            advance(runs - left)

        batch_id, journal = folder.fact("id"), None if cut_off is None else cut_off.journal
        chunk = partial(Chunk, program=program, settings=settings, seed=self.seed, batch_id=batch_id, journal=journal)
        coordinator = Coordinator(folder, chunk, cap, self.max_in_flight, on_news, cut_off)
        with progress("Runs" if self.trials > 1 else "Rows", runs) as advance:
            if coordinator.recover(runs, self.retry_failed):
                with open_workers(self.source, self.workers, self.cluster, self.executor) as workers:
                    coordinator.run(workers)
        with progress(SCORES, rows) if results.is_held else nullcontext(int) as scored:
            results.finish(scored)
        report = results.tally.report(self.out, folder.lost_usd)
        return report if self.min_score is None else results.tally.gated(report, self.min_score)


def _first_day(variables: dict[str, str], folder: BatchFolder) -> dict[str, str]:
    """A batch that goes on after midnight keeps the {{date}} with which it began."""
    if variables.get("date") != (today := datetime.date.today().isoformat()):
        return variables
    folder.remember("date", date := folder.fact("date", today))
    return {**variables, "date": date}
