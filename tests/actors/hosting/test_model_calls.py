"""A hosted call of a model: its turn, its cost, and what stands in for it. The clients are the providers' own."""

import asyncio
import json
from decimal import Decimal

import anthropic
import httpx2
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel
from support.model_server import KEY, ModelServer, Say, Status
from support.properties import seeded
from support.web import NOWHERE, mocked, requests_in

from callboard.actors import (
    Agent,
    Budget,
    BudgetExceeded,
    Call,
    Model,
    ModelError,
    OneOf,
    Price,
    Scripted,
    ScriptExhausted,
    hosted,
    spending,
    tracing,
)
from callboard.patterns import Ensemble
from callboard.runtime import CallboardError, MissingStandIn, explore, live_sync, now, replay, simulate

HTTP = httpx2.AsyncClient(verify=False)  # loading certificates for each client would take most of the time


def asker(protocol, stream=False, url=NOWHERE, model="gpt-4.1", retries=2, **options):
    def client(cls, path=""):
        return cls(base_url=url + path, api_key=KEY, http_client=HTTP, max_retries=retries, timeout=60)

    async def chat(said):
        create = client(openai.AsyncOpenAI, "/v1").chat.completions.create
        if not stream:
            return (await create(model=model, messages=said, max_completion_tokens=100)).choices[0].message.content
        more = {"stream": True, "stream_options": {"include_usage": True}, "max_completion_tokens": 100}
        chunks = await create(model=model, messages=said, **more)
        return "".join([it.delta.content or "" async for chunk in chunks for it in chunk.choices])

    async def responses(said):
        api, arguments = client(openai.AsyncOpenAI, "/v1").responses, {"input": said, "max_output_tokens": 100}
        if not stream:
            return (await api.create(model=model, **arguments)).output_text
        async with api.stream(model=model, **arguments) as events:
            return (await events.get_final_response()).output_text

    async def messages(said):
        api, arguments = client(anthropic.AsyncAnthropic).messages, {"messages": said, "max_tokens": 100}
        if not stream:
            return (await api.create(model=model, **arguments)).content[0].text
        async with api.stream(model=model, **arguments) as events:
            return await events.get_final_text()

    @hosted(**options)
    async def desk(task):
        ask = {"openai": chat, "openai-responses": responses, "anthropic": messages}[protocol]
        return await ask([{"role": "user", "content": task}])

    return desk


def metered(desk, budget=None, times=1):
    async def main():
        with spending(budget) as account:
            answers = [await desk("Hello") for _ in range(times)]
        return answers[-1], account.usage

    return main


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


every_protocol = pytest.mark.parametrize("protocol", ["openai", "openai-responses", "anthropic"])
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@every_protocol
@both_ways
def test_a_call_is_a_turn_and_costs_what_a_models_does(server, protocol, stream):
    server.default = Say("Good day to you.", tokens=(3000, 70), cached=1000)
    name = "claude-haiku-4-5" if protocol == "anthropic" else "gpt-4.1"
    main = metered(asker(protocol, stream, server.url, name))
    run = live_sync(main)
    judge = live_sync(
        Agent("desk", Model(f"{protocol}:{name}", base_url=server.base_url(protocol), api_key=KEY)), "Hello"
    )
    assert run.result == ("Good day to you.", judge.result.usage)
    assert judge.result.usage.usd > 0
    assert run.transcript.turns() == judge.transcript.turns()
    assert not run.transcript.filter("abandon")
    assert KEY.encode() not in run.transcript.to_jsonl() and b"127.0.0.1" not in run.transcript.to_jsonl()
    assert replay(run.transcript, main).transcript.digest == run.transcript.digest


@pytest.mark.parametrize("price", [Price(1, 10), {"mine": Price(1, 10), "other": Price(5, 5)}])
def test_a_price_can_be_given(server, price):
    server.default = Say("Hi", tokens=(1000, 100))
    main = metered(asker("openai", url=server.url, model="mine", price=price), Budget(usd=1))
    assert live_sync(main).result[1].usd == Decimal("0.002")


