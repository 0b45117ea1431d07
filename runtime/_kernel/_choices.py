"""The one place where a run can depart from the default order."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Protocol

from ._owner import Owner, Step

if TYPE_CHECKING:
    from ._kernel import Kernel


class Scheduler(Protocol):
    """Makes a run's choices. A kernel that has none takes the default at each."""

    mail: int  # messages that it has taken from `kernel.pending`, and could deliver now

    def next_step(self, kernel: "Kernel") -> Step | None:
        """Takes the kernel's waiting steps into its care, and gives one. None lets the clock move."""

    def give_back(self) -> None:
        """The run is closing: puts every step in its care back in the kernel's queues."""

    def settled(self, owner: Owner) -> None:
        """All below `owner` have come to rest, and it goes on."""

    def order_callbacks(self, kernel: "Kernel") -> None:
        """Called before each callback. It may reorder the ready tasks at the front."""

    def choose(self, label: str, count: int) -> int:
        """Which of `count` alternatives, such as a script's possible replies, the running code takes."""

    def fault(self, kind: str, label: str) -> bool:
        """Whether to inject a fault of this kind here."""

    def touch(self, shared: Hashable) -> None:
        """The step in hand used something that steps of other owners use too."""
