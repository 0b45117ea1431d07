"""Batches with a journal. Here a worker's death is an exception; test_batch_kills.py has real ones."""

import asyncio
import re
import socket
import threading
from collections import Counter
from concurrent.futures import BrokenExecutor, Executor, Future
from pathlib import Path

import pytest
from support.batches import CHAINS, calls, column, numbered, results, write_requests
from support.command import callboard, folder, refusal, write  # noqa: F401

from callboard.cli import batch
from callboard.cli._batch import _job
from callboard.cli._batch._row import Chunk
from callboard.runtime import Journal, Transcript, serve

pytestmark = pytest.mark.slow

STORES = "sqlite", pytest.param("postgres", marks=pytest.mark.slow)
on_both_stores = pytest.mark.parametrize("address", STORES, indirect=True)


@pytest.fixture(autouse=True)
def chains(folder):  # noqa: F811
    write({"chains.py": CHAINS})


@pytest.fixture(params=["spool", "no spool"])
def disk(request, monkeypatch):
    def far_chunk(spool, local, **fields):
        return Chunk(spool=spool if local else "on-another-machine", local=local, **fields)

    if request.param == "no spool":
        monkeypatch.setattr(_job, "Chunk", far_chunk)
    return request.param


class Mortal(Executor):
    """Its worker dies of a `Crash`, and also as it finishes the chunks whose numbers are in `unreported`."""

    def __init__(self, unreported=()):
        self.unreported, self.chunks = unreported, -1  # the first call is a check

    def submit(self, function, /, *args):
        future = Future()
        self.chunks += 1
        try:
            result = function(*args)
        except BaseException as error:
            future.set_exception(BrokenExecutor() if type(error).__name__ == "Crash" else error)
        else:
            future.set_exception(BrokenExecutor()) if self.chunks in self.unreported else future.set_result(result)
        return future


def run(requests, out="out", journal="runs.db", **options):
    options = {"executor": Mortal(), "workers": 1, "max_in_flight": 1, **options}
    return batch("chains:chain", requests, out, journal=journal, **options)


def mishaps(*names):
    write(dict.fromkeys(names, ""))


def stopped(requests, call, **options):
    """The batch's own process dies in this call."""
    mishaps(f"{call}.crash")
    with pytest.raises(BaseException, match="^$") as caught:
        run(requests, executor=None, workers=None, **options)
    assert caught.typename == "Crash"


def repeated():
    return {name: count for name, count in Counter(name for name, _ in calls()).items() if count > 1}


def recording(row=1, out="out"):
    return Path(out, column("recording", out)[row - 1])


def untimed(row, out):
    return re.sub(r'"time":\d+', "", recording(row, out).read_text())


def stored():
    """The run of the row that made the last call. Its id begins the keys."""
    return Journal("runs.db").run(calls()[-1][1].partition(":")[0])


def assert_money_is_exact(report):
    assert (report.usage["usd"], report.lost_usd) == (len(calls()) / 100, 0)


@pytest.mark.parametrize("cap", [None, "1"])
@on_both_stores
def test_a_row_resumes_with_its_keys_and_its_lost_call_counts_once(disk, address, cap):
    mishaps("b-2.crash")
    report = run(["a", "b", "c"], journal=address, max_usd=cap)
    assert column("answer") == ["A/3", "B/3", "C/3"] and repeated() == {"b/2": 2}
    assert len(set(calls())) == 9
    assert_money_is_exact(report)
    callboard("replay", recording(2), "chains:chain")


@pytest.mark.parametrize("cap", [None, "1"])
def test_a_transcript_is_the_same_with_a_journal_and_without_but_for_its_times(cap):
    mishaps("b-2.error")
    run(["a", "b"], "plain", journal=None, max_usd=cap)
    mishaps("b-2.error")
    run(["a", "b"], max_usd=cap)
    for row in (1, 2):
        assert untimed(row, "out") == untimed(row, "plain")
    assert column("reason") == column("reason", "plain") and column("stop") == ["done", "failed"]
    assert Journal("runs.db").transcript(stored().id) == Transcript.read(recording(2))


