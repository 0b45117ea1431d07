"""What tells apart the parallel parts of a hosted call, whichever of them goes first: their descent."""

import asyncio
from random import Random
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from attrs import Factory, define

from ...runtime._core import current_kernel


class Sibling(Protocol):
    def done(self) -> bool: ...


@define(eq=False)
class Siblings:
    """Numbers tasks, or calls, as they begin."""

    born: int = 0
    abreast: int = 0  # starts again whenever none is running, so that one more try of an earlier one shifts nothing
    _running: list[Sibling] = Factory(list)

    def add(self, sibling: Sibling) -> None:
        self.let_go()
        self.born, self.abreast = self.born + 1, self.abreast + 1 if self._running else 1
        self._running.append(sibling)

    def let_go(self) -> None:
        while self._running and self._running[-1].done():
            self._running.pop()


@define(eq=False)
class Branch:
    """A task. ".2.1" is the first that the call's second one made: in `path` of all, in `place` of those abreast."""

    path: str = ""
    place: str = ""
    children: Siblings = Factory(Siblings)
    streams: dict[str, Random] = Factory(dict)

    def fork(self, task: Sibling) -> "Branch":
        self.children.add(task)
        return Branch(f"{self.path}.{self.children.born}", f"{self.place}.{self.children.abreast}")


@define(eq=False)
class Family:
    """All the tasks of a hosted call, with those of the hosted functions that it calls."""

    name: str = ""
    seed: str = ""
    branches: WeakKeyDictionary[asyncio.Task[Any], Branch] = Factory(WeakKeyDictionary)
    others: dict[str, Branch] = Factory(dict)  # for callbacks, and for actors that it spawns, by the actor's path
    seeded: Random | None = None  # what its code has asked for, with random.seed
    ended: bool = False

    def done(self) -> bool:
        return self.ended

    def end(self) -> None:
        """A finished task still holds its context, and with that much of a framework's state."""
        self.ended = True
        for branch in list(self.branches.values()):
            branch.children.let_go()

    @property
    def branch(self) -> Branch:
        if (task := asyncio.current_task()) and task in self.branches:
            return self.branches[task]
        path = current_kernel("A hosted function").current.path
        return self.others.setdefault(path, Branch(path, "/"))

    def stream(self, drawer: str) -> Random:
        """Each function has its own, since a library that draws only on first use would shift all later draws."""
        branch = self.branch
        if drawer not in branch.streams:
            branch.streams[drawer] = Random(f"{self.seed}:{branch.path}:{drawer}")
        return branch.streams[drawer]
