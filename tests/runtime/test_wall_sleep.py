"""`wall_sleep`, `receive(expires=)` and `previous_result` where there is no worker."""

import asyncio
import datetime as dt
import time

import pytest

from callboard.runtime import (
    Journal,
    MissingStandIn,
    StandIn,
    explore,
    live_sync,
    now,
    previous_result,
    question,
    receive,
    replay,
    simulate,
    wall_sleep,
    wall_time,
)

DAY = 86_400
NEW_YEAR = dt.datetime(2030, 1, 1, tzinfo=dt.UTC)


async def naps(*lengths):
    async def nap(length):
        await wall_sleep(length)
        return now()

    return await asyncio.gather(*map(nap, lengths))


def test_it_is_virtual_time_in_a_simulation():
    lengths = 3 * DAY, dt.timedelta(hours=1), NEW_YEAR + dt.timedelta(2), NEW_YEAR - dt.timedelta(2), dt.timedelta(-1)
    run = simulate(naps, *lengths, stand_ins={wall_time: NEW_YEAR})
    assert run.result == [3 * DAY, 3600, 2 * DAY, 0, 0]
    assert replay(run, naps, *lengths).transcript == run.transcript


def test_a_simulated_date_counts_from_the_last_that_wall_time_gave():
    async def main():
        await asyncio.sleep(5)
        tomorrow = await wall_time() + dt.timedelta(1)
        await asyncio.sleep(7)
        await wall_sleep(tomorrow)

    assert simulate(main, stand_ins={wall_time: lambda: NEW_YEAR}).time == 5 + DAY
    with pytest.raises(MissingStandIn, match="a simulation has no date.*wall_time"):
        simulate(naps, NEW_YEAR)


def test_a_reused_sleep_takes_its_own_length():
    assert simulate(naps, 0.001, reuse=live_sync(naps, 0.001)).result == [0.001]


def test_explore_finds_a_race_with_a_sleep_and_injects_no_error_into_it():
    async def sleeps():
        assert await previous_result() is None
        await naps(DAY, DAY)

    async def races():
        order = []

        async def nap(name):
            await wall_sleep(DAY)
            order.append(name)

        await asyncio.gather(nap("a"), nap("b"))
        assert order == ["a", "b"]

    assert not explore(sleeps, faults=True, runs=30, check=False).failure
    assert explore(races, runs=30, check=False).failure


def test_a_message_that_is_late_in_a_simulation_has_expired():
    async def main():
        return await receive(str, expires=60)

    assert simulate(main, stand_ins={"receive": StandIn("in time", 60)}).result == "in time"
    with pytest.raises(TimeoutError, match="No message came in 60 s"):
        simulate(main, stand_ins={"receive": StandIn("late", 61)})


def test_previous_result_takes_a_stand_in():
    assert simulate(previous_result, int, stand_ins={"previous_result": 7}).result == 7
    assert live_sync(previous_result).result is None


@pytest.mark.parametrize("length", [-1, "3 days", True, float("nan"), dt.datetime(2030, 1, 1), dt.date(2030, 1, 1)])
def test_what_is_no_length_and_no_exact_date_is_refused(length):
    with pytest.raises((TypeError, ValueError), match=r"wall_sleep|no time zone"):
        simulate(naps, length)


def test_live_returns_while_the_run_sleeps_and_a_resume_does_not_start_it_over(journal):
    first = live_sync(naps, DAY, journal=journal, run_id="A")
    wakes_at = journal.run("A").wakes_at
    assert (first.status, replay(first, naps, DAY).status) == ("waiting", "waiting")
    assert live_sync(naps, DAY, journal=journal, run_id="A").status == "waiting"
    assert journal.run("A").wakes_at == wakes_at and 0 < DAY - (wakes_at.timestamp() - time.time()) < 600


@pytest.mark.slow
def test_a_machine_whose_clock_is_wrong_goes_by_the_servers(postgres_url, monkeypatch):
    right = time.time()
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 2 * DAY)
    assert live_sync(naps, DAY, journal=postgres_url, run_id="A").status == "waiting"
    assert 0 < Journal(postgres_url).run("A").wakes_at.timestamp() - right - DAY < 600


def test_a_deadline_that_has_passed_does_not_make_a_run_wait(journal):
    async def main():
        await naps(0, dt.datetime(1960, 1, 1, tzinfo=dt.UTC))
        with pytest.raises(TimeoutError):
            await question("Well?", expires=0)

    assert live_sync(main, journal=journal).status == "done"


def test_a_sleep_without_an_end_has_no_time_to_wake(journal):
    live_sync(naps, float("inf"), dt.datetime.max.replace(tzinfo=dt.UTC), journal=journal, run_id="A")
    assert (journal.run("A").status, journal.run("A").wakes_at) == ("waiting", None)
