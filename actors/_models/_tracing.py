"""A live run's events as OpenTelemetry spans, under the GenAI conventions."""

import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ...runtime import Event
from .. import _stored as stored
from ._errors import extra
from ._secrets import encodable
from ._span_attributes import (
    error_type,
    guardrail_content,
    of_guardrail,
    of_hosted_request,
    of_member,
    of_reply,
    of_request,
    of_stream,
    of_tool,
    reply_content,
    request_content,
)


@contextmanager
def tracing(name: str = "run", *, provider: Any = None, content: bool = False) -> Iterator[Callable[[Event], None]]:
    """Gives the `on_event` of one `live` call, which makes spans of its members, turns, model calls and tools.

    `provider` is a tracer provider, by default the global one. The spans have these attributes, under "gen_ai.":

    - All but a turn: operation.name. All but a chat: agent.name.
    - A chat: provider.name, output.type, request.model, request.max_tokens, the other request.* settings that are set,
      and response.finish_reasons. Once text has streamed, also request.stream and response.time_to_first_chunk.
    - A chat's tokens: usage.input_tokens and usage.output_tokens, which include cached and reasoning tokens. Unless
      they are zero, also usage.cache_read.input_tokens, usage.cache_write.input_tokens and
      usage.reasoning.output_tokens.
    - A tool: tool.name, tool.type and tool.call.id.

    The provider's name is the model's prefix, except where the conventions have their own: "gcp.gemini" for google,
    "gcp.vertex_ai" for google-cloud, "azure.ai.openai", "aws.bedrock", "x_ai" and "moonshot_ai". All of OpenAI's
    prefixes give "openai".

    Under "callboard.", an agent or a pattern has actor, type and stop, and a turn has turn and usd. A span that failed
    has error.type: the HTTP status, the kind of fault, the exception's class, or the member's stop unless that is
    "blocked". A tool's error is the real one, even if it was hidden from the model. A span that is open when the run
    waits gets callboard.unfinished. Each decision of a guardrail is a span event, callboard.guardrail, with name, on
    and decision.

    Texts are left out unless `content` is true. That adds the text of errors, and guardrails' reasons and rewritten
    texts. A chat gets system_instructions, input.messages, output.messages and tool.definitions, and a tool gets
    tool.call.arguments and tool.call.result. An attachment is a "blob" part, with all its bytes in base64. An output
    message's finish_reason is "stop", "length", "tool_call" or "content_filter" where the provider's word means one of
    those.

    A member that is used as a tool has its spans below that call. They are exported when the call ends, or else with
    the agent's next turn or its end, and keep their true times.

    Where the spans differ from the GenAI conventions:

    - Content is JSON text, which every exporter takes, and not a structured value.
    - Each retry has its own chat span. That of a hosted call stands beside its turn, and of the request has only the
      model.
    - There is no response.id or response.model, since a transcript has neither, and no server's address.
    - Two former names are emitted too, since many backends read only those: usage.cache_creation.input_tokens beside
      usage.cache_write.input_tokens, and workflow.name beside agent.name.
    """
    trace = extra("opentelemetry.trace", "otel")
    spans = _Spans(trace, trace.get_tracer("callboard", tracer_provider=provider), name, content)
    try:
        yield spans.add
    finally:
        spans.close()


class _Held(NamedTuple):
    """The events of a member that an agent has asked. Only a tool call's end shows if they belong below it."""

    task: str
    events: list[Event]


