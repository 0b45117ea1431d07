"""Listing, deleting, packing, migrating and copying, on both stores."""

import asyncio
import datetime as dt
import os
import pickle
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import ORDERS
from support.samples import shop as sample_shop
from support.shop import refund, shop
from support.tables import change, select

from callboard.actors import Agent, Attachment, Conversation
from callboard.runtime import Journal, RecordingError, live_sync, receive, record, serve
from callboard.runtime._journal import _packs, _tables, store_of

FORMAT_1 = Path(__file__).parents[1] / "promises/format-1-behaviour-1/runs.db"


def prose(seed, words=200):
    """It does not compress well, and so cannot hide from a measure of size."""
    return " ".join(sha256(f"{seed} {word}".encode()).hexdigest()[:6] for word in range(words))


def says(*texts):
    for text in texts:
        record("say", text=text)


def test_runs_are_listed_in_pages_and_by_session_and_age(journal):
    async def start():
        for number in range(7):
            await journal.start("it", run_id=str(number), session="ab"[number % 2])

    asyncio.run(start())
    pages = [journal.runs(limit=3)]
    while pages[-1]:
        journal.delete(pages[-1][-1].id)
        pages.append(journal.runs(limit=3, after=pages[-1][-1].cursor))
    assert [[run.id for run in page] for page in pages] == [["0", "1", "2"], ["3", "4", "5"], ["6"], []]
    assert [run.id for run in journal.runs("queued", session="a", after="0")] == ["4"]
    assert [run.id for run in journal.runs(before=journal.run("3").started_at - dt.timedelta(0, 0, 2))] == ["0", "1"]


