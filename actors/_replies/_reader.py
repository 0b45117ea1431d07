"""The one reader: a typed value out of a reply, and the schema and the hint that ask for one."""

import copy
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from attrs import evolve

from ...runtime._core import is_model, unwrapped
from ._actions import Choice, Plan, Review, Verdict, as_text
from ._choices import read_choice, read_name, read_verdict
from ._json import NOTHING, find, parse
from ._names import Names
from ._plans import list_items, read_plan
from ._reviews import read_review
from ._schemas import Schema, convert, schema_of, sketch
from ._text import Unreadable, key, lines_of, split_label, split_thinking

__all__ = ["Unreadable", "format_hint", "read_reply", "reply_schema"]

_FORMS: dict[Any, Callable[[Any, Sequence[str]], Any]] = {
    Choice: read_choice,
    Plan: read_plan,
    Review: read_review,
    Verdict: read_verdict,
}
_WRAPPERS = ("value", "answer", "final answer", "result", "items")
_ANSWER_IS = re.compile(r"the (?:final )?answer is:? ", re.IGNORECASE)
_BOOLEANS = {"yes": True, "true": True, "no": False, "false": False}


def read_reply(reply: Any, expects: Any, options: Sequence[str] = ()) -> Any:
    """The value of type `expects` that a reply holds: text, plain data or a typed value. Raises `Unreadable`.

    `options` are the names that a `Choice`, a `Verdict` or a `Plan`'s assignees may have. Every type can be read
    from JSON, and must pass its own checks. These are also read from words:

    - A `Choice`: "billing", "billing: why", "Route: billing", a short sentence that chooses one name, or a closing
      "The answer is billing". An unknown name, two names or a negated name is unreadable.
    - A `Verdict`: the same, with "Summary:" and "Reason:" lines. A reason of "none" or "N/A" counts as no reason.
    - A `Review`: "approve", "revise: feedback" or "Score: 0.8", where "8/10" and "80%" also mean 0.8. A score alone
      does not approve, and nor does "I do not approve". Both decisions, or approval with a condition, is
      unreadable.
    - A `Plan`: a numbered or bulleted list, with "assignee: task" where there are options. An unknown or missing
      assignee is unreadable.

    Letter case, Unicode form, quotes, emphasis and code fences make no difference. A reasoning block such as
    <think> is skipped, and one that never closes is unreadable.

    JSON may stand among prose. Of several objects that differ, the answer is the one that concludes the reply, or
    else the only one on lines of its own. JSON that was cut off is never completed.

    Labels are English, and negation is found by a list of words. A courtesy ("No problem, ...") negates nothing,
    and nor does a remark on what is lacking ("I found no zip code, but here is the rest:").
    """
    if expects is str:
        return reply
    if type(reply) is str and len(reply) <= _SHORT and type(options) is tuple and expects in _FORMS:
        return _read_short(reply, expects, options)
    return _read(reply, expects, options)


def _read(reply: Any, expects: Any, options: Sequence[str]) -> Any:
    thought = ""
    if type(reply) is str:
        reply = reply.lstrip("\ufeff").strip()
        if not _is_json(reply):  # whose strings may hold any tag
            reply, thought = split_thinking(reply)
    if expects not in _FORMS:
        return _read_own_type(reply, expects)
    value = _FORMS[expects](reply, options)
    return evolve(value, reasoning=thought) if expects is Choice and not value.reasoning else value


# Tests and searches read the same few decisions in every run, and what these forms give cannot be changed.
_SHORT = 200
_read_short = lru_cache(maxsize=1024)(_read)


def _is_json(text: str) -> bool:
    if "{" not in text and "[" not in text:
        return False
    with suppress(Unreadable):
        return isinstance(parse("\n".join(lines_of(text))), (dict, list))
    return False


def _own_schema(expects: Any) -> Schema:
    return _remembered(expects) if _is_hashable(expects) else schema_of(expects)


_remembered = lru_cache(maxsize=256)(schema_of)


def _is_hashable(expects: Any) -> bool:
    with suppress(TypeError):
        return hash(expects) is not None
    return False


def _read_own_type(reply: Any, expects: Any) -> Any:
    schema = _own_schema(expects)
    if type(reply) is str:
        reply = _data_in(reply, schema, unwrapped(expects)[0])
    try:
        return convert(reply, expects)
    except Unreadable:
        # A provider that wants an object at the top makes the model wrap a list or a number in one.
        if isinstance(reply, dict) and len(reply) == 1 and "properties" not in schema:
            ((label, inner),) = reply.items()
            if isinstance(inner, list) or key(str(label)) in _WRAPPERS:
                return convert(inner, expects)
        raise


