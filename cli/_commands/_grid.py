"""`grid`."""

import re

import click

from .._render._terminal import progress_bar, say, say_json
from ._options import COUNT, json_option, pause_collection, record_option

XY = tuple[int, int]
_LARGE = 10_000  # cells, from which the wait is long enough to show progress


def _place(text: str) -> XY:
    if match := re.fullmatch(r"\(?\s*(-?[0-9]{1,9})\s*,\s*(-?[0-9]{1,9})\s*\)?", text.strip()):
        return int(match[1]), int(match[2])
    raise click.BadParameter(f"{text!a} is not a place. Give the column and the row, from 0, as in 3,5.")


@click.command()
@click.argument("map_file", metavar="MAP")
@click.option("--station", type=_place, metavar="X,Y", help="Where the station is, in place of the map's P.")
@click.option("--from", "starts", type=_place, metavar="X,Y", multiple=True, help="Also walk from here (repeatable).")
@click.option("--max-ticks", type=COUNT, metavar="N", help="Stop if it has not settled by then.")
@record_option
@json_option
def grid(
    map_file: str, station: XY | None, starts: tuple[XY, ...], max_ticks: int | None, record: str | None, as_json: bool
) -> None:
    """Settle a map of cell actors, and draw the paths to its station.

    MAP is a Moving AI map, or a drawing: # is a wall, a space or . is floor, P is the station and
    other letters are items. X is the column and Y the row, both from 0.

    The exit code is 0 if the result is verified, 1 if it is not, and 2 for bad input.

    A Moving AI map needs --station. Every value and path is checked against a breadth-first search. A field that does
    not fit the terminal is scaled down, and a map of 10,000 cells or more shows progress. The command lifts the limit
    on steps and keeps the events out of memory.

    JSON: ticks, settled, verified, width, height, station and paths. A path has name, moves and cells, and the last two
    are null if it is cut off. A path from --from is named X,Y, and comes after the items'.
    """
    from .._render._grid import as_data, as_text
    from .._teams._grid import read_map, settle
    from .._teams._recordings import check_record

    floor = read_map(map_file, station, starts)
    check_record(record, [map_file])
    pause_collection()
    free = sum(row.count(".") for row in floor.rows)
    with progress_bar("Cells reached", free, show=free >= _LARGE) as advance:
        result = settle(floor, starts, max_ticks, record, advance)
    if as_json:
        say_json(as_data(floor, result))
    else:
        say(as_text(floor, result))
    if not result.state.settled:
        say(f"Stopped at --max-ticks {max_ticks}, before the grid had settled. Raise it, or leave it out.", err=True)
    if not result.verified:
        raise SystemExit(1)
