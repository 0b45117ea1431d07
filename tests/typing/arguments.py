"""What is started gets the arguments that it takes."""

from functools import partial
from typing import Any, assert_type

from callboard.actors import Actor, Agent, Conversation, Mailbox, Ref, Restart, spawn
from callboard.runtime import Run, explore, replay, run_twice, simulate


async def shop(order: str, count: int = 1) -> float:
    return 1.0


def plain(order: str) -> int:
    return 1


def drivers(team: Agent, anything: Any, orders: list[str]) -> None:
    assert_type(simulate(shop, "A17"), Run[float])
    assert_type(simulate(shop, "A17", 2, seed=1), Run[float])
    assert_type(simulate(plain, "A17"), Run[int])
    assert_type(simulate(partial(shop, "A17")), Run[float])
    assert_type(simulate(partial(shop, count=2), "A17"), Run[float])
    assert_type(simulate(lambda: shop("A17")), Run[float])
    assert_type(replay("run.jsonl", shop, "A17", check=False), Run[float])
    simulate(team, "task", Conversation())
    simulate(team, ["task", "more"])
    simulate(anything, 1, 2)
    simulate(shop, *anything)
    explore(shop, "A17", runs=10)
    explore(team, "task")
    run_twice(plain, "A17", seed=1)

    simulate(shop, 17)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType, reportCallIssue]
    simulate(shop)  # type: ignore[arg-type, call-arg]  # pyright: ignore[reportArgumentType, reportCallIssue]
    simulate(shop, "A17", 2, 3)  # type: ignore[arg-type, call-arg]  # pyright: ignore[reportArgumentType, reportCallIssue]
    simulate(plain, 17)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType, reportCallIssue]
    simulate(team, 17)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType, reportCallIssue]
    simulate(team)  # type: ignore[arg-type, call-arg]  # pyright: ignore[reportArgumentType, reportCallIssue]
    simulate(shop, "A17", sede=1)  # type: ignore[call-overload]  # pyright: ignore[reportCallIssue]
    replay("run.jsonl", shop, 17)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType, reportCallIssue]
    explore(shop, 17)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    explore(shop, runs=10)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]
    run_twice(shop, 17)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]


class Idle(Actor):
    pass


class Counter(Actor):
    def __init__(self, start: int = 0) -> None: ...


class Till(Actor):
    def __init__(self, name: str, cash: float, *, keys: list[str | int]) -> None: ...


class Wide(Actor):
    def __init__(self, a: int, b: int, c: int, d: int, e: int = 0, *more: int, f: int = 0) -> None: ...


def actors(some: type[Actor], anything: Any, numbers: list[int], options: dict[str, Any]) -> None:
    assert_type(spawn(Idle), Ref)
    assert_type(spawn(Idle, name="idle"), Ref)
    assert_type(spawn(Counter, 1, on_failure="restart"), Ref)
    spawn(Counter, start=1, name="counter", on_failure=Restart(), mailbox=Mailbox(1))
    spawn(Till, "front", 1, keys=[])
    spawn(Till, "front", cash=1, keys=[1], name="till")
    spawn(Till, "front", 1.5, keys=["a"], mailbox=None)
    spawn(Wide, 1, 2, 3, d=4, name="wide")
    spawn(Wide, 1, 2, 3, 4, f=6, name="wide")
    spawn(Wide, 1, 2, 3, 4, 5, 6, f=7, name="wide")
    spawn(Wide, *numbers, name="wide")
    spawn(Counter, 1, **options)
    spawn(some, name="some")
    spawn(anything, 1, b=2, name="any")

    spawn(Idle, 1)  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType, reportCallIssue]
    spawn(Counter, "one")  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType, reportCallIssue]
    spawn(Counter, "one", name="counter")  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType, reportCallIssue]
    spawn(Counter, strat=1)  # type: ignore[call-overload]  # pyright: ignore[reportCallIssue]
    spawn(Counter, start="one", name="counter")  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType]
    spawn(Counter, 1, on_failure="retry")  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType, reportCallIssue]
    spawn(Till, "front", 1, name="till")  # type: ignore[call-overload]  # pyright: ignore[reportCallIssue]
    spawn(Till, "front", "much", keys=[], mailbox=Mailbox(1))  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType]
    spawn(Wide, 1, 2, "3", d=4, name="wide")  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType, reportCallIssue]
    spawn(Wide, 1, 2, 3, "4", name="wide")  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType, reportCallIssue]
    spawn(int)  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType, reportCallIssue]
