"""Chats and guardrails through each protocol, at a server that enforces the providers' rules."""

import asyncio
import json

import pytest
from support.model_server import KEY, Say, Status

from callboard.actors import Agent, Conversation, Guardrail, Model
from callboard.runtime import decode, encode, live, replay

MODELS = [
    "openai:gpt-4.1", "openai:mistral-large", "openai:deepseek-reasoner", "openai-responses:gpt-6.1-sol",
    "anthropic:claude-sonnet-5-5", "google:gemini-3.8-flash",
]  # fmt: skip


def find(order: str) -> str:
    return f"RAW {order}"


def model_at(server, name, **options):
    return Model(name, base_url=server.base_url(name.partition(":")[0]), api_key=KEY, retries=0, **options)


@pytest.mark.parametrize("name", MODELS)
def test_every_request_holds_the_earlier_results_also_after_a_failure_and_a_bound(server, name):
    desk = Agent("desk", model_at(server, name), tools=[find])
    for order, then in (("A1", "Found."), ("A2", Status(500)), ("A3", "Found."), ("A4", "Found.")):
        server.answers.extend([Say(calls=[("find", {"order": order})], reasoning=3), then])

    async def chat(conversation):
        for _ in range(4):
            run = await live(desk, "Look", conversation)
            assert replay(run.transcript, desk, "Look", conversation).result == run.result
            conversation = decode(json.loads(json.dumps(encode(run.result.conversation))), Conversation)

    asyncio.run(chat(Conversation(keep="all", max_tasks=2)))
    assert [seen.refused for seen in server.requests if seen.refused] == []
    held = ["".join(text[-1] for text in seen.results.values()) for seen in server.requests]
    assert held == ["", "1", "1", "12", "12", "123", "23", "234"]
    assert server.requests[4].text.count("RAW A2") == 1


@pytest.mark.parametrize("name", MODELS)
def test_a_blank_message_does_not_spoil_the_rest_of_a_chat(server, name):
    async def chat(desk, conversation):
        for task in ("Hi", "  ", "Help"):
            conversation = (outcome := await desk(task, conversation)).conversation
        return outcome

    assert asyncio.run(live(chat, Agent("desk", model_at(server, name)), Conversation())).result.done


def chunks(run):
    return "".join(event.data["value"] for event in run.transcript.filter("chunk"))


@pytest.mark.parametrize(
    ("on", "shown"), [("task", "By the helper.By the lead."), ("result", "By the lead."), ("answer", "")]
)
def test_text_that_a_check_has_yet_to_pass_is_not_streamed(server, model, on, shown):
    helper = Agent("helper", model(stream=True))
    lead = Agent("lead", model(stream=True), tools=[helper], guardrails=[Guardrail(lambda note: None, on)])
    server.answers.extend([Say(calls=[("helper", {"task": "Go"})]), "By the helper.", "By the lead."])
    run = asyncio.run(live(lead, "Go"))
    assert (run.result.answer, chunks(run)) == ("By the lead.", shown)


def test_a_summary_is_not_streamed_and_is_not_the_assistants_words(server, model):
    desk, scribe = Agent("desk", model(stream=True)), Agent("scribe", model(stream=True))
    server.answers.extend(["One.", "Two.", "They said one.", "Three."])

    async def chat():
        conversation = Conversation(max_tasks=1)
        for task in ("a", "b", "c"):
            conversation = (await desk(task, conversation, summariser=scribe)).conversation

    assert chunks(asyncio.run(live(chat))) == "One.Two.Three."
    first = server.requests[-1].body["messages"][0]
    assert first["role"] == "user" and "They said one." in json.dumps(first)