def test_a_row_that_touches_nothing_outside_stays_simulated_and_out_of_the_journal():
    for out, journal in (("out", "runs.db"), ("plain", None)):
        batch("team.yml", numbered(3), out, script="script.yml", journal=journal)
    assert column("digest") == column("digest", "plain")
    assert [it.args for it in Journal("runs.db").runs()] == [()]  # the batch's mark


@pytest.mark.parametrize("disk", ["no spool"], indirect=True)
@on_both_stores
def test_rows_that_ended_and_were_never_reported_are_read_from_the_journal(disk, address):
    mishaps("b-2.crash")  # so that one of them has ended under a second allowance
    report = run(["a", "b", "c"], journal=address, max_usd="1", executor=Mortal(unreported={2}))
    assert report.done and repeated() == {"b/2": 2}
    assert_money_is_exact(report)
    callboard("replay", recording(2), "chains:chain")


def test_a_row_resumes_though_its_first_allowance_has_no_room_for_the_lost_call(disk):
    mishaps("a-3.crash")
    report = run(["a"], max_usd="0.06")  # half of which is its first allowance
    assert report.done and repeated() == {"a/3": 2}
    assert_money_is_exact(report)
    assert stored().args[0]["value"]["max_usd"] == "0.03"
    assert Transcript.read(recording()).header["args"][0]["value"]["max_usd"] == "0.045"
    callboard("replay", recording(), "chains:chain")


@pytest.mark.parametrize(("before", "after"), [(None, "0.05"), ("10", "0.05"), ("0.1", None)])
def test_the_cap_may_change_while_a_row_is_cut_off(before, after):
    stopped(["a"], "a-2", max_usd=before)
    report = run(["a"], max_usd=after)
    assert report.done and repeated() == {"a/2": 2}
    assert_money_is_exact(report)
    callboard("replay", recording(), "chains:chain")


@pytest.mark.parametrize("cap", [0.03, 0.08, 0.13])
def test_a_cap_is_not_passed_whatever_dies(disk, cap):
    mishaps("r1-2.crash", "r2-1.crash", "r2-3.crash", "r3-3.crash")
    report = run(numbered(6), max_usd=cap, max_in_flight=3, executor=Mortal(unreported={3}))
    assert cap - 0.03 <= len(calls()) / 100 <= round(report.usage["usd"] + report.lost_usd, 9) <= cap


def test_a_row_that_outgrows_its_allowance_resumes_with_a_larger_one_even_after_acting(disk):
    report = run(["a", "long", "pay-long", *numbered(8)], max_usd="1.2", max_in_flight=8)
    assert report.done and repeated() == {} and (report.usage["usd"], report.lost_usd) == (0.87, 0)
    assert any("allowance" in it.id for it in Journal("runs.db").runs())
    callboard("replay", recording(3), "chains:chain")


def test_the_row_at_the_cap_has_the_transcript_that_it_has_without_a_journal():
    for out, journal in (("out", "runs.db"), ("plain", None)):
        assert run(["a"], out, journal, max_usd="0.005").stops == {"budget": 1}
    assert untimed(1, "out") == untimed(1, "plain") and column("reason") == column("reason", "plain")


def test_the_row_at_the_cap_has_a_recording_and_resumes_under_a_higher_one():
    run(["a", "b"], max_usd="0.05")
    callboard("replay", recording(2), "chains:chain")
    assert column("stop") == ["done", "budget"] and column("reason")[1].endswith(
        "0.02 used, and chain needs 0.01 more."
    )
    with pytest.raises(ValueError, match="went into the journal"):
        run(["a", "b"], journal=None)
    assert_money_is_exact(run(["a", "b"], max_usd="0.06"))
    assert repeated() == {} and column("answer") == ["A/3", "B/3"]


def test_a_row_that_went_on_past_its_allowance_starts_again_under_the_same_id(disk):
    report = batch("chains:thrifty", ["long"], "out", journal="runs.db", max_usd="0.5", executor=Mortal(), workers=1)
    assert column("reason")[0].startswith("The budget") and repeated()["long/1"] == 2 and len(set(calls())) == 26
    assert round(report.usage["usd"] + report.lost_usd, 9) == 0.5


