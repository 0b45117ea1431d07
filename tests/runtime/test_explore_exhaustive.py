import asyncio
from random import Random

import pytest
from attrs import frozen

from callboard.actors import Actor, Agent, OneOf, Scripted, Topic, on, settle, spawn
from callboard.runtime import explore, invariant, now, simulate


@frozen
class Say:
    word: str


class Listener(Actor):
    def __init__(self, heard):
        self.heard = heard

    @on
    def say(self, message: Say):
        self.heard.append(message.word)


class Speaker(Actor):
    def __init__(self, listener, count, pause=0):
        self.listener, self.count, self.pause = listener, count, pause

    @on
    async def say(self, message: Say):
        if self.pause:
            await asyncio.sleep(self.pause)
        for number in range(self.count):
            self.listener.tell(Say(f"{message.word}{number}"))


def orders(senders, each, pause=0, **options):
    seen = set()

    async def main():
        listener = spawn(Listener, heard := [])
        for word in "abcd"[:senders]:
            spawn(Speaker, listener, each, pause).tell(Say(word))
        await settle()
        seen.add(tuple(heard))

    return seen, explore(main, **options)


@pytest.mark.parametrize("pause", [0, 1])
@pytest.mark.parametrize(
    ("senders", "each", "count"), [(2, 1, 2), (3, 1, 6), (4, 1, 24), (2, 2, 6), (2, 3, 20), (3, 2, 90), (3, 0, 1)]
)
def test_it_sees_every_order_in_about_a_run_each(senders, each, count, pause):
    seen, report = orders(senders, each, pause, strategy="exhaustive")
    assert (len(seen), report.complete) == (count, True)
    assert count <= report.runs <= 2 * count


def test_without_reduction_it_makes_every_interleaving():
    seen, report = orders(3, 2, strategy="unreduced", runs=2000)
    assert (len(seen), report.runs, report.complete) == (90, 1680, True)


def test_it_says_when_it_did_not_finish():
    assert not orders(3, 2, strategy="exhaustive", runs=50)[1].complete
    assert not orders(2, 1, runs=50)[1].complete


TOPIC = Topic("news")
ACTS = ["tell"] * 4 + ["ask", "sleep", "later", "timer", "cancel", "stop", "publish", "subscribe", "alive", "tasks"]


class Player(Actor):
    """Acts on each message as a seeded draw from all that it has heard, so that any change of order spreads."""

    def __init__(self, seed, peers, heard):
        self.seed, self.peers, self.heard, self.fuel = seed, peers, heard, 2

    @on
    async def say(self, message: Say):
        self.heard.append((message.word, now()))
        draw = Random(f"{self.seed}{self.ref.name}{self.heard}").random
        while self.fuel and draw() < 0.75:
            self.fuel -= 1
            await self.act(ACTS[int(draw() * len(ACTS))], self.peers[int(draw() * len(self.peers))])

    async def act(self, act, peer):
        word = Say(f"{self.ref.name}{self.fuel}")
        match act:
            case "tell" | "later":
                peer.tell(word, after=int(act == "later"))
            case "ask":
                self.heard.append(repr(await asyncio.gather(peer.ask(word, timeout=1), return_exceptions=True)))
            case "sleep":
                await asyncio.sleep(1)
            case "timer":
                self.set_timer("timer", word, 1)
            case "cancel":
                self.cancel_timer("timer")
            case "stop":
                peer.stop()
            case "publish":
                TOPIC.publish(word)
            case "subscribe":
                TOPIC.subscribe(self.ref)
            case "alive":
                self.heard.append(peer.alive)
            case "tasks":
                await asyncio.gather(self.act("tell", peer), self.act("alive", peer))


async def play(seed, outcomes):
    peers, logs = [], [[], [], []]
    peers += [spawn(Player, seed, peers, log, name=name) for name, log in zip("abc", logs, strict=True)]
    for peer in peers[: 2 + (seed % 4 == 0)]:
        peer.tell(Say("go"))
    if seed % 5 == 1:  # a timer that races with the end of the settling
        asyncio.get_running_loop().call_later(1, peers[2].tell, Say("alarm"))
    await (asyncio.sleep(1) if seed % 5 == 0 else settle())
    outcomes.add(repr(logs))


def outcomes(seed, strategy, **options):
    seen = set()
    report = explore(lambda: play(seed, seen), strategy=strategy, **options)
    return seen if report.complete else None


@pytest.mark.slow
def test_reduction_loses_no_outcome_of_random_programs():
    compared = varied = seed = 0
    while compared < 200:
        if (everything := outcomes(seed := seed + 1, "unreduced", runs=40)) is not None:
            assert outcomes(seed, "exhaustive") == everything, seed
            compared, varied = compared + 1, varied + (len(everything) > 1)
    assert varied > 80


def test_with_no_departure_a_conducted_run_is_the_plain_run():
    for seed in range(100):
        plain, conducted = (simulate(lambda n: play(n, set()), seed, schedule=it) for it in (None, "seed(0)"))
        assert plain.transcript == conducted.transcript


def test_every_reply_of_a_script_is_tried():
    agent, seen = Agent("triage", Scripted([OneOf("a", "b", "c"), OneOf("x", "y")])), set()

    async def main():
        seen.add((await agent("?")).answer + (await agent("?")).answer)

    report = explore(main, strategy="exhaustive")
    assert (len(seen), report.runs, report.complete) == (6, 6, True)


def test_an_invariant_is_tested_between_steps_that_commute():
    async def main():
        first, second = [], []
        invariant(lambda: len(first) >= len(second), "the first leads")
        spawn(Listener, first).tell(Say("a"))
        spawn(Listener, second).tell(Say("b"))
        await settle()

    failure = explore(main, strategy="exhaustive", check=False).failure
    assert str(failure.error) == "An invariant of main is broken: the first leads"
    with pytest.raises(AssertionError, match="the first leads"):
        simulate(main, schedule=failure.schedule)
