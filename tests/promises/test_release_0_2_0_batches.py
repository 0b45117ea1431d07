"""The batches that died under release 0.2.0 go on, in another folder, and pay for nothing that had finished."""

import json
from collections import Counter

import pytest
from promises.release_0_1_0.commands import callboard
from promises.release_0_2_0 import archives
from promises.release_0_2_0.batches import BATCHES

from callboard.runtime import Transcript

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    return archives.unpack("batches", tmp_path)


def go_on(folder, out):
    """The results, and how often each act was done."""
    callboard(folder, *BATCHES[out][0])
    results = [json.loads(line) for line in (folder / out / "results.jsonl").read_text().splitlines()]
    for result in results:
        assert Transcript.read(folder / out / result["recording"]).digest == result["digest"]
    for name, data in archives.read("batches").items():
        if name.startswith(f"{out}/recordings/"):
            assert (folder / name).read_bytes() == data
    return results, Counter((folder / "acts.txt").read_text().splitlines())


@pytest.mark.parametrize(
    ("out", "left"),
    [
        ("trials", {"book r3": 2, "judge r1": 2, "judge r2": 2, "judge r3": 2}),
        ("judging", {"judge r2": 1, "judge r3": 2}),
    ],
    ids=["in a trial", "in a ruling"],
)
def test_trials_and_their_judge_go_on(folder, out, left):
    results, acts = go_on(folder, out)
    assert acts == left
    assert [(it["row"], it["trial"], it["answer"], it["score"]) for it in results] == [
        (row, trial, f"booked r{row}", score) for row, score in enumerate([1, 0, 1], 1) for trial in (1, 2)
    ]
    assert results[2]["score_reason"] == "the wrong day"


def test_a_row_resumes_from_the_journal(folder):
    results, acts = go_on(folder, "journaled")
    assert acts == {"mail r2": 1, "book r3": 1, "mail r3": 1}
    assert [it["answer"] for it in results] == [f"booked r{row}, mailed r{row}" for row in (1, 2, 3)]
