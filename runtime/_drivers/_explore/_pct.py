"""Probabilistic concurrency testing (Burckhardt, Kothari, Musuvathi and Nagarakatte, 2010).

Each channel has a random priority, and the highest always goes. At up to three random steps, the
channel that was about to go drops below all others.
"""

from collections.abc import Hashable
from heapq import heappop, heappush

from ._strategy import Move, Profile, Sampling


class PCT(Sampling):
    def __init__(self, seed: str, profile: Profile) -> None:
        super().__init__(seed, profile)
        self._changes = {self.below(profile.steps) for _ in range(self.below(4))}
        self._priorities: dict[Hashable, float] = {}  # the least goes first
        self._heads: list[tuple[float, int, Move]] = []
        self._steps = 0

    def offer(self, move: Move) -> None:
        priority = self._priorities.get(move.channel)
        if priority is None:
            priority = self._priorities[move.channel] = self.random()
        heappush(self._heads, (priority, move.rank, move))

    def take(self) -> Move:
        if self._steps in self._changes:
            move = heappop(self._heads)[2]
            self._priorities[move.channel] = 1 + self._steps
            self.offer(move)
        self._steps += 1
        return heappop(self._heads)[2]
