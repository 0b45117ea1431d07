"""Tools that end the work or hide their errors, and agents as tools."""

import asyncio
from dataclasses import dataclass

import pytest
from support.cast import says
from support.teams import BUILDERS, build

from callboard.actors import Agent, Budget, Call, Conversation, Guardrail, Scripted, members_of, tool, with_policies
from callboard.patterns import Pipeline
from callboard.runtime import effect, encode, live_sync, simulate


@dataclass
class Ticket:
    number: int


def escalate(number: int) -> Ticket:
    if number < 0:
        raise OSError("postgres://admin:hunter2@db")
    return Ticket(number)


def desk(*replies, tool_options=(), **options):
    agent = Agent("desk", Scripted(replies), tools=[tool(escalate, **dict(tool_options))], **options)
    return simulate(agent, "Help", Conversation(keep="all"))


FINAL = {"tool_options": {"final": True}}


def test_a_final_tools_result_is_the_answer_even_in_the_last_turn():
    assert desk(Call("escalate", number=7), max_turns=1, **FINAL).result.answer == '{"number": 7}'
    assert desk(Call("escalate", number=7), output=Ticket, **FINAL).result.answer == Ticket(7)


def test_a_final_tool_that_fails_or_does_not_fit_ends_nothing():
    assert desk(Call("escalate", number=-1), Call("escalate", number="x"), "Sorry.", **FINAL).result.answer == "Sorry."
    assert desk(Call("escalate", number=7), "true", output=bool, **FINAL).result.answer is True


def test_a_final_tools_result_passes_the_guardrails_on_answers():
    rail = Guardrail(lambda note: Guardrail.stop("No."))
    assert desk(Call("escalate", number=7), guardrails=[rail], **FINAL).result.stop == "blocked"


@pytest.mark.parametrize("place", ["lead", "first"])
@pytest.mark.parametrize("kind", BUILDERS)
def test_a_tool_can_end_the_work_of_the_whole_team(kind, place):
    ender = Agent(
        place, Scripted([Call("escalate", number=7)], latency=0.5, cycle=True), tools=[tool(escalate, final="team")]
    )
    rail = Guardrail(lambda note: Guardrail.rewrite("Ticket 7.") if "number" in note.text else None)
    team = Pipeline([build(kind, **{place: ender}), says("never")], guardrails=[rail])
    run = simulate(team, "Help")
    assert (run.result.stop, run.result.answer) == ("done", "Ticket 7.") and "with escalate" in run.result.reason
    [ended] = [it.seq for it in run.transcript.filter("tool") if it.data["name"] == "escalate"][:1]
    assert not [it for it in run.transcript.filter("start") if it.seq > ended]
    assert run.result.usage.turns == len(run.transcript.filter("turn"))
    assert run.transcript.filter("finish", actor="pipeline")[-1].data["stop"] == "done"


def test_it_runs_after_the_other_calls_of_its_turn():
    async def slow() -> None:
        await asyncio.sleep(10)

    script = Scripted([[Call("escalate", number=7), Call("slow")]])
    run = simulate(Pipeline([Agent("desk", script, tools=[tool(escalate, final="team"), slow])]), "Go")
    assert [(it.data["name"], it.data["ok"]) for it in run.transcript.filter("tool")] == [
        ("slow", True),
        ("escalate", True),
    ]


def test_it_ends_no_more_than_the_team_that_was_called():
    ender = Agent("ender", Scripted([Call("escalate", number=7)]), tools=[tool(escalate, final="team")])
    run = simulate(lead(Pipeline([ender, says("never")], name="helper")), "Go")
    assert run.result.answer == 'result: {"number": 7}'


