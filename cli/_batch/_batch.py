"""A whole batch, from its inputs to its report."""

import datetime
import hashlib
import inspect
import os
import sqlite3
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, closing
from decimal import Decimal
from functools import partial

from attrs import asdict, evolve, frozen

from .._program import Program
from .._settings import RunSettings
from .._source import TeamSource
from .._terminal import BadInput
from ._chunk import Chunk
from ._code import team_code
from ._dispatch import Dispatcher
from ._folder import Folder
from ._inputs import Inputs, read_inputs
from ._report import BatchReport
from ._results import Results, Score
from ._workers import open_workers

Progress = Callable[[int], AbstractContextManager[Callable[[int], object]]]


@frozen(kw_only=True)
class Batch:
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

    def run(self, progress: Progress) -> BatchReport:
        """`progress` is given the number of rows, and what it yields the number that are done."""
        if self.score is not None and (not callable(self.score) or inspect.iscoroutinefunction(self.score)):
            raise BadInput("A score is a plain function of the answer and the row, named as in checks:score.")
        program = Program(self.source, evolve(self.settings, max_usd=None), self.base_url)
        try:
            with closing(Folder(self.out)) as folder, ExitStack() as stack:
                return self._run(program, folder, progress, stack)
        except (OSError, sqlite3.DatabaseError) as error:
            fix = "Mend that, and the same command goes on; or give --out another folder."
            raise BadInput(f"Cannot go on with the batch in {self.out}: {error}. {fix}") from error

    def _run(self, program: Program, folder: Folder, progress: Progress, stack: ExitStack) -> BatchReport:
        if isinstance(self.inputs, (str, os.PathLike)):
            for name in ("results.jsonl", "results.csv"):
                if os.path.realpath(self.inputs) == os.path.realpath(folder.path / name):
                    raise BadInput(f"The batch would write over its inputs, {self.inputs}. Give --out another folder.")
        settings = evolve(self.settings, max_usd=None, variables=_first_day(self.settings.variables, folder))
        if settings.variables != self.settings.variables:
            program = Program(self.source, settings, self.base_url, on_warning=lambda problem: None)
        inputs = read_inputs(self.inputs, self.column, self.expect)
        rows = folder.start_or_resume(
            self._options(settings), team_code(self.source), inputs, fields=self.score is not None
        )
        results = Results(folder, self.expect is not None, self.score, stack)
        advance = stack.enter_context(progress(rows))

        def on_news(left: int) -> None:
            results.write()
            advance(rows - left)

        cap = None if self.settings.max_usd is None else Decimal(self.settings.max_usd)
        chunk = partial(Chunk, program=program, settings=settings, seed=self.seed, batch_id=folder.fact("id"))
        dispatcher = Dispatcher(folder, chunk, cap, self.max_in_flight, on_news)
        if dispatcher.recover(rows, self.retry_failed):
            with open_workers(self.source, self.workers, self.cluster, self.executor) as workers:
                dispatcher.run(workers)
        results.write(to_the_end=True)
        return results.tally.report(self.out, float(max(folder.spent - results.usd, Decimal(0))))

    def _options(self, settings: RunSettings) -> dict[str, str]:
        """A digest of each thing that shapes a row's result, and so must not change in mid-batch."""
        source = self.source
        options = {**asdict(settings), "seed": self.seed, "tools": list(source.tools)}
        options["team"] = source.name.rpartition(":")[2] if source.text is None else source.text
        options["base_url"] = options.pop("own_server")
        # Those that are not set are left out, so that a later release can add more.
        given = {name.replace("_", "-"): value for name, value in options.items() if value or type(value) is int}
        return {name: hashlib.sha256(ascii(value).encode()).hexdigest() for name, value in given.items()}


def _first_day(variables: dict[str, str], folder: Folder) -> dict[str, str]:
    """A batch that goes on after midnight keeps the {{date}} with which it began."""
    if variables.get("date") != (today := datetime.date.today().isoformat()):
        return variables
    folder.remember("date", date := folder.fact("date", today))
    return {**variables, "date": date}
