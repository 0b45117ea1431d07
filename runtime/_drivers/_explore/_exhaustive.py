"""A depth-first search of every order, with source sets and sleep sets (Abdulla, Aronis, Jonsson and Sagonas, 2014).

Two steps commute unless they share an owner, or one uses what the other changes among the library's shared things:

- An actor's life: a stop, failure or restart of it or of one above it; `ask`, `watch` and `alive`; a send to its
  bounded mailbox.
- A topic, a script or a budget: each use of it.
- The outside world: each effect other than a model call.
- A cycle of asks: the asks that could close it, and whatever could break it first.
- When `settle` returns: another `settle`, and the timers and results for which it does not wait.
- The order in which the run's end stops actors: spawns, if one actor's clean-up looks at another.
- The deadlines that are set: a "late", "slow", "duplicate" or "partition" fault.

Other memory that actors share is not seen, and neither is code that depends on the order of a set of tasks.

Three conflicts are rare, and show only later in a run: over a cycle of asks, over when `settle` returns, and over the
order in which a closing run stops its actors. Steps always record their changes to these, which costs no runs. They are
made to have read them only once the conflict has shown.
"""

from collections.abc import Hashable, Mapping

from attrs import Factory, define

from ..._kernel import BIRTHS, Changes, Owner, Reads, Step, WaitsFor
from ._races import Footprint, Fork, Ran, Stretch
from ._scheduler import DEADLINES, DUE
from ._strategy import EVERYTHING, Details, Move, Strategy

_WHAT_IS_DUE = "what is due"


@define
class _Pick:
    """A choice inside a step: a reply, a fault or a task. All are tried."""

    count: int
    taken: int = 0

    def advance(self) -> bool:
        self.taken += 1
        return self.taken < self.count


