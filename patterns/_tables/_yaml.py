"""YAML as nodes that keep their lines. Every scalar stays text, and no tag is ever acted on here."""

import math
import os
import re
from functools import cache
from typing import Any

from attrs import frozen

from ._problems import At, FileReport, clean_text, closest, place_in, quoted, read_text

MOST_BYTES = 1_000_000
MOST_DEPTH = 40

_NULLS = ("", "~", "null", "Null", "NULL")
_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "seq", "map", "int", "float", "bool", "null", "merge")}
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_TAB_BEFORE_NOTHING = re.compile(r"^ *\t[ \t]*(?=#|$)", re.MULTILINE)
_TAB_INDENT = re.compile(r"^ *(?:- *)?\t[ \t]*", re.MULTILINE)
_LAYOUT = re.compile(r"^[ \xa0]*(?:-[ \xa0]+)*(?:[\w.-]+:[ \xa0]+)?", re.MULTILINE)
_TOO_DEEP = f"This is nested deeper than the limit of {MOST_DEPTH} levels."
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?")
_ADVICE = {
    "mapping values are not allowed": 'If the text holds ": ", put it in quotes. Otherwise check the indentation.',
    "undefined alias": "Define the anchor above with &name, or put text that starts with * in quotes.",
    "cannot start any token": "Put text that starts with this character in quotes.",
    "escape": "Inside double quotes write \\\\ for a backslash, or use single quotes.",
    "end of stream": "Close the quote or the bracket.",
    "expected ','": "Close the bracket, or put text that holds brackets or braces in quotes.",
}


@frozen(eq=False)
class Node(At):
    """`value` is text, a list of nodes, or a dict from a key's text to its node and its value's."""

    value: "str | list[Node] | dict[str, tuple[Node, Node]]" = ""
    style: str = ""  # a scalar's quote or block sign
    anchored: bool = False
    path: bool = False  # whether it has the tag !include

    @property
    def null(self) -> bool:
        return not (self.style or self.path) and self.value in _NULLS

    def describe(self) -> str:
        if self.path:
            return "an !include"
        if isinstance(self.value, str):
            return quoted(self.value) if self.value else "empty"
        return "a list" if isinstance(self.value, list) else "a mapping"

    def data(self, typed: bool = True) -> Any:
        """As plain data. If `typed`, what JSON would read as a number, true, false or null is one."""
        value = self.value
        if isinstance(value, list):
            return [item.data(typed) for item in value]
        if isinstance(value, dict):
            return {key: item.data(typed) for key, (_, item) in value.items()}
        if self.style or not typed:
            return value
        if _NUMBER.fullmatch(value):
            return float(value) if "." in value else int(value)
        return None if self.null else {"true": True, "false": False}.get(value.lower(), value)


def text_of(path: str | os.PathLike[str], what: str) -> str:
    try:
        return read_text(path, what, MOST_BYTES)
    except ValueError as error:
        raise FileReport(os.fspath(path)).refusal(getattr(error, "at", At()), str(error)) from None


def compose(text: str, report: FileReport, limit: int = MOST_BYTES) -> Node:
    """With aliases written out, it may hold `limit` / 10 values and `limit` * 4 characters."""
    if not isinstance(text, str):
        raise TypeError(f"Give the file's text, not a {type(text).__name__}. To read a file, give its path to read.")
    if len(text) > limit:
        raise report.refusal(At(), f"The text is longer than the limit of {limit:,} characters.")
    text = _unpasted(clean_text(text))
    if odd := _UNPRINTABLE.search(text):
        raise report.refusal(place_in(text, odd.start()), f"YAML cannot hold the character {odd[0]!a}. Remove it.")
    import yaml

    try:
        return _document(text, report, limit)
    except yaml.MarkedYAMLError as error:
        if "\t" in text and (root := _without_tabs(text, error, report, limit)):
            return root
        raise report.refusal(*_syntax(error, text)) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise report.refusal(At(), f"This is not YAML: {str(error).splitlines()[0]}.") from None


def _unpasted(text: str) -> str:
    """Without what a copy from a chat or a web page brings: a code fence, and no-break spaces in the layout."""
    if text.lstrip().startswith("```") and text.rstrip().endswith("\n```"):
        before, _, rest = text.rstrip().removesuffix("```").partition("```")
        text = f"{before}\n{rest.partition(chr(10))[2]}"
    return _LAYOUT.sub(lambda found: found[0].replace("\xa0", " "), text) if "\xa0" in text else text


def _at(mark: Any) -> At:
    return At(mark.line + 1, mark.column + 1) if mark else At()


def _syntax(error: Any, text: str) -> tuple[At, str]:
    said = str(error.problem)
    if "nesting depth" in said:
        return _at(error.problem_mark), _TOO_DEEP
    if "second occurrence" in said:
        return _at(error.problem_mark), "This anchor is defined twice. Rename one."
    advice = next((advice for sign, advice in _ADVICE.items() if sign in said), "Check the indentation and the quotes.")
    at, start = _at(error.problem_mark), _at(error.context_mark)
    if "end of stream" in said or "expected ':'" in said or at.line > text.rstrip("\n").count("\n") + 1:
        at = start if start.line else at
    since = f", in what starts on line {start.line}" if start.line not in (0, at.line) else ""
    return at, f"This is not YAML: {said[:200]}{since}. {advice}"


