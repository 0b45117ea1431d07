"""Where a hosted request takes a short cut, it gives what the long way gives."""

import random

from attrs import evolve

from callboard.actors._hosting._credentials import in_environment
from callboard.actors._hosting._protocols._requests import prompt_from
from callboard.actors._hosting._views import view_of
from callboard.actors._models._prompt import Message, ToolCall, ToolSpec


def test_the_keys_of_the_environment_are_those_that_it_has_now(monkeypatch):
    chance, others, ours = random.Random(0), in_environment(), {}
    for number in range(100):
        name = chance.choice(["SOME_KEY", "SOME_TOKEN", "SOME_PASSWORD"])
        if ours.pop(name, None) and chance.random() < 0.5:
            monkeypatch.delenv(name)
        else:
            monkeypatch.setenv(name, ours.setdefault(name, f"value {number}"))
        assert in_environment() == {*others, *ours.values()}


def test_a_bare_view_lacks_only_values_and_tools():
    chance = random.Random(0)
    messages = [Message("user", "Hi"), Message("assistant", "Well"), Message("result", "7", call_id="1")]
    messages += [Message("assistant", text, (ToolCall("1", "find", "{}"),)) for text in ("", "Wait")]
    for _ in range(200):
        tools = [ToolSpec(name, "", "{}") for name in chance.sample(["find", "transfer_to_desk"], chance.randrange(3))]
        prompt = prompt_from(["Help"], chance.choices(messages, k=chance.randrange(8)), tools, [], "", "")
        whole = view_of("agent", prompt)
        notes = {
            name: tuple(evolve(it, value=None) for it in getattr(whole, name)) for name in ("history", "conversation")
        }
        assert view_of("agent", prompt, bare=True) == evolve(whole, tools=(), handoffs=(), **notes)
