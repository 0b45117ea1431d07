"""What only a journal in PostgreSQL has to bear: a network, a password, a pooler and a query language."""

import asyncio
import logging
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from threading import Barrier
from urllib.parse import quote, urlsplit

import pytest
from support.failover.worker import until
from support.postgres import PASSWORD, sql
from support.proxy import Proxy

from callboard.runtime import (
    Journal,
    RecordingError,
    current_effect,
    effect,
    live,
    previous_result,
    question,
    receive,
    replay,
    serve,
    wall_sleep,
)

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
async def never_hangs():
    """A database that seems away is waited for for ever."""
    timer = asyncio.get_running_loop().call_later(60, asyncio.current_task().cancel)
    yield
    timer.cancel()


@pytest.fixture
def proxy(postgres_url):
    with Proxy(postgres_url) as proxy:
        yield proxy


@effect
async def note(text: str) -> str:
    current_effect().deps.append(text)
    return f"noted {text}"


async def notes(text: str) -> list[str]:
    return [await note(text), await note("the end")]


async def reader() -> list[str]:
    return [await receive(str), await receive(str)]


async def chat(text: str) -> list:
    before = await previous_result()
    await wall_sleep(0.01)
    return [before and before[1], await note(text), await receive(str), await question(text, str)]


@asynccontextmanager
async def worker(journal, log):
    task = asyncio.create_task(serve(journal, {"notes": notes, "reader": reader, "chat": chat}, deps=log))
    try:
        yield task
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def warnings_about(journal, caplog):
    lines = [it.getMessage() for it in caplog.records if it.levelno >= logging.WARNING]
    return [line for line in lines if journal.path in line]


# Answers that are lost.


@pytest.mark.slow
@pytest.mark.parametrize("statement", [b"INTO runs", b"INTO events", b"INTO results", b"DELETE FROM results"])
async def test_a_commit_whose_answer_is_lost_lands_once(proxy, postgres_url, log, caplog, statement):
    journal = Journal(proxy.url)
    with journal.kept_open():
        proxy.lose_answer(statement)
        run = await live(notes, "a", journal=journal, run_id="A", deps=log)
    assert (proxy.lost_answers, run.result, log) == (1, ["noted a", "noted the end"], ["a", "the end"])
    assert journal.transcript("A") == run.transcript
    assert sql(postgres_url, "SELECT count(*) FROM callboard.events") == [(len(run.transcript),)]
    assert warnings_about(journal, caplog) == []


async def test_a_start_a_send_and_a_claim_whose_answers_are_lost_land_once(proxy, log):
    journal = Journal(proxy.url)
    with journal.kept_open():
        for statement in (b"INTO runs", b"INTO mail", b"epoch + 1"):
            proxy.lose_answer(statement)
        handle = await journal.start("reader", session="s")  # with neither an id nor a key of the caller's
        await handle.send("one")
        await handle.send("two")
        assert await handle.unread() == ["one", "two"]
        async with worker(journal, log):
            assert await handle.result() == ["one", "two"]
    assert (proxy.lost_answers, [it.id for it in journal.runs()]) == (3, [handle.id])


# A database that is away.


@pytest.mark.slow
async def test_a_database_that_is_away_is_waited_for_with_one_line(postgres, proxy, log, caplog):
    journal = Journal(proxy.url)
    handle = await journal.start("reader", run_id="A")

    async def follow():
        return [event async for event in handle.events()]

    async with worker(journal, log):
        following = asyncio.create_task(follow())
        await handle.send("one")
        await until(lambda: journal.run("A").status == "waiting")
        postgres.stop("immediate")
        try:
            sending = asyncio.create_task(handle.send("two"))
            await until(lambda: proxy.turned_away > 20)
            assert not sending.done()
        finally:
            postgres.start()
        assert await handle.result() == ["one", "two"]
        await sending
    assert [it.seq for it in await following] == [it.seq for it in journal.transcript("A")]
    [line] = warnings_about(journal, caplog)
    assert f"{journal.path} is away" in line and "\n" not in line and PASSWORD not in line


@pytest.mark.slow
async def test_a_worker_that_starts_while_its_pooler_has_no_server_waits(
    postgres, pgbouncer, postgres_url, log, caplog
):
    earlier, later = (Journal(f"{pgbouncer.url(postgres_url)}?application_name={it}") for it in ("earlier", "later"))
    async with AsyncExitStack() as workers:
        await workers.enter_async_context(worker(earlier, log))
        await (await earlier.start("notes", "a")).result()
        postgres.stop()
        try:
            await until(lambda: warnings_about(earlier, caplog))  # from now on, the pooler turns clients away at once
            serving = await workers.enter_async_context(worker(later, log))
            await until(lambda: warnings_about(later, caplog) or serving.done())
        finally:
            postgres.start()
        assert await (await later.start("notes", "b")).result() == ["noted b", "noted the end"]
        assert not serving.done()


