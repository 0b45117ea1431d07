"""Checks that random values cross an effect's boundary whole: python tests/soak/values.py [CASES] [FIRST_SEED]"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from support.values import Case, faults


def main(cases=5000, first=0):
    covered, failed = Counter(), 0
    for seed in range(first, first + cases):
        case = Case(seed)
        covered.update(case.covers)
        with tempfile.TemporaryDirectory() as folder:
            found = faults(case, Path(folder))
        failed += bool(found)
        if found and failed <= 20:
            print(f"Seed {seed}: {found[0]}", *([case.source] if cases == 1 else []), sep="\n")
    print("Covered:", ", ".join(f"{name} {count}" for name, count in sorted(covered.items())))
    print(f"{failed} of {cases} cases had a fault.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
