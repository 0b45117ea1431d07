"""The actors and teams that the benchmarks run. They use only public names, as a user's would."""

import asyncio
from collections.abc import Callable
from typing import Any

from attrs import frozen

from callboard.actors import Actor, Agent, Ask, Ref, Scripted, on, settle, spawn
from callboard.patterns import CritiqueRevise, Ensemble, Pipeline

ANALYSTS = ["analyst0", "analyst1", "analyst2"]
TURNS = [*ANALYSTS, "aggregator", *["writer", "critic"] * 3]


@frozen
class Ball:
    value: int


@frozen
class Increment(Ask[int]):
    value: int


class Player(Actor):
    """Returns the ball, one higher, until it reaches `last`."""

    def __init__(self, last: int, seen: list[int]) -> None:
        self.last, self.seen = last, seen

    @on
    def meet(self, other: Ref) -> None:
        self.other = other

    @on
    def hit(self, ball: Ball) -> Any:
        if ball.value < self.last:
            self.other.tell(Ball(ball.value + 1))
        else:
            self.seen.append(ball.value)


class AsyncPlayer(Player):
    @on
    async def hit(self, ball: Ball) -> None:
        if ball.value < self.last:
            self.other.tell(Ball(ball.value + 1))
        else:
            self.seen.append(ball.value)


class WaitingPlayer(Player):
    @on
    async def hit(self, ball: Ball) -> None:
        await asyncio.sleep(0)
        super().hit(ball)


class Adder(Actor):
    @on
    def add(self, message: Increment) -> int:
        return message.value + 1


class Sink(Actor):
    def __init__(self, seen: list[int]) -> None:
        self.seen = seen

    @on
    def take(self, value: int) -> None:
        self.seen.append(value)

    @on
    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


async def rally(player: type[Player], last: int) -> list[int]:
    seen: list[int] = []
    a, b = spawn(player, last, seen, name="a"), spawn(player, last, seen, name="b")
    await a.ask(b)
    await b.ask(a)
    a.tell(Ball(1))
    await settle()
    return seen


def ten_turns(wrap: Callable[[Scripted], Any] = lambda script: script) -> Pipeline:
    """A committee of three and its aggregator, then three rounds of critique."""

    def agent(name: str, *replies: str) -> Agent:
        return Agent(name, wrap(Scripted(replies or [name])))

    committee = Ensemble([agent(name) for name in ANALYSTS], aggregator=agent("aggregator"))
    critic = agent("critic", "revise: more", "revise: less", "approve")
    return Pipeline([committee, CritiqueRevise(agent("writer", "one", "two", "three"), critic, max_rounds=3)])
