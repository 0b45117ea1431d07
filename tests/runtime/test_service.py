"""Workers, handles, sleeps and sessions, on both stores. test_failover.py has what needs processes to die."""

import asyncio
import datetime as dt
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import pytest
from support.shop import Crash, did, hang, refund, shop, until
from support.tables import change, select

from callboard.actors import Agent, Attachment, Conversation, Outcome
from callboard.patterns import Pipeline
from callboard.runtime import (
    AnswerError,
    CallboardError,
    ResumeError,
    RunInUse,
    Secret,
    current_effect,
    effect,
    live,
    previous_result,
    question,
    receive,
    record,
    rehearse,
    replay,
    serve,
    wall_sleep,
)
from callboard.runtime._drivers._live import _serve
from callboard.runtime._journal import _claim, _writer, store_of

pytestmark = pytest.mark.anyio
QUESTION = "main:question:1"


@pytest.fixture
def journal(journal):
    with journal.kept_open():
        yield journal


@pytest.fixture
def working(journal, log):
    @asynccontextmanager
    async def working(main, **options):
        task = asyncio.create_task(serve(journal, {"it": main}, deps=log, **options))
        try:
            async with asyncio.timeout(30):
                yield task
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    return working


async def becomes(handle, status):
    async with asyncio.timeout(30):
        while (run := await handle.info()).status != status:
            await asyncio.sleep(0.005)
    return run


def replays(journal, handle, main, *args):
    recorded = journal.transcript(handle.id)
    return replay(recorded, main, *args).transcript.to_jsonl() == recorded.to_jsonl()


@dataclass
class Order:
    name: str
    cents: int


async def test_a_started_run_is_queued_and_then_served_once(journal, working, log):
    async def main(order: Order) -> Order:
        return Order(await refund(order.name), order.cents)

    handle = await journal.start("it", Order("A", 5), run_id="A")
    await journal.start("it", Order("A", 5), run_id="A")
    await journal.start("another", run_id="B")
    assert [(run.id, run.status) for run in journal.runs()] == [("A", "queued"), ("B", "queued")]
    async with working(main):
        assert await handle.result(Order) == Order("refunded A", 5)
        await journal.start("it", Order("A", 5), run_id="A")
    assert [(run.main, run.status) for run in journal.runs()] == [("it", "done"), ("another", "queued")]
    assert log == ["refund A"] and replays(journal, handle, main, Order("A", 5))


@pytest.mark.parametrize(
    "other", [("it", 2, {}), ("other", 1, {}), ("it", 1, {"session": "s"}), ("it", 1, {"seed": 1})]
)
async def test_another_start_under_the_same_id_is_refused(journal, other):
    await journal.start("it", 1, run_id="A")
    with pytest.raises(ResumeError, match="was started otherwise"):
        await journal.start(*other[:2], run_id="A", **other[2])


async def test_a_partial_is_served_by_the_annotations_of_its_function(journal, working):
    async def price(tax: int, order: Order) -> Order:
        return Order(order.name, order.cents + tax)

    handle = await journal.start("it", Order("A", 5), run_id="A")
    async with working(partial(price, 2)):
        assert await handle.result(Order) == Order("A", 7)
    with pytest.warns(UserWarning, match="has ended, and was of it"):
        assert (await live(partial(price, 2), Order("A", 5), journal=journal, run_id="A")).result == Order("A", 7)


async def test_a_worker_takes_no_more_than_at_once(journal, working):
    inside, most = set(), []

    @effect
    async def work(number: int) -> None:
        inside.add(number)
        most.append(len(inside))
        await until(lambda: len(inside) >= 3 or len(most) > 6)
        await asyncio.sleep(0.01)
        inside.remove(number)

    handles = [await journal.start("it", number) for number in range(9)]
    async with working(work, at_once=3):
        await asyncio.gather(*(handle.result() for handle in handles))
    assert (max(most), len(most)) == (3, 9)


async def till():
    taken = []
    while (order := await receive(str)) != "close":
        taken.append(await refund(order))
    return taken, (await receive(Order)).cents


