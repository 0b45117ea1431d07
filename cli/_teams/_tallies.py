"""How an ensemble counted its votes. A `vote` event has the ballots, but not the directions of the scale."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from ...runtime import Event, RecordingError

_LINE = re.compile(r"\nTally: (.*)\nMajority: .*\Z")
_COUNT = re.compile(r"(.{1,200}?) (\d{1,9})(?:, |\Z)")
_NUMBER = re.compile(r"-?\d+")
_MAX_OPTIONS = 10  # each way to give them directions is tried


class Tallies:
    """Follows a run, and reads each count from the note that the aggregator was given."""

    def __init__(self) -> None:
        self.directions: dict[int, list[tuple[str, int]]] = {}  # by a vote's seq, where its ballots count otherwise
        self._told: dict[str, tuple[str, list[str]]] = {}  # by ensemble, the note and the scale's options

    def follow(self, event: Event) -> None:
        with suppress(LookupError, TypeError, ValueError, AttributeError, RecordingError):  # it may be a user's own
            if event.kind == "message" and type(message := event.encoded["message"]) is dict:
                if message.get("expects") == "Verdict" and (note := message["inputs"]["$tuple"][-1])["kind"] == "tally":
                    self._told[event.encoded["sender"]] = note["text"], message["options"]["$tuple"]
            elif event.kind == "vote":
                self._count(event, *self._told.pop(event.actor))

    def _count(self, vote: Event, note: str, options: list[str]) -> None:
        if not (line := _LINE.search(note)):
            return
        counts = Counter({direction: int(votes) for direction, votes in _COUNT.findall(line[1])})
        cast = Counter(option for _, option in vote.data["ballots"] if option is not None)
        if all(map(_NUMBER.fullmatch, counts)):
            counts = _by_options(counts, cast, options)
        if counts != cast:
            self.directions[vote.seq] = (+counts).most_common()


def _by_options(counts: Counter[str], cast: Counter[str], options: list[str]) -> Counter[str]:
    """Names each direction by the options cast in it, if the counts leave no doubt which those are."""
    if len(+counts) == len(cast):
        return cast
    places = _only_way(tuple(cast[it] for it in options), tuple(counts.values()))
    if places is None:
        return Counter({f"(direction {direction})": votes for direction, votes in counts.items()})
    named = Counter[str]()
    for place, votes in enumerate(counts.values()):
        named[" or ".join(it for it, its in zip(options, places, strict=True) if its == place)] += votes
    return named


@lru_cache(maxsize=256)
def _only_way(votes: tuple[int, ...], counts: tuple[int, ...]) -> tuple[int | None, ...] | None:
    ways = set(_ways(votes, counts)) if len(votes) <= _MAX_OPTIONS else set()
    return ways.pop() if len(ways) == 1 else None


def _ways(votes: Sequence[int], left: Sequence[int], met: int = 0) -> Iterator[tuple[int | None, ...]]:
    """Each gives every option that has votes its direction's place. Directions stand in the order first met."""
    if not votes:
        if met == len(left) and not any(left):
            yield ()
        return
    for place, room in enumerate(left[: met + 1]):
        if votes[0] <= room:
            for rest in _ways(votes[1:], [*left[:place], room - votes[0], *left[place + 1 :]], max(met, place + 1)):
                yield place if votes[0] else None, *rest
