import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from support.shop import hang, model, refund, shop, until

from callboard.runtime import Journal, RecordingError, RunInUse, Transcript, effect, live, live_sync
from callboard.runtime._journal._sqlite import _commit, _file

TESTS = Path(__file__).parent.parent
YES = {"main:question:1": True}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs ?#%.db"


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def child(code, *args):
    prelude = "import asyncio, sys; from callboard.runtime import *; from support.shop import *\n"
    command = [sys.executable, "-c", prelude + code, *map(str, args)]
    return subprocess.Popen(command, cwd=TESTS, stdout=subprocess.PIPE, text=True)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_runs_are_listed_read_exported_and_deleted(path, tmp_path):
    done = live_sync(refund, "A", journal=path, run_id="a", deps=[])
    waiting = live_sync(shop, "B", journal=path, seed=3)
    journal, before = Journal(path), files(tmp_path)
    assert [(run.id, run.status, run.main, run.args, run.seed) for run in journal.runs()] == [
        ("a", "done", "refund", ("A",), 0),
        (waiting.id, "waiting", "shop", ("B",), 3),
    ]
    assert [run.questions for run in journal.runs("waiting")] == [waiting.questions]
    times = journal.wall_times("a")
    assert (len(times), journal.run("a").started_at < times[-1]) == (3, True)
    assert files(tmp_path) == before
    assert sorted(before) == [path.name, f"{path.name}-lock"]
    journal.transcript("a").write(tmp_path / "a.jsonl")
    assert Transcript.read(tmp_path / "a.jsonl") == done.transcript
    journal.delete("a")
    assert ([run.id for run in journal.runs()], b"refunded A" in path.read_bytes()) == ([waiting.id], False)
    with pytest.raises(RecordingError, match="has no run 'a'"):
        journal.transcript("a")


def test_reading_creates_nothing(path, tmp_path):
    for read in (Journal(path).runs, lambda: Journal(path).delete("a")):
        with pytest.raises(RecordingError, match="no journal at"):
            read()
    with pytest.raises(RecordingError, match="folder does not exist"):
        live_sync(int, journal=tmp_path / "no" / "runs.db")
    assert files(tmp_path) == {}


