"""A random walk: every channel with something in it is as likely to go next as any other."""

from ._strategy import Move, Profile, Sampling


class Uniform(Sampling):
    def __init__(self, seed: str, profile: Profile) -> None:
        super().__init__(seed, profile)
        self._heads: list[Move] = []

    def offer(self, move: Move) -> None:
        self._heads.append(move)

    def take(self) -> Move:
        heads, index = self._heads, self.below(len(self._heads))
        heads[index], heads[-1] = heads[-1], heads[index]
        return heads.pop()
