"""Draws a distance field and its paths as plain text, scaled down if it would flood the terminal."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import ceil, inf

from ..patterns import GridMap, GridPath

XY = tuple[int, int]

_MAX_ROWS = 40
_ARROWS = {(1, 0): ">", (-1, 0): "<", (0, 1): "v", (0, -1): "^"}


def draw(floor: GridMap, values: Mapping[XY, float], paths: Sequence[GridPath]) -> str:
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
