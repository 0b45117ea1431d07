import asyncio
import contextlib
import datetime as dt
import threading
from urllib.parse import quote

import anyio
import pytest
from attrs import frozen
from support.shop import hang, refund, shop, until

from callboard.runtime import (
    AnswerError,
    CallboardError,
    Deadlock,
    EffectError,
    RecordingError,
    Remote,
    Secret,
    Transcript,
    Unrecordable,
    current_effect,
    effect,
    live,
    live_sync,
    now,
    question,
    receive,
    replay,
    wall_time,
)

pytestmark = pytest.mark.anyio


def replayed(run, main, *args):
    again = replay(run.transcript, main, *args, check=False)
    assert (again.transcript.to_jsonl(), again.status) == (run.transcript.to_jsonl(), run.status)
    return again


def test_the_blocking_form_takes_a_plain_function():
    assert live_sync(lambda n: n + 1, 2).result == 3


async def test_the_blocking_form_refuses_a_running_loop():
    with pytest.raises(CallboardError, match="await live"):
        live_sync(int)


def test_it_runs_in_uvloop(tmp_path):
    uvloop = pytest.importorskip("uvloop")

    async def main():
        await anyio.sleep(0.002)
        return await refund("A")

    run = uvloop.run(live(main, deps=[], journal=tmp_path / "runs.db"))
    assert replayed(run, main).result == "refunded A"


async def test_more_threads_than_the_loops_pool_has_run_at_once():
    barrier = threading.Barrier(40, timeout=60)

    async def main():
        return await asyncio.gather(*(effect(lambda: barrier.wait())() for _ in range(40)))

    run = await live(main)
    assert sorted(run.result) == list(range(40))
    replayed(run, main)


async def test_retries_are_recorded_back_off_and_share_a_key():
    calls = []

    @effect(retries=2, backoff=0.004)
    async def flaky() -> str:
        calls.append((current_effect().key, current_effect().attempt))
        if len(calls) < 3:
            raise ConnectionError("down")
        return "up"

    run = await live(flaky, run_id="r1")
    assert (run.result, run.id, calls) == ("up", "r1", [("r1:main:flaky:1", n) for n in (1, 2, 3)])
    times = [event.time_ns for event in run.transcript]
    assert (times[2] - times[1], times[4] - times[3]) == (4_000_000, 8_000_000)
    replayed(run, flaky)


async def test_keys_differ_between_runs_and_fit_a_header():
    key = effect(lambda: current_effect().key)
    assert (await live(key)).result != (await live(key)).result
    odd = (await live(key, run_id="注文" * 200)).result
    assert odd.isascii()
    assert len(odd) <= 255


@pytest.mark.parametrize(("repeatable", "attempts"), [(True, 2), (False, 1)])
async def test_a_timeout_is_retried_only_if_that_is_safe(repeatable, attempts):
    slow = effect(timeout=0.005, retries=1, backoff=0, repeatable=repeatable)(hang.body)
    run = await live(slow, deps=[], check=False)
    assert (type(run.error), len(run.transcript.filter("effect"))) == (TimeoutError, attempts)
    replayed(run, slow)


async def test_cancelling_reaches_bodies_lets_the_code_clean_up_and_replays():
    log, remote, stopped = [], Remote(), threading.Event()

    @effect
    def poll() -> None:
        log.append("poll")
        if current_effect().cancelled.wait(60):
            stopped.set()

    async def main():
        try:
            await asyncio.gather(hang(), poll())
        finally:
            await refund("A")

    before = asyncio.all_tasks()
    task = asyncio.create_task(live(main, deps=log, remote=remote))
    await until(lambda: len(log) == 2)
    remote.cancel("The user left.")
    run = await task
    assert (run.status, str(run.error), sorted(log[2:])) == ("cancelled", "The user left.", ["hang ended", "refund A"])
    assert asyncio.all_tasks() == before
    await until(stopped.is_set)
    replayed(run, main)


async def test_a_cancelled_stream_keeps_its_chunks():
    @effect
    async def speak() -> str:
        for word in "abc":
            current_effect().emit(word)
        await asyncio.Event().wait()

    remote = Remote()
    task = asyncio.create_task(live(speak, remote=remote))
    async for event in remote.events():
        if event.data.get("value") == "c":
            remote.cancel()
    kinds = [event.kind for event in (await task).transcript]
    assert kinds == ["effect", "chunk", "chunk", "chunk", "cancel", "abandon", "end"]


async def test_cancelling_the_callers_task_keeps_the_recording(tmp_path):
    async def main():
        return await refund("A"), await hang()

    log, path = [], tmp_path / "run.jsonl"
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: live(main, deps=log, record=path))
        await until(lambda: "hang" in log)
        assert len(Transcript.read(path)) == 3
        group.cancel_scope.cancel()
    again = replay(path, main)
    assert (log[-1], again.status, again.transcript.to_jsonl()) == ("hang ended", "interrupted", path.read_bytes())


async def test_a_recording_that_cannot_be_written_stops_the_run_before_it_acts(tmp_path):
    with pytest.raises(RecordingError, match="Cannot write the transcript"):
        await live(refund, "A", deps=(log := []), record=tmp_path / "no" / "run.jsonl")
    assert log == []


async def test_an_error_in_on_event_is_raised():
    with pytest.raises(ZeroDivisionError):
        await live(refund, "A", deps=(log := []), on_event=lambda event: 1 / 0)
    assert log == []


