"""Writes results.jsonl and results.csv, with their scores, in input order as rows finish."""

import csv
import json
import re
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from ...runtime import Transcript, replay
from .._stored import recorded_settings
from .._teams._program import TeamProgram
from ._folder import NOT_REACHED, RESULTS, SHEET, BatchFolder, StoredRow, no_run, recording_of, sheet_columns
from ._judging import Later
from ._matching import match
from ._report import Line, ResultTally
from ._scorers import FinishedRun, NoScore
from ._scoring import Pending, Scoring
from ._trials import row_and_trial
from ._typed import unpacked

_FORMULA = re.compile(r"[\t\r\n]|[\s\0\ufeff]*[=+\-@＝＋－＠]")
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")  # at which some readers would split a line
_AHEAD = 1000  # results that may wait in memory behind one whose judge is slow


class ResultWriter:
    def __init__(
        self, folder: BatchFolder, program: TeamProgram, expects: bool, scoring: Scoring | None, files: ExitStack
    ) -> None:
        self._folder, self._program, self._expects, self._scoring = folder, program, expects, scoring
        self.tally = ResultTally()
        self._lines, self._sheet = (
            files.enter_context((folder.path / name).open("w", encoding=code, errors="backslashreplace", newline=""))
            for name, code in ((RESULTS, "utf-8"), (SHEET, "utf-8-sig"))
        )
        self._columns = sheet_columns(expects, scoring is not None, folder.trials > 1)
        self._table = csv.writer(self._sheet, quoting=csv.QUOTE_NONNUMERIC)
        self._table.writerow(self._columns)
        self._last = 0  # the number of the last run that was taken from the folder
        self._taken: deque[tuple[Line, Pending]] = deque()
        self._row: list[Line] = []  # its trials are written together
        self.is_held = False  # by a judge, which waits until the rows have run

    def write(self) -> None:
        """Up to the first run without a result."""
        try:
            for stored in () if self.is_held else self._folder.rows(self._last):
                if stored.result is None:
                    break
                self._take(stored)
        except Later:
            self.is_held = True
        self._flush()

    def finish(self, advance: Callable[[int], object]) -> None:
        """The runs that have no result now are those that the cap did not reach. `advance` is told of the rows."""

        def wait(scoring: Scoring) -> None:
            scoring.wait()
            self._drain()
            self._flush()
            advance(self.tally.rows)

        if (scoring := self._scoring) is not None:
            scoring.let_judges_spend()
        for stored in self._folder.rows(self._last):
            self._take(stored)
            advance(self.tally.rows)
            while scoring and (scoring.is_full or len(self._taken) > _AHEAD):
                wait(scoring)
        while scoring and self._taken:
            wait(scoring)
        self._flush()

    def _take(self, stored: StoredRow) -> None:
        (row, trial), result = row_and_trial(stored.number), stored.result
        line: Line = {"row": row, **({"trial": trial} if self._folder.trials > 1 else {}), "request": stored.request}
        line |= result or no_run(NOT_REACHED, "budget")
        line["recording"] = line["digest"] and recording_of(stored.number)
        if self._expects:
            line |= {"expected": stored.expected, "score": match(line["answer"], stored.expected)}
        scored: Pending = {}
        if result is None:  # a row that never ran says nothing about the team
            scored = {"score": None} if self._expects or self._scoring else {}
        elif self._scoring is not None:
            transcript = partial(Transcript.read, self._folder.path / recording_of(stored.number))
            run = FinishedRun(
                request=stored.request,
                result=result,
                row=stored.fields,
                expected=stored.expected,
                trial=trial,
                transcript=transcript,
                typed_answer=partial(self._typed_answer, stored.number, line["answer"], transcript),
            )
            scored = self._scoring.start(stored.number, run)
        self._last = stored.number
        self._taken.append((line, scored))
        self._drain()

    def _typed_answer(self, number: int, answer: Any, transcript: Callable[[], Transcript]) -> Any:
        try:
            return unpacked(self._folder.typed_answer(number), answer)
        except LookupError:  # an earlier release ran it, or its class is not to be found here
            recorded, answers = transcript(), list[Any]()
        settings = recorded_settings(recorded.header["args"])
        run = replay(recorded, lambda it: self._program(it, answers.append), settings, check=False)
        if run.error is not None:
            raise NoScore(f"The typed answer is not stored, and the row does not replay. {run.error}")
        return answers[-1]

    def _drain(self) -> None:
        while self._taken and (isinstance(self._taken[0][1], dict) or self._taken[0][1].done()):
            line, scored = self._taken.popleft()
            self._row.append(line | (scored if isinstance(scored, dict) else scored.result()))
            if len(self._row) == self._folder.trials:
                for line in self._row:
                    self._write(line)
                self.tally.add(self._row)
                self._row = []

    def _write(self, line: Line) -> None:
        text = json.dumps(line, ensure_ascii=False)
        self._lines.write(_LINE_BREAKS.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n")
        cells = {**line, **line["usage"]}
        self._table.writerow([_cell(cells.get(name)) for name in self._columns])

    def _flush(self) -> None:
        self._lines.flush()
        self._sheet.flush()


def _cell(value: Any) -> Any:
    if value is None or type(value) in (int, float):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"'{text}" if _FORMULA.match(text) else text
