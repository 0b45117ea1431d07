"""A live run's main gets the arguments that it takes, and its result keeps its type."""

from functools import partial
from typing import assert_type

from callboard.actors import Agent, Review
from callboard.runtime import Run, live, live_sync


async def shop(order: str, count: int = 1) -> float:
    return 1.0


def plain(order: str) -> int:
    return 1


async def awaited(critic: Agent[Review]) -> None:
    assert_type(await live(shop, "A17"), Run[float])
    assert_type(await live(shop, "A17", 2, journal="runs.db", run_id="A17"), Run[float])
    assert_type(await live(plain, "A17"), Run[int])
    assert_type(await live(partial(shop, "A17")), Run[float])
    assert_type((await live(critic, "task")).result.answer, Review)

    await live(shop, 17)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType, reportCallIssue]
    await live(shop)  # type: ignore[arg-type, call-arg]  # pyright: ignore[reportArgumentType, reportCallIssue]
    await live(critic, 17)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType, reportCallIssue]


def blocking(critic: Agent[Review]) -> None:
    assert_type(live_sync(shop, "A17", seed=1), Run[float])
    assert_type(live_sync(plain, "A17"), Run[int])
    assert_type(live_sync(critic, "task").result.answer, Review)

    live_sync(shop, 17)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType, reportCallIssue]
    live_sync(shop, "A17", 2, 3)  # type: ignore[arg-type, call-arg]  # pyright: ignore[reportArgumentType, reportCallIssue]
