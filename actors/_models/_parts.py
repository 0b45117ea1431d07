"""Our messages as Pydantic AI's, and its response as a completion, with no timestamp, address or random id."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import messages as ai

from .._replies._actions import Citation, as_text
from ._api import Query
from ._errors import checked_text, malformed
from ._prompt import PAUSED, Completion, Message, ToolCall, object_in
from ._secrets import encodable

_RANDOM_ID = re.compile(r"pyd_ai_[0-9a-f]+")
_FINISH = {"tool_call": "tool_calls"}
_SCRIPTED = ("test", "function")  # Pydantic AI's own fakes, which give no reason for ending
_CREDENTIALS = ("authorization_token", "headers", "url")
_PLAIN = {"part_kind", "content", "tool_name", "tool_call_id"}
_BLANK = "[An empty message.]"  # Claude refuses a blank one, and then every later request of that conversation


class Exchange:
    """Writes a prompt for one model, and reads its answer.

    A model that `binds` refuses its own thinking once anything before that has changed, as in a second round or after
    a trim. So a digest of what came before is kept with the thinking, which goes back only while that holds.
    """

    def __init__(self, query: Query, provider: str, binds: bool) -> None:
        prompt = query.prompt
        self.messages: list[ai.ModelMessage] = []
        self._provider, self._binds = provider, binds
        self._continues = any(message.role == "assistant" for message in prompt.messages[-1:])
        added = [query.settings.get(name) for name in ("system", "tools")]
        self._digest = hashlib.sha256(_bytes(query.model, prompt.system, prompt.tools, _public(query), added))
        self._names = {call.id: call.name for message in prompt.messages for call in message.calls}
        for index, message in enumerate(prompt.messages):
            if message.role == "assistant":
                self._add_reply(message, past=index < len(prompt.earlier))
            else:
                self._add(ai.ModelRequest([self._request_part(message)]))
                self._pass(message)
        if not self.messages:
            self._add(ai.ModelRequest([ai.UserPromptPart("")]))

    def _add(self, message: Any) -> None:
        if self.messages and type(last := self.messages[-1]) is type(message):
            last.parts = [*last.parts, *message.parts]
        elif message.parts:
            self.messages.append(message)

    def _pass(self, message: Message, *thinking: object) -> None:
        if self._binds:
            self._digest.update(_bytes(message.role, message.text, message.calls, message.call_id, thinking))
            for attachment in message.attachments:
                self._digest.update(attachment.data)

    def _request_part(self, message: Message) -> ai.ModelRequestPart:
        text = encodable(message.text)
        files = [ai.BinaryContent(bytes(it.data), media_type=it.media_type) for it in message.attachments]
        content: Any = [*filter(None, [text]), *files] if files else text
        if not message.call_id:
            return ai.UserPromptPart(content if files or text.strip() else _BLANK)
        outcome: Any = "failed" if message.role == "error" else "success"
        return ai.ToolReturnPart(self._names.get(message.call_id, ""), content, _id(message.call_id), outcome=outcome)

    def _add_reply(self, message: Message, past: bool) -> None:
        kept = _from_blocks(message.opaque) if isinstance(message.opaque, list) else message.opaque
        if not kept or "parts" not in kept:
            kept = {"parts": [{"part_kind": "text", "content": message.text}]}
            kept["parts"] += [{"part_kind": "tool-call"}] * len(message.calls)
        # Thinking with no digest was recorded by the first release.
        stale = kept["before"] != self._digest.hexdigest() if "before" in kept else self._binds and past
        stored = [it for it in kept["parts"] if not (stale and it["part_kind"] == "thinking")]
        calls = iter(message.calls)
        filled = [it | _call_fields(next(calls)) if it["part_kind"] == "tool-call" else it for it in stored]
        said = [it for it in filled if it["part_kind"] != "text" or it["content"].strip()]
        parts = _adapter().validate_python(encodable(said))
        self._add(ai.ModelResponse(parts, provider_name=self._provider, provider_details=kept.get("details")))
        self._pass(message, *(it.get("signature") for it in stored if it["part_kind"] == "thinking"))

    def read(self, response: ai.ModelResponse) -> Completion:
        details = response.provider_details or {}
        if refusal := details.get("refusal"):
            return Completion(_text(response) or str(refusal), finish="refusal")
        own_word, word = details.get("finish_reason"), response.finish_reason
        if self._provider in _SCRIPTED:
            word = word or "stop"
        if not (own_word or word):
            raise malformed("the reply ended unfinished")
        finish = str(own_word if own_word and (self._provider == "anthropic" or word in (None, "error")) else word)
        calls = tuple(_tool_call(part) for part in response.parts if isinstance(part, ai.ToolCallPart))
        opaque = self._opaque(response, finish == PAUSED or self._continues) if calls or finish == PAUSED else None
        citations = tuple(dict.fromkeys(_citations(response)))
        return Completion(_text(response), calls, _FINISH.get(finish, finish), opaque=opaque, citations=citations)

    def _opaque(self, response: ai.ModelResponse, paused: bool) -> Any:
        """What must go back with the calls: thinking, signatures, and the work of the provider's own tools."""
        parts = _stored([part for part in response.parts if not isinstance(part, ai.FilePart)])
        if not paused and all(part.keys() <= _PLAIN and part["part_kind"] != "thinking" for part in parts):
            return None
        if self._provider == "anthropic" and not (self._binds or paused) and (blocks := _as_blocks(parts)):
            return blocks
        opaque: dict[str, Any] = {"parts": parts}
        if container := (response.provider_details or {}).get("container_id"):
            opaque["details"] = {"container_id": container}
        return opaque | {"before": self._digest.hexdigest()} if self._binds else opaque


