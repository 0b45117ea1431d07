import pytest
from support.cast import always, flags, one_turn_each, says, turns_of

from callboard.actors import Agent, Budget, Call, Scripted
from callboard.patterns import Pipeline
from callboard.runtime import simulate


def find(n: int) -> str:
    return f"finding {n}"


researcher = Agent("researcher", Scripted([Call("find", n=n) for n in range(1, 6)]), tools=[find], max_turns=4)
writer = Agent("writer", lambda view: f"Report on: {view.task}")


def test_each_step_is_given_the_answer_before_it():
    outcome = simulate(Pipeline([str.strip, writer, str.upper]), "  owls ").result
    assert (outcome.answer, outcome.stop, outcome.usage.turns) == ("REPORT ON: OWLS", "done", 1)
    assert [(step.member, step.answer) for step in outcome.detail.steps[:2]] == [
        ("strip", "owls"),
        ("writer", "Report on: owls"),
    ]


def test_a_capped_step_passes_on_its_findings_and_the_next_still_runs():
    run = simulate(Pipeline([researcher, writer]), "Owls")
    capped = run.result.detail.steps[0]
    assert (capped.stop, capped.answer, capped.usage.turns) == ("limit", "finding 1\nfinding 2\nfinding 3", 4)
    assert (run.result.answer, run.result.stop, run.result.usage.turns) == (f"Report on: {capped.answer}", "done", 5)
    assert flags(run) == ["researcher stopped (limit): researcher used its 4 turns (max_turns)."]


def test_a_capped_last_step_is_not_called_done():
    outcome = simulate(Pipeline([writer, researcher]), "Owls").result
    assert (outcome.stop, outcome.answer) == ("limit", "finding 1\nfinding 2\nfinding 3")


def test_a_failed_step_ends_the_line_with_the_last_good_answer():
    outcome = simulate(Pipeline([writer, says("editor", OSError("disk full")), says("printer")]), "Owls").result
    assert (outcome.stop, outcome.answer) == ("failed", "Report on: Owls")
    assert outcome.reason == "editor failed: OSError: disk full"


def test_a_step_that_stops_with_nothing_ends_the_line():
    slow = Agent("slow", Scripted(["late"], latency=9), budget=Budget(seconds=1))
    outcome = simulate(Pipeline([slow, says("next")]), "Owls").result
    assert (outcome.stop, outcome.answer, len(outcome.detail.steps)) == ("timeout", None, 1)


def test_one_member_may_take_two_steps_and_unnamed_ones_are_numbered():
    run = simulate(Pipeline([writer, lambda text: text + "!", lambda text: text + "?", writer]), "x")
    assert [step.member for step in run.result.detail.steps] == ["writer", "function", "function_2", "writer"]
    assert turns_of(run, "writer")[1].task == "Report on: x!?"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([], "at least one step"),
        ([writer, always("writer", "x")], "Two members are named 'writer'"),
        ([writer, "editor"], "not 'editor'"),
        ({writer}, "Give a list"),
        (writer, "Give a list"),
    ],
)
def test_mistakes_are_refused_when_it_is_built(steps, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Pipeline(steps)


def test_turn_range():
    assert Pipeline([writer, str.upper, Pipeline([writer, researcher])]).turn_range(one_turn_each) == (3, 3)