# Mistakes in the URL, and its password.

ODD = "p@ss:w/ord?#%41&=' \"é\\hunter2"


def all_that_is_said(error, caplog):
    return "".join([*traceback.format_exception(error), repr(error), caplog.text])


@pytest.mark.slow
@pytest.mark.parametrize("call", ["start", "live", "serve", "runs"])
@pytest.mark.parametrize("mistake", ["password", "database"])
async def test_a_wrong_url_is_an_error_and_is_not_waited_for(postgres, postgres_url, caplog, call, mistake):
    caplog.set_level(logging.DEBUG)
    url, cause = {
        "password": (postgres.url(urlsplit(postgres_url).path[1:], password=ODD), "password authentication failed"),
        "database": (postgres.url("nowhere"), '"nowhere" does not exist'),
    }[mistake]
    journal = Journal(url)
    calls = {
        "start": lambda: journal.start("notes", "a"),
        "live": lambda: live(notes, "a", journal=url),
        "serve": lambda: serve(url, {"notes": notes}),
        "runs": lambda: asyncio.to_thread(journal.runs),
    }
    with pytest.raises(RecordingError, match=cause) as raised:
        await calls[call]()
    assert journal.path in str(raised.value)
    assert "hunter2" not in all_that_is_said(raised.value, caplog)
    assert warnings_about(journal, caplog) == []


@pytest.mark.parametrize("form", ["postgresql://odd:{0}@{1}", "postgres://{1}?user=odd&password={0}"])
async def test_an_odd_password_works_and_is_shown_nowhere(postgres, postgres_url, log, caplog, form):
    caplog.set_level(logging.DEBUG)
    sql(postgres.admin_url, f"DROP ROLE IF EXISTS odd; CREATE ROLE odd LOGIN IN ROLE app PASSWORD $${ODD}$$")
    journal = Journal(form.format(quote(ODD, safe=""), postgres_url.rpartition("@")[2]))
    run = await live(notes, "a", journal=pickle.loads(pickle.dumps(journal)), run_id="A", deps=log)
    with pytest.raises(LookupError) as raised:
        await journal.handle("B").result()

    assert [it.status for it in journal.runs()] == ["done"]
    shown = [journal, journal.path, journal.handle("A"), journal.runs(), run, run.transcript.to_jsonl()]
    assert "hunter2" not in repr(shown) + all_that_is_said(raised.value, caplog)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:a@hunter2@127.0.0.1/db",
        "postgresql://app:hunter2/a@127.0.0.1/db",
        "postgresql://app:a?hunter2@127.0.0.1/db",
        "postgresql://app:a#hunter2@127.0.0.1/db",
        "postgresql://app:%hunter2@127.0.0.1/db",
        "postgresql://app:[hunter2@127.0.0.1/db",
        "postgresql://app:hunter2",
        "postgresql://app:hunter2@127.0.0.1/db?colour=red",
        "postgresql://127.0.0.1/db?password=a&hunter2",
        "postgresql+psycopg://app:hunter2@127.0.0.1/db",
        "mysql://app:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
    ],
)
async def test_a_url_that_cannot_be_read_is_not_quoted(url, caplog):
    pytest.importorskip("psycopg")
    with pytest.raises(ValueError, match="URL") as raised:
        Journal(url)
    assert "hunter2" not in all_that_is_said(raised.value, caplog)


# The tables.


@pytest.mark.slow
async def test_many_first_starts_at_once_create_the_tables_once(postgres_url):
    count = 16
    together = Barrier(count)

    def start(number):
        journal = Journal(f"{postgres_url}?application_name={number}")  # another address has another connection
        together.wait()
        return asyncio.run(journal.start("notes", "a", run_id=str(number))).id

    with ThreadPoolExecutor(count) as pool:
        ids = list(pool.map(start, range(count)))
    assert sorted(it.id for it in Journal(postgres_url).runs()) == sorted(ids)
    assert sql(postgres_url, "SELECT * FROM callboard.format") == [(2,)]


