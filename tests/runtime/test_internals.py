"""Each fact that the kernel assumes of asyncio and anyio, checked on their own loop. An upgrade breaks these first."""

import asyncio
import gc
import sys
from contextlib import asynccontextmanager, suppress

import anyio
import pytest

from callboard.runtime._kernel import _internals as internals


class SpyLoop(asyncio.SelectorEventLoop):
    """Notes what the kernel's loop looks at in the same calls."""

    def __init__(self):
        super().__init__()
        self.soon, self.timers, self.future_makers, self.tasks_for_wait_for = [], [], [], []

    def call_soon(self, callback, *args, context=None):
        task = getattr(callback, "__self__", None)
        is_free = isinstance(task, asyncio.Task) and internals.starts_or_wakes(task, args)
        self.soon.append((callback, task, is_free))
        return super().call_soon(callback, *args, context=context)

    def call_at(self, when, callback, *args, context=None):
        self.timers.append(callback)
        return super().call_at(when, callback, *args, context=context)

    def create_future(self):
        self.future_makers.append(sys._getframe(1).f_code)
        return super().create_future()

    def create_task(self, coro, **options):
        maker = internals.maker_of_task()
        self.tasks_for_wait_for.append(maker is not None and maker.f_code is internals.WAIT_FOR)
        return super().create_task(coro, **options)


@pytest.fixture
def loop():
    with asyncio.Runner(loop_factory=SpyLoop) as runner:
        yield runner.get_loop()


def test_the_running_loop_and_task_can_be_swapped(loop):
    inner = asyncio.new_event_loop()

    async def main():
        task = asyncio.current_task()
        swap, undo = internals.loop_swap(inner)
        undo()
        swap()
        assert (internals.running_loop(), asyncio.get_running_loop()) == (inner, inner)
        assert asyncio.current_task() is None
        stand_in = inner.create_task(asyncio.sleep(0))
        internals.enter_task(inner, stand_in)
        assert asyncio.current_task() is stand_in
        internals.leave_task(inner, stand_in)
        assert asyncio.current_task() is None
        undo()
        undo()
        assert (asyncio.get_running_loop(), asyncio.current_task()) == (loop, task)
        return stand_in

    inner.run_until_complete(loop.run_until_complete(main()))
    inner.close()
    assert internals.running_loop() is None


def test_a_sleep_makes_its_own_future(loop):
    loop.run_until_complete(asyncio.sleep(0.001))
    assert loop.future_makers == [internals.SLEEP]


def test_only_the_task_that_wait_for_makes_is_known_as_that(loop):
    async def main():
        await asyncio.ensure_future(asyncio.sleep(0))
        await asyncio.wait_for(asyncio.sleep(0), 5)

    loop.run_until_complete(main())
    assert loop.tasks_for_wait_for == [False, False, *[True] * (sys.version_info < (3, 12))]


def test_an_error_is_unseen_until_it_is_fetched(loop):
    async def fails():
        raise KeyError

    task = loop.create_task(fails())
    loop.run_until_complete(asyncio.sleep(0))
    assert internals.has_unseen_error(task)
    task.exception()
    assert not internals.has_unseen_error(task)


@pytest.mark.parametrize("discarded", [False, True])
def test_a_discarded_task_is_cleaned_up_and_not_reported(loop, discarded):
    seen = []

    async def waits():
        try:
            await asyncio.Future()
        finally:
            seen.append("cleaned up")

    loop.set_exception_handler(lambda _, context: seen.append("reported"))
    task = loop.create_task(waits())
    loop.run_until_complete(asyncio.sleep(0))
    if discarded:
        internals.discard(task)
        assert seen == ["cleaned up"]
    del task
    loop.soon.clear()
    gc.collect()
    assert ("reported" in seen) is not discarded


def test_a_tasks_steps_name_it_and_say_why_they_run(loop):
    async def main():
        await asyncio.sleep(0)
        await asyncio.sleep(0.001)

    loop.run_until_complete(task := loop.create_task(main()))
    assert [is_free for _, whose, is_free in loop.soon if whose is task] == [True, False, True]


async def in_gather(child):
    await asyncio.gather(child())


async def in_task(child):
    await asyncio.create_task(child())


async def in_asyncio_group(child):
    async with asyncio.TaskGroup() as group:
        group.create_task(child())


async def in_anyio_group(child):
    async with anyio.create_task_group() as group:
        group.start_soon(child)


@pytest.mark.parametrize("parent", [in_gather, in_task, in_asyncio_group, in_anyio_group])
def test_what_a_task_waits_for_can_be_followed(loop, parent):
    async def main():
        children, go = [], asyncio.Event()

        async def child():
            children.append(asyncio.current_task())
            await go.wait()

        task = asyncio.create_task(parent(child))
        await asyncio.sleep(0.001)
        direct = list(internals.awaited_by(task))
        found = [*direct, *(it for future in direct for it in internals.awaited_by(future))]
        outermost = next(internals.frames(task)).f_code
        go.set()
        await task
        return children[0] in found, outermost

    assert loop.run_until_complete(main()) == (True, parent.__code__)


async def asyncio_timeout(done):
    async with asyncio.timeout(5):
        await done


async def anyio_timeout(done):
    with anyio.fail_after(5):
        await done


async def wait_for(done):
    await asyncio.wait_for(done, 5)


async def wait(done):
    await asyncio.wait([done], timeout=5)


