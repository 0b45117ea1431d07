"""A tool asks a person, or sleeps for long. The run leaves its process, and goes on in another."""

import asyncio
import time
from collections import Counter

from support.model_server import KEY

from callboard.runtime import Journal, live_sync, replay, serve, simulate, wall_sleep
from frameworks import model
from frameworks.processes import PATIENCE, forked, in_a_fork
from frameworks.shop import NOWHERE, TASK, Ledger, notify, refund, send_money
from frameworks.subjects import Setup, hosted_desk, load

DAY = 24 * 3600


def refund_desk(subject, stream, server):
    return hosted_desk(subject, Setup(server.url, KEY, stream, [notify], [refund]))


def check_nothing_was_done_twice(answer, server, ledger):
    assert "refund A17" in answer
    assert ledger.counts() == {"notify A17": 1, "refund A17": 1}
    assert set(Counter(model.decision_for(seen.body) for seen in server.requests).values()) == {1}


def test_an_approval_waits_and_resumes_in_another_process(subject, stream, server, tmp_path):
    ledger = Ledger(tmp_path)

    def go(**answers):
        desk = refund_desk(subject, stream, server)
        return live_sync(desk, TASK, journal=tmp_path / "runs.db", run_id="A17", deps=ledger, answers=answers)

    waiting = go()
    assert (waiting.status, [it.text for it in waiting.questions]) == ("waiting", ["Refund A17?"])
    assert ledger.counts() == {"notify A17": 1}

    asked = len(server.requests)
    assert in_a_fork(lambda: go().questions) == waiting.questions
    assert len(server.requests) == asked

    answer = in_a_fork(lambda: go(**{waiting.questions[0].id: True}).result)
    check_nothing_was_done_twice(answer, server, ledger)
    recording = Journal(tmp_path / "runs.db").transcript("A17")
    assert replay(recording, refund_desk(subject, stream, server), TASK).result == answer


def test_an_approval_passes_from_one_worker_to_another(subject, stream, server, tmp_path):
    ledger, journal = Ledger(tmp_path), Journal(tmp_path / "runs.db")
    load(subject)

    def work():
        asyncio.run(serve(journal, {"desk": refund_desk(subject, stream, server)}, deps=ledger))

    async def until_it_waits():
        while (stored := await handle.info()).status != "waiting":
            assert stored.status in ("queued", "running"), stored
            await asyncio.sleep(0.02)
        return stored.questions

    handle = asyncio.run(journal.start("desk", TASK))
    with forked(work):
        (asked,) = asyncio.run(asyncio.wait_for(until_it_waits(), PATIENCE))
    assert (asked.text, ledger.counts()) == ("Refund A17?", {"notify A17": 1})

    asyncio.run(handle.answer(asked.id, True))
    with forked(work):
        answer = asyncio.run(asyncio.wait_for(handle.result(), PATIENCE))
    check_nothing_was_done_twice(answer, server, ledger)


def sleepy_desk(subject, stream, url, seconds):
    async def refund(order: str) -> str:
        """Refunds an order, after a time to cool off."""
        await wall_sleep(seconds)
        return await send_money(order)

    return hosted_desk(subject, Setup(url, KEY, stream, [notify], [refund]))


def test_a_tool_sleeps_for_a_day_in_a_simulation(subject, stream):
    stand_ins = {"model": model.stand_in, notify: "notify A17 is done", send_money: "refund A17 is done"}
    run = simulate(sleepy_desk(subject, stream, NOWHERE, DAY), TASK, stand_ins=stand_ins)
    assert "refund A17" in run.result
    assert DAY <= run.time < DAY + 60


def test_a_run_leaves_while_a_tool_sleeps(subject, stream, server, tmp_path):
    ledger = Ledger(tmp_path)

    def go(seconds):
        desk = sleepy_desk(subject, stream, server.url, seconds)
        return live_sync(desk, TASK, journal=tmp_path / "runs.db", run_id=str(seconds), deps=ledger)

    assert go(DAY).status == go(DAY).status == "waiting"
    assert ledger.counts() == {"notify A17": 1}

    ledger.path.unlink()
    server.requests.clear()
    while (run := go(0.2)).status == "waiting":
        time.sleep(0.2)
    check_nothing_was_done_twice(run.result, server, ledger)
