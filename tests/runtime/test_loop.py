import asyncio
import contextvars
import gc
import math
import socket
import sys

import anyio
import pytest

from callboard.runtime import CallboardError, Deadlock, StepLimit, now, simulate


def test_timeouts_and_cancel_scopes_follow_the_virtual_clock():
    async def main():
        times = []
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.1):
                await asyncio.sleep(99)
        times.append(now())
        with anyio.move_on_after(0.2):
            await anyio.sleep_forever()
        times.append(now())
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.Event().wait(), 86400)
        return [*times, now(), anyio.current_time()]

    assert simulate(main).result == [0.1, 0.3, 86400.3, 86400.3]


@pytest.mark.parametrize("library", [asyncio, anyio])
def test_locks_serve_their_waiters_in_order(library):
    async def main():
        lock, log = library.Lock(), []

        async def hold(name):
            async with lock:
                await library.sleep(1)
                log.append((name, now()))

        async with anyio.create_task_group() as group:
            for name in "abc":
                group.start_soon(hold, name)
        return log

    assert simulate(main).result == [("a", 1), ("b", 2), ("c", 3)]


def test_queues_and_memory_streams_carry_items():
    async def main():
        queue = asyncio.Queue(1)
        send, receive = anyio.create_memory_object_stream()

        async def produce():
            for n in range(3):
                await queue.put(n)

        async def relay():
            async with send:
                for _ in range(3):
                    await anyio.sleep(1)
                    await send.send(await queue.get())

        async with asyncio.TaskGroup() as group, receive:
            group.create_task(produce())
            group.create_task(relay())
            return [(n, now()) async for n in receive]

    assert simulate(main).result == [(0, 1), (1, 2), (2, 3)]


def test_branches_do_not_wait_for_each_other():
    async def branch(*steps):
        for seconds in steps:
            await anyio.sleep(seconds)
        return now()

    run = simulate(lambda: asyncio.gather(branch(1, 1), branch(20)))
    assert (run.result, run.time) == ([2, 20], 20)


def test_a_rejection_cancels_a_sibling_before_it_writes():
    async def reject():
        await anyio.sleep(1)
        raise PermissionError

    async def write():
        await anyio.sleep(5)
        written.append("file")

    async def main():
        with pytest.raises(ExceptionGroup):
            async with anyio.create_task_group() as group:
                group.start_soon(reject)
                group.start_soon(write)
        await anyio.sleep(10)

    written = []
    assert simulate(main).time == 11
    assert written == []


def test_equal_deadlines_fire_in_order_and_no_nanosecond_is_lost():
    async def main():
        await asyncio.sleep(2**30)
        fired = []
        for n in range(6):
            asyncio.get_running_loop().call_later(1e-9, fired.append, n)
        await asyncio.sleep(2e-9)
        return fired

    run = simulate(main)
    assert run.result == list(range(6))
    assert run.transcript.events[-1].time_ns == 2**30 * 10**9 + 2


def test_an_infinite_timer_is_never_due_and_a_cancelled_one_moves_no_clock():
    async def main():
        asyncio.get_running_loop().call_later(50, print).cancel()
        await asyncio.sleep(math.inf)

    run = simulate(main, check=False)
    assert (type(run.error), run.time) == (Deadlock, 0)


def test_a_task_that_is_slow_to_clean_up_does_not_stop_the_clock():
    async def slow():
        try:
            await asyncio.sleep(99)
        finally:
            await asyncio.sleep(5)

    async def main():
        with anyio.move_on_after(1):
            async with asyncio.TaskGroup() as group:
                group.create_task(slow())
        return now()

    assert simulate(main, max_steps=5000).result == 6


def test_a_cancelled_task_has_ended_after_one_yield():
    async def main():
        task = asyncio.create_task(asyncio.sleep(9))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.sleep(0)
        return task.cancelled()

    assert simulate(main).result


