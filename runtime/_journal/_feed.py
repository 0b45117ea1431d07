"""A run's events as a follower gets them: each once, though changed code has written them again as a new revision.

The feed follows from the stored revisions alone, so every process numbers it alike. That number is the cursor.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from .._transcript import Event, EventReader, identity_of, with_cursor
from ._packs import EventRow


class Feed:
    def __init__(self) -> None:
        self.revision = self.seq = self._cursor = 0
        self._read: Callable[[str], Event] | None = None
        self._given: list[Event] = []  # under every revision
        self._unmatched: dict[Any, list[Event]] = {}  # those that this revision has yet to repeat
        self._last_wall = self._rewritten_until = 0.0
        self._had_ended = False

    def extend(self, header: str, rows: Sequence[EventRow]) -> Iterator[Event]:
        """Takes the rows that follow those it has had, with their blobs. A revision's first commit must come whole."""
        for revision, group in groupby(rows, lambda row: row[0]):
            if revision != self.revision or self._read is None:
                self._begin(revision)
                self._read = EventReader(header).read
            events = [(wall, self._read(line)) for _, _, wall, line in group]
            self.seq, self._last_wall = events[-1][1].seq, max(self._last_wall, *(wall for wall, _ in events))
            for event in self._without_repeats(events) if self._unmatched else [event for _, event in events]:
                self._cursor += 1
                self._given.append(event)
                yield with_cursor(event, self._cursor)

    def _begin(self, revision: int) -> None:
        self.revision, self._rewritten_until, self._unmatched = revision, self._last_wall, {}
        self._had_ended = bool(self._given) and self._given[-1].kind == "end"
        for event in self._given:
            if event.kind != "end":
                self._unmatched.setdefault(identity_of(event), []).append(event)

    def _without_repeats(self, events: list[tuple[float, Event]]) -> list[Event]:
        """An event that took an earlier one's wall may have been reworded. A later one repeats only its very like."""
        rewritten = [event for wall, event in events if wall <= self._rewritten_until]
        changed = [event for event in rewritten if not self._match(event, exactly=True)]
        new = [event for event in changed if not self._match(event, exactly=False)]
        later = [event for wall, event in events if wall > self._rewritten_until]
        if self._had_ended:  # what follows a retry's rewinding is new, but for an effect that it comes to again
            self._unmatched = {key: it for key, it in self._unmatched.items() if it and "id" in it[0].encoded}
        return new + [event for event in later if not self._match(event, exactly="id" not in event.encoded)]

    def _match(self, event: Event, exactly: bool) -> bool:
        earlier = self._unmatched.get(identity_of(event), [])
        place = next((place for place, it in enumerate(earlier) if not exactly or it.encoded == event.encoded), None)
        if place is not None:
            del earlier[place]
        return place is not None