async def test_a_newer_format_is_refused_and_left_alone(postgres_url):
    await Journal(f"{postgres_url}?application_name=earlier").start("notes", "a", run_id="A")
    sql(postgres_url, "UPDATE callboard.format SET version = 3")
    journal = Journal(postgres_url)
    with pytest.raises(RecordingError, match="format 3.*Upgrade"):
        await journal.start("notes", "b")
    with pytest.raises(RecordingError, match="format 3.*Upgrade"):
        journal.runs()
    assert sql(postgres_url, "SELECT id, version FROM callboard.runs, callboard.format") == [("A", 3)]


async def test_reading_creates_no_tables(postgres_url):
    with pytest.raises(RecordingError, match="no journal"):
        Journal(postgres_url).runs()
    assert sql(postgres_url, "SELECT nspname FROM pg_namespace WHERE nspname = 'callboard'") == []


# A pooler, and users' text.


async def converse(journal, run_id, session, text, key):
    """Gives the run's result, once its follower has been held against its transcript."""
    handle, events = await journal.start("chat", text, run_id=run_id, session=session), []
    await handle.send(text, key=key)
    await handle.send(text, key=key)
    async for event in handle.events():
        events.append(event.seq)
        if event.kind == "effect" and event.data["name"] == "question":
            assert [it.text for it in (await handle.info()).questions] == [text]
            await handle.answer(event.data["id"], text)
    transcript = journal.transcript(run_id)
    assert (events, await handle.unread()) == ([it.seq for it in transcript], [])
    assert replay(transcript, chat, text).transcript == transcript
    return await handle.result()


@pytest.mark.slow
async def test_it_works_behind_pgbouncer_and_leaves_nothing_on_its_sessions(pgbouncer, postgres_url, log, caplog):
    journal = Journal(pooled := pgbouncer.url(postgres_url))

    async def session(name):
        return [(await converse(journal, f"{name}{turn}", name, f"{name}{turn}", "k"))[:2] for turn in (1, 2)]

    async with worker(journal, log):
        found = await asyncio.gather(*map(session, "abc"))
        assert sql(postgres_url, "SELECT signed FROM callboard.owners") == [(0,)]
    assert found == [[[None, f"noted {it}1"], [f"noted {it}1", f"noted {it}2"]] for it in "abc"]
    assert (journal.delete(session="a"), len(journal.runs()), warnings_about(journal, caplog)) == (2, 4, [])
    left = "SELECT current_setting('search_path'), (SELECT count(*) FROM pg_prepared_statements)"
    assert sql(pooled, left) == sql(postgres_url, left)


NAME = """'); DROP TABLE runs; -- "é" \\' % %s %(id)s :id :now $1 $$ {a,b} locked(id) FOR UPDATE"""
TEXT = f"{NAME} \0 \\u0000 \n \U0001f600"


@pytest.mark.parametrize("text", [TEXT, TEXT * 100], ids=["short", "packed"])
async def test_users_text_stays_data(postgres_url, log, text):
    journal = Journal(postgres_url)
    await journal.start("nobody's", run_id="other", session="%")
    async with worker(journal, log):
        assert await converse(journal, NAME, NAME, text, NAME) == [None, f"noted {text}", text, text]
    assert [(it.id, it.session, it.args) for it in journal.runs(session=NAME)] == [(NAME, NAME, (text,))]
    assert (journal.delete(session="%"), journal.delete(NAME), journal.runs()) == (1, 1, [])


async def test_a_nul_in_an_error_or_a_reason_is_kept_as_text(postgres_url, log):
    async def fails() -> None:
        raise ValueError(TEXT)

    journal = Journal(postgres_url)
    await live(fails, journal=journal, run_id="A", check=False)
    assert NAME in journal.run("A").error
    handle = await journal.start("reader")
    await handle.cancel(TEXT)
    async with worker(journal, log):
        assert [it.data["reason"] async for it in handle.events() if it.kind == "cancel"] == [TEXT]


async def test_a_nul_in_an_id_a_key_or_a_session_is_refused(postgres_url):
    journal = Journal(postgres_url)
    handle = await journal.start("reader", run_id="a")
    calls = [
        lambda: journal.start("reader", run_id="a\0b"),
        lambda: journal.start("reader", session="a\0b"),
        lambda: journal.start("a\0b"),
        lambda: handle.send("one", key="a\0b"),
        lambda: handle.answer("a\0b", True),
        lambda: journal.handle("a\0b"),
        lambda: journal.runs(session="a\0b"),
        lambda: journal.delete("a\0b"),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="one line of text"):
            await call()
    assert ([it.id for it in journal.runs()], await handle.unread()) == (["a"], [])