@define
class Tree:
    """The path from the first choice to the last, kept from one run to the next."""

    reduce: bool
    path: list[Fork | _Pick] = Factory(list)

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
        self._stretches = [Stretch()]
        self._open: Ran | None = None
        self._asleep: dict[str, Footprint] = {}
        self._deadlines: set[Step] = set()  # what the clock had when the open step began
        self._settlers: set[Owner] = set()  # all that have waited in `settle` since the last barrier
        self._beating: set[Owner] = set()  # owners of repeating timers, for whose handlers `settle` does not wait
        self._asked: dict[Owner, set[Owner]] = {}  # who has waited for whom since the last barrier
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
            self._begin(move, fork)
        return self._heads.pop(move.name)

    def _begin(self, move: Move, fork: Fork) -> None:
        step, kernel = move.step, self.kernel
        if not self._stretches[-1].events:
            self._asked = {owner: {wait.target for wait in owner.waits} for owner in kernel.owners if owner.waits}
        if step.sender is step.owner and not step.is_work:
            self._beating.add(step.owner)
        awaited = step.held or (step.owner.blocker() is not None and step.owner not in self._beating)
        self._open, self._deadlines = Ran(move, fork, awaited), self._on_the_clock()
        self._settlers.update(settler for settler, _ in kernel.settling)

    def _on_the_clock(self) -> set[Step]:
        clock = self.kernel.clock
        return {*clock.waiting(), *clock.due, *clock.inputs}  # it may have moved on since the step ended

    def _fork(self, enabled: list[str]) -> Fork | None:
        awake = [name for name in enabled if name not in self._asleep]
        self._redundant |= not awake
        if self._redundant:
            return None
        wanted = {awake[0]} if self._reducing() else set(enabled)
        fork = self._node(Fork(enabled, awake[0], wanted, dict(self._asleep)))
        if isinstance(fork, Fork) and set(fork.enabled) == set(enabled):
            return fork
        self._redundant = self.parted = True
        return None

    def _reducing(self) -> bool:
        # An invariant sees the states between steps, which differ even between equivalent orders.
        return self._tree.reduce and not self.kernel.invariants

    def _node(self, new: Fork | _Pick) -> Fork | _Pick:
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
        cuts_in = False
        if settler is not None:
            self._settlers.add(settler)
            clock = self.kernel.clock  # it still has what the last step made due
            waiting = *(move.step for move in self._heads.values()), *clock.due, *clock.inputs
            cuts_in = any(not step.withdrawn for step in waiting)
        self._close(cuts_in)
        self._race_with_settling(cuts_in)
        self._stretches.append(Stretch())
        self._asleep, self._settlers = {}, set()

    def finish(self, clean_up: Mapping[Owner, set[Hashable]]) -> None:
        self._close(cuts_in=True)  # the last step ended the run, and so kept others from running
        self._race_with_settling(cut_in=False)
        self._race_for_birth(clean_up)
        self.parted |= self._depth < len(self._tree.path)

    def _close(self, cuts_in: bool = False) -> None:
        """Learns from the step that has just run. `cuts_in` means that it went ahead of all that waits."""
        event, self._open = self._open, None
        if event is None or not self._tree.reduce:
            return
        move, fork, stretch = event.move, event.fork, self._stretches[-1]
        touched = move.touched | move.used
        for wait in move.waits:
            touched |= self._race_to_close_a_cycle(wait)
        for name in fork.enabled:
            if (other := self._heads.get(name)) and (cuts_in or other.step.withdrawn):
                fork.wanted.add(name)
                touched.add(other.step.owner)
        if cuts_in or not self._reducing():
            touched.add(EVERYTHING)
        if move.rank >= DUE:
            touched.add(Changes(_WHAT_IS_DUE))
        if self._on_the_clock() != self._deadlines:
            touched.add(Changes(DEADLINES))
        event.widen(Footprint.of(touched))
        self._asleep = {name: other for name, other in fork.asleep.items() if not other.conflicts(event.footprint)}
        stretch.events.append(event)
        stretch.find_races(len(stretch.events) - 1)

    def _race_to_close_a_cycle(self, wait: WaitsFor) -> set[Hashable]:
        """Of the asks in a cycle, the last is refused. Gives what that depends on, if these asks could form one."""
        self._asked.setdefault(wait.owner, set()).add(wait.target)
        cycle = [owner for owner in self._awaited_by(wait.target) if wait.owner in self._awaited_by(owner)]
        reads: set[Hashable] = set(map(Reads, cycle))
        footprint = Footprint.of(reads)
        for event in self._stretches[-1].events:
            if event.footprint.conflicts(footprint):
                event.fork.footprint |= footprint
        return reads

    def _awaited_by(self, owner: Owner) -> list[Owner]:
        found = [owner]
        for asker in found:
            found += self._asked.get(asker, set()).difference(found)
        return found

    def _race_with_settling(self, cut_in: bool) -> None:
        """`settle` waits for all mail, but a timer or an input that it does not wait for might have come after.

        If it did return ahead of one, no step before it commutes with those that are due: it might return between them.
        """
        self._settlers.update(settler for settler, _ in self.kernel.settling)
        for event in self._stretches[-1].events:
            owner = event.move.step.owner
            if event.move.rank >= DUE and not all(event.awaited and _is_below(owner, it) for it in self._settlers):
                event.fork.wanted.update(event.fork.enabled)
            if cut_in:
                event.fork.footprint |= Footprint.of([Reads(_WHAT_IS_DUE)])
                if DEADLINES in event.footprint.reads:  # had it gone last, its delay would be chosen after the return
                    event.fork.footprint |= Footprint.of([EVERYTHING])

    def _race_for_birth(self, clean_up: Mapping[Owner, set[Hashable]]) -> None:
        """A closing run stops the youngest actor first. That matters if one's clean-up meets another's."""
        if _any_meet({owner: Footprint.of(touched) for owner, touched in clean_up.items()}):
            for stretch in self._stretches:
                for event in stretch.events:
                    if BIRTHS in event.footprint.changes:
                        event.widen(Footprint.of([Reads(BIRTHS)]))
                stretch.find_races()


def _any_meet(footprints: dict[Owner, Footprint]) -> bool:
    """Whether one owner reads what another changes. A child and its parent have only one order of birth."""
    changers: dict[str, list[Owner]] = {}
    for owner, footprint in footprints.items():
        for name in footprint.changes:
            changers.setdefault(name, []).append(owner)
    return any(
        not (one is other or _is_below(one, other) or _is_below(other, one))
        for one, footprint in footprints.items()
        for name in footprint.reads
        for other in changers.get(name, ())
    )


def _is_below(owner: Owner, other: Owner) -> bool:
    return owner.path.startswith(f"{other.path}/")
