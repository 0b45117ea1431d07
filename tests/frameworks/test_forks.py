"""A hosted run is forked at each of its turns. The judges are the server's log and the ledger."""

import asyncio

from support.model_server import KEY

from callboard.runtime import fork, live_sync, replay
from frameworks.shop import ACTS, TASK, Ledger, whole_desk


def test_a_fork_pays_for_the_later_turns_and_does_no_act(subject, stream, server, tmp_path):
    ledger, main = Ledger(tmp_path), whole_desk(subject, server.url, KEY, stream)
    original = live_sync(main, TASK, deps=ledger)
    turns = len(server.requests)
    for turn in range(1, turns + 1):
        before = len(server.requests)
        run = asyncio.run(fork(original, main, TASK, at=f"desk:{turn}", deps=ledger))
        assert (run.result, len(server.requests) - before, ledger.counts()) == (original.result, turns - turn + 1, ACTS)
    before = len(server.requests)
    run = asyncio.run(fork(original, main, TASK, at=f"desk:{turns}", answer="Mine.", deps=ledger))
    assert run.result[0].endswith("Mine.") and len(server.requests) == before
    assert replay(run.transcript, main, TASK).transcript == run.transcript
