"""Builds a grid of cell actors, and watches it from the outside."""

from asyncio import sleep
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from attrs import field, frozen

from ...actors import Ref, spawn
from ...runtime import CallboardError, now
from ...runtime._core import check_count
from .._stored import flag, record_grid, stored
from ._cell import SIDES, Begin, Display, GridCell, SetWall
from ._map import XY, GridMap

V = TypeVar("V")

MAX_TICKS = 10_000


@stored
@frozen
class GridState(Generic[V]):
    """The free cells' values, `ticks` after the start or the last change of walls.

    `settled` says that the last of those ticks changed nothing.
    """

    ticks: int
    settled: bool
    values: dict[XY, V] = field(repr=False)


class Grid(Generic[V]):
    """Spawns an actor for each free cell of a map. They run from then on, one tick a second, with no controller.

    `rule(value, neighbours)` gives a cell's next value. The neighbours come right, left, down,
    up, and then the diagonals. Walls, the outside and the cells that `start` leaves out are `blank`.

    The diagonals come down-right, up-left, down-left, up-right. The rule must be pure: a cell calls it each time that
    it hears from a neighbour, and only the last answer before a tick counts. Cells run whenever the clock does, whether
    or not anyone waits for them.

    A large grid needs a higher `max_steps` than `simulate`'s 2,000,000. Distances take about three steps a cell, and
    Life up to nine for each change. `record="digest"` or `record=PATH` keeps the events out of memory.

    It records these events:

    - `grid`, at the start and when walls change: `rule`, `width`, `height`, `rows` and `station`.
    - `cell`, when a value changes: `x`, `y` and `value` (None for infinite). The tick is `int(event.time)`.
    - `path`, when a `DistanceGrid` has walked one: `name` and `cells` (None if it is cut off).
    """

    _cell_class: ClassVar[type[GridCell]] = GridCell

    def __init__(
        self,
        map: GridMap,
        rule: Callable[[V, tuple[V, ...]], V],
        *,
        start: Mapping[XY, V] | None = None,
        blank: Any = 0,
        neighbours: int = 8,
    ) -> None:
        check_map(map)
        if not callable(rule):
            raise TypeError(f"rule must be a function of a cell's value and its neighbours' values, not {rule!r}.")
        if type(neighbours) is not int or neighbours not in (4, 8):
            raise ValueError(f"neighbours must be 4 or 8, not {neighbours!r}.")
        if not isinstance(start := start or {}, Mapping):
            raise TypeError("start must be a dict from places to values, such as dict.fromkeys(places, 1).")
        for place in start:
            map.check(place, "the starting cell")
        self._map, self._rule, self._blank, self._sides = map, rule, blank, SIDES[:neighbours]
        self._display, self._stopped = Display(), False
        self._cells: dict[XY, Ref] = {}
        self._begin()
        self._spawn(map.free())
        for place in sorted(start):
            if start[place] != blank:
                self._cells[place].tell(Begin(start[place]))

    @property
    def map(self) -> GridMap:
        """The map, with the walls as they are now."""
        return self._map

    async def settle(
        self, *, max_ticks: int | None = MAX_TICKS, on_tick: Callable[[int, int], object] | None = None
    ) -> GridState[V]:
        """Waits for a tick that changes nothing. After `max_ticks` it stops the grid, and `settled` is False.

        `on_tick(ticks, changes)` gets the ticks so far, and how many times cells have changed in all.

        The count of ticks includes that last one. A grid that is stopped at `max_ticks` records a `flag`.
        """
        if max_ticks is not None:
            check_count("max_ticks", max_ticks)
        await self._between_ticks()
        while not self._settled():
            if max_ticks is not None and self._ticks() >= max_ticks:
                flag(f"The grid had not settled after max_ticks={max_ticks}, and was stopped.")
                self._stopped = True
                for cell in reversed(self._cells.values()):
                    cell.stop()
                break
            await sleep(1)
            if on_tick is not None:
                on_tick(self._ticks(), self._display.changes)
        return self._state(self._ticks())

    async def advance(self, ticks: int = 1) -> GridState[V]:
        """Lets some ticks pass."""
        check_count("ticks", ticks, 0)
        await self._between_ticks()
        await sleep(ticks)
        return self._state(int(now()) - self._origin)

    async def change_walls(self, *, add: Iterable[XY] = (), remove: Iterable[XY] = ()) -> None:
        """Adds and removes walls between two ticks. Ticks are then counted from 0 again.

        A cell under a new wall keeps its actor. A place that has never been free gets one.
        """
        add, remove = list(add), list(remove)
        await self._between_ticks()
        before, self._map = self._map, self._map.with_walls(add=add, remove=remove)
        changed = sorted({place for place in add + remove if before.is_free(place) != self._map.is_free(place)})
        self._begin()
        self._spawn([place for place in changed if place not in self._cells])
        for place in changed:
            self._cells[place].tell(SetWall(not self._map.is_free(place)))
        await sleep(1e-9)  # the clock moves only when the news has spread

    def _begin(self) -> None:
        self._origin = int(now())
        name = getattr(self._rule, "__name__", type(self._rule).__name__).removesuffix("_rule")
        record_grid(name, self._map)

    def _spawn(self, places: Iterable[XY]) -> None:
        """Gives each new cell its neighbours' addresses, once they all have one and before any mail moves."""
        cells, sides = self._cells, self._sides
        shared = self._rule, self._blank, self._display
        wiring: dict[XY, list[Ref | None]] = {place: [None] * len(sides) for place in places}
        for place, neighbours in wiring.items():
            cells[place] = spawn(self._cell_class, place, neighbours, *shared, name=f"{place[0]},{place[1]}")
        for (x, y), neighbours in wiring.items():
            neighbours[:] = [cells.get((x + dx, y + dy)) for dx, dy in sides]

    async def _between_ticks(self) -> None:
        """Waits until no cell is in the middle of a tick."""
        if self._stopped:
            raise CallboardError("This grid was stopped at max_ticks. Raise that limit, or step it with advance().")
        # Well clear of both ticks, so that what is sent now has arrived before the next.
        phase = now() % 1
        if not 0.25 <= phase <= 0.75:
            await sleep((0.5 - phase) % 1)

    def _quiet_tick(self) -> int:
        return int(max(self._display.last_change, self._origin)) + 1

    def _settled(self) -> bool:
        return not self._stopped and self._quiet_tick() <= now()

    def _ticks(self) -> int:
        return min(self._quiet_tick(), int(now())) - self._origin

    def _values(self) -> dict[XY, V]:
        rows = self._map.rows
        return {place: value for place, value in self._display.values.items() if rows[place[1]][place[0]] == "."}

    def _state(self, ticks: int) -> GridState[V]:
        return GridState(ticks, self._settled(), self._values())


def check_map(map: object) -> GridMap:
    if not isinstance(map, GridMap):
        raise TypeError(f"A grid needs a GridMap, not a {type(map).__name__}. Use GridMap.read or GridMap.parse.")
    return map


def life_rule(value: int, neighbours: Sequence[int]) -> int:
    """Conway's Life, as a rule for a `Grid`.

    1 is alive and 0 is dead. A cell is born with three live neighbours, and survives with two or three.
    """
    alive = sum(neighbours)
    return 1 if alive == 3 or (alive == 2 and value) else 0
