"""A journal among processes that copy it, fork and end."""

import asyncio
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from support.shop import hang, refund, until

from callboard.runtime import Journal, RunInUse, effect, live, live_sync
from callboard.runtime._journal._sqlite import _commit, _file, _locks, _ofd

on_linux = pytest.mark.skipif(not _ofd.available(), reason="It needs locks on open file descriptions.")
with_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork.")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data" / "runs.db"


def start(code, path):
    prelude = "import asyncio, os, sys; from callboard.runtime import *; from support.shop import *; path = sys.argv[1]"
    command = [sys.executable, "-u", "-c", f"{prelude}\n{code}", str(path)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=Path(__file__).parent.parent, text=True, **pipes)


def output(code, path):
    with start(code, path) as process:
        try:
            return process.communicate(timeout=60)[0].split()
        finally:
            process.kill()


def copy(path):
    shutil.copytree(path.parent, path.parent.with_name("copy"), dirs_exist_ok=True)


# The first release locks a run, and tests its lock, in this way.
RELEASE = """
import hashlib, os, sys
fd = os.open(sys.argv[1] + "-lock", os.O_RDWR | os.O_CREAT)
os.lseek(fd, int.from_bytes(hashlib.sha256(b"a").digest()[:5]), os.SEEK_SET)
for how in (os.F_TEST, os.F_TLOCK):
    try:
        os.lockf(fd, how, 1)
        print("free")
    except OSError:
        print("taken")
sys.stdin.read()
"""

INTRUDER = """
try:
    print(live_sync(effect(name="pay")(lambda: "again"), journal=path, run_id="a").result)
except RunInUse:
    print("refused", Journal(path).run("a").status)
"""


@on_linux
def test_an_owner_that_copies_the_folder_keeps_its_run_and_its_events(path):
    seen = []

    @effect
    def pay() -> None:
        copy(path)
        seen.extend(output(INTRUDER + RELEASE, path))

    @effect
    def look() -> None:  # a process that took itself for the last user has deleted the log, and reads none of this
        seen.extend(output("print(len(Journal(path).transcript('a')))", path))

    async def main():
        await pay()
        await look()

    live_sync(main, journal=path, run_id="a")
    assert seen == ["refused", "running", "taken", "taken", "3"]
    assert sorted(os.listdir(path.parent)) == ["runs.db", "runs.db-lock"]


@with_fork
def test_a_run_that_the_first_release_owns_is_refused(path):
    with start(RELEASE, path) as owner:
        assert [owner.stdout.readline(), owner.stdout.readline()] == ["free\n"] * 2
        with pytest.raises(RunInUse):
            live_sync(int, journal=path, run_id="a")
    assert live_sync(int, journal=path, run_id="a").result == 0


SECOND_WRITER = """
from callboard.runtime._journal._sqlite import _file
_file.PATIENCE = 0.05
try:
    print(live_sync(int, journal=path, run_id="b").status)
except RecordingError as error:
    print("locked" in str(error))
"""


@on_linux
def test_a_copy_in_the_middle_of_a_commit_lets_no_second_writer_in(path, monkeypatch):
    seen, write = [], _commit.Commit.write

    def interrupted(commit):
        write(commit)
        copy(path)
        seen.extend(output(SECOND_WRITER, path))

    monkeypatch.setattr(_commit.Commit, "write", interrupted)
    live_sync(int, journal=path, run_id="a")
    assert (seen, [run.id for run in Journal(path).runs()]) == (["True"], ["a"])


@on_linux
def test_a_copy_in_the_middle_of_a_read_leaves_its_view_whole(path):
    live_sync(refund, "A", journal=path, run_id="a", deps=[])
    rewrite = "import sqlite3; db = sqlite3.connect(path, 0, isolation_level=None); db.execute('DELETE FROM events')"
    with _file.reading(str(path)) as db:
        db.execute("SELECT * FROM runs").fetchall()
        copy(path)
        output(f"{rewrite}; db.execute('PRAGMA wal_checkpoint')", path)
        assert db.execute("SELECT count(*) FROM events").fetchone() == (3,)


@on_linux
def test_an_applications_own_connection_keeps_its_locks(path):
    live_sync(int, journal=path, run_id="a")
    with closing(sqlite3.connect(path)) as own:
        assert own.execute("SELECT count(*) FROM runs").fetchone() == (1,)
        live_sync(int, journal=path, run_id="b")
        Journal(path).runs()
        descriptors = len(os.listdir("/proc/self/fd"))
        assert {len(Journal(path).runs()) for _ in range(10)} == {2}
        assert len(os.listdir("/proc/self/fd")) <= descriptors
        output("live_sync(int, journal=path, run_id='c')", path)
        assert Path(f"{path}-wal").exists()


