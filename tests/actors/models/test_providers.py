"""Today's models through each protocol, whole and streamed, at a server that enforces their rules."""

import asyncio
import gc
import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import pytest
from support.documents import pdf
from support.model_server import DROP, KEY, ModelServer, Raw, Say, Status
from support.models import run
from support.pictures import png

from callboard.actors import Agent, Attachment, Budget, Citation, Model, tool
from callboard.actors._models._providers import PROVIDERS
from callboard.patterns import CritiqueRevise
from callboard.runtime import Secret, live, replay

CURRENT = {
    "openai": "gpt-4.1",
    "openai-responses": "gpt-6.1-sol",
    "anthropic": "claude-sonnet-5-5",
    "google": "gemini-3.8-flash",
}
EVENTS = "text/event-stream"
PHOTO, PAPER = Attachment(png(), name="receipt.png"), Attachment(pdf("Total: 12"), name="bill.pdf")


@pytest.fixture(params=CURRENT)
def provider(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def current(request, model, provider):
    return lambda **options: model(CURRENT[provider], **{"api_key": KEY, "stream": request.param, **options})


@pytest.fixture
def checked(server):
    """Runs and replays a team, none of whose requests may be refused."""

    def checked(team, task="Hello?"):
        done = run(team, task)
        assert [seen.refused for seen in server.requests if seen.refused] == []
        assert_nothing_leaked(done)
        return done

    return checked


def assert_nothing_leaked(done):
    assert (
        re.findall(rf"{KEY}|127\.0\.0\.1|pyd_ai_|\d{{4}}-\d\d-\d\dT|timestamp", done.transcript.to_jsonl().decode())
        == []
    )


def price(plan: str) -> int:
    """What a plan costs."""
    return {"annual": 90}[plan]


def asks_price(signature, plan="annual"):
    return Say("Let me look.", [("price", {"plan": plan})], signature=signature)


@dataclass
class Ticket:
    topic: str
    urgent: bool = False


def test_a_tool_loop(server, current, checked):
    two = Say(calls=[("price", {"plan": "annual"}), ("price", {"plan": "none"})], signature="c2lnbjE=")
    server.will(two, asks_price("c2lnbjI="), "It is $90.")
    outcome = checked(Agent("clerk", current(), instructions="Be brief.", tools=[price])).result
    assert (outcome.answer, outcome.usage.tokens) == ("It is $90.", 45)
    last = server.requests[2]
    assert ["KeyError" if "KeyError" in it else "90" in it for it in last.results.values()] == [True, "KeyError", True]
    assert ("Be brief." in last.text, "c2lnbjE=" in last.text, "c2lnbjI=" in last.text) == (True, True, True)


@pytest.mark.parametrize(("output", "value"), [(Ticket, Ticket("example", True)), (list[int], [1])])
def test_a_typed_reply(server, current, checked, output, value):
    assert checked(Agent("sorter", current(), output=output, tools=[price])).result.answer == value


def test_a_second_round_of_critique_after_a_tool_call(server, current, checked):
    review = {"approved": False, "feedback": "Name the plan.", "score": None}
    server.will(asks_price("c2lnbjE="), "$90.", json.dumps(review), asks_price("c2lnbjI="), "Annual: $90.")
    team = CritiqueRevise(Agent("writer", current(), tools=[price]), Agent("critic", current()))
    outcome = checked(team).result
    assert (outcome.answer, outcome.stop, len(server.requests)) == ("Annual: $90.", "done", 6)
    assert "c2lnbjI=" in server.requests[4].text  # what is still good goes back


def test_a_trim(server, current, checked):
    def page(n: int) -> str:
        return f"Page {n}. " + "word " * 400

    server.will(*(Say(calls=[("page", {"n": n})], signature=f"c2ln{n}mVk") for n in range(4)), "Read.")
    reader = Agent("reader", current(max_context_tokens=1500, trim=lambda notes: notes[1:]), tools=[page])
    assert checked(reader).result.answer == "Read."
    assert re.findall(r"Page \d", server.requests[4].text) == ["Page 2", "Page 3"]


def test_an_image_and_a_pdf_go_with_the_task_and_with_a_result(server, current, checked):
    chart = Attachment(png(3), name="chart.png")

    def draw() -> Attachment:
        return chart

    server.will(Say(calls=[("draw", {}), ("price", {"plan": "annual"})]), "Twelve.")
    assert checked(Agent("a", current(), tools=[draw, price]), ["Total?", PHOTO, PAPER]).result.answer == "Twelve."
    assert server.requests[1].attachments == [(it.media_type, it.data) for it in (PHOTO, PAPER, chart)]


def test_a_resume(server, current, tmp_path):
    def go(**options):
        team = Agent("clerk", current(), tools=[tool(refund, approval=True)])
        return team, asyncio.run(live(team, ["Refund", PHOTO], journal=tmp_path / "runs.db", run_id="A", **options))

    async def refund(order: str) -> str:
        return "Refunded."

    server.will(Say("Sure.", [("refund", {"order": "A17"})], signature="c2lnbmVk"), "Done.")
    team, done = go(answers={go()[1].questions[0].id: True})
    assert (done.result.answer, [seen.refused for seen in server.requests]) == ("Done.", ["", ""])
    assert ("c2lnbmVk" in server.requests[1].text, len(server.requests[1].attachments)) == (True, 1)
    assert replay(done.transcript, team, ["Refund", PHOTO]).transcript.to_jsonl() == done.transcript.to_jsonl()
    assert_nothing_leaked(done)


@pytest.mark.parametrize(
    "change",
    [
        {"instructions": "Be kind."},
        {"name": "anthropic:claude-opus-5-5"},
        {"name": "anthropic:claude-haiku-4-5"},
        {"native_tools": [{"kind": "web_search", "max_uses": 3}]},
        {"settings": {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_thinking_that_was_lent_to_changed_code_is_not_sent_back(server, tmp_path, change):
    async def refund(order: str) -> str:
        return "Refunded."

    def go(answers=None, instructions="Be brief.", name="anthropic:claude-sonnet-5-5", **options):
        model = Model(name, **{"native_tools": ["web_search"], **options})
        team = Agent("a", model, instructions=instructions, tools=[tool(refund, approval=True)])
        return asyncio.run(live(team, "Refund", journal=tmp_path / "runs.db", run_id="A", answers=answers))

    server.will(Say(calls=[("refund", {"order": "A17"})], signature="c2lnbmVk"), "Done.")
    assert go({go().questions[0].id: True}, **change).result.answer == "Done."
    assert (len(server.requests), "c2lnbmVk" in server.requests[1].text) == (2, False)


def test_a_stream_gives_its_chunks(server, model, provider):
    server.will(Say(["One ", "two"]))
    chunks = run(Agent("a", model(CURRENT[provider], stream=True))).transcript.filter("chunk")
    assert [event.data["value"] for event in chunks] == ["One ", "two"]


def test_passing_faults_are_retried_in_the_kernel_alone(server, current):
    faults = [Status(429), Status(503), DROP, Raw("<html>Log in</html>", "text/html"), Raw("{}"), Raw("[]"), Say("")]
    faults += [Say("Half an ans", end=end) for end in ("early", "drop", "error") if current().stream]
    server.will(*faults, "Whole.")
    done = run(Agent("a", current(retries=len(faults))))
    assert (done.result.answer, done.result.reason) == ("Whole.", "")
    assert len(server.requests) == len(done.transcript.filter("retry")) + 1 == len(faults) + 1
    assert_nothing_leaked(done)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Status(401, f"Wrong key {KEY}"), r"401: Wrong key \[secret\]. Check the key"),
        (Status(404), "Check the model's name"),
        (Status(503, "Gone for good", headers={"x-should-retry": "false"}), "503: Gone for good"),
        (Status(307, headers={"location": "/elsewhere"}), "Redirects are not followed"),
        (Say(refusal="I will not."), "refused|filter"),
        (Say(finish="length", tokens=(10, 4096), reasoning=4096), "reasoning used up all 4096 of max_output_tokens"),
    ],
)
def test_lasting_faults_are_paid_for_once_and_name_their_cause(server, current, answer, reason):
    server.default = answer
    outcome = run(Agent("a", current())).result
    assert (outcome.stop, len(server.requests), bool(re.search(reason, outcome.reason))) == ("failed", 1, True)


def test_a_call_that_timed_out_counts_as_a_whole_reply(server, current):
    server.default = Say(end="hang")
    model = current(timeout=0.1, price=(0, 10), max_output_tokens=4000)
    outcome = run(Agent("a", model, budget=Budget(usd="0.05"))).result
    assert (outcome.stop, float(outcome.usage.usd)) == ("budget", 0.04)


def test_a_stream_that_breaks_counts_what_was_reported_or_written(server):
    thought = json.dumps({"choices": [{"delta": {"reasoning_content": "hmm " * 1000}}]})
    server.will(Say("Half", tokens=(50_000, 5), cached=10_000, end="drop"), Raw(f"data: {thought}\n\n", EVENTS))
    first, second = (run(Agent("a", Model(f"{it}:small", stream=True, retries=0))) for it in ("anthropic", "openai"))
    assert (first.result.usage.input_tokens, first.result.usage.cached_tokens) == (50_000, 10_000)
    assert second.result.usage.output_tokens == 1000


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_response_that_failed_names_its_cause_and_counts(server, stream):
    failed = {"id": "r", "created_at": 0, "model": "m", "output": [], "status": "failed", "object": "response"}
    failed |= {"error": {"code": "insufficient_quota", "message": "Pay up"}}
    failed |= {"usage": {"input_tokens": 5000, "output_tokens": 4000}}
    event = json.dumps({"type": "response.failed", "response": failed, "sequence_number": 0})
    server.will(Raw(f"data: {event}\n\n", EVENTS) if stream else Raw(json.dumps(failed)))
    outcome = run(Agent("a", Model("openai-responses:small", stream=stream))).result
    assert ("Pay up" in outcome.reason, outcome.usage.model_calls, outcome.usage.tokens) == (True, 1, 9000)


def test_a_count_of_zero_does_not_switch_a_cap_off(server, current):
    server.default = Say("word " * 80, tokens=(0, 0))
    assert run(Agent("a", current(), budget=Budget(tokens=9999))).result.usage.output_tokens == 100


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("openai-responses:any", {"max_output_tokens": 50_000}),
        ("google:any", {"generationConfig": {"maxOutputTokens": 50_000}}),
        ("google:any", {"generationConfig": {"candidateCount": 8}}),
    ],
)
def test_a_longer_reply_that_settings_allow_is_reserved(server, name, settings):
    outcome = run(Agent("a", Model(name, settings=settings), budget=Budget(tokens=9000))).result
    assert (outcome.stop, server.requests) == ("budget", [])