async def test_mail_is_delivered_once_for_each_key_in_order_and_by_type(journal, working):
    handle = await journal.start("it")
    await handle.send(Order("early", 7))
    await handle.send("A", key="1")
    async with working(till):
        await becomes(handle, "waiting")
        for text, key in [("A", "1"), ("B", "2"), ("B", None), ("B", "2"), (17, None), ("close", "3")]:
            await handle.send(text, key=key)
        assert await handle.result() == (["refunded A", "refunded B", "refunded B"], 7)
    await handle.send("close", key="3")
    with pytest.raises(CallboardError, match=r"has ended \(done\), so the message was not sent"):
        await handle.send("late")
    assert await handle.unread() == [17] and replays(journal, handle, till)


async def test_mail_that_its_owner_has_not_seen_wakes_a_run_as_it_parks(journal, working, monkeypatch):
    @effect
    async def write_to_self() -> None:
        await journal.handle("A").send("hello")

    async def main():
        await write_to_self()
        return await receive(str)

    monkeypatch.setattr(_claim.RunClaim, "_begin_watching", lambda claim: None)
    handle = await journal.start("it", run_id="A")
    async with working(main):
        assert await handle.result() == "hello"


async def test_a_message_whose_receiver_gives_up_as_it_arrives_goes_to_the_next(journal, working):
    async def main():
        other = asyncio.create_task(receive(str))
        first = await receive(str)
        other.cancel()
        return [first, await receive(str), await receive(str)]

    handle = await journal.start("it")
    for text in "abc":
        await handle.send(text)
    async with working(main):
        assert await handle.result() == ["a", "b", "c"]
    assert len(journal.transcript(handle.id).filter("abandon")) == 1


async def test_mail_reaches_a_run_that_live_has(journal):
    async def main():
        busy = asyncio.create_task(hang())
        message = await receive(str)
        busy.cancel()
        return message

    running = asyncio.create_task(live(main, journal=journal, run_id="A", deps=(log := [])))
    await until(lambda: log)
    await journal.handle("A").send("hello")
    assert (await running).result == "hello"


async def test_a_worker_takes_the_runs_that_live_left(journal, log):
    await live(shop, "A", journal=journal, run_id="A")
    await journal.handle("A").answer(QUESTION, True)
    worker = asyncio.create_task(serve(journal, {"shop": shop}, deps=log))
    assert await journal.handle("A").result() == "refunded A"
    worker.cancel()
    await asyncio.wait([worker])


async def test_live_and_a_worker_exclude_each_other(journal, working, log):
    async def it():
        return await hang()

    running = asyncio.create_task(live(it, journal=journal, run_id="A", deps=log))
    await until(lambda: log)
    async with working(it, grace=0):
        await (await journal.start("it", run_id="B")).info()
        await until(lambda: len(log) == 2)
        with pytest.raises(RunInUse):
            await live(it, journal=journal, run_id="B")
        with pytest.raises(RunInUse, match="Nothing was deleted"):
            journal.delete(status="running")
        assert log == ["hang", "hang"]
        running.cancel()
        await until(lambda: log.count("hang") == 3)
    assert [run.status for run in journal.runs()] == ["interrupted", "interrupted"]


async def test_an_answer_is_checked_and_taken_once(journal, working, log):
    handle = await journal.start("it", "A")
    async with working(shop):
        await becomes(handle, "waiting")
    for question_id, answer, problem in [(QUESTION, "yes", "takes bool"), ("main:question:2", True, "not an open")]:
        with pytest.raises(AnswerError, match=problem):
            await handle.answer(question_id, answer)
    for _ in range(2):
        await handle.answer(QUESTION, True)
        with pytest.raises(AnswerError, match="answered already, with True"):
            await handle.answer(QUESTION, False)
        async with working(shop):
            assert await handle.result() == "refunded A"
    assert log == ["refund A"]


