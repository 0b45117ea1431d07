"""Chat Completions, with tolerance for the many servers that speak it loosely, which Pydantic AI would refuse."""

import hashlib
import json
import re
from collections.abc import AsyncIterable
from typing import Any, cast

from ...runtime._core import Blob
from .._replies._actions import Citation
from .._replies._attachments import Attachment
from ._api import Emit, Meter, Query, Tally
from ._billing import charged
from ._errors import checked_text, from_server, malformed
from ._prompt import Completion, Message, ToolCall, object_in, size
from ._sdk import Extras, is_unwrapped
from ._secrets import encodable
from ._strict import rooted, strict

_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")


class ChatApi:
    def __init__(self, client: Any) -> None:
        self._client = client

    async def complete(self, query: Query, emit: Emit) -> tuple[Completion, Tally]:
        create, body = self._client.chat.completions.create, encodable(_body(query))
        extra = Extras(query.settings, query.parameters).as_body()
        if is_unwrapped(create):  # it would walk these by their types, which takes longer than all else that it does
            for name in body.keys() & {"messages", "tools"}:
                body[name], extra[name] = [], body[name]
        reply = await create(**body, extra_body=extra, extra_headers=encodable(query.headers), timeout=query.timeout)
        if query.stream:
            async with reply:
                data = await _assemble(reply, emit, query.meter)
        else:
            data = reply.to_dict(warnings=False)
        return _completion(data), _tally(data, query.quirks.company)


def _body(query: Query) -> dict[str, Any]:
    prompt, quirks = query.prompt, query.quirks
    body: dict[str, Any] = {"model": query.model, "messages": _messages(query)}
    if "max_tokens" not in query.settings:
        body["max_tokens" if quirks.max_tokens else "max_completion_tokens"] = query.max_output
    if prompt.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": tool.name, "description": tool.description, "parameters": json.loads(tool.schema)},
            }
            for tool in prompt.tools
        ]
    if text := quirks.schema_of(prompt):
        narrow = strict(schema := json.loads(text))
        form = {"name": "reply", "schema": narrow or rooted(schema), "strict": narrow is not None}
        body["response_format"] = {"type": "json_schema", "json_schema": form}
    if prompt.effort:
        body["reasoning_effort"] = prompt.effort
    if query.stream:
        body["stream"] = True
    if query.stream and quirks.stream_options:
        body["stream_options"] = {"include_usage": True}
    return body


def _messages(query: Query) -> list[dict[str, Any]]:
    prompt, company = query.prompt, query.quirks.company
    messages: list[dict[str, Any]] = [{"role": "system", "content": prompt.system}] if prompt.system else []
    for message in _with_attachments_apart(prompt.messages):
        new, last = _message(message, company), messages[-1]["role"] if messages else ""
        if new["role"] == last == "user":  # many servers' templates insist that the two sides take turns
            messages[-1]["content"] = _joined(messages[-1]["content"], new["content"])
            continue
        if (last, new["role"], company) == ("tool", "user", "mistral"):  # it refuses that order
            messages.append({"role": "assistant", "content": "OK."})
        if new["role"] == "assistant" and company == "deepseek" and prompt.tools:  # it refuses one without
            new.setdefault("reasoning_content", "")
        messages.append(new)
    return messages or [{"role": "user", "content": ""}]


def _with_attachments_apart(messages: tuple[Message, ...]) -> list[Message]:
    """A tool's message holds only text here, so what the tools returned follows the last of their results."""
    apart: list[Message] = []
    returned: tuple[Attachment, ...] = ()
    for message, following in zip(messages, (*messages[1:], None), strict=False):
        apart.append(message)
        returned += message.attachments if message.call_id else ()
        if returned and not (following and following.call_id):
            apart.append(Message("user", "The tools returned these files.", attachments=returned))
            returned = ()
    return apart


def _joined(first: Any, second: Any) -> Any:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [*_parts(first), *_parts(second)]


def _parts(content: Any) -> list[dict[str, Any]]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []


def _file(attachment: Attachment) -> dict[str, Any]:
    url = f"data:{attachment.media_type};base64,{cast(Blob, attachment.data).base64}"
    if attachment.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": attachment.name or "document.pdf", "file_data": url}}


def _id(id: str, company: str) -> str:
    if company != "mistral" or re.fullmatch("[A-Za-z0-9]{9}", id):  # the only kind that it takes
        return id
    return hashlib.sha256(id.encode(errors="replace")).hexdigest()[:9]


def _message(message: Message, company: str) -> dict[str, Any]:
    if message.call_id:
        return {"role": "tool", "tool_call_id": _id(message.call_id, company), "content": message.text}
    if message.attachments:
        return {"role": message.role, "content": [*_parts(message.text), *map(_file, message.attachments)]}
    if not message.calls:
        return {"role": message.role, "content": message.text}
    ours = isinstance(message.opaque, dict) and "calls" in message.opaque  # and not the Responses API's
    opaque = message.opaque if ours else {"message": {}, "calls": [{}] * len(message.calls)}
    calls = [
        {
            **extras,
            "id": _id(call.id, company),
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments if object_in(call.arguments) else "{}"},
        }
        for call, extras in zip(message.calls, opaque["calls"], strict=True)
    ]
    return {**opaque["message"], "role": "assistant", "content": message.text or None, "tool_calls": calls}