@pytest.mark.parametrize("token", ["tok-0123456789", Secret("tok-0123456789")], ids=["text", "secret"])
@pytest.mark.parametrize("place", ["settings", "native_tools"])
def test_a_token_for_a_providers_tool_is_sent_and_not_recorded(server, token, place):
    remote = {"url": "https://example.com/mcp", "authorization_token": token}
    given = {"settings": {"mcp_servers": [remote]}, "native_tools": [{"kind": "mcp_server", "id": "shop", **remote}]}
    server.will(Status(401, "Bad token tok-0123456789"))
    done = run(Agent("a", Model("anthropic:small", **{place: given[place]})))
    assert server.requests[0].body["mcp_servers"][0]["authorization_token"] == "tok-0123456789"
    assert (b"tok-0123" in done.transcript.to_jsonl(), "Bad token [secret]" in done.result.reason) == (False, True)


def test_a_secret_among_geminis_settings_is_sent_and_not_recorded(server):
    settings = {"generationConfig": {"stopSequences": [Secret("tok-0123456789")]}}
    done = run(Agent("a", Model("google:small", settings=settings)))
    assert server.requests[0].body["generationConfig"]["stopSequences"] == ["tok-0123456789"]
    assert (done.result.stop, b"tok-0123" in done.transcript.to_jsonl()) == ("done", False)


