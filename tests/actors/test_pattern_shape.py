from dataclasses import dataclass

import anyio
import pytest
from attrs import frozen

from callboard.actors import Agent, Budget, Call, Member, Pattern, Scripted, ScriptExhausted, with_policies
from callboard.runtime import live, replay, simulate


@frozen
class Relay(Pattern):
    writer: Member
    editor: Member

    async def run(self, task, context):
        draft = await context.ask(self.writer, task)
        return await context.ask(self.editor, task, instruction="Edit it.", inputs=[draft.note("draft")])


@frozen
class Race(Pattern):
    members: tuple

    async def run(self, task, context):
        outcomes = await context.gather([context.ask(member, task) for member in self.members], until=bool)
        return [(outcome.member, outcome.stop) for outcome in outcomes]


def price(plan: str) -> int:
    return {"annual": 90}[plan]


writer = Agent("writer", Scripted([Call("price", plan="annual"), "it is $90"], latency=2.0, tokens=10), tools=[price])
editor = Agent("editor", lambda view: view.last("draft").text.upper())


def test_a_pattern_of_ones_own_gets_usage_and_turns():
    run = simulate(Relay(writer, editor), "How much?")
    outcome = run.result
    assert (outcome.answer, outcome.stop, outcome.ended) == ("IT IS $90", "done", 4.0)
    assert (outcome.usage.turns, outcome.usage.tokens, outcome.usage.by_agent["editor"].turns) == (3, 20, 1)
    assert [turn.reply for turn in run.transcript.turns()] == [
        'call price {"plan": "annual"}',
        "it is $90",
        "IT IS $90",
    ]


@pytest.mark.parametrize(
    ("budget", "stop", "answer"), [(Budget(turns=2), "budget", "it is $90"), (Budget(seconds=3), "timeout", "90")]
)
def test_stopping_early_keeps_the_work_so_far(budget, stop, answer):
    outcome = simulate(Relay(Relay(writer, editor), editor, budget=budget), "How much?").result
    assert (outcome.stop, outcome.answer, outcome.usage.turns) == (stop, answer, 2)


def test_gather_cancels_the_rest_and_reports_in_declared_order():
    run = simulate(Race((writer, str.upper)), "Go")
    assert (run.result.answer, run.time) == ([("writer", "failed"), ("upper", "done")], 0)


def test_a_dataclass_is_a_pattern_too():
    @dataclass(frozen=True)
    class Solo(Pattern):
        member: Member

        async def run(self, task, context):
            return await context.ask(self.member, task)

    swapped = with_policies(Solo(writer), {"writer": Scripted(["free"])})
    assert simulate(swapped, "How much?").result.answer == "free"


def test_a_script_that_runs_out_fails_the_run():
    with pytest.raises(ScriptExhausted, match="editor was asked for reply 1"):
        simulate(with_policies(Relay(writer, editor), {"editor": Scripted([])}), "How much?")


def test_a_team_runs_live_and_replays():
    team = Relay(Agent("writer", Scripted(["hi"], latency=0.01)), editor)
    run = anyio.run(live, team, "Greet")
    assert replay(run.transcript, team, "Greet").transcript.to_jsonl() == run.transcript.to_jsonl()
