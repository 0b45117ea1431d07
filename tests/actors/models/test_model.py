import json
import pickle
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated, Literal

import anthropic
import msgspec
import openai
import pytest
from attrs import frozen
from support.model_server import KEY, Raw, Say, Status
from support.models import run

from callboard.actors import (
    Agent,
    Choice,
    Handoff,
    Model,
    Pattern,
    Plan,
    Review,
    Scripted,
    Verdict,
    tool,
    with_policies,
)
from callboard.runtime import MissingStandIn, ReplayError, effect, replay, simulate

streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@frozen
class Asks(Pattern):
    """Asks one member once for each set of options, and gives the last outcome."""

    member: Agent
    asks: tuple

    async def run(self, task, context):
        return [await context.ask(self.member, task, **options) for options in self.asks][-1]


def price(plan: str) -> int:
    """What a plan costs."""
    return {"annual": 90}[plan]


def test_a_name_is_a_policy(server, provider):
    server.will("Ninety.")
    team = with_policies(Agent("clerk", Scripted([]), instructions="Be brief."), {"clerk": f"{provider}:a/b:7b"})
    outcome = run(team, "How much?").result
    assert (outcome.answer, outcome.stop, outcome.usage.model_calls) == ("Ninety.", "done", 1)
    (seen,) = server.requests
    assert (seen.provider, seen.body["model"]) == (provider, "a/b:7b")
    assert seen.text.index("Be brief.") < seen.text.index("How much?")


def test_settings_reach_the_server(server, provider, model):
    settings = {"top_k": 3, "extra_headers": {"x-team": "desk"}, "extra_body": {"own": 1}}
    run(Agent("a", model(temperature=0.2, max_output_tokens=77, settings=settings)))
    (seen,) = server.requests
    limit = {"openai": "max_completion_tokens", "anthropic": "max_tokens"}[provider]
    sent = {name: value for name, value in seen.body.items() if name not in ("model", "messages")}
    assert (sent, seen.headers["x-team"]) == ({"temperature": 0.2, "top_k": 3, "own": 1, limit: 77}, "desk")


def test_an_older_server_can_be_given_max_tokens(server, model):
    run(Agent("a", model(settings={"max_tokens": 9})))
    assert {name: value for name, value in server.requests[0].body.items() if "max" in name} == {"max_tokens": 9}


def test_a_long_reply_from_anthropic_is_streamed_unseen(server):
    done = run(Agent("a", Model("anthropic:big", base_url=server.url, max_output_tokens=64_000)))
    assert (done.result.stop, server.requests[0].body["stream"], done.transcript.filter("chunk")) == ("done", True, [])


def test_a_callers_client_is_used_without_its_own_retries_and_left_open(server, provider):
    sdk = openai.AsyncOpenAI if provider == "openai" else anthropic.AsyncAnthropic
    client = sdk(base_url=server.base_url(provider), api_key=KEY, default_headers={"x-own": "1", "connection": "close"})
    server.will(Status(500, f"Bad day for {KEY}", headers={"connection": "close"}))
    done = run(Agent("a", Model(f"{provider}:small", client=client, retries=0)))
    assert "Bad day for [secret]" in done.result.reason
    assert ([seen.headers["x-own"] for seen in server.requests], client.is_closed()) == (["1"], False)


@pytest.mark.parametrize("expects", [Choice, Review, Plan, Verdict])
def test_a_patterns_types_go_as_strict_schemas(server, model, expects):
    options = () if expects is Review else ("billing", "legal")
    outcome = run(Asks(Agent("a", model()), ({"expects": expects, "options": options},))).result
    assert type(outcome.answer) is expects, outcome.reason
    assert server.requests[0].schema["additionalProperties"] is False
    assert expects is not Choice or server.requests[0].schema["properties"]["name"]["enum"] == list(options)


@dataclass
class Line:
    kind: Literal["part", "labour"]
    cents: Annotated[int, msgspec.Meta(ge=1)]
    note: str | None = None


@pytest.mark.parametrize(
    ("output", "reply", "value"),
    [
        (list[Line], '{"value": [{"kind": "part", "cents": 5, "note": null}]}', [Line("part", 5)]),
        (list[int], "[1, 2]", [1, 2]),
        (bool, '{"value": false}', False),
        (dict[str, int], '{"value": 3}', {"value": 3}),
        (tuple[int, str], '{"value": [1, "a"]}', (1, "a")),
    ],
)
def test_any_output_type_gets_a_schema_that_the_provider_takes(server, model, output, reply, value):
    server.will(reply)
    outcome = run(Agent("a", model(), output=output)).result
    assert (outcome.answer, outcome.reason) == (value, "")