def test_what_was_said_before_a_pause_is_kept_if_the_turn_is_stopped(server):
    server.will(Say("So far.", finish="pause_turn"))
    scout = Model("anthropic:small", native_tools=["web_search"])
    outcome = run(Agent("a", scout, budget=Budget(model_calls=1))).result
    assert (outcome.stop, outcome.answer) == ("budget", "So far.")


def test_pydantic_ais_own_fakes_are_models_and_its_fallback_is_refused():
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.test import TestModel

    fake = TestModel(custom_output_text="Hi.")
    assert [run(Agent("a", Model(fake, stream=stream))).result.answer for stream in (False, True)] == ["Hi."] * 2
    with pytest.raises(TypeError, match="fallback=b"):
        Model(FallbackModel(fake, fake))


def test_effort_reaches_a_model_that_is_not_known_to_reason(server):
    run(Agent("a", Model("vllm:our-own", base_url=server.base_url("openai"), effort="low")))
    assert server.requests[0].effort == {"reasoning_effort": "low"}
    cramped = Model("anthropic:claude-haiku-4-5", effort="low", max_output_tokens=1000)
    assert "only if max_output_tokens is above 1024" in run(Agent("a", cramped)).result.reason


def test_a_cut_off_reply_is_asked_for_again(server, current, checked):
    server.will(Say("The total is 1", finish="length"), "12.")
    assert checked(Agent("a", current())).result.answer == "12."


