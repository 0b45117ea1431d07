"""Where the walls, the station and the items are."""

import os
from collections.abc import Iterable, Iterator, Mapping

from attrs import evolve, field, frozen

from .._text_files import clean_text, read_text
from ._map_text import MAX_SQUARES, XY, MapError, check_size, error_at, parse

_MAX_BYTES = 8 * MAX_SQUARES  # room for the largest map in any encoding


@frozen
class GridMap:
    """A rectangle of floor (".") and walls ("#"). A place is (x, y), from zero at the top left; x is the column."""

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
        check_size(self.width, self.height, self._source)
        if self.station is not None:
            self.check(self.station, "the station")
        for name, place in self.items.items():
            self.check(place, f"item {name}")

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "GridMap":
        """Reads a file that holds a drawing or a Moving AI map."""
        return cls._from_text(read_text(path, what="map", limit=_MAX_BYTES, error=MapError), os.fspath(path))

    @classmethod
    def parse(cls, text: str) -> "GridMap":
        return cls._from_text(clean_text(text), "The map")

    @classmethod
    def _from_text(cls, text: str, source: str) -> "GridMap":
        rows, station, items = parse(text, source)
        lines, texts = zip(*rows, strict=True)
        return cls(texts, station, items, source=source, lines=lines)

    @classmethod
    def empty(cls, width: int, height: int, *, station: XY | None = None) -> "GridMap":
        """A map with no walls."""
        if not all(type(size) is int and size > 0 for size in (width, height)):
            raise MapError(f"width and height must be whole numbers, 1 or more, not {width!r} and {height!r}.")
        check_size(width, height, "The map")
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
            raise error_at(self._source, self._line(y), x + 1, problem)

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
