"""The work of `grid`: reads a map, settles it, and words the result."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import Any, NamedTuple

from ..patterns import DistanceGrid, GridMap, GridPath, GridState
from ..runtime import simulate
from ._grid_drawing import XY, draw
from ._outputs import as_path
from ._terminal import count, progress

_LARGE = 10_000  # cells, from which the wait is long enough to show progress
_LISTED = 60  # paths; as many as a map has letters, and a few more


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


def settle(floor: GridMap, starts: tuple[XY, ...], max_ticks: int | None, record: str | None) -> Settled:
    carriers: list[str | XY] = [*floor.items, *starts]
    results: list[Settled] = []  # a run's result is recorded, and the transcript has every value already

    async def main() -> None:
        cells = DistanceGrid(floor)
        state = await cells.settle(max_ticks=max_ticks, on_tick=lambda ticks, changes: advance(changes))
        paths = [await cells.path(start) for start in carriers] if state.settled else []
        results.append(Settled(state, paths, cells.verify()))

    free = sum(row.count(".") for row in floor.rows)
    keep = "digest" if record is None else as_path(record)
    with progress("Cells reached", free, show=free >= _LARGE) as advance, _no_collection():
        # The rule always settles, and the map's size is limited, so the steps need no limit.
        simulate(main, max_steps=None, record=keep)
    return results[0]


@contextmanager
def _no_collection() -> Iterator[None]:
    """The actors live to the end, so the collector would walk them again and again and free nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def as_data(floor: GridMap, result: Settled) -> dict[str, Any]:
    state = result.state
    paths = [{"name": path.name, "moves": path.moves, "cells": path.cells} for path in result.paths]
    ending = {"ticks": state.ticks, "settled": state.settled, "verified": result.verified}
    return {**ending, "width": floor.width, "height": floor.height, "station": floor.station, "paths": paths}


def as_text(floor: GridMap, result: Settled) -> str:
    state, paths = result.state, result.paths
    lines = [draw(floor, state.values, paths), ""]
    if not state.settled:
        return "\n".join([*lines, f"Not settled after {count(state.ticks, 'tick')}."])
    cut_off = sum(value == inf for value in state.values.values())
    cells = count(len(state.values), "cell") + (f", {cut_off:,} cut off" if cut_off else "")
    lines.append(f"Stable after {count(state.ticks, 'tick')} ({cells}).")
    for path in paths[:_LISTED]:
        outcome = "is cut off: no path" if path.moves is None else f"takes {count(path.moves, 'move')}"
        lines.append(f"{path.name} {outcome}.")
    if len(paths) > _LISTED:
        lines.append(f"And {len(paths) - _LISTED:,} more, which --json lists.")
    lines.append(
        "Verified against breadth-first search."
        if result.verified
        else "NOT verified: breadth-first search disagrees. That is a bug in Callboard."
    )
    return "\n".join(lines)
