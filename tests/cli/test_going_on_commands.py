"""The command lists runs by their stop, retries one, and gives every kind of answer to an approval."""

import runpy

import pytest
from support.command import Terminal, callboard, data, folder, refusal, write  # noqa: F401
from support.model_server import ModelServer, Say, Status

from callboard.actors import Conversation
from callboard.runtime import live_sync

DESK = """\
from pathlib import Path

from callboard.actors import Agent, Call, Model, Scripted, tool
from callboard.runtime import effect, question


@effect
def refund(order: str, cents: int) -> str:
    with Path("refunds.txt").open("a") as file:
        file.write(f"{order!r} {cents}\\n")
    return f"{order!r} {cents}"


script = [Call("refund", order="A17", cents=4000), lambda view: view.history[-1].text]
clerk = Agent("clerk", Scripted(script), tools=[tool(refund, approval=True)])
real = Agent("real", Model("openai:any", retries=0), tools=[refund])


async def plain(task):
    return await question("Sure?", bool)


async def only_text(task):
    return (await Agent("broken", lambda view: 1 / 0)(task)).text
"""
ANSWER = "answer", "runs.db", "desk:clerk"


@pytest.fixture(autouse=True)
def desk(folder):  # noqa: F811
    write({"desk.py": DESK})


def waiting(team="desk:clerk"):
    return data("run", team, "Refund A17", "--journal", "runs.db", code=1)


def test_a_run_whose_provider_was_down_is_listed_and_retried(tmp_path):
    with ModelServer(["Hi.", Say(calls=[("refund", {"order": "A17", "cents": 5})]), Status(503), "Done."]) as server:
        options = "--base-url", server.base_url("openai")
        callboard("run", "desk:real", "Hi", "--journal", "runs.db", "--run-id", "fine", *options)
        callboard("run", "desk:real", "Refund", "--journal", "runs.db", "--run-id", "down", *options, code=1)
        [row] = data("runs", "runs.db", "--stop", "failed")["runs"]
        assert (row["id"], row["status"], row["stop"]) == ("down", "done", "failed") and "503" in row["reason"]
        assert "the server answered 503" in callboard("runs", "runs.db").stdout

        retry = "resume", "runs.db", "desk:real", "--retry"
        assert "--base-url" in refusal(*retry)
        assert "Leave out --check or --retry" in refusal(*retry, "--check")
        assert data(*retry, *options)["answer"] == "Done."
        assert "nothing to retry" in callboard(*retry, *options, "--run-id", "down").stderr
        assert (len(server.requests), (tmp_path / "refunds.txt").read_text()) == (4, "'A17' 5\n")
    assert data("replay", "runs.db", "desk:real", "--run-id", "down")["same"]
    assert callboard("runs", "runs.db", "--stop", "failed").stdout == "runs.db has no runs whose stop is failed.\n"


def test_a_function_that_returns_only_text_is_listed_by_its_teams_stop():
    callboard("run", "desk:only_text", "Hi", "--journal", "runs.db")
    assert [row["stop"] for row in data("runs", "runs.db")["runs"]] == ["failed"]


def test_an_approval_is_shown_with_its_tool_and_arguments():
    [asked] = waiting()["questions"]
    assert (asked["tool"], asked["arguments"]) == ("refund", {"order": "A17", "cents": 4000})
    assert data("runs", "runs.db")["runs"][0]["questions"] == [asked]
    listing = callboard("runs", "runs.db").stdout
    assert 'refund {"order": "A17", "cents": 4000}' in listing and "--set NAME=VALUE" in listing


@pytest.mark.parametrize(
    ("words", "read", "acts"),
    [
        (["yes"], "'A17' 4000", True),
        (["no", "--reason", "Too much"], "Too much", False),
        (["No: Too much"], "Too much", False),
        (["yes", "--set", "cents=20"], "'A17' 20", True),
        (["yes", "--set", "order=17", "--set", "cents=1"], "'17' 1", True),
        (["yes order='B 2=x' cents=3"], "'B 2=x' 3", True),
        (['{"arguments": {"order": "B2", "cents": 7}}'], "'B2' 7", True),
    ],
)
def test_every_kind_of_answer_reaches_the_agent(tmp_path, words, read, acts):
    waiting()
    assert read in data(*ANSWER, *words)["answer"]
    assert (tmp_path / "refunds.txt").exists() == acts


def test_a_wrong_answer_leaves_the_question_open(tmp_path):
    asked = waiting()["questions"]
    for words, said in [
        (["yes", "--set", "cents=lots"], "cents"),
        (["yes", "--set", "euros=1"], "euros"),
        (["yes", "--set", "cents"], "not NAME=VALUE"),
        (["no", "--set", "cents=1"], "--set goes with yes"),
        (["yes", "--reason", "Fine"], "--reason with no"),
        (["no problem"], "no: REASON"),
        (["yes but less"], "yes NAME=VALUE"),
        (["yes order='B"], "yes NAME=VALUE"),
        (['{"arguments": {"cents": 1}}'], "order"),
        (['{"arguments": '], "not JSON"),
    ]:
        assert said in refusal(*ANSWER, *words)
    assert data("runs", "runs.db")["runs"][0]["questions"] == asked
    assert not (tmp_path / "refunds.txt").exists()


def test_a_plain_question_takes_no_reason_and_no_edit():
    assert "tool" not in waiting("desk:plain")["questions"][0]
    assert "takes bool" in refusal("answer", "runs.db", "desk:plain", "no", "--reason", "Why")
    assert "no arguments" in refusal("answer", "runs.db", "desk:plain", "yes", "--set", "a=1")


def test_the_prompt_takes_an_edit_after_a_wrong_one(tmp_path):
    with Terminal("run", "desk:clerk", "Refund A17") as terminal:
        for line in ("yes cents=lots\n", "yes cents=20\n"):
            terminal.expect("Your answer")
            terminal.type(line)
        assert terminal.wait() == 0
    assert (tmp_path / "refunds.txt").read_text() == "'A17' 20\n"


def test_an_approval_in_a_chat_that_python_started_can_be_answered():
    live_sync(runpy.run_path("desk.py")["clerk"], "Refund A17", Conversation(keep="all"), journal="runs.db")
    assert data(*ANSWER, "yes")["answer"] == "'A17' 4000"
