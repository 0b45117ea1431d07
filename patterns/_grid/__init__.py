"""The cellular automaton: a map, an actor for each free cell, and rules."""

from ._distance import DistanceGrid, GridPath
from ._grid import Grid, GridState
from ._life import life_rule
from ._map import GridMap
from ._map_text import MapError

__all__ = ["DistanceGrid", "Grid", "GridMap", "GridPath", "GridState", "MapError", "life_rule"]
