"""A hosted function among the library's own parts: effects, budgets, patterns and workers."""

import asyncio
import re

import pytest
from support.model_server import KEY, Say

from callboard.actors import Agent, Budget, BudgetExceeded, Call, Handoff, Scripted, spending
from callboard.patterns import Ensemble, Pipeline
from callboard.runtime import Journal, live_sync, replay, serve, simulate
from frameworks.processes import PATIENCE
from frameworks.shop import NOWHERE, TASK, Ledger, look_up, notify, pay
from frameworks.subjects import Setup, hosted_desk


def test_effects_are_tools(subject, stream, server, tmp_path):
    desk, ledger = hosted_desk(subject, Setup(server.url, KEY, stream, [notify, pay])), Ledger(tmp_path)
    run = live_sync(desk, TASK, deps=ledger)
    assert run.result == replay(run.transcript, desk, TASK).result == "Finished: notify A17, pay A17."
    assert ledger.counts() == {"notify A17": 1, "pay A17": 1}
    assert "Writes to the customer." in str(server.requests[0].body["tools"])


def test_a_budget_stops_an_endless_tool_loop(subject, stream, server):
    server.default = Say(calls=[("look_up", {"order": "A17"})])
    desk = hosted_desk(subject, Setup(server.url, KEY, stream, [look_up]))

    async def main(task: str) -> str:
        with spending(Budget(model_calls=3)):
            return await desk(task)

    with pytest.raises(BudgetExceeded):
        live_sync(main, TASK)
    assert len(server.requests) == 3


def test_a_patterns_budget_stops_it_too(subject, stream):
    desk = hosted_desk(subject, Setup(NOWHERE, KEY, stream, [look_up]))
    endless = Scripted([Call("look_up", order="A17")], cycle=True)
    run = simulate(Pipeline([desk], budget=Budget(model_calls=3)), TASK, stand_ins={"model": endless})
    assert (run.result.stop, run.result.usage.model_calls) == ("budget", 3)


def test_it_is_a_member_of_a_pattern(subject, stream, server):
    desk = hosted_desk(subject, Setup(server.url, KEY, stream, [look_up]))
    server.will(Say(calls=[("look_up", {"order": "A17"})], tokens=(30, 3)), Say("Ship it.", tokens=(40, 4)))
    chair = Agent("chair", lambda view: " / ".join(f"{note.sender}: {note.text}" for note in view.inputs))
    team = Ensemble([desk, Agent("clerk", Scripted(["Wait."]))], chair)
    run = live_sync(team, TASK)
    assert run.result.answer == "desk: Ship it. / clerk: Wait."
    usage = run.result.usage.by_agent["desk"]
    assert (usage.model_calls, usage.input_tokens, usage.output_tokens) == (len(server.requests), 70, 7)
    assert replay(run.transcript, team, TASK).transcript.digest == run.transcript.digest


@pytest.mark.parametrize("subject", ["pydantic_ai", "openai_agents", "langgraph_prebuilt", "autogen"])
def test_a_script_hands_off(subject, stream):
    desk = hosted_desk(subject, Setup(NOWHERE, KEY, stream, [look_up], [pay]))
    script = Scripted(
        [Call("look_up", order="A17"), Handoff("billing"), Call("pay", order="A17"), lambda it: it.persona]
    )
    run = simulate(desk, TASK, stand_ins={"model": script, pay: "Paid."})
    assert run.result == "You settle bills."
    assert [it.data["arguments"] for it in run.transcript.filter("effect") if it.data["name"] == "pay"] == [
        {"order": "A17"}
    ]


def test_a_workers_runs_share_one_client(subject, stream, server, tmp_path):
    server.default = lambda seen: f"About {re.search(r'order [0-9]+', seen.text)[0]}."
    desk, journal = hosted_desk(subject, Setup(server.url, KEY, stream, [look_up])), Journal(tmp_path / "runs.db")

    async def work():
        handles = [await journal.start("desk", f"See to order {number}.") for number in range(8)]
        worker = asyncio.create_task(serve(journal, {"desk": desk}))
        try:
            return await asyncio.wait_for(asyncio.gather(*(it.result() for it in handles)), PATIENCE)
        finally:
            worker.cancel()
            await asyncio.wait([worker])

    assert asyncio.run(work()) == [f"About order {number}." for number in range(8)]
    assert len(server.requests) == 8