def test_silence_after_a_result_is_pointed_out(server, current, checked):
    server.will(asks_price("c2lnbmVk"))
    server.default = lambda seen: "It is $90." if "Your reply was empty" in seen.text else Say("")
    assert (checked(Agent("a", current(), tools=[price])).result.answer, len(server.requests)) == ("It is $90.", 3)


def test_a_server_that_does_not_count_is_estimated(server, current):
    server.will(Say("word " * 80, tokens=None))
    assert run(Agent("a", current())).result.usage.output_tokens == 100


@pytest.mark.parametrize("attachment", [PHOTO, PAPER], ids=str)
def test_a_model_that_cannot_take_a_file_says_so(server, model, attachment):
    outcome = run(Agent("a", model("blind")), ["Total?", attachment]).result
    assert (f"it cannot take {attachment}" in outcome.reason, outcome.usage.model_calls) == (True, 1), outcome.reason


@pytest.mark.parametrize(
    "error",
    [
        Status(400, "Invalid schema for function 'image': 'x' is not valid"),
        Status(400, "Invalid parameter of 'resize_image' or 'read_file'"),
        Status(404, "The model `llama-3.2-vision` does not exist"),
    ],
)
def test_another_fault_is_not_blamed_on_a_file(server, error):
    server.will(error)
    assert "small: the server answered" in run(Agent("a", "openai:small"), ["Total?", PHOTO]).result.reason


def test_runs_in_one_loop_share_a_connection(server, current):
    async def main():
        stops = []
        for _ in range(3):
            stops.append((await live(Agent("a", current()), "Hello?")).result.stop)
            gc.collect(1)  # an SDK's client must not close the pool when it goes
        return stops

    assert (asyncio.run(main()), server.connections) == (["done"] * 3, 1)


def test_the_environments_key_goes_to_no_base_url(monkeypatch, provider):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, KEY)
    with ModelServer() as local:
        assert run(Agent("a", Model(f"{provider}:small", base_url=local.base_url(provider)))).result.done
    assert KEY not in str(local.requests[0].headers)


