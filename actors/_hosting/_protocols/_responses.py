"""OpenAI's Responses."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..._agent._budget import Usage
from ..._models._api import Tally
from ..._models._prompt import Completion, Message, Prompt, ToolCall, ToolSpec
from ._answers import CREATED, completion_from, openai_error, tally_from
from ._events import sent, words
from ._json import at, count_at, json_at, object_at, objects_at, text_at
from ._protocol import Json, ModelProtocol, Stage
from ._requests import INSTRUCTING, conversation_in, instructions_in, kind_of, prompt_from, text_of, tool_spec

_TOOLS = ("function", "custom")
_CALLS = ("function_call", "custom_tool_call")
_ENDS = ("response.completed", "response.incomplete", "response.failed", "error")


class Responses(ModelProtocol):
    name = "openai-responses"
    provider = "openai"

    def target(self, path: str, body: Json) -> tuple[str, bool] | None:
        if not path.removesuffix("/").endswith("/responses"):
            return None
        model, items = text_at(body, "model"), _input(body)
        if items is None:
            asks = bool(body.get("previous_response_id") or body.get("conversation") or body.get("instructions"))
        else:
            asks = isinstance(items, list) and all(at(it, "role") or at(it, "type") or at(it, "id") for it in items)
        stored = text_at(body, "prompt", "id").startswith("pmpt_")  # which names its own model
        return (model, body.get("stream") is True) if stored or (model and asks) else None

    def prompt(self, body: Json) -> Prompt:
        messages: list[Message] = []
        for message in filter(None, map(_message, objects_at(_input(body)))):
            if message.calls and messages and messages[-1].role == "assistant":  # one reply is several items
                last = messages.pop()
                message = Message("assistant", last.text, (*last.calls, *message.calls))
            messages.append(message)
        instructions = [text_at(body, "instructions"), *instructions_in(body, "input")]
        kinds = [kind_of(text_at(it, "type")) for it in _offered(body) if it.get("type") not in _TOOLS]
        schema, effort = json_at(body, "text", "format", "schema"), text_at(body, "reasoning", "effort")
        return prompt_from(instructions, messages, _tools(body), kinds, schema, effort)

    def history(self, body: Json) -> Any:
        return {
            "input": conversation_in(_input(body)),
            "variables": at(body, "prompt", "variables"),
            "previous_response_id": body.get("previous_response_id"),
            "conversation": at(body, "conversation", "id") or body.get("conversation"),
        }

    def longest_reply(self, body: Json, default: int) -> int:
        return count_at(body, "max_output_tokens") or default

    def required_tools(self, body: Json) -> tuple[str, ...]:
        if (choice := body.get("tool_choice")) == "required":
            return tuple(tool.name for tool in _tools(body))
        chosen = objects_at(choice, "tools") if at(choice, "mode") == "required" else [choice]
        return tuple(text_at(it, "name") for it in chosen if at(it, "type") in _TOOLS)

    def stage(self, event: Json) -> Stage:
        return "last" if event.get("type") in _ENDS else "more"

    def read(self, answer: Json) -> tuple[Completion, Tally]:
        items = objects_at(answer, "output")
        parts = [part for item in items if item.get("type") == "message" for part in objects_at(item, "content")]
        text, refusal = ("".join(text_at(part, key) for part in parts) for key in ("text", "refusal"))
        finish = _finish(answer)
        calls = [_call(item) for item in items if item.get("type") in _CALLS]
        return completion_from(text or refusal, calls, "refusal" if refusal and finish else finish), _tally(answer)

    def read_stream(self, events: Sequence[Json]) -> tuple[Completion, Tally]:
        answer: Json = {}
        items: dict[int, Json] = {}
        pieces: dict[int, list[str]] = {}
        for event in events:
            answer, index = object_at(event, "response") or answer, count_at(event, "output_index")
            match event.get("type"):
                case "response.output_item.added" | "response.output_item.done":
                    items[index], pieces[index] = object_at(event, "item"), []
                case "response.output_text.delta" | "response.function_call_arguments.delta":
                    pieces.setdefault(index, []).append(text_at(event, "delta"))
        for index, written in pieces.items():
            if text := "".join(written):
                items[index] = {
                    "type": "message",
                    **items.get(index, {}),
                    "content": [{"text": text}],
                    "arguments": text,
                }
        # Some servers do not repeat the output at the end.
        return self.read(answer | {"output": objects_at(answer, "output") or list(items.values())})

    def write(self, completion: Completion, model: str, number: str) -> Json:
        status = "incomplete" if completion.finish == "length" else "completed"
        output: list[Json] = []
        if completion.text or not completion.calls:
            part = {"type": "output_text", "text": completion.text, "annotations": [], "logprobs": []}
            output.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [part]})
        for index, call in enumerate(completion.calls):
            fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
            output.append({"type": "function_call", "id": f"fc_{number}_{index}", **fields})
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": CREATED,
            "model": model,
            "status": status,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
            "output": [item | {"status": status} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": _written_usage(completion),
        }

    def write_stream(self, completion: Completion, model: str, number: str) -> list[str]:
        whole = self.write(completion, model, number)
        begun: Json = whole | {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
        events: list[tuple[str, Json]] = [("created", {"response": begun}), ("in_progress", {"response": begun})]
        for index, item in enumerate(whole["output"]):
            events += [(kind, {"output_index": index, **fields}) for kind, fields in _item_events(item)]
        events.append((whole["status"], {"response": whole}))
        return [
            sent({"type": f"response.{kind}", "sequence_number": place, **fields}, named=True)
            for place, (kind, fields) in enumerate(events)
        ]

    def write_error(self, status: int, message: str) -> Json:
        return openai_error(status, message)


def _input(body: Json) -> Any:
    given = body.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def _offered(body: Json) -> list[Json]:
    """A namespace stands for the tools in it."""
    return [it for tool in objects_at(body, "tools") for it in objects_at(tool, "tools") or [tool]]


def _tools(body: Json) -> list[ToolSpec]:
    return [tool_spec(it, "parameters") for it in _offered(body) if it.get("type") in _TOOLS]


def _message(item: Json) -> Message | None:
    if item.get("type") in _CALLS:
        return Message("assistant", "", (_call(item),))
    if text_at(item, "type").endswith("_call_output"):
        return Message("result", text_of(item.get("output")), call_id=text_at(item, "call_id"))
    if item.get("role") in (None, *INSTRUCTING):  # reasoning, or the work of the provider's own tools
        return None
    return Message("assistant" if item["role"] == "assistant" else "user", text_of(item.get("content")))


def _call(item: Json) -> ToolCall:
    return ToolCall(
        text_at(item, "call_id"), text_at(item, "name"), json_at(item, "arguments") or text_at(item, "input")
    )


def _finish(answer: Json) -> str:
    if answer.get("status") == "incomplete":
        reason = text_at(answer, "incomplete_details", "reason")
        return "length" if reason in ("", "max_output_tokens") else reason
    return "stop" if answer.get("status") == "completed" and not answer.get("error") else ""


def _tally(answer: Json) -> Tally:
    usage = object_at(answer, "usage")
    if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
        return Tally({})
    parts = {
        "cache_read_tokens": count_at(usage, "input_tokens_details", "cached_tokens"),
        "cache_write_tokens": count_at(usage, "input_tokens_details", "cache_write_tokens"),
        "output_reasoning_tokens": count_at(usage, "output_tokens_details", "reasoning_tokens"),
        "web_searches": _searches(answer),
    }
    read, written = count_at(usage, "input_tokens"), count_at(usage, "output_tokens")
    return tally_from(read, written, parts, usage, text_at(answer, "service_tier"))


def _searches(answer: Json) -> int:
    if (stated := at(answer, "tool_usage", "web_search", "num_requests")) is not None:
        return count_at(stated)
    actions = [at(it, "action", "type") for it in objects_at(answer, "output") if it.get("type") == "web_search_call"]
    return actions.count("search")  # opening a page is free


def _written_usage(completion: Completion) -> Json:
    usage = completion.usage or Usage()
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": completion.cache_written},
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    place, begun = {"item_id": item["id"]}, item | {"status": "in_progress"}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": begun | {"arguments": ""}}
        yield "function_call_arguments.delta", {**place, "delta": item["arguments"]}
        yield "function_call_arguments.done", {**place, "name": item["name"], "arguments": item["arguments"]}
    else:
        place, part = place | {"content_index": 0}, item["content"][0]
        yield "output_item.added", {"item": begun | {"content": []}}
        yield "content_part.added", {**place, "part": part | {"text": ""}}
        for word in words(part["text"]):
            yield "output_text.delta", {**place, "delta": word, "logprobs": []}
        yield "output_text.done", {**place, "text": part["text"], "logprobs": []}
        yield "content_part.done", {**place, "part": part}
    yield "output_item.done", {"item": item}
