"""Actors, the parts from which patterns are made, grids, effects and values."""

import asyncio
import datetime as dt
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from pathlib import PurePosixPath
from typing import NamedTuple
from uuid import UUID

import anyio
from attrs import frozen

from callboard.actors import (
    Actor,
    Approval,
    Ask,
    Budget,
    Mailbox,
    Price,
    Ref,
    Restart,
    Stopped,
    Topic,
    on,
    sender,
    settle,
    spawn,
)
from callboard.patterns import (
    Blackboard,
    DistanceGrid,
    Grant,
    Grid,
    GridMap,
    MessageBus,
    PriorityScheduler,
    RoundRobinScheduler,
    consensus_vote,
    detect_stall,
    life_rule,
    weighted_vote,
)
from callboard.runtime import Secret, StandIn, current_effect, effect, now, question, receive, record, rng, wall_time

from .cast import attempt, scene


class Sink(Actor):
    @on
    def take(self, message: object) -> None:
        record("took", sender=sender(), at=now())


class Claimant(Actor):
    @on
    async def claim(self, board: Blackboard) -> bool:
        return await board.claim("lease", "claimant")


async def board():
    sink, seen = spawn(Sink), []
    with Blackboard() as board:
        await board.subscribe(sink, "price")
        seen += [await board.write("price", 90, "a"), await board.write("price", 90, "b", version=1)]
        await board.unsubscribe(sink)
        await board.subscribe(sink)
        seen += [await attempt(board.write("price", 1, "c", version=1)), await attempt(board.append("price", 1, "c"))]
        seen += [await board.append("notes", {"n": 1}, "a"), await board.read("notes"), await board.read("none", 0)]
        seen += [await board.read_versioned("price"), await board.snapshot(), await board.history("price", since=1)]
        seen += await asyncio.gather(board.claim("job", "a"), board.claim("job", "b"))
        seen += [await attempt(board.write("job", 1, "b")), await board.release("job", "a")]
        seen += [await board.claim("job", "b"), await board.complete("job", "finished", "b")]
        seen += [await attempt(board.write("job", 1, "b")), await (claimant := spawn(Claimant)).ask(board)]
        claimant.stop()
        await settle()
        return seen, await board.claim("lease", "a"), detect_stall(await board.history(), window=1)


async def bus():
    sink = spawn(Sink)
    with MessageBus() as bus:
        await bus.subscribe(sink, "finder")
        await bus.post("lead", "finder", "handoff", "Find the price.", model_calls=1)
        await bus.unsubscribe(sink)
        await bus.post("finder", "lead", "result", {"usd": 90}, model_calls=2)
        sink.tell(bus)
        return await bus.history(), await bus.history(kind="result", sender="finder"), await bus.model_calls()


async def schedulers():
    sink = spawn(Sink)

    async def act(name):
        await sink.ask(name)
        return name

    ring, ranked = RoundRobinScheduler(["a", "b", "c"]), PriorityScheduler([("a", 1), ("b", 2), ("c", 2)])
    steps = [ring.next_agent(), await ring.step(act), await ring.run(1, act)]
    steps.append(await ranked.run(3, act, until=lambda results: len(results) == 4))
    return steps, consensus_vote(["1", "2", "2"]), weighted_vote([("a", 0.3), ("b", 0.1), ("b", 0.2)])


async def life():
    grid = Grid(GridMap.empty(4, 4), life_rule, start=dict.fromkeys([(0, 1), (1, 1), (2, 1)], 1))
    states = [await grid.advance(2)]
    await grid.change_walls(add=[(1, 0)])
    states.append(await grid.advance())
    await grid.change_walls(remove=[(1, 0)])
    return states, await grid.settle(max_ticks=1), await attempt(grid.advance())


async def distances(neighbours):
    grid = DistanceGrid(GridMap.parse("A...\n.##.\n..P.\n"), neighbours=neighbours)
    seen = [await grid.settle(), await grid.path("A")]
    for change in ({"add": [(1, 2)]}, {"add": [(2, 0)]}, {"remove": [(1, 1), (2, 1)]}):
        await grid.change_walls(**change)
        seen += [await grid.settle(), await grid.path("A"), await grid.path((3, 0)), grid.verify()]
    return seen, grid.map, await attempt(grid.change_walls(add=[(2, 2)]))


@frozen
class Work(Ask[float]):
    seconds: float


class SlowDoor(Actor):
    def __init__(self, locked=False):
        self.locked = locked

    @on(raises=KeyError)
    async def work(self, message: Work) -> float:
        if self.locked:
            return self.stash()
        if message.seconds < 0:
            raise KeyError("negative")
        await anyio.sleep(message.seconds)
        return rng().random()

    @on
    def order(self, message: str) -> None:
        if message == "break":
            raise RuntimeError("It broke.")
        if message == "leave":
            self.ref.stop()
        self.locked = False
        self.unstash()

    def on_stop(self):
        record("closed")