def test_a_reply_that_breaks_the_schema_is_asked_for_again(server, model):
    server.will('{"kind": "part", "cents": 0}', '{"kind": "part", "cents": 2}')
    outcome = run(Agent("a", model(send_schema=False), output=Line)).result
    assert (outcome.answer, outcome.usage.model_calls, server.requests[0].schema) == (Line("part", 2), 2, None)
    assert "cents" in json.dumps(server.requests[1].body["messages"][-1])


@streamed
def test_tools_use_the_providers_calls(server, model, stream):
    server.will(Say("Let me look.", [("price", {"plan": "annual"}), ("price", {"plan": "none"})]), "It is $90.")
    assert run(Agent("clerk", model(stream=stream), tools=[price])).result.answer == "It is $90."
    first, second = server.requests
    assert (first.tools, "What a plan costs." in json.dumps(first.body)) == (["price"], True)
    assert second.results["id_1_0"] == "90"
    assert "KeyError" in second.results["id_1_1"]


def test_a_tool_with_a_name_that_providers_refuse_still_works(server, model):
    server.will(lambda seen: Say(calls=[(seen.tools[0], {"plan": "annual"})]), "Done.")
    run(Agent("a", model(), tools=[tool(price, name="größe")]))
    assert server.requests[1].results == {"id_1_0": "90"}


def test_call_ids_that_a_server_repeats_are_replaced(server):
    call = {"id": "call_0", "function": {"name": "price", "arguments": {"plan": "annual"}}}
    reply = Raw(json.dumps({"choices": [{"message": {"tool_calls": [call]}, "finish_reason": "stop"}]}))
    server.will(reply, reply, "Done.")
    assert run(Agent("a", "openai:small", tools=[price])).result.answer == "Done."
    assert list(server.requests[2].results.values()) == ["90", "90"]


def test_an_old_style_function_call_is_a_call(server):
    message = {"function_call": {"name": "price", "arguments": '{"plan": "annual"}'}}
    server.will(Raw(json.dumps({"choices": [{"message": message, "finish_reason": "function_call"}]})))
    run(Agent("a", "openai:small", tools=[price]))
    assert list(server.requests[1].results.values()) == ["90"]


def test_every_call_gets_one_result_when_a_reply_also_hands_off(server, model):
    server.will(
        Say(calls=[("price", {"plan": "annual"}), ("handoff", {"target": "billing"})]),
        Say(calls=[("handoff", {"target": "shipping", "note": "Late"}), ("handoff", {"target": "billing"})]),
        Say(calls=[("handoff", {"target": "billing", "note": "Again"})]),
    )
    done = run(Asks(Agent("desk", model(), tools=[price]), ({"handoffs": ("billing", "shipping")},) * 3))
    assert done.result.answer == Handoff("billing", "Again", id="id_3_0")
    results = server.requests[2].results
    assert list(results) == ["id_1_0", "id_1_1", "id_2_0", "id_2_1"]
    assert (results["id_1_0"], results["id_2_0"]) == ("90", "Handed off to shipping.")
    assert "one handoff" in results["id_2_1"]


@streamed
def test_empty_arguments_run_and_cut_off_ones_do_not(server, model, stream):
    def today() -> str:
        return "Friday"

    server.will(Say(calls=[("today", ""), ("price", '{"plan": "ann')]))
    done = run(Agent("a", model(stream=stream), tools=[today, price]))
    assert [event.data["ok"] for event in done.transcript.filter("tool")] == [True, False]
    assert server.requests[1].results["id_1_0"] == "Friday"
    assert "JSON" in server.requests[1].results["id_1_1"]


def test_empty_and_false_results_are_successes(server, model):
    def pick(n: int) -> object:
        return [[], 0, False][n]

    server.will(Say(calls=[("pick", {"n": n}) for n in range(3)]))
    run(Agent("a", model(), tools=[pick]))
    assert list(server.requests[1].results.values()) == ["[]", "0", "false"]
    assert '"is_error": true' not in server.requests[1].text


