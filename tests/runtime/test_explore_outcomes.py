"""The reduced search finds just what the unreduced one finds. tests/soak/searches.py compares many more programs."""

import asyncio
from itertools import count, permutations

import pytest
from attrs import frozen
from support import rules
from support.searches import SIMPLE, Act, Program, Role, compare, generate, message, search

from callboard.actors import Actor, Mailbox, Pattern, on, settle, spawn
from callboard.runtime import explore, now

NUMBERS = count()
SETTLE = Act("settle")


def act(kind, target="self", *acts, seconds=0):
    return Act(kind, target, seconds, message(next(NUMBERS), acts))


def tell(target, *acts):
    return act("tell", target, *acts)


def later(target, *acts):
    return act("later", target, *acts, seconds=1)


def race(*starts, before=(), end=(SETTLE,), faults=(), **roles):
    """One program for each order of the first messages, since what a search misses depends on where it begins."""
    cast = tuple(Role(name, **roles.get(name, {})) for name in "abcd")
    return [Program(cast, (*before, *order, *end), faults) for order in permutations(starts)]


NAP, LONG_NAP = act("sleep", seconds=1), act("sleep", seconds=9)
ASIDE = act("background", "self", act("effect"), act("effect"))  # no settle waits for these
RACES = {
    "a stop of one that stops itself": race(tell("a", act("stop")), tell("b", act("stop", "a"))),
    "a stop of one that fails": race(tell("a", act("fail")), tell("b", act("stop", "a"))),
    "a stop of a parent whose child has gone": race(
        tell("c", act("stop")), tell("b", act("stop", "a")), c={"parent": "a"}
    ),
    "a failure of a parent whose child has gone": race(
        tell("c", act("stop")), tell("a", act("fail")), c={"parent": "a"}
    ),
    "a stop of one that would stop another": race(
        tell("a", act("stop", "c"), act("stop")), tell("c", act("stop", "b")), tell("d", tell("a"), tell("b"))
    ),
    "an ask that fails at once": race(
        tell("a", act("tasks", "self", act("ask", "c"), act("alive"))), tell("b", act("stop", "c"))
    ),
    "a full mailbox that has gone": race(
        tell("a", later("c"), later("c")), tell("b", act("stop", "c")), c={"mailbox": Mailbox(1)}
    ),
    "a watcher that has gone": race(
        tell("a", act("stop")), tell("b", act("stop")), before=[tell("a", act("watch", "b")), NAP]
    ),
    "an asker that has given up": race(
        tell("a", act("timed ask", "c", LONG_NAP, seconds=1)), tell("b", NAP, act("stop", "c"))
    ),
    "a cycle of two asks": race(tell("a", act("ask", "b")), tell("b", act("ask", "a"))),
    "a cycle of asks that a stop breaks": race(
        tell("b", act("ask", "c", act("ask", "a", act("stash"), act("timer", "a", act("ask", "b"), seconds=1)))),
        end=[NAP, act("stop", "c"), LONG_NAP],
    ),
    "two that settle": race(
        tell("a", act("settle"), act("stop", "b")), tell("b", act("settle"), act("stop", "a"))
    ),
    "a settle that is given up": race(
        tell("a", act("timed settle", seconds=1)), tell("c", NAP), end=[LONG_NAP], c={"parent": "a"}
    ),
    "a settle and a result that the last message asks for": race(tell("a", ASIDE), tell("b")),
    "a settle and a result that the last result asks for": race(tell("a", act("effect"), ASIDE), tell("b")),
    "a settle and the handler of a repeating timer": race(
        tell("a", act("repeat", "a", act("cancel", "a"), LONG_NAP, seconds=1)), tell("b", LONG_NAP, NAP)
    ),
    "the order in which a closing run stops cousins": race(
        tell("a", act("spawn", "b")), tell("b", act("spawn", "c")),
        a={"on_stop": (act("alive"),)}, b={"on_stop": (act("alive"),)},
    ),
    "a late message to one that stops": race(tell("a", tell("c")), tell("b", act("stop", "c")), faults=("late",)),
    "a delay that misses a deadline": race(
        tell("a", tell("c")), tell("b", act("sleep", seconds=2)), faults=("late",)
    ),
    "a delay that misses the next deadline": race(
        tell("a", tell("c")), tell("b", act("effect"), NAP), end=[LONG_NAP], faults=("late",)
    ),
    "a delay that is chosen after a settle": race(
        tell("a", ASIDE), tell("b"), end=[SETTLE, act("effect"), LONG_NAP], faults=("slow",)
    ),
    "a stand-in that takes time": race(tell("a", act("slow effect", seconds=1)), later("b", act("effect"))),
    "a crash while an unsafe effect is open": race(
        tell("a", act("unsafe effect", seconds=1)), later("b", act("effect")), faults=("resume",)
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", RACES)
def test_it_finds_each_outcome_of(name):
    for program in RACES[name]:
        problem, whole, _ = compare(program, 1000)
        assert whole.complete and not problem


@pytest.mark.slow
def test_it_finds_each_outcome_of_generated_programs():
    results = [it for seed in range(120) if (it := compare(generate(seed), 30))]
    assert [problem for problem, _, _ in results if problem] == []
    assert len(results) > 70
    assert 2 * sum(reduced.runs for _, _, reduced in results) < sum(whole.runs for _, whole, _ in results)


def test_the_unreduced_search_finds_what_the_rules_allow():
    varied = 0
    for seed in range(60):
        program = generate(seed, SIMPLE)
        found, report = search(program, "unreduced", 30)
        if report.complete:
            assert set(found) == rules.outcomes(program), seed
            varied += len(set(found)) > 1
    assert varied > 20


class Sink(Actor):
    @on
    def take(self, number: int): ...


@frozen
class Sharer(Pattern):
    async def run(self, task, context):
        return context.shared(self.name, lambda: spawn(Sink)).name


def test_it_finds_each_name_that_a_shared_parent_could_give():
    seen = set()

    @frozen
    class Both(Pattern):
        async def run(self, task, context):
            first = asyncio.ensure_future(context.ask(Sharer(name="a"), task))
            await asyncio.sleep(0)  # or the order of the two tasks alone would give both outcomes
            seen.add(((await context.ask(Sharer(name="b"), task)).answer, (await first).answer))
            return "done"

    assert explore(Both(), "Go.", strategy="exhaustive").complete
    assert seen == {("sink", "sink#2"), ("sink#2", "sink")}


def test_a_late_message_holds_up_only_a_settle_above_its_receiver():
    class Waiter(Actor):
        @on
        async def wait(self, other: object):
            began = now()
            other.tell(1)
            await settle()
            assert now() == began

    async def main():
        await spawn(Waiter).ask(spawn(Sink))

    assert explore(main, strategy="exhaustive", faults=["late"]).complete
