"""Partial order sampling (Yuan, Yang and Gu, 2018).

Each waiting step has a random priority, and the highest goes. Those that race with it, by having the
same owner, then draw again. Steps elsewhere keep theirs, so bystanders do not change the odds.
"""

from heapq import heappop, heappush

from ..._kernel import Owner
from ._strategy import Move, Profile, Sampling


class POS(Sampling):
    """Keeps only the best of each owner's priorities, so that a redraw costs one number however many wait."""

    def __init__(self, seed: str, profile: Profile) -> None:
        super().__init__(seed, profile)
        self._heads: dict[Owner, list[Move]] = {}
        self._best: dict[Owner, tuple[float, int, int, Owner]] = {}  # priority, rank, index in heads, owner
        self._queue: list[tuple[float, int, int, Owner]] = []

    def offer(self, move: Move) -> None:
        owner = move.step.owner
        heads = self._heads.setdefault(owner, [])
        heads.append(move)
        priority = self.random()
        if owner not in self._best or priority < self._best[owner][0]:
            self._nominate(owner, priority, len(heads) - 1)

    def _nominate(self, owner: Owner, priority: float, index: int) -> None:
        entry = self._best[owner] = priority, self._heads[owner][index].rank, index, owner
        heappush(self._queue, entry)

    def take(self) -> Move:
        entry = heappop(self._queue)
        while self._best.get(entry[3]) is not entry:
            entry = heappop(self._queue)
        _, _, index, owner = entry
        heads = self._heads[owner]
        heads[index], heads[-1] = heads[-1], heads[index]
        move = heads.pop()
        del self._best[owner]
        if heads:  # the least of n uniform draws, and whose it is
            self._nominate(owner, 1 - self.random() ** (1 / len(heads)), self.below(len(heads)))
        return move
