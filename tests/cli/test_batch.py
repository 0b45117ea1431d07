"""A batch in one process: its results, inputs, scores and comparisons, and the same from Python."""

import asyncio
import csv
import hashlib
import json
import math
import sys
from pathlib import Path

import pytest
from support.batches import TEAMS, calls, column, numbered, results, write_requests
from support.command import callboard, data, folder, refusal, write  # noqa: F401

from callboard.actors import Agent
from callboard.cli import batch, compare_batches
from callboard.runtime import effect

SHOUT = "batch", "teams:shouter", "in.jsonl", "--out", "out"
TABLE = "batch", "teams:shouter", "in.csv", "--out", "out"


@pytest.fixture(autouse=True)
def teams(folder):  # noqa: F811
    write({"teams.py": TEAMS})


def test_a_result_has_the_answer_and_the_digest_of_a_recording_that_replays():
    write_requests(["Monthly?", "Annual?"])
    text = callboard("batch", "team.yml", "in.jsonl", "--script", "script.yml", "--out", "out").stdout
    assert "done 2 (100.0%) turns 6" in " ".join(text.split()) and "cost" in text and "latency, p95" in text
    recording = "recordings/000/000002.jsonl"
    assert results()[1] == {
        "row": 2,
        "request": "Annual?",
        "answer": "Go annual.",
        "stop": "done",
        "reason": "",
        "usage": {"turns": 3, "model_calls": 0, "tokens": 0, "input_tokens": 0, "output_tokens": 0, "usd": 0.0},
        "seconds": 0.0,
        "digest": hashlib.sha256(Path("out", recording).read_bytes()).hexdigest(),
        "recording": recording,
    }
    assert data("run", "team.yml", "Annual?", "--script", "script.yml")["digest"] == results()[1]["digest"]
    callboard("replay", Path("out", recording), "team.yml")


def test_results_are_in_input_order_though_rows_finish_backwards():
    finished, gates = [], [asyncio.Event() for _ in range(4)]

    @effect
    async def relay(request: str) -> str:
        if request != "3":
            await asyncio.wait_for(gates[int(request) + 1].wait(), 60)
        finished.append(request)
        gates[int(request)].set()
        return request

    report = batch(Agent("relay", lambda view: relay(view.task)), list("0123"), "out")
    assert finished == list("3210")
    assert [(line["row"], line["answer"]) for line in report] == list(enumerate("0123", 1))


def test_a_failed_row_does_not_stop_the_others():
    write_requests(["a", "bad", "", "b"])
    report = data(*SHOUT, code=1)
    assert report["stops"] == {"done": 2, "failed": 2}
    assert column("answer") == ["A", None, None, "B"]
    assert "no such thing" in report["problems"][0] and report["problems"][1].startswith("Row 3, failed")


def test_a_row_that_asks_a_person_fails_and_does_not_wait():
    write_requests(["a"])
    callboard("batch", "teams:asker", "in.jsonl", "--out", "out", code=1)
    assert column("stop") == ["failed"] and "Go on?" in column("reason")[0]


def test_failed_rows_are_run_again_only_when_asked_and_keep_their_keys():
    write_requests(["a", "flaky", ""])
    words = "batch", "teams:actor", "in.jsonl", "--out", "out"
    Path("outage").touch()
    callboard(*words, code=1)
    Path("outage").unlink()
    callboard(*words, code=1)
    assert len(calls()) == 2
    callboard(*words, "--retry-failed", code=1)
    assert column("answer") == ["A", "FLAKY", None]
    assert calls()[2:] == [call for call in calls()[:2] if call[0] == "flaky"]


@pytest.mark.parametrize("what", ["requests", "options (seed)", "code (teams.py)"])
def test_a_folder_is_not_taken_up_by_another_batch(what):
    write_requests(["a"])
    callboard(*SHOUT)
    before = results()
    if what == "requests":
        write_requests(["b"])
    if what.startswith("code"):
        write({"teams.py": TEAMS.replace("upper", "lower")})
        del sys.modules["teams"]
    assert f"holds a batch with other {what}" in refusal(*SHOUT, "--seed", int("seed" in what))
    assert results() == before


