"""Scores at full size: python evaluation.py [PART...] [--tau FILE]

coverage  how often the 95% interval holds the true score, and where that is not 93% to 97% of the time
grades    the same for scores that are not just 0 or 1
compare   how often `compare` calls an unchanged team worse, and how often one that is worse
tau       with τ-bench's results of gpt-4o on the airline tasks, `batch --trials 4` gives the published pass^k
"""

import argparse
import contextlib
import gzip
import json
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from random import Random
from statistics import fmean

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import evaluation as made_up
from support.command import COMMAND, write

BATCHES = 4000  # for each case, so that a coverage of 95% is measured to within 0.7 points
CHECKS = "def reward(answer, row, trial):\n    return row['rewards'][trial - 1]\n"


def coverage(given):
    for rows in (5, 10, 20, 50, 200):
        _measure(made_up.passed, rows, (2, 4, 8))


def grades(given):
    for scale, rows in product((made_up.marks, made_up.close, made_up.stars), (20, 50)):
        _measure(scale, rows, (4,))


def _measure(scale, rows, trials):
    scores = 0.1, 0.3, 0.5, 0.7, 0.9
    cases = [*product([1], scores, [0]), *product(trials, scores, (0, 0.3, 0.7))]
    found = {it: made_up.coverage(Random(f"{rows}{it}"), rows, *it, BATCHES, scale) for it in cases}
    outside = {case: share for case, share in found.items() if not 0.93 <= share <= 0.97}
    low, high, mean = min(found.values()), max(found.values()), fmean(found.values())
    print(f"{scale.__name__}, {rows} rows: {low:.1%} to {high:.1%}, {mean:.1%} on average")
    print(f"  {len(outside)} of {len(found)} are outside (trials, score, correlation): {outside}", flush=True)
    assert rows < 50 or 0.93 <= mean <= 0.97  # with fewer rows it falls short, as the manual says


def compare(given):
    for rows, trials in product((10, 50, 200), ((1, 1), (4, 4), (1, 4), (4, 1))):
        cases = product((0.5, 0.9), (0, 0.5))
        alarms = [made_up.verdicts(Random(f"{rows}{it}"), rows, trials, *it, 0, BATCHES)["worse"] for it in cases]
        found = [
            made_up.verdicts(Random(rows), rows, trials, 0.7, 0.5, it, BATCHES)["worse"] for it in (0.05, 0.1, 0.2)
        ]
        power = ", ".join(f"{share:.0%}" for share in found)
        print(f"{rows} rows, trials {trials}: false alarms {min(alarms):.1%} to {max(alarms):.1%}")
        print(f"  a fall from 0.7 by 0.05, 0.1 and 0.2 is found {power} of the time", flush=True)
        assert max(alarms) < 0.06


def tau(given):
    if given.tau is None:
        return print("Left out: give --tau FILE.")
    data, rewards = given.tau.read_bytes(), {}
    for run in sorted(
        json.loads(gzip.decompress(data) if given.tau.suffix == ".gz" else data), key=lambda it: it["trial"]
    ):
        rewards.setdefault(run["task_id"], []).append(run["reward"])
    rows = "".join(json.dumps({"request": f"Task {task}", "rewards": it}) + "\n" for task, it in rewards.items())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write({"tasks.jsonl": rows, "desk.py": "team = lambda request: request\n", "checks.py": CHECKS})
        words = "batch", "desk:team", "tasks.jsonl", "--out", "out", "--trials", "4", "--score", "checks:reward"
        subprocess.run([*COMMAND, *words], check=True)
        report = json.loads(subprocess.run([*COMMAND, *words, "--json"], check=True, capture_output=True).stdout)
    assert [f"{share:.3f}" for share in report["pass_k"]] == ["0.420", "0.273", "0.220", "0.200"]


PARTS = {part.__name__: part for part in (tau, coverage, grades, compare)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--tau", type=Path, metavar="FILE", help="gpt-4o-airline.json, which may be gzipped")
    given = parser.parse_args()
    for name in given.parts or PARTS:
        print(f"== {name}", flush=True)
        PARTS.get(name, lambda given: parser.error(f"The parts: {', '.join(PARTS)}."))(given)
