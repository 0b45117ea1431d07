"""Where a model's call takes a short cut, it gives what the long way gives."""

import asyncio
import functools
import json
import random

import pytest
from openai.resources.chat import AsyncCompletions
from support.model_server import KEY, ModelServer, Say

from callboard.actors import Agent, Conversation, Model
from callboard.actors._models._price import Listing
from callboard.runtime import live

TEXTS = ["A1", "é", "\ud83d", "two\nlines", '{"role": null}']
SETTINGS = [{}, {"top_p": 0.5}, {"tools": [{"type": "function", "function": {"name": "more"}}]}]


def find(order: str) -> str:
    return f"Found {order}"


def bodies_of_a_chat(server, seed):
    chance = random.Random(seed)
    name = chance.choice(["openai:gpt-4.1", "openai:mistral-large", "openai:deepseek-reasoner"])
    options = {"stream": chance.random() < 0.5, "settings": chance.choice(SETTINGS)}
    tools = [find] * (chance.random() < 0.8)
    desk = Agent("desk", Model(name, base_url=server.base_url("openai"), api_key=KEY, **options), tools=tools)

    async def chat(conversation):
        for _ in range(2):
            calls = [("find", {"order": chance.choice(TEXTS[:2])}) for _ in range(chance.randrange(3))]
            server.answers.extend([*[Say(calls=calls)] * bool(tools and calls), "Done."])
            outcome = (await live(desk, chance.choice(TEXTS), conversation)).result
            conversation = outcome.conversation
            assert outcome.answer == "Done."

    asyncio.run(chat(Conversation(keep="all")))
    return [seen.body for seen in server.requests]


@pytest.mark.parametrize("seed", range(8))
def test_a_wrapper_of_the_sdk_sees_the_messages_and_the_same_request_is_sent(server, monkeypatch, seed):
    original, shown = AsyncCompletions.create, []

    @functools.wraps(original)
    async def traced(self, **arguments):
        shown.append(arguments["messages"])
        return await original(self, **arguments)

    short = bodies_of_a_chat(server, seed)
    monkeypatch.setattr(AsyncCompletions, "create", traced)
    with ModelServer() as another:
        assert json.dumps(bodies_of_a_chat(another, seed)) == json.dumps(short)
    assert shown == [body["messages"] for body in short]


def test_to_remember_unlisted_models_changes_no_price():
    chance, unlisted = random.Random(0), set()
    counts = [{"input_tokens": 9}, {"input_tokens": 1, "cache_read_tokens": 5}, {}]  # the second cannot be
    for _ in range(100):
        asked = chance.choice(["openai", "anthropic", "nobody"]), chance.choice(["gpt-4.1", "claude-haiku-4-5", "own"])
        used = chance.choice(counts)
        assert Listing(*asked, "", {}, unlisted).total(used) == Listing(*asked, "", {}).total(used)
    assert ("openai", "own") in unlisted
