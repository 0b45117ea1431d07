"""What the protocols' requests have in common."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..._models._prompt import Message, Prompt, ToolSpec
from ._json import at, json_at, objects_at, text_at
from ._protocol import Json

INSTRUCTING = ("system", "developer")  # roles
_CACHE_MARKS = ("cache_control", "prompt_cache_breakpoint")
_LABELS = {"image": "[image]", "screenshot": "[image]", "audio": "[audio]", "video": "[video]"}
_LABELS |= {"file": "[file]", "document": "[file]", "container_upload": "[file]"}
# As `Model` names them.
_KINDS = {
    "google_search": "web_search",
    "google_search_retrieval": "web_search",
    "enterprise_web_search": "web_search",
    "code_interpreter": "code_execution",
    "url_context": "web_fetch",
    "mcp": "mcp_server",
    "mcp_toolset": "mcp_server",
}


def is_conversation(messages: Any) -> bool:
    return isinstance(messages, list) and bool(messages) and all(text_at(it, "role") for it in messages)


def label(kind: str) -> str:
    """For a part's type or a media type. Empty if that is no file."""
    return next((label for word, label in _LABELS.items() if word in kind), "")


def text_of(content: Any) -> str:
    """Of a message's content, which is text or a list of parts."""
    if not isinstance(content, list):
        return json_at(content)
    texts = (
        text_at(it) or text_at(it, "text") or text_at(it, "refusal") or label(text_at(it, "type")) for it in content
    )
    return "\n".join(filter(None, texts))


def tool_spec(tool: Json, schema: str) -> ToolSpec:
    return ToolSpec(text_at(tool, "name"), text_at(tool, "description"), json_at(tool, schema) or "{}")


def kind_of(tool_type: str) -> str:
    """Of one of the provider's own tools, whatever its version."""
    kind = re.sub(r"(_preview)?(_[0-9]{4}_?[0-9]{2}_?[0-9]{2})?$", "", tool_type)
    return _KINDS.get(kind, kind)


def prompt_from(
    instructions: Iterable[str],
    messages: Sequence[Message],
    tools: Iterable[ToolSpec],
    kinds: Iterable[str],
    schema: str,
    effort: str,
) -> Prompt:
    end = max((index + 1 for index, message in enumerate(messages) if message.role == "user"), default=0)
    start = max((index + 1 for index, message in enumerate(messages[:end]) if message.role != "user"), default=0)
    earlier, asked, since = tuple(messages[:start]), tuple(messages[start:end]), tuple(messages[end:])
    system = "\n\n".join(filter(None, instructions))
    return Prompt(system, earlier, asked, since, tuple(tools), schema or None, effort or None, tuple(kinds))


def instructions_in(body: Json, key: str) -> list[str]:
    return [text_of(it.get("content")) for it in objects_at(body, key) if it.get("role") in INSTRUCTING]


def conversation_in(messages: Any) -> Any:
    """The messages without instructions and cache marks."""
    if not isinstance(messages, list):
        return messages
    return [_unmarked(it, 3) for it in messages if at(it, "role") not in INSTRUCTING]


def _unmarked(value: Any, depth: int) -> Any:
    """Only a message, its parts and theirs bear marks. In a call's arguments, a field of that name is data."""
    if not isinstance(value, dict) or not depth:
        return value
    plain = {key: it for key, it in value.items() if key not in _CACHE_MARKS}
    for key in ("content", "output"):
        if isinstance(plain.get(key), list):
            match [_unmarked(part, depth - 1) for part in plain[key]]:
                case [{"type": "text" | "input_text", "text": str(text), **rest}] if not rest:
                    plain[key] = text  # text is made a part so that it can bear a mark
                case parts:
                    plain[key] = parts
    return plain