@pytest.mark.parametrize("provider", ["openai-responses", "anthropic", "google"])
def test_a_search_gives_citations(server, current, checked):
    server.will(Say("It opens at nine.", citations=[("https://example.com/hours", "Hours", "It opens at nine.")]))
    outcome = checked(Agent("a", current(native_tools=["web_search"]))).result
    assert [(it.url, it.title) for it in outcome.citations] == [("https://example.com/hours", "Hours")]
    assert (outcome.answer, len(server.requests[0].native_tools)) == ("It opens at nine.", 1)


@pytest.mark.parametrize("provider", ["anthropic"])
@pytest.mark.parametrize(
    "options",
    [
        {"native_tools": [{"kind": "web_search", "max_uses": 2}]},
        {"settings": {"tools": [{"type": "web_search_20250305", "name": "web_search", "max_uses": 2}]}},
    ],
    ids=["option", "setting"],
)
def test_a_paused_turn_goes_on(server, current, checked, options):
    source = ("https://example.com/plans", "Plans", "annual")
    first = Say("Searching. ", finish="pause_turn", signature="c2lnbjE=", citations=[source])
    server.will(first, Say("Still. ", finish="pause_turn"), asks_price("c2lnbjI="), "It is $90.")
    outcome = checked(Agent("a", current(**options), tools=[price])).result
    assert (outcome.answer, outcome.usage.turns, outcome.usage.model_calls) == ("It is $90.", 2, 4)
    assert outcome.citations == (Citation(*source),)
    last = server.requests[3]
    assert [it.get("max_uses") for it in last.body["tools"]] == [None, 2]
    assert [it in last.text for it in ("c2lnbjE=", "c2lnbjI=", "srvtoolu_1_paused", "srvtoolu_2_paused")] == [True] * 4


def test_pauses_have_an_end(server):
    server.default = Say("Searching.", finish="pause_turn")
    outcome = run(Agent("a", Model("anthropic:claude-sonnet-5-5", native_tools=["web_search"]))).result
    assert ("paused 11 times" in outcome.reason, outcome.usage.model_calls) == (True, 11)


@pytest.mark.parametrize(
    ("name", "effort", "sent"),
    [
        ("openai:gpt-5.6-sol", "low", '"reasoning_effort": "low"'),
        ("openai-responses:gpt-6.1-sol", "high", '"effort": "high"'),
        ("openai-responses:gpt-5.6-sol", "none", '"effort": "none"'),
        ("anthropic:claude-sonnet-5-5", "low", '"effort": "low"'),
        ("anthropic:claude-haiku-4-5", "high", '"budget_tokens": 3072'),
        ("google:gemini-3.8-flash", "low", '"low"'),
    ],
)
def test_effort_is_sent_in_the_providers_words(server, checked, name, effort, sent):
    assert checked(Agent("a", Model(name, effort=effort))).result.done
    assert (sent in json.dumps(server.requests[0].effort).lower(), server.requests[0].max_output) == (True, 4096)


@pytest.mark.parametrize("cache", [True, "1h"])
def test_caching_is_one_option_for_every_provider(server, model, provider, checked, cache):
    assert checked(Agent("a", model(CURRENT[provider], cache=cache), instructions="Be brief.")).result.done
    if provider == "anthropic":  # the others cache unasked
        marks = server.requests[0].cache.values()
        assert {mark.get("ttl", "5m") for mark in marks} == {"1h" if cache == "1h" else "5m"}


def test_settings_reach_the_responses_api_and_gemini(server):
    settings = {"top_p": 0.5, "reasoning": {"summary": "auto"}, "extra_query": {"a": "b"}}
    run(Agent("a", Model("openai-responses:gpt-6.1-sol", effort="none", settings=settings)))
    settings = {"top_p": 0.5, "generationConfig": {"seed": 7}, "extra_headers": {"x-team": "desk"}}
    run(Agent("a", Model("google:gemini-2.5-flash", temperature=0.2, settings=settings)))
    first, second = server.requests
    assert (first.body["top_p"], first.body["reasoning"]["summary"], first.body["store"]) == (0.5, "auto", False)
    config = second.body["generationConfig"]
    assert (config["topP"], config["seed"], config["temperature"], second.headers["x-team"]) == (0.5, 7, 0.2, "desk")


