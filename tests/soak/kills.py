"""Kills a nested team with SIGKILL at 200 random moments, and checks that each run still ends right."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from support.crashes import soak

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for what, count in soak(folder, kills=200, seed=int(sys.argv[1]) if sys.argv[1:] else 0).items():
            print(f"{count:>5}  {what}")
