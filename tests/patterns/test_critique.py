import pytest
from attrs import frozen
from support.cast import always, one_turn_each, says, turns_of

from callboard.actors import Agent, Budget, Review
from callboard.patterns import CritiqueRevise, Ensemble, Pipeline
from callboard.runtime import simulate

writer = Agent("writer", lambda view: f"draft {view.turn}")


def test_a_good_draft_takes_one_round():
    outcome = simulate(CritiqueRevise(writer, says("critic", "approve")), "Write").result
    assert (outcome.answer, outcome.stop, outcome.usage.turns) == ("draft 1", "done", 2)
    assert (outcome.detail.rounds, outcome.detail.approved) == (1, True)


def test_a_mended_draft_takes_two_and_the_writer_sees_the_feedback():
    run = simulate(CritiqueRevise(writer, says("critic", "revise: why?", "approve"), max_rounds=3), "Write")
    assert (run.result.answer, run.result.stop, run.result.detail.rounds) == ("draft 2", "done", 2)
    assert turns_of(run, "writer")[1].inputs == (("writer", "draft", "draft 1"), ("critic", "feedback", "why?"))
    assert turns_of(run, "critic")[1].inputs == (("writer", "draft", "draft 2"),)


@pytest.mark.parametrize(("options", "rounds"), [({}, 3), ({"max_rounds": 1}, 1), ({"max_rounds": 5}, 5)])
def test_a_critic_that_never_approves_stops_at_the_cap_with_the_last_draft(options, rounds):
    team = CritiqueRevise(writer, always("critic", "revise: no"), **options)
    outcome = simulate(team, "Write").result
    assert (outcome.answer, outcome.stop, outcome.detail.rounds) == (f"draft {rounds}", "limit", rounds)
    assert not outcome.detail.approved
    assert team.turn_range(one_turn_each) == (2, outcome.usage.turns)


@pytest.mark.parametrize("join", [lambda loops, end: Pipeline([*loops, end]), Ensemble])
def test_an_approval_ends_only_its_own_loop(join):
    critic = Agent("critic", lambda view: Review(view.turn == 2, "more"))
    run = simulate(join([CritiqueRevise(writer, critic) for _ in range(3)], says("summary", "All three.")), "Book")
    assert (len(turns_of(run, "critic")), len(turns_of(run, "summary"))) == (6, 1)
    assert (run.result.answer, run.result.stop) == ("All three.", "done")


@pytest.mark.parametrize(
    "musing",
    [
        "The task says to reply APPROVE if it is good. I do not approve.",
        "APPROVE would mean that it is finished.\nI do not approve",
        "<think>Should I say APPROVE? approve</think>I do not approve",
    ],
)
def test_musing_on_the_word_approve_is_no_approval(musing):
    team = CritiqueRevise(writer, always("critic", musing), max_rounds=1)
    outcome = simulate(team, "Write. The critic says APPROVE when it is good.").result
    assert not outcome.done
    assert (outcome.answer, outcome.detail.approved) == ("draft 1", False)


def test_a_review_that_stays_unreadable_fails_with_the_draft():
    outcome = simulate(CritiqueRevise(writer, always("critic", "Nice weather.")), "Write").result
    assert (outcome.stop, outcome.answer, outcome.usage.by_agent["critic"].turns) == ("failed", "draft 1", 3)
    assert "critic gave no readable reply" in outcome.reason


def test_a_writer_that_fails_while_revising_leaves_its_earlier_draft():
    team = CritiqueRevise(says("writer", "first", OSError("down")), says("critic", "revise: more"))
    outcome = simulate(team, "Write").result
    assert (outcome.stop, outcome.answer, outcome.reason) == ("failed", "first", "writer failed: OSError: down")


def test_a_budget_keeps_the_newest_draft_and_not_a_review():
    outcome = simulate(CritiqueRevise(writer, always("critic", "revise: x"), budget=Budget(turns=3)), "Write").result
    assert (outcome.stop, outcome.answer, outcome.detail.drafts) == ("budget", "draft 2", ("draft 1", "draft 2"))


def test_functions_can_write_and_review():
    team = CritiqueRevise(
        lambda prompt: "long" if "longer" in prompt else "short",
        lambda prompt: "revise: longer" if "short" in prompt else "approve",
    )
    assert simulate(team, "Write").result.detail.drafts == ("short", "long")


def test_a_typed_draft_stays_typed():
    @frozen
    class Memo:
        title: str

    team = CritiqueRevise(Agent("writer", lambda view: '{"title": "Hi"}', output=Memo), says("critic", "approve"))
    assert simulate(team, "Write").result.answer == Memo("Hi")


@pytest.mark.parametrize(
    ("critic", "rounds", "message"),
    [(says("writer"), 1, "Two members"), (None, 1, "A member is"), (says("c"), 0, "max_rounds"), (len, 1.5, "whole")],
)
def test_mistakes_are_refused_when_it_is_built(critic, rounds, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CritiqueRevise(writer, critic, max_rounds=rounds)
