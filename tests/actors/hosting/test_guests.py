"""Threads, chance and the ways out of a process, inside a hosted function and outside one."""

import asyncio
import concurrent.futures
import contextvars
import gc
import inspect
import os
import pickle
import queue
import random
import re
import socket
import subprocess
import sys
import threading
import urllib.request
import uuid
from random import random as imported_early

import anyio
import httpx
import httpx2
import openai
import pytest
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.web import NOWHERE, Web, mocked

from callboard.actors import hosted
from callboard.runtime import CallboardError, effect, explore, live_sync, question, replay, run_twice, simulate


@hosted
async def nothing(): ...


@pytest.fixture(autouse=True)
def patched():
    simulate(nothing)


def in_a_pool(function):
    async def hop():
        with concurrent.futures.ThreadPoolExecutor() as pool:
            return pool.submit(function).result()

    return hop()


HOPS = [
    asyncio.to_thread,
    anyio.to_thread.run_sync,
    in_a_pool,
    lambda function: asyncio.get_running_loop().run_in_executor(None, function),
]


@pytest.mark.parametrize("hop", HOPS)
def test_a_hop_to_a_thread_runs_in_place_and_takes_no_turn(hop):
    variable = contextvars.ContextVar("variable", default="kept")

    @hosted
    async def main():
        order = []
        asyncio.get_running_loop().call_soon(order.append, "callback")
        same = await hop(lambda: variable.set("leaked") and threading.get_ident()) == threading.get_ident()
        with pytest.raises(ZeroDivisionError):
            await hop(lambda: 1 / 0)
        return same, list(order), variable.get()

    assert simulate(main).result == (True, [], "kept")
    assert asyncio.run(main())[0] is False


@pytest.mark.parametrize("hop", [HOPS[0], HOPS[1], HOPS[3]])
def test_code_that_is_not_hosted_is_still_refused_a_thread(hop):
    async def main():
        await nothing()
        await hop(int)

    with pytest.raises(CallboardError, match="A thread cannot be used inside a run"):
        simulate(main)


def test_a_second_loop_runs_in_place_what_waits_for_nothing():
    def in_a_thread():
        with asyncio.Runner() as runner:
            return runner.run(asyncio.sleep(0, 1)) + len(asyncio.all_tasks(runner.get_loop()))

    @hosted
    async def main():
        return await asyncio.to_thread(in_a_thread), await asyncio.to_thread(asyncio.run, asyncio.sleep(0, 2))

    assert simulate(main).result == asyncio.run(main()) == (1, 2)


def test_a_run_that_leaves_cancels_hosted_tasks_and_nothing_that_they_then_ask_for_acts(tmp_path):
    @effect
    def undo() -> None:
        seen.append("acted")

    async def steps():
        try:
            yield await question("May I?", bool)
        except BaseException as error:
            with anyio.CancelScope(shield=True):
                seen.append(await asyncio.create_task(asyncio.sleep(0, type(error))))
                await undo()
            raise

    async def drain():
        return [it async for it in steps()]

    @hosted
    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(drain)

    seen, where = [], {"journal": tmp_path / "runs.db", "run_id": "A17"}
    run = live_sync(main, **where)
    assert (run.status, run.transcript.events[-1].data["name"], seen) == (
        "waiting",
        "question",
        [asyncio.CancelledError],
    )
    assert live_sync(main, answers={run.questions[0].id: True}, **where).status == "done"


@pytest.mark.parametrize("whose", ["package", "user"])
def test_an_error_that_nobody_awaited_fails_the_run_only_if_the_users_code_had_part_in_it(whose):
    async def own():
        await anyio.Lock().__aexit__(None, None, None)

    @hosted
    async def main():
        task = asyncio.create_task(own() if whose == "user" else anyio.Lock().__aexit__(None, None, None))
        await asyncio.wait([task])

    assert simulate(main, check=False).status == ("failed" if whose == "user" else "done")


