"""The command goes on with the batches, recordings and journals that it left under release 0.1.0."""

import json

import pytest
from promises.release_0_1_0 import archives
from promises.release_0_1_0.commands import BATCHES, RECORDED, WAITING, callboard
from support.model_server import ModelServer

from callboard.runtime import Transcript


@pytest.fixture
def folder(tmp_path):
    return archives.unpack("commands", tmp_path)


def acts(folder):
    return (folder / "acts.txt").read_text().splitlines() if (folder / "acts.txt").exists() else []


@pytest.mark.parametrize(
    ("out", "options", "answers", "left"),
    [
        ("python", [], ["booked r1", "booked r2", "booked r3", "booked r4"], ["book r3", "book r4"]),
        ("file", [], ["Booked."] * 4, ["book A17"] * 2),
        ("capped", ["--max-usd", "1"], ["booked r1", "booked r2", "booked r3", "booked r4"], ["book r3", "book r4"]),
    ],
    ids=list(BATCHES),
)
def test_a_batch_goes_on_and_repeats_no_finished_row(folder, out, options, answers, left):
    callboard(folder, *BATCHES[out], *options)
    results = [json.loads(line) for line in (folder / out / "results.jsonl").read_text().splitlines()]
    assert [(it["row"], it["stop"], it["answer"]) for it in results] == [
        (row, "done", answer) for row, answer in enumerate(answers, 1)
    ]
    assert acts(folder) == left
    frozen = b"".join(data for name, data in archives.read("commands").items() if name.startswith(f"{out}/"))
    for result in results[:2]:
        assert result["digest"].encode() in frozen
        assert Transcript.read(folder / out / result["recording"]).digest == result["digest"]


@pytest.mark.parametrize("file", RECORDED)
def test_a_recording_replays(folder, file):
    report = json.loads(callboard(folder, "replay", file, RECORDED[file][0], "--json"))
    assert (report["same"], report["stop"], acts(folder)) == (True, "done", [])


@pytest.mark.parametrize(
    ("run_id", "answer", "calls"),
    [("python", "booked A17, paid A17", 0), ("script", "Paid.", 0), ("model", "Paid.", 2)],
)
def test_a_waiting_run_takes_its_answer(folder, run_id, answer, calls):
    words = "answer", "runs.db", WAITING[run_id][0], "yes", "--run-id", run_id, "--json"
    with ModelServer(["Paid.", '{"approved": true}']) as server:
        report = json.loads(callboard(folder, *words, environ=server.environ))
    assert (report["answer"], acts(folder), len(server.requests)) == (answer, ["pay A17"], calls)
