"""A view as a request that any provider can take, and the provider's answer as a reply."""

import hashlib
import json
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal

from attrs import evolve, frozen

from .. import _stored as stored
from .._agent._budget import Usage
from .._agent._conversation import call_ids
from .._agent._view import Note, View
from .._replies._actions import Call, Citation, Handoff, Reply, as_text
from .._replies._attachments import Attachment, with_labels
from .._replies._reader import reply_schema
from ._strict import unwrap

if TYPE_CHECKING:
    from ._model import Model


@stored.tool_call
@frozen
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them


@stored.message
@frozen
class Message:
    role: Literal["user", "assistant", "result", "error"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    opaque: Any = None
    attachments: tuple[Attachment, ...] = ()


PAUSED = "pause_turn"  # the provider has not finished with its own tools, and goes on if it is sent its reply

# Providers want a user's message before any reply.
_OPENER = Message("user", "What you said earlier in this work follows.")


@stored.tool_spec
@frozen
class ToolSpec:
    name: str
    description: str
    schema: str  # JSON text, which a recording holds only once


@stored.prompt
@frozen
class Prompt:
    """The messages are in three parts that each grow at the end, so that a recording can share their starts."""

    system: str
    earlier: tuple[Message, ...]
    asked: tuple[Message, ...]
    since: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    schema: str | None
    effort: str | None = None
    native_tools: tuple[str, ...] = ()  # only their kinds, since their options may hold addresses and keys

    @property
    def messages(self) -> tuple[Message, ...]:
        return (*self.earlier, *self.asked, *self.since)

    @property
    def attachments(self) -> list[Attachment]:
        return [attachment for message in self.messages for attachment in message.attachments]

    def followed_by(self, message: Message) -> "Prompt":
        return evolve(self, since=(*self.since, message))

    @property
    def size(self) -> int:
        """In bytes, with room for what a provider puts around each part. No tokenizer makes more tokens than this."""
        texts = [self.system, self.schema or "", *(tool.name + tool.description + tool.schema for tool in self.tools)]
        for message in self.messages:
            texts += [message.text, *(call.id + call.name + call.arguments for call in message.calls)]
            texts += [as_text(message.opaque)] if message.opaque else []
        return sum(size(text) + 16 for text in texts if text)


@stored.completion
@frozen
class Completion:
    """A provider's answer. `usage` is None if it did not count; `cache_written` is part of its input.

    `usd` is there only if the recorded price does not give it.
    """

    text: str
    calls: tuple[ToolCall, ...] = ()
    finish: str = "stop"  # the provider's own word
    usage: Usage | None = None
    cache_written: int = 0
    opaque: Any = None
    citations: tuple[Citation, ...] = ()
    cache_written_1h: int = 0  # part of `cache_written`
    searches: int = 0
    usd: Decimal | None = None
    model: str = ""  # the one that gave it, once it has been lent to another


def size(text: str) -> int:
    return len(text.encode(errors="replace"))


def tokens_in(size: int) -> int:
    return (size + 3) // 4


def prompt_of(view: View, model: "Model") -> Prompt:
    earlier = [_earlier(note, view, model.name) for note in view.conversation]
    if earlier and earlier[0].role != "user":
        earlier.insert(0, _OPENER)
    if view.since:
        earlier.append(_OPENER)
    earlier += _messages(view.history[: view.since], view, model.name)
    asked, sent = [_user(view.task, view.attachments)], set(view.attachments)
    for note in view.inputs:
        asked.append(_user(str(note), tuple(it for it in note.attachments if it not in sent)))
        sent.update(note.attachments)
    asked += [_user(view.instruction), _user(view.hint)]
    tools = [ToolSpec(_wire_name(tool.name), tool.description, as_text(tool.schema)) for tool in view.tools]
    return Prompt(
        view.persona,
        tuple(earlier),
        tuple(message for message in asked if message.text or message.attachments),
        _messages(view.history[view.since :], view, model.name),
        (*tools, _handoff_tool(view)) if view.handoffs else tuple(tools),
        as_text(reply_schema(view.expects, view.options)) if model.send_schema and view.expects is not str else None,
        model.effort,
        tuple(tool["kind"] for tool in model.native_tools),
    )


def _user(text: str, attachments: tuple[Attachment, ...] = ()) -> Message:
    return Message("user", with_labels(text, attachments), attachments=attachments)  # so that it knows their names


def _earlier(note: Note, view: View, model: str) -> Message:
    if note.kind == "answer":
        return Message("assistant", note.text)
    return _message(note, view, model) if note.owner else _user(note.text, note.attachments)


def _messages(notes: Iterable[Note], view: View, model: str) -> tuple[Message, ...]:
    return tuple(_message(note, view, model) for note in notes)


def _message(note: Note, view: View, model: str) -> Message:
    if note.call_id:
        role: Literal["error", "result"] = "error" if note.kind == "error" else "result"
        return Message(role, note.text, call_id=note.call_id, attachments=note.attachments)
    if note.kind != "reply":
        return _user(note.text if note.kind == "correction" else str(note), note.attachments)
    if not isinstance(reply := note.value, Reply):
        return Message("assistant", note.text)
    # A signature is good only at the model that made it.
    opaque = reply.opaque.get(model) if isinstance(reply.opaque, dict) else None
    return Message("assistant", reply.text, tuple(_tool_call(call, view) for call in reply.calls), opaque=opaque)


def _tool_call(call: Call | Handoff, view: View) -> ToolCall:
    if isinstance(call, Handoff):
        return ToolCall(call.id, _handoff_name(view), as_text({"target": call.target, "note": call.note}))
    return ToolCall(call.id, _wire_name(call.name), as_text(call.arguments, whole=True))


def _wire_name(name: str) -> str:
    """Providers allow fewer names than Python and MCP do."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:57]}_{digest}"


def _handoff_name(view: View) -> str:
    name = "handoff"
    while any(tool.name == name for tool in view.tools):
        name += "_"
    return name


def _handoff_tool(view: View) -> ToolSpec:
    fields = {
        "target": {"type": "string", "enum": list(view.handoffs)},
        "note": {"type": "string", "description": "What they need to know."},
    }
    schema = {"type": "object", "properties": fields, "required": ["target"]}
    return ToolSpec(_handoff_name(view), "Passes the conversation to another agent.", as_text(schema))


def reply_of(completion: Completion, prompt: Prompt, view: View, model: str, complete: bool) -> Reply:
    names = {_wire_name(tool.name): tool.name for tool in view.tools}
    # Some servers number their calls from one in every reply; a call without an id is given a new one.
    used = call_ids((*view.conversation, *view.history))
    calls: list[Call | Handoff] = []
    for call in completion.calls:
        id = "" if call.id in used else call.id
        if view.handoffs and call.name == _handoff_name(view):
            fields = object_in(call.arguments)
            calls.append(Handoff(as_text(fields.get("target") or ""), as_text(fields.get("note") or ""), id=id))
        else:
            calls.append(Call.raw(names.get(call.name, call.name), call.arguments, id))
    text = completion.text if calls or prompt.schema is None else unwrap(completion.text, json.loads(prompt.schema))
    opaque = {model: completion.opaque} if calls and completion.opaque else None
    return Reply(text, calls, opaque, complete, completion.citations)


def object_in(arguments: str) -> dict[str, Any]:
    """A call's arguments, or none if they are not a JSON object: servers refuse a history that holds such a call."""
    return value if isinstance(value := json_or_text(arguments), dict) else {}


def json_or_text(text: str) -> Any:
    """What a model wrote may be no JSON, and then stays text."""
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