def _without_tabs(text: str, error: Any, report: FileReport, limit: int) -> Node | None:
    """Reports the tabs that indent, and reads on with spaces for them, so that other mistakes are found too."""
    import yaml

    text, root = _TAB_BEFORE_NOTHING.sub("", text), None
    tabs, line, offset = list[At](), 1, 0
    for found in _TAB_INDENT.finditer(text):
        line, offset = line + text.count("\n", offset, found.start()), found.start()
        tabs.append(At(line, found[0].index("\t") + 1))
    for width in (0, 2, 4, 6, 8):
        spaced = _TAB_INDENT.sub(lambda found: found[0].expandtabs(width), text) if width else text  # noqa: B023
        try:
            root = _document(spaced, report, limit)
        except yaml.MarkedYAMLError as again:
            error = error if width else again
            if _at(error.problem_mark).line not in {tab.line for tab in tabs}:
                raise report.refusal(*_syntax(error, text)) from None
        else:
            if not width:
                return root
            break
    first, prose = _at(error.problem_mark).line, _block_lines(root) if root else set()
    for tab in tabs:
        if tab.line == first or (tab.line > first and tab.line not in prose):
            report.error(tab, "A tab cannot indent YAML. Use spaces.")
    if root is None:
        report.check()
    return root


def _block_lines(node: Node) -> set[int]:
    if isinstance(node.value, str):
        return set(range(node.line + 1, node.line + 1 + node.value.count("\n"))) if node.style in ("|", ">") else set()
    parts = node.value if isinstance(node.value, list) else [value for _, value in node.value.values()]
    return {line for part in parts for line in _block_lines(part)}


def _document(text: str, report: FileReport, limit: int) -> Node:
    composer, roots = _composer()(text, report, limit), list[Node]()
    while composer.check_node():
        if not (root := composer.built[composer.get_node()][0]).null:
            roots.append(root)
        if len(roots) > 1:
            raise report.refusal(root, "A second YAML document starts here. Remove the ---, or split the file.")
    return roots[0] if roots else Node(1, 1)


@cache
def _composer() -> Any:
    import yaml

    # Python's composer over either parser, since the one in C would overflow its stack before a limit could act.
    loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

    class Composer(_Limits, *([] if loader is yaml.BaseLoader else [yaml.composer.Composer]), loader):  # type: ignore[misc]
        def __init__(self, text: str, report: FileReport, limit: int) -> None:
            loader.__init__(self, text)
            yaml.composer.Composer.__init__(self)
            _Limits.__init__(self, report, limit)

    return Composer


class _Limits:
    """Counts as it composes, so that a file beyond a limit is refused before the rest is read."""

    def __init__(self, report: FileReport, limit: int) -> None:
        self.report, self.limit = report, limit
        self.depth = self.deepest = self.values = self.characters = 0
        self.built: dict[Any, tuple[Node, int, int, int]] = {}  # with its values, characters and depth

    def compose_node(self: Any, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        at, alias = _at(event.start_mark), type(event).__name__ == "AliasEvent"
        values, characters, deepest = self.values, self.characters, self.deepest
        self.depth += 1
        self.deepest = self.depth
        self._check(at)
        raw = super().compose_node(parent, index)  # type: ignore[misc]
        self.depth -= 1
        if alias:
            _, more_values, more_characters, height = self.built.get(raw, (None, math.inf, 0, 0))
            if more_values == math.inf:
                raise self.report.refusal(at, "This alias is inside what it stands for, so it would never end.")
            self.values, self.characters = values + more_values, characters + more_characters
            self.deepest = self.depth + height
        else:
            self.values += 1
            self.characters += len(raw.value) if isinstance(raw.value, str) else 0
            path = raw.tag == "!include" and raw.id == "scalar" and self.report.takes_includes
            style = getattr(raw, "style", "") or ""
            node = Node(at.line, at.column, self._value(raw), style, bool(event.anchor), path)
            self.built[raw] = node, self.values - values, self.characters - characters, self.deepest - self.depth
            if raw.tag not in _CORE_TAGS and not path:
                meant = self.report.takes_includes and closest(raw.tag, ["!include"], 0.7)
                hint = "Did you mean !include PATH?" if meant else "Put text that starts with ! in quotes."
                self.report.error(at, f"The tag {quoted(raw.tag)} is not read. {hint}")
        self._check(at)
        self.deepest = max(deepest, self.deepest)
        return raw

    def _check(self, at: At) -> None:
        if self.deepest > MOST_DEPTH:
            raise self.report.refusal(at, _TOO_DEEP)
        if self.values > self.limit // 10 or self.characters > self.limit * 4:
            most = f"{self.limit // 10:,} values or {self.limit * 4:,} characters"
            raise self.report.refusal(at, f"With its aliases written out, the file is beyond the limit of {most}.")

    def _value(self, raw: Any) -> Any:
        if raw.id == "scalar":
            return raw.value
        if raw.id == "sequence":
            return [self.built[item][0] for item in raw.value]
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for pair in raw.value:
            key, value = (self.built[part][0] for part in pair)
            if not isinstance(key.value, str) or key.path:
                self.report.error(key, f"A key must be text, not {key.describe()}. Put text with braces in quotes.")
            elif key.value == "<<" and not key.style:
                for source in value.value if isinstance(value.value, list) else [value]:
                    if isinstance(source.value, dict):
                        merged = source.value | merged
                    else:
                        self.report.error(key, f"<< merges mappings, as in <<: *defaults, not {source.describe()}.")
            elif key.value in own:
                first = own[key.value][0].line
                self.report.error(key, f"The key {quoted(key.value)} is repeated from line {first}. Keep one.")
            else:
                own[key.value] = key, value
        return merged | own
