import pytest
from support.crews import always, one_turn, says, turns_of

from callboard.actors import Agent
from callboard.patterns import BlackboardController, Pipeline
from callboard.runtime import simulate

facts = always("facts", "Sales fell.")
writer = Agent("writer", lambda view: f"Report: {view.last('contribution').text}")
counter = Agent("counter", lambda view: f"count {view.turn}")
AFTER_FACTS = {"writer": lambda board: "facts" in board}


def test_one_choice_for_each_contribution_and_one_more():
    run = simulate(BlackboardController(says("chair", "facts", "writer", "done"), [facts, writer]), "Why?")
    outcome = run.result
    assert (outcome.answer, outcome.stop) == ("Report: Sales fell.", "done")
    assert [turn.agent for turn in run.transcript.turns()] == ["chair", "facts", "chair", "writer", "chair"]
    assert outcome.detail.board == {"facts": "Sales fell.", "writer": "Report: Sales fell."}
    assert [text for _, _, text in turns_of(run, "chair")[-1].inputs] == list(outcome.detail.board.values())
    assert [event.data["choice"] for event in run.transcript.filter("route")] == ["facts", "writer", "done"]


def test_only_a_specialist_whose_precondition_holds_can_be_chosen():
    chair = says("chair", "writer", "facts", "writer", "done")
    run = simulate(BlackboardController(chair, [facts, writer], preconditions=AFTER_FACTS), "Why?")
    assert [choice.name for choice in run.result.detail.choices] == ["facts", "writer", "done"]
    assert "writer" not in turns_of(run, "chair")[0].instruction
    stubborn = BlackboardController(always("chair", "writer"), [facts, writer], preconditions=AFTER_FACTS)
    outcome = simulate(stubborn, "Why?").result
    assert (outcome.stop, list(outcome.usage.by_agent)) == ("failed", ["chair"])


def test_the_calls_are_capped():
    team = BlackboardController(always("chair", "counter"), [counter], max_calls=3)
    outcome = simulate(team, "Count").result
    assert (outcome.stop, outcome.answer, outcome.usage.by_agent["counter"].turns) == ("limit", "count 3", 3)
    assert team.turn_range(one_turn) == (1, outcome.usage.turns)


def test_done_right_at_the_cap_is_done():
    team = BlackboardController(says("chair", "counter", "done"), [counter], max_calls=1)
    assert simulate(team, "Count").result.stop == "done"


def test_contributions_that_change_nothing_are_a_stall():
    outcome = simulate(BlackboardController(always("chair", "facts"), [facts]), "Why?").result
    assert (outcome.stop, outcome.answer, outcome.usage.turns) == ("stalled", "Sales fell.", 6)


@pytest.mark.parametrize(
    ("precondition", "stop", "turns"), [(lambda board: False, "stalled", 0), (lambda board: not board, "done", 2)]
)
def test_it_ends_when_nobody_can_act(precondition, stop, turns):
    team = BlackboardController(says("chair", "facts"), [facts], preconditions={"facts": precondition})
    outcome = simulate(team, "Why?").result
    assert (outcome.stop, outcome.usage.turns) == (stop, turns)


def test_a_failure_is_shown_to_the_controller_and_meets_no_precondition():
    flaky = says("facts", RuntimeError("no network"), "Sales fell.")
    chair = says("chair", "facts", "facts", "writer", "done")
    run = simulate(BlackboardController(chair, [flaky, writer], preconditions=AFTER_FACTS), "Why?")
    assert run.transcript.filter("route")[1].data["options"] == ("facts", "done")
    assert turns_of(run, "chair")[1].inputs[0][1] == "failure"
    assert (run.result.answer, "no network" in run.result.reason) == ("Report: Sales fell.", True)


def test_a_precondition_that_raises_fails_it_with_the_work_so_far():
    broken = {"writer": lambda board: board and board["typo"]}
    outcome = simulate(BlackboardController(says("chair", "facts"), [facts, writer], preconditions=broken), "?").result
    assert (outcome.stop, outcome.answer, "typo" in outcome.reason) == ("failed", "Sales fell.", True)


def test_functions_and_patterns_stand_anywhere():
    chair = Pipeline([lambda prompt: "done" if "[contribution" in prompt else "function"])
    assert simulate(BlackboardController(chair, [lambda prompt: "42"]), "?").result.answer == "42"


@pytest.mark.parametrize("nested", [False, True])
def test_the_transcript_grows_in_step_with_the_turns(nested):
    wordy = Agent("counter", lambda view: f"{len(view.text)} {'words ' * 40}")
    member = Pipeline([wordy], name="counter") if nested else wordy

    def size(calls):
        team = BlackboardController(always("chair", "counter"), [member], max_calls=calls)
        return len(simulate(team, "Count").transcript.to_jsonl())

    assert size(60) < 4.3 * size(15)


@pytest.mark.parametrize(
    ("specialists", "options", "words"),
    [
        ([], {}, "at least one specialist"),
        ([facts, says("facts")], {}, "Two members"),
        ([says("done")], {}, "cannot be named"),
        ([facts], {"preconditions": AFTER_FACTS}, "'writer', which is not one of"),
        ([facts], {"preconditions": {"facts": True}}, "names to functions"),
        ([facts], {"max_calls": 0}, "max_calls"),
    ],
)
def test_mistakes_are_refused_when_it_is_built(specialists, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        BlackboardController(says("chair"), specialists, **options)
