"""A mean score, how sure it is, and whether two differ. Rows are the sample: the trials of one row are related.

Everything is added up row by row, in memory that does not grow with the rows.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)
_DOUBT = 0.05  # found by simulation: so much spread is taken to be between rows, however little was seen
ROUNDING = 1e-9  # by so much two sums of the same scores may differ


def interval_of(rows: Iterable[Sequence[float]]) -> Interval | None:
    """Of the mean score, given each row's scores. Runs that are not related are rows of one score each."""
    tally = ScoreTally()
    for scores in rows:
        tally.add(scores, len(scores))
    return tally.interval


def passes(score: float) -> bool:
    return abs(score - 1) <= ROUNDING


class _Moments:
    """Welford's running mean and sum of squared deviations."""

    def __init__(self) -> None:
        self.count, self.mean, self.squares = 0, 0.0, 0.0

    def add(self, value: float) -> None:
        self.count, step = self.count + 1, value - self.mean
        self.mean += step / self.count
        self.squares += step * (value - self.mean)


class ScoreTally:
    def __init__(self) -> None:
        self._rows, self._trials, self._sum = _Moments(), _Moments(), 0.0
        self.lowest, self.highest = math.inf, -math.inf
        self._passed = Counter[tuple[int, int]]()  # the rows with so many trials that passed, out of so many

    def add(self, scores: Sequence[float], trials: int) -> None:
        """One row. Those of its `trials` that have no score have not passed."""
        self._passed[sum(map(passes, scores)), trials] += 1
        if scores:
            self._rows.add(mean := mean_of(scores))
            self._sum += mean
        for score in scores:
            self._trials.add(score)
            self.lowest, self.highest = min(self.lowest, score), max(self.highest, score)

    @property
    def rows(self) -> int:
        return self._rows.count

    @property
    def mean(self) -> float | None:
        return self._sum / self.rows if self.rows else None

    @property
    def _are_shares(self) -> bool:
        return self.rows > 0 and self.lowest >= 0 and self.highest <= 1 + ROUNDING

    @property
    def pass_k(self) -> list[float]:
        """For k from 1, the chance that k trials of a row all pass (Yao et al. 2024, "τ-bench")."""
        if not self._are_shares:  # on another scale, a score of 1 may be the worst
            return []
        rows = self._passed.items()
        return [
            math.fsum(count * (math.comb(passed, k) / math.comb(trials, k)) for (passed, trials), count in rows)
            / self._passed.total()
            for k in range(1, min(trials for _, trials in self._passed) + 1)
        ]

    @property
    def interval(self) -> Interval | None:
        """For 95%. None if the scores have no known bounds, and no spread between rows to go by."""
        if (mean := self.mean) is None:
            return None
        rows, trials = self.rows, self._trials
        varies = rows > 1 and self.highest - self.lowest > ROUNDING
        # Rows can agree by luck, so one is added that varies as a row of unrelated trials would.
        squares = self._rows.squares + trials.squares * rows / trials.count / trials.count
        if not self._are_shares:
            squares = max(squares, self._rows.squares * rows / max(rows - 1, 1))
            return _around(mean, _student(rows - 1) * math.sqrt(squares) / rows) if varies else None
        # Wilson's interval, for the number of pass-or-fail rows that would tell as much (Korn and Graubard 1998).
        mean = min(mean, 1.0)
        most = rows * mean * (1 - mean)
        if not varies:
            spread = 1.0
        elif self.lowest > 0 and self.highest < 1:
            spread = squares / max(most, squares)
        else:  # scores that crowd at one end may have a few rows, not yet seen, at the other
            spread = (self._rows.squares + _DOUBT) / (most + _DOUBT)
        return _wilson(mean, rows / spread, _Z + (_student(rows - 1) - _Z) * (1 - spread))


class GainTally:
    """What each row has gained from one batch to another."""

    def __init__(self) -> None:
        self._gains, self._sizes = _Moments(), 0.0

    def add(self, gain: float) -> None:
        self._gains.add(gain)
        self._sizes += abs(gain)

    @property
    def mean(self) -> float | None:
        return self._gains.mean if self._gains.count else None

    def interval(self, scale: float) -> Interval | None:
        """Student's, with a row added that gains and one that loses (Bonett and Price 2012).

        They move as far as the rows that moved, or by `scale` if none did. So a few rows never settle it.
        """
        if (mean := self.mean) is None:
            return None
        rows, squares = self._gains.count, self._gains.squares + self._gains.count * mean * mean
        step = squares / self._sizes if self._sizes else scale
        centre = mean * rows / (rows + 2)
        spread = squares + 2 * step * step - (rows + 2) * centre * centre
        found = _around(centre, _student(rows - 1) * math.sqrt(spread) / (rows + 2))
        return found and (min(found[0], mean), max(found[1], mean))


def mean_of(scores: Sequence[float]) -> float:
    try:
        return fmean(scores)
    except OverflowError:
        return sum(score / len(scores) for score in scores)


def _around(centre: float, reach: float) -> Interval | None:
    return (centre - reach, centre + reach) if math.isfinite(abs(centre) + reach) else None


def _wilson(share: float, size: float, z: float) -> Interval:
    pull = z * z / size
    centre, reach = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull * pull / 4)
    low, high = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
    return max(0.0, min(low, share)), min(1.0, max(high, share))


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t, by Fisher's expansion where that is good to three digits."""
    if freedom < 4:
        return (12.706, 12.706, 4.303, 3.182)[freedom]
    return _Z + 2.37227 / freedom + 2.82250 / freedom**2 + 2.55585 / freedom**3 + 1.58953 / freedom**4