@pytest.mark.parametrize("arm", [lambda loop, f: loop.call_soon(f), lambda loop, f: loop.call_later(0, f)])
def test_a_callback_that_rearms_itself_is_stopped_by_name(arm):
    async def main():
        def again_and_again():
            arm(asyncio.get_running_loop(), again_and_again)

        again_and_again()
        await asyncio.sleep(1)

    with pytest.raises(StepLimit, match="again_and_again"):
        simulate(main, max_steps=1000)


@pytest.mark.parametrize("wait", [anyio.sleep_forever, lambda: anyio.sleep(1)])
def test_a_task_that_will_not_end_is_named(wait):
    async def stubborn():
        while True:
            try:
                await wait()
            except asyncio.CancelledError:
                continue

    async def main():
        asyncio.create_task(stubborn())
        await asyncio.sleep(0)

    with pytest.raises(StepLimit, match=r"would not end: main in stubborn\(\)"):
        simulate(main)


async def fail():
    raise KeyError("unseen")


def test_an_exception_that_nobody_awaits_fails_the_run():
    async def main():
        asyncio.create_task(fail())
        await asyncio.sleep(1)

    with pytest.raises(KeyError, match="unseen"):
        simulate(main)


def test_an_exception_that_is_awaited_later_does_not():
    async def main():
        task = asyncio.create_task(fail())
        await asyncio.sleep(1)
        with pytest.raises(KeyError):
            await task

    assert simulate(main).status == "done"


def test_tasks_and_generators_are_cleaned_up_in_order_and_not_by_the_collector():
    async def forgotten():
        try:
            await asyncio.Future()
        finally:
            log.append("task")

    async def numbers(name):
        try:
            yield 1
        finally:
            await asyncio.sleep(1)
            log.append(name)

    async def main():
        asyncio.create_task(forgotten())
        for name in ("first", "second"):
            await anext(numbers(name))
        await asyncio.sleep(1)
        gc.collect()
        log.append("main")

    log = []
    simulate(main)
    assert log == ["main", "task", "second", "first"]


async def open_a_socket():
    with socket.create_server(("127.0.0.1", 0)) as server:
        await asyncio.open_connection(*server.getsockname())


@pytest.mark.parametrize(
    "reach_out",
    [
        open_a_socket,
        lambda: asyncio.to_thread(int),
        lambda: anyio.to_thread.run_sync(int),
        lambda: asyncio.create_subprocess_exec(sys.executable, "-V"),
    ],
)
def test_the_outside_is_refused_with_a_pointer_to_effects(reach_out):
    with pytest.raises(CallboardError, match="@effect"):
        simulate(reach_out)


async def nap():
    with anyio.fail_after(7200):
        await anyio.sleep(3600)
    return now()


def test_simulate_works_inside_a_running_task_and_leaves_it_as_it_was():
    async def handler():
        task, hooks = asyncio.current_task(), sys.get_asyncgen_hooks()
        with anyio.fail_after(60):
            result = simulate(nap).result
            await anyio.sleep(0)
        return result, asyncio.current_task() is task, sys.get_asyncgen_hooks() == hooks

    assert asyncio.run(handler()) == (3600, True, True)
    assert simulate(handler).result == (3600, True, True)


def test_a_run_does_not_change_its_callers_context():
    variable = contextvars.ContextVar("variable", default="outside")
    simulate(variable.set, "inside")
    assert variable.get() == "outside"


def test_a_coroutine_in_place_of_a_function_is_explained():
    with pytest.raises(TypeError, match=r"simulate\(main, 2\)"):
        simulate(nap())


def test_an_interrupt_passes_through_and_leaves_no_task():
    async def main():
        asyncio.create_task(nap())
        await asyncio.sleep(1)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simulate(main)
    gc.collect()
    assert asyncio._get_running_loop() is None


def test_a_refusal_points_to_hosting_without_recording_that():
    run = simulate(asyncio.to_thread, int, check=False)
    assert any("@hosted" in note for note in run.error.__notes__)
    assert b"@hosted" not in run.transcript.to_jsonl()
