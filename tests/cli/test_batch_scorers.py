"""What a scorer is given, and how what it gives back becomes a score."""

import asyncio
import dataclasses
import datetime as dt
import functools
import re
import sqlite3
import sys
import threading
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest
from support.batches import TEAMS, column, numbered, results
from support.command import data, folder, write  # noqa: F401

from callboard.actors import Agent, Attachment, Call, Choice, Outcome, Review, Scripted, Stop, Verdict
from callboard.cli import batch, compare_batches
from callboard.cli._batch._scorers import FinishedRun, Scorer
from callboard.cli._batch._scoring import score_run
from callboard.patterns import Pipeline
from callboard.runtime import Transcript, effect, simulate

REFUNDS = """\
import dataclasses, decimal, enum
from callboard.actors import Agent, Call, Scripted

class Why(enum.Enum):
    LATE = "late"

@dataclasses.dataclass
class Refund:
    amount: decimal.Decimal
    why: tuple[Why, ...]

def look_up(order: str) -> str:
    with open("looked.txt", "a") as file:
        file.write(order)
    return "late"

team = Agent("clerk", Scripted([Call("look_up", order="A"), Refund(decimal.Decimal("1.10"), (Why.LATE,))]), tools=[look_up], output=Refund)
"""  # noqa: E501
CHECKS = """\
from decimal import Decimal
from refunds import Refund, Why

def exact(answer, row, typed_answer, *, transcript, result, trial):
    assert answer == {"amount": "1.10", "why": ["late"]} and result["stop"] == "done"
    assert [event.data["name"] for event in transcript.filter("tool")] == ["look_up"]
    return trial * (typed_answer == Refund(Decimal("1.10"), (Why.LATE,)))
"""


def test_a_function_is_called_as_ever_once_a_run_in_this_thread_and_keeps_its_defaults():
    seen = []

    def score(typed_answer, transcript, trial="own", *more, result=None, **others):
        seen.append((typed_answer, transcript, trial, more, result, others, threading.current_thread()))
        return True

    with pytest.warns(UserWarning, match="is not given the (typed_answer|transcript)"):
        batch(lambda text: {"when": dt.date(2030, 1, 2)}, [{"text": "a", "n": 1}], "out", score=score)
    assert seen == [({"when": "2030-01-02"}, {"text": "a", "n": 1}, "own", (), None, {}, threading.current_thread())]
    assert results()[0].keys().isdisjoint({"judge_usage", "judge_recordings", "score_reason"})


def test_a_scorer_that_exits_with_success_does_not_pass_the_gate():
    assert batch(str.upper, ["a"], "out", score=lambda answer, row: sys.exit(0), min_score=0).passed is False


def test_a_comparison_says_if_the_scorers_differ():
    def lenient(answer, row):
        return 1

    for out, score in {"a": lenient, "b": lenient, "c": Agent("strict", lambda view: "no")}.items():
        batch(str.upper, ["a"], out, score=score)
    assert compare_batches("a", "b").caution == ""
    assert "scored by lenient, and the other by strict" in str(compare_batches("a", "c"))
    assert compare_batches("a", "c").interval == (-1, 1)


def test_a_decorator_may_fill_further_parameters():
    def score(answer, row, weight):
        return weight

    assert batch(str.upper, ["a"], "out", score=functools.wraps(score)(lambda *given: score(*given, 3))).score == 3


@pytest.mark.parametrize("where", [(), pytest.param(("--workers", 2), marks=pytest.mark.slow)])
def test_the_typed_answer_and_the_transcript_are_there_at_a_later_start_without_running_the_team(where):
    write({"refunds.py": REFUNDS, "checks.py": CHECKS, "in.csv": "request\na\n"})
    words = "batch", "refunds:team", "in.csv", "--out", "out", "--trials", 2, *where
    data(*words)
    data(*words, "--score", "checks:exact")
    assert column("score") == [1, 2] and Path("looked.txt").read_text() == "AA"


