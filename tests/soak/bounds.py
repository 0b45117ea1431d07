"""Tools and typed answers against Pydantic, on generated annotations.

    python tests/soak/bounds.py [CASES] [--released PYTHON]

With the Python of an earlier release, it also checks that types with no constraint are shown to a model as there.
"""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from support.bounds import faults, shown


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="?", type=int, default=5000)
    parser.add_argument("--released", metavar="PYTHON")
    parser.add_argument("--show", action="store_true", help="only print what --released compares")
    options = parser.parse_args()
    seeds = range(options.cases)
    if options.show:
        print(*map(shown, seeds), sep="\n")
        return 0
    covered = Counter()
    found = [f"Seed {seed}: {fault}" for seed in seeds for fault in faults(seed, covered)]
    if options.released:
        command = [options.released, __file__, str(options.cases), "--show"]
        before = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
        pairs = zip(seeds, before, map(shown, seeds), strict=True)
        found += [f"Seed {seed} was shown as\n{old}\nand is now\n{new}" for seed, old, new in pairs if old != new]
        covered["compared with the release"] = len(before)
    print(f"{options.cases} annotations:", ", ".join(f"{count} {what}" for what, count in sorted(covered.items())))
    print(*(it[:2000] for it in found[:10]), f"{len(found)} faults", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