def test_a_cap_on_dollars_needs_a_price(server):
    desk = asker("openai", url=server.url, model="mine")
    assert live_sync(metered(desk)).result[1].usd is None
    with pytest.raises(CallboardError, match=r"@hosted\(price="):
        live_sync(metered(desk, Budget(usd=1)))
    assert len(server.requests) == 1


def test_a_refusal_is_a_call_that_is_free_and_no_turn(server):
    server.will(Status(429, headers={"retry-after-ms": "1"}), Say("Hi", tokens=(10, 5)))
    run = live_sync(metered(asker("openai", url=server.url, price=Price(1, 1)), Budget(turns=1)))
    usage = run.result[1]
    assert (usage.turns, usage.model_calls, usage.tokens, usage.usd) == (1, 2, 15, Decimal("0.000015"))
    assert [it.reply for it in run.transcript.turns()] == ["Hi"]


@every_protocol
@pytest.mark.parametrize("end", ["drop", "error", "early"])
def test_a_stream_that_breaks_off_is_as_unhosted_and_is_paid_for(server, protocol, end):
    server.default = Say("word " * 40, end=end)
    desk = asker(protocol, True, server.url, price=Price(1, 1))

    async def outcome():
        try:
            return await desk("Hello")
        except Exception as error:
            return type(error).__name__

    async def main():
        with spending() as account:
            return await outcome(), account.usage

    run = live_sync(main)
    assert run.result[0] == asyncio.run(outcome())
    assert (run.result[1].turns, run.result[1].output_tokens, run.result[1].usd > 0) == (0, 50, True)
    assert replay(run.transcript, main).transcript.digest == run.transcript.digest


def test_a_call_that_is_given_up_costs_what_was_reserved(server):
    async def impatient(task):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asker("openai", True, server.url)(task), 0.5)

    server.will("Hi", Say("Well", end="hang"))
    live_sync(metered(asker("openai", True, server.url)))  # so that the SDK's first use is over
    usage = live_sync(metered(impatient)).result[1]
    assert (usage.output_tokens, usage.usd > 0) == (100, True)


def test_a_reply_with_no_count_is_estimated(server):
    server.default = Say("word " * 40, tokens=None)
    usage = live_sync(metered(asker("openai", url=server.url))).result[1]
    assert (usage.output_tokens, usage.usd > 0) == (50, True)


@seeded(20)
@given(
    st.sampled_from(["tokens", "usd", "model_calls", "turns"]),
    st.integers(0, 6),
    st.lists(st.integers(1, 100), min_size=1, max_size=8),
)
def test_parallel_calls_never_pass_a_cap(cap, room, lengths):
    asked, desk = [], asker("openai", retries=0, price=Price(0, 1_000_000))
    limit = room * (100 if cap in ("tokens", "usd") else 1)
    script = Scripted([lambda _, n=n: asked.append(n) or "Hi" for n in lengths], tokens=lengths, latency=1)

    async def main():
        with spending(Budget(**{cap: limit})) as account:
            answers = await asyncio.gather(*(desk("Hello") for _ in lengths), return_exceptions=True)
        return sum(isinstance(it, BudgetExceeded) for it in answers), getattr(account.usage, cap)

    refused, spent = simulate(main, stand_ins={"model": script}).result
    assert spent == (sum(asked) if cap in ("tokens", "usd") else len(asked)) <= limit
    assert len(asked) == len(lengths) - refused >= min(room - 1, len(lengths))


def test_under_a_cap_a_count_of_zero_is_estimated():
    main = metered(asker("openai"), Budget(tokens=1000))
    assert simulate(main, stand_ins={"model": "word " * 40}).result[1].output_tokens == 50


