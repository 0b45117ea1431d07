"""How an ensemble counted its votes. A `vote` event has the ballots, but not the directions of the scale."""

import re
from collections import Counter
from contextlib import suppress

from ...runtime import Event, RecordingError

_LINE = re.compile(r"\nTally: (.*)\nMajority: .*\Z")
_COUNT = re.compile(r"(.{1,200}?) (\d{1,9})(?:, |\Z)")


class Tallies:
    """Follows a run, and reads each count from the note that the aggregator was given."""

    def __init__(self) -> None:
        self.directions: dict[int, list[tuple[str, int]]] = {}  # by a vote's seq, where its ballots count otherwise
        self._told: dict[str, str] = {}  # by ensemble

    def follow(self, event: Event) -> None:
        with suppress(LookupError, TypeError, ValueError, AttributeError, RecordingError):  # it may be a user's own
            if event.kind == "message" and type(message := event.encoded["message"]) is dict:
                if message.get("expects") == "Verdict" and (note := message["inputs"]["$tuple"][-1])["kind"] == "tally":
                    self._told[event.encoded["sender"]] = note["text"]
            elif event.kind == "vote" and (line := _LINE.search(self._told.pop(event.actor))):
                counts = Counter({direction: int(votes) for direction, votes in _COUNT.findall(line[1])})
                if counts != Counter(vote for _, vote in event.data["ballots"] if vote is not None):
                    self.directions[event.seq] = (+counts).most_common()