class _Spans:
    def __init__(self, trace: Any, tracer: Any, name: str, content: bool) -> None:
        self._trace, self._tracer, self._name, self._content = trace, tracer, name, content
        self._outer = trace.get_current_span()
        self._open: dict[tuple[str, str], Any] = {}  # by what it is a span of, and its actor's path or effect's id
        self._silent: dict[str, int] = {}  # when each model call began that has yet to stream
        self._agents: set[str] = set()  # the paths of those at work
        self._held: dict[str, _Held] = {}  # by the member's path
        self._tool_of: dict[str, Any] = {}  # the span of the call, while a member's events are being released
        self._origin = self._seq = self._now = 0

    def add(self, event: Event) -> None:
        if event.seq <= self._seq:
            raise ValueError("One tracing() block follows one run. Open another for each call of live().")
        if not self._seq:  # after a resume, the run's clock does not start at zero
            self._origin = time.time_ns() - event.time_ns
            self._open["run", ""] = self._start(
                f"invoke_workflow {self._name}", self._outer, event.time_ns, of_member("workflow", self._name)
            )
        self._seq = event.seq
        self._follow(event)

    def _follow(self, event: Event) -> None:
        self._now, path = event.time_ns, event.actor
        while path and path not in self._held:
            path = path.rpartition("/")[0]
        if path:
            self._held[path].events.append(event)
        elif event.kind == "message" and event.actor.rpartition("/")[0] in self._agents:
            if (task := _task_in(event)) is not None:
                self._held[event.actor] = _Held(task, [])
        elif handler := _HANDLERS.get(event.kind):
            handler(self, event)

    def _release(self, path: str, tool: Any = None) -> None:
        now, self._tool_of[path] = self._now, tool
        for event in self._held.pop(path).events:
            self._follow(event)
        self._now = now
        del self._tool_of[path]

    def _release_all(self) -> None:
        while self._held:
            self._release(next(iter(self._held)))

    def _asked_by(self, agent: str) -> list[str]:
        return [path for path in self._held if path.rpartition("/")[0] == agent]

    def close(self) -> None:
        """Ends what is open in a run that waits or was broken off."""
        self._release_all()
        while self._open:
            self._end(self._open.popitem()[1], {"callboard.unfinished": True})

    def _start(self, name: str, parent: Any, at: int, attributes: dict[str, Any], client: bool = False) -> Any:
        return self._tracer.start_span(
            name,
            self._trace.set_span_in_context(parent),
            self._trace.SpanKind.CLIENT if client else self._trace.SpanKind.INTERNAL,
            _stated(attributes),
            start_time=self._origin + at,
        )

    def _end(self, span: Any, attributes: dict[str, Any], error: str | None = None, text: str | None = None) -> None:
        if span is not None:  # it is not, if it began before a resume
            span.set_attributes(_stated({**attributes, "error.type": error}))
            if error:
                span.set_status(self._trace.StatusCode.ERROR, encodable(text) if self._content else None)
            span.end(self._origin + self._now)

    def _member(self, path: str) -> Any:
        while path and ("member", path) not in self._open:
            path = path.rpartition("/")[0]
        return self._open.get(("member", path)) or self._open.get(("run", ""))

    def _turn(self, path: str, at: int) -> Any:
        if ("turn", path) not in self._open:
            self._open["turn", path] = self._start("turn", self._member(path), at, {})
        return self._open["turn", path]

    def _private(self, attributes: dict[str, Any]) -> dict[str, Any]:
        if not self._content:
            return {}
        return {name: it if isinstance(it, str) else json.dumps(it, default=str) for name, it in attributes.items()}

    def member_started(self, event: Event) -> None:
        name, kind = event.data["name"], "agent" if event.data["type"] == "Agent" else "workflow"
        attributes = {**of_member(kind, name), "callboard.actor": event.actor, "callboard.type": event.data["type"]}
        parent = self._tool_of.get(event.actor) or self._member(event.actor)
        self._open["member", event.actor] = self._start(f"invoke_{kind} {name}", parent, event.time_ns, attributes)
        if kind == "agent":
            self._agents.add(event.actor)

    def member_finished(self, event: Event) -> None:
        self._agents.discard(event.actor)
        for path in self._asked_by(event.actor):
            self._release(path)
        stop, span = event.data["stop"], self._open.pop(("member", event.actor), None)
        self._end(span, {"callboard.stop": stop}, stop if stop in ("failed", "timeout") else None, event.data["reason"])

    def turn_ended(self, event: Event) -> None:
        for path in self._asked_by(event.actor):
            self._release(path)
        data, span = event.data, self._turn(event.actor, round(event.data["started"] * 1e9))
        del self._open["turn", event.actor]
        span.update_name(f"turn {data['agent']}")
        usd = data["usage"]["usd"]
        attributes = {"gen_ai.agent.name": data["agent"], "callboard.turn": data["turn"]}
        attributes["callboard.usd"] = None if usd is None else float(usd)
        self._end(span, attributes, data["error"] and _type_in(data["error"], "cancelled"), data["error"])

    def tool_ended(self, event: Event) -> None:
        data = event.data
        parent, started = self._member(event.actor), round(data["started"] * 1e9)
        span = self._start(f"execute_tool {data['name']}", parent, started, of_tool(data))
        content = {"gen_ai.tool.call.arguments": data["arguments"]}
        content |= {"gen_ai.tool.call.result": data["result"]} if data["ok"] else {}
        if path := self._member_called(event):
            self._release(path, span)
        error = data.get("error", data["result"])  # the real one, if the agent was not told it
        self._end(span, self._private(content), None if data["ok"] else _type_in(error, "_OTHER"), error)

    def _member_called(self, call: Event) -> str | None:
        """The one that was given the call's task. Of several, one with the tool's name, then the first to end."""
        arguments, name = call.data["arguments"], call.data["name"]

        def rank(path: str) -> tuple[bool, float]:
            own = {it.kind: it for it in self._held[path].events if it.actor == path}
            named = "start" in own and own["start"].data["name"] == name
            return not named, own["finish"].seq if "finish" in own else math.inf

        task = arguments.get("task") if isinstance(arguments, dict) else None
        return min((it for it in self._asked_by(call.actor) if self._held[it].task == task), key=rank, default=None)

    def guardrail_decided(self, event: Event) -> None:
        if event.data.keys() == set(stored.GUARDRAIL[1:]):  # a user's own event may have this kind
            attributes = of_guardrail(event.data) | self._private(guardrail_content(event.data))
            self._member(event.actor).add_event("callboard.guardrail", _stated(attributes), self._origin + self._now)

    def effect_began(self, event: Event) -> None:
        if event.encoded["name"] == "model_call" and "max_output_tokens" in event.encoded["arguments"]:
            parent, asked = self._turn(event.actor, event.time_ns), event.data["arguments"]
            attributes = of_request(asked) | self._private(request_content(asked) if self._content else {})
        elif event.encoded["name"] == stored.HOSTED_MODEL and tuple(event.encoded["arguments"]) == _HOSTED:
            # Not under a turn: one actor may be in several, and no event says to which this belongs.
            parent, attributes = self._member(event.actor), of_hosted_request(event.encoded["arguments"])
        else:
            return
        name, id = f"chat {attributes['gen_ai.request.model']}", event.data["id"]
        self._open["call", id] = self._start(name, parent, event.time_ns, attributes, client=True)
        self._silent[id] = event.time_ns

    def chunk_came(self, event: Event) -> None:
        if (began := self._silent.pop(id := event.encoded["id"], None)) is not None and ("call", id) in self._open:
            self._open["call", id].set_attributes(of_stream((event.time_ns - began) / 1e9))

    def effect_ended(self, event: Event) -> None:
        self._silent.pop(event.encoded["id"], None)
        if (span := self._open.pop(("call", event.encoded["id"]), None)) is None:
            return
        if "value" not in event.data:
            error = event.data.get("error", {"type": "cancelled", "text": None})
            return self._end(span, {}, error_type(error), error["text"])
        value = event.data["value"] or {}
        reply = value if "finish" in value else value.get("completion")
        self._end(span, of_reply(reply) | self._private(reply_content(reply)) if reply else {})

    def run_ended(self, event: Event) -> None:
        self._release_all()
        run, error = self._open.pop(("run", "")), event.data.get("error")
        self.close()
        self._end(run, {}, error and _type_in(error, "_OTHER"), error)


_HOSTED = ("protocol", "model", "stream", "body")  # the arguments of a hosted call
_HANDLERS = {
    "start": _Spans.member_started,
    "finish": _Spans.member_finished,
    "turn": _Spans.turn_ended,
    "tool": _Spans.tool_ended,
    "guardrail": _Spans.guardrail_decided,
    "effect": _Spans.effect_began,
    "chunk": _Spans.chunk_came,
    "result": _Spans.effect_ended,
    "abandon": _Spans.effect_ended,
    "end": _Spans.run_ended,
}


def _task_in(event: Event) -> str | None:
    """If it is a message that asks a member."""
    message = event.data.get("message")
    return message.get("task") if isinstance(message, dict) and message.get("$") == "Request" else None


def _stated(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: encodable(value) for name, value in attributes.items() if value is not None}


def _type_in(error: str, default: str) -> str:
    name = error.partition(":")[0]
    return name if name.isidentifier() else default
