"""What the random strategies share: what they know of the default run, and how they draw all but steps."""

from collections import Counter
from random import Random

from attrs import frozen

from ._strategy import Details, Strategy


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
