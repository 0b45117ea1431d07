"""Workers in processes of their own are killed, frozen and stopped. `make soak-failover` does so at random."""

import asyncio
import fcntl
import os
from contextlib import ExitStack

import pytest
from support.failover import audit
from support.failover.ledger import Ledger
from support.failover.programs import held, let_go
from support.failover.worker import Worker, until

from callboard.runtime import Journal, ResumeError, replay

pytestmark = [pytest.mark.slow, pytest.mark.anyio]

NEVER = 3600  # a lease or a grace that no test outlasts


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)


@pytest.fixture
def journal(address):
    return Journal(address)


@pytest.fixture
def new_worker(address, ledger):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Worker(address, ledger, **{"lease": NEVER} | options))


def acts(ledger, run):
    return [(it.step, it.attempt, it.pid) for it in ledger.read("act", run=run)]


async def in_flight(ledger, run, attempt):
    await until(lambda: ledger.read("act", run=run, step="hold", attempt=attempt))


async def result_of(handle):
    return await asyncio.wait_for(handle.result(), 60)


async def test_a_killed_workers_run_is_taken_over_without_waiting_for_its_lease(journal, ledger, new_worker):
    handle, first = await journal.start("held", "A", run_id="A"), new_worker()
    await in_flight(ledger, "A", 1)
    second = new_worker()
    let_go(ledger, "A", 2)
    first.kill()

    assert await result_of(handle) == ["A/first#1", "A/hold#2", "A/last#1"]
    assert acts(ledger, "A") == [
        ("first", 1, first.pid),
        ("hold", 1, first.pid),
        ("hold", 2, second.pid),
        ("last", 1, second.pid),
    ]
    assert len({it.key for it in ledger.read("act", step="hold")}) == 1
    transcript = journal.transcript("A")
    assert replay(transcript, held, "A").transcript.to_jsonl() == transcript.to_jsonl()


def freeze_between_commits(worker, address):
    """A process that is frozen in a commit keeps a SQLite file from all others until it thaws."""
    worker.freeze()
    if audit.is_file(address):
        with open(address, "r+b") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 2, 0x4000_0200, os.SEEK_SET)
            except OSError:
                return worker.thaw()
    return True


async def test_a_frozen_worker_that_thaws_writes_nothing_and_starts_no_effect(address, journal, ledger, new_worker):
    handle = await journal.start("blocked", "A", run_id="A")
    audit.install(address)
    first = new_worker(lease=1)
    await in_flight(ledger, "A", 1)
    await until(lambda: freeze_between_commits(first, address))
    new_worker()
    await in_flight(ledger, "A", 2)
    before = journal.transcript("A")

    let_go(ledger, "A", 1)
    first.thaw()
    [warning] = await until(lambda: ledger.read("log", pid=first.pid))
    first.terminate()
    assert await first.exit_code() == 0
    assert "'A'" in warning.text and "lease ran out" in warning.text
    assert journal.transcript("A") == before

    let_go(ledger, "A", 2)
    assert await result_of(handle) == ["A/hold#2", "A/beside#2", "A/last#1"]
    assert [it.step for it in ledger.read("act", pid=first.pid)] == ["hold"]
    records = audit.records(address)
    assert (len(audit.takeovers(records)), audit.stale_writes(records)) == (1, [])


async def test_sigterm_lets_an_effect_finish_and_hands_the_run_back(journal, ledger, new_worker):
    handle, first = await journal.start("held", "A", run_id="A"), new_worker(grace=NEVER)
    await in_flight(ledger, "A", 1)
    first.terminate()
    await until(lambda: ledger.read("signal", pid=first.pid))
    let_go(ledger, "A", 1)
    assert await first.exit_code() == 0
    assert acts(ledger, "A") == [("first", 1, first.pid), ("hold", 1, first.pid)]

    second = new_worker()
    assert await result_of(handle) == ["A/first#1", "A/hold#1", "A/last#1"]
    assert acts(ledger, "A")[2:] == [("last", 1, second.pid)]


async def test_a_run_that_kills_its_workers_is_set_aside_and_can_be_put_back(journal, ledger, new_worker):
    others = [await journal.start("held", run, run_id=run) for run in "AB"]
    worker = new_worker()
    for run in "AB":
        await in_flight(ledger, run, 1)
    killer = await journal.start("killer", "K", run_id="K")

    ending = asyncio.ensure_future(result_of(killer))
    while not ending.done():
        await until(lambda: ending.done() or worker.process.poll() is not None)  # noqa: B023
        if len(ledger.read("act", step="crash")) == 3:  # the others have died with it, and now end at once
            for run in "AB":
                for attempt in range(1, 10):
                    let_go(ledger, run, attempt)
        worker = worker if ending.done() else new_worker()
    with pytest.raises(ResumeError, match="set aside.*8 times in a row"):
        await ending
    assert [(await result_of(it))[-1].partition("#")[0] for it in others] == ["A/last", "B/last"]  # at any attempt
    assert [it.id for it in journal.runs("aside")] == ["K"]

    (ledger.folder / "mended").touch()
    await killer.resume()
    assert await result_of(killer) == ["K/first#1", "K/crash#9"]
