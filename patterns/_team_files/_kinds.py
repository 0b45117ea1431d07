"""The kinds of value that a key can take. Each reads a node, and gives its own JSON Schema."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from attrs import frozen

from .._tables._problems import FileReport, closest, folded, listing, quoted, suggestion
from .._tables._yaml import Node

Schema = dict[str, Any]

_WHOLE = re.compile(r"\+?[0-9]{1,3}(_[0-9]{3}){1,4}|\+?[0-9]{1,15}")
_DECIMAL = re.compile(r"\+?([0-9]{1,15}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?")
_HUMP = re.compile("_(.)")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NO_INCLUDE = "!include goes only in an agent's instructions, role and description. Write this value out."


class KeyReport(FileReport):
    """A report that also gathers the keys which are known and not acted on."""

    def __init__(self, file: str, takes_includes: bool = False) -> None:
        super().__init__(file)
        self.takes_includes = takes_includes
        self.ignored: list[Node] = []
        self.unenforced: list[Node] = []


class Kind:
    """`read` reports a wrong value and gives None. `_read` marks a value as wrong by giving NotImplemented."""

    wanted: str
    schema: Schema
    shape: type = str
    null_is_empty = False
    takes_include = False

    def read(self, node: Node, name: str, report: KeyReport) -> Any:
        if node.path and not self.takes_include:
            report.error(node, _NO_INCLUDE)
            return None
        if self.null_is_empty and node.null:
            node = Node(node.line, node.column, self.shape())
        value = self._read(node, name, report) if isinstance(node.value, self.shape) else NotImplemented
        if value is NotImplemented:
            report.error(node, f"{name} must be {self.wanted}, but is {node.describe()}.{self._hint(node)}")
            return None
        return value

    def _read(self, node: Any, name: str, report: KeyReport) -> Any:
        raise NotImplementedError

    def _hint(self, node: Node) -> str:
        return " Only text can come from the environment." if "${" in node.describe() else ""


class Plain(Kind):
    """A kind that one function of the node reads."""

    def __init__(self, wanted: str, parse: Callable[[Any], Any], shape: type = str, **schema: Any) -> None:
        self.wanted, self.parse, self.shape, self.schema = wanted, parse, shape, schema

    def _read(self, node: Any, name: str, report: KeyReport) -> Any:
        return self.parse(node)


class Text(Plain):
    def __init__(self, wanted: str, parse: Callable[[Any], Any]) -> None:
        super().__init__(wanted, parse, type=["string", "number", "boolean"])  # an editor takes 010 for a number

    def _hint(self, node: Node) -> str:
        return ' If it holds ": " or starts with a bracket, put it in quotes.' if node.value else ""


class Prose(Text):
    """Text that may be another file's."""

    takes_include = True


class Data(Plain):
    """A mapping that is passed on as it is."""

    def _read(self, node: Any, name: str, report: KeyReport) -> Any:
        refuse_includes(node, report)
        return node.data()


def refuse_includes(node: Node, report: KeyReport) -> None:
    for part in _scalars(node):
        if part.path:
            report.error(part, _NO_INCLUDE)


def _name(node: Any) -> Any:
    text = node.value.strip()
    return text if text and "\n" not in text else NotImplemented


def whole(least: int) -> Plain:
    def parse(node: Any) -> Any:
        text = node.value.strip().removesuffix(".0")
        return int(text) if _WHOLE.fullmatch(text) and int(text) >= least else NotImplemented

    return Plain(f"a whole number, {least} or more", parse, type="integer", minimum=least)


def _number(node: Any) -> Any:
    text = node.value.strip()
    return int(text) if _WHOLE.fullmatch(text) else float(text) if _DECIMAL.fullmatch(text) else NotImplemented


def _above_zero(node: Any) -> Any:
    return NotImplemented if (number := _number(node)) == 0 else number


def _signed(node: Any) -> Any:
    text = node.value.strip()
    digits = re.sub(r"^-(?=[0-9.])", "", text)
    return text.replace("_", "") if _WHOLE.fullmatch(digits) or _DECIMAL.fullmatch(digits) else NotImplemented


def _dollars(node: Any) -> Any:
    number = _number(node)
    return number if number is NotImplemented else Decimal(str(number))  # 1.50 is recorded as Python's 1.50 is


class Word(Kind):
    def __init__(self, *words: str) -> None:
        self.words, self.schema, self.wanted = words, {"enum": list(words)}, f"one of: {listing(words)}"

    def _read(self, node: Any, name: str, report: KeyReport) -> Any:
        word = next((word for word in self.words if folded(word) == folded(node.value)), None)
        if word is None:
            report.error(node, f"Unknown {name} {quoted(node.value)}. {suggestion(node.value, self.words)}")
        return word


