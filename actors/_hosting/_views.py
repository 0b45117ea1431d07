"""A hosted call of a model in the library's own terms: the view that it asks about, and the reply that it gets."""

import json
from collections.abc import Sequence
from typing import Any

from .._agent._agent import in_words
from .._agent._tools import Tool
from .._agent._view import Note, View
from .._models._prompt import Completion, Message, Prompt, ToolCall, json_or_text, object_in
from .._replies._actions import Call, Handoff, Reply, as_text, reply_in

_HANDOFF = "transfer_to_"  # as the Agents SDK, AutoGen and LangGraph's libraries name such a tool
_OUTPUT_TOOL = "final_result"  # Pydantic AI's, for a typed answer


def view_of(agent: str, prompt: Prompt, bare: bool = False) -> View:
    """A `bare` one has only what a turn's event holds of it: no values in its notes, and no tools."""
    offered = () if bare else prompt.tools
    tools = {call.id: call.name for message in prompt.messages for call in message.calls}

    def note(message: Message) -> Note:
        if message.role == "assistant":
            reply = _reply(message.text, message.calls)
            return Note(agent, "reply", in_words(reply), reply if reply.calls and not bare else None)
        if message.role == "user":
            return Note("user", "task", message.text)
        return Note(tools.get(message.call_id, "tool"), message.role, message.text, call_id=message.call_id)

    return View(
        agent=agent,
        task="\n\n".join(message.text for message in prompt.asked),
        persona=prompt.system,
        history=tuple(map(note, prompt.since)),
        conversation=tuple(map(note, prompt.earlier)),
        handoffs=tuple(it.name.removeprefix(_HANDOFF) for it in offered if it.name.startswith(_HANDOFF)),
        tools=tuple(Tool(it.name, it.description, object_in(it.schema), _not_ours) for it in offered),
        turn=1 + sum(message.role == "assistant" for message in prompt.since),
    )


async def _not_ours(arguments: dict[str, Any]) -> Any:
    raise TypeError("A hosted function's tool is run by its framework. Answer with a Call of it.")


def said_in(completion: Completion) -> str:
    return in_words(_reply(completion.text, completion.calls))


def _reply(text: str, calls: Sequence[ToolCall]) -> Reply:
    return Reply(text, [Call.raw(it.name, it.arguments, it.id) for it in calls])


def completion_of(action: Any, prompt: Prompt, required: Sequence[str], number: str) -> Completion:
    """What a stand-in's reply is on the wire. `required` are the tools of which the model must call one."""
    if action is None:
        raise TypeError("The stand-in for 'model' returned None. Return text, a value, a Call or a Handoff.")
    reply = reply_in(action) or _as_answer(action, prompt, required)
    calls = tuple(_on_the_wire(it, prompt, f"call_{number}_{index}") for index, it in enumerate(reply.calls, 1))
    return Completion(reply.text, calls, "length" if not reply.complete else "tool_calls" if calls else "stop")


def _as_answer(value: Any, prompt: Prompt, required: Sequence[str]) -> Reply:
    """A typed value goes to the framework's tool for answers, where it has one, and is else written as JSON."""
    text = as_text(value, whole=True)
    if isinstance(value, str) and not required:
        return Reply(text)  # as it stands, so that a test can give the framework what it cannot read
    data = value if isinstance(value, str) else json_or_text(text)
    named = (_OUTPUT_TOOL, f"{_OUTPUT_TOOL}_{type(value).__name__}", type(value).__name__)
    tools = [it for it in prompt.tools if it.name in named] or [
        it for it in prompt.tools if (it.name,) == tuple(required)
    ]
    if not tools:
        return Reply(text if isinstance(value, str) or not prompt.schema else json.dumps(_fitted(data, prompt.schema)))
    return Reply(calls=[Call.raw(tools[0].name, _fitted(object_in(text) or data, tools[0].schema))])


def _fitted(data: Any, schema: str) -> Any:
    """Frameworks wrap what is no object in one, under a single key."""
    keys = list(object_in(schema).get("properties", ()))
    return {keys[0]: data} if len(keys) == 1 and not isinstance(data, dict) else data


def _on_the_wire(call: Call | Handoff, prompt: Prompt, id: str) -> ToolCall:
    if isinstance(call, Call):
        return ToolCall(call.id or id, call.name, as_text(call.arguments, whole=True))
    wanted = _HANDOFF + call.target
    name = next((it.name for it in prompt.tools if _folded(it.name) == _folded(wanted)), wanted)
    return ToolCall(call.id or id, name, "{}")


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()