def _completion(data: dict[str, Any]) -> Completion:
    if data.get("error"):
        raise from_server(None, data, {})
    choice = data["choices"][0]
    message, finish = choice["message"], choice.get("finish_reason")
    if finish is None:
        raise malformed("the reply ended unfinished")
    old_style = [{"function": message["function_call"]}] if message.get("function_call") else []
    given = message.get("tool_calls") or old_style
    extras = [{k: v for k, v in call.items() if k not in ("id", "type", "function", "index")} for call in given]
    reasoning = {name: message[name] for name in _REASONING if message.get(name)}
    opaque = {"message": reasoning, "calls": extras} if given and (reasoning or any(extras)) else None
    text, finish = (message["refusal"], "refusal") if message.get("refusal") else (message.get("content"), finish)
    cited = [note["url_citation"] for note in message.get("annotations") or () if note.get("url_citation")]
    citations = dict.fromkeys(Citation(it["url"], it.get("title") or "", it.get("content") or "") for it in cited)
    calls = tuple(map(_call, given))
    return Completion(_text(text), calls, str(finish or "stop"), opaque=opaque, citations=tuple(citations))


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return checked_text(content or "")


def _call(call: dict[str, Any]) -> ToolCall:
    arguments = call["function"].get("arguments") or ""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(str(call.get("id") or ""), checked_text(call["function"]["name"]), text)


def _tally(data: dict[str, Any], company: str) -> Tally:
    from genai_prices.data_snapshot import get_snapshot

    usage = data.get("usage") or {}
    if usage.get("prompt_tokens") is None or usage.get("completion_tokens") is None:
        return Tally({})
    reader = get_snapshot().find_provider(None, "openai", None)
    counts = vars(reader.extract_usage({"model": "", "usage": _whole_numbers(usage)}, api_flavor="chat")[1])
    # xAI and Gemini leave reasoning out of the completion's tokens. It shows in the total, or in being the larger.
    written, reasoning = counts["output_tokens"], counts.get("output_reasoning_tokens", 0)
    total = int(usage.get("total_tokens") or 0)
    if apart := max(0, total - counts["input_tokens"] - written) if total else reasoning * (reasoning > written):
        counts |= {"output_tokens": written + apart, "output_reasoning_tokens": max(reasoning, apart)}
    return Tally(counts, charged(usage, company), data.get("service_tier"))


def _whole_numbers(usage: dict[str, Any]) -> dict[str, Any]:
    """Some servers give a count as text, or as null."""
    counts = {name: it for name, it in usage.items() if it is not None and name.endswith(("_tokens", "_details"))}
    return {name: _whole_numbers(it) if isinstance(it, dict) else int(it) for name, it in counts.items() if it != []}


async def _assemble(stream: AsyncIterable[Any], emit: Emit, meter: Meter) -> dict[str, Any]:
    """A stream, as the reply that would have come without one."""
    message: dict[str, Any] = {}
    calls: list[dict[str, Any]] = []
    slots: dict[Any, dict[str, Any]] = {}
    whole: dict[str, Any] = {}
    finish = None
    async for chunk in _Dicts(stream):
        whole |= {name: chunk[name] for name in ("usage", "service_tier") if chunk.get(name)}
        meter.counts = _tally(chunk, "").counts if chunk.get("usage") else meter.counts
        for choice in (chunk.get("choices") or ())[:1]:
            finish, delta = choice.get("finish_reason") or finish, choice.get("delta") or {}
            meter.written += sum(size(text) for text in _written(delta) if isinstance(text, str))
            for part in delta.pop("tool_calls", None) or ():
                index = part.pop("index", None)
                if index not in slots or _is_another_call(part, slots[index]):
                    slots[index] = {}
                    calls.append(slots[index])
                _extend(slots[index], part)
            delta["content"] = _text(delta.get("content"))
            _extend(message, delta)
            emit(delta["content"])
    return {**whole, "choices": [{"message": {**message, "tool_calls": calls}, "finish_reason": finish}]}


def _written(delta: dict[str, Any]) -> list[Any]:
    arguments = [(part.get("function") or {}).get("arguments") for part in delta.get("tool_calls") or ()]
    return [delta.get("content"), delta.get("reasoning_content") or delta.get("reasoning"), *arguments]


class _Dicts:
    """A stream's events as plain data. A generator here would be left for the collector to close."""

    def __init__(self, stream: Any) -> None:
        self._next = stream.__anext__

    def __aiter__(self) -> "_Dicts":
        return self

    async def __anext__(self) -> dict[str, Any]:
        return dict((await self._next()).to_dict(warnings=False))


def _is_another_call(part: dict[str, Any], call: dict[str, Any]) -> bool:
    """Some servers give every call the same index, and others give every piece of one call a new id."""
    new, old = part.get("function") or {}, call.get("function") or {}
    if not part.get("id") or part["id"] == call.get("id") or not new.get("name"):
        return False
    written = old.get("arguments") or ""
    if new["name"] != old.get("name") or not isinstance(written, str):
        return bool(old.get("name"))
    return bool(object_in(written)) or written.replace(" ", "") == "{}" or not (written or new.get("arguments"))


def _extend(whole: dict[str, Any], part: dict[str, Any]) -> None:
    for key, value in part.items():
        if isinstance(value, dict):
            _extend(whole.setdefault(key, {}), value)
        elif isinstance(value, (str, list)) and key in whole and key not in ("id", "type", "role", "name"):
            whole[key] += value
        elif value is not None and not whole.get(key):
            whole[key] = value
