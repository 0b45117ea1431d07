"""`live` needs no more of a store than its interface says, and orders its work by what that has made durable."""

import asyncio
import datetime as dt
import json
import time

import pytest
from support.shop import until

from callboard.runtime import Journal, RecordingError, Remote, RunInUse, StoredRun, Transcript, effect, live, question
from callboard.runtime._core import Traits
from callboard.runtime._journal import History, store_of
from callboard.runtime._journal._sqlite import _commit
from callboard.runtime._journal._store import EventBatch, RunState


class MemoryStore:
    """Holds one run, and is its own claim. While `held`, no write becomes durable."""

    def __init__(self):
        self.state, self.revisions, self.results = None, {}, []
        self.held, self.waiting, self.owned = False, [], False

    async def claim(self, run_id, main):
        assert not self.owned
        self.owned, self.run_id, self.main = True, run_id, main
        return self

    async def load(self):
        if self.state is None:
            return None
        state, now = self.state, dt.datetime.now(dt.UTC)
        header = json.loads(state.header)
        fields = tuple(header["args"]), header["seed"], state.questions, state.error
        transcripts = [Transcript.from_jsonl("\n".join([state.header, *it, ""])) for it in self.revisions.values()]
        run = StoredRun(self.run_id, state.status, self.main, *fields, now, now)
        return History(run, transcripts, [0.0] * len(transcripts[-1]), self.results)

    def append(self, batch):
        def write():
            lines = self.revisions.setdefault(batch.state.revision, [])
            assert batch.first_seq == len(lines) + 1 and batch.state_changed == (batch.state != self.state)
            lines += batch.lines
            self.state = batch.state

        return self._queue(write)

    def store_result(self, key, data):
        def write():
            assert any(key[0] in line for lines in self.revisions.values() for line in lines)
            self.results.append([*key, data])

        return self._queue(write)

    def release(self):
        return self._queue(lambda: setattr(self, "owned", False))

    async def confirm(self):
        assert self.owned

    def watch(self, on_mail, on_loss):
        """Nobody else can reach it."""

    survived, now = staticmethod(lambda: None), staticmethod(time.time)

    def _queue(self, write):
        loop = asyncio.get_running_loop()
        self.waiting.append((write, future := loop.create_future()))
        if not self.held:
            loop.call_soon(self.flush)
        return future

    def flush(self):
        while self.waiting:
            write, future = self.waiting.pop(0)
            write()
            if not future.done():
                future.set_result(None)

    def let_go(self):
        self.held = False
        self.flush()


@pytest.fixture
def store():
    return MemoryStore()


@pytest.fixture
def start(store, tmp_path):
    journal = Journal(tmp_path / "unused.db")
    journal._store = store
    yield lambda main, **options: asyncio.ensure_future(live(main, journal=journal, run_id="A", **options))
    assert list(tmp_path.iterdir()) == [] and not store.owned


@pytest.fixture
def acts():
    return []


@pytest.fixture
def pay(acts):
    @effect
    async def pay(order: str) -> str:
        acts.append(order)
        return f"paid {order}"

    return pay


def test_a_run_waits_and_resumes_on_another_store(start, pay, acts):
    async def program():
        return await pay("A"), await question("Again?", bool) and await pay("B")

    async def main():
        waiting = await start(program, remote=(remote := Remote()))
        assert (waiting.status, acts, remote.questions) == ("waiting", ["A"], waiting.questions)
        await start(program, answers={waiting.questions[0].id: True})
        return await start(program)

    assert (asyncio.run(main()).result, acts) == (("paid A", "paid B"), ["A", "B"])


def test_nothing_starts_or_is_seen_before_it_is_durable(start, store, pay, acts):
    seen, results = [], []

    async def keep_awake():
        while True:
            await asyncio.sleep(0.001)

    async def program():
        asyncio.create_task(keep_awake())
        results.append(await pay("A"))

    async def step():
        await until(lambda: store.waiting)
        await asyncio.sleep(0.01)
        before = [*seen, *acts, *results]
        store.flush()
        return before

    async def main():
        store.held = True
        run = start(program, on_event=lambda event: seen.append(event.kind))
        steps = [await step() for _ in range(3)]
        store.let_go()
        await run
        return steps

    assert asyncio.run(main()) == [[], ["effect", "A"], ["effect", "A", "paid A"]]
    assert seen == ["effect", "result", "end"]


