"""The faults of a network between actors: a message is lost, or comes twice, or a group is cut off for a while.

Each is decided as a message arrives. A loss is still a step of the receiver's, so it races as the message would have.
"""

from collections.abc import Iterator
from itertools import combinations
from math import comb
from typing import TYPE_CHECKING

from ..._kernel import Owner, Step, nanoseconds
from ._schedule import Partition
from ._strategy import EVERYTHING, Move

if TYPE_CHECKING:
    from ._scheduler import SearchScheduler

_MOST_GROUPS = 256  # around one actor; enough for every subset of ten


class Network:
    def __init__(self, scheduler: "SearchScheduler") -> None:
        self._scheduler = scheduler
        self._partitions: list[tuple[Partition, int]] = []  # each with the time at which it heals

    def carry(self, move: Move) -> Step:
        """The step to run for a move that has been taken: its own, or its loss."""
        step, scheduler = move.step, self._scheduler
        if step.withdrawn or step.sender is None or not step.can_be_lost:
            return step
        ends = step.owner, step.sender
        if not self._separates(*ends):
            self._maybe_partition(move.name, *ends)
        if self._separates(*ends):
            return _Loss(step, "a partition cut it off")
        if not step.is_copy and scheduler.inject("drop", move.name) is not None:
            return _Loss(step, "the network lost it")
        if step.can_be_duplicated:
            delay = scheduler.inject("duplicate", move.name, lambda: ["", *scheduler.delays()])
            if delay is not None:
                step.duplicate(float(delay or 0))
                self._wait_out(delay or "0")
        return step

    def _separates(self, one: Owner, other: Owner) -> bool:
        now = self._scheduler.kernel.now
        return any(now < end and _is_in(one, it.paths) != _is_in(other, it.paths) for it, end in self._partitions)

    def _maybe_partition(self, name: str, receiver: Owner, sender: Owner) -> None:
        """A partition shows first in the first message that it stops, so it need begin nowhere else."""

        def options() -> list[str]:
            delays = self._scheduler.delays()
            soonest = float(delays[0]) / 1.5
            # One that misses no deadline, and one that outlasts a few retries or heartbeats.
            spans = dict.fromkeys([f"{soonest / 2:.3g}", *delays, f"{soonest * 10:.3g}"])
            groups = [*_groups(receiver, sender), *_groups(sender, receiver)]
            return [str(Partition(span, group)) for group in groups for span in spans]

        if (detail := self._scheduler.inject("partition", name, options)) is not None:
            self._scheduler.touch(EVERYTHING)
            partition = Partition.read(detail)
            self._partitions.append((partition, self._wait_out(partition.seconds)))

    def _wait_out(self, seconds: str) -> int:
        """Gives the time at which a fault of that length is over."""
        scheduler = self._scheduler
        end = scheduler.kernel.now + (nanoseconds(float(seconds)) or 1)
        if float(seconds):
            scheduler.delayed_until = max(scheduler.delayed_until, end)
        return end


def _groups(inside: Owner, outside: Owner) -> Iterator[tuple[str, ...]]:
    """The groups of siblings that hold the one and not the other, the smaller first. `main` is in none."""
    while (parent := inside.parent) is not None and not _is_in(outside, (inside.path,)):
        others = sorted(it.path for it in parent.children or () if it is not inside and not _is_in(outside, (it.path,)))
        left = _MOST_GROUPS
        for size in range(len(others) + 1):
            if (left := left - comb(len(others), size)) < 0:
                break
            yield from (tuple(sorted([inside.path, *some])) for some in combinations(others, size))
        inside = parent


def _is_in(owner: Owner, paths: tuple[str, ...]) -> bool:
    return any(owner.path == path or owner.path.startswith(f"{path}/") for path in paths)


class _Loss(Step):
    __slots__ = ("_message", "_reason")

    def __init__(self, message: Step, reason: str) -> None:
        self.owner, self.sender, self._message, self._reason = message.owner, message.sender, message, reason

    def run(self) -> None:
        self._message.lose(self._reason)
