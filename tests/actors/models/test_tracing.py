import asyncio
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode
from support.model_server import Say, Status
from support.models import Together, run

from callboard.actors import Agent, Model, Scripted, tool, tracing
from callboard.runtime import live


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
