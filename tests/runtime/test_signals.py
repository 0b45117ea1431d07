"""A signal's exit that lands in a live run's own code is a crash at that point. The judge is a ledger of real acts."""

import argparse
import asyncio
import functools
import gc
import signal
import sys
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio
import pytest
from attrs import frozen

from callboard.actors import Actor, Agent, Ask, Call, Scripted, on, spawn
from callboard.runtime import Journal, effect, live, live_sync, record, simulate

ledger = []
armed = []  # the signal that is still to come


@effect
async def act(what: str) -> None:
    ledger.append(what)


def land():
    if armed:
        signal.raise_signal(armed.pop())


@pytest.fixture(autouse=True)
def clean():
    handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
    ledger.clear()
    yield
    armed.clear()
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def go(tmp_path):
    go = functools.partial(live_sync, journal=tmp_path / "runs.db", run_id="r")
    go.journal = Journal(tmp_path / "runs.db")
    return go


@frozen
class Release: ...


@frozen
class Sell(Ask[None]): ...


class Clerk(Actor):
    @on
    async def release(self, message: Release):
        await act("release")

    @on
    async def sell(self, message: Sell):
        await calls_an_effect()


class Hasty(Actor):
    @on
    def sell(self, message: Sell):
        try:
            land()
        except BaseException:
            spawn(Clerk).tell(Release())


async def unwinding(clean_up):
    try:
        land()
    except BaseException:
        await clean_up()
        raise


async def calls_an_effect():
    await unwinding(lambda: act("release"))


async def sleeps_first():
    async def clean_up():
        await asyncio.sleep(0.001)
        await act("release")

    await unwinding(clean_up)


async def tells_an_actor():
    clerk = spawn(Clerk)
    try:
        land()
    except BaseException:
        clerk.tell(Release())
    await asyncio.sleep(0.001)


async def starts_a_task():
    try:
        land()
    except BaseException:
        task = asyncio.create_task(act("release"))
    else:
        return
    await task


async def records_and_returns():
    try:
        land()
    except BaseException:
        record("released")


async def sets_a_timer():
    fired = asyncio.Event()
    try:
        land()
        return
    except BaseException:
        asyncio.get_running_loop().call_later(0.001, fired.set)
    await fired.wait()
    await act("release")


@asynccontextmanager
async def watched(gone):
    """Its exit asks the kernel for nothing: it changes a variable, and awaits a task that exists."""

    async def watch():
        await asyncio.sleep(0.002)
        if gone:
            await act("release")

    watcher = asyncio.create_task(watch())
    try:
        yield watcher
    except BaseException:
        gone.append(True)
        await watcher
        raise


async def awaits_a_task_that_exists():
    async with watched([]):
        land()


async def lands_in_a_generator():
    async def items(watcher, gone):
        try:
            land()
        except BaseException:
            gone.append(True)
            await watcher
            raise
        yield

    async with watched(gone := []) as watcher:
        async for _ in items(watcher, gone):
            pass


async def is_cancelled_meanwhile():
    never = asyncio.Future()

    async def child():
        await unwinding(lambda: never)

    task = asyncio.create_task(child())
    await asyncio.sleep(0)
    if task.cancel():
        await act("release")


def raises_another():
    try:
        land()
    except BaseException:
        raise KeyError from None


async def fails_its_task():
    async def child():
        raises_another()

    if (await asyncio.gather(child(), return_exceptions=True))[0]:
        await act("release")


async def fails_a_callback():
    asyncio.get_running_loop().call_soon(raises_another)
    await asyncio.sleep(0)


async def handles_another_meanwhile():
    async def clean_up():
        try:
            raise KeyError
        except KeyError:
            await act("release")

    await unwinding(clean_up)


async def cleans_up_twice():
    await asyncio.create_task(second_clean_up())


async def second_clean_up():
    try:
        await sleeps_first()
    except BaseException:
        try:
            await asyncio.Future()
        finally:
            if asyncio._get_running_loop() is None:
                ledger.append("unwound by the collector")


async def sibling():
    try:
        await asyncio.sleep(0.003)
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):
            await act("release")
        raise


async def in_an_asyncio_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(sibling())
        await asyncio.sleep(0)
        land()


async def in_an_anyio_group():
    async with anyio.create_task_group() as group:
        group.start_soon(sibling)
        await asyncio.sleep(0)
        land()


async def in_a_child_of_a_group():
    async with anyio.create_task_group() as group:
        group.start_soon(sibling)
        group.start_soon(sleeps_first)


async def in_a_handler():
    await spawn(Clerk).ask(Sell())


async def in_a_plain_handler():
    await spawn(Hasty).ask(Sell())
    await asyncio.sleep(0.001)


async def in_a_tool():
    async def book() -> None:
        await calls_an_effect()

    await Agent("clerk", Scripted([Call("book"), "Booked."]), tools=[book])("Book it.")


