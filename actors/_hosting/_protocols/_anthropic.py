"""Anthropic's Messages."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..._agent._budget import Usage
from ..._models._api import Tally
from ..._models._prompt import Completion, Message, Prompt, ToolCall, ToolSpec, object_in
from ._answers import completion_from, tally_from
from ._events import sent, words
from ._json import at, count_at, json_at, object_at, objects_at, text_at
from ._protocol import Json, ModelProtocol, Stage
from ._requests import (
    INSTRUCTING,
    conversation_in,
    instructions_in,
    is_conversation,
    kind_of,
    prompt_from,
    text_of,
    tool_spec,
)

_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
_FINISHES = {reason: finish for finish, reason in _REASONS.items()} | {"stop_sequence": "stop"}
_RUN_BY_CLIENT = ("", "custom", "bash", "computer", "memory", "text_editor")
_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class AnthropicMessages(ModelProtocol):
    name = "anthropic"
    provider = "anthropic"

    def target(self, path: str, body: Json) -> tuple[str, bool] | None:
        # A count of tokens has no limit on its reply.
        if not is_conversation(body.get("messages")) or not isinstance(body.get("max_tokens"), int):
            return None
        streamed = body.get("stream") is True
        if vertex := re.search(r"/models/([^/]+):(?:rawPredict|streamRawPredict)$", path):
            return (vertex[1], streamed) if "anthropic_version" in body else None
        model = text_at(body, "model")
        return (model, streamed) if model and path.removesuffix("/").endswith("/messages") else None

    def prompt(self, body: Json) -> Prompt:
        instructions = [text_of(body.get("system")), *instructions_in(body, "messages")]
        given = [it for it in objects_at(body, "messages") if it.get("role") not in INSTRUCTING]
        messages = [message for it in given for message in _messages(it)]
        kinds = [kind for it in objects_at(body, "tools") if (kind := _kind(it)) not in _RUN_BY_CLIENT]
        schema = json_at(body, "output_config", "format", "schema") or json_at(body, "output_format", "schema")
        return prompt_from(
            instructions, messages, _tools(body), kinds, schema, text_at(body, "output_config", "effort")
        )

    def history(self, body: Json) -> Any:
        return conversation_in(body.get("messages"))

    def longest_reply(self, body: Json, default: int) -> int:
        return count_at(body, "max_tokens") or default

    def required_tools(self, body: Json) -> tuple[str, ...]:
        if (kind := at(body, "tool_choice", "type")) == "tool":
            return (text_at(body, "tool_choice", "name"),)
        return tuple(tool.name for tool in _tools(body)) if kind == "any" else ()

    def stage(self, event: Json) -> Stage:
        if event.get("type") in ("message_stop", "error"):
            return "last"
        return "finishing" if at(event, "delta", "stop_reason") else "more"

    def read(self, answer: Json) -> tuple[Completion, Tally]:
        blocks, reason = objects_at(answer, "content"), text_at(answer, "stop_reason")
        text = "".join(text_at(it, "text") for it in blocks if it.get("type") == "text")
        return completion_from(text, _calls(blocks), _FINISHES.get(reason, reason)), _tally(object_at(answer, "usage"))

    def read_stream(self, events: Sequence[Json]) -> tuple[Completion, Tally]:
        usage: Json = {}
        reason = ""
        blocks: list[tuple[Json, list[str]]] = []
        pieces: dict[int, list[str]] = {}
        for event in events:
            stated = object_at(event, "message", "usage") or object_at(event, "usage")
            usage |= {name: it for name, it in stated.items() if it is not None}  # each count is the total so far
            reason = text_at(event, "delta", "stop_reason") or text_at(event, "message", "stop_reason") or reason
            index = count_at(event, "index")
            match event.get("type"):
                case "message_start":
                    blocks += [(block, []) for block in objects_at(event, "message", "content")]
                case "content_block_start":
                    pieces[index] = []
                    blocks.append((object_at(event, "content_block"), pieces[index]))
                case "content_block_delta" if index in pieces:
                    pieces[index].append(text_at(event, "delta", "text") or text_at(event, "delta", "partial_json"))
                case "error":
                    reason = ""
        content = [_filled(block, "".join(written)) for block, written in blocks]
        return self.read({"content": content, "stop_reason": reason, "usage": usage})

    def write(self, completion: Completion, model: str, number: str) -> Json:
        content: list[Json] = [{"type": "text", "text": completion.text}] if completion.text else []
        for call in completion.calls:
            content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": object_in(call.arguments)})
        return {
            "id": f"msg_{number}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": content,
            "stop_reason": _REASONS[completion.finish],
            "stop_sequence": None,
            "usage": _written_usage(completion),
        }

    def write_stream(self, completion: Completion, model: str, number: str) -> list[str]:
        whole = self.write(completion, model, number)
        totals = {name: it for name, it in whole["usage"].items() if name != "cache_creation"}
        opening = whole["usage"] | {"output_tokens": 0, "output_tokens_details": None}
        begun: Json = whole | {"content": [], "stop_reason": None, "usage": opening}
        events: list[Json] = [{"type": "message_start", "message": begun}]
        for index, block in enumerate(whole["content"]):
            events += [event | {"index": index} for event in _block_events(block)]
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        events += [{"type": "message_delta", "delta": ending, "usage": totals}, {"type": "message_stop"}]
        return [sent(event, named=True) for event in events]

    def write_error(self, status: int, message: str) -> Json:
        kind = _ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}


def _kind(tool: Json) -> str:
    return kind_of(text_at(tool, "type"))


def _tools(body: Json) -> list[ToolSpec]:
    return [tool_spec(it, "input_schema") for it in objects_at(body, "tools") if _kind(it) in _RUN_BY_CLIENT]


def _messages(message: Json) -> Iterator[Message]:
    blocks, text = objects_at(message, "content"), text_of(message.get("content"))
    if message.get("role") == "assistant":
        yield Message("assistant", text, tuple(_calls(blocks)))
        return
    results = [it for it in blocks if it.get("type") == "tool_result"]
    for result in results:
        said, id = text_of(result.get("content")), text_at(result, "tool_use_id")
        yield Message("error" if result.get("is_error") else "result", said, call_id=id)
    if text or not results:
        yield Message("user", text)


def _calls(blocks: list[Json]) -> list[ToolCall]:
    uses = [it for it in blocks if it.get("type") == "tool_use"]
    return [ToolCall(text_at(it, "id"), text_at(it, "name"), json_at(it, "input")) for it in uses]


def _filled(block: Json, written: str) -> Json:
    if block.get("type") == "text":
        return block | {"text": text_at(block, "text") + written}
    return block | {"input": object_in(written) or written or block.get("input")}  # unfinished, it stays text


def _tally(usage: Json) -> Tally:
    if usage.get("input_tokens") is None and usage.get("output_tokens") is None:
        return Tally({})
    # The totals leave out a compaction, which is charged all the same.
    passes = [usage, *(it for it in objects_at(usage, "iterations") if it.get("type") == "compaction")]
    names = "input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
    fresh, written, cached, stored = (sum(count_at(it, name) for it in passes) for name in names)
    parts = {
        "cache_read_tokens": cached,
        "cache_write_tokens": stored,
        "cache_write_1h_tokens": sum(map(_stored_for_an_hour, passes)),
        "output_reasoning_tokens": count_at(usage, "output_tokens_details", "thinking_tokens"),
        "web_searches": count_at(usage, "server_tool_use", "web_search_requests"),
    }
    return tally_from(fresh + cached + stored, written, parts, usage, text_at(usage, "service_tier"))


def _stored_for_an_hour(usage: Json) -> int:
    """A stream's end may lower the total, and not say again how that is split."""
    return min(
        count_at(usage, "cache_creation", "ephemeral_1h_input_tokens"), count_at(usage, "cache_creation_input_tokens")
    )


def _written_usage(completion: Completion) -> Json:
    usage, stored, hourly = completion.usage or Usage(), completion.cache_written, completion.cache_written_1h
    return {
        "input_tokens": usage.input_tokens - usage.cached_tokens - stored,
        "output_tokens": usage.output_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": stored,
        "cache_creation": {"ephemeral_5m_input_tokens": stored - hourly, "ephemeral_1h_input_tokens": hourly},
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
    }


def _block_events(block: Json) -> Iterator[Json]:
    if block["type"] == "text":
        begun, deltas = block | {"text": ""}, [{"type": "text_delta", "text": word} for word in words(block["text"])]
    else:
        begun, deltas = (
            block | {"input": {}},
            [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}],
        )
    yield {"type": "content_block_start", "content_block": begun}
    yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop"}
