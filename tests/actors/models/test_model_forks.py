"""Forks of agents. The judges are the model server, and a ledger of what the tools really did."""

import asyncio
import json
from dataclasses import dataclass

import httpx2
import pytest
from support.model_server import KEY, Say, Status
from support.models import Together
from support.web import mocked

from callboard.actors import Agent, Budget, Call, External, Price, Scripted, hosted, tool
from callboard.patterns import Pipeline
from callboard.runtime import (
    MissingStandIn,
    ReplayError,
    StandIn,
    current_effect,
    effect,
    fork,
    live_sync,
    replay,
    simulate,
)
from callboard.runtime._core import turn_names


@effect
async def look_up(order: str) -> str:
    current_effect().deps.append("look_up")
    return f"{order} cost 40."


@effect(repeatable=False)
async def refund(order: str, cents: int) -> str:
    current_effect().deps.append(cents)
    return f"Refunded {cents}."


LOOK = Say(calls=[("look_up", {"order": "A17"})])


def pay(cents):
    return Say(calls=[("refund", {"order": "A17", "cents": cents})])


def clerk(model, name="clerk", **options):
    return Agent(name, model, **{"tools": [look_up, refund], **options})


@pytest.fixture
def original(server, model):
    server.will(LOOK, pay(400), "Paid 400.")
    run = live_sync(clerk(model(price=Price(1, 1))), "Refund A17", deps=[])
    server.requests.clear()
    return run


def forked(recording, team, task="Refund A17", **options):
    """The fork, which must replay, and what its tools really did."""
    run = asyncio.run(fork(recording, team, task, deps=(ledger := []), **options))
    assert replay(run.transcript, team, task, check=False).transcript == run.transcript
    return run, ledger


def replies(run):
    return [turn.reply for turn in run.transcript.turns()]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_turn_is_taken_again_under_another_prompt_and_model(server, model, original, stream):
    server.will(pay(40), "Paid 40.")
    team = clerk(model("large", stream=stream, price=Price(1000, 1000)), instructions="Pay only what it cost.")
    run, ledger = forked(original, team, at="clerk:2", stand_ins={refund: "Pretended."})
    assert (run.result.answer, ledger, replies(run)[0]) == ("Paid 40.", [], replies(original)[0])
    assert [(it.model, "only what" in it.text, "cost 40" in it.text) for it in server.requests] == [
        ("large", True, True)
    ] * 2


def test_every_event_is_a_point_and_nothing_before_it_is_paid_for(server, model, original):
    began = [it.seq for it in original.transcript.filter("effect") if it.data["name"] == "model_call"]
    for at in range(len(original.transcript) + 1):
        later = sum(seq >= at for seq in began)
        server.requests.clear()
        server.will(*[LOOK, pay(400), "Paid 400."][3 - later :])
        run, ledger = forked(original, clerk(model(price=Price(1, 1))), at=at)
        assert (len(server.requests), ledger, replies(run)) == (later, [], replies(original))


def test_an_agent_cannot_go_on_past_an_act_that_is_not_allowed(server, model, original):
    server.will(pay(40))
    with pytest.raises(MissingStandIn, match="cents: 400 != 40"):
        forked(original, clerk(model()), at="clerk:2")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("name", "task", "words"),
    [("clerk", "Refund B2", "something else.*B2"), ("teller", "Refund A17", "renamed or moved")],
)
def test_code_that_would_pay_again_for_an_earlier_turn_is_refused(server, model, original, name, task, words):
    with pytest.raises(ReplayError, match=rf"before the fork's point.*{words}.*fork at \d"):
        forked(original, clerk(model(), name), task, at="clerk:3")
    assert server.requests == []


def test_a_model_call_that_is_only_inserted_is_made(server, model, original):
    async def main(task):
        await Agent("screen", model())("Is this abusive?")
        return await clerk(model())(task)

    server.will("No.", "Sorry.")
    assert (forked(original, main, at="clerk:3")[0].result.answer, len(server.requests)) == ("Sorry.", 2)


def test_a_turn_that_failed_is_taken_again_with_all_its_attempts(server, model):
    server.will(LOOK, Status(500), Status(401))
    failed = live_sync(team := clerk(model()), "Refund A17", deps=[])
    server.will("It cost 40.")
    run, _ = forked(failed, team, at="clerk:2")
    assert (run.result.answer, len(server.requests), run.transcript.filter("retry")) == ("It cost 40.", 4, [])


def test_the_turns_before_the_point_count_against_a_budget(server, model, original):
    run, _ = forked(original, clerk(model(), budget=Budget(model_calls=2)), at="clerk:3")
    assert (run.result.stop, server.requests) == ("budget", [])


def test_a_stand_in_that_is_meant_for_an_agents_model_is_refused(server, model, original):
    for name in "model", "clerk":
        with pytest.raises(ValueError, match="cannot answer for an agent's model"):
            forked(original, clerk(model()), at=1, stand_ins={name: Scripted(["Done."])})
    assert server.requests == []


