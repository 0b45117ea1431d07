"""OpenAI's Chat Completions, as the many servers that speak it do."""

import re
from collections.abc import Sequence
from typing import Any

from attrs import evolve

from ..._agent._budget import Usage
from ..._models._api import Tally
from ..._models._prompt import Completion, Message, Prompt, ToolCall, ToolSpec, object_in
from ._answers import CREATED, completion_from, openai_error, tally_from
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


class ChatCompletions(ModelProtocol):
    name = "openai-chat"
    provider = "openai"

    def target(self, path: str, body: Json) -> tuple[str, bool] | None:
        found = re.search(r"(?:/deployments/([^/]+))?/chat/completions/?$", path)
        if not found or not is_conversation(body.get("messages")):
            return None
        return text_at(body, "model") or found[1] or "", body.get("stream") is True

    def prompt(self, body: Json) -> Prompt:
        messages = [_message(it) for it in objects_at(body, "messages") if it.get("role") not in INSTRUCTING]
        kinds = [kind_of(text_at(it, "type")) for it in objects_at(body, "tools") if not _definition(it)]
        kinds += ["web_search"] if body.get("web_search_options") is not None else []
        schema, effort = json_at(body, "response_format", "json_schema", "schema"), text_at(body, "reasoning_effort")
        return prompt_from(instructions_in(body, "messages"), messages, _tools(body), kinds, schema, effort)

    def history(self, body: Json) -> Any:
        return conversation_in(body.get("messages"))

    def longest_reply(self, body: Json, default: int) -> int:
        each = count_at(body, "max_completion_tokens") or count_at(body, "max_tokens") or default
        return each * (count_at(body, "n") or 1)

    def required_tools(self, body: Json) -> tuple[str, ...]:
        choice = body.get("tool_choice")
        if choice in ("required", "any"):
            return tuple(tool.name for tool in _tools(body))
        limited = at(choice, "allowed_tools", "mode") == "required"
        chosen = objects_at(choice, "allowed_tools", "tools") if limited else [choice]
        names = [text_at(it, "name") for it in (*map(_definition, chosen), body.get("function_call"))]
        return tuple(filter(None, names))

    def stage(self, event: Json) -> Stage:
        """None is the last: the usage may follow the finish, or not, and `[DONE]` is no event."""
        choices = objects_at(event, "choices")
        ending = any(it.get("finish_reason") for it in choices) if choices else event.get("usage")
        return "finishing" if ending or event.get("error") else "more"

    def read(self, answer: Json) -> tuple[Completion, Tally]:
        choice = _first_choice(answer)
        message, finish = object_at(choice, "message"), choice.get("finish_reason")
        refusal = text_at(message, "refusal")
        if answer.get("error") or not isinstance(finish, str) or finish == "error":
            finish = ""
        else:
            finish = "refusal" if refusal else finish or "stop"
        return completion_from(refusal or _said(message), _calls(message), finish), _tally(answer)

    def read_stream(self, events: Sequence[Json]) -> tuple[Completion, Tally]:
        choices = [_first_choice(event) for event in events]
        deltas = [object_at(choice, "delta") for choice in choices]
        message = {"content": "".join(map(_said, deltas)), "refusal": "".join(text_at(it, "refusal") for it in deltas)}
        finish = next((it["finish_reason"] for it in reversed(choices) if it.get("finish_reason")), None)
        whole = {key: it[key] for it in events for key in ("usage", "service_tier", "error") if it.get(key)}
        calls = [_written_call(call) for call in _joined_calls(deltas)]
        return self.read(whole | {"choices": [{"message": {**message, "tool_calls": calls}, "finish_reason": finish}]})

    def write(self, completion: Completion, model: str, number: str) -> Json:
        message: Json = {"role": "assistant", "content": completion.text, "refusal": None}
        if completion.calls:
            message |= {"content": completion.text or None, "tool_calls": list(map(_written_call, completion.calls))}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": completion.finish}
        return _head("chat.completion", model, number) | {"choices": [choice], "usage": _written_usage(completion)}

    def write_stream(self, completion: Completion, model: str, number: str) -> list[str]:
        deltas: list[Json] = [{"role": "assistant", "content": None if completion.calls else ""}]
        deltas += [{"content": word} for word in words(completion.text)]
        for index, call in enumerate(completion.calls):
            deltas.append({"tool_calls": [{"index": index, **_written_call(evolve(call, arguments=""))}]})
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": call.arguments}}]})
        chunks: list[Json] = [{"choices": [{"index": 0, "delta": it, "finish_reason": None}]} for it in deltas]
        # With a choice, since a client that has not asked for the usage may count on one in every chunk.
        last = {"index": 0, "delta": {}, "finish_reason": completion.finish}
        chunks.append({"choices": [last], "usage": _written_usage(completion)})
        return [*(sent(_head("chat.completion.chunk", model, number) | it) for it in chunks), "data: [DONE]\n\n"]

    def write_error(self, status: int, message: str) -> Json:
        return openai_error(status, message)