def test_a_lone_surrogate_does_not_break_the_next_request(server, model):
    @effect
    async def read() -> str:
        return b"caf\xe9".decode(errors="surrogateescape")

    server.will(Say(calls=[("read", {})]))
    assert run(Agent("a", model(), tools=[read])).result.done
    assert server.requests[1].results["id_1_0"].startswith("caf")


@streamed
def test_a_signature_goes_back_unchanged(server, provider, model, stream):
    server.will(Say("Looking.", [("price", {"plan": "annual"})], signature="c2lnbmVk"))
    run(Agent("a", model(stream=stream), tools=[price]))
    said = server.requests[1].body["messages"][1]
    if provider == "openai":
        assert said["reasoning_content"] == "Let me think."
        assert said["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "c2lnbmVk"}}
    else:
        assert said["content"] == [
            {"type": "thinking", "thinking": "Let me think.", "signature": "c2lnbmVk"},
            {"type": "text", "text": "Looking."},
            {"type": "tool_use", "id": "id_1_0", "name": "price", "input": {"plan": "annual"}},
        ]


def test_a_conversation_goes_as_turns(server, model):
    agent = Agent("a", model())

    async def chat(task):
        return await agent("And you?", (await agent(task)).conversation)

    server.will("Hi.")
    run(chat)
    assert [message["role"] for message in server.requests[1].body["messages"]] == ["user", "assistant", "user"]


def test_a_recording_grows_in_step_with_the_turns(server):
    def size(turns):
        server.will(*[Say(f"Step {n}. " * 30, [("price", {"plan": "annual"})]) for n in range(turns)])
        return len(run(Agent("a", "openai:small", tools=[price], max_turns=99)).transcript.to_jsonl())

    assert size(24) < 2.1 * size(12)


def test_a_changed_prompt_parts_the_replay(server, model):
    done = run(Agent("a", model(temperature=0)))
    with pytest.raises(ReplayError, match="temperature"):
        replay(done.transcript, Agent("a", model(temperature=1)), "Hello?")


def test_a_replay_needs_no_sdk_key_or_address(server, tmp_path):
    fallback = Model("anthropic:claude-sonnet-4-5", base_url=server.url, api_key=KEY)
    server.will(Status(404), "Hi.")
    done = run(Agent("a", Model("openai:gpt-4o", base_url=server.base_url("openai"), fallback=fallback)))
    done.transcript.write(tmp_path / "run.jsonl")
    code = """
import sys
sys.modules.update(dict.fromkeys(["openai", "anthropic", "genai_prices", "httpx2"]))
from callboard.actors import Agent, Model
from callboard.runtime import replay
team = Agent("a", Model("openai:gpt-4o", fallback="anthropic:claude-sonnet-4-5"))
print(replay(sys.argv[1], team, "Hello?").result.usage.usd)
"""
    shown = subprocess.run([sys.executable, "-c", code, tmp_path / "run.jsonl"], capture_output=True, text=True)
    assert shown.stdout.strip() == str(done.result.usage.usd) == "0.000105", shown.stderr


def test_a_model_can_be_sent_to_another_process_and_shows_no_key():
    copy = pickle.loads(pickle.dumps(Model("openai:small", api_key=KEY, max_in_flight=2)))
    assert (repr(copy), copy.max_in_flight) == ("Model('openai:small')", 2)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gpt-4o", {}, '"openai:NAME"'),
        ("ollama:llama3", {}, "base_url"),
        ("openai:", {}, "not a model's name"),
        ("openai:a", {"base_url": "localhost:8080"}, "http://"),
        ("openai:a", {"price": 3}, "million tokens"),
        ("openai:a", {"price": (-1, 2)}, "zero or more"),
        ("openai:a", {"settings": {"stream": True}}, "Use stream="),
        ("openai:a", {"max_in_flight": 0}, "max_in_flight"),
        ("openai:a", {"temperature": "hot"}, "temperature"),
        ("openai:a", {"timeout": 0}, "timeout"),
        ("openai:a", {"trim": 5}, "trim is a function"),
        ("openai:a", {"client": object()}, "AsyncOpenAI"),
        ("openai:a", {"client": object(), "api_key": KEY}, "its own address and key"),
    ],
)
def test_bad_options_are_refused_with_the_fix(name, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Model(name, **options)


def test_a_simulation_says_what_to_do_about_a_model():
    with pytest.raises(MissingStandIn, match=r"main/a cannot run in a simulation. It asks a real model.*with_policies"):
        simulate(Agent("a", "openai:small"), "Hello?")
