import asyncio
import base64
import inspect
import json
import re

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode
from support import guarded
from support.model_server import Say, Status
from support.models import Together, run

from callboard.actors import Agent, Attachment, Call, Model, Scripted, Usage, tool, tracing
from callboard.actors._models._prompt import Completion, Message, Prompt, ToolCall, ToolSpec
from callboard.runtime import current_effect, effect, live, simulate


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def tracer(exporter):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider


async def refund(order: str) -> str:
    if order != "private order":
        raise LookupError(f"No {order}")
    return "private receipt"


def tree(spans, parent=None, depth=0):
    for span in sorted(spans, key=lambda span: span.start_time):
        if (span.parent and span.parent.span_id) == parent:
            yield "  " * depth + span.name
            yield from tree(spans, span.context.span_id, depth + 1)


def traced_desk(server, tracer, **options):
    calls = [("refund", {"order": "private order"}), ("refund", {"order": "private typo"})]
    server.will(Status(429, "private error"), Say(calls=calls), Say("private answer", cached=4))
    model = Model("openai:gpt-4o", backoff=0, temperature=0.5)
    team = Together((Agent("clerk", model, instructions="private rules", tools=[refund]),))
    with (
        tracer.get_tracer("app").start_as_current_span("request"),
        tracing("desk", provider=tracer, **options) as spans,
    ):
        run(team, "private task", on_event=spans)  # which also replays it


def test_runs_turns_calls_and_tools_are_spans_without_content(server, tracer, exporter):
    traced_desk(server, tracer)
    spans = exporter.get_finished_spans()
    assert list(tree(spans)) == [
        "request",
        "  invoke_workflow desk",
        "    invoke_workflow together",
        "      invoke_agent clerk",
        "        turn clerk",
        "          chat gpt-4o",
        "          chat gpt-4o",
        "        execute_tool refund",
        "        execute_tool refund",
        "        turn clerk",
        "          chat gpt-4o",
    ]
    busy, _, last = [span for span in spans if span.kind is SpanKind.CLIENT]
    assert (busy.status.status_code, busy.attributes["error.type"]) == (StatusCode.ERROR, "429")
    assert dict(last.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.request.max_tokens": 4096,
        "gen_ai.request.temperature": 0.5,
        "gen_ai.output.type": "text",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 4,
    }
    assert [span.attributes.get("error.type") for span in spans if "tool" in span.name] == [None, "LookupError"]
    assert last.start_time < last.end_time
    assert "private" not in "".join(span.to_json() for span in spans)


