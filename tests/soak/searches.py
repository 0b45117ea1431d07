"""Compares the exhaustive search with the unreduced one on generated programs, and that with a model of the rules.

Arguments: how many programs to compare to completion (5,000), and the first seed.
"""

import sys
from collections import Counter
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import rules
from support.searches import FEATURES, SIMPLE, compare, features_used, generate, search

RUNS = 120  # a program that the unreduced search cannot finish in so many is passed over


def against_unreduced(programs, first):
    tally, used, faults = Counter(), Counter(), 0
    for seed in count(first):
        if tally["compared"] == programs:
            break
        program = generate(seed)
        if (result := compare(program, RUNS)) is None:
            tally["passed over"] += 1
            continue
        problem, whole, reduced = result
        if problem:
            faults += 1
            print(f"Seed {seed}: {problem}\n  {program}", flush=True)
        if whole.complete:
            tally.update({"compared": 1, "unreduced runs": whole.runs, "exhaustive runs": reduced.runs})
            used.update(features_used(program))
        else:
            tally["with a failing run"] += 1
    print(*(f"{name}: {number:,}" for name, number in tally.items()), sep="; ")
    print("Programs with", ", ".join(f"{feature}: {used[feature]:,}" for feature in FEATURES))
    return faults


def against_the_rules(programs, first):
    compared = faults = 0
    for seed in count(first):
        if compared == programs:
            break
        program = generate(seed, SIMPLE)
        found, report = search(program, "unreduced", RUNS)
        compared += report.complete
        if report.failure or (report.complete and set(found) != rules.outcomes(program)):
            faults += 1
            print(f"Simple seed {seed}: the unreduced search and the model differ.\n  {program}", flush=True)
    print(f"Simple programs compared with the model: {compared:,}")
    return faults


def main(programs=5000, first=0):
    faults = against_unreduced(programs, first) + against_the_rules(programs // 5, first)
    print(f"Faults: {faults}")
    return faults > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
