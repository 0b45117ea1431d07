"""What a strategy is asked, with the default answers, and what the random strategies have in common."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from heapq import heappop, heappush
from random import Random

from attrs import frozen

from ..._kernel import Kernel, Owner, Step, WaitsFor

EVERYTHING = "*"  # what a step touches if it commutes with no other
WORLD = "the world"  # stand-ins may keep state, as what they stand for does
Details = Callable[[], Sequence[str]]  # the forms that a fault could take; worked out only if it is wanted


class Move:
    """A step, with a name that is the same in every run in which it occurs."""

    __slots__ = ("channel", "maker", "name", "rank", "step", "touched", "used", "waits")

    def __init__(self, step: Step, name: str, rank: int, channel: Hashable, maker: "Move | None") -> None:
        self.step, self.name, self.channel, self.maker = step, name, channel, maker
        self.rank = rank  # its place in the default order
        self.touched: set[Hashable] = {step.owner}  # all that it used, once it has run
        self.used: set[Hashable] = set()  # and each `Use`, which only an exhaustive search needs
        self.waits: list[WaitsFor] = []


class Strategy:
    """Makes the choices of one run."""

    kernel: Kernel  # set when the run begins

    def __init__(self) -> None:
        self._heap: list[tuple[int, Move]] = []

    def offer(self, move: Move) -> None:
        """The move has come to the head of its channel."""
        heappush(self._heap, (move.rank, move))

    def take(self) -> Move:
        """One of the moves on offer. There is at least one."""
        return heappop(self._heap)[1]

    def order(self, tasks: list[str]) -> list[str]:
        """The order in which to run tasks that are ready together."""
        return tasks

    def choose(self, name: str, count: int) -> int:
        return 0

    def fault(self, kind: str, name: str, details: Details) -> str | None:
        """The detail of the fault to inject here, or None."""
        return None

    def barrier(self, settler: Owner | None) -> None:
        """All that follows comes after all that went before: the clock has moved, or `settler` has settled."""


@frozen
class Profile:
    """The default run's length in steps, and how often it passed each place where a fault could be."""

    steps: int
    places: dict[str, Counter[str]]


class Survey(Strategy):
    """The default run, which counts those places."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, Counter[str]] = {}

    def fault(self, kind: str, name: str, details: Details) -> str | None:
        self.places.setdefault(kind, Counter())[_place(name)] += 1
        return None


def _place(name: str) -> str:
    return name.rpartition("#")[0]


class Sampling(Strategy):
    def __init__(self, seed: str, profile: Profile) -> None:
        super().__init__()
        self.random = Random(seed).random  # its one method that every version of Python keeps the same
        self.profile = profile
        # Some runs have no fault and some several, since a fault can hide a bug as well as show one.
        self._faults_expected = (0, 1, 1, 2)[self.below(4)]

    def below(self, count: int) -> int:
        return int(self.random() * count)

    def order(self, tasks: list[str]) -> list[str]:
        return sorted(tasks, key=lambda _: self.random())

    def choose(self, name: str, count: int) -> int:
        return self.below(count)

    def fault(self, kind: str, name: str, details: Details) -> str | None:
        # Each kind gets the same share, and so does each place, so that busy channels do not use up the faults.
        kinds = self.profile.places
        places = kinds.get(kind, Counter())
        chances = max(1, len(kinds)) * (len(places) + 1) * max(1, places[_place(name)])
        if self.random() * chances >= self._faults_expected:
            return None
        options = details()
        return options[self.below(len(options))]