class ListOf(Kind):
    wanted, shape, null_is_empty = "a list, as in [first, second]", list, True

    def __init__(self, item: Kind) -> None:
        self.item, self.schema = item, {"type": "array", "items": item.schema}

    def _read(self, node: Any, name: str, report: KeyReport) -> Any:
        items = [self.item.read(item, f"An item of {name}", report) for item in node.value]
        return [item for item in items if item is not None]


class MapOf(Kind):
    """A mapping whose keys are the user's own."""

    wanted, shape, null_is_empty = "a mapping, with a line of the form name: value for each", dict, True

    def __init__(self, item: Kind) -> None:
        self.item, self.schema = item, {"type": "object", "additionalProperties": item.schema}

    def _read(self, node: Any, name: str, report: KeyReport) -> Any:
        items = {key: self.item.read(item, f"{quoted(key)} in {name}", report) for key, (_, item) in node.value.items()}
        return {key: item for key, item in items.items() if item is not None}


class ById(Kind):
    """Records in a mapping whose keys are their ids, read as the list of them."""

    wanted, shape = MapOf.wanted, dict

    def __init__(self, item: Kind) -> None:
        self.item, self.schema = item, {"type": "object", "additionalProperties": _or_null(item.schema)}

    def _read(self, node: Any, name: str, report: KeyReport) -> Any:
        if "id" in node.value and isinstance((first := node.value["id"][1]).value, str) and not first.null:
            report.error(node, f"{name} must be a list, or a mapping from each id to its keys. Put a - before id.")
            return None
        records = []
        for key, (label, value) in node.value.items():
            id, fields = ID.read(label, f"A key of {name}", report), self.item.read(value, quoted(key), report)
            fields = Fields(value) if fields is None else fields  # so that its uses are not reported too
            if id is not None:
                if fields.get("id", id) != id:
                    said = f"The key {quoted(key)} is the id already. Remove this, or make it the display_name."
                    report.error(fields.at("id"), said)
                fields["id"], fields.nodes["id"], fields.node = id, label, label
                records.append(fields)
        return records


class Short(Kind):
    """A record, or only the value of its key `key`. In that form it has `short` too."""

    def __init__(self, record: "Record", key: str) -> None:
        self.record, self.key = record, key
        self.schema = {"anyOf": [record.schema, NAME.schema]}

    def read(self, node: Node, name: str, report: KeyReport) -> Any:
        if not isinstance(node.value, str) or node.null:
            return self.record.read(node, name, report)
        if (value := NAME.read(node, name, report)) is None:
            return None
        fields = Fields(node)
        fields.update({self.key: value, "short": True})
        return fields