def test_a_call_that_timed_out_costs_its_longest_reply():
    main = metered(asker("openai", price=Price(0, 1_000_000)))
    assert simulate(main, stand_ins={"model": Scripted([TimeoutError, "Hi"])}).result[1].usd == 100


def test_a_crash_in_a_search_uses_up_no_line_of_a_call_that_was_under_way():
    desk = asker("openai")

    async def later():
        await asyncio.sleep(1)
        return await desk("Bye")

    async def main():
        return await asyncio.gather(desk("Hello"), later())

    script = {"model": Scripted(["One.", "Two."], latency=5)}
    assert simulate(main, stand_ins=script, schedule="seed(0); resume(main:model:2#1)").result == ["One.", "Two."]


def test_a_budget_of_seconds_stops_the_next_call():
    script = Scripted(["Hi"], latency=10, cycle=True)
    run = simulate(metered(asker("openai", retries=0), Budget(seconds=25), 9), stand_ins={"model": script}, check=False)
    assert (type(run.error), run.time) == (BudgetExceeded, 30)


def test_members_have_their_own_names_and_scripts():
    desk = asker("openai")
    team = Ensemble([desk, desk], Agent("chair", lambda view: " ".join(it.text for it in view.inputs)))
    scripts = {"desk": Scripted(["One."], usd=0.25), "desk_2": lambda view: f"{view.agent} here."}
    run = simulate(team, "Hello", stand_ins={"model": scripts})
    assert (run.result.answer, run.result.usage.by_agent["desk"].usd) == ("One. desk_2 here.", Decimal("0.25"))
    with pytest.raises(MissingStandIn, match="no entry for desk"):
        simulate(desk, "Hello", stand_ins={"model": {"dsek": "One."}})


@every_protocol
@both_ways
def test_a_script_has_its_errors_and_its_timeouts_retried_on_the_runs_clock(protocol, stream):
    async def main():
        return await asker(protocol, stream, retries=3)("Hello"), now()

    lines = [ModelError("Slow down.", "unavailable", 429, retry_after=20), "Too late.", ConnectionError, "Good day."]
    run = simulate(main, stand_ins={"model": Scripted(lines, latency=[0, 61, 0, 0])})
    assert run.result[0] == "Good day."
    assert 80 < run.result[1] < 85
    assert replay(run.transcript, main).transcript.digest == run.transcript.digest


@pytest.mark.parametrize(
    ("policy", "error"),
    [(Scripted([]), ScriptExhausted), (lambda view: view.missing, AttributeError), (lambda view: None, TypeError)],
)
def test_a_stand_ins_own_mistake_is_not_hidden_by_retries(policy, error):
    run = simulate(asker("openai"), "Hello", stand_ins={"model": policy}, check=False)
    assert (type(run.error), len(requests_in(run, "model"))) == (error, 1)


def test_a_simulation_with_no_stand_in_says_what_to_give():
    with pytest.raises(MissingStandIn, match=r"stand_ins=\{'model'"):
        simulate(asker("openai"), "Hello")


def test_the_view_has_the_conversation_and_the_calls_have_ids_of_their_own():
    @hosted
    async def desk():
        tools = [{"type": "function", "function": {"name": "stock", "parameters": {"type": "object"}}}]
        said = [{"role": role, "content": role.upper()} for role in ("system", "user", "assistant", "user")]
        while True:
            body = {"model": "m", "messages": said, "tools": tools}
            said.append(
                message := (await mocked(None).post("/chat/completions", json=body)).json()["choices"][0]["message"]
            )
            if "tool_calls" not in message:
                return [it["tool_call_id"] for it in said if it["role"] == "tool"]
            said += [{"role": "tool", "tool_call_id": it["id"], "content": "3"} for it in message["tool_calls"]]

    views = []
    script = Scripted(
        [[Call("stock"), Call("stock")], Call("stock", item="pen"), lambda it: views.append(it) or "Done."]
    )
    assert len(set(simulate(desk, stand_ins={"model": script}).result)) == 3
    (view,) = views
    assert (view.agent, view.persona, view.task, view.turn, view.tools[0].name) == (
        "desk",
        "SYSTEM",
        "USER",
        3,
        "stock",
    )
    assert [it.text for it in view.conversation] == ["USER", "ASSISTANT"]
    assert [(it.sender, it.text) for it in view.history[-2:]] == [
        ("desk", 'call stock {"item": "pen"}'),
        ("stock", "3"),
    ]


