"""A settled grid as data or as plain text, whose drawing is scaled down if it would flood the terminal."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import ceil, inf
from typing import Any

from ...patterns import GridMap, GridPath
from .._teams._grid import XY, Settled
from .._text import count

_LISTED = 60  # paths; as many as a map has letters, and a few more
_MAX_ROWS = 40
_ARROWS = {(1, 0): ">", (-1, 0): "<", (0, 1): "v", (0, -1): "^"}


def as_data(floor: GridMap, result: Settled) -> dict[str, Any]:
    state = result.state
    paths = [{"name": path.name, "moves": path.moves, "cells": path.cells} for path in result.paths]
    ending = {"ticks": state.ticks, "settled": state.settled, "verified": result.verified}
    return {**ending, "width": floor.width, "height": floor.height, "station": floor.station, "paths": paths}


def as_text(floor: GridMap, result: Settled) -> str:
    state, paths = result.state, result.paths
    lines = [_draw(floor, state.values, paths), ""]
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


def _draw(floor: GridMap, values: Mapping[XY, float], paths: Sequence[GridPath]) -> str:
    columns = max(shutil.get_terminal_size((100, 24)).columns, 20)
    farthest = int(max((value for value in values.values() if value != inf), default=0))
    marks, digits = _marks(floor, paths), len(str(farthest))
    if floor.width * (digits + 1) > columns or floor.height > _MAX_ROWS:
        return "\n".join(_overview(floor, values, marks, farthest, columns))
    return "\n".join([*_field(floor, values, digits), *(_paths(floor, marks) if paths else ())])


def _marks(floor: GridMap, paths: Sequence[GridPath]) -> dict[XY, str]:
    marks = {a: _ARROWS[b[0] - a[0], b[1] - a[1]] for path in paths for a, b in pairwise(path.cells or ())}
    marks |= {path.start: path.name[0] if path.name in floor.items else "@" for path in paths}
    if floor.station is not None:
        marks[floor.station] = "P"
    return marks


def _field(floor: GridMap, values: Mapping[XY, float], digits: int) -> Iterator[str]:
    yield "Moves to the station (# wall, - not reached):"
    for y in range(floor.height):
        row = (values.get((x, y), "#" * digits) for x in range(floor.width))
        yield " ".join(f"{'-' if value == inf else value:>{digits}}" for value in row)


def _paths(floor: GridMap, marks: Mapping[XY, str]) -> Iterator[str]:
    yield "\nPaths:"
    for y, row in enumerate(floor.rows):
        yield " ".join(marks.get((x, y), square) for x, square in enumerate(row))


def _overview(
    floor: GridMap, values: Mapping[XY, float], marks: Mapping[XY, str], farthest: int, columns: int
) -> Iterator[str]:
    """One character for a block of squares, which shows the middle one of its distances."""
    down = ceil(floor.height / _MAX_ROWS)
    across = max(ceil(floor.width / columns), down // 2, 1)  # a character is about twice as tall as it is wide
    blocks: dict[XY, list[float]] = {}
    for (x, y), value in values.items():
        blocks.setdefault((x // across, y // down), []).append(value)
    shown = {}
    for (x, y), found in blocks.items():
        squares = min(across, floor.width - x * across) * min(down, floor.height - y * down)
        shown[x, y] = _shade(found, farthest, squares)
    for (x, y), mark in sorted(marks.items(), key=lambda item: (item[1] == "P", item[1] not in "<>^v")):
        shown[x // across, y // down] = "*" if mark in "<>^v" else mark
    scale = f", {across} by {down} squares to a character" if across * down > 1 else ""
    yield f"{floor.width} by {floor.height}{scale}."
    yield f"0 is near and 9 is far (up to {farthest:,} moves); # wall, - not reached, * path, @ start, P station:"
    for y in range(ceil(floor.height / down)):
        yield "".join(shown.get((x, y), "#") for x in range(ceil(floor.width / across)))


def _shade(found: list[float], farthest: int, squares: int) -> str:
    # In a small block one wall is worth showing. In a large one it is not: a maze is half walls everywhere.
    if len(found) / squares <= (0.5 if squares <= 4 else 0.25):
        return "#"
    middle = sorted(found)[len(found) // 2]
    return "-" if middle == inf else str(int(10 * middle // (farthest + 1)))
