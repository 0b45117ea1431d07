import anyio
import pytest

from callboard.actors import Actor, on, settle, spawn
from callboard.patterns import MessageBus, Post, PriorityScheduler, RoundRobinScheduler
from callboard.runtime import now, simulate


async def busy_bus():
    bus = MessageBus()
    await bus.post("boss", "ann", "handoff", ["look"], model_calls=1)
    await bus.post("ann", "boss", "result", "found", model_calls=2)
    await bus.post("boss", "bob", "handoff", "write")
    return bus


@pytest.mark.parametrize(
    ("only", "numbers"),
    [
        ({}, [1, 2, 3]),
        ({"kind": "handoff"}, [1, 3]),
        ({"sender": "ann"}, [2]),
        ({"recipient": "bob"}, [3]),
        ({"sender": "boss", "kind": "result"}, []),
    ],
)
def test_posts_of_one_instant_are_ordered_by_a_counter(only, numbers):
    async def main():
        return [post.seq for post in await (await busy_bus()).history(**only)], now()

    assert simulate(main).result == (numbers, 0)


def test_the_history_is_a_copy_and_model_calls_are_counted():
    async def main():
        bus = await busy_bus()
        history = await bus.history()
        history[0].content.clear()
        history.clear()
        with pytest.raises(ValueError, match="model_calls"):
            await bus.post("a", "b", "c", "d", model_calls=-1)
        return (await bus.history())[0], await bus.model_calls()

    assert simulate(main).result == (Post(1, "boss", "ann", "handoff", ["look"], 1), 3)


def test_a_subscriber_gets_the_posts_for_its_name():
    heard = []

    class Ann(Actor):
        @on
        def hear(self, post: Post) -> None:
            heard.append(post.content)

    async def main():
        bus, ann = MessageBus(), spawn(Ann)
        await bus.subscribe(ann, "ann")
        await bus.post("boss", "ann", "note", "first")
        await bus.post("boss", "bob", "note", "not hers")
        await bus.unsubscribe(ann)
        await bus.post("boss", "ann", "note", "too late")
        await settle()

    simulate(main)
    assert heard == ["first"]


def test_round_robin_goes_round():
    scheduler = RoundRobinScheduler(["a", "b", "c"])
    assert [scheduler.next_agent() for _ in range(4)] == ["a", "b", "c", "a"]
    assert simulate(scheduler.step, str.upper).result == "B"
    assert simulate(scheduler.run, 2, str.upper).result == list("CABCAB")


@pytest.mark.parametrize("shape", [dict, list])
def test_priority_is_highest_first_with_stable_ties(shape):
    scheduler = PriorityScheduler(shape([("z", 1), ("planner", 5), ("a", 1), ("last", -1)]))
    assert simulate(scheduler.run, 2, str).result == ["planner", "z", "a", "last"] * 2


def test_a_run_takes_one_step_at_a_time_and_can_end_early():
    async def act(name):
        await anyio.sleep(1)
        return name, now()

    async def main():
        return await RoundRobinScheduler(["a", "b"]).run(100, act, until=lambda results: len(results) == 3)

    assert simulate(main).result == [("a", 1), ("b", 2), ("a", 3)]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: RoundRobinScheduler([]), "at least one"),
        (lambda: RoundRobinScheduler({"a", "b"}), "not one set"),
        (lambda: PriorityScheduler(["ab"]), "pairs"),
        (lambda: PriorityScheduler({"a": float("nan")}), "must be a number"),
        (lambda: simulate(RoundRobinScheduler(["a"]).run, 0, str), "max_rounds"),
    ],
)
def test_a_scheduler_refuses_mistakes(build, words):
    with pytest.raises((TypeError, ValueError), match=words):
        build()