def _data_in(text: str, schema: Schema, cls: Any) -> Any:
    if "enum" in schema:
        values = {as_text(value): value for value in schema["enum"]}
        return values[read_name(text, Names(list(values)))[0]]
    kinds = [it.get("type", "object") for it in schema.get("anyOf", [schema])]

    names = schema.get("properties", {}).keys(), _other_names(cls)

    def wanted(data: Any) -> bool:
        if isinstance(data, list):
            return "array" in kinds or not schema
        return not data or "properties" not in schema or any(data.keys() & it for it in names)

    data = find(text, wanted)
    if data is not NOTHING:
        return data
    lines = lines_of(text)
    if schema.get("items") == {"type": "string"} and (items := list_items(lines)):
        return items
    if schema and set(kinds) <= {"object", "array"}:
        raise Unreadable(f"The reply holds no JSON of this form: {sketch(schema, schema.get('$defs', {}))}")
    label, rest = split_label(lines[-1] if lines else "")
    if label in _WRAPPERS:
        text = rest
    elif len(lines) == 1:
        text = lines[0][lead.end() :] if (lead := _ANSWER_IS.match(lines[0])) else lines[0]
    if "boolean" in kinds and key(text) in _BOOLEANS:
        return _BOOLEANS[key(text)]
    if cls is Decimal:  # through a float it would lose digits
        return text.strip("*`\"' ")
    # Other punctuation stays, since brackets or a dash around a number may mean a minus.
    for spelling in (text, text.lstrip("*`\"' ").rstrip("*`\"'. ")):
        with suppress(Unreadable):
            return parse(spelling)
    return text.strip("*`\"' ")


def _other_names(cls: Any) -> set[object]:
    """Those by which Pydantic may know a model's fields, though its schema shows one for each."""
    names = set[object]()
    for name, field in cls.model_fields.items() if is_model(cls) else ():
        for alias in (name, *getattr(field.validation_alias, "choices", [field.validation_alias])):
            names.add(getattr(alias, "path", [alias])[0])
    return names


def reply_schema(expects: Any, options: Sequence[str] = ()) -> Schema:
    """The JSON Schema of a reply, for a provider. Raises `TypeError` for a type that JSON cannot fill."""
    text: Schema = {"type": "string"}
    name = {**text, "enum": list(options)} if options else text
    # A model writes the fields in order, so what it should weigh comes before what it decides.
    if expects is Choice:
        return _object(reasoning=text, name=name)
    if expects is Verdict:
        return _object(summary=text, value=name, reason=text)
    if expects is Review:
        return _object(
            feedback=text, approved={"type": "boolean"}, score={"anyOf": [{"type": "number"}, {"type": "null"}]}
        )
    if expects is Plan:
        step = _object(task=text, assignee=name) if options else text
        return _object(steps={"type": "array", "items": step})
    return copy.deepcopy(_own_schema(expects))


def _object(**fields: Schema) -> Schema:
    properties = {name: dict(field) for name, field in fields.items()}
    return {"type": "object", "properties": properties, "required": list(fields), "additionalProperties": False}


def format_hint(expects: Any, options: Sequence[str] = ()) -> str:
    """Says in a line or two what form a reply must take."""
    if expects is str:
        return ""
    if expects is Review:
        return 'Reply "approve", or "revise: " and what to change. If asked for a score, add a line "Score: n".'
    if expects is Plan:
        steps = "Reply with a numbered list, one step on each line"
        return f'{steps}, as "1. name: task". The names are: {", ".join(options)}.' if options else f"{steps}."
    name = f"one of: {', '.join(options)}" if options else "your answer"
    if expects is Choice:
        return f'Reply with only this JSON: {{"reasoning": "<one sentence>", "name": "<{name}>"}}'
    if expects is Verdict:
        return (
            f'Reply with only this JSON: {{"summary": "<a few sentences>", "value": "<{name}>", "reason": ""}}\n'
            'Leave "reason" empty, unless you go against a majority: then say why there.'
        )
    schema = _own_schema(expects)
    return f"Reply with only this JSON: {sketch(schema, schema.get('$defs', {}))}"