def test_a_row_whose_code_does_not_repeat_itself_keeps_what_was_counted_for_it():
    stopped(["erratic"], "erratic-3", max_usd="1")
    report = run(["erratic"], max_usd="1")
    assert report.lost_usd == 0.03 and report.usage["usd"] + report.lost_usd >= len(calls()) / 100


def test_such_a_row_keeps_to_the_cap_also_when_it_outgrows_its_allowance():
    report = run(["erratic long"], max_usd="0.1")
    assert not report.done and len(calls()) / 100 <= round(report.usage["usd"] + report.lost_usd, 9) <= 0.1


@on_both_stores
def test_a_failed_row_is_retried_from_the_top_with_its_keys_and_then_resumes_like_any(disk, address):
    mishaps("b-2.error")
    assert run(["a", "b"], journal=address).stops == run(["a", "b"], journal=address).stops == {"done": 1, "failed": 1}
    mishaps("b-3.crash")
    report = run(["a", "b"], journal=address, retry_failed=True)
    assert report.done and repeated() == {"b/1": 2, "b/2": 2, "b/3": 2} and len(set(calls())) == 6
    assert (report.usage["usd"], report.lost_usd) == (0.07, 0.02)


def test_batches_that_share_a_journal_share_no_run_or_key():
    assert run(["a"]).done and run(["a"], "other").done
    assert len(set(calls())) == 6


def test_an_effect_that_must_not_repeat_stops_a_row_only_if_it_was_in_flight(disk):
    mishaps("pay1-2.crash", "pay2-pay2.crash")
    for _ in range(2):
        run(["pay1", "pay2"])
        assert column("stop") == ["done", "failed"] and "repeatable=False" in column("reason")[1]
    assert repeated() == {"pay1/2": 2}
    mishaps("pay2-pay2.crash")  # leave to repeat it is for one time
    assert not run(["pay1", "pay2"], retry_failed=True).done
    report = run(["pay1", "pay2"], retry_failed=True)
    assert report.done and repeated() == {"pay1/2": 2, "pay2/pay2": 3}
    assert (report.usage["usd"], report.lost_usd) == (0.07, 0)


@on_both_stores
def test_a_row_waits_out_a_wall_sleep_but_not_for_a_person_or_a_message(address):
    report = run(["ask", "listen", "sleep", "listen briefly"], journal=address, max_usd="1")
    assert column("stop") == ["failed", "failed", "done", "failed"] and repeated() == {}
    assert "asked 'Go on?', and nobody can answer." in column("reason")[0] and "nobody can send" in column("reason")[1]
    assert "No message came" in column("reason")[3]
    assert_money_is_exact(report)
    assert {it.status for it in Journal(address).runs()} == {"done", "cancelled"}


def test_a_folder_with_rows_to_resume_needs_its_journal_wherever_that_is_now():
    stopped(["a", "b"], "a-2")
    for other in (None, "other.db"):
        with pytest.raises(ValueError, match=r"went into the journal .*runs\.db.* --retry-failed"):
            run(["a", "b"], journal=other)
    assert len(calls()) == 2 and not Path("other.db").exists()
    Path("runs.db").rename("moved.db")
    assert run(["a", "b"], journal="moved.db").done and repeated() == {"a/2": 2}
    assert run(["a", "b"], journal=None, score=lambda answer, row: 1).score == 1


@pytest.mark.parametrize("other", [None, "other.db"])
def test_rows_whose_journal_is_lost_start_from_the_top_if_that_is_asked_for(other):
    stopped(["a"], "a-2")
    report = run(["a"], journal=other, retry_failed=True)
    assert report.done and (report.usage["usd"], report.lost_usd) == (0.03, 0.02) and len(calls()) == 5


def test_a_batch_that_began_without_a_journal_can_take_one():
    stopped(["a", "b"], "a-2", journal=None)
    mishaps("b-2.crash")
    report = run(["a", "b"])
    assert report.done and repeated() == {"a/1": 2, "a/2": 2, "b/2": 2} and report.lost_usd == 0.02


