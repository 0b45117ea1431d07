"""Maps and Life patterns for the grid's tests, and the figures that the public ones must give."""

import re
from pathlib import Path
from typing import NamedTuple

from callboard.patterns import Grid, GridMap, life_rule

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
SMALL = 10_000  # free cells; larger maps are left to `make large-maps`

WAREHOUSE = """\
#######
# D   #
# ### #
#A#C# #
# # #B#
#  P  #
#######
"""


class PublicMap(NamedTuple):
    name: str
    free: int
    cut_off: int
    start: str
    goal: str
    moves: int
    ticks: int

    @property
    def arguments(self):
        return [str(DATA / "movingai" / f"{self.name}.map"), "--station", self.goal, "--from", self.start]


def public_maps():
    """The rows of the table in SOURCES.md."""
    if not DATA.is_dir():
        return []
    row = r"\| (\S+) \| ([\d,]+)(?: \((\d+) cut off\))? \| \((\S+)\) to \((\S+)\) \| ([\d,]+) \| ([\d,]+) \|"
    found = re.findall(row, (DATA / "SOURCES.md").read_text(encoding="utf-8"))
    assert found, "SOURCES.md has no table of maps"
    return [
        PublicMap(name, _number(free), _number(cut_off), start, goal, _number(moves), _number(ticks))
        for name, free, cut_off, start, goal, moves, ticks in found
    ]


def _number(text):
    return int(text.replace(",", "") or 0)


def cells(drawing):
    return {(x, y) for y, row in enumerate(drawing.split()) for x, mark in enumerate(row) if mark == "o"}


def moved(places, dx, dy):
    return {(x + dx, y + dy) for x, y in places}


def alive(state):
    return {place for place, value in state.values.items() if value}


def board(places, margin):
    places = moved(places, margin, margin)
    floor = GridMap.empty(max(x for x, _ in places) + margin + 1, max(y for _, y in places) + margin + 1)
    return Grid(floor, life_rule, start=dict.fromkeys(places, 1))


def read_rle(name):
    """A public pattern's cells, and the comment that gives its figures."""
    _, comment, _, *body = (DATA / "life" / f"{name}.rle").read_text(encoding="utf-8").splitlines()
    spelled = re.sub(r"(\d+)(.)", lambda match: match[2] * int(match[1]), "".join(body))
    return cells(spelled.replace("$", "b ")), comment


def known_populations(comment):
    return {int(tick): int(count) for count, tick in re.findall(r"(\d+) at (?:gen )?(\d+)", comment)}