def test_files_that_are_not_the_batchs_own_are_not_written_over():
    write_requests(["a"], "results.jsonl")
    assert "results.jsonl of its own" in refusal("batch", "teams:shouter", "results.jsonl", "--out", ".")
    callboard("batch", "teams:shouter", "results.jsonl", "--out", "out")
    assert "write over its inputs" in refusal("batch", "teams:shouter", "out/results.jsonl", "--out", "out")


def test_two_batches_cannot_share_a_folder():
    refusals = []
    write_requests(["a"])
    batch("teams:shouter", "in.jsonl", "out", progress=lambda done: refusals or refusals.append(refusal(*SHOUT)))
    assert "Another batch is running" in refusals[0]


@pytest.mark.parametrize(
    ("text", "options", "answers"),
    [
        ('id,Text\n1,"a, b"\n2,"c\nd"\n', (), ["A, B", "C\nD"]),
        ("\ufeffExport of May\r\n\r\nid;User Mail\r\n1;é\r\n", ("--column", "user_mail"), ["É"]),
        ('{"request": "a", "text": "b"}\n{"Request": 7}\n', (), ["A", "7"]),
    ],
)
def test_inputs_are_read_as_people_save_them(text, options, answers):
    write({"in.csv": text})
    callboard(*TABLE, *options)
    assert column("answer") == answers


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        ("", (), "there are no rows"),
        ("first request\nsecond request\n", (), "the one column has no usual name"),
        ("text,query\na,b\n", (), "say with --column which of these holds the request: text, query"),
        ("id,mail\n1,a\n", ("--column", "mails"), "Did you mean 'mail'?"),
        ("text,label\na,b\n", ("--expect", "lable"), "Did you mean 'label'?"),
        ("id,text\n1,a\n2,b,c\n", (), "in.csv:3"),
    ],
)
def test_bad_inputs_are_refused_before_any_row_runs(text, options, said):
    write({"in.csv": text})
    assert said in refusal("batch", "teams:actor", "in.csv", "--out", "out", *options)
    assert not Path("calls.txt").exists()


def test_a_first_row_without_the_column_fails_alone():
    write({"in.jsonl": '{"id": 1}\n{"id": 2, "text": "b"}\n'})
    callboard(*SHOUT, code=1)
    assert column("stop") == ["failed", "done"]


def test_a_data_frames_missing_value_is_no_request_and_no_expectation():
    batch("teams:shouter", [{"text": "a", "want": "A"}, {"text": math.nan, "want": math.nan}], "out", expect="want")
    assert [(it["stop"], it["expected"], it["score"]) for it in results()] == [("done", "A", 1), ("failed", None, None)]


def test_text_that_looks_like_a_formula_stays_text_in_the_csv():
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "＝1"]
    batch(lambda text: f" {text}", [*formulas, "a=1"], "out")
    with open("out/results.csv", encoding="utf-8-sig", newline="") as file:
        cells = [(row["request"], row["answer"]) for row in csv.DictReader(file)]
    assert cells == [*((f"'{text}", f"' {text}") for text in formulas), ("a=1", " a=1")]
    assert column("request") == [*formulas, "a=1"]


def test_a_column_scores_the_answers():
    write({"in.csv": "request,want\na  b,A b\nc,d\ne,\nbad,BAD\n"})
    report = data(*TABLE, "--expect", "want", code=1)
    assert column("score") == [1, 0, None, 0]
    assert (report["score"], report["scored"]) == (1 / 3, 3)


