"""Two batches over the same requests, row by row."""

import math
import os
from collections.abc import Iterator
from itertools import pairwise, product, zip_longest
from typing import Any, Literal, NamedTuple

from attrs import frozen

from .._errors import BadInput
from .._text import count, shortened
from ._folder import peek
from ._report import BatchReport, Line, ResultTally, figures, in_words, row_score, rows_of, table
from ._statistics import GainTally, Interval

FilePath = str | os.PathLike[str]
Trend = Literal["better", "worse", "noise"]

_SAID = {"better": "better, by more than noise", "worse": "worse, by more than noise", "noise": "that may be noise"}


@frozen
class BatchComparison:
    """`changed` rows differ in answer or stop; `better` and `worse` ones score higher or lower in the second batch.

    `examples` pairs the results of the first rows that differ, those that got worse before the others.
    `difference` is the second's score less the first's, over the `paired` rows that have a score in both.
    `verdict` is "better" or "worse" if its 95% `interval` leaves out zero, and otherwise "noise".
    `caution` says if the two had different scorers.
    """

    first: BatchReport
    second: BatchReport
    changed: int
    better: int
    worse: int
    examples: tuple[tuple[dict[str, Any], dict[str, Any]], ...]
    difference: float | None = None
    interval: Interval | None = None
    verdict: Trend | None = None
    paired: int = 0
    caution: str = ""

    def __str__(self) -> str:
        stops = list({**self.first.stops, **self.second.stops})
        old, new = figures(self.first, stops), figures(self.second, stops)
        rows = [(label, old.get(label, "-"), new.get(label, "-")) for label in _merged(list(old), list(new))]
        lines = [*table([("", str(self.first.out), str(self.second.out)), *rows]), ""]
        scored = self.first.scored and self.second.scored
        scores = f"; {self.better:,} scored better and {self.worse:,} worse" if scored else ""
        lines.append(f"{self.changed:,} of {count(self.first.rows, 'row')} changed{scores}.")
        if self.verdict is not None:
            interval = in_words(self.interval, "+")
            lines.append(f"The score moved by {self.difference:+.3g} (95% interval {interval}): {_SAID[self.verdict]}.")
            if left_out := self.first.scored + self.second.scored - 2 * self.paired:
                lines.append(f"That leaves out {count(left_out, 'row')} with a score in only one batch.")
        lines += [self.caution] if self.caution else []
        for before, after in self.examples:
            lines += [f"Row {before['row']}: {shortened(before['request'], 66)}", _side("-", before), _side("+", after)]
        return "\n".join(lines)


def _merged(ours: list[str], theirs: list[str]) -> list[str]:
    """Each label of theirs comes after the one that it follows there."""
    for before, label in pairwise(theirs):
        if label not in ours:
            ours.insert(ours.index(before) + 1, label)
    return ours


def _side(mark: str, line: Line) -> str:
    notes = [f"trial {line['trial']}"] if "trial" in line else []
    notes += [] if line["stop"] == "done" else [line["stop"]]
    notes += [] if line.get("score") is None else [f"score {line['score']:g}"]
    answer = "(no answer)" if line["answer"] is None else shortened(line["answer"], 56)
    return f"  {mark} {answer}" + (f" ({', '.join(notes)})" if notes else "")


class RowPair(NamedTuple):
    old: list[Line]
    new: list[Line]
    gain: float | None  # None unless both have a score
    differs: bool  # whether some answer or stop has another share of the trials

    @property
    def example(self) -> tuple[Line, Line]:
        """A trial of each side that shows the change."""
        if not (gain := self.gain):
            unlike = (it for it in product(self.old, self.new) if _ending(it[0]) != _ending(it[1]))
            return next(unlike, (self.old[0], self.new[0]))
        old, new = ([line for line in side if line.get("score") is not None] for side in (self.old, self.new))
        return min(old, key=lambda it: it["score"] * gain), max(new, key=lambda it: it["score"] * gain)


def _ending(line: Line) -> list[Any]:
    return [line.get(key) for key in ("answer", "answer_attachments", "stop")]


def paired_rows(first: FilePath, second: FilePath, unfinished: bool = False) -> Iterator[RowPair]:
    """If one may be `unfinished`, the rows that both have."""
    for rows, (old, new) in enumerate(zip_longest(rows_of(first, unfinished), rows_of(second, unfinished))):
        if old is None or new is None:
            if unfinished:
                return
            short, so_far = first if old is None else second, count(rows, "row")
            raise BadInput(f"{short} ends after {so_far}, and the other has more. Finish both, on the same inputs.")
        if old[0]["request"] != new[0]["request"]:
            raise BadInput(f"The batches have different requests in row {old[0]['row']}. Run both on the same inputs.")
        ours, theirs = list(map(_ending, old)), list(map(_ending, new))
        differs = any(ours.count(it) * len(theirs) != theirs.count(it) * len(ours) for it in (*ours, *theirs))
        yield RowPair(old, new, _gain(row_score(old), row_score(new)), differs)


def _gain(before: float | None, after: float | None) -> float | None:
    if before is None or after is None:
        return None
    return 0.0 if math.isclose(before, after, rel_tol=1e-15) else after - before  # a mean of equal scores is rounded


def compare(first: FilePath, second: FilePath, examples: int, unfinished: bool = False) -> BatchComparison:
    old, new, gains = ResultTally(), ResultTally(), GainTally()
    changed = better = worse = paired = 0
    worsened: list[tuple[Line, Line]] = []
    others: list[tuple[Line, Line]] = []
    for pair in paired_rows(first, second, unfinished):
        old.add(pair.old)
        new.add(pair.new)
        if pair.gain is not None:
            paired += 1
            gains.add(pair.gain)
        gain = pair.gain or 0
        changed, better, worse = changed + pair.differs, better + (gain > 0), worse + (gain < 0)
        if (pair.differs or gain) and len(kept := worsened if gain < 0 else others) < examples:
            kept.append(pair.example)
    if not (old.rows or unfinished):
        raise BadInput("Neither batch has a result yet. Finish both.")
    shown = tuple([*worsened, *others][:examples])
    interval = gains.interval(scale=max(1.0, old.scores.highest - old.scores.lowest))
    if interval and old.scores.pass_k and new.scores.pass_k:  # scores from 0 to 1
        interval = max(interval[0], -1.0), min(interval[1], 1.0)
    found = gains.mean, interval, trend(interval), paired, _caution(first, second) if paired else ""
    return BatchComparison(old.report(first), new.report(second), changed, better, worse, shown, *found)


def _caution(*folders: FilePath) -> str:
    ours, theirs = ((stored := peek(it)) and stored.scorer for it in folders)
    if not (ours and theirs) or ours == theirs:
        return ""
    return f"The scores may not be comparable: one batch was scored by {ours}, and the other by {theirs}."


def trend(interval: Interval | None) -> Trend | None:
    if interval is None:
        return None
    return "better" if interval[0] > 0 else "worse" if interval[1] < 0 else "noise"


def check_settled(comparison: BatchComparison) -> None:
    """For a gate: the runs that have no score may be the ones that would have closed it."""
    if comparison.verdict is None:
        raise BadInput("No row has a score in both batches. Run both again with --expect or --score.")
    for report in (comparison.first, comparison.second):
        if report.missing_scores:
            lacks = f"{report.out} lacks the score of {count(report.missing_scores, 'run')}"
            raise BadInput(f"{lacks}, so it cannot be said that nothing got worse. Go on with that batch.")
