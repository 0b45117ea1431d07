import pytest
from support.cast import always, flags, one_turn_each, says, turns_of

from callboard.actors import Agent, Call, Plan, Scripted, with_policies
from callboard.patterns import MetaController, Pipeline, debate, direct_answer, multi_step_planning, search_agent
from callboard.runtime import simulate


def search(query: str) -> str:
    return f"found {query}"


worker = always("worker", lambda view: view.task.upper(), latency=1)
writer = Agent("writer", lambda view: " ".join(note.text for note in view.inputs))


def test_a_direct_answer_is_one_turn_without_tools():
    agent = Agent("a", lambda view: f"{len(view.tools)} tools", tools=[search])
    for member in agent, Pipeline([agent]):
        outcome = simulate(direct_answer(member), "Gold?").result
        assert (outcome.answer, outcome.usage.turns) == ("0 tools", 1)


def test_a_search_agent_runs_a_tool_loop():
    agent = says("a", Call("search", query="price"), lambda view: view.last("result").text)
    outcome = simulate(search_agent(agent, [search]), "Bitcoin?").result
    assert (outcome.answer, outcome.usage.turns) == ("found price", 2)


@pytest.mark.parametrize(("steps", "turns"), [("a", 3), ("abcd", 6), ("abcdef", 6)])
def test_planning_answers_its_steps_at_once_in_at_most_six_turns_and_drops_none(steps, turns):
    team = multi_step_planning(says("planner", Plan(list(steps))), worker, writer)
    run = simulate(team, "Planets?")
    assert (run.result.answer.split(), run.result.usage.turns, run.time) == (list(steps.upper()), turns, 1)
    assert flags(run) == (["The plan has 6 steps, so the last 3 are asked as one."] if len(steps) > 4 else [])
    assert team.turn_range(one_turn_each) == (3, 6)


def test_a_step_that_fails_is_shown_to_the_writer():
    team = multi_step_planning(says("planner", Plan(["a", "b"])), says("worker", OSError("down"), "B"), writer)
    outcome = simulate(team, "Planets?").result
    assert (outcome.answer, outcome.detail.answers) == ("worker failed: OSError: down B", (None, "B"))


def test_one_agent_argues_for_and_against_and_judges_in_three_turns():
    run = simulate(debate(says("a", "Yes.", "No.", "It depends.", latency=1)), "Remote?")
    assert (run.result.answer, list(run.result.usage.by_agent), run.time) == (
        "It depends.",
        ["against", "for", "judge"],
        2,
    )
    assert turns_of(run, "judge")[0].inputs == (("for", "statement", "Yes."), ("against", "statement", "No."))
    assert "Your stance: against" in turns_of(run, "against")[0].instruction


@pytest.mark.parametrize(("name", "turns"), [("direct", 1), ("search", 1), ("plan", 4), ("debate", 3)])
def test_one_swap_reaches_an_agent_in_every_strategy(name, turns):
    agent = says("assistant")
    strategies = {
        "direct": direct_answer(agent),
        "search": search_agent(agent, [search]),
        "plan": multi_step_planning(agent),
        "debate": debate(agent),
    }
    team = with_policies(
        MetaController(says("controller"), strategies),
        {"controller": Scripted([name]), "assistant": lambda view: Plan(["a", "b"]) if view.expects is Plan else "ok"},
    )
    outcome = simulate(team, "Go").result
    assert (outcome.answer, outcome.usage.turns) == ("ok", 1 + turns)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: direct_answer("openai:small"), "A member is"),
        (lambda: search_agent(worker), "nothing to search with"),
        (lambda: search_agent(str.upper, [search]), "Only an Agent"),
        (lambda: multi_step_planning(worker, max_steps=0), "max_steps"),
        (lambda: debate(says("a"), says("a")), "Two members"),
    ],
)
def test_mistakes_are_refused_when_it_is_built(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
