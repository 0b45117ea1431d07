"""Google's generateContent, at the Gemini API and at Vertex."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from attrs import evolve

from ..._agent._budget import Usage
from ..._models._api import Tally
from ..._models._prompt import Completion, Message, Prompt, ToolCall, ToolSpec, object_in
from ._answers import completion_from, tally_from
from ._events import sent, words
from ._json import at, count_at, json_at, object_at, objects_at, text_at, texts_at
from ._protocol import Json, ModelProtocol, Stage
from ._requests import kind_of, label, prompt_from, tool_spec

_FINISHES = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length", "FINISH_REASON_UNSPECIFIED": ""}
_FILTERED = re.compile("SAFETY|RECITATION|BLOCKLIST|PROHIBITED_CONTENT|SPII|MODEL_ARMOR")
_WRAPPERS = ("output", "result", "return_value", "error")  # a tool's result must be an object here
_MODALITIES = {"TEXT": "text", "AUDIO": "audio", "IMAGE": "image", "DOCUMENT": "image", "VIDEO": "video"}
_BY_MODALITY = {
    "promptTokensDetails": ["input_{}_tokens"],
    "toolUsePromptTokensDetails": ["input_{}_tokens", "input_{}_tool_tokens"],
    "cacheTokensDetails": ["cache_{}_read_tokens"],
    "candidatesTokensDetails": ["output_{}_tokens"],
}
_ERRORS = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Gemini(ModelProtocol):
    name = "google"
    provider = "google"

    def target(self, path: str, body: Json) -> tuple[str, bool] | None:
        found = re.search(r"/([^/]+):(generateContent|streamGenerateContent)$", path)
        if not found or not any("parts" in it for it in _listed(body.get("contents"))):
            return None
        return found[1], found[2] == "streamGenerateContent"

    def prompt(self, body: Json) -> Prompt:
        body = _fields(body)
        config = _fields(body.get("generation_config"))
        messages = [message for it in _listed(body.get("contents")) for message in _messages(it)]
        kinds = [
            kind_of(key) for it in _listed(body.get("tools")) for key in _fields(it) if key != "function_declarations"
        ]
        schema = json_at(config, "response_json_schema") or json_at(config, "response_schema")
        effort = text_at(_fields(config.get("thinking_config")), "thinking_level").lower()
        return prompt_from(
            [_text(_parts(body.get("system_instruction")))], messages, _tools(body), kinds, schema, effort
        )

    def history(self, body: Json) -> Any:
        return {key: _fields(body).get(key) for key in ("contents", "cached_content")}

    def longest_reply(self, body: Json, default: int) -> int:
        config = _fields(_fields(body).get("generation_config"))
        return (count_at(config, "max_output_tokens") or default) * (count_at(config, "candidate_count") or 1)

    def required_tools(self, body: Json) -> tuple[str, ...]:
        config = _fields(_fields(_fields(body).get("tool_config")).get("function_calling_config"))
        if text_at(config, "mode").upper() != "ANY":
            return ()
        return tuple(texts_at(config, "allowed_function_names") or (tool.name for tool in _tools(body)))

    def stage(self, event: Json) -> Stage:
        """None is the last, since nothing marks the end, and the usage may follow the finish."""
        return "finishing" if _finish(event) or event.get("error") else "more"

    def read(self, answer: Json) -> tuple[Completion, Tally]:
        return self.read_stream([answer])

    def read_stream(self, events: Sequence[Json]) -> tuple[Completion, Tally]:
        parts = [part for event in events for part in _parts(_candidate(event).get("content"))]
        text = "".join(text_at(part, "text") for part in parts if not part.get("thought"))
        finish = next(filter(None, map(_finish, reversed(events))), "")
        failed = any(event.get("error") for event in events)
        return completion_from(text, _calls(parts), "" if failed else finish), _tally(events)

    def write(self, completion: Completion, model: str, number: str) -> Json:
        parts: list[Json] = [{"text": completion.text}] if completion.text or not completion.calls else []
        for call in completion.calls:
            parts.append({"functionCall": {"id": call.id, "name": call.name, "args": object_in(call.arguments)}})
        reason = "MAX_TOKENS" if completion.finish == "length" else "STOP"
        return _chunk(parts, model, number, finishReason=reason) | {"usageMetadata": _written_usage(completion)}

    def write_stream(self, completion: Completion, model: str, number: str) -> list[str]:
        *first, last = words(completion.text) or [""]
        chunks = [_chunk([{"text": word}], model, number) for word in first]
        return [sent(it) for it in (*chunks, self.write(evolve(completion, text=last), model, number))]

    def write_error(self, status: int, message: str) -> Json:
        kind = _ERRORS.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": kind}}


def _fields(value: Any) -> Json:
    """In snake case. Google takes either case, and its own SDK mixes them."""
    given = object_at(value).items()
    return {re.sub("[A-Z]", r"_\g<0>", key).lower(): it for key, it in given if it is not None}


def _listed(value: Any) -> list[Json]:
    """Google takes one object for a list of one."""
    return [value] if isinstance(value, dict) else objects_at(value)


def _parts(content: Any) -> list[Json]:
    return [_fields(it) for it in _listed(at(content, "parts"))]


def _tools(body: Json) -> list[ToolSpec]:
    declared = [it for tool in _listed(body.get("tools")) for it in _listed(_fields(tool).get("function_declarations"))]
    return [
        tool_spec(it, "parameters" if "parameters" in it else "parameters_json_schema") for it in map(_fields, declared)
    ]


def _text(parts: list[Json]) -> str:
    return "\n".join(filter(None, (text_at(it, "text") or _label(it) for it in parts if not it.get("thought"))))


def _label(part: Json) -> str:
    file = _fields(part.get("inline_data") or part.get("file_data"))
    return (label(text_at(file, "mime_type")) or "[file]") if file else ""


def _calls(parts: list[Json]) -> list[ToolCall]:
    calls = [call for part in parts if (call := object_at(part, "function_call"))]
    return [ToolCall(text_at(it, "id"), text_at(it, "name"), json_at(it, "args") or "{}") for it in calls]


def _messages(content: Json) -> Iterator[Message]:
    parts = _parts(content)
    if content.get("role") == "model":
        calls = tuple(evolve(call, id=call.id or call.name) for call in _calls(parts))
        yield Message("assistant", _text(parts), calls)
        return
    results = [result for part in parts if (result := object_at(part, "function_response"))]
    for result in results:
        keys = list(response := object_at(result, "response"))
        said = json_at(response, *keys) if len(keys) == 1 and keys[0] in _WRAPPERS else json_at(response)
        text = "\n".join(filter(None, [said, _text(_parts(result))]))
        id = text_at(result, "id") or text_at(result, "name")
        yield Message("error" if keys == ["error"] else "result", text, call_id=id)
    if (text := _text(parts)) or not results:
        yield Message("user", text)


def _candidate(event: Json) -> Json:
    return next((it for it in objects_at(event, "candidates") if not it.get("index")), {})


def _finish(event: Json) -> str:
    reason = text_at(_candidate(event), "finishReason")
    if _FILTERED.search(reason) or at(event, "promptFeedback", "blockReason"):
        return "content_filter"
    return _FINISHES.get(reason, reason)


def _tally(events: Sequence[Json]) -> Tally:
    # Each count is the total so far, and a later chunk may leave it out.
    usage = {name: it for event in events for name, it in object_at(event, "usageMetadata").items() if it}
    names = "promptTokenCount", "toolUsePromptTokenCount", "candidatesTokenCount", "thoughtsTokenCount"
    prompt, tools, said, thoughts = (count_at(usage, name) for name in names)
    if not (prompt or tools or said or thoughts):
        return Tally({})
    parts = Counter(input_tool_tokens=tools, output_reasoning_tokens=thoughts, web_searches=_searches(events))
    parts["cache_read_tokens"] = count_at(usage, "cachedContentTokenCount")
    for field, forms in _BY_MODALITY.items():
        for detail in objects_at(usage, field):
            if modality := _MODALITIES.get(text_at(detail, "modality")):
                parts.update({form.format(modality): count_at(detail, "tokenCount") for form in forms})
    return tally_from(prompt + tools, said + thoughts, parts, usage, text_at(usage, "serviceTier").lower())


def _searches(events: Sequence[Json]) -> int:
    """Since Gemini 3 each query is charged. Before that a prompt is, once, if a search found anything."""
    grounds = [it.get("groundingMetadata") for event in events for it in objects_at(event, "candidates")]
    queries = {query for it in grounds for query in texts_at(it, "webSearchQueries") if query.strip()}
    if not any(re.search(r"gemini-[12]\b", text_at(event, "modelVersion")) for event in events):
        return len(queries)
    found = any(at(chunk, "web", "uri") for it in grounds for chunk in objects_at(it, "groundingChunks"))
    return int(bool(queries) and found)


def _chunk(parts: list[Json], model: str, number: str, **ending: str) -> Json:
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **ending}
    return {"candidates": [candidate], "modelVersion": model, "responseId": f"response_{number}"}


def _written_usage(completion: Completion) -> Json:
    usage = completion.usage or Usage()
    return {
        "promptTokenCount": usage.input_tokens,
        "cachedContentTokenCount": usage.cached_tokens,
        "candidatesTokenCount": usage.output_tokens - usage.reasoning_tokens,
        "thoughtsTokenCount": usage.reasoning_tokens,
        "totalTokenCount": usage.tokens,
    }