FORKED = """
(ready, tell_parent), (gone, tell_child) = os.pipe(), os.pipe()

@effect
def parent_closes() -> None:
    os.write(tell_parent, b".")
    os.read(gone, 1)

async def main():
    await refund("A")
    await parent_closes()
    await refund("B")
    await effect(name="die")(lambda: os._exit(0))()

with Journal(path).kept_open():
    live_sync(int, journal=path, run_id="before")
    if not (child := os.fork()):
        live_sync(main, journal=path, run_id="child", deps=[])
    os.read(ready, 1)
    live_sync(int, journal=path, run_id="after")
os.write(tell_child, b".")
os.waitpid(child, 0)
"""


@with_fork
@pytest.mark.parametrize("locks", ["", "from callboard.runtime._journal._sqlite import _ofd; _ofd.available = bool"])
def test_a_child_forked_with_the_journal_open_loses_nothing(path, locks):
    output(locks + FORKED, path)
    assert {run.id: len(Journal(path).transcript(run.id)) for run in Journal(path).runs()} == {
        "before": 1,
        "child": 7,
        "after": 1,
    }


FORKS_UNDER_LOAD = """
@effect
def fork(name: str) -> int:
    if not (child := os.fork()):
        try:
            live_sync(refund, name, journal=path, run_id=name, deps=[])
        finally:
            os._exit(0)
    return child

async def main():
    busy = [asyncio.create_task(keep_busy()) for _ in range(3)]
    children = [await fork(f"child {n}") for n in range(8)]
    for task in busy:
        task.cancel()
    return children

async def keep_busy():
    while True:
        await refund("A")

for child in live_sync(main, journal=path, deps=[]).result:
    os.waitpid(child, 0)
"""


@with_fork
def test_forks_among_commits_harm_neither_side(path):
    output("import warnings; warnings.simplefilter('ignore')" + FORKS_UNDER_LOAD, path)
    assert len(Journal(path).runs("done")) == 9


ORPHAN = """
@effect
def fork() -> None:
    if not os.fork():
        print("forked")
        sys.stdin.read()
        os._exit(0)
    import time; time.sleep(60)

live_sync(fork, journal=path, run_id="a")
"""


@with_fork
def test_a_forked_child_neither_frees_its_parents_run_nor_keeps_it_when_the_parent_is_dead(path):
    with start(ORPHAN, path) as parent:
        try:
            assert (parent.stdout.readline(), Journal(path).run("a").status) == ("forked\n", "running")
        finally:
            parent.send_signal(signal.SIGKILL)
            parent.wait()
        assert live_sync(effect(name="fork")(lambda: "back"), journal=path, run_id="a").result == "back"


INHERITED = """
async def main():
    claim = await store_of(Journal(path)).claim("a", "main")
    if not (child := os.fork()):
        print(type(claim.store_result(("main:pay:1", 1), {}).exception()).__name__, claim.release().done())
        os._exit(0)
    os.waitpid(child, 0)
    await claim.release()

from callboard.runtime._journal import store_of
asyncio.run(main())
"""


@with_fork
def test_a_forked_child_cannot_write_its_parents_run(path):
    assert output(INHERITED, path) == ["RunInUse", "True"]


def test_a_process_that_never_leaves_kept_open_exits_and_the_file_is_whole(path):
    code = "kept = Journal(path).kept_open(); kept.__enter__(); print(live_sync(int, journal=path).status)"
    assert output(code, path) == ["done"]
    assert (Path(f"{path}-wal").exists(), len(Journal(path).runs("done"))) == (False, 1)


def test_kept_open_can_be_collected_in_the_writers_own_thread(path, monkeypatch):
    kept, write, runs = [Journal(path).kept_open()], _commit.Commit.write, []
    kept[0].__enter__()
    monkeypatch.setattr(_commit.Commit, "write", lambda commit: (kept.clear(), write(commit)))
    thread = threading.Thread(target=lambda: runs.append(live_sync(int, journal=path)), daemon=True)
    thread.start()
    thread.join(60)
    assert ([run.status for run in runs], Path(f"{path}-wal").exists()) == (["done"], False)


def test_with_only_posix_locks_a_run_still_has_one_owner(path, monkeypatch):
    async def main():
        tasks = [asyncio.create_task(live(hang, journal=path, run_id=name, deps=log)) for name in "ab"]
        await until(lambda: len(log) == 2)
        tasks[1].cancel()
        await asyncio.wait(tasks[1:])
        return output(INTRUDER + "print(Journal(path).run('b').status)", path)

    log = []
    monkeypatch.setattr(_locks._ofd, "available", bool)
    assert asyncio.run(main()) == ["refused", "running", "interrupted"]
