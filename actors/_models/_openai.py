"""The Chat Completions protocol, which OpenAI and most other servers speak."""

import json
from collections.abc import AsyncIterable, Callable
from typing import Any

from .._agent._budget import Usage
from ._errors import checked_text, from_server, malformed
from ._prompt import Completion, Message, Prompt, ToolCall, object_in, rooted, strict

NAME, HOME = "openai", "https://api.openai.com/v1"
KEYS = {"OPENAI_API_KEY": "api_key"}

_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")


def new_client(sdk: Any, own_account: bool, **options: Any) -> Any:
    client = sdk.AsyncOpenAI(**options)
    if not own_account:
        client.organization = client.project = client.admin_api_key = None
    return client


def method(client: Any) -> Any:
    return client.chat.completions.create


def request(prompt: Prompt, max_output: int, settings: dict[str, Any], stream: bool) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [{"role": "system", "content": prompt.system}] if prompt.system else []
    for message in map(_message, prompt.messages):
        # Many servers' templates insist that the two sides take turns.
        if messages and message["role"] == messages[-1]["role"] == "user":
            messages[-1]["content"] += "\n\n" + message["content"]
        else:
            messages.append(message)
    body: dict[str, Any] = {"messages": messages or [{"role": "user", "content": ""}]}
    if "max_tokens" not in settings:  # the older name, for servers that know no other
        body["max_completion_tokens"] = max_output
    if prompt.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": tool.name, "description": tool.description, "parameters": json.loads(tool.schema)},
            }
            for tool in prompt.tools
        ]
    if prompt.schema:
        narrow = strict(schema := json.loads(prompt.schema))
        form = {"name": "reply", "schema": narrow or rooted(schema), "strict": narrow is not None}
        body["response_format"] = {"type": "json_schema", "json_schema": form}
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return body


def _message(message: Message) -> dict[str, Any]:
    if message.call_id:
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if not message.calls:
        return {"role": message.role, "content": message.text}
    opaque = message.opaque or {"message": {}, "calls": [{}] * len(message.calls)}
    calls = [
        {
            **extras,
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments if object_in(call.arguments) else "{}"},
        }
        for call, extras in zip(message.calls, opaque["calls"], strict=True)
    ]
    return {**opaque["message"], "role": "assistant", "content": message.text or None, "tool_calls": calls}


def completion(data: dict[str, Any]) -> Completion:
    if data.get("error"):
        raise from_server(None, data, {})
    choice = data["choices"][0]
    message, finish = choice["message"], choice.get("finish_reason")
    if not finish:
        raise malformed("the reply ended unfinished")
    old_style = [{"function": message["function_call"]}] if message.get("function_call") else []
    given = message.get("tool_calls") or old_style
    extras = [{k: v for k, v in call.items() if k not in ("id", "type", "function", "index")} for call in given]
    reasoning = {name: message[name] for name in _REASONING if message.get(name)}
    opaque = {"message": reasoning, "calls": extras} if given and (reasoning or any(extras)) else None
    text, finish = (message["refusal"], "refusal") if message.get("refusal") else (message.get("content"), finish)
    return Completion(_text(text), tuple(map(_call, given)), str(finish), _usage(data.get("usage")), opaque=opaque)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return checked_text(content or "")


def _call(call: dict[str, Any]) -> ToolCall:
    arguments = call["function"].get("arguments") or ""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(str(call.get("id") or ""), checked_text(call["function"]["name"]), text)


def _usage(usage: dict[str, Any] | None) -> Usage | None:
    if not usage or usage.get("prompt_tokens") is None or usage.get("completion_tokens") is None:
        return None
    return Usage(
        input_tokens=int(usage["prompt_tokens"]),
        output_tokens=int(usage["completion_tokens"]),
        cached_tokens=int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
        reasoning_tokens=int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0),
    )


async def assemble(chunks: AsyncIterable[dict[str, Any]], emit: Callable[[str], None]) -> dict[str, Any]:
    """A stream, as the reply that would have come without one."""
    message: dict[str, Any] = {}
    calls: list[dict[str, Any]] = []
    slots: dict[Any, dict[str, Any]] = {}
    finish = usage = None
    async for chunk in chunks:
        usage = chunk.get("usage") or usage
        for choice in (chunk.get("choices") or ())[:1]:
            finish, delta = choice.get("finish_reason") or finish, choice.get("delta") or {}
            for part in delta.pop("tool_calls", None) or ():
                index = part.pop("index", None)
                # Some servers give every call the same index, and tell them apart only by id.
                if index not in slots or (part.get("id") and part["id"] != slots[index].get("id")):
                    slots[index] = {}
                    calls.append(slots[index])
                _extend(slots[index], part)
            delta["content"] = _text(delta.get("content"))
            _extend(message, delta)
            emit(delta["content"])
    return {"choices": [{"message": {**message, "tool_calls": calls}, "finish_reason": finish}], "usage": usage}


def _extend(whole: dict[str, Any], part: dict[str, Any]) -> None:
    for key, value in part.items():
        if isinstance(value, dict):
            _extend(whole.setdefault(key, {}), value)
        elif isinstance(value, (str, list)) and key in whole and key not in ("id", "type", "role", "name"):
            whole[key] += value
        elif value is not None and not whole.get(key):
            whole[key] = value