class Watchman(Actor):
    def __init__(self):
        self.set_timer("round", 1, 2, repeat=True)
        self.set_timer("never", 2, 3)
        self.set_timer("end", 3, 1)
        self.set_timer("end", 4, 5)

    @on
    def ring(self, message: int) -> None:
        self.cancel_timer("round" if message == 4 else "never")

    @on
    def follow(self, other: Ref) -> None:
        self.watch(other)
        if other.name == "ignored":
            self.unwatch(other)

    @on
    def mourn(self, message: Stopped) -> None:
        record("mourned", actor=message.actor)


async def timers_and_watching():
    watchman = spawn(Watchman)
    for name, order in (("breaks", "break"), ("leaves", "leave"), ("ignored", "leave")):
        watchman.tell(door := spawn(SlowDoor, name=name, on_failure="stop"))
        door.tell(order, after=3)
        door.tell("too late", after=4)
    await anyio.sleep(9)


async def stash_and_topics():
    news, doors = Topic("news"), [spawn(SlowDoor, True), spawn(SlowDoor, True)]
    asks = [asyncio.create_task(attempt(door.ask(Work(1), timeout=9))) for door in doors]
    for door in doors:
        news.subscribe(door)
    news.unsubscribe(doors[1])
    await anyio.sleep(1)
    news.publish("open")
    return await asyncio.gather(*asks), news


async def restarts():
    door = spawn(SlowDoor, on_failure=Restart(max_restarts=2, backoff=1))
    seen = [await attempt(door.ask(message)) for message in (Work(-1), "break", Work(1), "break", Work(1))]
    record("seen", seen=seen)
    await door.ask("break")


async def mailboxes_and_dead_letters():
    seen = []
    for overflow in ("refuse", "drop_newest", "drop_oldest"):
        door = spawn(SlowDoor, mailbox=Mailbox(1, overflow))
        seen += await asyncio.gather(*(attempt(door.ask(Work(n))) for n in (1, 2, 3)))
    seen.append(await attempt(door.ask(Work(5), timeout=1)))
    await settle()
    door.stop()
    door.tell("anyone?")
    spawn(SlowDoor).tell("never read", after=60)
    return seen, await attempt(door.ask(Work(1)))


class DeclinedError(Exception):
    pass


@effect(retries=2, backoff=2, timeout=5)
async def charge(cents: int, key: Secret | None = None) -> int:
    raise NotImplementedError


@effect(raises=DeclinedError, name="bank.check")
async def check(card: str) -> str:
    raise NotImplementedError


def flaky(cents, key=None):
    current_effect().emit("trying")
    if current_effect().attempt < 3:
        raise ConnectionError("No route.")
    return cents


def declines(card):
    raise DeclinedError("No funds.") if card == "known" else type("BankError", (Exception,), {})("Closed.")


async def effects():
    chunks = []
    seen = [await charge.stream(chunks.append, 40, Secret("hunter2-hunter2"))]
    seen += [await attempt(check(card)) for card in ("known", "unknown")]
    seen += [await wall_time(), await receive(int), await question("How many?", list[int])]
    return seen, chunks


async def slow_effects():
    with anyio.move_on_after(1):
        await charge(1)
    return await attempt(charge(2)), await attempt(question("Go on?", bool, expires=3))


class Colour(Enum):
    RED = 1


class Point(NamedTuple):
    x: int
    y: int


@dataclass
class Parcel:
    at: Point
    colour: Colour


async def values(_):
    sink, text = spawn(Sink), "All work and no play. " * 60
    day = dt.datetime(2026, 10, 25, 2, 30, tzinfo=dt.UTC, fold=1)
    sink.tell([Parcel(Point(1, 2), Colour.RED), {3, 1}, frozenset("ba"), {1: 2}, {"$": 1}, 2**60, float("inf"), -0.0])
    sink.tell([b"\xff", bytearray(b"a"), Decimal("1.50"), UUID(int=7), PurePosixPath("a/b"), "é\udc80\n", Parcel])
    sink.tell([day, day.date(), day.time(), dt.timedelta(1, 2, 3)])
    sink.tell([Budget(turns=1, usd=0.5), Approval(60), Price(1, 2), Restart(), Mailbox(1), Grant(read=["a"])])
    for count in (4, 5, 6):
        sink.tell((text + "!" * count, list("abcdef"[:count])))
    await settle()
    return object()


ANSWERS = {"wall_time": dt.datetime(2026, 3, 1, tzinfo=dt.UTC), "receive": 7, "question": StandIn([1, 2], 60)}

SCENES = {
    "board": scene(board),
    "bus": scene(bus),
    "schedulers": scene(schedulers),
    "life": scene(life),
    "distances": scene(distances, 4),
    "distances_with_diagonals": scene(distances, 8),
    "timers_and_watching": scene(timers_and_watching),
    "stash_and_topics": scene(stash_and_topics, seed=7),
    "restarts": scene(restarts),
    "mailboxes_and_dead_letters": scene(mailboxes_and_dead_letters),
    "effects": scene(effects, stand_ins={charge: flaky, check: declines, **ANSWERS}),
    "slow_effects": scene(slow_effects, stand_ins={charge: StandIn(1, 60), "question": StandIn(True, 60)}),
    "values": scene(values, object()),
}