def test_a_model_object_is_a_policy_that_does_not_retry_by_itself(server):
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(base_url=server.base_url("openai"), api_key=KEY, default_headers={"connection": "close"})
    own = OpenAIResponsesModel("gpt-6.1-sol", provider=OpenAIProvider(openai_client=client))
    server.will(Status(500, f"Bad day for {KEY}"), asks_price("c2lnbmVk"), "It is $90.")
    done = run(Agent("a", Model(own, backoff=0), tools=[price]))
    assert (done.result.answer, len(server.requests), done.result.usage.model_calls) == ("It is $90.", 3, 3)
    assert_nothing_leaked(done)
    assert Agent("a", own).policy.name == "openai:gpt-6.1-sol"


@pytest.mark.parametrize("prefix", ["deepseek", "ollama", "openrouter", "together", "vllm", "groq", "mistral", "xai"])
def test_other_providers_go_by_their_prefixes_and_get_nothing_of_openais_account(monkeypatch, server, checked, prefix):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", f"{prefix.upper()}_API_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}")
    server.company = prefix if prefix in ("deepseek", "ollama", "groq", "mistral", "xai", "openrouter") else None
    server.will(Say(calls=[("price", {"plan": "annual"})]), '{"topic": "plans"}')
    name = "deepseek-v4-pro" if prefix == "deepseek" else "openai/gpt-oss-120b"
    other = Model(f"{prefix}:{name}", base_url=server.base_url("openai"), max_output_tokens=77)
    assert checked(Agent("a", other, tools=[price], output=Ticket)).result.answer == Ticket("plans")
    assert (server.requests[1].max_output, KEY in str(server.requests[1].headers)) == (77, False)


def test_a_provider_that_lacks_its_key_or_its_sdk_names_the_fix(monkeypatch):
    monkeypatch.delenv("TOGETHER_API_KEY", raising=False)
    monkeypatch.setitem(sys.modules, "cohere", None)
    assert "`TOGETHER_API_KEY` environment variable or pass api_key= " in run(Agent("a", "together:any")).result.reason
    assert "pydantic-ai-slim[cohere]" in run(Agent("a", "cohere:any")).result.reason


def test_the_prefixes_are_pydantic_ais():
    from pydantic_ai.models import KnownModelName, OpenAIChatCompatibleProvider

    theirs = {name.partition(":")[0] for name in get_args(KnownModelName.__value__) if ":" in name}
    theirs |= set(get_args(OpenAIChatCompatibleProvider.__value__))
    page = (Path(__file__).parents[3] / "docs" / "models.md").read_text("utf-8")
    assert [it for it in PROVIDERS if f"`{it.removeprefix('gateway/')}`" not in page] == []
    assert [it for it in sorted(theirs - set(PROVIDERS)) if not re.search("decisions|typesafe|^github$", it)] == []


def test_a_replay_needs_no_sdk(server, tmp_path):
    code = """
import sys
from callboard.actors import Agent, Attachment, Model
team = Agent("a", Model("google:gemini-3.8-flash", effort="low", native_tools=["web_search"]))
task = ["Total?", Attachment.read(folder + "/bill.pdf")]
"""
    (tmp_path / "bill.pdf").write_bytes(PAPER.data)
    exec(code, names := {"folder": str(tmp_path)})
    run(names["team"], names["task"]).transcript.write(tmp_path / "run.jsonl")
    absent = ["pydantic_ai", "pydantic", "google", "openai", "genai_prices", "httpx2", "pypdf", "PIL"]
    start = f"import sys; sys.modules.update(dict.fromkeys({absent})); folder = {str(tmp_path)!r}"
    end = "from callboard.runtime import replay; print(replay(folder + '/run.jsonl', team, task).result.stop)"
    shown = subprocess.run([sys.executable, "-c", f"{start}{code}{end}"], capture_output=True, text=True)
    assert shown.stdout == "done\n", shown.stderr