def _bytes(*parts: object) -> bytes:
    return as_text(parts).encode(errors="replace")


def _public(query: Query) -> list[dict[str, Any]]:
    """The native tools without their credentials, which a recorded digest must not depend on."""
    return [{name: it for name, it in tool.items() if name not in _CREDENTIALS} for tool in query.native_tools]


def _id(id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", id)  # it may be another provider's


def _call_fields(call: ToolCall) -> dict[str, Any]:
    return {"tool_name": call.name, "tool_call_id": _id(call.id), "args": object_in(call.arguments)}


def _tool_call(part: ai.ToolCallPart) -> ToolCall:
    given = part.args or {}
    arguments = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    id = "" if _RANDOM_ID.search(part.tool_call_id or "") else part.tool_call_id or ""
    return ToolCall(id, checked_text(part.tool_name), arguments)


def _text(response: ai.ModelResponse) -> str:
    return "".join(part.content for part in response.parts if isinstance(part, ai.TextPart))


def _citations(response: ai.ModelResponse) -> Iterator[Citation]:
    for part in response.parts:
        for citation in getattr(part, "citations", None) or ():
            for source in citation.sources:
                yield Citation(getattr(source, "url", ""), source.title or "", "\n".join(source.excerpts))


@cache
def _adapter() -> TypeAdapter[list[ai.ModelResponsePart]]:
    return TypeAdapter(list[ai.ModelResponsePart])


def _stored(parts: Sequence[ai.ModelResponsePart]) -> list[dict[str, Any]]:
    """As plain data. The message has the calls' arguments, and ids that Pydantic AI made up become numbers."""
    numbers: dict[str, int] = {}
    text = _adapter().dump_json(list(parts), exclude={"__all__": {"timestamp"}}).decode()
    text = _RANDOM_ID.sub(lambda id: f"made_{numbers.setdefault(id[0], len(numbers))}", text)
    return [
        {name: it for name, it in part.items() if it is not None and (name, part["part_kind"]) != ("args", "tool-call")}
        for part in json.loads(text)
    ]


def _as_blocks(parts: list[dict[str, Any]]) -> list[dict[str, Any]] | None:
    """Anthropic's own blocks, as the first release recorded them, if they say it all."""
    blocks = []
    for part in parts:
        match part:
            case {"part_kind": "thinking", "id": "redacted_thinking", "signature": data}:
                blocks.append({"data": data, "type": "redacted_thinking"})
            case {"part_kind": "thinking", "content": thinking, "signature": signature}:
                blocks.append({"signature": signature, "thinking": thinking, "type": "thinking"})
            case {"part_kind": "text", "content": text} if part.keys() <= _PLAIN:
                blocks.append({"text": text, "type": "text"})
            case {"part_kind": "tool-call", "tool_call_id": id, "tool_name": name} if part.keys() <= _PLAIN:
                blocks.append({"id": id, "name": name, "type": "tool_use"})
            case _:
                return None
    return blocks


def _from_blocks(blocks: list[dict[str, Any]]) -> dict[str, Any]:
    thinking = {"part_kind": "thinking", "provider_name": "anthropic"}
    parts: list[dict[str, Any]] = []
    for block in blocks:
        match block:
            case {"type": "redacted_thinking", "data": data}:
                parts.append({**thinking, "id": "redacted_thinking", "content": "", "signature": data})
            case {"type": "thinking"}:
                parts.append({**thinking, "content": block.get("thinking") or "", "signature": block.get("signature")})
            case {"type": "text", "text": text}:
                parts.append({"part_kind": "text", "content": text})
            case {"type": "tool_use"}:
                parts.append({"part_kind": "tool-call"})
    return {"parts": parts}
