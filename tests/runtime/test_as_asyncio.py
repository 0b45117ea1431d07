"""The same program on the kernel's loop and on asyncio's own. Where they differ, docs/limits.md says so."""

import asyncio
import contextvars
import gc
import sys
import weakref
from contextlib import suppress

import anyio
import pytest

from callboard.runtime import simulate


def on_both(main):
    return simulate(main).result, asyncio.run(main())


class Broken(Exception): ...


def breaks():
    raise Broken


async def fails():
    raise Broken


def handled_errors():
    seen = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: seen.append(type(context.get("exception"))))
    return seen


def test_an_exception_handler_gets_the_errors_of_callbacks_and_timers():
    async def main():
        loop, seen = asyncio.get_running_loop(), handled_errors()
        loop.call_soon(breaks)
        loop.call_later(0.001, breaks)
        loop.call_exception_handler({"message": "No exception", "future": loop.create_future()})
        await asyncio.sleep(0.002)
        with pytest.raises(TypeError):
            loop.set_exception_handler("not callable")
        was_set = loop.get_exception_handler() is not None
        loop.set_exception_handler(None)
        return seen, was_set, loop.get_exception_handler()

    ours, theirs = on_both(main)
    assert ours == theirs == ([type(None), Broken, Broken], True, None)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="asyncio does so from Python 3.12")
def test_an_exception_handler_runs_in_the_callbacks_context():
    async def main():
        loop, name, seen = asyncio.get_running_loop(), contextvars.ContextVar("name", default="outer"), []
        loop.set_exception_handler(lambda *_: seen.append(name.get()))
        loop.call_soon(lambda: (name.set("inner"), breaks()))
        await asyncio.sleep(0)
        return seen

    assert on_both(main) == (["inner"], ["inner"])


def test_an_exception_handler_hears_of_an_unseen_error_only_at_the_end():
    async def main():
        seen = handled_errors()
        asyncio.create_task(fails())
        await asyncio.sleep(0.001)
        gc.collect()
        return len(seen), seen

    assert on_both(main) == ((0, [Broken]), (1, [Broken]))


@pytest.mark.parametrize("cause", [lambda loop: loop.call_soon(breaks), lambda loop: loop.create_task(fails())])
@pytest.mark.parametrize(
    "handler, error",
    [(lambda loop, context: loop.default_exception_handler(context), Broken), (lambda *_: 1 / 0, ZeroDivisionError)],
)
def test_a_handler_that_passes_an_error_on_or_raises_fails_the_run(cause, handler, error):
    async def main():
        asyncio.get_running_loop().set_exception_handler(handler)
        cause(asyncio.get_running_loop())
        await asyncio.sleep(1)

    with pytest.raises(error):
        simulate(main)


def test_a_handler_cannot_hide_a_failed_assertion():
    def check():
        raise AssertionError("It must be seen.")

    async def main():
        handled_errors()
        asyncio.get_running_loop().call_soon(check)
        await asyncio.sleep(1)

    with pytest.raises(AssertionError, match="must be seen"):
        simulate(main)


async def in_an_anyio_group(child):
    async with anyio.create_task_group() as group:
        group.start_soon(child)


async def in_an_asyncio_group(child):
    async with asyncio.TaskGroup() as group:
        group.create_task(child())


async def in_gather(child):
    await asyncio.gather(child(), return_exceptions=True)


async def in_a_task(child):
    await asyncio.create_task(child())


@pytest.mark.parametrize("parent", [in_an_anyio_group, in_an_asyncio_group, in_gather, in_a_task])
def test_an_exception_that_was_seen_is_not_kept_alive(parent):
    async def main():
        errors = weakref.WeakSet()

        async def child():
            errors.add(error := Broken())
            raise error

        with suppress(Exception):
            await parent(child)
        await asyncio.sleep(0)
        gc.collect()
        return len(errors)

    assert on_both(main) == (0, 0)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="create_task takes eager_start from Python 3.14")
def test_an_eager_task_starts_at_once():
    async def main():
        log = []

        async def child(waits):
            log.append(f"started {asyncio.current_task().get_name()}")
            if waits:
                await asyncio.sleep(0.001)
                log.append("ended")

        async with asyncio.TaskGroup() as group:
            for waits in (False, True):
                log.append(group.create_task(child(waits), name=str(waits), eager_start=True).done())
        return log

    ours, theirs = on_both(main)
    assert ours == theirs == ["started False", True, "started True", False, "ended"]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="tasks can be eager from Python 3.12")
def test_an_eager_tasks_unseen_error_fails_the_run():
    async def main():
        assert asyncio.get_running_loop().create_task(fails(), eager_start=True).done()

    with pytest.raises(Broken):
        simulate(main)


def test_of_nested_timeouts_with_one_deadline_the_outer_raises_and_only_it_has_expired():
    async def main():
        deadline, passed = asyncio.get_running_loop().time() + 0.05, []
        with pytest.raises(TimeoutError):
            async with asyncio.timeout_at(deadline) as outer:
                try:
                    async with asyncio.timeout_at(deadline) as inner:
                        await asyncio.sleep(9)
                except BaseException as error:
                    passed.append(type(error))
                    raise
        return passed, outer.expired(), inner.expired()

    assert on_both(main) == (([asyncio.CancelledError], True, False), ([asyncio.CancelledError], True, True))


def test_the_inner_of_those_timeouts_then_cancels_clean_up_that_waits():
    async def main():
        deadline, cleaned_up = asyncio.get_running_loop().time() + 0.05, False
        with pytest.raises(TimeoutError):
            async with asyncio.timeout_at(deadline), asyncio.timeout_at(deadline):
                try:
                    await asyncio.sleep(9)
                finally:
                    await asyncio.sleep(0.001)
                    cleaned_up = True
        return cleaned_up

    assert on_both(main) == (False, True)