def test_a_call_that_was_under_way_beside_the_turn_stands(server, model):
    team = Together(members=(Agent("first", model()), Agent("second", model()), Agent("third", model())))
    original = live_sync(team, "Vote")
    order = [it.actor.split("/")[-1] for it in original.transcript.filter("effect") if it.data["name"] == "model_call"]
    server.requests.clear()
    second = [it.seq for it in original.transcript.filter("effect") if it.data["name"] == "model_call"][1]
    forked(original, team, "Vote", at=second)
    assert len(server.requests) == 2
    ended = {it.data["agent"]: it.seq for it in original.transcript.filter("turn")}
    began = [it.seq for it in original.transcript.filter("effect") if it.data["name"] == "model_call"]
    for name in order:
        server.requests.clear()
        forked(original, team, "Vote", at=name)
        assert len(server.requests) == 1 + sum(seq > ended[name] for seq in began)


@pytest.mark.parametrize("where", ["name", "turn", "effect", "result"])
def test_a_turns_answer_is_put_in_by_hand(server, model, original, where):
    events = [it for it in original.transcript.filter(where) if ":model_call:" in it.data.get("id", ":model_call:")]
    server.will("Paid 40.")
    team, at = clerk(model()), events[1].seq if events else "clerk:2"
    run, ledger = forked(original, team, at=at, answer=Call("refund", order="A17", cents=40), allow=[refund])
    assert (run.result.answer, run.result.usage.model_calls, ledger) == ("Paid 40.", 2, [40])
    assert (len(server.requests), server.requests[0].refused) == (1, "")

    again, ledger = forked(run, team, at="clerk:3", answer="Sorry.")  # the first answer by hand stands
    assert (replies(again), ledger, len(server.requests)) == ([*replies(run)[:2], "Sorry."], [], 1)


def test_a_tools_result_is_put_in_by_hand(server, model, original):
    server.will("Nothing to refund.")
    forked(original, clerk(model()), at=original.transcript.filter("tool")[0].seq, answer="A17 was free.")
    assert list(server.requests[0].results.values()) == ["A17 was free."]


def test_an_approval_is_answered_otherwise(server, model):
    server.will(pay(400), "Paid.")
    team = clerk(model(), tools=[tool(refund, approval=True)])
    original = live_sync(team, "Refund A17", deps=[], on_question=lambda _: True)
    [at] = [it.seq for it in original.transcript.filter("effect") if it.data["name"] == "question"]
    _, ledger = forked(original, team, at=at, answer={"arguments": {"order": "A17", "cents": 4}}, allow=[refund])
    assert ledger == [4]


def test_an_external_that_acts_needs_to_be_allowed():
    asked = []
    original = live_sync(Agent("other", External(lambda prompt: "Done.", repeatable=False)), "Refund A17")
    team = Agent("other", External(lambda prompt: asked.append(prompt) or "Again.", repeatable=False), role="New")
    with pytest.raises(MissingStandIn, match=r"allow=\['external'\]"):
        forked(original, team, at="other")
    assert asked == []
    assert forked(original, team, at="other", allow=["external"])[0].result.answer == "Again."


@dataclass
class Price40:
    cents: int


@pytest.mark.parametrize("answer", [Price40(4), '{"cents": 4}', lambda view: Price40(4)])
def test_an_answer_by_hand_replaces_one_line_of_a_script(answer):
    guess = Agent("guess", Scripted([Price40(1), Price40(2), Price40(3)], latency=3600), output=Price40)

    async def main(task):
        return [(await guess(task)).answer.cents for _ in range(3)]

    assert forked(simulate(main, "Refund A17"), main, at="guess:2", answer=answer)[0].result == [1, 4, 3]


def test_a_script_that_changes_an_earlier_turn_gets_a_warning():
    def team(first):
        return Pipeline([Agent("writer", Scripted([first])), Agent("editor", Scripted(["Fine."]))])

    original = simulate(team("One."), "Refund A17")
    assert forked(original, team("One."), at="editor")[0].transcript == original.transcript
    with pytest.warns(UserWarning, match="the turn writer:1 is not as it was"):
        forked(original, team("Two."), at="editor")


def test_a_plain_tool_is_stood_in_for_as_it_was_and_anew_only_after_the_point():
    ran = []

    def stock(item: str) -> str:
        ran.append(item)
        return "real"

    def results(run):
        return [it.data["result"] for it in run.transcript.filter("tool")]

    team = Agent("clerk", Scripted([Call("stock", item="a"), Call("stock", item="b"), "Done."]), tools=[stock])
    pretended = simulate(team, "Refund A17", stand_ins={stock: "old"})
    assert (forked(pretended, team, at="clerk:2")[0].transcript, ran) == (pretended.transcript, [])
    assert results(forked(pretended, team, at="clerk:2", stand_ins={stock: "new"})[0]) == ["old", "new"]
    assert results(forked(pretended, team, at="clerk:2", allow=[stock])[0]) == ["old", "real"]
    assert results(forked(simulate(team, "Refund A17"), team, at="clerk:2", stand_ins={stock: "new"})[0]) == [
        "real",
        "new",
    ]