def test_a_task_that_inherits_nothing_is_hosted_too():
    @hosted
    async def main():
        loop = asyncio.get_running_loop()
        loop.call_soon_threadsafe((called := loop.create_future()).set_result, 1)
        return await called + await loop.create_task(asyncio.to_thread(int, "2"), context=contextvars.Context())

    assert simulate(main).result == 3


def draws():
    cards = list(range(20))
    random.shuffle(cards)
    return imported_early(), random.randint(0, 10**9), random.gauss(), str(uuid.uuid4()), cards


@hosted
async def draw():
    return draws()


def test_chance_repeats_by_the_seed_and_leaves_the_process_alone():
    state = random.getstate()
    first, again, other = (simulate(draw, seed=seed).result for seed in (1, 1, 2))
    assert first == again
    assert all(ours != theirs for ours, theirs in zip(first, other, strict=True))
    assert random.getstate() == state


def test_live_runs_and_calls_draw_apart_and_a_replay_repeats():
    async def main():
        return [(await draw())[3] for _ in range(2)]

    runs = [live_sync(main) for _ in range(2)]
    assert len({it for run in runs for it in run.result}) == 4
    assert replay(runs[0].transcript, main).result == runs[0].result


def test_no_order_changes_what_parallel_tasks_draw():
    async def part():
        await asyncio.sleep(1)
        return draws(), await draw()

    @hosted
    async def main():
        return await asyncio.gather(part(), part(), part())

    assert len({it[3] for pair in simulate(main).result for it in pair}) == 6
    assert explore(main, runs=30, same_result=True).failure is None


def test_a_draw_on_first_use_shifts_no_other():
    def set_up():
        return cache or cache.append(uuid.uuid4())

    @hosted
    async def main():
        set_up()
        return draws()

    cache = []
    run_twice(main, fresh_process=False)


def test_seeding_gives_pythons_own_sequence():
    @hosted
    async def main():
        random.seed(7)
        return random.random(), random.randrange(1000)

    judge = random.Random(7)
    assert simulate(main).result == (judge.random(), judge.randrange(1000))


def test_outside_chance_is_as_it_was():
    @effect
    def in_a_body() -> float:
        return random.random()

    @hosted
    async def main():
        return await in_a_body()

    judge, state = random.Random(5), random.getstate()
    try:
        random.seed(5)
        assert [imported_early(), live_sync(main).result] == [judge.random(), judge.random()]
        assert random.sample(range(99), 3) == judge.sample(range(99), 3)
    finally:
        random.setstate(state)
    assert 0 <= pickle.loads(pickle.dumps(random.random))() < 1


WAYS_OUT = {
    "httpx": ("A sync HTTP client", lambda web, _: httpx.get(web.url, verify=False)),
    "httpx2": ("A sync HTTP client", lambda web, _: httpx2.get(web.url, verify=False)),
    "openai": ("A sync HTTP client", lambda web, _: openai.OpenAI(base_url=web.url, api_key="k").models.list()),
    "urllib": ("A sync HTTP client", lambda web, _: urllib.request.urlopen(web.url)),
    "socket": ("A socket", lambda web, _: socket.create_connection(("127.0.0.1", web.port))),
    "connected": ("A socket", lambda _, connected: connected.sendall(b"GET / HTTP/1.1\r\n\r\n")),
    "streams": ("A socket", lambda web, _: asyncio.open_connection("127.0.0.1", web.port)),
    "run": ("A subprocess", lambda *_: subprocess.run([sys.executable, "-c", ""])),
    "system": ("A subprocess", lambda *_: os.system("true")),
    "exec": ("A subprocess", lambda *_: asyncio.create_subprocess_shell("true")),
    "thread": ("A thread", lambda *_: threading.Thread(target=int, daemon=True).start()),
    "queue": ("A wait for another thread", lambda *_: queue.Queue().get(timeout=5)),
    "from_thread": ("A second event loop", lambda *_: anyio.from_thread.run(asyncio.sleep, 1)),
    "future": ("A second event loop", lambda *_: concurrent.futures.Future().result()),
    "asyncio.run": ("A second event loop", lambda *_: asyncio.run(asyncio.sleep(1))),
}  # fmt: skip


