"""The grids of a run. grid.js draws each."""

import re
from collections.abc import Sequence

from attrs import Factory, define

from ...runtime import Event

_CELL = re.compile(r"/(\d{1,9}),(\d{1,9})(?:#\d+)?\Z")


@define
class Wave:
    layouts: list[Event] = Factory(list)  # the first, and one for each change of walls
    cells: list[Event] = Factory(list)
    paths: list[Event] = Factory(list)
    places: set[str] = Factory(set)


def waves(events: Sequence[Event]) -> list[Wave]:
    """Sorts the `grid`, `cell` and `path` events by the grid that they belong to."""
    found: list[Wave] = []
    by_maker: dict[str, Wave] = {}  # an actor's latest grid
    by_cell: dict[str, Wave] = {}
    for event in events:
        if event.kind == "grid":
            born = _spawned_after(event, events)
            places = {path.rpartition("/")[2].partition("#")[0] for path in born}
            wave = by_maker.get(event.actor) or (found[-1] if found and not born else None)
            # A change of walls never gives a place a second actor, and a new grid does.
            if wave is None or places & wave.places:
                found.append(wave := Wave())
            wave.layouts.append(event)
            wave.places |= places
            by_maker[event.actor] = wave
            by_cell.update(dict.fromkeys(born, wave))
        elif event.kind == "cell" and found:
            by_cell.get(event.actor, found[-1]).cells.append(event)
        elif event.kind == "path" and found:
            by_maker.get(event.actor, found[-1]).paths.append(event)
    return found


def _spawned_after(event: Event, events: Sequence[Event]) -> list[str]:
    end = event.seq
    while end < len(events) and events[end].kind == "spawn":
        end += 1
    return [spawn.actor for spawn in events[event.seq : end]]


def last_asked(path: Event, events: Sequence[Event]) -> list[int] | None:
    """The cell that last told a carrier the way. One that is cut off has no cells, and stands there."""
    cause = events[path.cause - 1] if path.cause and 0 < path.cause < path.seq else None
    sender = cause and cause.encoded.get("sender")
    found = _CELL.search(sender) if type(sender) is str else None
    return [int(found[1]), int(found[2])] if found else None
