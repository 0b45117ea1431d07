import asyncio
import multiprocessing
import random
import time
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import datetime

import anyio
import pytest
from attrs import frozen
from support.races import Go, Hop, Later, race

from callboard.actors import Actor, Agent, OneOf, Scripted, on, settle, spawn
from callboard.runtime import (
    CallboardError,
    Deadlock,
    Nondeterminism,
    StepLimit,
    explore,
    invariant,
    record,
    rng,
    run_twice,
    simulate,
)

STRATEGIES = ["uniform", "pct", "pos", "exhaustive"]


@frozen
class Word:
    text: str


class Log(Actor):
    def __init__(self, words):
        self.words = words

    @on
    def word(self, message: Word):
        self.words.append(message.text)


async def two_words(names="ab"):
    log = spawn(Log, words := [])
    for name in names:
        spawn(Later, 1, log, Word(name), name=name)
    await settle()
    return words


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_what_asyncio_promises_is_kept(strategy):
    async def main():
        loop, seen, lock, queue = asyncio.get_running_loop(), [], asyncio.Lock(), asyncio.Queue()

        async def start():
            seen.append("started")

        for number in range(3):
            loop.call_soon(seen.append, number)
        task = asyncio.create_task(start())
        await asyncio.sleep(0)
        assert seen == [0, 1, 2, "started"] and task.done()

        async def guarded():
            async with lock:
                queue.put_nowait("in")
                await asyncio.sleep(1)
                queue.put_nowait("out")

        async with anyio.create_task_group() as group:
            for _ in range(3):
                group.start_soon(guarded)
        assert [queue.get_nowait() for _ in range(6)] == ["in", "out"] * 3

    assert explore(main, runs=50, strategy=strategy).runs > 1


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_actor_that_polls_is_not_starved(strategy):
    class Poller(Actor):
        ready = False

        @on
        def poll(self, message: Hop):
            if not self.ready:
                self.ref.tell(message)

        @on
        def go(self, message: Go):
            self.ready = True

    async def main():
        poller = spawn(Poller)
        poller.tell(Hop(0))
        spawn(Later, 1, poller, Go())
        await settle()

    assert not explore(main, runs=8, strategy=strategy).complete


def test_ready_tasks_are_reordered():
    async def main():
        done = []

        async def work(name):
            done.append(name)

        await asyncio.gather(work("a"), work("b"), work("c"))
        assert done[-1] != "a"

    failure = explore(main, check=False).failure
    assert len(failure.departures) == 1 and failure.departures[0].endswith("ran before main's task work#1")
    assert simulate(main, schedule=failure.schedule, check=False).transcript == failure.transcript


def test_a_cancelled_timer_is_no_choice():
    async def main():
        timer = asyncio.get_running_loop().call_later(0, print)
        timer.cancel()
        await two_words("a")

    assert explore(main, strategy="unreduced").runs == 1


def test_a_bug_in_memory_that_actors_share_still_shrinks():
    async def main():
        words = []
        for name in "abcdef":
            spawn(Later, 3, spawn(Log, words), Word(name))
        await settle()
        assert words.index("b") < words.index("e")

    for seed in range(5):
        assert len(explore(main, seed=seed, check=False).failure.departures) == 1


def test_a_deadlock_and_a_run_that_never_ends_are_found():
    async def stuck():
        if await two_words() != ["a", "b"]:
            await asyncio.Event().wait()

    async def endless():
        words = await two_words()
        while words != ["a", "b"]:
            await asyncio.sleep(1)

    with pytest.raises(Deadlock):
        explore(stuck)
    with pytest.raises(StepLimit, match="max_steps=500"):
        explore(endless, max_steps=500)


def test_a_busy_run_that_never_ends_shrinks():
    class Spinner(Actor):
        @on
        def go(self, message: Go):
            self.ref.tell(message)

    async def main():
        if await two_words("abcd") != list("abcd"):
            for _ in range(3):
                spawn(Spinner).tell(Go())
            await settle()

    failure = explore(main, max_steps=10_000, check=False).failure
    assert (type(failure.error), len(failure.departures)) == (StepLimit, 1)


