"""Stops, edits and resumes random programs: `deploys.py [CASES [FIRST_SEED]]`. Runs that end first do not count."""

import sys
import tempfile
import warnings
from collections import Counter
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.deploys import soak

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The run has not come to")  # an answer to a question that was dropped
    cases, first = int([*sys.argv[1:], 20_000][0]), int([*sys.argv[2:], 0][0])
    fates, faults, seeds = Counter(), {}, count(first)
    while (left := cases - len(faults) - fates.total() + fates["ended first"]) > 0:
        with tempfile.TemporaryDirectory() as folder:
            more, found = soak(Path(folder), [next(seeds) for _ in range(min(left, 500))])
        fates, faults = fates + more, faults | found
        for seed, fault in found.items():
            print(f"seed {seed}: {fault[:700]}", flush=True)
    print(f"{cases} deploys, {len(faults)} faults: {dict(fates)}")
    sys.exit(bool(faults))