DAMAGE = {
    "text": (lambda path: path.write_text("notes\n" * 200), "not a Callboard journal"),
    "one byte": (lambda path: path.write_text("\n"), "not a Callboard journal"),
    "another database": (lambda path: (path.unlink(), sql(path, "CREATE TABLE t (x)")), "not a Callboard journal"),
    "newer": (lambda path: sql(path, "PRAGMA user_version = 3"), "format 3.*Upgrade"),
    "cut off": (lambda path: os.truncate(path, 9000), "damaged"),
    "a changed byte": (lambda path: path.write_bytes(path.read_bytes().replace(b'"seq":1', b'"seq":7')), "checksum"),
    "a lost row": (lambda path: sql(path, "UPDATE events SET seq = 2, revision = 5"), "damaged"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_wrong_file_is_named_and_not_changed(path, tmp_path, kind):
    damage, message = DAMAGE[kind]
    live_sync(shop, "A", journal=path, run_id="a")
    damage(path)
    before = files(tmp_path)
    with pytest.raises(RecordingError, match=message):
        live_sync(shop, "A", journal=path, run_id="a", answers=YES)
    with pytest.raises(RecordingError, match=message):
        Journal(path).transcript("a")
    assert files(tmp_path) == before


def test_a_locked_journal_stops_the_run_before_its_next_effect(path, monkeypatch):
    monkeypatch.setattr(_file, "PATIENCE", 0.02)
    log, other = [], []

    async def main():
        await model("a")
        if not other:
            other.append(sqlite3.connect(path))
            other[0].execute("BEGIN IMMEDIATE")
        return await refund("A")

    with pytest.raises(RecordingError, match="locked.*resumes the run"):
        live_sync(main, journal=path, run_id="a", deps=log, check=False)
    other[0].close()
    assert log == ["model a"]
    assert (live_sync(main, journal=path, run_id="a", deps=log).result, log[1:]) == ("refunded A", ["refund A"])


FULL = """
import resource
async def main():
    return [len(await model(f"{n}" * 20_000)) for n in range(10)]
log, limits = [], resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
try:
    live_sync(main, journal=sys.argv[1], run_id="a", deps=log)
except RecordingError as error:
    print(0 < len(log) < 10, "Cannot write" in str(error))
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
print(sum(live_sync(main, journal=sys.argv[1], run_id="a", deps=log).result), len(log) <= 11)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a limit on file size.")
def test_a_file_that_cannot_grow_stops_the_run_and_it_resumes(path):
    assert child(FULL, path).communicate()[0].split() == ["True", "True", "200000", "True"]


READ_ONLY = """
import os, tempfile, msgspec
with tempfile.TemporaryDirectory() as warm_up:
    live_sync(shop, "A", journal=f"{warm_up}/runs.db")
if os.getuid() == 0:
    os.setuid(65534)  # root may write anything
with tempfile.TemporaryDirectory() as folder:
    options = {"journal": f"{folder}/runs.db", "run_id": "a", "deps": (log := [])}
    live_sync(shop, "A", **options)
    os.chmod(options["journal"], 0o444)
    try:
        live_sync(shop, "A", **options, answers={"main:question:1": True})
    except RecordingError as error:
        print(len(log), "read-only" in str(error), Journal(options["journal"]).run("a").status)
    os.chmod(options["journal"], 0o644)
    print(live_sync(shop, "A", **options, answers={"main:question:1": True}).status)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It needs file modes.")
def test_a_read_only_journal_is_read_and_resumes_once_it_is_writable():
    assert child(READ_ONLY).communicate()[0].split() == ["0", "True", "waiting", "done"]


def test_a_run_has_one_owner_and_a_dead_ones_is_taken_at_once(path):
    with child(
        "live_sync(hang, journal=sys.argv[1], run_id='a', deps=[], on_event=lambda _: print(flush=True))", path
    ) as owner:
        try:
            owner.stdout.readline()
            assert Journal(path).run("a").status == "running"
            for intrude in (lambda: live_sync(hang, journal=path, run_id="a"), lambda: Journal(path).delete("a")):
                with pytest.raises(RunInUse):
                    intrude()
        finally:
            owner.kill()
    assert [run.id for run in Journal(path).runs("interrupted")] == ["a"]
    assert live_sync(effect(name="hang")(lambda: "back"), journal=path, run_id="a").result == "back"


def test_a_second_call_in_one_process_is_refused_and_a_cancelled_one_lets_go(path):
    async def main():
        first = asyncio.create_task(live(hang, journal=path, run_id="a", deps=(log := [])))
        await until(lambda: log)
        with pytest.raises(RunInUse):
            await live(hang, journal=path, run_id="a")
        assert Journal(path).run("a").status == "running"
        first.cancel()
        await asyncio.wait([first])

    asyncio.run(main())
    assert Journal(path).run("a").status == "interrupted"


MANY = """
async def many():
    await asyncio.gather(*(live(refund, str(n), journal=sys.argv[1], deps=[]) for n in range(40)))
asyncio.run(many())
"""


def test_processes_create_and_share_one_file(path):
    children = [child(MANY, path) for _ in range(3)]
    assert [(process.communicate()[0], process.returncode) for process in children] == [("", 0)] * 3
    assert (len(Journal(path).runs("done")), sql(path, "SELECT * FROM results")) == (120, [])


def test_a_slow_commit_blocks_no_loop_and_what_gathers_shares_the_next(path, monkeypatch):
    commits, go, write = [], threading.Event(), _commit.Commit.write

    def slow(batch):
        commits.append((len(batch.events), batch.db.execute("PRAGMA synchronous").fetchone()[0]))
        assert go.wait(60)
        write(batch)

    async def main():
        first = asyncio.create_task(live(refund, "A", journal=path, deps=(log := [])))
        await until(lambda: commits)
        rest = [asyncio.create_task(live(refund, "B", journal=path, deps=log)) for _ in range(100)]
        await asyncio.sleep(0.01)
        assert log == []
        go.set()
        return await asyncio.gather(first, *rest)

    monkeypatch.setattr(_commit.Commit, "write", slow)
    assert [run.status for run in asyncio.run(main())] == ["done"] * 101
    assert len(commits) < 3 * 101
    assert (max(commits)[0] > 1, {full for _, full in commits}) == (True, {2})


def test_a_journal_kept_open_is_whole_once_closed(path):
    with Journal(path).kept_open() as journal:
        assert journal.runs() == []
        live_sync(int, journal=journal)
        assert Path(f"{path}-wal").exists()
    assert (Path(f"{path}-wal").exists(), len(journal.runs())) == (False, 1)
