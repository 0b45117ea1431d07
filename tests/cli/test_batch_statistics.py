"""The interval, pass^k, the gate, and whether two batches differ by more than noise."""

import math
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import fmean

import pytest
from support import evaluation as made_up
from support.batches import TEAMS, numbered, write_requests
from support.command import callboard, data, folder, refusal, write  # noqa: F401

from callboard.cli import batch, compare_batches
from callboard.cli._batch._folder import peek
from callboard.cli._batch._report import report_of
from callboard.cli._batch._statistics import ScoreTally, _student, interval_of


def scored(table, out="out", **options):
    """A batch whose rows have these scores, trial by trial. The scorer raises at "!"."""
    rows = [{"request": f"r{row}", "scores": scores} for row, scores in enumerate(table)]

    def score(answer, row, trial):
        return 1 / 0 if (given := row["scores"][trial - 1]) == "!" else given

    return batch(str.upper, rows, out, score=score, trials=len(table[0]), **options)


def test_pass_k_is_the_share_of_all_choices_of_k_trials_that_all_pass():
    random = Random(1)
    for _ in range(50):
        trials, tally = random.randint(1, 6), ScoreTally()
        table = [random.choices([0, 0.5, 1, 1], k=trials) for _ in range(random.randint(1, 8))]
        for scores in table:
            tally.add(scores, trials)
        counted = [fmean(min(it) == 1 for row in table for it in combinations(row, k + 1)) for k in range(trials)]
        assert tally.pass_k == pytest.approx(counted)


@pytest.mark.parametrize(
    ("rows", "trials", "score", "related", "scale"),
    [
        (50, 4, 0.4, 0.5, made_up.passed),
        (20, 8, 0.8, 0.7, made_up.passed),
        (30, 4, 0.3, 0, made_up.passed),
        (20, 2, 0.6, 0.3, made_up.marks),
        (20, 2, 0.6, 0.3, made_up.stars),
        (20, 2, 0.6, 0.3, made_up.close),
    ],
)
def test_the_interval_holds_the_true_score_95_times_in_100(rows, trials, score, related, scale):
    assert 0.93 <= made_up.coverage(Random(0), rows, trials, score, related, 1200, scale) <= 0.97


