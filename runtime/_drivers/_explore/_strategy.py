"""What a strategy is asked. The base class gives the default answer to each question."""

from collections.abc import Callable, Hashable, Sequence
from heapq import heappop, heappush

from ..._kernel import Kernel, Owner, Step

EVERYTHING = "*"  # what a step touches if it commutes with no other
Details = Callable[[], Sequence[str]]  # the forms that a fault could take; worked out only if it is wanted


class Move:
    """A step, with a name that is the same in every run in which it occurs."""

    __slots__ = ("channel", "maker", "name", "rank", "step", "touched")

    def __init__(self, step: Step, name: str, rank: int, channel: Hashable, maker: "Move | None") -> None:
        self.step, self.name, self.channel, self.maker = step, name, channel, maker
        self.rank = rank  # its place in the default order
        self.touched: set[Hashable] = {step.owner}  # all that it used, once it has run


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
