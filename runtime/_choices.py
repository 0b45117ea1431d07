"""The one place where a run can depart from the default order."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from ._owner import Step

if TYPE_CHECKING:
    from ._kernel import Kernel


class Scheduler:
    """Makes a run's choices. The first option is always the default, and this class always takes it."""

    def next_step(self, kernel: "Kernel") -> Step | None:
        """Takes one of the channels' heads out of its queue. None lets the clock move."""
        queues = kernel.pending, kernel.clock.due, kernel.clock.inputs
        heads: dict[object, Step] = {}
        for queue in queues:
            for step in queue:
                heads.setdefault((step.sender, step.owner) if step.sender else step, step)
        if not heads:
            return None
        step = self.pick(list(heads.values()))
        next(queue for queue in queues if step in queue).remove(step)
        return step

    def pick(self, heads: list[Step]) -> Step:
        return heads[0]

    def order_callbacks(self, kernel: "Kernel") -> None:
        """Called before each callback. It may move another ready task to the front."""

    def choose(self, label: str, count: int) -> int:
        """Which of `count` alternatives, such as a script's possible replies, the running code takes."""
        return 0

    def fault(self, kind: str, label: str) -> bool:
        """Whether to inject a fault of this kind here."""
        return False

    def touch(self, shared: Hashable) -> None:
        """The step in hand used something that steps of other owners use too."""
