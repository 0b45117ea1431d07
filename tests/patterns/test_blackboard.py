import itertools

import anyio
import pytest
from attrs import frozen

from callboard.actors import Actor, Ask, on, settle, spawn
from callboard.patterns import Blackboard, Entry, WriteRefused, detect_stall
from callboard.runtime import Unrecordable, simulate


def with_board(scenario):
    async def main():
        with Blackboard() as board:
            return await scenario(board)

    return simulate(main)


@frozen
class Grab(Ask[bool]):
    board: Blackboard
    key: str


@frozen
class Crash:
    pass


class Executor(Actor):
    @on
    async def grab(self, message: Grab) -> bool:
        return await message.board.claim(message.key, self.ref.name)

    @on
    def crash(self, message: Crash) -> None:
        raise RuntimeError("out of memory")


class Listener(Actor):
    def __init__(self, heard):
        self.heard = heard

    @on
    def hear(self, entry: Entry) -> None:
        self.heard.append(entry.seq)


def test_the_log_is_authored_and_has_one_rising_number():
    async def scenario(board):
        await board.write("a", 1, "ann")
        await board.write("b", None, "bob")
        await board.write("a", 2, "bob")
        assert await board.snapshot() == {"a": 2, "b": None}
        assert [await board.read(key, "unset") for key in "abc"] == [2, None, "unset"]
        assert [entry.seq for entry in await board.history("a")] == [1, 3]
        assert [entry.seq for entry in await board.history(since=1)] == [2, 3]
        assert [entry.seq for entry in await board.history("a", since=1)] == [3]
        return await board.history()

    run = with_board(scenario)
    assert run.result == [Entry(1, "a", 1, "ann"), Entry(2, "b", None, "bob"), Entry(3, "a", 2, "bob")]
    recorded = [[event.data[f] for f in ("seq", "key", "value", "author")] for event in run.transcript.filter("board")]
    assert recorded == [[1, "a", 1, "ann"], [2, "b", None, "bob"], [3, "a", 2, "bob"]]


def test_nothing_that_a_caller_holds_can_change_the_board():
    async def scenario(board):
        mine = ["x"]
        entry = await board.write("list", mine, "ann")
        for held in (mine, entry.value, await board.read("list"), (await board.history())[0].value):
            held.append("stray")
        (await board.snapshot()).clear()
        await board.append("list", "y", "bob")
        return await board.read("list"), [entry.value for entry in await board.history()]

    assert with_board(scenario).result == (["x", "y"], [["x"], "y"])


async def three_at_once(add):
    async with anyio.create_task_group() as group:
        for name in ("a", "b", "c"):
            group.start_soon(add, name)


def test_an_atomic_append_keeps_all_three_items():
    async def scenario(board):
        async def add(name):
            await board.read("items")
            await anyio.sleep(2)
            await board.append("items", name, name)

        await three_at_once(add)
        return await board.read("items")

    assert with_board(scenario).result == ["a", "b", "c"]


@pytest.mark.parametrize("start", [None, ["old"]])
def test_a_write_with_a_stale_version_is_refused(start):
    refusals = []

    async def scenario(board):
        async def add(name):
            items, version = await board.read_versioned("items")
            await anyio.sleep(2)
            try:
                await board.write("items", [*(items or []), name], name, version=version)
            except WriteRefused as refusal:
                refusals.append(str(refusal))

        if start:
            await board.write("items", start, "setup")
        await three_at_once(add)
        return await board.read("items")

    assert with_board(scenario).result == [*(start or []), "a"]
    assert len(refusals) == 2
    assert "Read it again" in refusals[0]


@pytest.mark.parametrize("order", list(itertools.permutations("abc")))
def test_the_first_claim_to_arrive_wins(order):
    async def scenario(board):
        executors = {name: spawn(Executor, name=name) for name in "abc"}
        won = {}

        async def grab(name):
            await anyio.sleep(order.index(name))
            won[name] = await executors[name].ask(Grab(board, "job"))

        await three_at_once(grab)
        return [name for name in won if won[name]]

    assert with_board(scenario).result == [order[0]]


