"""An actor's keyed timers."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from ._mail import VoidableLetter

if TYPE_CHECKING:
    from ._cell import Cell


class Tick(VoidableLetter):
    """A timer's message. Cancelling voids the letter itself, so it is not handled even if it is queued."""

    __slots__ = ("holds", "key", "period")

    def __init__(self, cell: "Cell", key: Hashable, message: Any, delay: int | None, period: int | None) -> None:
        super().__init__(cell, message)
        self.sender, self.key, self.period = cell, key, period
        self.holds = period is None and delay is not None
        if cell.timers is None:
            cell.timers = {}
        if (old := cell.timers.get(key)) is not None:
            old.cancel()
        cell.timers[key] = self
        self.hold()
        cell.kernel.clock.schedule(self, delay)

    def record(self) -> None:
        super().record()
        cell = self.owner
        if cell.timers and cell.timers.get(self.key) is self:
            del cell.timers[self.key]
            if self.period:
                # Stays on its beat; the beats that pass while the actor is busy are skipped, not piled up.
                late = (cell.kernel.clock.now - self.time) % self.period
                Tick(cell, self.key, self.recorded, self.period - late, self.period)

    def cancel(self) -> None:
        self.void = True
        self.release()
        self.owner.kernel.clock.cancel(self)

    def bury(self, reason: str, error: BaseException | None = None) -> None:
        """A timer ends with its actor, and leaves no dead letter."""
        self.release()

    def describe(self) -> str:
        return f"the timer's {super().describe()}"
