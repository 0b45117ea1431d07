"""A whole batch, from its inputs to its result files and its report."""

import csv
import datetime
import inspect
import json
import math
import os
import re
import sqlite3
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from decimal import Decimal
from functools import partial
from typing import Any

from attrs import evolve, frozen

from ...runtime import Journal, RecordingError
from .._errors import BadInput, explain
from .._stored import RunSettings
from .._teams._program import OnWarning, Progress, TeamProgram
from .._teams._source import TeamSource
from ._code import team_code
from ._coordinator import Coordinator
from ._cut_off import use_journal
from ._folder import RESULTS, SHEET, BatchFolder, no_run, option_digests, recording_of, sheet_columns
from ._inputs import Inputs, read_inputs
from ._matching import match
from ._report import BatchReport, ResultTally
from ._row import Chunk
from ._workers import open_workers

Score = Callable[[Any, Mapping[str, Any]], float | bool | None]
_FORMULA = re.compile(r"[\t\r\n]|[\s\0\ufeff]*[=+\-@＝＋－＠]")
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")  # at which some readers would split a line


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
    journal: Journal | None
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
        except RecordingError as error:  # the journal's
            raise BadInput(f"Cannot go on with the batch in {self.out}. {error}") from error
        except (OSError, sqlite3.DatabaseError) as error:
            fix = "Mend that, and the same command goes on; or give --out another folder."
            raise BadInput(f"Cannot go on with the batch in {self.out}: {error}. {fix}") from error

    def _run(self, program: TeamProgram, folder: BatchFolder, progress: Progress, stack: ExitStack) -> BatchReport:
        if isinstance(self.inputs, (str, os.PathLike)):
            for name in (RESULTS, SHEET):
                if os.path.realpath(self.inputs) == os.path.realpath(folder.path / name):
                    raise BadInput(f"The batch would write over its inputs, {self.inputs}. Give --out another folder.")
        if self.journal is not None and self.journal.is_file and folder.owns(self.journal.path):
            raise BadInput(f"The batch would write over its journal, {self.journal.path}. Give that another name.")
        settings = evolve(self.settings, max_usd=None, variables=_first_day(self.settings.variables, folder))
        if settings.variables != self.settings.variables:
            program = TeamProgram(self.source, settings, self.base_url)
        inputs = read_inputs(self.inputs, self.column, self.expect)
        options = option_digests(self.source, settings, self.seed)
        rows = folder.start_or_resume(options, team_code(self.source), inputs, fields=self.score is not None)
        cut_off = use_journal(folder, self.journal, self.retry_failed, stack)
        results = ResultWriter(folder, self.expect is not None, self.score, stack)
        advance = stack.enter_context(progress(rows))

        def on_news(left: int) -> None:
            results.write()
            advance(rows - left)

        cap = None if self.settings.max_usd is None else Decimal(self.settings.max_usd)
        batch_id, journal = folder.fact("id"), None if cut_off is None else cut_off.journal
        chunk = partial(Chunk, program=program, settings=settings, seed=self.seed, batch_id=batch_id, journal=journal)
        coordinator = Coordinator(folder, chunk, cap, self.max_in_flight, on_news, cut_off)
        if coordinator.recover(rows, self.retry_failed):
            with open_workers(self.source, self.workers, self.cluster, self.executor) as workers:
                coordinator.run(workers)
        results.write(to_the_end=True)
        return results.tally.report(self.out, folder.spent - results.usd)


def _first_day(variables: dict[str, str], folder: BatchFolder) -> dict[str, str]:
    """A batch that goes on after midnight keeps the {{date}} with which it began."""
    if variables.get("date") != (today := datetime.date.today().isoformat()):
        return variables
    folder.remember("date", date := folder.fact("date", today))
    return {**variables, "date": date}


class ResultWriter:
    """Scores the rows, and writes results.jsonl and results.csv in input order as rows finish."""

    def __init__(self, folder: BatchFolder, expects: bool, score: Score | None, files: ExitStack) -> None:
        self._folder, self._expects, self._score = folder, expects, score
        self.tally, self.usd = ResultTally(), Decimal(0)
        self._lines, self._sheet = (
            files.enter_context((folder.path / name).open("w", encoding=code, errors="backslashreplace", newline=""))
            for name, code in ((RESULTS, "utf-8"), (SHEET, "utf-8-sig"))
        )
        self._columns = sheet_columns(expects, score is not None)
        self._table = csv.writer(self._sheet, quoting=csv.QUOTE_NONNUMERIC)
        self._table.writerow(self._columns)

    def write(self, *, to_the_end: bool = False) -> None:
        """Up to the first row without a result. At the end, such rows are those that the cap did not reach."""
        for row, request, expected, fields, result, usd in self._folder.rows(self.tally.rows):
            if result is None and not to_the_end:
                break
            line = {"row": row, "request": request, **(result or no_run("The batch reached its cap first.", "budget"))}
            line["recording"] = line["digest"] and recording_of(row)
            if self._expects:
                line |= {"expected": expected, "score": match(line["answer"], expected)}
            if self._score is not None:
                line |= _scored(self._score, line["answer"], fields)
            if result is None and "score" in line:  # a row that never ran says nothing about the team
                line["score"] = None
            text = json.dumps(line, ensure_ascii=False)
            self._lines.write(_LINE_BREAKS.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n")
            cells = {**line, **line["usage"]}
            self._table.writerow([_cell(cells.get(name)) for name in self._columns])
            self.tally.add([line])
            self.usd += usd
        self._lines.flush()
        self._sheet.flush()


def _cell(value: Any) -> Any:
    if value is None or type(value) in (int, float):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"'{text}" if _FORMULA.match(text) else text


def _scored(score: Score, answer: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    if answer is None:
        return {"score": 0.0}
    try:
        value = score(answer, fields)
    except Exception as error:
        return {"score": None, "score_error": explain(error)}
    if value is None or (hasattr(value, "__float__") and math.isfinite(value)):
        return {"score": None if value is None else float(value)}
    return {"score": None, "score_error": f"A score is a number, True, False or None, not {value!r:.60}."}
