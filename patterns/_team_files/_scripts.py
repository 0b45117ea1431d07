"""Scripts: a YAML mapping from an agent's id to its replies."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from attrs import frozen

from ...actors import Call, Handoff, OneOf, Scripted, Unreadable, View, read_reply
from .._tables._problems import closest, folded, quoted
from .._tables._yaml import Node, compose, text_of
from ._checks import no_agent
from ._kinds import DOLLARS, FLAG, NAME, NUMBER, TEXT, Fields, Key, KeyReport, Plain, Record, whole


def _tokens(node: Node) -> Any:
    return "length" if node.value == "length" else whole(0).parse(node)


def _raw(shape: type, wanted: str = "") -> Plain:
    return Plain(wanted, lambda node: node, shape)


_LIST = _raw(list, "a list")
_FIGURES = (
    Key("latency", NUMBER, "Seconds that a turn takes."),
    Key("tokens", Plain(whole(0).wanted, _tokens), 'Tokens that a turn uses, or "length".'),
    Key("usd", DOLLARS, "Dollars that a turn costs."),
)
_ACTIONS = {
    "reply": (Key("reply", _raw(object), "The reply."),),
    "call": (Key("call", NAME, "A tool's name."), Key("arguments", _raw(dict, "a mapping"), "Its arguments.")),
    "handoff": (Key("handoff", NAME, "Who takes over."), Key("note", TEXT, "What they are told.")),
    "oneof": (Key("one_of", _LIST, "Replies of which a run takes the first, and explore each."),),
    "raise": (Key("raise", TEXT, "The text of an error that the turn ends with."),),
}
_LINES = {action: Record(*keys, *_FIGURES) for action, keys in _ACTIONS.items()}
_INNER = {action: Record(*keys) for action, keys in _ACTIONS.items()}
_PART = Record(
    Key("replies", _LIST, 'The list of replies, each on a line that starts with "- ".', required=True),
    Key("cycle", FLAG, "Start again at the end."),
    *_FIGURES,
)


def read_script(path: str | os.PathLike[str], *, agents: Collection[str] | None = None) -> dict[str, Scripted]:
    """A policy for each id in a script file. Given the team's `agents`, any other id is a mistake.

    A reply that is a mapping or a list is read as the type that the turn expects. To give a value that has a key such
    as `call`, put it under `reply`. An argument such as 17 is a number, unless the tool takes text there.
    """
    return parse_script(text_of(path, "script"), os.fspath(path), agents=agents)


def parse_script(text: str, name: str = "script.yml", *, agents: Collection[str] | None = None) -> dict[str, Scripted]:
    """`read_script`, from text. Raises `TeamFileError` with every mistake."""
    report = KeyReport(name)
    root = compose(text, report)
    if not isinstance(root.value, dict):
        said = (
            f"A script maps each agent's id to its replies, as in judge: [Go annual.], but this is {root.describe()}."
        )
        raise report.refusal(root, said)
    script = {}
    for id, (key, node) in root.value.items():
        if agents is not None and id not in agents:
            report.error(key, no_agent(id, agents))
        script[id] = _part(node, f"The script of {quoted(id)}", report)
    report.check()
    return script


def _part(node: Node, name: str, report: KeyReport) -> Scripted:
    part = Fields(node)
    if isinstance(node.value, dict):
        part = _PART.read(node, name, report)
        nodes = part["replies"].value if "replies" in part else []
    elif isinstance(node.value, list):
        nodes = node.value
    else:
        nodes = [node] if node.value else []
    lines = [_line(each, report, _LINES) for each in nodes]
    figures = {key.name: [own.get(key.name, part.get(key.name, 0)) for _, own in lines] for key in _FIGURES}
    return Scripted([reply for reply, _ in lines], cycle=part.get("cycle", False), **figures)


def _line(node: Node, report: KeyReport, records: dict[str, Record]) -> tuple[Any, dict[str, Any]]:
    """A reply, and the figures that it has of its own."""
    if isinstance(node.value, list) and node.value and all(_action(each) in ("call", "handoff") for each in node.value):
        calls = [_line(each, report, _INNER)[0] for each in node.value]
        return (_Together(tuple(calls)) if any(map(callable, calls)) else calls), {}
    if (action := _action(node)) is None:
        _check_spelling(node, report)
        return _value(node, report), {}
    fields: Fields = records[action].read(node, "A reply", report)
    if not fields.sound:
        return "", {}
    if action == "reply":
        return _value(fields.at("reply"), report), fields
    if _ACTIONS[action][0].name not in fields:
        report.error(node, f"{_ACTIONS[action][0].name} cannot be null. {_ACTIONS[action][0].meaning}")
        return "", {}
    return _act(action, fields, report), fields


def _act(action: str, fields: Fields, report: KeyReport) -> Any:
    if action == "call":
        arguments = fields.get("arguments", Node(value={}))
        typed, texts = arguments.data(), arguments.data(typed=False)
        return Call(fields["call"], **typed) if typed == texts else _TypedCall(fields["call"], arguments)
    if action == "handoff":
        return Handoff(fields["handoff"], fields.get("note", ""))
    if action == "raise":
        return RuntimeError(fields["raise"])
    replies = [_line(each, report, _INNER)[0] for each in fields["one_of"].value]
    if not replies or any(isinstance(reply, OneOf) for reply in replies):
        report.error(fields.at("one_of"), "one_of needs one or more replies, none of which is a one_of itself.")
    return OneOf(*replies or [""])


def _action(node: Node) -> str | None:
    keys = node.value if isinstance(node.value, dict) else ()
    return next((folded(key) for key in keys if folded(key) in _ACTIONS), None)


def _check_spelling(node: Node, report: KeyReport) -> None:
    """A misspelt action would otherwise pass for a typed value."""
    for text, (key, _) in node.value.items() if isinstance(node.value, dict) else ():
        close = "call" if text == "arguments" else closest(text, [keys[0].name for keys in _ACTIONS.values()], 0.85)
        if close:
            report.error(key, f"Did you mean to write {close!r}? If {quoted(text)} is a value's, put that under reply.")
            return


def _value(node: Node, report: KeyReport) -> Any:
    if node.value == "" and not node.style:
        report.error(node, 'A reply is empty. Write it, or "" for no text. Put text that starts with # in quotes.')
    return node.value if isinstance(node.value, str) else _Value(node)


@frozen
class _Value:
    """A mapping or a list, read as what the turn expects. YAML makes a mapping of `revise: why?` too."""

    node: Node

    def __call__(self, view: View) -> Any:
        typed, texts = self.node.data(), self.node.data(typed=False)
        if view.expects is not str:
            for data in (typed, texts):
                with suppress(Unreadable):
                    return read_reply(data, view.expects, view.options)
        pairs = texts.items() if isinstance(texts, dict) else ()
        if pairs and all(isinstance(value, str) for _, value in pairs):
            return "\n".join(f"{key}: {value}".rstrip() for key, value in pairs)
        return json.dumps(typed, ensure_ascii=False)


@frozen
class _TypedCall:
    """A call in which 42 is a number, unless the tool takes text there."""

    name: str
    arguments: Node

    def __call__(self, view: View) -> Call:
        schema = next((tool.schema for tool in view.tools if tool.name == self.name), {})
        return Call(self.name, **_by_schema(self.arguments, schema))


def _by_schema(node: Node, schema: Any) -> Any:
    forms = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    forms = [form for form in forms if isinstance(form, dict) and form.get("type") != "null"]
    form = forms[0] if len(forms) == 1 else {}
    if isinstance(node.value, dict):
        return {key: _by_schema(item, form.get("properties", {}).get(key)) for key, (_, item) in node.value.items()}
    if isinstance(node.value, list):
        return [_by_schema(item, form.get("items")) for item in node.value]
    return node.data(typed=form.get("type") != "string" or node.null)


@frozen
class _Together:
    calls: tuple[Any, ...]

    def __call__(self, view: View) -> list[Any]:
        return [call(view) if callable(call) else call for call in self.calls]