def test_a_page_is_filled_with_runs_that_match(journal):
    for number in range(6):
        live_sync(lambda it: 1 // it, number % 2, journal=journal, run_id=str(number), check=False)
    assert [run.id for run in journal.runs(stop="done", limit=2)] == ["1", "3"]


def test_runs_are_deleted_by_session_status_and_age(journal):
    async def start():
        for name, session in [("a1", "a"), ("a2", "a"), ("b1", "b")]:
            await (await journal.start("it", run_id=name, session=session)).send("mail")

    asyncio.run(start())
    live_sync(shop, "A", journal=journal, run_id="waits")
    live_sync(says, "old", journal=journal, run_id="old")
    live_sync(says, "new", journal=journal, run_id="new")
    before = journal.run("new").started_at - dt.timedelta(0, 0, 2)
    counts = journal.delete(session="a"), journal.delete(before=before), journal.delete(status="failed")
    assert (counts, [run.id for run in journal.runs()]) == ((2, 1, 0), ["b1", "waits", "new"])
    assert journal.delete(status="waiting", before=before) == 1 and len(select(journal, "SELECT * FROM mail")) == 1
    for wrong in ({}, {"before": dt.datetime(2030, 1, 1)}, {"status": "old"}, {"session": ""}):
        with pytest.raises(ValueError):
            journal.delete(**wrong)
    assert len(journal.runs()) == 2


def test_a_text_is_stored_once_and_goes_with_the_last_run_that_has_it(journal):
    both = prose("both", 800)
    runs = {name: live_sync(says, both, prose(name), journal=journal, run_id=name) for name in "AB"}
    assert select(journal, "SELECT (SELECT count(*) FROM texts), (SELECT count(*) FROM events)") == [(3, 0)]
    journal.delete("A")
    assert journal.transcript("B") == runs["B"].transcript and journal.run("B").args == (both, prose("B"))
    assert len(select(journal, "SELECT * FROM texts")) == 2
    journal.delete("B")
    assert [table for table in (*_tables.PARTS, "texts") if select(journal, f"SELECT * FROM {table}")] == []


@pytest.mark.parametrize("table", ["packs", "texts"])
def test_a_damaged_pack_is_noticed_and_can_be_deleted(journal, table):
    live_sync(says, prose(1, 800), journal=journal, run_id="A")
    [(data,)] = select(journal, f"SELECT data FROM {table}")
    change(journal, f"UPDATE {table} SET data = :data", data=data[:40] + bytes([data[40] ^ 4]) + data[41:])
    with pytest.raises(RecordingError, match="damaged"):
        journal.transcript("A")
    assert journal.delete("A") == 1


PIECES = st.lists(st.sampled_from(['"', "\\", '\\"', " ", "é\u2028", "x" * 300, "y" * 500])).map("".join)


@given(PIECES, st.lists(PIECES))
def test_any_lines_come_out_of_a_pack_as_they_went_in(header, lines):
    events = [(1, seq, 1.5 + seq, line) for seq, line in enumerate(lines, 1)]
    assert _packs.unpack(_packs.pack(header, events)) == (header, events)


@pytest.mark.parametrize("state", ["done", "waiting"])
def test_deleted_text_is_gone_from_the_files_while_they_are_open(tmp_path, state):
    async def main(text):
        says(text, text * 200)
        return state == "waiting" and await receive(int)

    def on_disk():
        return b"".join(file.read_bytes() for file in tmp_path.iterdir())

    with Journal(tmp_path / "runs.db").kept_open() as journal:
        live_sync(says, "another run", journal=journal)
        live_sync(main, "my card is 4111", journal=journal, run_id="A")
        if state == "waiting":
            asyncio.run(journal.handle("A").send("my card is 4111"))
        stored = [data for (data,) in select(journal, "SELECT data FROM packs UNION ALL SELECT data FROM texts")]
        traces = [data[:30] for data in stored] or [b"my card is 4111"]
        assert all(trace in on_disk() for trace in traces)
        journal.delete("A")
        assert not any(trace in on_disk() for trace in [*traces, b"my card is 4111"])


@pytest.mark.slow
def test_a_bounded_chat_grows_in_step_with_its_turns(tmp_path):
    desk = Agent("desk", lambda view: prose(view.task, 100), instructions=prose("rules", 1000))
    conversation, sizes = Conversation(keep="all", max_tasks=8), []
    for part in range(3):
        with Journal(tmp_path / "runs.db").kept_open() as journal:
            for turn in range(30):
                conversation = live_sync(
                    desk, prose((part, turn), 100), conversation, journal=journal
                ).result.conversation
        sizes.append(os.path.getsize(journal))
    text = 30 * 2 * len(prose(0, 100))
    assert sizes[2] - sizes[1] < 1.2 * (sizes[1] - sizes[0]) and sizes[2] < 3 * 5 * text


def contents(journal):
    store = store_of(journal)
    histories = [store.history(run.id) for run in journal.runs()]
    return journal.runs(), [(it.revisions, it.walls, it.results, it.waits) for it in histories]


KILLED = """
import os, sqlite3, sys
from callboard.runtime import Journal
connect, left = sqlite3.connect, int(sys.argv[2])

def count(statement):
    global left
    left -= statement.startswith(("ALTER", "CREATE", "UPDATE", "PRAGMA user_version", "COMMIT"))
    if left < 0:
        os.kill(os.getpid(), 9)

def traced(*args, **options):
    db = connect(*args, **options)
    db.execute("PRAGMA cache_size = 1")  # so that half a transaction reaches the log
    db.set_trace_callback(count)
    return db

sqlite3.connect = traced
with Journal(sys.argv[1]).kept_open():
    os.kill(os.getpid(), 9)
"""


def format_of(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.slow
def test_a_migration_that_is_killed_at_any_point_loses_nothing(tmp_path):
    before, formats = contents(Journal(shutil.copy(FORMAT_1, tmp_path / "first.db"))), set()
    for statements in [*random.Random(0).sample(range(27), 5), 28, 31, 99]:
        path = shutil.copy(FORMAT_1, tmp_path / f"{statements}.db")
        assert subprocess.run([sys.executable, "-c", KILLED, path, str(statements)]).returncode == -9
        assert contents(Journal(path)) == before
        formats.add(format_of(path))
        with Journal(path).kept_open() as journal:
            assert (contents(journal), format_of(path)) == (before, 2)
    assert formats == {1, 2}


async def served(journal, mains, handle, acts=None):
    worker = asyncio.create_task(serve(journal, mains, deps=[] if acts is None else acts))
    try:
        return await asyncio.wait_for(handle.result(), 30)
    finally:
        worker.cancel()
        await asyncio.wait([worker])


def test_the_releases_journal_is_copied_unchanged_and_a_worker_goes_on_with_it(journal, tmp_path):
    source = Journal(shutil.copy(FORMAT_1, tmp_path / "old.db"))
    assert (source.copy_to(journal), source.copy_to(journal)) == (len(ORDERS), 0)
    assert contents(journal) == contents(source) and Path(source).read_bytes() == FORMAT_1.read_bytes()
    handle = journal.handle("waiting")
    asyncio.run(handle.answer(journal.run("waiting").questions[0].id, True))
    assert asyncio.run(served(journal, {"shop": sample_shop}, handle)).startswith("Refunded B2")
    with pytest.raises(RecordingError, match="'waiting' that differs"):
        source.copy_to(journal)


def test_a_copy_has_the_mail_sessions_packs_and_attachments_and_can_come_back(journal, tmp_path):
    source, back = Journal(tmp_path / "source.db"), Journal(tmp_path / "back.db")
    file = Attachment(b"%PDF-1.4 ", "application/pdf")

    async def main(file: Attachment):
        return file.data, await receive(str), await receive(str)

    async def start():
        handle = await source.start("it", file, run_id="A", session="s")
        await handle.send("one", key="1")

    async def finish(journal):
        for text, key in [("again", "1"), ("two", "2")]:
            await journal.handle("A").send(text, key)
        return await served(journal, {"it": main}, journal.handle("A"))

    asyncio.run(start())
    live_sync(lambda _: says(prose(1, 800), *map(str, range(400))), file, journal=source)
    live_sync(lambda: says(*map(str, range(400))) or 1 // 0, journal=source, check=False)  # many rows
    assert (source.copy_to(journal), journal.copy_to(back)) == (3, 3)
    for copy in (journal, back):
        assert contents(copy) == contents(source)
        assert asyncio.run(finish(copy)) == (b"%PDF-1.4 ", "one", "two")


def test_a_run_that_was_put_back_keeps_what_it_did_through_a_copy(journal, tmp_path):
    async def main(divisor=0):
        return await refund("A"), 1 // divisor

    source = Journal(tmp_path / "source.db")
    live_sync(main, journal=source, run_id="A", deps=[], check=False)
    asyncio.run(source.handle("A").resume())
    source.copy_to(journal)
    assert asyncio.run(served(journal, {"main": lambda: main(1)}, journal.handle("A"), acts := [])) == ("refunded A", 1)
    assert acts == []


@pytest.mark.parametrize(
    "url",
    [
        "mysql://app:hunter2@host/db",
        "postgresql+psycopg://app:hunter2@host/db",
        "postgresql://app:p@hunter2@host/db",
        "postgresql://app:hunter2/x@host/db",
        "postgresql://app:12?hunter2@host/db",
        "postgresql://app:hunter2#@host/db",
        "postgresql://app:hunter2%@host/db",
        "postgresql://app:hunter2/db",
        "postgresql://host/db?password=x&hunter2",
        "postgresql://host/db?pasword=hunter2",
        " postgresql://app:hunter2@host/db",
        '"postgresql://app:hunter2@host/db"',
        "host=db user=app password=hunter2",
    ],
)
def test_an_address_that_is_unclear_is_refused_without_being_quoted(url):
    with pytest.raises(ValueError, match="URL") as caught:
        Journal(url)
    assert "hunter2" not in f"{caught.value!r} {caught.value.__context__!r}"


def test_a_journal_is_named_without_its_password_and_pickles_with_it():
    journal = Journal("postgresql://app:hunter2@host:5/db?sslmode=require&password=hunter2&sslpassword=hunter2")
    assert repr(journal) == "Journal('postgresql://app@host:5/db?sslmode=require')" and not journal.is_file
    assert "hunter2" in store_of(pickle.loads(pickle.dumps(journal))).database.address
