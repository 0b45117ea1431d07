"""Runs `callboard grid` on every public map, checks its ticks and moves, and prints its time and memory.

Then runs the R-pentomino to its end, on a board that its gliders do not reach the edge of.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.grids import DATA, alive, board, known_populations, public_maps, read_rle

from callboard.runtime import simulate


def run(arguments):
    command = [sys.executable, "-m", "callboard.cli", "grid", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return json.loads(output), usage.ru_utime + usage.ru_stime, megabytes


async def populations(places, ticks):
    grid, found = board(places, margin=270), {}
    for tick in ticks:
        found[tick] = len(alive(await grid.advance(tick - max(found, default=0))))
    return found


def r_pentomino_is_right():
    places, comment = read_rle("r-pentomino")
    known = known_populations(comment)
    found = simulate(populations, places, sorted(known), max_steps=None, record="digest").result
    print(f"R-pentomino, population by tick: {found}  {'ok' if found == known else f'WRONG: expected {known}'}")
    return found == known


def main():
    if not DATA.is_dir():
        print(f"Skipped: the public maps are not in {DATA}.")
        return 0
    wrong = 0
    for row in public_maps():
        result, seconds, megabytes = run(row.arguments)
        ticks, moves = result["ticks"], result["paths"][0]["moves"]
        right = (ticks, moves, result["verified"]) == (row.ticks, row.moves, True)
        wrong += not right
        verdict = "ok" if right else f"WRONG: expected {row.ticks} ticks and {row.moves} moves, verified"
        figures = f"{row.free:>7} cells {ticks:>5} ticks {moves:>4} moves {seconds:5.1f} CPU s {megabytes:4.0f} MB"
        print(f"{row.name:<24}{figures}  {verdict}", flush=True)
    wrong += not r_pentomino_is_right()
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