class Stock(BaseModel):
    count: int


@pytest.mark.parametrize(("output", "value"), [(Stock, Stock(count=3)), (int, 3), (list[str], ["pen", "ink"])])
@pytest.mark.parametrize("mode", ["ToolOutput", "NativeOutput"])
def test_a_typed_value_is_the_frameworks_answer(output, value, mode):
    import pydantic_ai
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("gpt-4.1", provider=OpenAIProvider(NOWHERE, KEY, http_client=HTTP))
    agent = pydantic_ai.Agent(model, output_type=getattr(pydantic_ai, mode)(output))

    @hosted
    async def main():
        return (await agent.run("Count.")).output

    assert simulate(main, stand_ins={"model": Scripted([value])}).result == value


@every_protocol
@both_ways
def test_a_search_shows_the_client_each_fault(protocol, stream):
    seen, desk = set(), asker(protocol, stream, retries=0)

    async def main():
        try:
            seen.add(await desk("Hello"))
        except Exception as error:
            seen.add(getattr(error, "status_code", None) or type(error.__cause__ or error).__name__)

    explore(main, stand_ins={"model": "Hi"}, faults=["error", "timeout", "cut_off"], strategy="exhaustive")
    assert seen == {"Hi", 429, 500, "ConnectError", "ReadTimeout", "RemoteProtocolError"}


@both_ways
@pytest.mark.parametrize("source", ["script", "recording"])
@pytest.mark.parametrize("patience", [30, None])
def test_no_fault_uses_up_an_answer(server, stream, source, patience):
    desk = asker("openai", stream, server.url, retries=0)

    async def insist(task):
        while True:
            try:
                return await asyncio.wait_for(desk(task), patience)
            except (openai.APIError, httpx2.TransportError, TimeoutError):
                tries.append(task)

    async def main():
        assert [await insist("Hello"), await insist("Hello")] == ["One and all.", "Two for you."]

    tries, lines = [], ["One and all.", "Two for you."]
    server.will(*lines)
    answers = {"stand_ins": {"model": Scripted(lines)}} if source == "script" else {"reuse": live_sync(main)}
    assert explore(main, faults=True, runs=60, **answers).failure is None
    assert len(tries) > 10


def test_a_call_is_a_span(server):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    server.will(Status(429, headers={"retry-after-ms": "1"}), Say("Hi", tokens=(10, 5)))
    with tracing("desk", provider=provider, content=True) as observer:
        live_sync(asker("anthropic", url=server.url), "Hello", on_event=observer)
    chats = [it.attributes for it in exporter.get_finished_spans() if it.name == "chat gpt-4.1"]
    assert [(it.get("error.type"), it.get("gen_ai.usage.input_tokens")) for it in chats] == [("429", None), (None, 10)]


def test_a_search_tries_each_reply():
    async def main():
        assert await asker("anthropic")("Hello") != "No."

    assert explore(main, stand_ins={"model": Scripted([OneOf("Yes.", "No.")])}, check=False).failure


def test_a_post_that_only_looks_like_one_is_no_model_call():
    @hosted
    async def main():
        await mocked(None).post("/v1/messages", json={"to": "+15550100", "text": "Hello"})
        await mocked(None).post("/chat/completions", content=json.dumps(["odd"]))

    assert len(requests_in(simulate(main, stand_ins={"http": "ok"}))) == 2
