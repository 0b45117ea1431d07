"""Several trials of each row: each is a run of its own, wherever it runs and however the batch is stopped."""

import csv
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import pytest
from support.batches import CHAINS, TEAMS, calls, column, dask_cluster, numbered, results, write_requests
from support.command import callboard, data, folder, refusal, write  # noqa: F401

from callboard.cli import batch
from callboard.runtime import Transcript

DICE = """\
from callboard.actors import Agent
from callboard.runtime import rng

team = Agent("dice", lambda view: str(rng().random()))
"""
ACT = "batch", "teams:actor", "in.jsonl", "--out", "out"


@pytest.fixture(autouse=True)
def teams(folder):  # noqa: F811
    write({"teams.py": TEAMS, "chains.py": CHAINS, "dice.py": DICE})


def test_each_trial_has_its_own_seed_and_recording_and_the_first_is_as_without_trials():
    plain = list(batch("dice:team", ["a", "b"], "plain", seed=3))
    report = batch("dice:team", ["a", "b"], "out", seed=3, trials=3)
    assert [(it["row"], it["trial"]) for it in report] == [(1, 1), (1, 2), (1, 3), (2, 1), (2, 2), (2, 3)]
    assert [{**line, "trial": 1} for line in plain] == results()[::3] and "trial" not in plain[0]
    assert (report.rows, report.trials, report.stops, report.done) == (2, 3, {"done": 6}, True)
    others = [line["answer"] for line in batch("dice:team", ["a", "b"], "next", seed=4, trials=3)]
    assert len({*column("answer"), *others}) == 10  # the first trials of a batch share its seed
    for line in report:
        assert Transcript.read(Path("out", line["recording"])).digest == line["digest"]
        callboard("replay", Path("out", line["recording"]), "dice:team")
    with open("out/results.csv", encoding="utf-8-sig") as file:
        assert [row["trial"] for row in csv.DictReader(file)] == list("123123")


def test_more_trials_run_only_the_new_ones_and_fewer_are_refused():
    write_requests(["a", "b", ""])
    callboard(*ACT, code=1)
    assert data(*ACT, "--trials", 3, code=1)["stops"] == {"done": 6, "failed": 3}
    assert Counter(request for request, _ in calls()) == {"a": 3, "b": 3} and len(set(calls())) == 6
    before = results()
    assert "Give --trials 3 or more" in refusal(*ACT)
    write_requests(["c"])
    assert "other requests" in refusal(*ACT, "--trials", 4)
    write_requests(["a", "b", ""])
    assert results() == before and data(*ACT, "--trials", 3, code=1)["trials"] == 3 and len(calls()) == 6


def test_failed_trials_run_again_when_asked_with_their_own_keys():
    write_requests(["flaky", ""])
    callboard(*ACT, code=1)
    Path("outage").touch()
    assert "Row 1, trial 2, failed" in callboard(*ACT, "--trials", 3, code=1).stdout
    Path("outage").unlink()
    callboard(*ACT, "--trials", 3, "--retry-failed", code=1)
    assert column("stop") == ["done"] * 3 + ["failed"] * 3
    assert sorted(calls()[3:]) == sorted(calls()[1:3]) and len(set(calls())) == 3


def test_a_cap_leaves_whole_rows_and_says_what_is_missing():
    options = {"trials": 2, "expect": "text"}
    report = batch("teams:payer", numbered(5), "out", max_usd="0.045", **options)
    assert column("score") == [1] * 4 + [0] + [None] * 5  # the cap cut one run short, and the others never began
    assert (report.scored, report.pass_k, report.missing_scores, report.done) == (3, [2 / 3] * 2, 5, False)
    assert "missing scores 5" in " ".join(str(report).split())
    assert batch("teams:payer", numbered(5), "out", **options).done and len(calls()) == len(set(calls())) == 10


@pytest.mark.parametrize("journal", [None, "runs.db"])
def test_through_crashes_and_added_trials_every_trial_is_run_and_keeps_its_keys(journal):
    random, crashes, options = Random(5), 0, {"journal": journal, "max_in_flight": 1, "max_usd": 9}
    for trials in (1, 3):
        for step in (1, 2, 3):
            write({f"{random.choice('abc')}-{step}.crash": ""})
        while list(Path().glob("*.crash")):
            with pytest.raises(BaseException, match="^$"):
                batch("chains:chain", list("abc"), "out", trials=trials, **options)
            crashes += 1
        report = batch("chains:chain", list("abc"), "out", trials=trials, **options)
    assert crashes == 6 and report.stops == {"done": 9}
    assert Counter(name for name, _ in set(calls())) == {f"{row}/{step}": 3 for row in "abc" for step in (1, 2, 3)}
    assert len(calls()) == 27 + crashes if journal else len(calls()) <= 27 + 3 * crashes
    assert report.usage["usd"] + report.lost_usd == pytest.approx(len(calls()) / 100)


def test_trials_are_the_same_in_threads():
    with ThreadPoolExecutor(2) as executor:
        spread = batch("dice:team", numbered(9), "spread", trials=3, executor=executor)
    assert list(spread) == list(batch("dice:team", numbered(9), "out", trials=3))


@pytest.mark.slow
def test_trials_are_the_same_on_a_pool_and_a_cluster():
    pytest.importorskip("distributed")
    here = list(batch("dice:team", numbered(9), "out", trials=3))
    assert list(batch("dice:team", numbered(9), "pool", trials=3, workers=2)) == here
    with dask_cluster() as cluster:
        assert list(batch("dice:team", numbered(9), "dask", trials=3, cluster=cluster)) == here


@pytest.mark.parametrize("trials", [0, 1.5, True, None, 1001])
def test_a_number_of_trials_that_is_none_is_refused(trials):
    with pytest.raises((ValueError, TypeError), match="trials"):
        batch("dice:team", ["a"], "out", trials=trials)