def test_with_one_trial_it_is_wilsons_and_trials_that_always_agree_add_nothing():
    for trials in (1, 5):  # Newcombe 1998, table II
        assert interval_of([[1] * trials] * 81 + [[0] * trials] * 182) == pytest.approx((0.2553, 0.3662), abs=1e-4)
        assert interval_of([[0] * trials] * 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_on_another_scale_it_is_no_narrower_than_students():
    assert interval_of([[2], [3], [4]]) == pytest.approx((0.516, 5.484), abs=0.001)


def test_students_points_are_those_of_the_tables():
    assert list(map(_student, (1, 3, 4, 9, 30, 1000))) == pytest.approx(
        [12.706, 3.182, 2.776, 2.262, 2.042, 1.962], 1e-3
    )


def test_no_interval_is_a_point_or_leaves_out_its_score():
    random = Random(2)
    for _ in range(2000):
        values = random.sample([0, 1, 1, 0.1, 0.7, 1 - 1e-12, 1 + 1e-12, 1e-300, -3, 5, 1e200], random.randint(1, 3))
        table = [random.choices(values, k=trials) for trials in [random.randint(1, 3)] * random.randint(1, 4)]
        mean, shares = fmean(map(fmean, table)), all(0 <= it <= 1 for it in values)
        if (interval := interval_of(table)) is None:
            assert not shares
        else:
            low, high = interval
            assert low - 1e-9 <= mean <= high + 1e-9 and 1e-3 < high - low < math.inf
            assert not shares or (low >= 0 and high <= 1)


def test_scores_on_another_scale_have_no_pass_k_and_no_interval_without_a_spread():
    report = scored([[3, 3], [3, 3]])
    assert (report.score, report.pass_k, report.interval) == (3, [], None) and "too little to go by" in str(report)


def test_a_trial_without_a_score_has_not_passed_and_a_row_that_is_passed_over_is_left_out():
    report = scored([[1, 1], [1, None], [1, "!"], ["!", "!"], [None, None]], min_score=0.5)
    assert (report.score, report.scored, report.pass_k) == (1, 3, [0.5, 0.25])
    assert (report.score_errors, report.missing_scores, report.done, report.passed) == (3, 3, False, False)
    assert "leaves out 3 runs" in report.problems[-1]


@pytest.mark.parametrize(
    ("requests", "options", "code", "said"),
    [
        ("a,A\nb,x\n", ("--min-score", 0.5), 0, "score"),
        ("a,A\nb,x\n", ("--min-score", 0.51), 1, "--min-score 0.51 is not met: the score, 0.5, is below it."),
        ("a,A\nbad,BAD\n", ("--min-score", 0.5), 0, "failed"),
        ("a,A\nbad,\n", ("--min-score", 0.5), 1, "leaves out 1 run that"),
        ("a,A\nb,\n", ("--min-score", 1), 0, "over 1 row"),
        ("a,A\nb,B\nc,C\n", ("--min-score", 0.5, "--max-usd", "0.015"), 1, "leaves out 1 run that"),
    ],
)
def test_min_score_decides_the_exit_code(requests, options, code, said):
    write({"teams.py": TEAMS, "in.csv": f"request,want\n{requests}"})
    words = "batch", "teams:payer", "in.csv", "--out", "out", "--expect", "want", *options
    assert said in callboard(*words, code=code).stdout
    assert ("is not met" in callboard(*words, "--json", code=code).stderr) == bool(code)


def test_the_gate_is_not_closed_by_rounding_nor_opened_by_failures():
    assert scored([[0.7]] * 3, min_score=0.7).passed and not scored([[None]], "none", min_score=0).passed
    report = batch(str.upper, ["a", ""], "costs", score=lambda answer, row: -4, min_score=-3)
    assert (report.score, report.passed) == (-2, False) and "above the lowest score" in str(report)


@pytest.mark.parametrize("words", [("nan", "--expect", "request"), ("-inf", "--expect", "request"), ("0.5",), ("x",)])
def test_a_gate_that_could_not_work_is_refused_before_any_row_runs(words):
    write_requests(["a"])
    assert "--min-score" in refusal("batch", "shop:clerk", "in.jsonl", "--out", "out", "--min-score", *words)
    assert not Path("out").exists()


def test_compare_seldom_takes_noise_for_a_change_and_finds_a_real_one():
    same = made_up.verdicts(Random(0), 40, (4, 2), 0.6, 0.5, 0, 800)
    assert 0.01 < same["worse"] < 0.04 and 0.01 < same["better"] < 0.04
    assert made_up.verdicts(Random(0), 50, (4, 4), 0.7, 0.5, 0.2, 200)["worse"] > 0.9


@pytest.mark.parametrize("rows", [6, 60])
@pytest.mark.parametrize(("lost", "verdict", "code"), [(0, "noise", 0), (5, "noise", 0), (6, "worse", 1)])
def test_it_takes_six_rows_that_all_got_worse_as_in_the_sign_test(rows, lost, verdict, code):
    scored([[1]] * rows, "old")
    scored([[0, 0, 0]] * lost + [[1, 1, 1]] * (rows - lost), "new")
    found = data("compare", "old", "new", "--fail-if-worse", code=code)
    low, high = found["interval"]
    assert (found["verdict"], found["worse"], found["changed"]) == (verdict, lost, 0)
    assert found["difference"] == pytest.approx(-lost / rows) and low <= found["difference"] < high
    assert data("compare", "new", "old", "--fail-if-worse")["verdict"] == verdict.replace("worse", "better")
    callboard("compare", "old", "new", code=int(lost > 0))


def test_compare_pairs_rows_and_shows_the_trials_that_differ():
    scored([[0.1] * 3, [0, 1, 1], [None] * 3], "old")
    scored([[0.1] * 2, [1, 0], [1, 1]], "new")
    found = compare_batches("old", "new")
    assert (found.paired, found.better, found.worse, found.difference) == (2, 0, 1, pytest.approx(-1 / 12))
    assert "- R1 (trial 2, score 1)\n  + R1 (trial 2, score 0)" in str(found) and "leaves out 1 row" in str(found)


@pytest.mark.parametrize(("scores", "said"), [([[1], ["!"]], "new lacks the score of 1 run"), ([[None]] * 2, "No row")])
def test_the_comparisons_gate_does_not_open_on_missing_scores(scores, said):
    scored([[1], [1]], "old")
    scored(scores, "new")
    assert said in callboard("compare", "old", "new", "--fail-if-worse", code=2).stderr


def test_a_folders_report_is_read_without_a_change_to_it_even_in_mid_line():
    write({"teams.py": TEAMS})
    report = batch("teams:payer", ["dear", *numbered(3)], "out", trials=2, expect="text", max_usd=5)
    files = {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    assert report_of("out") == report and files == {path: path.read_bytes() for path in Path("out").rglob("*.*")}
    Path("out/results.jsonl").write_bytes(files[Path("out/results.jsonl")][:-9])
    assert (report_of("out").rows, peek("out").rows) == (3, 4)
    assert "Run the batch again" in refusal("compare", "out", "out")