def test_a_score_overlooks_the_unicode_form_but_not_what_it_means():
    equal = [("Paris 1", "Ｐａｒｉｓ\u3000１"), ("ﾊﾟﾘ", "パリ"), ("ﬁne", "FINE"), ("①", "1"), ("5㎡", "5m²"), ("𝐀", "a")]
    equal += [
        ("½", "1\u20442"),
        (42, "４２.０"),
        (["Ａ"], '["a"]'),
        ({"a": "é"}, {"a": "Ｅ\u0301"}),
        ('["\\u00e9"]', ["é"]),
    ]
    different = [("2²", "22"), ("x²", "x2"), ("10₂", "102"), ("1½", "11\u20442"), ("1½", "11/2"), ("½", "12")]
    different += [("①②", "12"), ("5㎡", "5m2"), (22, "2²"), ("é", "e"), (["a＂, ＂b"], ["a", "b"])]
    pairs = equal + different
    rows = [{"text": str(number), "want": want} for number, (_, want) in enumerate(pairs)]
    batch(lambda text: pairs[int(text)][0], rows, "out", expect="want")
    assert column("score") == [1] * len(equal) + [0] * len(different)


def test_a_function_scores_a_finished_batch_and_its_errors_are_counted():
    write(
        {"in.csv": "request,over\nab,4\nc,0\n", "checks.py": "ratio = lambda said, row: len(said) / int(row['over'])"}
    )
    words = "batch", "teams:actor", "in.csv", "--out", "out"
    callboard(*words)
    report = data(*words, "--score", "checks:ratio", code=1)
    assert column("score") == [0.5, None] and "ZeroDivisionError" in results()[1]["score_error"]
    assert (report["score_errors"], len(calls())) == (1, 2)


def test_compare_shows_what_changed_and_the_worse_rows_first():
    rows = [{"text": text, "want": want} for text, want in (("a", "x"), ("b", "b"), ("c", "c"))]
    batch(lambda text: text, rows, "old", expect="want")
    batch(lambda text: "c" if text == "c" else "x", rows, "new", expect="want")
    found = compare_batches("old", "new")
    assert (found.changed, found.better, found.worse) == (2, 1, 1)
    assert [before["row"] for before, _ in found.examples] == [2, 1]
    assert "Row 2: b\n  - b (score 1)\n  + x (score 0)" in callboard("compare", "old", "new", code=1).stdout
    assert data("compare", "old", "old")["changed"] == 0


def test_compare_refuses_batches_over_other_requests():
    for out, requests in {"ab": "ab", "ac": "ac", "a": "a"}.items():
        batch("teams:shouter", list(requests), out)
    assert "different requests in row 2" in refusal("compare", "ab", "ac")
    assert "a ends after 1 row" in refusal("compare", "ab", "a")
    assert "Give the folder of a batch" in refusal("compare", "ab", "nowhere")


def test_python_and_the_command_make_the_same_batch():
    write_requests(numbered(3))
    options = {"script": "script.yml", "max_turns": 2, "seed": 4}
    seen = []
    report = batch("team.yml", iter(numbered(3)), "python", progress=seen.append, **options)
    words = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    for out in ("out", "python"):  # the command can also go on with Python's
        callboard("batch", "team.yml", "in.jsonl", "--out", out, *words, code=1)
    assert list(report) == results() and report.stops == {"budget": 3} and not report.done
    assert seen[-1] == 3


def test_it_works_while_a_loop_is_running_as_in_a_notebook():
    async def cell():
        return batch("teams:actor", ["a"], "out")

    assert [line["answer"] for line in asyncio.run(cell())] == ["A"]


@pytest.mark.parametrize(
    ("team", "inputs", "options", "error", "said"),
    [
        (str.upper, ["a"], {"workers": 2}, ValueError, "Workers load the team themselves"),
        ("teams:shouter", ["a"], {"workers": 0}, ValueError, "workers must be a whole number"),
        ("teams:shouter", ["a"], {"score": 7}, ValueError, "A scorer is a function"),
        ("teams:shouter", "nothing.csv", {}, ValueError, "Cannot read the file"),
        ("teams:shouter", [1], {}, TypeError, "A row is text"),
    ],
)
def test_python_is_told_of_its_mistakes(team, inputs, options, error, said):
    with pytest.raises(error, match=said):
        batch(team, inputs, "out", **options)


def test_a_line_of_results_is_one_line_whatever_the_answer_holds():
    batch(lambda text: "a\u2028b\x85\ud800", ["x"], "out")
    (line,) = Path("out/results.jsonl").read_text("utf-8").splitlines()
    assert json.loads(line)["answer"] == "a\u2028b\x85\ud800"