@pytest.mark.parametrize("way", WAYS_OUT)
def test_another_way_out_fails_the_run_with_its_line_though_it_is_caught(way, caplog):
    what, act = WAYS_OUT[way]

    @hosted
    async def main():
        try:
            await it if inspect.isawaitable(it := act(web, connected)) else None
        except Exception:
            return "The tool failed."

    with Web(lambda _: (200, {}, b"")) as web, socket.socket() as connected:
        web.port = int(web.url.rpartition(":")[2])
        connected.connect(("127.0.0.1", web.port))
        with pytest.raises(CallboardError, match=f"{what} cannot be used in the hosted function main") as raised:
            live_sync(main)
    lines = act.__code__.co_firstlineno, main.__wrapped__.__code__.co_firstlineno + 3
    assert any(re.search(rf"\(test_guests.py, line {line}[,)]", str(raised.value)) for line in lines)
    assert (web.requests, caplog.text) == ([], "")


def test_an_effect_and_a_stand_in_may_do_all_that():
    def shell() -> str:
        return subprocess.run(["echo", "hi"], capture_output=True, text=True).stdout

    marked = effect(shell)

    @hosted
    async def main():
        return await marked()

    assert live_sync(main).result == simulate(main, stand_ins={"shell": shell}).result == "hi\n"


def test_a_package_may_start_a_thread_for_its_own_chores():
    @hosted
    async def main():
        made.append(BatchSpanProcessor(InMemorySpanExporter()))

    made = []
    assert simulate(main).status == "done"
    made[0].shutdown()


def test_collecting_a_client_starts_no_task():
    @hosted
    async def main():
        openai.AsyncOpenAI(base_url=NOWHERE, api_key="k")
        gc.collect()
        return len(asyncio.all_tasks())

    assert simulate(main).result == 1


def test_a_task_that_a_finalizer_starts_shifts_no_other():
    class Tidy:
        def __del__(self):
            tasks.append(asyncio.ensure_future(asyncio.sleep(0)))

    @hosted
    async def main(collects):
        if collects:
            Tidy()
        return await asyncio.create_task(draw())

    tasks = []
    assert simulate(main, True).result == simulate(main, False).result


def test_a_replay_does_not_mind_a_task_more():
    def program(more):
        @hosted
        async def main():
            waiting.extend(asyncio.create_task(asyncio.sleep(1)) for _ in range(more))
            return (await asyncio.create_task(mocked(None).get("/"))).text

        return main

    waiting = []
    run = simulate(program(0), stand_ins={"http": "ok"})
    assert replay(run.transcript, program(1)).transcript.digest == run.transcript.digest


def test_an_effect_passes_for_an_async_def():
    @effect
    def pay(order: "str", cents: int = 1) -> str: ...

    assert inspect.iscoroutinefunction(pay)
    assert str(inspect.signature(pay, eval_str=True)) == "(order: str, cents: int = 1) -> str"


def test_a_method_can_be_hosted():
    class Desk:
        @hosted
        async def ask(self, task):
            return await asyncio.to_thread(str.upper, task)

    assert simulate(Desk().ask, "hi").result == "HI"


async def generator():
    yield


@pytest.mark.parametrize(
    ("mark", "problem"),
    [
        (lambda: hosted(draws), "must be an async def"),
        (lambda: hosted(generator), "is a generator"),
        (lambda: hosted(5), "marks a function"),
        (lambda: hosted(repeatable=True), "repeatable is a plain function"),
        (lambda: hosted(price=3), "price is dollars"),
    ],
)
def test_what_cannot_be_hosted_is_refused(mark, problem):
    with pytest.raises(TypeError, match=problem):
        mark()
