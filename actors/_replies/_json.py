"""Finds the JSON in a reply."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...runtime._core import advice
from ._asides import without_asides
from ._text import NEGATION, SENTENCE_END, Unreadable, fold, key, quoted

NOTHING: Any = object()

_MAX_DEPTH = 64
_STRING = r""""[^"\\]*(?:\\.[^"\\]*)*"?|'[^'\\]*(?:\\.[^'\\]*)*'?"""
_START = re.compile(r"""\{\s*(?:["'}]|\Z)|\[\s*(?:["'{\[\]]|-?\d+\s*[,.\]]|[Tt]rue|[Ff]alse|null|\Z)""")
_TOKEN = re.compile(_STRING + r"|[{}\[\]]", re.DOTALL)
_SLIP = re.compile(_STRING + r"|\b(?:True|False|None)\b|,(?=\s*[}\]])", re.DOTALL)
_ESCAPE = re.compile(r'\\.|"', re.DOTALL)
_FENCES = re.compile(r"```[a-zA-Z]*")
_PYTHON = {"True": "true", "False": "false", "None": "null", ",": ""}


class _Found(NamedTuple):
    start: int
    end: int
    data: Any  # an `Unreadable` if it is broken


def parse(text: str) -> Any:
    """The JSON that is the whole of `text`. Single quotes, Python's constants and trailing commas are let through."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth > _MAX_DEPTH:
            raise Unreadable("The JSON is nested too deeply.")
    if depth > 0:
        raise Unreadable(f"The JSON is {advice.CUT_OFF}.")
    try:
        return json.loads(_SLIP.sub(_mend, text), strict=False, object_pairs_hook=_object, parse_constant=_constant)
    except json.JSONDecodeError as error:
        raise Unreadable(f"The JSON is not valid: {error.msg}.") from None
    except Unreadable:
        raise
    except ValueError:
        raise Unreadable("The JSON holds a number that is too long.") from None


def _mend(slip: re.Match[str]) -> str:
    text = slip[0]
    if len(text) > 1 and text[0] == text[-1] == "'":
        return '"' + _ESCAPE.sub(lambda it: {'"': '\\"', "\\'": "'"}.get(it[0], it[0]), text[1:-1]) + '"'
    return _PYTHON.get(text, text)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for name, value in pairs:
        if data.setdefault(name, value) is not value and data[name] != value:
            raise Unreadable(f"The JSON gives two values for {quoted(name)}.")
    return data


def _constant(name: str) -> Any:
    raise Unreadable(f"{name} is not a JSON number.")


def _spans(text: str) -> Iterator[_Found]:
    """Outermost brackets only: a whole object inside a cut-off one is no answer."""
    position = 0
    while opening := _START.search(text, position):
        depth, position = 0, len(text)
        for token in _TOKEN.finditer(text, opening.start()):
            depth += (token[0] in "{[") - (token[0] in "}]")
            if not depth:
                position = token.end()
                break
        try:
            data = parse(text[opening.start() : position])
        except Unreadable as problem:
            data = problem
        yield _Found(opening.start(), position, data)


def find(text: str, wanted: Callable[[Any], bool]) -> Any:
    """The one piece of JSON that is the answer, among those of the wanted sort; or `NOTHING`.

    Of several that differ, it is the one that the text concludes with, or else the only one on lines of its own.
    """
    found = [
        it
        for it in _spans(text)
        if (text[it.start] == "{" or wanted([]) if isinstance(it.data, Unreadable) else wanted(it.data))
    ]
    if not found:
        return NOTHING
    answer = found[-1]
    if any(it.data != answer.data for it in found[:-1]) and not _concludes(text, found[-2], answer):
        apart = [it for it in found if _stands_apart(text, it)]
        if len(apart) != 1:
            raise Unreadable("The reply holds different pieces of JSON. Give only one.")
        answer = apart[0]
    if isinstance(answer.data, Unreadable):
        raise answer.data
    lead = SENTENCE_END.split(text[max(0, answer.start - 200) : answer.start])[-1]
    if NEGATION.search(fold(without_asides(lead))):
        raise Unreadable("The JSON is negated. Give only the JSON that you mean.")
    return answer.data


def _concludes(text: str, earlier: _Found, last: _Found) -> bool:
    between = _FENCES.sub("", text[earlier.end : last.start])
    introduced = between.rstrip(" \t*`").endswith(("\n", ":", "：", ".", " is"))
    words = key(between).split()
    rival = not words or words[0] in ("or", "and") or not {"or", "alternatively", "example"}.isdisjoint(words[-3:])
    return introduced and not rival and not key(text[last.end :])


def _stands_apart(text: str, it: _Found) -> bool:
    before = text[max(0, it.start - 80) : it.start].rpartition("\n")[2]
    after = text[it.end : it.end + 80].partition("\n")[0]
    return not _FENCES.sub("", before + after).strip()
