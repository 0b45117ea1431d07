"""What a policy can answer with, besides text."""

import json
from collections import UserList, deque
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from types import SimpleNamespace
from typing import Any

from attrs import field, frozen

from ...runtime import Unrecordable
from ...runtime._core import later_fields, shape_of
from .. import _stored as stored
from ._attachments import Attachment, attachments_in, unique
from ._serialised import declared_serialiser, own_serialiser, serialise


@stored.call
@frozen(init=False)
class Call:
    """A call of a tool, as in `Call("price", plan="annual")`. `arguments` is JSON text if a model wrote it."""

    name: str
    arguments: dict[str, Any] | str
    id: str

    def __init__(self, name: str, /, **arguments: Any) -> None:
        if not isinstance(name, str):
            shown = getattr(name, "__name__", None) or getattr(name, "name", "price")
            raise TypeError(f"Call takes the tool's name, as in Call({shown!r}, ...), and not the tool.")
        self.__attrs_init__(name, arguments, "")

    @classmethod
    def raw(cls, name: str, arguments: dict[str, Any] | str, id: str = "") -> "Call":
        """A call as a provider gives it."""
        call = cls.__new__(cls)
        call.__attrs_init__(name, arguments, id)
        return call


@stored.handoff
@frozen
class Handoff:
    """Passes the conversation to `target`, who is shown `note`."""

    target: str
    note: str = ""
    id: str = field(default="", kw_only=True)


def _calls(calls: Iterable[Call | Handoff]) -> tuple[Call | Handoff, ...]:
    return tuple(calls)


@stored.citation
@frozen
class Citation:
    """A source that a model cited. `text` is what it quoted, where the provider says."""

    url: str
    title: str = ""
    text: str = ""

    def __attrs_post_init__(self) -> None:
        if not all(isinstance(it, str) for it in (self.url, self.title, self.text)):
            raise TypeError(f"The url, title and text of a Citation are text, and '' where there is none: {self!r}.")


def as_citations(citations: Iterable[Citation]) -> tuple[Citation, ...]:
    listed = tuple(citations)
    if listed and not all(isinstance(it, Citation) for it in listed):
        raise TypeError(f"citations must be a list of Citations, as in [Citation(url)], not {citations!r}.")
    return listed


@stored.reply
@frozen(slots=False)
class Reply:
    """All that came in one turn. `opaque` is the provider's own, and goes back to it unchanged."""

    text: str = ""
    calls: tuple[Call | Handoff, ...] = field(default=(), converter=_calls)
    opaque: Any = None
    complete: bool = True  # False if it was cut off, and so is no answer
    citations: tuple[Citation, ...] = field(default=(), converter=as_citations, repr=False)


def reply_in(action: Any) -> Reply | None:
    """A policy's `Reply`, or its call or calls as one. None for any other value."""
    calls = action if isinstance(action, (list, tuple)) else [action]
    if calls and all(isinstance(call, (Call, Handoff)) for call in calls):
        return Reply(calls=calls)
    return action if isinstance(action, Reply) else None


@stored.choice
@frozen
class Choice:
    """A decision among names. One of the names in `view.options`."""

    name: str
    reasoning: str = ""


@stored.review
@frozen
class Review:
    """A critic's decision."""

    approved: bool
    feedback: str = ""
    score: float | None = None


@stored.subtask
@frozen
class Subtask:
    """A step of a plan. `assignee` is one of `view.options`, where there are any."""

    task: str
    assignee: str = ""


def _subtasks(steps: Any) -> tuple[Subtask, ...]:
    if isinstance(steps, str):
        raise TypeError("A Plan takes a list of steps, not one text.")
    return tuple(Subtask(step) if isinstance(step, str) else step for step in steps)


@stored.plan
@frozen
class Plan:
    """A task, split into steps. A step may be given as text."""

    steps: tuple[Subtask, ...] = field(converter=_subtasks)


@stored.verdict
@frozen
class Verdict:
    """A ruling on a scale. One of the values in `view.options`. `reason` is only for departing from the majority."""

    value: str
    summary: str = ""
    reason: str = ""


def as_text(value: object, annotation: Any = Any, *, whole: bool = False) -> str:
    """A value as another agent reads it: text as it is, and all else as JSON.

    `whole` gives every field as it stands, whatever Pydantic would hide or rename.
    """
    if annotation is not Any and (serialiser := declared_serialiser(annotation)):
        value = serialise(value, serialiser, _as_json)
    if isinstance(value, str):
        return str(value.value) if isinstance(value, Enum) else value
    data = _as_json(value, whole)
    if isinstance(data, list) and isinstance(value, (list, tuple)) and _is_message(value):
        return _message_text(value)
    return data if isinstance(data, str) else _json_text(data)


_PLAIN = {type(None), bool, int, float, str}
_json_text = json.JSONEncoder(ensure_ascii=False).encode


def _is_message(parts: Sequence[object]) -> bool:
    """A list of texts and attachments, as a task can be."""
    if not any(isinstance(part, Attachment) for part in parts):
        return False
    return all(type(part) is str or isinstance(part, Attachment) for part in parts)


def _message_text(parts: Sequence[str | Attachment]) -> str:
    """A line for each part, but for an attachment whose label the texts have already."""
    said = "\n".join(part for part in parts if isinstance(part, str))
    return "\n".join(str(part) for part in parts if isinstance(part, str) or str(part) not in said)


def shown_in(text: str, value: object) -> tuple[Attachment, ...]:
    """The value's attachments whose labels its text has. One in a field that Pydantic excludes stays hidden."""
    if isinstance(value, str) or not ("[image" in text or "[document" in text):
        return ()
    found = unique(attachments_in(value))
    return tuple(it for it in found if str(it) in text or json.dumps(str(it), ensure_ascii=False)[1:-1] in text)


def _as_json(value: Any, whole: bool = False) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Enum):
        return _as_json(value.value, whole)
    if isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Attachment):
        return str(value)
    cls: type = type(value)
    if shape := shape_of(cls):
        if not whole and (serialiser := own_serialiser(cls)):
            return serialise(value, serialiser, _as_json)
        parts, later = zip(shape.fields, shape.split(value), strict=True), later_fields(cls)
        return {name: _as_json(part, whole) for name, part in parts if name not in later or part != later[name]}
    if isinstance(value, Mapping):
        return {as_text(key, whole=whole): _as_json(item, whole) for key, item in value.items()}
    if isinstance(value, SimpleNamespace):
        return _as_json(vars(value), whole)
    if isinstance(value, (list, tuple, deque, UserList)):
        return [_as_json(item, whole) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted((_as_json(item, whole) for item in value), key=json.dumps)
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="backslashreplace")
    if str(value) == object.__repr__(value):
        raise Unrecordable(f"A {type(value).__name__} has no text form. Use plain data or a dataclass.")
    return str(value)