def test_the_result_can_be_held_to_be_the_same_in_every_order():
    failure = explore(two_words, same_result=True, check=False).failure
    assert str(failure.error) == "The result depends on the order: ['b', 'a'], but by default ['a', 'b']."
    assert simulate(two_words, schedule=failure.schedule).result == ["b", "a"]
    assert explore(two_words, same_result=sorted, runs=30).failure is None


def test_another_reply_may_give_another_result():
    agent = Agent("a", Scripted([OneOf("yes", "no")]))
    assert explore(agent, "?", same_result=True, runs=20).failure is None


def test_an_invariant_holds_in_a_plain_run_too_and_after_the_last_step():
    async def main():
        words = []
        invariant(lambda: not words)
        await asyncio.sleep(1)
        words.append("last")

    with pytest.raises(AssertionError, match="An invariant of main is broken"):
        simulate(main)


def test_a_schedule_carries_its_seed_and_any_name():
    async def main():
        record("drew", value=rng().random())
        assert await two_words(["it's (a); 100%", 'é, "$b"']) < ["é"]

    failure = explore(main, seed=-9, check=False).failure
    assert not set(failure.schedule) & set("'\"$\\")
    assert simulate(main, schedule=failure.schedule, check=False).transcript == failure.transcript
    with pytest.raises(ValueError, match="its own seed, -9"):
        simulate(main, seed=1, schedule=failure.schedule)


def test_the_report_is_the_same_on_any_number_of_workers():
    def search(executor, fixed=False):
        options = {"runs": 150, "seed": 1, "strategy": "pct", "check": False, "executor": executor}
        report = explore(race, "three philosophers", fixed, **options)
        return report.runs, str(report)

    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes, ThreadPoolExecutor(3) as threads:
        assert search(None) == search(processes) == search(threads)
        assert search(None, fixed=True) == search(processes, fixed=True)


def test_progress_and_the_time_limit():
    told = []
    assert explore(two_words, runs=5, progress=told.append).runs == told[-1] == 5
    assert explore(two_words, runs=10**9, time_limit=0).runs == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runs": 0}, "runs must be"),
        ({"strategy": "best"}, "no strategy 'best'"),
        ({"faults": ["lost"]}, "no fault 'lost'"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"strategy": "exhaustive", "executor": object()}, "cannot be spread"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        explore(two_words, **options)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lambda: time.time_ns(), r"time\.time_ns\(\) in test_explore_checks.py, line \d+, reads the wall clock"),
        (lambda: datetime.now().isoformat(), r"datetime\.now\(\) in"),
        (lambda: random.random(), r"random\.random\(\) in .*Use rng"),
        (lambda: random.randint(0, 2**60), r"random\.randint\(\) in"),
        (lambda: uuid.uuid4().hex, r"uuid\.uuid4\(\) in"),
        (iter(range(100)).__next__, "state that outlives a run"),
    ],
)
def test_code_that_does_not_repeat_is_named_with_the_first_event_that_differs(source, cause):
    async def main():
        record("same", value=rng().random())
        record("other", value=source())

    with pytest.raises(Nondeterminism, match=rf"(?s)Event 2 differs, at main: value: .*Likely cause: {cause}"):
        explore(main)


async def walks_a_set():
    for name in {"ann", "bob", "cy", "di"}:
        record("met", name=name)


@pytest.mark.slow
def test_the_order_of_a_set_of_texts_is_caught_in_a_fresh_process():
    run_twice(walks_a_set, fresh_process=False)
    with pytest.raises(Nondeterminism, match="Likely cause: the order of a set"):
        run_twice(walks_a_set)
    run_twice(two_words)
    with pytest.raises(CallboardError, match="pass fresh_process=False"):
        run_twice(lambda: None)