def _or_null(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


class Either(Kind):
    """The first of several kinds that has the node's shape."""

    def __init__(self, *kinds: Kind) -> None:
        self.kinds, self.schema = kinds, {"anyOf": [kind.schema for kind in kinds]}

    def read(self, node: Node, name: str, report: KeyReport) -> Any:
        fitting = (kind for kind in self.kinds if isinstance(node.value, kind.shape))
        return next(fitting, self.kinds[0]).read(node, name, report)


class Defined(Kind):
    """A kind that the schema holds once, under `$defs`, and which may hold itself."""

    kind: Kind

    def __init__(self, name: str) -> None:
        self.name, self.schema = name, {"$ref": f"#/$defs/{name}"}

    def read(self, node: Node, name: str, report: KeyReport) -> Any:
        return self.kind.read(node, name, report)


@frozen
class Key:
    """`name` is the one that Python has for it, and `also` are Open Astra's. If `nullable`, null is a value."""

    name: str
    kind: Kind
    meaning: str
    also: tuple[str, ...] = ()
    required: bool = False
    nullable: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.also


def _spellings(*names: str) -> list[str]:
    """Each name in snake_case, and in camelCase if that differs."""
    return list(dict.fromkeys(each for name in names for each in (name, _HUMP.sub(lambda m: m[1].upper(), name))))


class Fields(dict[str, Any]):
    """What a record held, by each key's own name. It is `sound` if no mistake was found in it."""

    def __init__(self, node: Node) -> None:
        self.node, self.nodes, self.sound = node, dict[str, Node](), True
        self._items: dict[str, dict[str, Node]] = {}

    def section(self, key: str) -> "Fields":
        """The record under a key, which is empty if it is left out."""
        section: Fields = self.get(key, Fields(self.node))
        return section

    def at(self, key: str, item: str | None = None) -> Node:
        """Where a key's value is written, or one item of it."""
        node = self.nodes.get(key, self.node)
        if item is None:
            return node
        if key not in self._items:
            self._items[key] = {str(part.value).strip(): part for part in reversed(list(_scalars(node)))}
        return self._items[key].get(item, node)


def _scalars(node: Node) -> Iterator[Node]:
    if isinstance(node.value, str):
        yield node
    elif isinstance(node.value, list):
        for item in node.value:
            yield from _scalars(item)
    else:
        for _, item in node.value.values():
            yield from _scalars(item)
        yield from (key for key, _ in node.value.values())


class Record(Kind):
    """A mapping with known keys. `elsewhere` says where keys belong that are often put here by mistake."""

    shape, null_is_empty = dict, True

    def __init__(
        self,
        *keys: Key,
        ignored: Iterable[str] = (),
        unenforced: Iterable[str] = (),
        elsewhere: Mapping[str, str] | None = None,
        anchors: bool = False,
    ) -> None:
        self.keys, self.ignored, self.unenforced, self.anchors = keys, tuple(ignored), tuple(unenforced), anchors
        self.elsewhere = {folded(name): place for name, place in (elsewhere or {}).items()}
        self.wanted = f"a mapping with keys such as {listing(key.name for key in keys[:3])}"
        self.by_spelling = {folded(name): key for key in keys for name in key.names}
        self.schema = self._schema()

    def _read(self, node: Any, name: str, report: KeyReport) -> Fields:
        fields, errors, meant = Fields(node), report.count, set[Key | None]()
        for text, (label, value) in node.value.items():
            key = self.by_spelling.get(folded(text))
            if key is None:
                meant.add(self._unknown(text, label, value, report))
            elif key.name in fields.nodes:
                first = fields.nodes[key.name].line
                report.error(label, f"{quoted(text)} repeats the key on line {first}, by another name. Keep one.")
            else:
                fields.nodes[key.name] = value
                if value.null and key.nullable:
                    fields[key.name] = None
                elif value.null and value.value and not key.required and not isinstance(key.kind, ListOf):
                    continue
                elif (read := key.kind.read(value, text, report)) is not None:
                    fields[key.name] = read
        for key in self.keys:
            if key.required and key.name not in fields.nodes and key not in meant:
                report.error(node, f"{name} needs the key {' or '.join(map(repr, key.names))}. {key.meaning}")
        fields.sound = report.count == errors
        return fields

    def _unknown(self, text: str, label: Node, value: Node, report: KeyReport) -> Key | None:
        """Deals with a key that is none of ours, and gives the one that was probably meant."""
        word = folded(text)
        if word in map(folded, self.unenforced):
            report.unenforced.append(label)
        elif word in map(folded, self.ignored):
            report.ignored.append(label)
        elif word in self.elsewhere:
            report.error(label, f"The key {quoted(text)} does not go here. It belongs {self.elsewhere[word]}.")
        elif not (self.anchors and (value.anchored or text.startswith(("x-", "$schema")))):
            names = [name for key in self.keys for name in key.names]
            close = closest(text, [*names, *self.ignored, *self.unenforced], 0.7)
            spelt = close and _spellings(close)[0 if "_" in text else -1]
            hint = f"Did you mean {spelt!r}?" if close else f"The keys here are: {listing(k.name for k in self.keys)}."
            report.error(label, f"Unknown key {quoted(text)}. {hint}")
            return self.by_spelling.get(folded(close or ""))
        return None

    def _schema(self) -> Schema:
        properties: Schema = {}
        for key in self.keys:
            value = _or_null(key.kind.schema) if key.nullable else key.kind.schema
            properties |= {spelling: {"description": key.meaning, **value} for spelling in _spellings(*key.names)}
        for names, meaning in ((self.ignored, "Ignored."), (self.unenforced, "Not enforced: an error unless waived.")):
            properties |= {spelling: {"description": meaning} for spelling in _spellings(*names)}
        schema: Schema = {"type": "object", "properties": properties, "additionalProperties": False}
        if required := [key for key in self.keys if key.required]:
            schema["allOf"] = [{"anyOf": [{"required": [name]} for name in _spellings(*key.names)]} for key in required]
        return {**schema, "patternProperties": {"^(x-|\\$schema$)": {}}} if self.anchors else schema


TEXT = Text("text", lambda node: node.value)
PROSE = Prose("text", lambda node: node.value)
NAME, ID = Text("a name on one line", _name), Text("an agent's id", _name)
NAMES, IDS = ListOf(NAME), ListOf(ID)
FLAG = Plain("true or false", lambda node: _FLAGS.get(node.value.strip().lower(), NotImplemented), type="boolean")
COUNT = whole(1)
NUMBER = Plain("a number such as 1.5, zero or more", _number, type="number", minimum=0)
DOLLARS = Plain(NUMBER.wanted, _dollars, **NUMBER.schema)
BOUND = Plain("a number such as 100 or 99.5, with no unit", _signed, type="number")  # as text, so that it is exact
SECONDS = Plain("a number such as 1.5, above zero", _above_zero, type="number", exclusiveMinimum=0)
DATA = Data("a mapping", Node.data, dict, type="object")