async def test_an_answer_that_only_the_code_can_check_comes_back_if_it_does_not_fit(journal, working):
    async def main():
        return (await question("Which?", Order)).cents

    handle = await journal.start("it")
    async with working(main):
        await becomes(handle, "waiting")
        with pytest.raises(AnswerError, match="takes Order.*cents"):
            await handle.answer(QUESTION, {"name": "A"})
        await handle.answer(QUESTION, {"name": "A", "cents": 3})
        assert await handle.result() == 3


async def impatient(seconds: float):
    with suppress(TimeoutError):
        return await question("Well?", bool, expires=seconds)
    with suppress(TimeoutError):
        return await receive(str, expires=0.01)
    return "expired"


async def test_waits_expire_with_nobody_calling(journal, working):
    handle = await journal.start("it", 0.05)
    async with working(impatient):
        assert await handle.result() == "expired"
    with pytest.raises(AnswerError, match="expired"):
        await handle.answer(QUESTION, True)
    assert replays(journal, handle, impatient, 0.05)


@pytest.mark.slow
async def test_an_answer_in_time_stands_though_no_worker_comes_until_later(journal, working):
    early, late = [await journal.start("it", 1.0) for _ in range(2)]
    async with working(impatient):
        asked = [(await becomes(handle, "waiting")).questions[0] for handle in (early, late)]
    await early.answer(QUESTION, True)
    await until(lambda: dt.datetime.now(dt.UTC) > max(it.expires_at for it in asked))
    with pytest.raises(AnswerError, match="expired at"):
        await late.answer(QUESTION, True)
    async with working(impatient):
        assert (await early.result(), await late.result()) == (True, "expired")


async def test_a_sleep_leaves_memory_and_does_not_start_over(journal, working):
    async def main(days: int):
        async with asyncio.TaskGroup() as group:
            group.create_task(wall_sleep(dt.timedelta(days)))
            await wall_sleep(0.02)
            await refund(await receive(str))

    handle, began = await journal.start("it", 3), dt.datetime.now(dt.UTC)
    async with working(main):
        while not (first := (await becomes(handle, "waiting")).wakes_at) or first < began + dt.timedelta(1):
            pass
    await handle.send("A")
    async with working(main, at_once=1):
        await becomes(await journal.start("it", 4), "waiting")  # so the first has given up the only place
        while (run := await becomes(handle, "waiting")).wakes_at < began + dt.timedelta(1):
            pass
    assert run.wakes_at == first and dt.timedelta(3) < first - began < dt.timedelta(3, 60)
    assert journal.transcript(handle.id).events[-1].data["value"] == "refunded A"


@pytest.mark.parametrize("place", [0, 1])
async def test_a_sleep_that_a_deploy_puts_ahead_of_recorded_acts_ends(journal, working, log, place):
    async def main(sleep_at=None):
        for index, wait in enumerate([partial(refund, "A"), partial(receive, str)]):
            if index == sleep_at:
                await wall_sleep(0.05)
            last = await wait()
        return last

    handle = await journal.start("it")
    async with working(main):
        await becomes(handle, "waiting")
    await handle.send("hello")
    async with working(partial(main, place)):
        assert (await handle.result(), log) == ("hello", ["refund A"])


async def test_a_run_that_is_woken_late_gets_its_mail_and_deadlines_in_their_order(journal):
    async def main():
        order = []

        async def note(name, wait):
            try:
                await wait
                order.append(name)
            except TimeoutError:
                order.append(f"{name} expired")

        waits = {"int": receive(int), "str": receive(str), "bool": receive(bool, expires=20)}
        waits |= {"long": wall_sleep(30), "short": wall_sleep(10)}
        await asyncio.gather(*map(note, waits, waits.values()))
        return order

    await live(main, journal=journal, run_id="A")
    for message in ("text", 1, True):
        await journal.handle("A").send(message)
    [(waits,)] = select(journal, "SELECT waits FROM runs")
    a_minute_ago = {name: began - 60 for name, began in json.loads(waits).items()}
    change(journal, "UPDATE runs SET waits = :waits", waits=json.dumps(a_minute_ago))
    assert (await live(main, journal=journal, run_id="A")).result == ["short", "bool expired", "long", "str", "int"]


