"""Which steps of a run raced, and where the search must turn to see them in the other order.

These are the source sets of Abdulla, Aronis, Jonsson and Sagonas (2014).
"""

from collections.abc import Hashable, Iterable

from attrs import Factory, define, frozen

from ..._kernel import Changes, Owner, Reads, Use
from ._strategy import EVERYTHING, Move


@frozen
class Footprint:
    """What a step read and changed, by names that hold from run to run."""

    reads: frozenset[str] = frozenset()
    changes: frozenset[str] = frozenset()

    @staticmethod
    def of(touched: Iterable[Hashable]) -> "Footprint":
        reads, changes = set(), set()
        for it in touched:
            bare, name = not isinstance(it, Use), _stable(it)
            if bare or isinstance(it, Reads):
                reads.add(name)
            if bare or isinstance(it, Changes):
                changes.add(name)
        return Footprint(frozenset(reads), frozenset(changes))

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.reads | other.reads, self.changes | other.changes)

    def conflicts(self, other: "Footprint") -> bool:
        if EVERYTHING in self.changes or EVERYTHING in other.changes:
            return True
        return not (self.reads.isdisjoint(other.changes) and self.changes.isdisjoint(other.reads))


def _stable(shared: Hashable) -> str:
    """If two things get one name, that only costs runs."""
    if isinstance(shared, Use):
        return _stable(shared.shared)
    if isinstance(shared, Owner):
        return shared.path
    if isinstance(shared, tuple):
        return " ".join(map(_stable, shared))
    return shared if isinstance(shared, str) else f"{type(shared).__name__} {getattr(shared, 'name', '')}"


@define
class Fork:
    """A place where one of several steps goes next."""

    enabled: list[str]
    taken: str
    wanted: set[str]
    asleep: dict[str, Footprint]  # steps that need not go first here, since an equivalent run has been made
    footprint: Footprint = Footprint()  # of `taken`, over all the ways in which it went
    tried: set[str] = Factory(set)

    def advance(self) -> bool:
        self.tried.add(self.taken)
        self.asleep[self.taken], self.footprint = self.footprint, Footprint()
        self.taken = next((name for name in self.enabled if name in self.wanted and name not in self.asleep), "")
        return bool(self.taken)


@define
class Ran:
    move: Move
    fork: Fork
    awaited: bool  # whether a `settle` above its owner could not have returned before it
    footprint: Footprint = Footprint()
    past: int = 0  # a bit for each event that must come before it

    def widen(self, footprint: Footprint) -> None:
        self.footprint |= footprint
        self.fork.footprint |= footprint


@define
class Stretch:
    """The steps between two barriers. No step races with one of another stretch."""

    events: list[Ran] = Factory(list)

    def find_races(self, start: int = 0) -> None:
        """Of each event from `start` on, with those before it. Call it again when footprints have been widened."""
        for last in range(start, len(self.events)):
            *before, event = self.events[: last + 1]
            move, races, event.past = event.move, [], 0
            for index, earlier in enumerate(before):
                if earlier.move is move.maker or earlier.move.channel == move.channel:
                    event.past |= earlier.past | 1 << index
            for index in reversed(range(last)):
                earlier = before[index]
                if not event.past >> index & 1 and earlier.footprint.conflicts(event.footprint):
                    event.past |= earlier.past | 1 << index
                    races.append(index)
            for index in races:
                self._reverse(index, last)

    def _reverse(self, first: int, second: int) -> None:
        """Sees to it that some run has the second of two racing events before the first."""
        fork, between, starters = self.events[first].fork, 0, []
        for index in range(first + 1, second + 1):
            other = self.events[index]
            if index == second or not other.past >> first & 1:
                if not other.past & between and other.move.name in fork.enabled:
                    starters.append(other.move.name)
                between |= 1 << index
        late, footprint = self.events[second].move.name, self.events[second].footprint
        if late in starters and late not in fork.tried and fork.asleep.get(late, footprint) | footprint != footprint:
            fork.wanted.update(fork.enabled)  # going first, it does more, and may race with any step that can go here
        if not any(name in fork.wanted or name in fork.asleep for name in starters):
            fork.wanted.update(starters[-1:] or fork.enabled)
