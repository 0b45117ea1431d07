"""Two batches over the same requests, row by row."""

import os
from itertools import zip_longest
from typing import Any

from attrs import frozen

from .._errors import BadInput
from .._text import count, shortened
from ._report import BatchReport, ResultTally, figures, read_results, table


@frozen
class BatchComparison:
    """`changed` rows differ in answer or stop; `better` and `worse` ones score higher or lower in the second batch.

    `examples` pairs the results of the first rows that differ, those that got worse before the others.
    """

    first: BatchReport
    second: BatchReport
    changed: int
    better: int
    worse: int
    examples: tuple[tuple[dict[str, Any], dict[str, Any]], ...]

    def __str__(self) -> str:
        stops = list({**self.first.stops, **self.second.stops})
        old, new = figures(self.first, stops), figures(self.second, stops)
        labels = old | new if len(old) >= len(new) else new | old  # in the order of the fuller table
        rows = [(label, old.get(label, "-"), new.get(label, "-")) for label in labels]
        lines = [*table([("", str(self.first.out), str(self.second.out)), *rows]), ""]
        scored = self.first.scored and self.second.scored
        scores = f"; {self.better:,} scored better and {self.worse:,} worse" if scored else ""
        lines.append(f"{self.changed:,} of {count(self.first.rows, 'row')} changed{scores}.")
        for before, after in self.examples:
            lines += [f"Row {before['row']}: {shortened(before['request'], 66)}", _side("-", before), _side("+", after)]
        return "\n".join(lines)


def _side(mark: str, line: dict[str, Any]) -> str:
    notes = [] if line["stop"] == "done" else [line["stop"]]
    notes += [] if line.get("score") is None else [f"score {line['score']:g}"]
    answer = "(no answer)" if line["answer"] is None else shortened(line["answer"], 56)
    return f"  {mark} {answer}" + (f" ({', '.join(notes)})" if notes else "")


def compare(first: str | os.PathLike[str], second: str | os.PathLike[str], examples: int) -> BatchComparison:
    tallies, changed, better, worse = (ResultTally(), ResultTally()), 0, 0, 0
    worsened: list[Any] = []
    others: list[Any] = []
    for old, new in zip_longest(read_results(first), read_results(second)):
        if old is None or new is None:
            short, rows = first if old is None else second, count(tallies[0].rows, "row")
            raise BadInput(f"{short} ends after {rows}, and the other has more. Finish both, on the same inputs.")
        if old["request"] != new["request"]:
            raise BadInput(f"The batches have different requests in row {old['row']}. Run both on the same inputs.")
        tallies[0].add(old)
        tallies[1].add(new)
        gain = 0 if None in (old.get("score"), new.get("score")) else new["score"] - old["score"]
        differs = (old["answer"], old["stop"]) != (new["answer"], new["stop"])
        changed, better, worse = changed + differs, better + (gain > 0), worse + (gain < 0)
        if (differs or gain) and len(kept := worsened if gain < 0 else others) < examples:
            kept.append((old, new))
    if not tallies[0].rows:
        raise BadInput("Neither batch has a result yet. Finish both.")
    shown = tuple([*worsened, *others][:examples])
    return BatchComparison(tallies[0].report(first), tallies[1].report(second), changed, better, worse, shown)
