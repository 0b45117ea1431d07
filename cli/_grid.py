"""`callboard grid`: settles a map, and draws its field and paths."""

import gc
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import NamedTuple

import click

from ..patterns import DistanceGrid, GridMap, GridPath, GridState, MapError
from ..runtime import RecordingError, simulate
from ._grid_drawing import XY, draw
from ._terminal import BadInput, progress, say

_LARGE = 10_000  # cells, from which the wait is long enough to show progress
_LISTED = 60  # paths; as many as a map has letters, and a few more


def _place(text: str) -> XY:
    if match := re.fullmatch(r"\(?\s*(-?[0-9]{1,9})\s*,\s*(-?[0-9]{1,9})\s*\)?", text.strip()):
        return int(match[1]), int(match[2])
    raise click.BadParameter(f"{text!a} is not a place. Give the column and the row, from 0, as in 3,5.")


class _Result(NamedTuple):
    state: GridState[float]
    paths: list[GridPath]
    verified: bool


@click.command()
@click.argument("map_file", metavar="MAP")
@click.option("--station", type=_place, metavar="X,Y", help="Where the station is, in place of the map's P.")
@click.option("--from", "starts", type=_place, metavar="X,Y", multiple=True, help="Also walk from here (repeatable).")
@click.option("--max-ticks", type=click.IntRange(min=1), metavar="N", help="Stop if it has not settled by then.")
@click.option("--record", metavar="FILE", help="Write the run's transcript to this file.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the drawing.")
def grid(
    map_file: str, station: XY | None, starts: tuple[XY, ...], max_ticks: int | None, record: str | None, as_json: bool
) -> None:
    """Settle a map of cell actors, and draw the paths to its station.

    MAP is a Moving AI map, or a drawing: # is a wall, a space or . is floor, P is the station and
    other letters are items. X is the column and Y the row, both from 0.

    The exit code is 0 if the result is verified, 1 if it is not, and 2 for bad input.
    """
    try:
        floor = _read(map_file, station, starts)
        if record is not None and os.path.exists(record) and os.path.samefile(record, map_file):
            raise BadInput(f"--record would overwrite the map {map_file}. Give another file.")
        result = _run(floor, starts, max_ticks, record)
    except (MapError, RecordingError) as error:
        raise BadInput(error) from None
    say(_as_json(floor, result) if as_json else _as_text(floor, result))
    if not result.state.settled:
        say(f"Stopped at --max-ticks {max_ticks}, before the grid had settled. Raise it, or leave it out.", err=True)
    if not result.verified:
        raise SystemExit(1)


def _read(map_file: str, station: XY | None, starts: tuple[XY, ...]) -> GridMap:
    """Finds all that is wrong with the input before the run, which would replace an earlier recording."""
    floor = GridMap.read(map_file)
    if station is not None:
        floor = floor.with_station(station)
    floor.check_station()
    for start in starts:
        floor.check(start, "the start")
    return floor


def _run(floor: GridMap, starts: tuple[XY, ...], max_ticks: int | None, record: str | None) -> _Result:
    carriers: list[str | XY] = [*floor.items, *starts]
    results: list[_Result] = []  # a run's result is recorded, and the transcript has every value already

    async def main() -> None:
        cells = DistanceGrid(floor)
        state = await cells.settle(max_ticks=max_ticks, on_tick=lambda ticks, changes: advance(changes))
        paths = [await cells.path(start) for start in carriers] if state.settled else []
        results.append(_Result(state, paths, cells.verify()))

    count = sum(row.count(".") for row in floor.rows)
    # "./" keeps a file called "memory" or "digest" from being taken for that mode.
    keep = "digest" if record is None else os.path.join(".", record)
    with progress("Cells reached", count, show=count >= _LARGE) as advance, _no_collection():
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


def _as_json(floor: GridMap, result: _Result) -> str:
    state = result.state
    paths = [{"name": path.name, "moves": path.moves, "cells": path.cells} for path in result.paths]
    return json.dumps(
        {"ticks": state.ticks, "settled": state.settled, "verified": result.verified}
        | {"width": floor.width, "height": floor.height, "station": floor.station, "paths": paths}
    )


def _as_text(floor: GridMap, result: _Result) -> str:
    state, paths = result.state, result.paths
    lines = [draw(floor, state.values, paths), ""]
    if not state.settled:
        return "\n".join([*lines, f"Not settled after {_count(state.ticks, 'tick')}."])
    cut_off = sum(value == inf for value in state.values.values())
    cells = _count(len(state.values), "cell") + (f", {cut_off:,} cut off" if cut_off else "")
    lines.append(f"Stable after {_count(state.ticks, 'tick')} ({cells}).")
    for path in paths[:_LISTED]:
        outcome = "is cut off: no path" if path.moves is None else f"takes {_count(path.moves, 'move')}"
        lines.append(f"{path.name} {outcome}.")
    if len(paths) > _LISTED:
        lines.append(f"And {len(paths) - _LISTED:,} more, which --json lists.")
    lines.append(
        "Verified against breadth-first search."
        if result.verified
        else "NOT verified: breadth-first search disagrees. That is a bug in Callboard."
    )
    return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
