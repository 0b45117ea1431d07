"""Scores the rows, and writes results.jsonl and results.csv in input order as rows finish."""

import csv
import json
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from decimal import Decimal
from typing import Any

from .._errors import explain
from ._folder import RESULTS, SHEET, BatchFolder, no_run, recording_of, sheet_columns
from ._report import ResultTally

Score = Callable[[Any, Mapping[str, Any]], float | bool | None]

_FORMULA = re.compile(r"[\t\r\n]|[\s\0\ufeff]*[=+\-@＝＋－＠]")
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")  # at which some readers would split a line


class ResultWriter:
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
                line |= {"expected": expected, "score": _match(line["answer"], expected)}
            if self._score is not None:
                line |= _scored(self._score, line["answer"], fields)
            if result is None and "score" in line:  # a row that never ran says nothing about the team
                line["score"] = None
            text = json.dumps(line, ensure_ascii=False)
            self._lines.write(_LINE_BREAKS.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n")
            cells = {**line, **line["usage"]}
            self._table.writerow([_cell(cells.get(name)) for name in self._columns])
            self.tally.add(line)
            self.usd += usd
        self._lines.flush()
        self._sheet.flush()


def _cell(value: Any) -> Any:
    if value is None or type(value) in (int, float):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"'{text}" if _FORMULA.match(text) else text


def _match(answer: Any, expected: Any) -> float | None:
    if expected is None:
        return None
    if answer is None:
        return 0.0
    if isinstance(expected, str) and not isinstance(answer, str):  # a CSV file has only text
        with suppress(ValueError, RecursionError):
            expected = json.loads(expected)
    return float(answer == expected or _plain(answer) == _plain(expected))


def _plain(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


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
