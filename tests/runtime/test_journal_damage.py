"""What a journal has been given, it gives back, or says that it cannot."""

import sqlite3
from contextlib import closing

import pytest
from support.flips import try_flips
from support.shop import Crash, model, shop

from callboard.runtime import Journal, RecordingError, effect, live_sync, question
from callboard.runtime._journal._sqlite import _file


def test_no_flipped_bit_in_an_index_makes_a_run_pay_twice(tmp_path):
    assert set(try_flips(tmp_path, 30, indexes_only=True)) == {"refused", "harmless"}


def hide_last_entry(path, index):
    with closing(sqlite3.connect(path)) as db:
        page = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (index,)).fetchone()[0]
        size = db.execute("PRAGMA page_size").fetchone()[0]
    data = bytearray(path.read_bytes())
    data[(page - 1) * size + 4] -= 1  # its number of cells
    path.write_bytes(data)


async def asks_late():
    await model("a")
    await question("Go on?", bool)


@pytest.mark.parametrize(
    "index", ["sqlite_autoindex_runs_1", "sqlite_autoindex_events_1", "results_by_run", *_file.TWINS]
)
def test_a_row_that_an_index_hides_is_noticed(tmp_path, index):
    options = {"journal": tmp_path / "runs.db", "run_id": "a", "deps": (log := [])}
    live_sync(asks_late, **options)
    hide_last_entry(options["journal"], index)
    for read in (lambda: live_sync(asks_late, **options), lambda: Journal(options["journal"]).transcript("a")):
        with pytest.raises(RecordingError, match="damaged"):
            read()
    assert log == ["model a"]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_journal_without_twin_indexes_is_read_as_it_is_and_gains_them_for_a_resume(tmp_path, damaged):
    path = tmp_path / "runs.db"
    options = {"journal": path, "run_id": "a", "deps": []}
    live_sync(shop, "A", **options)
    with closing(sqlite3.connect(path)) as db:
        db.executescript("".join(f"DROP INDEX {name};" for name in _file.TWINS))
    before = path.read_bytes()
    assert (len(Journal(path).transcript("a")), path.read_bytes()) == (1, before)
    if damaged:
        hide_last_entry(path, "sqlite_autoindex_events_1")
        with pytest.raises(RecordingError, match="damaged"):
            live_sync(shop, "A", **options)
    else:
        assert live_sync(shop, "A", **options, answers={"main:question:1": True}).result == "refunded A"


def test_a_run_that_is_longer_than_sqlites_longest_text_is_read_and_resumed(tmp_path, monkeypatch):
    def limited(*args, connect=_file._connect):
        db = connect(*args)
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 5000)
        return db

    @effect
    async def page(number: int) -> str:
        log.append(number)
        if log == list(range(10)):
            raise Crash
        return f"{number}é\n" * 500

    async def main():
        return [len(await page(number)) for number in range(10)]

    log, options = [], {"journal": tmp_path / "runs.db", "run_id": "a"}
    monkeypatch.setattr(_file, "_connect", limited)
    with pytest.raises(Crash):
        live_sync(main, **options)
    run = live_sync(main, **options)
    assert (run.result, log) == ([1500] * 10, [*range(10), 9])
    assert Journal(options["journal"]).transcript("a") == run.transcript
