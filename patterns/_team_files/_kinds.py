"""The kinds of value that a key can take. Each reads a node, and gives its own JSON Schema."""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any

from attrs import frozen

from .._tables._problems import Report, closest, folded, listing, quoted, suggestion
from .._tables._yaml import Node

Schema = dict[str, Any]

_WHOLE = re.compile(r"\+?[0-9]{1,3}(_[0-9]{3}){1,4}|\+?[0-9]{1,15}")
_DECIMAL = re.compile(r"\+?([0-9]{1,15}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Reading(Report):
    """A report that also gathers the keys which are known and not acted on."""

    def __init__(self, file: str) -> None:
        super().__init__(file)
        self.ignored: list[Node] = []
        self.unenforced: list[Node] = []


class Kind:
    """`read` gives None for what it has reported as wrong. A reader gives NotImplemented to have it so reported."""

    wanted: str
    shape: type = str

    def read(self, node: Node, name: str, report: Reading) -> Any:
        reader = self._read if isinstance(node.value, self.shape) else self._read_other_shape
        if (value := reader(node, name, report)) is NotImplemented:
            report.error(node, f"{name} must be {self.wanted}, but is {node.describe()}.{self._hint(node)}")
            return None
        return value

    def _read(self, node: Any, name: str, report: Reading) -> Any:
        raise NotImplementedError

    def _read_other_shape(self, node: Node, name: str, report: Reading) -> Any:
        return NotImplemented

    def _hint(self, node: Node) -> str:
        return " Only text can come from the environment." if "${" in node.describe() else ""

    def schema(self) -> Schema:
        raise NotImplementedError


class Text(Kind):
    wanted = "text"

    def _read(self, node: Any, name: str, report: Reading) -> Any:
        return node.value

    def _hint(self, node: Node) -> str:
        return ' If it holds ": " or starts with a bracket, put it in quotes.' if node.value else ""

    def schema(self) -> Schema:
        return {"type": ["string", "number", "boolean"]}  # an editor does not know that 010 stays text


class Name(Text):
    wanted = "a name on one line"

    def _read(self, node: Any, name: str, report: Reading) -> Any:
        text = node.value.strip()
        return text if text and "\n" not in text else NotImplemented


class Id(Name):
    """The id of an agent that must be in the file."""

    wanted = "an agent's id"


class Whole(Kind):
    def __init__(self, least: int = 1) -> None:
        self.least, self.wanted = least, f"a whole number, {least} or more"

    def _read(self, node: Any, name: str, report: Reading) -> Any:
        text = node.value.strip().removesuffix(".0")
        return int(text) if _WHOLE.fullmatch(text) and int(text) >= self.least else NotImplemented

    def schema(self) -> Schema:
        return {"type": "integer", "minimum": self.least}


class Number(Kind):
    def __init__(self, *, exact: bool = False, zero: bool = True) -> None:
        self.exact, self.zero = exact, zero
        self.wanted = f"a number such as 1.5, {'zero or more' if zero else 'above zero'}"

    def _read(self, node: Any, name: str, report: Reading) -> Any:
        text = node.value.strip()
        if not (_WHOLE.fullmatch(text) or _DECIMAL.fullmatch(text)) or not (self.zero or float(text)):
            return NotImplemented
        number = int(text) if _WHOLE.fullmatch(text) else float(text)
        return Decimal(str(number)) if self.exact else number  # 1.50 is recorded as Python's 1.50 would be

    def schema(self) -> Schema:
        return {"type": "number", "minimum" if self.zero else "exclusiveMinimum": 0}


class Flag(Kind):
    wanted = "true or false"

    def _read(self, node: Any, name: str, report: Reading) -> Any:
        return _FLAGS.get(node.value.strip().lower(), NotImplemented)

    def schema(self) -> Schema:
        return {"type": "boolean"}


class Word(Kind):
    def __init__(self, *words: str) -> None:
        self.words, self.wanted = words, f"one of: {listing(words)}"

    def _read(self, node: Any, name: str, report: Reading) -> Any:
        word = next((word for word in self.words if folded(word) == folded(node.value)), None)
        if word is None:
            report.error(node, f"Unknown {name} {quoted(node.value)}. {suggestion(node.value, self.words)}")
        return word

    def schema(self) -> Schema:
        return {"enum": list(self.words)}


class Data(Kind):
    """A mapping that is passed on as it is."""

    wanted, shape = "a mapping", dict

    def _read(self, node: Any, name: str, report: Reading) -> Any:
        return node.data()

    def schema(self) -> Schema:
        return {"type": "object"}


class ListOf(Kind):
    wanted, shape = "a list, as in [first, second]", list

    def __init__(self, item: Kind) -> None:
        self.item = item

    def _read(self, node: Any, name: str, report: Reading) -> Any:
        items = [self.item.read(item, f"An item of {name}", report) for item in node.value]
        return [item for item in items if item is not None]

    def _read_other_shape(self, node: Node, name: str, report: Reading) -> Any:
        return [] if node.null else NotImplemented

    def schema(self) -> Schema:
        return {"type": "array", "items": self.item.schema()}


class MapOf(Kind):
    """A mapping whose keys are the user's own."""

    wanted, shape = "a mapping, with a line of the form name: value for each", dict

    def __init__(self, item: Kind) -> None:
        self.item = item

    def _read(self, node: Any, name: str, report: Reading) -> Any:
        items = {key: self.item.read(item, f"{quoted(key)} in {name}", report) for key, (_, item) in node.value.items()}
        return {key: item for key, item in items.items() if item is not None}

    def _read_other_shape(self, node: Node, name: str, report: Reading) -> Any:
        return {} if node.null else NotImplemented

    def schema(self) -> Schema:
        return {"type": "object", "additionalProperties": self.item.schema()}


class Either(Kind):
    """The first of several kinds that has the node's shape."""

    def __init__(self, *kinds: Kind) -> None:
        self.kinds = kinds

    def read(self, node: Node, name: str, report: Reading) -> Any:
        fitting = (kind for kind in self.kinds if isinstance(node.value, kind.shape))
        return next(fitting, self.kinds[0]).read(node, name, report)

    def schema(self) -> Schema:
        return {"anyOf": [kind.schema() for kind in self.kinds]}


class Defined(Kind):
    """A kind that the schema holds once, under `$defs`, and which may hold itself."""

    kind: Kind

    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, node: Node, name: str, report: Reading) -> Any:
        return self.kind.read(node, name, report)

    def schema(self) -> Schema:
        return {"$ref": f"#/$defs/{self.name}"}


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
    def spellings(self) -> list[str]:
        return [spelling for name in (self.name, *self.also) for spelling in spellings(name)]


