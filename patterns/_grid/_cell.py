"""The actor behind one free square, and what it says to its neighbours.

Ticks fall on whole seconds. A cell that changes at a tick tells its neighbours at that instant,
and a neighbour that the news would change sets a timer for the next tick. The clock moves only
when all mail is delivered, so it is the barrier, and the order within an instant does not matter.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from attrs import define, field, frozen

from ...actors import Actor, Ref, on, sender
from ...runtime import now
from .._stored import record_cell, stored, stored_as
from ._map import XY

Rule = Callable[[Any, tuple[Any, ...]], Any]

# Right, left, down, up, then the diagonals. Opposites are adjacent, so `side ^ 1` faces `side`.
SIDES = (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (-1, 1), (1, -1)


@stored
@frozen
class Begin:
    """A cell's value at tick 0, where that is not the blank one."""

    value: Any


@stored
@frozen
class Changed:
    """The neighbour on this side has a new value."""

    side: int
    value: Any


@stored
@frozen
class Cleared:
    """The neighbour on this side is blank, or new, and wants to know the receiver's value."""

    side: int


@stored
@frozen
class SetWall:
    wall: bool


@stored_as("Tick")
@frozen
class CellTick:
    pass


_TICK = CellTick()


@define
class Display:
    """Shows the cells' values to the outside. Cells write to it, and never read it."""

    values: dict[XY, Any] = field(factory=dict)
    last_change: float = -inf
    changes: int = 0


@stored_as("Cell")
class GridCell(Actor):
    __slots__ = ("around", "blank", "display", "due", "neighbours", "next", "place", "rule", "value", "wall")

    def __init__(self, place: XY, neighbours: list[Ref | None], rule: Rule, blank: Any, display: Display) -> None:
        self.place, self.neighbours, self.rule, self.blank, self.display = place, neighbours, rule, blank, display
        self.around = [blank] * len(neighbours)  # the last that it heard from each side
        self.value = self.next = display.values[place] = blank
        self.due = inf  # the tick at which `next` becomes its value
        self.wall = False
        self.plan()

    @on
    def begin(self, message: Begin) -> None:
        self.change(message.value)
        self.plan()

    @on
    def hear(self, message: Changed) -> None:
        if self.due != inf and self.due <= now():
            # The neighbour's timer was served first, and its news belongs to the next tick.
            self.cancel_timer("tick")
            self.tick(_TICK)
        self.around[message.side] = message.value
        self.plan()

    @on
    def tick(self, message: CellTick) -> None:
        self.due = inf
        self.change(self.next)
        self.plan()

    def plan(self) -> None:
        """Works out the next value from what it has heard so far. Only a change needs a timer."""
        self.next = self.value if self.wall else self.rule(self.value, tuple(self.around))
        if self.next != self.value:
            if self.due == inf:
                time = now()
                self.due = time // 1 + 1
                self.set_timer("tick", _TICK, self.due - time)
        elif self.due != inf:
            self.due = inf
            self.cancel_timer("tick")

    def change(self, value: Any) -> None:
        self.show(value)
        for side, neighbour in enumerate(self.neighbours):
            if neighbour is not None:
                neighbour.tell(Changed(side ^ 1, value))

    def show(self, value: Any) -> None:
        display, place = self.display, self.place
        record_cell(place, None if value == inf else value)
        self.value = display.values[place] = value
        display.last_change = now()
        display.changes += 1

    @on
    def set_wall(self, message: SetWall) -> None:
        self.wall = message.wall
        self.clear()
        self.plan()

    def clear(self) -> None:
        if self.value != self.blank:
            self.show(self.blank)
        for side, neighbour in enumerate(self.neighbours):
            if neighbour is not None:
                neighbour.tell(Cleared(side ^ 1))

    @on
    def answer(self, message: Cleared) -> None:
        neighbour = self.neighbours[message.side] = sender()
        self.around[message.side] = self.blank
        if self.is_stale():
            self.clear()
        elif neighbour is not None and self.value != self.blank:
            neighbour.tell(Changed(message.side ^ 1, self.value))
        self.plan()

    def is_stale(self) -> bool:
        """Whether the value must be withdrawn at once, now that a neighbour is blank."""
        return False
