"""The work of `grid`: reads a map, and settles it."""

from collections.abc import Callable
from typing import NamedTuple

from ...patterns import DistanceGrid, GridMap, GridPath, GridState
from ...runtime import simulate
from ._recordings import path_or

XY = tuple[int, int]


class Settled(NamedTuple):
    state: GridState[float]
    paths: list[GridPath]
    verified: bool


def read_map(map_file: str, station: XY | None, starts: tuple[XY, ...]) -> GridMap:
    """Finds all that is wrong with the input before the run, which would replace an earlier recording."""
    floor = GridMap.read(map_file)
    if station is not None:
        floor = floor.with_station(station)
    floor.check_station()
    for start in starts:
        floor.check(start, "the start")
    return floor


def settle(
    floor: GridMap, starts: tuple[XY, ...], max_ticks: int | None, record: str | None, advance: Callable[[int], object]
) -> Settled:
    carriers: list[str | XY] = [*floor.items, *starts]
    results: list[Settled] = []  # a run's result is recorded, and the transcript has every value already

    async def main() -> None:
        cells = DistanceGrid(floor)
        state = await cells.settle(max_ticks=max_ticks, on_tick=lambda ticks, changes: advance(changes))
        paths = [await cells.path(start) for start in carriers] if state.settled else []
        results.append(Settled(state, paths, cells.verify()))

    # The rule always settles, and the map's size is limited, so the steps need no limit.
    simulate(main, max_steps=None, record=path_or(record, "digest"))
    return results[0]
