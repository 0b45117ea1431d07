import asyncio
import logging
import tracemalloc

import anyio
import pytest
import structlog
from support.probes import Probe, Work, dead_letters

from callboard.actors import Actor, Ref, on, settle, spawn
from callboard.runtime import StepLimit, logger, rng, simulate


def test_actors_stop_in_reverse_order_of_birth():
    class Tidy(Actor):
        @on
        async def wait(self, message: str):
            try:
                await anyio.sleep_forever()
            finally:
                order.append(f"{self.ref.name} cleans up")

        @on
        def breed(self, message: int):
            spawn(Tidy, name="c")

        def on_stop(self):
            order.append(self.ref.name)

    async def main():
        a, b = spawn(Tidy, name="a"), spawn(Tidy, name="b")
        await a.ask(1)
        a.tell("wait")
        b.tell("wait")
        await anyio.sleep(1)

    order = []
    simulate(main)
    assert order == ["c", "b", "b cleans up", "a", "a cleans up"]


def test_undelivered_mail_is_recorded_as_dead_letters():
    async def main():
        probe = spawn(Probe)
        probe.tell(Work("in hand", 5))
        probe.tell("queued")
        probe.tell("delayed", after=60)
        await anyio.sleep(1)
        probe.tell("on its way")

    run = simulate(main)
    assert sorted(dead_letters(run)) == [(text, "the run ended") for text in ("delayed", "on its way", "queued")]
    assert run.time == 1


def test_no_task_outlives_its_run():
    class Spinner(Actor):
        def __init__(self):
            tasks.append(asyncio.create_task(anyio.sleep_forever()))

    async def main():
        spawn(Spinner)
        tasks.append(asyncio.create_task(anyio.sleep(99)))

    tasks = []
    simulate(main)
    assert [task.cancelled() for task in tasks] == [True, True]


def test_a_run_that_never_stops_moving_names_who_is_busiest():
    class Echo(Actor):
        @on
        def back(self, other: Ref):
            other.tell(self.ref)

    async def main():
        spawn(Probe, name="bystander")
        spawn(Echo, name="ping").tell(spawn(Echo, name="pong"))
        await settle()

    with pytest.raises(StepLimit, match=r"after 500 steps.*Busiest: main/p.ng, main/p.ng.*raise max_steps"):
        simulate(main, max_steps=500)


def test_an_idle_actor_is_no_task_and_takes_under_a_kilobyte():
    class Idle(Actor):
        @on
        def poke(self, message: int): ...

    async def main():
        tracemalloc.start()
        for _ in range(5000):
            spawn(Idle).tell(1)
        await settle()
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size / 5000, len(asyncio.all_tasks())

    size, tasks = simulate(main).result
    assert tasks == 1
    assert size <= 1000


def test_each_actor_has_its_own_random_stream():
    class Die(Actor):
        @on
        def roll(self, message: str):
            return rng().random()

    async def main(names):
        return {name: await spawn(Die, name=name).ask("roll") for name in names}

    alone, together = simulate(main, "a", seed=1).result, simulate(main, "ba", seed=1).result
    assert alone["a"] == together["a"] != together["b"]
    assert simulate(main, "a", seed=2).result != alone


async def noisy():
    probe = spawn(Probe)
    probe.stop()
    await anyio.sleep(2)
    probe.tell("lost")
    await settle()


def test_the_library_is_quiet_and_configures_nothing(capfd):
    handlers = list(logging.getLogger().handlers)
    assert dead_letters(simulate(noisy))
    assert capfd.readouterr() == ("", "")
    assert not structlog.is_configured()
    assert logging.getLogger().handlers == handlers


def test_logs_are_bound_to_the_run_the_actor_and_the_virtual_time():
    async def main():
        await noisy()
        logger().info("mine")

    try:
        with structlog.testing.capture_logs() as logs:
            simulate(main, seed=3)
    finally:
        structlog.reset_defaults()
    assert [(log["event"], log["run"], log["actor"], log["virtual_time"]) for log in logs] == [
        ("dead letter", "seed-3", "main/probe", 2),
        ("mine", "seed-3", "main", 2),
    ]
