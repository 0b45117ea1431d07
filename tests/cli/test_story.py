"""How the command tells of guardrails, approvals, hidden errors and agents that are tools."""

import pytest
from support import guarded
from support.command import callboard, data, folder, write  # noqa: F401

from callboard.cli._render._screen import PlainScreen
from callboard.runtime import effect, explore, question, record, simulate

BLOCKED = """
from callboard.actors import Agent, Guardrail
team = Agent("clerk", lambda view: "Hello.", guardrails=[Guardrail(lambda note: Guardrail.stop("No."), name="door")])
"""


def guarded_run():
    return simulate(guarded.clerk(), "Refund A1", stand_ins={"question": guarded.answer})


def watched(run, capsys):
    screen = PlainScreen()
    for event in run.transcript:
        screen.follow(event)
    return capsys.readouterr().err


def test_show_and_the_watch_tell_each_decision_but_a_pass(capsys):
    run = guarded_run()
    run.transcript.write("run.jsonl")
    for text in (watched(run, capsys), callboard("show", "run.jsonl").stdout):
        for words in [
            "got an error from lookup\n  OSError: private password\n  It was told only: lookup failed.\n",
            "had a tool's result rewritten by the guardrail cards\n  A private number.\n  It is now: Card **** paid.\n",
            'clerk  was answered: yes, with these arguments\n  {"order": "A1", "cents": 400}\n',
            "clerk  was answered: no\n  Too late.\n",
            "clerk  had its answer sent back by the guardrail manners\n  Be polite.\n",
            "(turn 5, its last reply was sent back)",
            "clerk  was stopped at its answer by the guardrail manners\n  A private matter.\n",
        ]:
            assert words in text
        assert text.count("by the guardrail") == 3
    assert "decision: 'pass'" in callboard("show", "run.jsonl", "--kind", "guardrail").stdout


def test_an_agent_that_is_a_tool_is_named_below_its_caller(capsys):
    text = watched(guarded_run(), capsys)
    assert "clerk > writer  (turn 1)\n  A draft.\n\nclerk  got from draft" in text


def test_a_users_own_question_and_event_are_not_taken_for_the_librarys(capsys):
    async def main():
        record("guardrail", note="mine")
        await question("Why?", dict[str, str])

    text = watched(simulate(main, stand_ins={"question": lambda text: {"reason": "Rain."}}), capsys)
    assert "was answered: {'reason': 'Rain.'}" in text and "note: 'mine'" in text


def test_blocked_is_a_stop_in_a_run_a_search_and_a_batch():
    write({"door.py": BLOCKED, "in.csv": "request\nHi\n"})
    assert "Stopped (blocked)" in callboard("run", "door:team", "Hi", code=1).stderr
    assert "stop is blocked" in data("explore", "door:team", "--runs", "2", code=1)["failure"]["error"]
    callboard("explore", "door:team", "--runs", "2", "--allow", "blocked")
    report = callboard("batch", "door:team", "in.csv", "--out", "out", code=1).stdout
    assert "Row 1, blocked: The guardrail door refused the answer: No." in report


@pytest.mark.parametrize(("report", "words"), [(False, "had not happened"), ({"result": "Paid."}, "had happened")])
def test_a_crash_in_a_payment_and_a_persons_report_are_told(report, words, capsys):
    @effect(repeatable=False)
    async def pay() -> str: ...

    def person(text):
        asked.append(text)
        return report

    async def main():
        asked.clear()
        await pay()
        assert not asked

    asked = []
    failure = explore(main, faults=["resume"], stand_ins={pay: "Paid.", "interrupted": person}, check=False).failure
    failure.transcript.write("run.jsonl")
    shown = callboard("show", "run.jsonl").stdout
    assert "asks a person, after a crash\n  pay() was in flight" in shown
    for text in (watched(failure, capsys), shown):
        assert f"was told that it {words}" in text
