"""A map of walls, a station and items, read from a drawing or from Moving AI's format."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from attrs import evolve, field, frozen

from ...runtime import CallboardError
from .._stored import stored
from .._tables._problems import TextFileError, clean_text, read_text

XY = tuple[int, int]
Line = tuple[int, str]  # its number in the file, and its text
Parsed = tuple[list[Line], XY | None, dict[str, XY]]  # rows of "#" and ".", the station and the items

MAX_SQUARES = 1024 * 1024
_MAX_BYTES = 8 * MAX_SQUARES  # room for the largest map in any encoding

_HEADER = re.compile(r"\s*(type|height|width)[\s:=]+(\S+)\s*", re.IGNORECASE)
_TERRAIN = str.maketrans("GS@OTWgsotw", "..####..###")


class MapError(CallboardError, ValueError):
    """A map cannot be read, or a place on it cannot be used."""


@stored
@frozen
class GridMap:
    """A rectangle of floor (".") and walls ("#"). A place is (x, y), from zero at the top left; x is the column.

    `read` and `parse` take two formats:

    - A drawing. "#" is a wall, and a space or "." is floor. "P" is the station, and any other letter is an item.
      A second "A" is named "A#2".
    - A Moving AI map, which starts with the lines "type octile", "height H", "width W" and "map". Its walls are
      "@OTW" and its floor is ".GS". It has no station, so give it one with `with_station`.

    Rows must be equally wide. A file may be UTF-8 or UTF-16, with any line ends. A bad map or place raises `MapError`.
    """

    rows: tuple[str, ...] = field(repr=False)
    station: XY | None = None
    items: Mapping[str, XY] = field(factory=dict, hash=False)
    # Where it was written down, for error messages.
    _source: str = field(default="The map", eq=False, repr=False, kw_only=True)
    _lines: tuple[int, ...] = field(default=(), eq=False, repr=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        rows = self.rows
        if not (type(rows) is tuple and rows and all(row and len(row) == len(rows[0]) for row in rows)):
            raise MapError("rows must be a tuple of texts of one length. To read a drawing, use GridMap.parse(text).")
        if any(row.strip("#.") for row in rows):
            raise MapError("rows may hold only '#' and '.'. To read a drawing, use GridMap.parse(text).")
        _check_size(self.width, self.height, self._source)
        if self.station is not None:
            self.check(self.station, "the station")
        for name, place in self.items.items():
            self.check(place, f"item {name}")

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "GridMap":
        """Reads a file that holds a drawing or a Moving AI map."""
        try:
            return cls._from_text(read_text(path, "map", _MAX_BYTES), os.fspath(path))
        except TextFileError as error:
            raise MapError(str(error)) from None

    @classmethod
    def parse(cls, text: str) -> "GridMap":
        return cls._from_text(clean_text(text), "The map")

    @classmethod
    def _from_text(cls, text: str, source: str) -> "GridMap":
        rows, station, items = _parse(text, source)
        lines, texts = zip(*rows, strict=True)
        return cls(texts, station, items, source=source, lines=lines)

    @classmethod
    def empty(cls, width: int, height: int, *, station: XY | None = None) -> "GridMap":
        """A map with no walls."""
        if not all(type(size) is int and size > 0 for size in (width, height)):
            raise MapError(f"width and height must be whole numbers, 1 or more, not {width!r} and {height!r}.")
        _check_size(width, height, "The map")
        return cls(("." * width,) * height, station)

    @property
    def width(self) -> int:
        return len(self.rows[0])

    @property
    def height(self) -> int:
        return len(self.rows)

    def is_free(self, place: XY) -> bool:
        x, y = place
        return 0 <= y < len(self.rows) and 0 <= x < len(self.rows[y]) and self.rows[y][x] == "."

    def free(self) -> Iterator[XY]:
        """The places without a wall, row by row."""
        return ((x, y) for y, row in enumerate(self.rows) for x, square in enumerate(row) if square == ".")

    def with_station(self, place: XY) -> "GridMap":
        return evolve(self, station=place)

    def with_walls(self, *, add: Iterable[XY] = (), remove: Iterable[XY] = ()) -> "GridMap":
        """A copy with other walls. A wall cannot go on the station or on an item."""
        changes = {self._inside(place, "the wall to remove"): "." for place in remove}
        for place in add:
            if changes.setdefault(self._inside(place, "the new wall"), "#") != "#":
                raise MapError(f"{place} is both in `add` and in `remove`. Keep one.")
        rows = list(self.rows)
        for (x, y), square in changes.items():
            rows[y] = rows[y][:x] + square + rows[y][x + 1 :]
        return evolve(self, rows=tuple(rows))

    def check(self, place: XY, what: str = "the place") -> None:
        """Raises `MapError`, with the line and column, unless the place is free."""
        x, y = self._inside(place, what)
        if not self.is_free(place):
            problem = f"{what} ({x},{y}) is on a wall. Give a free place: X is the column and Y the row, from 0."
            raise _error_at(self._source, self._line(y), x + 1, problem)

    def check_station(self) -> XY:
        """The station's place. Raises `MapError` if the map has none."""
        if self.station is None:
            raise MapError(
                f"{self._source} has no station {self._extent()}. Mark one with a capital P in a drawing, "
                "or give its place: --station X,Y to the command, or with_station((x, y)) in Python."
            )
        return self.station

    def _inside(self, place: XY, what: str) -> XY:
        if not (type(place) is tuple and [*map(type, place)] == [int, int]):
            raise MapError(f"A place is a tuple (x, y) of whole numbers, and {what} is {place!r}.")
        x, y = place
        if not (0 <= x < self.width and 0 <= y < self.height):
            raise MapError(
                f"{self._source}: {what} ({x},{y}) is outside the map, which is {self._extent()}. "
                f"X is the column, from 0 to {self.width - 1}, and Y the row, from 0 to {self.height - 1}."
            )
        return place

    def _line(self, y: int) -> int:
        return self._lines[y] if self._lines else y + 1

    def _extent(self) -> str:
        return f"from line {self._line(0)}, column 1 to line {self._line(self.height - 1)}, column {self.width}"