@dataclass
class Refund:
    name: str


@dataclass
class Gift(Order):
    card: str


async def test_a_subclass_is_received_as_itself(journal, working):
    handle = await journal.start("it")
    await handle.send(Gift("A", 1, "Enjoy"))
    async with working(lambda: receive(Order)):
        assert await handle.result(Order) == Gift("A", 1, "Enjoy")


async def test_a_union_of_classes_is_received(journal, working):
    async def main():
        return [repr(await receive(Order | Refund | int)) for _ in range(4)]

    handle = await journal.start("it", seed=2**60)
    for message in (Refund("A"), {"name": "fits both", "cents": 1}, Order("B", 1), 3, {"name": "C"}):
        await handle.send(message)
    with pytest.raises(TypeError, match="A Secret is never stored"):
        await handle.send([Secret("key")])
    async with working(main):
        assert await handle.result() == ["Refund(name='A')", "Order(name='B', cents=1)", "3", "Refund(name='C')"]
    assert journal.runs()[0].seed == 2**60 and replays(journal, handle, main)


async def test_whoever_waits_for_a_deleted_run_is_not_given_another_with_its_id(journal, working):
    waiting = asyncio.create_task((await journal.start("it", "A", run_id="A")).result())
    await until(lambda: _writer._writers[store_of(journal).database.address].watches)
    journal.delete("A")
    again = await journal.start("it", "B", run_id="A")
    async with working(refund):
        assert await again.result() == "refunded B"
        with pytest.raises(LookupError):
            await waiting


async def test_a_cancelled_run_ends_though_its_resume_is_refused(journal, working):
    handle = await journal.start("it", "A")
    async with working(shop):
        await becomes(handle, "waiting")
    await handle.cancel("Too late.")
    async with working(lambda order: refund(order)):
        assert (await becomes(handle, "cancelled")).error == "Cancelled: Too late."


async def test_a_sleep_until_a_date_ends_no_sooner(journal, working):
    @effect
    async def look() -> dt.datetime:
        return dt.datetime.now(dt.UTC)

    async def main(date: dt.datetime):
        await wall_sleep(date)
        return await look()

    date = dt.datetime.now(dt.timezone(dt.timedelta(hours=9))) + dt.timedelta(seconds=0.1)
    handle = await journal.start("it", date)
    async with working(main):
        assert await handle.result() >= date
    assert replays(journal, handle, main, date)


@pytest.mark.parametrize("wait", ["receive", "effect"])
async def test_a_cancelled_run_cleans_up(journal, working, log, wait):
    async def main():
        try:
            await (receive() if wait == "receive" else hang())
        finally:
            await refund("A")

    handle = await journal.start("it")
    async with working(main):
        await (becomes(handle, "waiting") if wait == "receive" else until(lambda: log))
        await handle.cancel("No longer wanted.")
        with pytest.raises(CallboardError, match="was cancelled: No longer wanted"):
            await handle.result()
    await handle.cancel()
    assert "refund A" in log and replays(journal, handle, main)


async def step(name: str, mended=False):
    before = await previous_result(list[str]) or []
    await refund(name)
    if name == "waits":
        await receive()
    assert mended or name != "fails"
    return [*before, name]


async def test_a_sessions_runs_go_in_order_and_each_reads_the_last_result(journal, working, log):
    names = ["first", "waits", "unwanted", "fails", "last"]
    runs = {name: await journal.start("it", name, session="s", run_id=name) for name in names}
    async with working(step), working(step):
        await becomes(runs["waits"], "waiting")
        assert await (await journal.start("it", "apart", session="t")).result() == ["apart"]
        await runs["unwanted"].cancel()
        await becomes(runs["unwanted"], "cancelled")
        with pytest.raises(RunInUse, match="another run of its session"):
            await live(step, "last", journal=journal, run_id="last")
        assert log == ["refund first", "refund waits", "refund apart"]
        await runs["waits"].send(None)
        assert await runs["last"].result() == ["first", "waits", "last"]
    await runs["fails"].resume()
    async with working(partial(step, mended=True)):
        assert await runs["fails"].result() == ["first", "waits", "fails"]
        later = await journal.start("it", "later", session="s", run_id="later")
        assert await later.result() == ["first", "waits", "last", "later"]
    names.append("later")
    assert [run.id for run in journal.runs(session="s")] == names and replays(journal, runs["last"], step, "last")