@pytest.mark.parametrize("end", [lambda ref: ref.stop(), lambda ref: ref.tell(Crash())])
def test_a_dead_claimants_key_is_freed(end):
    async def scenario(board):
        first, second = spawn(Executor, name="first", on_failure="stop"), spawn(Executor, name="second")
        results = [await first.ask(Grab(board, "job")), await second.ask(Grab(board, "job"))]
        end(first)
        return [*results, await second.ask(Grab(board, "job"))]

    assert with_board(scenario).result == [True, False, True]


def test_a_claim_guards_its_key_until_it_is_released_or_completed():
    async def scenario(board):
        with pytest.raises(WriteRefused, match="Claim it first"):
            await board.complete("job", 0, "ann")
        assert [await board.claim("job", "ann"), await board.claim("job", "ann")] == [True, True]
        for change in (board.write, board.append, board.complete):
            with pytest.raises(WriteRefused, match="claimed by ann"):
                await change("job", 1, "bob")
        assert [await board.release("job", "bob"), await board.release("job", "ann")] == [False, True]
        assert await board.claim("job", "bob")
        await board.complete("job", 2, "bob")
        assert not await board.claim("job", "ann")
        with pytest.raises(WriteRefused, match="completed by bob"):
            await board.write("job", 3, "bob")
        return await board.history()

    assert with_board(scenario).result == [Entry(1, "job", 2, "bob")]


def test_subscribers_hear_each_later_write_once():
    everything, one_key, dead = [], [], []

    async def scenario(board):
        listeners = [spawn(Listener, heard) for heard in (everything, one_key, dead)]
        await board.write("a", 0, "ann")
        for listener, key in [(0, None), (0, "a"), (1, "b"), (2, None)]:
            await board.subscribe(listeners[listener], key)
        listeners[2].stop()
        await board.write("a", 1, "ann")
        await board.append("b", 1, "ann")
        await board.unsubscribe(listeners[0])
        await board.append("b", 2, "ann")
        await settle()

    run = with_board(scenario)
    assert (everything, one_key, dead) == ([2, 3], [3, 4], [])
    assert not run.transcript.filter("dead_letter")


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda board: board.write(["a"], 1, "ann"), TypeError, "key must be text"),
        (lambda board: board.write("a", 1, None), TypeError, "author must be text"),
        (lambda board: board.write("a", object(), "ann"), Unrecordable, "Write.value"),
        (lambda board: board.write("a", 1, "ann", version=-1), ValueError, "version"),
        (lambda board: board.append("a", 1, "ann"), WriteRefused, "not a list"),
        (lambda board: board.history(since="1"), ValueError, "since"),
        (lambda board: board.subscribe(print), TypeError, "an actor's Ref"),
    ],
)
def test_a_mistake_is_the_callers_and_the_board_goes_on(mistake, error, words):
    async def scenario(board):
        await board.write("a", "text", "ann")
        with pytest.raises(error, match=words):
            await mistake(board)
        return await board.snapshot()

    assert with_board(scenario).result == {"a": "text"}


@pytest.mark.parametrize(
    ("writes", "window", "stalled"),
    [
        ([], 1, False),
        ([("a", None)], 1, False),
        ([("a", 1)] * 3, 3, False),
        ([("a", 1)] * 4, 3, True),
        ([("a", 1), ("b", 2)] * 2, 2, True),
        ([("a", 1), ("a", 2)] * 3, 2, False),
        ([("a", 1)] * 4 + [("b", 1)], 3, False),
        ([("a", 1), ("a", True)], 1, False),
        ([("a", [{"n": 1}])] * 2, 1, True),
    ],
)
def test_a_stall_is_a_window_of_unchanged_rewrites(writes, window, stalled):
    async def scenario(board):
        for key, value in writes:
            await board.write(key, value, "ann")
        return detect_stall(await board.history(), window)

    assert with_board(scenario).result is stalled


def test_a_window_of_zero_is_refused():
    with pytest.raises(ValueError, match="window"):
        detect_stall([], 0)


def test_a_write_records_no_more_as_the_log_grows():
    def size(writes):
        async def scenario(board):
            for n in range(writes):
                await board.append("items", f"item {n}", "ann")
                await board.write(f"key {n}", n, "ann")

        return len(with_board(scenario).transcript.to_jsonl())

    assert size(400) < 4.2 * size(100)