@frozen
class Order:
    item: str
    count: int = 1


async def test_messages_come_in_by_type_and_none_is_lost_to_a_timeout():
    async def main():
        with anyio.move_on_after(0.001):
            await receive(float | None)
        return await receive(Order), await receive(str), await receive(Order)

    remote = Remote()
    for message in ("hi", Order("tea"), {"item": "jam", "count": 2}, b"odd"):
        remote.send(message)
    with pytest.warns(UserWarning, match="did not take 1"):
        run = await live(main, remote=remote)
    assert (run.result, remote.unread) == ((Order("tea"), "hi", Order("jam", 2)), (b"odd",))
    replayed(run, main)
    with pytest.raises(CallboardError, match="has returned"):
        remote.send("late")


async def test_a_remote_answers_a_question():
    remote = Remote()
    task = asyncio.create_task(live(shop, "A", deps=[], remote=remote))
    await until(lambda: remote.questions)
    with pytest.raises(AnswerError, match="takes bool"):
        remote.answer(remote.questions[0].id, "no")
    remote.answer(remote.questions[0].id, False)
    assert (await task).result == "refused"


async def test_on_question_answers_at_once(tmp_path):
    run = await live(shop, "A", deps=[], journal=tmp_path / "runs.db", on_question=lambda it: it.text == "Refund A?")
    assert run.result == "refunded A"


async def test_a_question_expires_in_a_running_process():
    with pytest.raises(TimeoutError, match="Nobody answered"):
        await live(lambda: question("Well?", expires=0.005), remote=Remote())


async def test_a_question_that_nobody_can_answer_fails_the_run():
    run = await live(shop, "A", check=False)
    assert (run.status, "Give live() a journal" in str(run.error)) == ("failed", True)
    replayed(run, shop, "A")


async def test_a_standstill_is_named():
    async def main():
        try:
            await asyncio.Event().wait()
        finally:
            await refund("A")

    run = await live(main, deps=[], check=False)
    assert isinstance(run.error, Deadlock)
    replayed(run, main)


async def test_the_date_is_recorded():
    async def main():
        await anyio.sleep(0.002)
        return now(), await wall_time()

    before = dt.datetime.now(dt.UTC)
    run = await live(main)
    assert run.result[0] == 0.002
    assert before < run.result[1] <= dt.datetime.now(dt.UTC)
    assert replayed(run, main).result == run.result


class Declined(Exception):
    pass


@pytest.mark.parametrize(
    ("error", "raises", "seen"),
    [
        (KeyError("k"), (), KeyError),
        (Declined("no"), Declined, Declined),
        (Declined("no"), (), EffectError),
        (asyncio.CancelledError(), (), EffectError),
    ],
)
async def test_an_exception_makes_the_trip(error, raises, seen):
    @effect(raises=raises)
    async def pay() -> None:
        raise error

    run = await live(pay, check=False)
    assert (type(run.error), type(replayed(run, pay).error)) == (seen, seen)
    assert "in pay" in run.error.__notes__[0]


async def test_a_result_that_cannot_be_recorded_is_named_and_never_run_again(tmp_path):
    log = []

    @effect(retries=3)
    async def fetch() -> dict:
        log.append("ran")
        return {"socket": object()}

    for _ in range(2):
        with pytest.raises(Unrecordable, match=r"fetch ran.*\['socket'\]"):
            await live(fetch, journal=tmp_path / "runs.db", run_id="r")
    assert log == ["ran"]


async def test_a_secret_reaches_no_recording(tmp_path):
    value, client = "sk-9/x y", {}

    @effect
    def connect(key: Secret) -> tuple:
        client["key"] = key.value
        current_effect().emit(key.value)
        return {key.value: f"https://host/?k={quote(key.value)}"}, key.value.encode()

    @effect
    async def call() -> None:
        raise PermissionError(f"bad key {client['key']}")

    async def main(key):
        with pytest.raises(CallboardError, match="only inside an @effect"):
            _ = key.value
        assert await connect(key) == ({"[secret]": "https://host/?k=[secret]"}, b"[secret]")
        await call()

    with pytest.raises(PermissionError, match=r"bad key \[secret\]"):
        await live(main, Secret(value), journal=tmp_path / "runs.db", record=tmp_path / "run.jsonl")
    assert [path.name for path in tmp_path.iterdir() if b"sk-9" in path.read_bytes()] == []


async def test_a_resource_is_opened_once_and_closed_by_its_own_task():
    log = []

    @contextlib.asynccontextmanager
    async def connection():
        log.append("open")
        if len(log) == 1:
            raise ConnectionError
        async with anyio.create_task_group():
            yield "line"
        log.append("close")

    @effect(retries=1, backoff=0)
    async def use() -> str:
        return await current_effect().resources.get("db", connection)

    async def main():
        return await use(), *await asyncio.gather(use(), use())

    assert ((await live(main)).result, log) == (("line",) * 3, ["open", "open", "close"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"answers": {"q": True}}, "Give the journal"),
        ({"answers": [True]}, "maps each"),
        ({"run_id": 17}, "one line of text"),
        ({"journal": ":memory:"}, "is a file"),
        ({"journal": "a.db", "record": "a.db"}, "same file"),
        ({"on_event": until}, "plain function"),
    ],
)
async def test_a_wrong_option_is_explained(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        await live(int, **options)