@pytest.mark.parametrize("as_team", [False, True])
async def test_a_chat_needs_no_store_of_its_own(journal, working, as_team):
    desk = Agent("desk", lambda view: f"{len(view.conversation)} notes and {len(view.attachments)} files")
    desk = Pipeline([desk]) if as_team else desk

    async def chat(message: list[str | Attachment]) -> Outcome:
        last = await previous_result(Outcome)
        return await desk(message, last.conversation if last else Conversation(keep="all"))

    file = Attachment(b"%PDF-1.4 " + b"x" * 500, "application/pdf")
    handles = [await journal.start("it", message, session="kim") for message in (["Hi"], ["Look", file], ["Bye"])]
    async with working(chat):
        texts = [(await handle.result(Outcome)).text for handle in handles]
    assert texts == ["0 notes and 0 files", "2 notes and 1 files", "4 notes and 0 files"]


async def test_a_worker_that_is_cancelled_lets_effects_finish_and_starts_none(journal, working, log):
    go = asyncio.Event()

    @effect(repeatable=False)
    async def pay() -> str:
        did("pay")
        await go.wait()
        return "paid"

    async def main():
        return await pay(), await refund("A")

    handle = await journal.start("it")
    async with working(main) as worker:
        await until(lambda: log)
        worker.cancel()
        await asyncio.sleep(0.02)
        go.set()
        await asyncio.wait([worker])
    assert (log, (await handle.info()).status) == (["pay"], "interrupted")
    async with working(main):
        assert await handle.result() == ("paid", "refunded A")
    assert log == ["pay", "refund A"]


async def test_a_refused_resume_is_set_aside_and_can_be_put_back(journal, working, log, caplog):
    async def hasty(order):
        return await refund(order)

    handle, doomed = await journal.start("it", "A", session="s"), await journal.start("it", "B")
    async with working(shop):
        for it in (handle, doomed):
            await becomes(it, "waiting")
    assert {check.status for check in rehearse(journal, hasty)} == {"refused"}
    for it in (handle, doomed):
        await it.send("wake up")
    async with working(hasty):
        with pytest.raises(ResumeError, match="is set aside. The run cannot be resumed") as caught:
            await handle.result()
        assert await (await journal.start("it", "C", session="s")).result() == "refunded C"
        assert QUESTION in (await becomes(doomed, "aside")).reason and f"{handle.id!r} is set aside" in caplog.text
        await doomed.cancel()
        await handle.resume(accept=caught.value.ids)
        assert await handle.result() == "refunded A"
    assert (await doomed.info()).status == "cancelled" and journal.transcript(doomed.id).events[-1].kind == "end"
    assert log == ["refund C", "refund A"]


async def test_a_run_that_keeps_crashing_is_set_aside(journal, working, log, monkeypatch):
    @effect
    async def crash() -> None:
        did("crash")
        if len(log) < 9:
            raise Crash

    monkeypatch.setattr(_serve, "_PAUSE", 0)
    handle = await journal.start("it")
    async with working(crash):
        assert "8 times in a row" in (await becomes(handle, "aside")).reason and len(log) == 8
        await handle.resume()
        assert await handle.result() is None


async def test_an_effect_that_exits_is_set_aside_at_once(journal, working, log):
    @effect
    async def parse() -> None:
        did("parse")
        raise SystemExit(2)

    handle = await journal.start("it")
    async with working(parse):
        assert ((await becomes(handle, "aside")).reason, log) == ("Its code called sys.exit(2).", ["parse"])