def spellings(name: str) -> list[str]:
    return list(dict.fromkeys([name, re.sub(r"_(.)", lambda found: found[1].upper(), name)]))


class Fields(dict[str, Any]):
    """What a record held, by each key's own name. It is `sound` if no mistake was found in it."""

    def __init__(self, node: Node) -> None:
        self.node, self.nodes, self.sound = node, dict[str, Node](), True
        self._items: dict[str, dict[str, Node]] = {}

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

    shape = dict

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

    @cached_property
    def by_spelling(self) -> dict[str, Key]:
        return {folded(name): key for key in self.keys for name in (key.name, *key.also)}

    def _read(self, node: Any, name: str, report: Reading) -> Fields:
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
                report.error(
                    node, f"{name} needs the key {' or '.join(map(repr, (key.name, *key.also)))}. {key.meaning}"
                )
        fields.sound = report.count == errors
        return fields

    def _read_other_shape(self, node: Node, name: str, report: Reading) -> Any:
        return self._read(Node({}, node.line, node.column), name, report) if node.null else NotImplemented

    def _unknown(self, text: str, label: Node, value: Node, report: Reading) -> Key | None:
        """Deals with a key that is none of ours, and gives the one that was probably meant."""
        word = folded(text)
        if word in map(folded, self.unenforced):
            report.unenforced.append(label)
        elif word in map(folded, self.ignored):
            report.ignored.append(label)
        elif word in self.elsewhere:
            report.error(label, f"The key {quoted(text)} does not go here. It belongs {self.elsewhere[word]}.")
        elif not (self.anchors and (value.anchored or text.startswith(("x-", "$schema")))):
            names = [name for key in self.keys for name in (key.name, *key.also)]
            close = closest(text, [*names, *self.ignored, *self.unenforced], 0.7)
            spelt = close and spellings(close)[0 if "_" in text else -1]
            hint = f"Did you mean {spelt!r}?" if close else f"The keys here are: {listing(k.name for k in self.keys)}."
            report.error(label, f"Unknown key {quoted(text)}. {hint}")
            return self.by_spelling.get(folded(close or ""))
        return None

    def schema(self) -> Schema:
        properties: Schema = {}
        for key in self.keys:
            value = {"anyOf": [key.kind.schema(), {"type": "null"}]} if key.nullable else key.kind.schema()
            properties |= {spelling: {"description": key.meaning, **value} for spelling in key.spellings}
        for names, meaning in ((self.ignored, "Ignored."), (self.unenforced, "Not enforced: an error unless waived.")):
            properties |= {spelling: {"description": meaning} for name in names for spelling in spellings(name)}
        schema: Schema = {"type": "object", "properties": properties, "additionalProperties": False}
        if required := [key for key in self.keys if key.required]:
            schema["allOf"] = [{"anyOf": [{"required": [name]} for name in key.spellings]} for key in required]
        return {**schema, "patternProperties": {"^(x-|\\$schema$)": {}}} if self.anchors else schema


TEXT, NAME, ID, FLAG = Text(), Name(), Id(), Flag()
NAMES, IDS = ListOf(NAME), ListOf(ID)
COUNT, SECONDS, DOLLARS = Whole(), Number(zero=False), Number(exact=True)
