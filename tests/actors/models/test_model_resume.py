import asyncio

import pytest
from support.model_server import KEY, Say

from callboard.actors import Agent, tool
from callboard.runtime import effect, live, replay, simulate


@effect
async def read() -> str:
    return b"caf\xe9".decode(errors="surrogateescape")


async def refund(order: str) -> str:
    return f"Refunded {order}."


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_signature_and_a_lone_surrogate_last_through_an_approval_and_a_resume(server, model, stream, tmp_path):
    def go(**options):
        team = Agent("clerk", model(stream=stream, api_key=KEY), tools=[read, tool(refund, approval=True)])
        return team, asyncio.run(live(team, "Refund", journal=tmp_path / "runs.db", run_id="A", **options))

    server.will(Say(calls=[("read", {})]), Say("Sure.", [("refund", {"order": "A17"})], signature="c2lnbmVk"), "Done.")
    _, waiting = go()
    assert (waiting.status, len(server.requests)) == ("waiting", 2)
    team, done = go(answers={waiting.questions[0].id: True})
    assert (done.result.answer, len(server.requests), done.result.usage.tokens) == ("Done.", 3, 45)
    last = server.requests[2]
    assert (last.results["id_1_0"][:3], last.results["id_2_0"]) == ("caf", "Refunded A17.")
    assert ('signature": "c2lnbmVk"' in last.text, "Let me think." in last.text) == (True, True)
    assert replay(done.transcript, team, "Refund").transcript == done.transcript
    assert not [path for path in tmp_path.iterdir() if KEY.encode() in path.read_bytes()]


def test_a_waiting_run_resumes_on_another_model_and_prompt(server, model, tmp_path):
    def go(name, **options):
        team = Agent("clerk", model(name), instructions=f"You are {name}.", tools=[tool(refund, approval=True)])
        return asyncio.run(live(team, "Refund", journal=tmp_path / "runs.db", run_id="A", **options))

    server.will(Say(calls=[("refund", {"order": "A17"})]))
    assert go("new", answers={go("old").questions[0].id: True}).result.done
    assert [seen.body["model"] for seen in server.requests] == ["old", "new"]


def test_a_simulation_calls_the_model_once_and_then_reuses_its_answers(server, model):
    server.will(Say(calls=[("refund", {"order": "A17"})]), "Done.")
    team = Agent("clerk", model(stream=True), tools=[refund])
    first = simulate(team, "Refund", reuse=[], record_missing=True)
    again = simulate(team, "Refund", reuse=first.transcript)
    assert (first.result.answer, again.result.answer, len(server.requests)) == ("Done.", "Done.", 2)
    assert again.result.usage == first.result.usage