@pytest.mark.parametrize("withdrawn_by", ["timeout", "cancel"])
def test_a_request_that_is_withdrawn_during_its_commit_is_not_started(start, store, pay, acts, withdrawn_by):
    async def program():
        async with asyncio.timeout(0.2 if withdrawn_by == "timeout" else None):
            await pay("A")

    async def main():
        store.held = True
        run = start(program, remote=(remote := Remote()), check=False)
        await until(lambda: store.waiting)
        await asyncio.sleep(0.25) if withdrawn_by == "timeout" else remote.cancel()
        store.let_go()
        return await run

    assert (asyncio.run(main()).status, acts) == ("failed" if withdrawn_by == "timeout" else "cancelled", [])


def test_a_follower_that_cancels_at_a_request_comes_too_late_to_keep_it_from_starting(start, pay, acts):
    async def main():
        remote = Remote()
        await start(lambda: pay("A"), remote=remote, on_event=lambda event: remote.cancel())

    asyncio.run(main())
    assert acts == ["A"]


def test_events_that_become_durable_after_the_caller_is_cancelled_are_still_shown(start, store, pay, acts):
    seen = []

    async def main():
        store.held = True
        run = start(lambda: pay("A"), on_event=lambda event: seen.append(event.kind))
        await until(lambda: store.waiting)
        run.cancel()
        await until(lambda: len(store.waiting) == 2)
        store.let_go()
        with pytest.raises(asyncio.CancelledError):
            await run

    asyncio.run(main())
    assert (seen, acts) == (["effect"], [])


def batch(seq, status="running"):
    header = '{"callboard":"transcript","format":1,"behaviour":1,"seed":0,"args":[]}'
    line = f'{{"seq":{seq},"time":0,"actor":"main","kind":"note","cause":null,"data":{{}}}}'
    return EventBatch(RunState(header, 1, status, (), None), True, seq, [line], 1.0, ())


def test_a_run_has_one_claim_until_it_is_final(tmp_path):
    store = store_of(Journal(tmp_path / "runs.db"))

    async def main():
        first = await store.claim("A", "main")
        assert await first.load() is None
        await first.append(batch(1))
        with pytest.raises(RunInUse):
            await store.claim("A", "main")
        await first.append(batch(2, "done"))
        second = await store.claim("A", "main")
        history = await second.load()
        await asyncio.gather(first.release(), second.release())
        return history.run.status, len(history.revisions[-1])

    assert asyncio.run(main()) == ("done", 2)


def test_no_write_lands_after_one_has_failed(tmp_path, monkeypatch):
    store = store_of(Journal(tmp_path / "runs.db"))

    def full(commit):
        raise OSError("no space left")

    async def main():
        claim = await store.claim("A", "main")
        await claim.append(batch(1))
        with monkeypatch.context() as patch, pytest.raises(RecordingError, match="no space left"):
            patch.setattr(_commit.Commit, "write", full)
            await claim.append(batch(2))
        for later in (claim.append(batch(3)), claim.store_result(("main:pay:1", 1), {"value": 1})):
            with pytest.raises(RecordingError, match="no space left"):
                await later
        await claim.release()

    asyncio.run(main())
    assert (len(store.history("A").revisions[-1]), store.history("A").results) == (1, [])


@pytest.mark.parametrize("beside_an_act", [False, True])
@pytest.mark.anyio
async def test_a_look_up_needs_no_commit_of_its_own_and_is_durable_before_any_act(start, store, beside_an_act):
    looked, durable = [], []

    @Traits(local=True)
    @effect(model_call=True)
    def price() -> int:
        looked.append(len(store.revisions))
        return 7

    @effect
    async def act(amount: int) -> None:
        durable.append("".join(store.revisions[1]))

    async def main():
        amount, *_ = await asyncio.gather(price(), *[act(0) for _ in range(beside_an_act)])
        await act(amount)
        return amount if await question("Go on?", bool) else None

    waiting = await start(main)
    assert looked == [beside_an_act]
    assert ("main:price:1" in [row[0] for row in store.results]) == beside_an_act
    assert '"id":"main:price:1","attempt":1,"value":7' in durable[-1]
    assert (await start(main, answers={waiting.questions[0].id: True})).result == 7
    assert len(looked) == 1
