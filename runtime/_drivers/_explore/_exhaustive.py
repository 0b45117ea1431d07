"""A depth-first search of every order, with source sets and sleep sets (Abdulla, Aronis, Jonsson and Sagonas, 2014).

Two steps commute unless they share an owner or touch one of the library's shared things: a budget, a
script, a topic, an actor's life or the outside world. Other memory that actors share is not seen.
"""

from collections.abc import Hashable

from attrs import Factory, define

from ..._kernel import Owner
from ._scheduler import DUE
from ._strategy import EVERYTHING, Details, Move, Strategy

Footprint = frozenset[str]


@define
class _Fork:
    """A place where one of several steps goes next."""

    enabled: list[str]
    taken: str
    wanted: set[str]
    asleep: dict[str, Footprint]  # steps that need not go first here, since an equivalent run has been made
    footprint: Footprint = frozenset()  # of `taken`, over all the ways in which it went

    def advance(self) -> bool:
        self.asleep[self.taken], self.footprint = self.footprint, frozenset()
        self.taken = next((name for name in self.enabled if name in self.wanted and name not in self.asleep), "")
        return bool(self.taken)


@define
class _Pick:
    """A choice inside a step: a reply, a fault or a task. All are tried."""

    count: int
    taken: int = 0

    def advance(self) -> bool:
        self.taken += 1
        return self.taken < self.count


@define
class _Ran:
    move: Move
    fork: _Fork
    awaited: bool  # whether `settle` could not have returned before it
    footprint: Footprint = frozenset()
    past: int = 0  # a bit for each event that must come before it


@define
class Tree:
    """The path from the first choice to the last, kept from one run to the next."""

    reduce: bool
    path: list[_Fork | _Pick] = Factory(list)

    def advance(self) -> bool:
        """Turns to the next run. False means that there is none."""
        while self.path and not self.path[-1].advance():
            self.path.pop()
        return bool(self.path)


class Exhaustive(Strategy):
    """One run down the tree. Call `finish` after it."""

    def __init__(self, tree: Tree) -> None:
        super().__init__()
        self._tree, self._depth = tree, 0
        self._heads: dict[str, Move] = {}
        self._events: list[_Ran] = []  # since the last barrier
        self._open: _Ran | None = None
        self._asleep: dict[str, Footprint] = {}
        self._redundant = False  # the rest of the run holds nothing new
        self.parted = False  # the same choices led somewhere else than in the run before

    def offer(self, move: Move) -> None:
        self._heads[move.name] = move

    def take(self) -> Move:
        self._close()
        heads = sorted(self._heads.values(), key=lambda move: (not move.step.withdrawn, move.rank))
        move = heads[0]
        if not move.step.withdrawn and (fork := self._fork([head.name for head in heads])):
            move = self._heads[fork.taken]
            awaited = move.step.held or move.step.owner.blocker() is not None
            self._open = _Ran(move, fork, awaited)
        return self._heads.pop(move.name)

    def _fork(self, enabled: list[str]) -> _Fork | None:
        awake = [name for name in enabled if name not in self._asleep]
        self._redundant |= not awake
        if self._redundant:
            return None
        wanted = {awake[0]} if self._reducing() else set(enabled)
        fork = self._node(_Fork(enabled, awake[0], wanted, self._asleep))
        if isinstance(fork, _Fork) and set(fork.enabled) == set(enabled):
            return fork
        self._redundant = self.parted = True
        return None

    def _reducing(self) -> bool:
        # An invariant sees the states between steps, which differ even between equivalent orders.
        return self._tree.reduce and not self.kernel.invariants

    def _node(self, new: _Fork | _Pick) -> _Fork | _Pick:
        if self._depth == len(self._tree.path):
            self._tree.path.append(new)
        self._depth += 1
        return self._tree.path[self._depth - 1]

    def choose(self, name: str, count: int) -> int:
        if self._redundant or count == 1:
            return 0
        pick = self._node(_Pick(count))
        if isinstance(pick, _Pick) and pick.count == count:
            return pick.taken
        self._redundant = self.parted = True
        return 0

    def order(self, tasks: list[str]) -> list[str]:
        left = list(tasks)
        return [left.pop(self.choose("", len(left))) for _ in tasks]

    def fault(self, kind: str, name: str, details: Details) -> str | None:
        options = [None, *details()]
        return options[self.choose(name, len(options))]

    def barrier(self, settler: Owner | None) -> None:
        self._close(cuts_in=settler is not None and any(not move.step.withdrawn for move in self._heads.values()))
        self._race_with_settling(settler)
        self._events, self._asleep = [], {}

    def _race_with_settling(self, settled: Owner | None) -> None:
        """`settle` waits for all mail, but a timer or an input that it does not wait for might have come after."""
        for event in self._events:
            owner = event.move.step.owner
            settlers = filter(None, [settled, *(settler for settler, _ in self.kernel.settling)])
            if event.move.rank >= DUE and not all(
                event.awaited and owner.path.startswith(f"{settler.path}/") for settler in settlers
            ):
                event.fork.wanted.update(event.fork.enabled)

    def finish(self) -> None:
        self._close(cuts_in=True)  # the last step ended the run, and so kept others from running
        self._race_with_settling(None)
        self.parted |= self._depth < len(self._tree.path)

    def _close(self, cuts_in: bool = False) -> None:
        """Learns from the step that has just run. `cuts_in` means that it went ahead of all that waits."""
        event, self._open = self._open, None
        if event is None:
            return
        fork, touched = event.fork, set(map(_stable, event.move.touched))
        for name in fork.enabled:
            if (other := self._heads.get(name)) and (cuts_in or other.step.withdrawn):
                fork.wanted.add(name)
                touched.add(other.step.owner.path)
        if cuts_in or not self._reducing():
            touched.add(EVERYTHING)
        event.footprint = frozenset(touched)
        fork.footprint |= event.footprint
        self._asleep = {name: other for name, other in fork.asleep.items() if not _conflict(other, event.footprint)}
        if self._tree.reduce:
            self._find_races(event)
        self._events.append(event)

    def _find_races(self, event: _Ran) -> None:
        move, races = event.move, []
        for index, earlier in enumerate(self._events):
            if earlier.move is move.maker or earlier.move.channel == move.channel:
                event.past |= earlier.past | 1 << index
        for index in reversed(range(len(self._events))):
            earlier = self._events[index]
            if not event.past >> index & 1 and _conflict(earlier.footprint, event.footprint):
                event.past |= earlier.past | 1 << index
                races.append(index)
        for index in races:
            self._reverse(index, event)

    def _reverse(self, index: int, event: _Ran) -> None:
        """Sees to it that some run has `event` before the earlier one that it races with."""
        fork, between, starters = self._events[index].fork, 0, []
        for later, other in enumerate([*self._events[index + 1 :], event], index + 1):
            if other is event or not other.past >> index & 1:
                if not other.past & between and other.move.name in fork.enabled:
                    starters.append(other.move.name)
                between |= 1 << later
        if not any(name in fork.wanted or name in fork.asleep for name in starters):
            fork.wanted.update(starters[-1:] or fork.enabled)


def _conflict(one: Footprint, other: Footprint) -> bool:
    return EVERYTHING in one or EVERYTHING in other or not one.isdisjoint(other)


def _stable(shared: Hashable) -> str:
    """A name that holds from run to run. If two things get one name, that only costs runs."""
    if isinstance(shared, Owner):
        return shared.path
    if isinstance(shared, tuple):
        return " ".join(map(_stable, shared))
    return shared if isinstance(shared, str) else f"{type(shared).__name__} {getattr(shared, 'name', '')}"