@pytest.mark.parametrize("disk", ["no spool"], indirect=True)
def test_a_batch_that_is_killed_as_it_recalls_a_chunk_goes_on(disk):
    def killed(*_, **__):
        raise KeyboardInterrupt

    mishaps("a-2.crash")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_job.BatchFolder, "settle", killed)
        run(["a"], max_usd="1")
    assert_money_is_exact(run(["a"], max_usd="1"))
    assert repeated() == {"a/2": 2}


class Elsewhere(Mortal):
    """`change` makes its worker's machine differ."""

    def __init__(self, change):
        super().__init__()
        self.change = change

    def submit(self, function, /, *args):
        with pytest.MonkeyPatch.context() as patch:
            self.change(patch)
            return super().submit(function, *args)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda patch: patch.setattr(socket, "gethostname", lambda: "far"), "and a worker runs on far"),
        (lambda patch: patch.setattr(Journal, "run", lambda *_: [][0]), "does not find this batch in the journal"),
    ],
    ids=["another machine", "another journal"],
)
def test_a_worker_that_does_not_share_the_journal_is_refused_before_any_call(disk, change, said):
    with pytest.raises(ValueError, match=f"{said}.*PostgreSQL URL"):
        run(["a"], executor=Elsewhere(change), max_usd="0.06")
    assert not Path("calls.txt").exists()
    assert_money_is_exact(run(["a"], max_usd="0.06"))


class SeemsDead(Mortal):
    """Its first worker is given up for dead in the call that is held, and goes on once another waits for its row."""

    def __init__(self, held):
        super().__init__()
        self.held, self.thread = held, None

    def submit(self, function, /, *args):
        if self.chunks != 0:
            return super().submit(function, *args)
        self.chunks += 1
        self.thread = threading.Thread(target=function, args=args)
        self.thread.start()
        while not (Path("calls.txt").exists() and self.held in dict(calls())):
            self.thread.join(0.01)
        future = Future()
        future.set_exception(BrokenExecutor())
        return future


@pytest.mark.parametrize("disk", ["no spool"], indirect=True)
@on_both_stores
def test_a_row_waits_for_an_owner_that_only_seems_dead_which_begins_no_other(disk, address, monkeypatch):
    mishaps("a-2.hold")
    executor, look, looks = SeemsDead("a/2"), Journal.run, []

    def run_and_release(journal, name):
        found = look(journal, name)
        looks.append(found.status == "running" and executor.chunks > 1)
        if sum(looks) == 2:
            Path("a-2.hold").unlink(missing_ok=True)
        return found

    monkeypatch.setattr(Journal, "run", run_and_release)
    report = run(["a", "b", "c"], journal=address, max_usd="1", executor=executor)
    executor.thread.join()
    assert report.done and repeated() == {}
    assert_money_is_exact(report)


def test_a_worker_that_serves_the_same_journal_leaves_a_batchs_rows_alone():
    stopped(["a"], "a-2")
    journal = Journal("runs.db")

    async def main(*args):
        return "taken"

    async def serve_one():
        worker = asyncio.create_task(serve(journal, dict.fromkeys(("main", "_main", "chain"), main)))
        assert await (await journal.start("main", run_id="other")).result() == "taken"
        worker.cancel()
        await asyncio.wait([worker])

    asyncio.run(serve_one())
    assert [it.main[:6] for it in journal.runs("interrupted")] == ["batch "]
    assert run(["a"]).done and repeated() == {"a/2": 2}


@pytest.mark.parametrize(
    ("journal", "said"),
    [
        ("out/batch.db", "write over its journal"),
        ("out/results.csv", "write over its journal"),
        ("in.jsonl", "in.jsonl"),
        ("no/such/runs.db", "runs.db"),
        ("", "A journal is a file"),
        ("mysql://app:hunter2@127.0.0.1/runs", "postgresql://"),
    ],
)
def test_a_journal_that_cannot_be_one_is_refused_before_any_call(journal, said):
    write_requests(["a"])
    words = "batch", "chains:chain", "in.jsonl", "--out", "out", "--journal"
    text = refusal(*words, journal)
    assert said in text and "hunter2" not in text and not Path("calls.txt").exists()
    callboard(*words, "out/runs.db")
    assert results()[0]["answer"] == "A/3"
