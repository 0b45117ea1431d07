"""The two ways to write a map down: a drawing, and Moving AI's format."""

import re
from collections import Counter
from typing import NamedTuple

from ...runtime import CallboardError

XY = tuple[int, int]
Line = tuple[int, str]  # its number in the file, and its text

MAX_SQUARES = 1024 * 1024

_HEADER = re.compile(r"\s*(type|height|width)[\s:=]+(\S+)\s*", re.IGNORECASE)
_TERRAIN = str.maketrans("GS@OTWgsotw", "..####..###")


class MapError(CallboardError, ValueError):
    """A map cannot be read, or a place on it cannot be used."""


class Parsed(NamedTuple):
    rows: list[Line]  # of "#" and "."
    station: XY | None
    items: dict[str, XY]


def parse(text: str, source: str) -> Parsed:
    lines = list(enumerate(text.replace("\xa0", " ").split("\n"), 1))
    filled = [line for line in lines if line[1].strip()]
    if not filled:
        raise MapError(f"{source} is empty. Draw a map with # for walls, P for the station and letters for items.")
    # A drawing can hold these words too, as items, but it has no digits.
    headers = [match for _, line in filled[:3] if (match := _HEADER.fullmatch(line))]
    if any(match[2].lower() == "octile" or match[2].isdigit() for match in headers):
        return _moving_ai(filled, source)
    return _drawing(lines, filled, source)


def check_size(width: int, height: int, source: str) -> None:
    if width * height > MAX_SQUARES:
        raise MapError(
            f"{source} is {width:,} by {height:,}, and the limit is {MAX_SQUARES:,} squares, walls included "
            "(1,024 by 1,024). Crop it, or scale it down."
        )


def error_at(source: str, line: int, column: int, problem: str) -> MapError:
    return MapError(f"{source}, line {line}, column {column}: {problem}")


def check_widths(rows: list[Line], width: int, source: str) -> None:
    """Blanks past the width are let through."""
    for number, row in rows:
        if not (found := len(row.rstrip())) <= width <= len(row):
            found = found if found > width else len(row)
            problem = f"the map is ragged: this row is {found} wide, not {width}. Make every row the same width."
            raise error_at(source, number, min(found, width) + 1, problem)


def _drawing(lines: list[Line], filled: list[Line], source: str) -> Parsed:
    rows = _drawn_rows(lines, filled, source)
    station: XY | None = None
    items: dict[str, XY] = {}
    seen: Counter[str] = Counter()
    for y, (number, row) in enumerate(rows):
        for match in re.finditer("[^# .]", row):
            mark, x = match[0], match.start()
            if not mark.isalpha():
                problem = f"{mark!a} has no meaning in a map. Use # for a wall, a space or . for floor, or a letter."
                raise error_at(source, number, x + 1, problem)
            if mark != "P":
                seen[mark] += 1
                items[mark if seen[mark] == 1 else f"{mark}#{seen[mark]}"] = x, y
            elif station is None:
                station = x, y
            else:
                first = f"line {rows[station[1]][0]}, column {station[0] + 1}"
                raise error_at(source, number, x + 1, f"a second station; the first is at {first}. Keep one P.")
    by_letter = dict(sorted(items.items(), key=lambda item: item[0][0]))
    return Parsed([(number, re.sub("[^#]", ".", row)) for number, row in rows], station, by_letter)


def _drawn_rows(lines: list[Line], filled: list[Line], source: str) -> list[Line]:
    """The drawing without the blanks around it. A space is floor, so blanks that fit the rectangle stay."""
    start, end = filled[0][0] - 1, filled[-1][0]
    lengths = Counter(len(row) for _, row in lines[start:end] if row)
    width = max(len(row.rstrip()) for _, row in filled)
    if len(lengths) == 1 and not all(row.rstrip().endswith("#") for _, row in filled):
        width = max(lengths)
    elif min(lengths) < width:  # ragged: the odd rows are to blame, not the many
        width = lengths.most_common(1)[0][0]
    floor = " " * width
    while start and lines[start - 1][1] == floor:
        start -= 1
    while end < len(lines) and lines[end][1] == floor:
        end += 1
    check_widths(lines[start:end], width, source)
    check_size(width, end - start, source)
    return [(number, row[:width]) for number, row in lines[start:end]]


def _moving_ai(lines: list[Line], source: str) -> Parsed:
    start, width, height = _header(lines, source)
    check_size(width, height, source)
    rows = [(number, row.strip().translate(_TERRAIN)) for number, row in lines[start:]]
    check_widths(rows, width, source)
    if len(rows) != height:
        number = rows[height][0] if len(rows) > height else lines[-1][0] + 1
        raise error_at(source, number, 1, f"the header says {height} rows, and there are {len(rows)}. Make them agree.")
    for number, row in rows:
        if odd := re.search("[^#.]", row):
            problem = f"{odd[0]!a} has no meaning in a Moving AI map. Use . G or S for floor, and @ O T or W for walls."
            raise error_at(source, number, odd.start() + 1, problem)
    return Parsed(rows, None, {})


def _header(lines: list[Line], source: str) -> tuple[int, int, int]:
    """Where the rows start, the width and the height."""
    sizes: dict[str, int] = {}
    for index, (number, line) in enumerate(lines):
        if line.strip().lower() == "map" and len(sizes) == 2:
            return index + 1, sizes["width"], sizes["height"]
        if not (match := _HEADER.fullmatch(line)):
            break
        if (key := match[1].lower()) != "type":
            if not re.fullmatch("0*[1-9][0-9]{0,11}", match[2][:20]):
                raise error_at(source, number, match.start(2) + 1, f"the {key} must be a whole number, 1 or more.")
            sizes[key] = int(match[2][:20])
    problem = "a Moving AI map starts with the lines 'type octile', 'height H', 'width W' and 'map'. One is missing."
    raise error_at(source, number, 1, problem)