def test_a_tool_that_wraps_an_effect_of_its_own_name_still_runs():
    async def wrapper(order: str) -> str:
        return (await look_up(order)).upper()

    team = Agent("clerk", Scripted([Call("look_up", order="A17"), "Done."]), tools=[tool(wrapper, name="look_up")])
    original = simulate(team, "Refund A17", reuse=[], record_missing=True, deps=[])
    for at in "clerk:1", "clerk:2":
        assert forked(original, team, at=at)[0].transcript == original.transcript


def test_turns_are_named_by_as_much_of_their_paths_as_tells_them_apart():
    def desk(name):
        return Pipeline([Agent("agent", Scripted([name] * 2))], name=name)

    async def main(task):
        teams = [desk("chat"), desk("email"), desk("chat"), Agent("a/b:3", Scripted(["odd"]))]
        return [(await team(task)).answer for team in teams]

    original = simulate(main, "Refund A17")
    names = list(turn_names(original.transcript.events).values())
    assert names == ["chat/agent:1", "email/agent:1", "chat/agent:2", "b:3:1"]
    for index, name in enumerate(names):
        assert forked(original, main, at=name, answer="mine")[0].result.index("mine") == index
    mistakes = {
        "agent:1": "Several.*chat/agent:1, email/agent:1",
        "chat/agent": "took 2 turns",
        "chat/agent:3": "took 2",
    }
    for name, words in (
        mistakes | {"emial/agent:1": "No agent.*as in email/agent:1", "chat/agent:0": "took 2"}
    ).items():
        with pytest.raises(ValueError, match=words):
            forked(original, main, at=name)


def test_an_answer_by_hand_for_one_voter_leaves_the_others_as_they_were():
    @effect(model_call=True)
    async def vote(name: str) -> str:
        return "anew"

    team = Together(members=tuple(Agent(name, lambda view: vote(view.agent)) for name in "abc"))
    original = simulate(team, "Refund A17", stand_ins={vote: StandIn("old", latency=1)})
    assert sorted(replies(forked(original, team, at="a", answer="mine")[0])) == ["mine", "old", "old"]


def test_a_hosted_request_that_a_recording_lacks_is_really_made_under_record_missing():
    @hosted
    async def main(path):
        async with mocked(lambda request: httpx2.Response(200, text=request.url.path)) as client:
            return (await client.get(path)).text

    assert simulate(main, "/b", reuse=live_sync(main, "/a"), record_missing=True).result.endswith("/b")


def test_overlapping_hosted_calls_are_told_apart():
    @hosted
    async def main(task):
        async def ask(text):
            body = {"model": "small", "messages": [{"role": "user", "content": text}]}
            return (await client.post("/chat/completions", json=body)).json()["choices"][0]["message"]["content"]

        async with mocked(lambda request: 1 / 0) as client:
            return await asyncio.gather(*map(ask, "231"))

    async def echo(view):
        await asyncio.sleep(int(view.task))
        return view.task

    original = simulate(main, "Refund A17", stand_ins={"model": echo})
    results = [forked(original, main, at=f"main:{n}", answer="x", stand_ins={"model": echo})[0].result for n in "123"]
    assert list(map("".join, results)) == ["23x", "x31", "2x1"]


def test_a_hosted_function_is_forked_at_a_turn(server):
    posted = []

    def desk(instructions):
        @hosted(price=Price(1, 1))
        async def main(task):
            async def ask(text):
                messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
                url, key = f"{server.base_url('openai')}/chat/completions", {"authorization": f"Bearer {KEY}"}
                response = await client.post(url, json={"model": "small", "messages": messages}, headers=key)
                return response.json()["choices"][0]["message"]["content"]

            async with httpx2.AsyncClient() as client, mocked(shop) as till:
                cents = await ask(await ask(task))
                await till.post("/refunds", json={"cents": cents})
                return await ask(f"Sum up {cents}")

        return main

    def shop(request):
        posted.append(json.loads(request.content)["cents"])
        return httpx2.Response(200, json={})

    server.will("A17", "400", "Paid.", "400", "Paid again.", "40", "Paid 4.")
    original = live_sync(desk("Be brief."), "Refund A17")
    assert (forked(original, desk("Be kind."), at="main:2")[0].result, len(server.requests)) == ("Paid again.", 5)
    with pytest.raises(MissingStandIn, match=r"allow=\['http'\]"):
        forked(original, desk("Be kind."), at="main:2")
    assert forked(original, desk("Be kind."), at="main:2", answer="4", allow=["http"])[0].result == "Paid 4."
    assert posted == ["400", "4"]
