"""Explores every pattern with every fault, alone and in a guarded chat.

Arguments: the runs for each pattern (10,000), and a seed.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.chats import explore_chat
from support.explored import KINDS, SETTINGS, explore_pattern


def soak(kind, runs, seed):
    reports = {it: explore_pattern(kind, it, runs=runs // len(SETTINGS), seed=seed, check=False) for it in SETTINGS}
    reports["chat"] = explore_chat(kind, runs=runs // len(SETTINGS), seed=seed, check=False)
    failures = [f"{setting}: {report}" for setting, report in reports.items() if report.failure]
    return sum(report.runs for report in reports.values()), failures


def main(runs=10_000, seed=0):
    failed = False
    with ProcessPoolExecutor() as pool:
        for kind, job in [(kind, pool.submit(soak, kind, runs, seed)) for kind in KINDS]:
            made, failures = job.result()
            print(f"{kind}: {made:,} runs, {len(failures)} failures", *failures, sep="\n", flush=True)
            failed |= bool(failures)
    return failed


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