async def in_a_plain_tool():
    def book() -> None:
        land()

    try:
        await Agent("clerk", Scripted([Call("book"), "Booked."]), tools=[book])("Book it.")
    except BaseException:
        await act("release")
        raise


async def sale(middle):
    await act("reserve")
    await middle()
    await act("charge")
    return "sold"


def check_that_it_is_a_crash(go, middle, exits=SystemExit):
    armed.append(signal.SIGTERM)
    with pytest.raises(exits) as raised:
        go(main := functools.partial(sale, middle))
    code = getattr(raised.value, "code", 7)
    del raised
    gc.collect()
    assert (code, ledger, go.journal.run("r").status) == (7, ["reserve"], "interrupted")
    assert [event.kind for event in go.journal.transcript("r")] == ["effect"]
    assert (go(main).result, ledger) == ("sold", ["reserve", "charge"])


MIDDLES = [
    calls_an_effect, sleeps_first, tells_an_actor, starts_a_task, records_and_returns, sets_a_timer,
    awaits_a_task_that_exists, lands_in_a_generator, fails_its_task, fails_a_callback, handles_another_meanwhile,
    cleans_up_twice, in_an_asyncio_group, in_an_anyio_group, in_a_child_of_a_group, in_a_handler, in_a_plain_handler,
    in_a_tool, in_a_plain_tool, is_cancelled_meanwhile,
]  # fmt: skip


@pytest.mark.parametrize("middle", MIDDLES)
@pytest.mark.parametrize("exits", [SystemExit, KeyboardInterrupt])
def test_nothing_that_is_done_on_the_way_out_counts(go, middle, exits):
    if exits is KeyboardInterrupt:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    check_that_it_is_a_crash(go, middle, exits)


def puts_back_the_default(number, frame):
    signal.signal(number, signal.SIG_DFL)
    sys.exit(7)


def forgets_its_arguments(code, number, frame):
    del number, frame
    sys.exit(code)


class Stopper:
    def __call__(self, number, frame):
        del number, frame
        raise SystemExit(7)


@pytest.mark.parametrize("handler", [puts_back_the_default, functools.partial(forgets_its_arguments, 7), Stopper()])
def test_a_handler_is_known_however_it_is_written(go, handler):
    signal.signal(signal.SIGTERM, handler)
    check_that_it_is_a_crash(go, calls_an_effect)


def test_an_exit_that_the_code_raises_and_catches_is_no_crash(go):
    async def main():
        try:
            argparse.ArgumentParser().parse_args(["--unknown"])
        except SystemExit as error:
            await asyncio.sleep(0.001)
            await act("complain")
            return error.code

    assert (go(main).result, ledger) == (2, ["complain"])


@contextmanager
def signalled():
    armed.append(signal.SIGTERM)
    with suppress(SystemExit):
        yield


def test_a_run_may_be_the_clean_up_of_a_caller_who_was_signalled():
    async def main():
        try:
            raise KeyError  # its context is the caller's exit
        except KeyError:
            await asyncio.sleep(0.001)
            await act("say goodbye")

    async def host():
        await unwinding(lambda: live(main))

    with signalled():
        asyncio.run(host())
    with signalled():
        try:
            land()
        finally:
            live_sync(main)
    assert ledger == ["say goodbye"] * 2


def test_a_simulation_still_cleans_up():
    seen = []
    armed.append(signal.SIGTERM)
    with pytest.raises(SystemExit):
        simulate(sleeps_first, stand_ins={act: lambda what: seen.append(what)})
    assert seen == ["release"]


@pytest.mark.parametrize("nth", range(1, 7))
def test_an_exit_at_the_edge_of_a_pump_leaves_the_callers_loop_as_it_was(nth):
    edges = {asyncio._set_running_loop, asyncio.tasks._enter_task, asyncio.tasks._leave_task, sys.set_asyncgen_hooks}
    passed = []

    def exits_at_the_nth(frame, event, function):  # as a signal's handler would, when the call returns
        if event == "c_return" and function in edges:
            passed.append(function)
            if len(passed) == nth:
                raise SystemExit

    async def host():
        before = asyncio.get_running_loop(), asyncio.current_task(), sys.get_asyncgen_hooks()
        sys.setprofile(exits_at_the_nth)
        with pytest.raises(SystemExit):
            await live(lambda: None)
        return before == (asyncio.get_running_loop(), asyncio.current_task(), sys.get_asyncgen_hooks())

    assert asyncio.run(host())


def test_a_task_in_an_anyio_group_is_left_quietly(go):
    async def child():
        land()

    async def middle():
        async with anyio.create_task_group() as group:
            group.start_soon(child)
            await asyncio.sleep(0.003)

    check_that_it_is_a_crash(go, middle)  # an error that is ignored in a finalizer would be a warning, and fail it