def _definition(tool: Any) -> Json:
    return object_at(tool, "function") or object_at(tool, "custom")


def _tools(body: Json) -> list[ToolSpec]:
    definitions = [*map(_definition, objects_at(body, "tools")), *objects_at(body, "functions")]
    return [tool_spec(it, "parameters") for it in definitions if it]


def _message(message: Json) -> Message:
    role, text = message.get("role"), text_of(message.get("content"))
    if role in ("tool", "function"):
        return Message("result", text, call_id=text_at(message, "tool_call_id") or text_at(message, "name"))
    if role == "assistant":
        return Message("assistant", text or text_at(message, "refusal"), tuple(_calls(message)))
    return Message("user", text)


def _first_choice(answer: Json) -> Json:
    return next((it for it in objects_at(answer, "choices") if not it.get("index")), {})


def _said(message: Json) -> str:
    parts = [text_at(it, "text") for it in objects_at(message, "content") if it.get("type") == "text"]
    return text_at(message, "content") or "".join(parts)


def _given_calls(message: Json) -> list[Json]:
    old_style = object_at(message, "function_call")
    return objects_at(message, "tool_calls") or ([{"function": old_style}] if old_style else [])


def _call(call: Json) -> ToolCall:
    arguments = json_at(call, "function", "arguments") or text_at(call, "custom", "input")
    return ToolCall(json_at(call, "id"), text_at(_definition(call), "name"), arguments)


def _calls(message: Json) -> list[ToolCall]:
    return [_call(it) for it in _given_calls(message)]


def _joined_calls(deltas: Sequence[Json]) -> list[ToolCall]:
    calls: list[ToolCall] = []
    places: dict[int, int] = {}
    for given in (it for delta in deltas for it in _given_calls(delta)):
        index, piece = count_at(given, "index"), _call(given)
        if index not in places or _begins_another(piece, call := calls[places[index]]):
            places[index] = len(calls)
            calls.append(piece)
        else:
            joined = ToolCall(call.id or piece.id, call.name or piece.name, call.arguments + piece.arguments)
            calls[places[index]] = joined
    return calls


def _begins_another(piece: ToolCall, call: ToolCall) -> bool:
    """Some servers give every call the same index, and others give every piece of one call a new id."""
    if piece.id in ("", call.id) or not (piece.name and call.name):
        return False
    whole = object_in(call.arguments) or call.arguments.replace(" ", "") == "{}"
    return piece.name != call.name or bool(whole) or not (call.arguments or piece.arguments)


def _tally(answer: Json) -> Tally:
    usage = object_at(answer, "usage")
    if usage.get("prompt_tokens") is None or usage.get("completion_tokens") is None:
        return Tally({})
    read, written, total = (count_at(usage, f"{name}_tokens") for name in ("prompt", "completion", "total"))
    reasoning = count_at(usage, "completion_tokens_details", "reasoning_tokens")
    # xAI and Gemini leave reasoning out of the completion's tokens. It shows in the total, or in being the larger.
    apart = max(0, total - read - written) if total else reasoning * (reasoning > written)
    parts = {
        "cache_read_tokens": count_at(usage, "prompt_tokens_details", "cached_tokens"),
        "cache_write_tokens": count_at(usage, "prompt_tokens_details", "cache_write_tokens"),
        "input_audio_tokens": count_at(usage, "prompt_tokens_details", "audio_tokens"),
        "output_audio_tokens": count_at(usage, "completion_tokens_details", "audio_tokens"),
        "output_reasoning_tokens": max(reasoning, apart),
    }
    return tally_from(read, written + apart, parts, usage, text_at(answer, "service_tier"))


def _head(kind: str, model: str, number: str) -> Json:
    return {"id": f"chatcmpl-{number}", "object": kind, "created": CREATED, "model": model}


def _written_call(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _written_usage(completion: Completion) -> Json:
    usage = completion.usage or Usage()
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": completion.cache_written},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
