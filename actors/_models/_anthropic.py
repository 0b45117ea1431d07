"""Anthropic's Messages protocol."""

import json
import re
from collections.abc import AsyncIterable, Callable
from typing import Any

from .._agent._budget import Usage
from ._errors import checked_text, from_server, malformed
from ._prompt import Completion, Message, Prompt, ToolCall, object_in, strict

NAME, HOME = "anthropic", "https://api.anthropic.com"
KEYS = {"ANTHROPIC_API_KEY": "api_key", "ANTHROPIC_AUTH_TOKEN": "auth_token"}

_MUST_STREAM = 21_333  # a longer reply may take longer than an idle connection lasts


def new_client(sdk: Any, own_account: bool, **options: Any) -> Any:
    return sdk.AsyncAnthropic(**options, open_telemetry=False)  # its spans would count each call a second time


def method(client: Any) -> Any:
    return client.messages.create


def request(prompt: Prompt, max_output: int, settings: dict[str, Any], stream: bool) -> dict[str, Any]:
    messages: list[dict[str, Any]] = []
    for message in prompt.messages:
        role, blocks = "assistant" if message.role == "assistant" else "user", _blocks(message)
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})
    body: dict[str, Any] = {"messages": messages, "max_tokens": max_output}
    if prompt.system:
        body["system"] = prompt.system
    if prompt.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": json.loads(tool.schema)}
            for tool in prompt.tools
        ]
    # A schema with no strict form is refused here; the prompt still describes it.
    if prompt.schema and (schema := strict(json.loads(prompt.schema))):
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    if stream or max_output > _MUST_STREAM:
        body["stream"] = True
    return body


def _id(id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", id)  # it may be another provider's


def _blocks(message: Message) -> list[dict[str, Any]]:
    if message.call_id:
        result = {"tool_use_id": _id(message.call_id), "content": message.text, "is_error": message.role == "error"}
        return [{"type": "tool_result", **result}]
    uses = iter(
        {"type": "tool_use", "id": _id(call.id), "name": call.name, "input": object_in(call.arguments)}
        for call in message.calls
    )
    blocks = message.opaque or [{"type": "text", "text": message.text}, *[{"type": "tool_use"}] * len(message.calls)]
    return [
        {**block, **next(uses)} if block["type"] == "tool_use" else block
        for block in blocks
        if block["type"] != "text" or block["text"].strip()
    ]


def completion(data: dict[str, Any]) -> Completion:
    if data.get("error"):
        raise from_server(None, data, {})
    blocks, usage = data["content"], data.get("usage") or {}
    if not data.get("stop_reason"):
        raise malformed("the reply ended unfinished")
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    calls = tuple(
        ToolCall(str(block.get("id") or ""), checked_text(block["name"]), _arguments(block.pop("input", {})))
        for block in blocks
        if block["type"] == "tool_use"
    )
    plain = all(block.keys() <= {"type", "text", "id", "name"} for block in blocks)
    written = int(usage.get("cache_creation_input_tokens") or 0)
    opaque = blocks if calls and not plain else None
    return Completion(text, calls, str(data["stop_reason"]), _usage(usage, written), written, opaque)


def _arguments(given: Any) -> str:
    return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)


def _usage(usage: dict[str, Any], written: int) -> Usage | None:
    if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
        return None
    cached = int(usage.get("cache_read_input_tokens") or 0)
    return Usage(
        input_tokens=int(usage["input_tokens"]) + cached + written,
        output_tokens=int(usage["output_tokens"]),
        cached_tokens=cached,
        reasoning_tokens=int((usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0),
    )


async def assemble(events: AsyncIterable[dict[str, Any]], emit: Callable[[str], None]) -> dict[str, Any]:
    """A stream, as the reply that would have come without one."""
    blocks: dict[int, dict[str, Any]] = {}
    usage: dict[str, Any] = {}
    finish = None
    async for event in events:
        kind, delta = event.get("type"), event.get("delta") or {}
        counts = event.get("usage") or event.get("message", {}).get("usage") or {}
        usage |= {name: count for name, count in counts.items() if count is not None}
        if kind == "message_delta":
            finish = delta.get("stop_reason") or finish
        elif kind == "content_block_start":
            blocks[event["index"]] = event["content_block"]
            emit(event["content_block"].get("text") or "")
        elif kind == "content_block_delta":
            block = blocks[event["index"]]
            for name in ("text", "thinking", "signature", "partial_json"):
                if delta.get(name):
                    block[name] = (block.get(name) or "") + delta[name]
            emit(delta.get("text") or "")
    for block in blocks.values():
        if written := block.pop("partial_json", None):
            block["input"] = written if block["type"] == "tool_use" else object_in(written)
    return {"content": list(blocks.values()), "stop_reason": finish, "usage": usage}
