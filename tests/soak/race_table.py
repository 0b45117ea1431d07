"""Prints the manual's table of runs needed to find each race, and fails if the default strategy falls short."""

import sys
from pathlib import Path
from statistics import median_high

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.races import RACES, race

from callboard.runtime import explore, simulate

SEEDS, RUNS = range(20), 1000
COLUMNS = {
    "uniform": ("uniform", False),
    "pct": ("pct", False),
    "pos": ("pos", False),
    "mix": ("mix", False),
    "mix, with bystanders": ("mix", True),
}


def cell(name, strategy, busy):
    options = {"runs": RUNS, "strategy": strategy, "faults": RACES[name].faults, "check": False}
    reports = [explore(race, name, False, busy, seed=seed, **options) for seed in SEEDS]
    failures = [report.failure for report in reports if report.failure]
    for failure in failures:
        assert (
            simulate(race, name, False, busy, schedule=failure.schedule, check=False).transcript == failure.transcript
        )
    if strategy == "mix":
        assert len(failures) == len(SEEDS), f"{name} was missed"
        assert max(len(failure.departures) for failure in failures) <= RACES[name].depth + 1, f"{name} did not shrink"
        assert explore(race, name, True, busy, **options).failure is None, f"the twin of {name} was accused"
    if len(failures) < len(SEEDS):
        return f"missed on {len(SEEDS) - len(failures)} seeds"
    runs = [report.runs for report in reports]
    return f"{median_high(runs)} / {max(runs)}"


if __name__ == "__main__":
    print(f"| Race | {' | '.join(COLUMNS)} |\n|{'---|' * (len(COLUMNS) + 1)}")
    for name in RACES:
        print(f"| {name} | {' | '.join(cell(name, *column) for column in COLUMNS.values())} |", flush=True)