def _parse(text: str, source: str) -> Parsed:
    lines = list(enumerate(text.replace("\xa0", " ").split("\n"), 1))
    filled = [line for line in lines if line[1].strip()]
    if not filled:
        raise MapError(f"{source} is empty. Draw a map with # for walls, P for the station and letters for items.")
    # A drawing can hold these words too, as items, but it has no digits.
    headers = [match for _, line in filled[:3] if (match := _HEADER.fullmatch(line))]
    if any(match[2].lower() == "octile" or match[2].isdigit() for match in headers):
        return _moving_ai(filled, source)
    return _drawing(lines, filled, source)


def _check_size(width: int, height: int, source: str) -> None:
    if width * height > MAX_SQUARES:
        raise MapError(
            f"{source} is {width:,} by {height:,}, and the limit is {MAX_SQUARES:,} squares, walls included "
            "(1,024 by 1,024). Crop it, or scale it down."
        )


def _error_at(source: str, line: int, column: int, problem: str) -> MapError:
    return MapError(f"{source}, line {line}, column {column}: {problem}")


def _check_widths(rows: list[Line], width: int, source: str) -> None:
    """Blanks past the width are let through."""
    for number, row in rows:
        if not (found := len(row.rstrip())) <= width <= len(row):
            found = found if found > width else len(row)
            problem = f"the map is ragged: this row is {found} wide, not {width}. Make every row the same width."
            raise _error_at(source, number, min(found, width) + 1, problem)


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
                raise _error_at(source, number, x + 1, problem)
            if mark != "P":
                seen[mark] += 1
                items[mark if seen[mark] == 1 else f"{mark}#{seen[mark]}"] = x, y
            elif station is None:
                station = x, y
            else:
                first = f"line {rows[station[1]][0]}, column {station[0] + 1}"
                raise _error_at(source, number, x + 1, f"a second station; the first is at {first}. Keep one P.")
    by_letter = dict(sorted(items.items(), key=lambda item: item[0][0]))
    return [(number, re.sub("[^#]", ".", row)) for number, row in rows], station, by_letter


def _drawn_rows(lines: list[Line], filled: list[Line], source: str) -> list[Line]:
    """The drawing without the blanks around it. A space is floor, so blanks that fit the rectangle stay."""
    start, end = filled[0][0] - 1, filled[-1][0]
    lengths = Counter(len(row) for _, row in lines[start:end] if row)
    width = max(len(row.rstrip()) for _, row in filled)
    if len(lengths) == 1 and not all(row.rstrip().endswith("#") for _, row in filled):
        width = max(lengths)
    elif min(lengths) < width:  # ragged: take the commonest width, so that the error names an odd row
        width = lengths.most_common(1)[0][0]
    floor = " " * width
    while start and lines[start - 1][1] == floor:
        start -= 1
    while end < len(lines) and lines[end][1] == floor:
        end += 1
    _check_widths(lines[start:end], width, source)
    _check_size(width, end - start, source)
    return [(number, row[:width]) for number, row in lines[start:end]]


def _moving_ai(lines: list[Line], source: str) -> Parsed:
    start, width, height = _header(lines, source)
    _check_size(width, height, source)
    rows = [(number, row.strip().translate(_TERRAIN)) for number, row in lines[start:]]
    _check_widths(rows, width, source)
    if len(rows) != height:
        number = rows[height][0] if len(rows) > height else lines[-1][0] + 1
        raise _error_at(
            source, number, 1, f"the header says {height} rows, and there are {len(rows)}. Make them agree."
        )
    for number, row in rows:
        if odd := re.search("[^#.]", row):
            problem = f"{odd[0]!a} has no meaning in a Moving AI map. Use . G or S for floor, and @ O T or W for walls."
            raise _error_at(source, number, odd.start() + 1, problem)
    return rows, None, {}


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
                raise _error_at(source, number, match.start(2) + 1, f"the {key} must be a whole number, 1 or more.")
            sizes[key] = int(match[2][:20])
    problem = "a Moving AI map starts with the lines 'type octile', 'height H', 'width W' and 'map'. One is missing."
    raise _error_at(source, number, 1, problem)
