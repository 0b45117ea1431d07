"""The distance rule, and the carriers that walk down its field."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from math import inf

from attrs import field, frozen

from ...actors import Ask, on
from ...runtime import CallboardError
from .._stored import record_path, stored
from ._cell import CellTick, Changed, GridCell
from ._grid import Grid, GridState, check_map
from ._map import XY, GridMap, MapError


def distance_rule(value: float, neighbours: tuple[float, ...]) -> float:
    return 0 if value == 0 else 1 + min(neighbours)


@stored
@frozen
class WhichWay(Ask[int | None]):
    """A carrier asks for the side that leads downhill. There is none at the station, or in a cut-off cell."""


_changed = lru_cache(64)(Changed)  # cells at one distance send equal messages, so these are shared


@stored
class DistanceCell(GridCell):
    __slots__ = ()

    def hear(self, message: Changed) -> None:
        if message.value + 1 < self.next:
            super().hear(message)
        else:  # no shorter than the distance that it has, so its next value stands
            self.around[message.side] = message.value

    def tick(self, message: CellTick) -> None:
        """Takes the best distance that it has heard of, and tells only the neighbours that are further away.

        The others ask for it, if they ever lose their own.
        """
        self.due = inf
        self.show(value := self.next)
        for side, neighbour in enumerate(self.neighbours):
            if neighbour is not None and self.around[side] > value:
                neighbour.tell(_changed(side ^ 1, value))

    def is_stale(self) -> bool:
        """A distance with no lower neighbour is withdrawn, not raised.

        If raised, cells that depend on each other would count upwards for ever.
        The withdrawals spread before the next tick, so every distance left is that of a real walk.
        """
        return bool(0 < self.value < inf and min(self.around) >= self.value)

    @on
    def which_way(self, message: WhichWay) -> int | None:
        lowest = min(self.around)
        return self.around.index(lowest) if lowest < self.value else None


@stored
@frozen
class GridPath:
    """A carrier's walk, from its start to the station. `cells` and `moves` are None if it is cut off."""

    name: str
    start: XY
    cells: tuple[XY, ...] | None = field(repr=False)

    @property
    def moves(self) -> int | None:
        return None if self.cells is None else len(self.cells) - 1


class DistanceGrid(Grid[float]):
    """A grid in which the station is 0, and every other cell is 1 plus its smallest neighbour, or `math.inf`.

    The station is 0 from tick 0, and all cells change together. With `neighbours=8` a diagonal step costs 1, may pass
    between the corners of two walls, and comes last in a tie.

    After `change_walls`, only the cells whose distance is affected change. A cell that loses its last lower neighbour
    withdraws its value, so that cells which are cut off do not count upwards for ever. The rule then fills in what can
    still be reached. A wall cannot go on the station or on an item.
    """

    _cell_class = DistanceCell

    def __init__(self, map: GridMap, *, neighbours: int = 4) -> None:
        station = self._station = check_map(map).check_station()
        super().__init__(map, distance_rule, start={station: 0}, blank=inf, neighbours=neighbours)

    def _begin(self) -> None:
        super()._begin()
        self._paths: list[GridPath] = []

    async def settle(
        self, *, max_ticks: int | None = None, on_tick: Callable[[int, int], object] | None = None
    ) -> GridState[float]:
        """As `Grid.settle`. This rule always settles, so there is no limit unless you give one."""
        return await super().settle(max_ticks=max_ticks, on_tick=on_tick)

    async def path(self, start: str | XY) -> GridPath:
        """Walks downhill from an item or a place, asking each cell the way. Ties go right, left, down, up."""
        if isinstance(start, str):
            if start not in self._map.items:
                raise MapError(f"The map has no item {start!r}; it has {', '.join(self._map.items) or 'none'}.")
            name, start = start, self._map.items[start]
        else:
            self._map.check(start, "the start")
            name = f"{start[0]},{start[1]}"
        if not self._settled():
            raise CallboardError("The grid has not settled, so it has no paths yet. First await grid.settle().")
        walk = [start]
        while (side := await self._cells[walk[-1]].ask(WhichWay())) is not None:
            (x, y), (dx, dy) = walk[-1], self._sides[side]
            walk.append((x + dx, y + dy))
        path = GridPath(name, start, tuple(walk) if walk[-1] == self._station else None)
        record_path(name, path.cells)
        self._paths.append(path)
        return path

    def verify(self) -> bool:
        """Whether breadth-first search agrees with every value, and every path since the walls last changed."""
        distances = _search(self._map, self._station, self._sides)
        return (
            self._settled()
            and self._values() == distances
            and all(_is_shortest(path.start, path.cells, distances, self._sides) for path in self._paths)
        )


def _search(map: GridMap, station: XY, steps: Sequence[XY]) -> dict[XY, float]:
    """Breadth-first search, which checks the cells' answer and has no part in finding it."""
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


def _is_shortest(start: XY, cells: Sequence[XY] | None, distances: dict[XY, float], steps: Sequence[XY]) -> bool:
    """Whether the cells are a shortest walk from `start` to the station, or None where there is no walk."""
    if cells is None:
        return distances[start] == inf
    return (
        cells[0] == start
        and [distances.get(place) for place in reversed(cells)] == list(range(len(cells)))
        and all((x2 - x1, y2 - y1) in steps for (x1, y1), (x2, y2) in pairwise(cells))
    )
