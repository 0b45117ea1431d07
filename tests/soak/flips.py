"""Flips bits of a journal, one at a time, and checks that no resume pays twice: python tests/soak/flips.py CASES"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from support.flips import try_flips

KINDS = {
    "indexes": {"indexes_only": True},
    "indexes of several pages": {"indexes_only": True, "others": 50},
    "the whole file": {},
}

if __name__ == "__main__":
    cases, faulty = int(sys.argv[1]) if sys.argv[1:] else 9000, False
    for name, options in KINDS.items():
        with tempfile.TemporaryDirectory() as folder:
            verdicts = try_flips(folder, cases // len(KINDS), **options)
        print(f"{name}: {dict(verdicts)}", flush=True)
        faulty = faulty or any(it.startswith("FAULT") for it in verdicts)
    sys.exit(faulty)