@pytest.mark.parametrize(("errors", "stop"), [("hide", "done"), ("stop", "failed")])
def test_an_errors_text_can_be_kept_from_the_model_and_not_from_the_transcript(errors, stop):
    run = desk(Call("escalate", number="x"), Call("escalate", number=-1), "Sorry.", tool_options={"errors": errors})
    wrong, failed = (event.data for event in run.transcript.filter("tool"))
    assert "Expected `int`" in wrong["result"] and "error" not in wrong
    assert (failed["result"], run.result.stop) == ("escalate failed.", stop) and "hunter2" in failed["error"]
    assert "hunter2" not in f"{run.transcript.turns()} {run.result.reason} {encode(run.result.conversation)}"


def test_wrong_options_are_refused():
    with pytest.raises(ValueError, match="errors is one of show, hide, stop"):
        tool(escalate, errors=False)


def lead(helper, **options):
    script = Scripted([Call("helper", task="Look"), lambda view: f"{view.history[-1].kind}: {view.history[-1].text}"])
    return Agent("lead", script, tools=[helper], **options)


def test_a_member_takes_a_task_and_gives_its_answer():
    made = tool(Agent("helper", Scripted(["fine"]), description="Looks things up."))
    assert (made.name, made.description, made.schema["required"]) == ("helper", "Looks things up.", ["task"])
    assert list(made.schema["properties"]) == ["task"]
    for helper in (made, Pipeline([says("step", "fine")], name="helper"), tool(says("other", "fine"), name="helper")):
        assert simulate(lead(helper), "Go").result.answer == "result: fine"


def test_a_typed_answer_is_the_results_value_and_a_stand_in_can_give_it():
    team = lead(Agent("helper", Scripted(['{"number": 7}']), output=Ticket))
    assert simulate(team, "Go").result.detail[1].value == Ticket(7)
    assert simulate(team, "Go", stand_ins={"helper": Ticket(8)}).result.detail[1].value == Ticket(8)


@pytest.mark.parametrize(
    ("stop", "options"),
    [("failed", {}), ("limit", {"max_turns": 1}), ("budget", {"budget": Budget(turns=1)})],
)
def test_any_other_stop_is_an_error_that_the_caller_survives(stop, options):
    helper = Agent("helper", Scripted([Call("escalate", number=7), OSError("down")]), tools=[escalate], **options)
    run = simulate(lead(helper), "Go")
    assert run.result.done and run.result.answer.startswith("error: ") and f"stopped ({stop})" in run.result.answer
    assert ("It had called escalate" in run.result.answer) == (stop != "limit")
    assert '"number"' not in run.result.answer and not run.transcript.filter("tool")[-1].data["ok"]


def test_its_spending_counts_above_and_it_sees_nothing_of_the_conversation():
    team = lead(says("helper", "fine", tokens=60), budget=Budget(tokens=100))
    first = simulate(team, "Go", Conversation(keep="all")).result
    assert first.usage.by_agent["helper"].tokens == first.usage.tokens == 60
    assert simulate(team, "Again", first.conversation).result.stop == "budget"
    counting = lead(Agent("helper", lambda view: len(view.conversation)))
    assert simulate(counting, "Again", first.conversation).result.answer == "result: 0"


def test_with_policies_reaches_an_agent_in_a_tool():
    team = Pipeline([lead(tool(Agent("helper", "openai:gpt-6-luna")))])
    assert simulate(with_policies(team, {"helper": Scripted(["scripted"])}), "Go").result.answer == "result: scripted"
    assert [member.name for member in members_of(team.steps[0])] == ["helper"]


def test_its_approvals_wait_in_the_callers_run(tmp_path):
    paid = []

    @effect
    def pay(cents: int) -> None:
        paid.append(cents)

    team = lead(Agent("helper", Scripted([Call("pay", cents=9), "paid"]), tools=[tool(pay, approval=True)]))
    kept = {"journal": tmp_path / "runs.db", "run_id": "r"}
    [question] = live_sync(team, "Go", **kept).questions
    assert question.id.startswith("main/lead/helper:")
    run = live_sync(team, "Go", answers={question.id: {"arguments": {"cents": 5}}}, **kept)
    assert (run.result.answer, paid) == ("result: paid", [5])