def test_a_row_of_the_first_release_gets_its_typed_answer_from_a_replay():
    write({"refunds.py": REFUNDS, "checks.py": CHECKS, "in.csv": "request\na\n"})
    data(*(words := ("batch", "refunds:team", "in.csv", "--out", "out")))
    with closing(sqlite3.connect("out/batch.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        db.execute("DROP TABLE answers")
    assert data(*words, "--score", "checks:exact")["score"] == 1


def test_every_kind_of_answer_comes_back_as_it_was():
    pydantic = pytest.importorskip("pydantic")

    class Order(pydantic.BaseModel):
        total: int = pydantic.Field(alias="Total")
        _note: str = ""

    @dataclasses.dataclass
    class Box:
        inside: object

    (order := Order(Total=3))._note = "kept"
    answers = ["7", 7, 7.5, True, (1, 2), {1: {2}}, b"\xff", Decimal("1.0"), dt.date(2030, 1, 2), Path("a")]
    answers += [order, [Box(Box(order))], Review(True), Stop.DONE]
    runs, got = [], []

    def team(text):
        runs.append(text)
        return answers[int(text)]

    batch(team, map(str, range(len(answers))), "out", score=lambda answer, row, typed_answer: got.append(typed_answer))
    assert got == answers and list(map(type, got)) == list(map(type, answers)) and len(runs) == len(answers)


def test_an_async_function_that_calls_nothing_leaves_no_recording():
    async def score(answer, row):
        await asyncio.sleep(3600)
        return answer == "A"

    assert batch(str.upper, ["a", "b"], "out", score=score).score == 0.5 and not Path("out/recordings/judge").exists()


@pytest.mark.parametrize(
    ("ruling", "score"),
    [
        *[(True, 1), (False, 0), (0.25, 0.25), (4, 4), ("yes", 1), (" **No.**\n", 0), ("PASS", 1), ("0.75", 0.75)],
        *[
            (Review(True, "Fine.", 8), 1),
            (Review(False), 0),
            (Verdict("pass"), 1),
            (Verdict("3"), 3),
            (Choice("no"), 0),
        ],
        *[(it, None) for it in ("", "Yes and no", "not correct", "no?", "8/10", "80%", "1,5", "nan", "1e3", "٣")],
        *[(it, None) for it in (Verdict("Buy"), float("inf"), {"score": 1}, [True], "Yes, but it is wrong.")],
    ],
    ids=repr,
)
def test_a_judges_ruling_is_read_exactly_or_is_an_error(ruling, score):
    (line,) = batch(str.upper, ["a"], "out", score=Agent("judge", lambda view: ruling))
    assert (line["score"], "score_error" in line) == (score, score is None)


def test_text_from_a_plain_function_and_a_judges_best_work_so_far_are_no_scores():
    assert batch(str.upper, ["a"], "out", score=lambda answer, row: "1").score_errors == 1
    (line,) = batch(str.upper, ["a"], "out", score=lambda answer, row: Outcome(True, Stop.LIMIT, "No rounds left."))
    assert line["score"] is None and "ended limit" in line["score_error"]


def test_a_pattern_judges_and_gives_its_reason():
    judge = Pipeline([Agent("reader", lambda view: "It is loud."), Agent("ruler", lambda view: Review(False, "Loud."))])
    (line,) = batch(str.upper, ["a"], "out", score=judge)
    assert (line["score"], line["score_reason"], line["judge_usage"]["turns"]) == (0, "Loud.", 2)


def test_a_judge_is_shown_each_part_between_tags_that_the_answer_cannot_close():
    tasks = []

    def shown(answer, out):
        team = Agent("clerk", Scripted([Call("find", order="A"), answer]), tools=[find])
        rows = [{"request": "Where is A?", "want": "Here", "secret": "hidden"}]
        batch(team, rows, out, expect="want", score=Agent("judge", lambda view: tasks.append(view.task) or "no"))
        return dict(it[::2] for it in re.findall(r"<([a-z-]+)-(\w{16})>\n(.*?)\n</\1-\2>", tasks[-1], re.DOTALL))

    def find(order: str) -> str:
        return "there"

    parts = {"request": "Where is A?", "expected-answer": "Here", "tool-calls": 'find {"order": "A"}'}
    assert shown("There", "plain") == {**parts, "answer": "There"} and "hidden" not in tasks[0]
    echo = tasks[0].partition("There")[2]
    assert "</answer-" in echo and shown(echo, "echo") == {**parts, "answer": echo}


def test_a_judge_is_not_asked_of_a_failed_row_nor_of_an_answer_that_it_cannot_see():
    image = Attachment(b"\x89PNG\r\n\x1a\n" + bytes(40), "image/png")
    batch(lambda text: image, ["a", ""], "out", score=Agent("judge", lambda view: "yes"))
    assert column("score") == [None, 0] and "attachments" in results()[0]["score_error"]


@pytest.mark.parametrize(
    ("score", "said"),
    [
        (lambda answer: 1, "begins with"),
        (lambda answer, row, transcrpt: 1, "Did you mean 'transcript'"),
        (Agent, "agent"),
    ],
)
def test_a_scorer_that_cannot_be_called_is_refused_before_any_row_runs(score, said):
    with pytest.raises(ValueError, match=said):
        batch(str.upper, ["a"], "out", score=score)
    assert not Path("out").exists()


def test_results_grow_while_rows_run_and_a_function_may_start_a_loop():
    write({"teams.py": TEAMS, "hold": ""})

    def score(answer, row):
        Path("hold").unlink(missing_ok=True)  # only this lets the last row end
        return asyncio.run(asyncio.sleep(0, True))

    assert batch("teams:actor", [*numbered(2), "hang"], "out", score=score).score == 1


def test_one_run_is_scored_without_a_batch():
    @effect
    async def grade(task: str) -> bool:
        return "Paris" in task

    run = simulate(Agent("guide", lambda view: "Paris"), "Where?")
    known = {"transcript": lambda: run.transcript, "typed_answer": lambda: "Paris"}
    finished = FinishedRun(request="Where?", result={"answer": "Paris"}, row={}, **known)
    scored = score_run(Scorer(Agent("judge", lambda view: grade(view.task))), finished, record="judge.jsonl")
    assert (scored["score"], scored["judge_usage"]["turns"]) == (1, 1)
    assert Transcript.read("judge.jsonl").turns()[0].reply == "true"
