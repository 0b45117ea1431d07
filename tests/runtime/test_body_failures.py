"""Which of a body's endings are errors for its call, and which stop the run as a crash does."""

import asyncio
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest
from support.shop import Crash, hang, refund, until

from callboard.runtime import Journal, current_effect, effect, live, live_sync, replay


def exits():
    sys.exit(2)


def cancels():
    raise asyncio.CancelledError


async def exits_here():
    sys.exit(2)


async def exits_in_a_worker():
    await asyncio.to_thread(exits)


async def exits_in_an_inner_effect():
    await effect(exits)()


def exits_in_a_group():
    raise BaseExceptionGroup("two", [SystemExit(2), ValueError()])


async def exits_in_a_resource():
    @asynccontextmanager
    async def opened():
        yield sys.exit(2)

    await current_effect().resources.get("key", opened)


async def awaits_what_was_cancelled():
    (future := asyncio.Future()).cancel()
    await future


async def cancels_its_own_task():
    asyncio.current_task().cancel()
    await asyncio.sleep(0)


async def is_signalled():
    signal.raise_signal(signal.SIGTERM)


async def beside_a_sibling(body):
    failed, sibling = await asyncio.gather(effect(body)(), refund("A"), return_exceptions=True)
    return type(failed).__name__, str(failed), sibling


def in_time(*args, **options):
    return asyncio.run(asyncio.wait_for(live(*args, **options), 60))


def off_the_main_thread(*args, **options):
    with ThreadPoolExecutor() as pool:
        return pool.submit(in_time, *args, **options).result()


@pytest.mark.parametrize(
    ("body", "start", "said"),
    [
        (exits, in_time, "SystemExit: 2"),
        (exits_in_a_worker, in_time, "SystemExit: 2"),
        (exits_in_an_inner_effect, in_time, "SystemExit: 2"),
        (exits_in_a_group, in_time, "SystemExit: 2"),
        (exits_here, off_the_main_thread, "SystemExit: 2"),
        (exits_in_a_resource, off_the_main_thread, "SystemExit: 2"),
        (cancels, in_time, "CancelledError"),
        (awaits_what_was_cancelled, in_time, "CancelledError"),
        (cancels_its_own_task, in_time, "CancelledError"),
    ],
)
def test_an_exit_or_a_cancellation_that_nobody_asked_for_is_an_error_for_that_call(body, start, said):
    run = start(beside_a_sibling, body, deps=[])
    assert (run.result[0], said in run.result[1], run.result[2]) == ("EffectError", True, "refunded A")
    assert replay(run.transcript, beside_a_sibling, body).transcript == run.transcript


def test_an_error_is_the_result_though_a_task_group_left_the_bodys_task_cancelling():
    async def fails():
        raise ValueError("refused")

    async def body():
        async with asyncio.TaskGroup() as group:
            group.create_task(fails())

    (result,) = in_time(effect(body), check=False).transcript.filter("result")
    assert result.data["error"]["text"] == "ValueError: refused"


def crashes():
    raise Crash


def check_it_was_a_crash(path):
    assert Journal(path).run("a").status == "interrupted"
    assert Journal(path).transcript("a").filter("result") == []
    assert live_sync(effect(name="act")(lambda: "done"), journal=path, run_id="a").result == "done"


@pytest.mark.parametrize(
    ("body", "error"),
    [(exits_here, SystemExit), (exits_in_a_resource, SystemExit), (is_signalled, SystemExit), (crashes, Crash)],
)
def test_an_exit_on_the_main_thread_is_a_crash_that_reaches_the_caller(tmp_path, body, error):
    async def host():
        with pytest.raises(error):
            await live(effect(name="act")(body), journal=tmp_path / "runs.db", run_id="a")
        return "the loop lives"

    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        assert asyncio.run(host()) == "the loop lives"
    finally:
        signal.signal(signal.SIGTERM, before)
    check_it_was_a_crash(tmp_path / "runs.db")


@pytest.mark.parametrize("first", ["body", "live"])
def test_a_host_that_cancels_all_its_tasks_leaves_no_result(tmp_path, first):
    async def host():
        act = effect(name="act")(hang.body)
        running = asyncio.create_task(live(act, journal=tmp_path / "runs.db", run_id="a", deps=(log := [])))
        await until(lambda: log)
        tasks = [*asyncio.all_tasks() - {asyncio.current_task(), running}, running]
        for task in tasks if first == "body" else reversed(tasks):
            task.cancel()
        await asyncio.wait(tasks)

    asyncio.run(host())
    check_it_was_a_crash(tmp_path / "runs.db")


async def hops():
    await asyncio.to_thread(int)


async def wraps():
    try:
        await hops()
    except RuntimeError as error:
        raise ConnectionError("The client failed.") from error


@pytest.mark.parametrize("body", [lambda: 1, hops, wraps])
def test_a_host_with_no_thread_to_spare_stops_the_run_and_gives_no_result(tmp_path, body):
    with Journal(tmp_path / "runs.db").kept_open() as journal:
        before = threading.stack_size(1 << 60)  # the system really refuses such a thread
        try:
            loop = asyncio.new_event_loop()  # `asyncio.run` would need a thread to end
            with pytest.raises((RuntimeError, ConnectionError)) as caught:
                loop.run_until_complete(live(effect(name="act")(body), journal=journal, run_id="a", check=False))
        finally:
            threading.stack_size(before)
            loop.close()
    assert "no thread for act" in caught.value.__notes__[0]
    check_it_was_a_crash(tmp_path / "runs.db")
