"""Breadth-first search, which checks the cells' answer and has no part in finding it."""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from math import inf

from ._map import GridMap
from ._map_text import XY


def search(map: GridMap, station: XY, steps: Sequence[XY]) -> dict[XY, float]:
    distances = dict.fromkeys(map.free(), inf)
    distances[station] = 0
    frontier = deque([station])
    while frontier:
        x, y = place = frontier.popleft()
        for dx, dy in steps:
            if distances.get(near := (x + dx, y + dy)) == inf:
                distances[near] = distances[place] + 1
                frontier.append(near)
    return distances


def is_shortest(start: XY, cells: Sequence[XY] | None, distances: dict[XY, float], steps: Sequence[XY]) -> bool:
    """Whether the cells are a shortest walk from `start` to the station, or None where there is no walk."""
    if cells is None:
        return distances[start] == inf
    return (
        cells[0] == start
        and [distances.get(place) for place in reversed(cells)] == list(range(len(cells)))
        and all((x2 - x1, y2 - y1) in steps for (x1, y1), (x2, y2) in pairwise(cells))
    )