async def as_completed(done):
    for first in asyncio.as_completed([done], timeout=5):
        await first


@pytest.mark.parametrize("bounded", [asyncio_timeout, anyio_timeout, wait_for, wait, as_completed])
def test_a_timeout_is_told_from_a_sleep(loop, bounded):
    done = loop.create_future()
    loop.call_soon(loop.call_soon, done.set_result, None)
    loop.run_until_complete(bounded(done))
    loop.run_until_complete(asyncio.sleep(0.001))
    assert list(map(internals.is_timeout, loop.timers)) == [True, False]


def test_a_users_timer_is_no_timeout_whatever_its_name():
    def _on_timeout(): ...

    assert not any(map(internals.is_timeout, [_on_timeout, asyncio.Event().set, print]))


@pytest.mark.parametrize("bounded", [asyncio_timeout, anyio_timeout])
def test_a_timeout_names_the_task_that_it_would_cancel(loop, bounded):
    async def main():
        task = asyncio.create_task(bounded(done := loop.create_future()))
        await asyncio.sleep(0)
        named = internals.cancelled_by(loop.timers[0])
        done.set_result(None)
        await task
        return named is task

    assert loop.run_until_complete(main())


def test_anyio_retries_a_cancellation(loop):
    async def main():
        with anyio.CancelScope() as scope:
            scope.cancel()
            for _ in range(3):
                with suppress(asyncio.CancelledError):
                    await asyncio.Future()

    loop.run_until_complete(main())
    retries = [
        callback for callback, _, _ in loop.soon if internals.is_cancel_retry(getattr(callback, "__code__", None))
    ]
    assert len(retries) >= 3 and {type(it.__self__).__name__ for it in retries} == {"CancelScope"}


def test_anyio_ties_a_worker_thread_to_the_root_task(loop):
    signs = []

    class Root(asyncio.Task):
        def add_done_callback(self, callback, **options):
            signs.append(internals.stops_worker_thread(callback))
            super().add_done_callback(callback, **options)

    loop.run_until_complete(Root(anyio.to_thread.run_sync(int), loop=loop))
    assert (signs[0], signs.count(True)) == (False, 1)


def test_anyio_walks_nested_scopes_and_then_asks_for_a_retry(loop):
    calls = []

    class Spy(asyncio.Task):
        def cancel(self, msg=None):
            calls.append((self, internals.hosts_of_walked_scopes(sys._getframe(1)), internals.is_about_to_wake(self)))
            return super().cancel(msg)

    async def child():
        with anyio.CancelScope():
            await anyio.sleep_forever()

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(child)
            await anyio.sleep(0.001)
            group.cancel_scope.cancel()
            [(task, hosts, was_waking)] = calls
            retry = loop.soon[-1][0]
            return set(hosts) == {task}, was_waking, internals.is_about_to_wake(task), retry.__code__

    loop.set_task_factory(lambda loop, coro, **options: Spy(coro, loop=loop, **options))
    *facts, code = loop.run_until_complete(main())
    assert facts == [True, False, True] and internals.is_cancel_retry(code)


def test_as_completed_makes_all_its_tasks_and_then_gives_each_one_callback(loop):
    makers, states = [], []

    class Spy(asyncio.Task):
        def add_done_callback(self, callback, **options):
            if getattr(callback, "__code__", None) is internals.ON_COMPLETION:
                given, futures = internals.as_completed_state(sys._getframe(1))
                states.append((given, {internals.awaitable_of(future.get_coro()) for future in futures}))
            super().add_done_callback(callback, **options)

    class Awaitable:
        def __await__(self):
            yield

    def create_task(coro):
        makers.append(internals.maker_of_task().f_code is internals.AS_COMPLETED)
        return Spy(coro, loop=loop)

    async def main():
        loop.create_task = create_task
        for result in asyncio.as_completed(given):
            await result
        del loop.create_task

    given = [asyncio.sleep(0), Awaitable()]
    loop.run_until_complete(main())
    assert (makers, states) == ([True, True], [(given, set(given))] * 2)


def test_the_collectors_reports_are_told_from_others(loop):
    reports = []

    async def fails():
        raise KeyError

    async def waits():
        await asyncio.Future()

    loop.set_exception_handler(lambda _, context: reports.append(internals.is_from_collector(context)))
    loop.call_soon(int, "no number")
    loop.create_task(fails())
    loop.create_task(waits())
    loop.run_until_complete(asyncio.sleep(0))
    loop.soon.clear()
    gc.collect()
    assert reports == [False, True, True]


def test_what_a_task_is_handling_or_has_raised_can_be_seen(loop):
    @asynccontextmanager
    async def slow_to_leave(go):
        try:
            yield
        except KeyError:
            try:
                raise ValueError
            finally:
                await go.wait()

    async def child(go):
        kept = OSError()  # in a variable, and not being handled
        await go.wait()
        go.clear()
        async with slow_to_leave(go):
            raise KeyError(kept)

    async def main():
        task, seen = asyncio.create_task(child(go := asyncio.Event())), []
        for _ in range(3):
            await asyncio.sleep(0)
            seen.append([type(error) for error in internals.errors_in(task)])
            go.set()
        return seen, internals.has_unseen_error(task), type(task.exception())

    assert loop.run_until_complete(main()) == ([[], [KeyError, ValueError], [ValueError]], True, ValueError)
