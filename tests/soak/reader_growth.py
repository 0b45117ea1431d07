"""Checks that the reader's CPU time grows in proportion to hostile input."""

import sys
import time
from contextlib import suppress

from callboard.actors import Choice, Plan, Review, Unreadable, Verdict, read_reply, read_vote

PIECES = [*"{[\"'\\ \n*:#-1,.", '{"', '{"a":', '["a"', "{} ", '{"name": "a"} ', '{"name" 1} ', "<think>", "</think>"]
PIECES += [
    "billing ",
    "not ",
    "```",
    "\u0301\u0316",
    "1. a\n",
    "Vote: billing\n",
    "approve\n",
    "a\nrevise\n",
    "score: ",
]
PIECES += [
    "billing\n",
    "Route: billing\n",
    ", ",
    "\t\n",
    "[ ",
    "[1",
    "no problem, ",
    "no a, but here is. ",
    "no, billing\n",
]
OPTIONS = ("billing", "billing eu")


def cost(text):
    start = time.process_time()
    for expects in (Choice, Verdict, Review, Plan, list[int], int):
        with suppress(Unreadable):
            read_reply(text, expects, OPTIONS)
    read_vote(text, OPTIONS)
    return time.process_time() - start


def main():
    cost("")
    worst = 0.0
    for piece in PIECES:
        small, large = (cost("x " + piece * (size // len(piece)) + " x") for size in (4_000, 32_000))
        growth = large / max(small, 0.002)
        worst = max(worst, growth)
        print(f"{piece!a:<22} {large:6.3f} s  x{growth:.1f}")
    print(f"Eight times the text took at most {worst:.1f} times as long; a quadratic reader would take 64.")
    return worst > 24


if __name__ == "__main__":
    sys.exit(main())