async def test_a_result_of_another_type_is_refused(journal, working):
    async def main():
        return {"before": await previous_result(Order)}

    first, second = [await journal.start("it", session="s") for _ in range(2)]
    await first.send(Order("A", 1))
    async with working(main):
        with pytest.raises(CallboardError, match="cannot be read.*type dict, and not Order"):
            await first.result(Order)
        with pytest.raises(CallboardError, match="failed: TypeError: previous_result.*type dict, and not Order"):
            await second.result()
    assert await first.unread() == [{"$": "Order", "name": "A", "cents": 1}]


async def test_a_run_that_gets_further_after_each_crash_is_not_set_aside(journal, working, monkeypatch):
    @effect
    async def crash_once() -> int:
        if current_effect().attempt == 1:
            raise Crash
        return 1

    async def main():
        return sum([await crash_once() for _ in range(9)])

    monkeypatch.setattr(_serve, "_PAUSE", 0)
    handle = await journal.start("it")
    async with working(main):
        assert await handle.result() == 9


async def test_a_failed_run_stays_failed_until_it_is_put_back(journal, working, log):
    async def main(divisor=0):
        return await refund("A"), 1 // divisor

    handle = await journal.start("it")
    async with working(main):
        for _ in range(2):
            with pytest.raises(CallboardError, match="failed: ZeroDivisionError"):
                await handle.result()
            await handle.resume()
        await becomes(handle, "failed")
    await handle.resume()
    async with working(lambda: main(1)):
        assert await handle.result() == ("refunded A", 1)
        with pytest.raises(ResumeError, match="is done, so it cannot be put back"):
            await handle.resume()
        with pytest.warns(UserWarning, match="nothing to retry"):
            await handle.resume(retry=True)
            assert await handle.result() == ("refunded A", 1)
    assert log == ["refund A"]


async def test_arguments_that_do_not_fit_set_the_run_aside(journal, working):
    handle = await journal.start("it", Order("A", 1))
    async with working(shop):
        assert "cannot be given the run's arguments" in (await becomes(handle, "aside")).reason


async def test_a_follower_gets_each_event_once_from_any_cursor_across_a_deploy(journal, working):
    def version(new):
        async def main():
            if new:
                record("greeting")
            record("say", text="reworded" if new else "first " * 1000)
            await refund(await receive(str))
            record("say", text="second")
            await receive(str)

        return main

    async def follow(after=None):
        return [(it.cursor, it.kind, it.data.get("text", "")[:6]) async for it in handle.events(after=after)]

    handle = await journal.start("it")
    following = asyncio.create_task(follow())
    async with working(version(False)):
        await becomes(handle, "waiting")
    await handle.send("A")
    await handle.send("B")
    async with working(version(True)):
        seen = await following
    kinds = "say effect greeting result effect result say effect result end"
    assert [it[:2] for it in seen] == list(enumerate(kinds.split(), 1))
    assert [text for _, kind, text in seen if kind == "say"] == ["first ", "second"]
    assert [await follow(after) for after in (0, 2, 10)] == [seen, seen[2:], []]


async def test_a_body_is_told_the_same_key_by_every_worker(journal, working, log):
    @effect
    async def slow() -> None:
        did((current_effect().key, current_effect().attempt))
        await asyncio.sleep(60 * (len(log) == 1))

    handle = await journal.start("it", run_id="A")
    async with working(slow, grace=0):
        await until(lambda: log)
    async with working(slow):
        await handle.result()
    assert log == [("A:main:slow:1", 1), ("A:main:slow:1", 2)]


async def test_a_missing_run_is_named(journal):
    handle = journal.handle("A")
    calls = handle.send(1), handle.answer(QUESTION, 1), handle.cancel(), handle.result(), handle.info(), handle.unread()
    for call in (*calls, handle.resume(), anext(handle.events())):
        with pytest.raises(LookupError, match="has no run 'A'"):
            await call


@pytest.mark.parametrize("options", [{"at_once": 0}, {"lease": 0}, {"lease": float("inf")}, {"grace": -1}])
async def test_a_bad_option_is_refused_before_a_file_is_made(tmp_path, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        await serve(tmp_path / "runs.db", {"shop": shop}, **options)
    assert list(tmp_path.iterdir()) == []
