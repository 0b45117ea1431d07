"""Schedulers, which say whose turn it is. An agent here is anything: a member, a seat, a name."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from ...runtime._core import check_count
from ._building import listed

T = TypeVar("T")


class RoundRobinScheduler(Generic[T]):
    """Gives each agent one turn a round, in the order given.

    An agent here can be a member, a name or anything else. A scheduler keeps its place, so make a new one for each call
    of a pattern.
    """

    def __init__(self, agents: Iterable[T]) -> None:
        self.agents: tuple[T, ...] = listed(agents)
        self.steps = 0
        if not self.agents:
            raise ValueError(f"{type(self).__name__} needs at least one agent.")

    def next_agent(self) -> T:
        """Whose turn it is. Each call moves on by one."""
        self.steps += 1
        return self.agents[(self.steps - 1) % len(self.agents)]

    async def step(self, act: Callable[[T], Any]) -> Any:
        """Gives what `act(agent)`, a def or an async def, returns for the next agent."""
        result = act(self.next_agent())
        return await result if inspect.isawaitable(result) else result

    async def run(
        self, max_rounds: int, act: Callable[[T], Any], *, until: Callable[[list[Any]], bool] | None = None
    ) -> list[Any]:
        """The result of each step of `max_rounds` rounds. It ends sooner once `until(results)` is true."""
        check_count("max_rounds", max_rounds)
        results = []
        for _ in range(max_rounds * len(self.agents)):
            results.append(await self.step(act))
            if until is not None and until(results):
                break
        return results


class PriorityScheduler(RoundRobinScheduler[T]):
    """Gives each agent one turn a round, the highest priority first. Equals keep the order given.

    It takes (agent, priority) pairs, or a mapping.
    """

    def __init__(self, agents: Mapping[T, float] | Iterable[tuple[T, float]]) -> None:
        pairs = listed(list(agents.items()) if isinstance(agents, Mapping) else agents)
        for pair in pairs:
            if not isinstance(pair, (tuple, list)) or len(pair) != 2:
                raise TypeError("PriorityScheduler takes (agent, priority) pairs, as in [(planner, 2), (coder, 1)].")
            if not isinstance(pair[1], (int, float)) or math.isnan(pair[1]):
                raise ValueError(f"A priority must be a number, not {pair[1]!r}.")
        super().__init__(agent for agent, _ in sorted(pairs, key=lambda pair: -pair[1]))
