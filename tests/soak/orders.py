"""Checks that random nestings of asyncio's and anyio's groups give one digest on a disturbed heap, and replay.

    python orders.py [PROGRAMS] [--heaps N] [--write FILE] [--compare FILE]

`--write` stores every program's digests. With `--compare`, run on another version of the library, a program that had
one digest must have kept it. Write with many heaps, or a rare second order will be missed.
"""

import argparse
import json
import sys
import warnings
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from support import orders

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("programs", type=int, nargs="?", default=5000)
    parser.add_argument("--heaps", type=int, default=4)
    parser.add_argument("--write", type=Path)
    parser.add_argument("--compare", type=Path)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # a task may be cancelled before it starts

    before = json.loads(options.compare.read_text()) if options.compare else []
    covered, found, faults = Counter(), [], {"several digests": [], "no replay": [], "another digest than before": []}
    for seed in range(options.programs):
        digests, replays, status = orders.check(seed, options.heaps)
        found.append(sorted(digests))
        covered.update([*orders.kinds_in(orders.program(seed)), f"ended {status}"])
        if len(digests) > 1:
            faults["several digests"].append(seed)
        if not replays:
            faults["no replay"].append(seed)
        if seed < len(before) and len(before[seed]) == 1:
            covered["had one digest before"] += 1
            if before[seed] != found[-1]:
                faults["another digest than before"].append(seed)

    if options.write:
        options.write.write_text(json.dumps(found))
    print(f"{options.programs} programs on {options.heaps} heaps:", ", ".join(f"{n} {it}" for it, n in covered.items()))
    for fault, seeds in faults.items():
        print(f"{len(seeds):>5}  {fault}", seeds[:20] or "")
    sys.exit(any(faults.values()))
