"""Reads choices, verdicts and votes."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ._actions import Choice, Verdict, as_text
from ._asides import explanation, lines_without_asides, without_asides
from ._json import NOTHING, find
from ._names import Names
from ._text import Unreadable, key, lines_of, sections, split_label, split_thinking

_ANSWER = ("choice", "answer", "final answer", "decision", "final decision", "verdict", "final verdict", "value")
_CHOICE = ("name", "route", "strategy", "next", "next agent", "agent", "specialist", "category", "team", *_ANSWER)
_VERDICT = ("winner", "rating", "recommendation", "final recommendation", "vote", *_ANSWER)
_VOTE = ("vote", "my vote", "final vote", "my final vote")
_WHY = ("reasoning", "rationale", "explanation", "why")
_REASON = ("reason", "departure reason", "reason for departure", "reason for departing", "override reason")
_NO_REASON = ("", "none", "n/a", "na", "null", "nil", "no reason", "no reason given", "not applicable", "empty")


def fields(data: Mapping[Any, Any], labels: Collection[str]) -> list[Any]:
    """The values under any spelling of these keys."""
    return [value for name, value in data.items() if value is not None and key(str(name)) in labels]


def text_field(data: Mapping[Any, Any], labels: Collection[str]) -> str:
    values = [item for value in fields(data, labels) for item in (value if isinstance(value, list) else [value])]
    return "\n".join(map(as_text, values))


def read_name(reply: Any, names: Names, labels: Sequence[str] = _ANSWER) -> tuple[str, str, Mapping[Any, Any]]:
    """The name, the unlabelled text around it, and the reply's other fields."""
    if type(reply) is str and not (names.options and names.exact(reply)):
        first, _, rest = reply.partition("\n")
        # What follows "name:" may quote JSON of its own.
        led = names.options and not first.startswith(("{", "[")) and names.leading(first)
        data = find(rest if led else reply, lambda it: _holds_name(it, labels))
        if data is NOTHING:
            return _from_text(lines_of(reply), names, labels)
        reply = data
    if isinstance(reply, (list, tuple)) and len(reply) == 1:
        reply = reply[0]
    if not isinstance(reply, Mapping):
        return names.of(reply), "", {}
    # A second key, such as "answer", may hold something else: the most specific one counts.
    given = next(filter(None, (fields(reply, [label]) for label in labels)), None)
    if given is None:
        raise names.refusal(f'The JSON has no "{labels[0]}".')
    others = [names.exact(it) for it in fields(reply, labels) if isinstance(it, str) and names.options]
    names.only([name := names.of(given[0]), *filter(None, others)])
    return name, "", reply


def _holds_name(data: Any, labels: Sequence[str]) -> bool:
    if isinstance(data, list):
        return len(data) == 1 and isinstance(data[0], dict) and _holds_name(data[0], labels)
    return bool(fields(data, labels))


def _from_text(lines: list[str], names: Names, labels: Sequence[str]) -> tuple[str, str, Mapping[Any, Any]]:
    try:
        return _from_lines(lines, names, labels)
    except Unreadable:
        # Only now, so that leaving words out cannot change what a clear reply says.
        if names.options and (shortened := lines_without_asides(lines, names.are_in)) != lines:
            with suppress(Unreadable):
                name, rest, other = _from_lines(shortened, names, labels)
                return name, explanation(rest, shortened, lines), other
        raise


def _from_lines(lines: list[str], names: Names, labels: Sequence[str]) -> tuple[str, str, Mapping[Any, Any]]:
    taken = set(map(key, names.options))  # an option may itself be called "answer" or "summary"
    (_, opening), *parts = sections(lines, {*labels, *_WHY, *_REASON, "summary"} - taken)
    other = {label: "\n".join(body) for label, body in parts if label not in labels}
    stated = [(names.read(body[:1]), body[1:]) for label, body in parts if label in labels]
    if not stated:
        return (*names.read(opening), other)
    bare = [names.exact(line) for line in opening[:1] if names.options]
    names.only([*filter(None, bare), *(name for (name, _), _ in stated)])
    (name, rest), after = stated[-1]
    return name, "\n".join([*opening, rest, *after]).strip(), other


def read_choice(reply: Any, options: Sequence[str]) -> Choice:
    names = Names(options)
    if isinstance(reply, Choice):
        return Choice(names.of(reply.name), as_text(reply.reasoning or ""))
    name, rest, other = read_name(reply, names, _CHOICE)
    return Choice(name, text_field(other, (*_WHY, "reason")) or rest)


def read_verdict(reply: Any, options: Sequence[str]) -> Verdict:
    names = Names(options)
    if isinstance(reply, Verdict):
        value, summary, reason = names.of(reply.value), as_text(reply.summary or ""), as_text(reply.reason or "")
    else:
        value, rest, other = read_name(reply, names, ("value", *_VERDICT, "name"))
        summary, reason = text_field(other, ["summary"]) or text_field(other, _WHY) or rest, text_field(other, _REASON)
    # A model fills in a field that it should leave empty, and that must not pass for a reason.
    return Verdict(value, summary, "" if key(reason) in _NO_REASON else reason)


def read_vote(report: Any, options: Sequence[str]) -> str | None:
    """The option for which a report votes, or None if that is not clear.

    The vote is on a line such as "Vote: Buy" at the report's end, or in a typed report's field `vote`.
    """
    names = Names(options)
    with suppress(Unreadable):
        if isinstance(report, (Choice, Verdict)):
            return names.of(report.name if isinstance(report, Choice) else report.value)
        text = split_thinking(as_text(report))[0]
        lines = lines_of(text)
        with suppress(Unreadable):
            if vote := _vote_line(lines, names) or _vote_field(text, names):
                return vote
        if names.options:  # every line keeps its place, since only the last ones count
            return _vote_line([without_asides(line, names.are_in) or line for line in lines], names)
    return None


def _vote_line(lines: list[str], names: Names) -> str | None:
    # Only the end counts, and no quotation: a report may cite another's vote.
    ending = [line for line in lines if key(line) and not line.lstrip().startswith(">")][-3:]
    if not ending:
        return None
    for stop in (". ", "! ", "。"):  # the vote may close a paragraph
        head, _, tail = ending[-1].rpartition(stop)
        if head and split_label(tail)[0] in _VOTE:
            ending[-1:] = [head, tail]
    bodies = [body for label, body in sections(ending, _VOTE) if label]
    if not bodies:
        label, rest = split_label(ending[-1])
        if label in _VERDICT or key(rest).startswith("i vote "):
            return names.read([rest])[0]
        return names.exact(ending[-1]) if len(lines) == 1 else None
    votes = [names.read(body[:1])[0] for body in bodies]
    names.only(votes)
    return votes[0]


def _vote_field(text: str, names: Names) -> str | None:
    data = find(text, lambda it: isinstance(it, dict) and bool(fields(it, _VOTE)))
    return None if data is NOTHING or not text.rstrip("` \n").endswith("}") else read_name(data, names, _VOTE)[0]
