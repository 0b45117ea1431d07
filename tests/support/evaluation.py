"""Made-up scores whose true mean is known, to try the interval and the comparison on."""

from math import comb

from callboard.cli._batch._comparison import trend
from callboard.cli._batch._statistics import GainTally, interval_of


def chance(random, score, related):
    """One row's chance to pass. `related` is the correlation of two of its trials."""
    if related in (0, 1):
        return float(random.random() < score) if related else score
    return random.betavariate(score * (1 / related - 1), (1 - score) * (1 / related - 1))


def passed(random, chance, trials):
    return [float(random.random() < chance) for _ in range(trials)]


def marks(random, chance, trials):
    """Out of four, as shares."""
    weights = [comb(4, mark) * chance**mark * (1 - chance) ** (4 - mark) for mark in range(5)]
    return random.choices((0, 0.25, 0.5, 0.75, 1), weights, k=trials)


def stars(random, chance, trials):
    return [1 + 4 * mark for mark in marks(random, chance, trials)]


def close(random, chance, trials):
    """Within a narrow band, as similarities are."""
    return [0.7 + chance / 10 + random.gauss(0, 0.02) for _ in range(trials)]


def coverage(random, rows, trials, score, related, batches, scale=passed):
    truth = {stars: 1 + 4 * score, close: 0.7 + score / 10}.get(scale, score)
    covered = 0
    for _ in range(batches):
        interval = interval_of(scale(random, chance(random, score, related), trials) for _ in range(rows))
        covered += interval is not None and interval[0] <= truth <= interval[1]
    return covered / batches


def verdicts(random, rows, trials, score, related, drop, batches):
    """The share of each. The second batch's score is lower by `drop`, and `trials` has the number for each batch."""
    found = dict.fromkeys(("better", "worse", "noise"), 0)
    for _ in range(batches):
        gains = GainTally()
        for own in (chance(random, score, related) for _ in range(rows)):
            old, new = passed(random, own, trials[0]), passed(random, own * (1 - drop / score), trials[1])
            gains.add(sum(new) / len(new) - sum(old) / len(old))
        found[trend(gains.interval(1))] += 1
    return {verdict: count / batches for verdict, count in found.items()}