def test_content_is_there_on_request(server, tracer, exporter):
    traced_desk(server, tracer, content=True)
    spans = exporter.get_finished_spans()
    last = [span for span in spans if span.kind is SpanKind.CLIENT][-1].attributes
    roles = [message["role"] for message in json.loads(last["gen_ai.input.messages"])]
    assert roles == ["user", "assistant", "tool", "tool"]
    assert json.loads(last["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "private answer"}], "finish_reason": "stop"}
    ]
    assert "private receipt" in [span.attributes.get("gen_ai.tool.call.result") for span in spans]


def test_a_failed_run_is_an_error(tracer, exporter):
    with tracing(provider=tracer) as spans:
        run(Agent("a", Scripted([])), on_event=spans, check=False)
    root = exporter.get_finished_spans()[-1]
    assert (root.name, root.attributes["error.type"]) == ("invoke_workflow run", "ScriptExhausted")


def test_a_resume_emits_nothing_twice(server, tracer, exporter, tmp_path):
    server.will(Say(calls=[("refund", {"order": "private order"})]))
    team = Agent("clerk", "openai:small", tools=[tool(refund, approval=True)])

    def go(**options):
        with tracing(provider=tracer) as spans:
            return asyncio.run(
                live(team, "Refund", journal=tmp_path / "runs.db", run_id="A", on_event=spans, **options)
            )

    assert go(answers={go().questions[0].id: True}).result.done
    go()
    names = [span.name for span in exporter.get_finished_spans()]
    assert {name: names.count(name) for name in names} == {
        "invoke_workflow run": 2,
        "invoke_agent clerk": 1,
        "turn clerk": 2,
        "chat small": 2,
        "execute_tool refund": 1,
    }


# The package stopped at the last version before the GenAI conventions moved out. Their own 0.1.0 added these.
LATER_NAMES = {"gen_ai.usage.cache_write.input_tokens", "gen_ai.request.reasoning.level"}
LATER_PROVIDERS = {"mistral", "moonshot_ai", "ollama"}
PNG = b"\x89PNG\r\n\x1a\nprivate"


def called(tracer, exporter, models, **options):
    """The spans of a call of each model, with all that a request and a reply can hold."""

    @effect(model_call=True)
    async def model_call(model: str, prompt: Prompt, max_output_tokens: int, settings: dict) -> Completion:
        current_effect().emit("Hm")
        usage = Usage(input_tokens=9, output_tokens=5, cached_tokens=2, reasoning_tokens=1)
        return Completion("Hm", (ToolCall("2", "look", "{oops"),), "tool_use", usage, cache_written=3)

    asked = Message("user", "What is it?", attachments=(Attachment(PNG),))
    calling = Message("assistant", "", (ToolCall("1", "look", '{"page": 1}'),))
    result = Message("result", "[document]", call_id="1", attachments=(Attachment(b"%PDF-"),))
    prompt = Prompt("Be brief.", (), (asked,), (calling, result), (ToolSpec("look", "Looks.", "{}"),), "{}", "low")
    settings = dict.fromkeys(["temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty"], 1)

    async def main():
        for model in models:
            await model_call(model, prompt, 10, settings | {"stop": "END"})

    with tracing(provider=tracer, **options) as spans:
        asyncio.run(live(main, on_event=spans))
    return [span.attributes for span in exporter.get_finished_spans() if span.kind is SpanKind.CLIENT]


def test_every_attribute_is_in_the_conventions_and_not_superseded(server, tracer, exporter):
    traced_desk(server, tracer, content=True)
    call = called(tracer, exporter, ["openai:a"], content=True)[-1]
    notes = re.findall(r'Final = \(?\s*"(.*?)"\s*\)?\s*"""(.*?)"""', inspect.getsource(gen_ai_attributes), re.S)
    current = {name for name, note in notes if not re.search("Replaced by|Removed", note)}
    assert ("gen_ai.provider.name" in current, "gen_ai.system" in current) == (True, False)
    spans = [span.attributes for span in exporter.get_finished_spans()]
    names = {name for span in spans for name in span if not name.startswith("callboard.")}
    assert names - current - LATER_NAMES == {"error.type"}
    operations = {it.value for it in gen_ai_attributes.GenAiOperationNameValues}
    assert {span.get("gen_ai.operation.name") for span in spans} <= {None, *operations}
    assert "127.0.0.1" not in str(list(map(dict, spans)))
    assert (call["gen_ai.request.stream"], call["gen_ai.response.time_to_first_chunk"] >= 0) == (True, True)
    assert (call["gen_ai.request.reasoning.level"], call["gen_ai.request.stop_sequences"]) == ("low", ("END",))
    assert [type(call[f"gen_ai.request.{name}"]) for name in ("temperature", "top_k")] == [float, int]
    assert call["gen_ai.usage.cache_write.input_tokens"] == call["gen_ai.usage.cache_creation.input_tokens"] == 3
    assert all(span["gen_ai.agent.name"] for span in spans if "gen_ai.workflow.name" in span)


def test_providers_have_their_well_known_names(tracer, exporter):
    names = {
        "openai": ["openai", "openai-responses", "openai-chat", "gateway/openai"],
        "gcp.gemini": ["google", "google-interactions"],
        "gcp.vertex_ai": ["google-cloud"],
        "azure.ai.openai": ["azure", "azure-responses"],
        "aws.bedrock": ["bedrock", "bedrock-mantle"],
        "x_ai": ["xai"],
        "moonshot_ai": ["moonshotai"],
        **{name: [name] for name in ("anthropic", "groq", "mistral", "deepseek", "cohere", "ollama", "github-copilot")},
    }
    spans = called(tracer, exporter, [f"{prefix}:small:v1" for prefixes in names.values() for prefix in prefixes])
    assert [span["gen_ai.provider.name"] for span in spans] == [name for name in names for _ in names[name]]
    known = {it.value for it in gen_ai_attributes.GenAiProviderNameValues} | LATER_PROVIDERS
    assert (names.keys() - known, spans[0]["gen_ai.request.model"]) == ({"github-copilot"}, "small:v1")
    assert base64.b64encode(PNG).decode() not in str(list(map(dict, spans)))


def test_messages_have_the_conventions_parts(tracer, exporter):
    (span,) = called(tracer, exporter, ["anthropic:a"], content=True)
    asked, calling, result = (message["parts"] for message in json.loads(span["gen_ai.input.messages"]))
    image = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": base64.b64encode(PNG).decode()}
    assert asked == [{"type": "text", "content": "What is it?"}, image]
    assert calling == [{"type": "tool_call", "id": "1", "name": "look", "arguments": {"page": 1}}]
    assert [result[0]["type"], result[1]["modality"]] == ["tool_call_response", "document"]
    (said,) = json.loads(span["gen_ai.output.messages"])
    assert (said["finish_reason"], said["parts"][1]["arguments"]) == ("tool_call", "{oops")
    assert json.loads(span["gen_ai.tool.definitions"]) == [
        {"type": "function", "name": "look", "description": "Looks.", "parameters": {}}
    ]


def test_a_models_effort_is_its_reasoning_level(server, exporter, tracer):
    with tracing(provider=tracer) as spans:
        run(Agent("a", Model("openai:small", effort="low")), on_event=spans)
    (call,) = (span for span in exporter.get_finished_spans() if span.kind is SpanKind.CLIENT)
    assert call.attributes["gen_ai.request.reasoning.level"] == "low"


def traced_clerk(tracer, exporter, **options):
    with tracing(provider=tracer, **options) as spans:
        for event in simulate(guarded.clerk(), "Refund A1", stand_ins={"question": guarded.answer}).transcript:
            spans(event)
    return exporter.get_finished_spans()


def test_an_agent_that_is_a_tool_is_below_its_call(tracer, exporter):
    spans = traced_clerk(tracer, exporter)
    names = {span.context.span_id: span.name for span in spans}
    members = [(span.name, names[span.parent.span_id]) for span in spans if span.name.startswith("invoke_agent")]
    assert sorted(members) == [
        ("invoke_agent clerk", "invoke_workflow run"),
        *[("invoke_agent judge", "invoke_agent clerk")] * 2,  # which a guardrail asked
        ("invoke_agent researcher", "execute_tool researcher"),
        ("invoke_agent writer", "execute_tool draft"),
    ]
    by_name = {span.name: span for span in spans}
    assert names[by_name["execute_tool lookup"].parent.span_id] == "invoke_agent researcher"
    assert by_name["invoke_agent writer"].end_time - by_name["invoke_agent writer"].start_time == 2 * 10**9
    assert not any("callboard.unfinished" in span.attributes for span in spans)


@pytest.mark.parametrize("content", [False, True])
def test_guardrails_and_hidden_errors_are_traced_and_their_words_are_content(content, tracer, exporter):
    spans = {span.name: span for span in traced_clerk(tracer, exporter, content=content)}
    clerk, lookup = spans["invoke_agent clerk"], spans["execute_tool lookup"]
    decisions = [event.attributes["callboard.guardrail.decision"] for event in clerk.events]
    assert decisions == ["rewrite", "pass", "pass", "send_back", "stop"]
    assert (clerk.attributes["callboard.stop"], clerk.status.is_ok) == ("blocked", True)
    assert lookup.attributes["error.type"] == "OSError"
    everything = "".join(span.to_json() for span in spans.values())
    for words in ("private password", "A private number.", "Card **** paid.", "A private matter.", "Too late."):
        assert (words in everything) == content


def test_a_tool_that_waits_has_its_agents_spans_unfinished(tracer, exporter, tmp_path):
    inner = Agent("inner", Scripted([Call("refund", order="A1")]), tools=[tool(refund, approval=True)])
    with tracing(provider=tracer) as spans:
        outer = Agent("outer", Scripted([Call("inner", task="Go")]), tools=[inner])
        asyncio.run(live(outer, "Go", on_event=spans, journal=tmp_path / "runs.db", run_id="A"))
    unfinished = [span.name for span in exporter.get_finished_spans() if "callboard.unfinished" in span.attributes]
    assert unfinished == ["invoke_agent inner", "invoke_agent outer", "invoke_workflow run"]
