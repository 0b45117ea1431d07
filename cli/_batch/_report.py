"""Reads a batch's results, and adds them up in memory that does not grow with them."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from attrs import Factory, evolve, frozen

from .._errors import BadInput
from .._text import count, shortened
from ._folder import NOT_REACHED, RESULT_KEYS, RESULTS, peek
from ._statistics import ROUNDING, Interval, ScoreTally, mean_of

Line = dict[str, Any]

_MARKS = {"median": 0.5, "p95": 0.95, "max": 1.0}
_SHOWN = 3


@frozen
class BatchReport:
    """`str()` gives the closing table, and iterating gives each line of results.jsonl.

    `score` is the mean of the `scored` rows, `interval` its 95% interval, and `pass_k` is pass^1 to pass^`trials`.
    `stops` counts runs, and so does `missing_scores`: those that a cap, a failure or the scorer left without a score. A
    run that ended "done" is not missing if its scorer gave None, or its expected cell is empty. `usage` is the team's
    alone. `lost_usd` is what attempts that left no result spent, or may have, and what a judge cost before it was
    changed. `problems` are the first few things that went wrong. `passed` says whether `min_score` was met, if there
    was one.

    A run that stopped early is scored by its answer, or 0 if it has none. A run without a score is left out of `score`,
    and fails in `pass_k`, unless its whole row was passed over. `pass_k` is empty if any score is outside 0 to 1. If
    scores can be negative, a run without an answer fails `min_score`, since its 0 would raise the mean.

    For scores from 0 to 1, `interval` is Wilson's, for the number of independent rows that would give the same spread.
    For other scores it is Student's, and there is none for one row, or if all scores are equal.
    """

    out: Path
    rows: int
    stops: Mapping[str, int]
    usage: Mapping[str, Any]
    seconds: Mapping[str, float]
    score: float | None
    scored: int
    score_errors: int
    problems: tuple[str, ...]
    lost_usd: float = 0.0
    trials: int = 1
    interval: Interval | None = None
    pass_k: list[float] = Factory(list)
    missing_scores: int = 0
    judge_usage: Mapping[str, Any] | None = None
    passed: bool | None = None

    @property
    def done(self) -> bool:
        """Whether every run ended `done`, and no scorer failed."""
        return self.stops.get("done") == self.rows * self.trials and not self.score_errors

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return read_results(self.out)

    def __str__(self) -> str:
        lines = table(list(figures(self).items()))
        if self.lost_usd:
            lines.append(f"Attempts that left no result spent up to {_dollars(self.lost_usd)} more.")
        return "\n".join([*lines, *self.problems, f"Results: {self.out / RESULTS}"])


def figures(report: BatchReport, stops: Sequence[str] = ()) -> dict[str, str]:
    usage, runs, several = report.usage, max(report.rows * report.trials, 1), report.trials > 1
    shown = {"rows": f"{report.rows:,}"}
    if several:
        shown["runs"] = f"{runs:,} ({report.trials:,} trials a row)"
    for stop in stops or report.stops:
        shown[f"  {stop}"] = f"{report.stops.get(stop, 0):,} ({report.stops.get(stop, 0) / runs:.1%})"
    if report.score is not None:
        shown["score"] = f"{report.score:.4g} over {count(report.scored, 'row')}"
        shown["95% interval"] = in_words(report.interval)
    if several:
        shown |= {f"pass^{k}": f"{it:.3f}" for k, it in enumerate(report.pass_k, 1) if k <= 10 or k == report.trials}
    if report.score_errors:
        shown["score errors"] = f"{report.score_errors:,}"
    if report.missing_scores > report.score_errors:
        shown["missing scores"] = f"{report.missing_scores:,}"
    shown |= {name.replace("_", " "): f"{usage.get(name, 0):,}" for name in ("turns", "model_calls", "tokens")}
    usd, each = usage["usd"], "run" if several else "row"
    shown["cost"] = "price unknown" if usd is None else f"{_dollars(usd)} ({_dollars(usd / runs)} a {each})"
    if (judge := report.judge_usage) is not None:
        cost = "price unknown" if judge["usd"] is None else _dollars(judge["usd"])
        shown["judge's cost"] = f"{cost} ({count(judge['model_calls'], 'model call')})"
    return shown | {f"latency, {name}": f"{seconds:g} s" for name, seconds in report.seconds.items()}


def in_words(interval: Interval | None, sign: str = "") -> str:
    """With as many digits as it takes to tell the two ends apart."""
    if interval is None:
        return "too little to go by"
    ends = ([f"{end:{sign}.{digits}g}" for end in interval] for digits in range(3, 18))
    return " to ".join(next((it for it in ends if it[0] != it[1]), map(str, interval)))


def _dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 1 or not usd else f"${Decimal(f'{usd:.3g}'):f}"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def run_name(line: Mapping[str, Any]) -> str:
    return f"Row {line['row']}" + (f", trial {line['trial']}" if "trial" in line else "")


def row_score(lines: Sequence[Line]) -> float | None:
    return mean_of(scores) if (scores := _scores(lines)) else None


def _scores(lines: Sequence[Line]) -> list[float]:
    return [line["score"] for line in lines if line.get("score") is not None]


def _lacks_score(line: Line) -> bool:
    """A run that ended well, and that the scorer passed over, lacks nothing."""
    return "score_error" in line or (line.get("score", 0) is None and line["stop"] != "done")


class _UsageSum:
    def __init__(self) -> None:
        self._counts, self._is_known, self.known_usd = Counter[str](), True, Decimal(0)

    def add(self, usage: Mapping[str, Any]) -> None:
        self._counts.update({name: it for name, it in usage.items() if name != "usd"})
        self._is_known &= usage["usd"] is not None
        self.known_usd += Decimal(str(usage["usd"] or 0))

    @property
    def total(self) -> dict[str, Any]:
        return {**self._counts, "usd": float(self.known_usd) if self._is_known else None}


class ResultTally:
    def __init__(self) -> None:
        self.rows = self._score_errors = self._missing = self._unanswered = 0
        self._trials, self.scores = 1, ScoreTally()
        self._stops, self._seconds = Counter[str](), Counter[float]()
        self._usage, self._judge_usage, self._judged = _UsageSum(), _UsageSum(), False
        self._problems: dict[str, str] = {}

    def add(self, lines: Sequence[Line]) -> None:
        """The trials of one row."""
        self.rows, self._trials = self.rows + 1, len(lines)
        if (scores := _scores(lines)) or any("score_error" in line for line in lines):
            self.scores.add(scores, len(lines))
        for line in lines:
            self._add_run(line)

    def _add_run(self, line: Line) -> None:
        self._stops[line["stop"]] += 1
        self._usage.add(line["usage"])
        if "judge_usage" in line:
            self._judged = True
            self._judge_usage.add(line["judge_usage"])
        if line["seconds"] is not None:
            self._seconds[float(f"{line['seconds']:.3g}")] += 1  # rounded, so that there are few
        self._score_errors += "score_error" in line
        self._missing += _lacks_score(line)
        self._unanswered += line["answer"] is None and line["reason"] != NOT_REACHED
        what, why = (line["stop"], line["reason"]) if line["stop"] != "done" else ("score", line.get("score_error"))
        if why and len(self._problems) < _SHOWN:
            self._problems.setdefault(why, f"{run_name(line)}, {what}: {shortened(why, 300)}")

    def report(self, out: str | os.PathLike[str], lost_usd: Decimal = Decimal(0)) -> BatchReport:
        """`lost_usd` is what was spent beyond the team's runs that have a result, and so holds the judge's cost."""
        flattered = [self._flattery] if self._flattery else []
        return BatchReport(
            Path(out),
            rows=self.rows,
            stops=dict(self._stops.most_common()),
            usage=self._usage.total,
            seconds={name: self._quantile(share) for name, share in _MARKS.items() if self._seconds},
            score=self.scores.mean,
            scored=self.scores.rows,
            score_errors=self._score_errors,
            problems=(*self._problems.values(), *flattered),
            lost_usd=float(round(max(lost_usd - self._judge_usage.known_usd, Decimal(0)), 12)),
            trials=self._trials,
            interval=self.scores.interval,
            pass_k=self.scores.pass_k,
            missing_scores=self._missing,
            judge_usage=self._judge_usage.total if self._judged else None,
        )

    @property
    def _flattery(self) -> str:
        if not (self._unanswered and self.scores.lowest < 0):
            return ""
        return f"{count(self._unanswered, 'run')} without an answer scored 0, which is above the lowest score."

    def gated(self, report: BatchReport, least: float) -> BatchReport:
        """If it has not passed, the last of its `problems` says why."""
        if report.score is None:
            why = "no run has a score"
        elif report.missing_scores:
            why = f"the score leaves out {count(report.missing_scores, 'run')} that should have one"
        elif report.score < least - ROUNDING * abs(least):
            why = f"the score, {report.score:.9g}, is below it"
        elif self._flattery:
            why = "runs without an answer raise the score"
        else:
            return evolve(report, passed=True)
        return evolve(report, passed=False, problems=(*report.problems, f"--min-score {least:.9g} is not met: {why}."))

    def _quantile(self, share: float) -> float:
        rank = share * self._seconds.total()
        for seconds, rows in sorted(self._seconds.items()):
            if (rank := rank - rows) <= 0:
                return seconds
        raise AssertionError("unreachable")


def report_of(out: str | os.PathLike[str]) -> BatchReport:
    """Of the rows that a folder has so far. It runs nothing and writes nothing, so the batch may be under way."""
    tally = ResultTally()
    for lines in rows_of(out, unfinished=True):
        tally.add(lines)
    stored = peek(out)
    return tally.report(out, stored.lost_usd if stored and stored.rows == tally.rows else Decimal(0))


def rows_of(out: str | os.PathLike[str], unfinished: bool = False) -> Iterator[list[Line]]:
    """The lines of each row's trials. If the batch is `unfinished`, a last row that is half written is left out."""
    lines, first = read_results(out, unfinished), list[Line]()
    for line in lines:
        if first and line.get("trial", 1) == 1:
            lines = chain([line], lines)
            break
        first.append(line)
    row = first
    while row:
        if [line.get("trial", 1) for line in row] == list(range(1, len(first) + 1)):
            yield row
        elif not unfinished or len(row) == len(first):
            raise BadInput(f"{out} lacks a trial of row {row[0]['row']}. Run the batch again to rewrite its results.")
        row = list(islice(lines, len(first)))


def read_results(out: str | os.PathLike[str], unfinished: bool = False) -> Iterator[Line]:
    path = Path(out) if Path(out).is_file() else Path(out, RESULTS)
    try:
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                try:
                    line = json.loads(text) if text.strip() else None
                except ValueError:
                    line = None if unfinished and not text.endswith(b"\n") else {}
                if line is None:
                    continue
                if not (isinstance(line, dict) and line.keys() >= RESULT_KEYS):
                    raise BadInput(f"{path}, line {number}, is no row's result. Run the batch again to rewrite it.")
                yield line
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Give the folder of a batch.") from None
