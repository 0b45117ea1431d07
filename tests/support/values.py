"""Random annotations and values, sent across an effect's boundary. The judge is a direct call of the same function.

A case is the source of a module. It is loaded anew for a replay and a resume, as another process would.
"""

import collections
import enum
import random
import sys
import types
import warnings
from contextlib import suppress
from dataclasses import dataclass

from callboard.actors import Actor, on, spawn
from callboard.runtime import Transcript, effect, live_sync, question, replay, simulate

PRELUDE = """
import collections, dataclasses, datetime as dt, enum, functools, ipaddress, pathlib, re, types, typing, uuid
from decimal import Decimal
from fractions import Fraction
import attrs, msgspec, pydantic
T = typing.TypeVar("T")
class Size(enum.Enum): S = 1
"""

# The annotation, and values of it. All can be hashed.
SCALARS = {
    "int": ["0", "-7", "2**70"],
    "str": ["''", "'tea'", "'$text'", "'long ' * 30"],
    "float": ["-0.0", "1.5", "float('inf')"],
    "bool": ["True", "False"],
    "bytes": ["b'\\xff'"],
    "complex": ["1+2j"],
    "range": ["range(1, 9, 2)"],
    "Decimal": ["Decimal('1.50')"],
    "Fraction": ["Fraction(1, 3)", "Fraction(-4)"],
    "uuid.UUID": ["uuid.UUID(int=5)"],
    "dt.datetime": ["dt.datetime(2026, 1, 2, 3, tzinfo=dt.UTC)", "dt.datetime(2026, 1, 2, fold=1)"],
    "dt.timedelta": ["dt.timedelta(-1, 5)"],
    "pathlib.PurePath": ["pathlib.Path('a/b')", "pathlib.PurePosixPath('a')", "pathlib.PureWindowsPath('c:/a')"],
    "re.Pattern": ["re.compile('a+', re.I)"],
    "ipaddress.IPv4Address": ["ipaddress.ip_address('192.0.2.1')", "ipaddress.ip_interface('192.0.2.1/24')"],
    "ipaddress.IPv6Network": ["ipaddress.ip_network('2001:db8::/32')"],
    "pydantic.HttpUrl": ["pydantic.HttpUrl('https://example.org/a?b=c')"],
    "pydantic.AnyUrl": ["pydantic.AnyUrl('s3://bucket/key')", "pydantic.FileUrl('file:///a')"],
    "pydantic.PostgresDsn": ["pydantic.PostgresDsn('postgres://a:1,b:2/db')"],
    "pydantic.ByteSize": ["pydantic.ByteSize(1024)"],
}
CONTAINERS = {
    "list": ("list[{}]", "[{items}]"),
    "tuple": ("tuple[{}, ...]", "({items})"),
    "sequence": ("typing.Sequence[{}]", "collections.deque([{items}])"),
    "deque": ("collections.deque[{}]", "collections.deque([{items}], maxlen=3)"),
    "dict": ("dict[str, {}]", "{{{pairs}}}"),
    "OrderedDict": ("dict[str, {}]", "collections.OrderedDict({{{pairs}}})"),
    "defaultdict": ("collections.defaultdict[str, {}]", "collections.defaultdict(list, {{{pairs}}})"),
    "ChainMap": ("typing.Mapping[str, {}]", "collections.ChainMap({{{pairs}}}, {{}})"),
    "UserList": ("collections.UserList[{}]", "collections.UserList([{items}])"),
    "mappingproxy": ("typing.Mapping[str, {}]", "types.MappingProxyType({{{pairs}}})"),
    "namespace": ("types.SimpleNamespace | {}", "types.SimpleNamespace(**{{{pairs}}})"),
}
# The decorator, the bases, the hook that follows __init__, and whether it can hold state.
STYLES = {
    "dataclass": ("@dataclasses.dataclass", "", "__post_init__(self)", True),
    "frozen dataclass": ("@dataclasses.dataclass(frozen=True)", "", "__post_init__(self)", True),
    "slotted dataclass": ("@dataclasses.dataclass(slots=True)", "", "__post_init__(self)", False),
    "attrs": ("@attrs.define(slots=False)", "", "__attrs_post_init__(self)", True),
    "frozen attrs": ("@attrs.frozen", "", "__attrs_post_init__(self)", False),
    "named tuple": ("", "typing.NamedTuple", None, False),
    "struct": ("", "msgspec.Struct, dict=True", "__post_init__(self)", True),
    "model": ("", "pydantic.BaseModel", "model_post_init(self, _)", True),
    "open model": ("", "pydantic.BaseModel, extra='allow'", "model_post_init(self, _)", True),
    "frozen model": ("", "pydantic.BaseModel, frozen=True", "model_post_init(self, _)", True),
    "pydantic dataclass": ("@pydantic.dataclasses.dataclass", "", "__post_init__(self)", True),
}


@dataclass
class Type:
    hint: str
    value: object  # a function that gives the source of a value


class Case:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.lines, self.covers, self.count = [], set(), 0
        made = self.type(self.random.choice([1, 2, 2, 3]))
        self.lines += [f"def make() -> {made.hint}:", f"    return {made.value()}"]
        self.source = "\n".join(self.lines)

    def load(self):
        module = sys.modules[f"case_{self.seed}"] = types.ModuleType(f"case_{self.seed}")
        exec(PRELUDE + self.source, vars(module))
        return module

    def chance(self, what, odds=0.35):
        if taken := self.random.random() < odds:
            self.covers.add(what)
        return taken

    def pick(self, options):
        self.covers.add(choice := self.random.choice(list(options)))
        return choice

    def define(self, *lines):
        """Many classes are called Result, each inside another class. `@@` stands for the name."""
        self.count += 1
        if self.chance("namesakes", 0.5):
            self.lines += [f"class Outer{self.count}:", *("    " + line.replace("@@", "Result") for line in lines)]
            return f"Outer{self.count}.Result"
        self.lines += [line.replace("@@", f"Class{self.count}") for line in lines]
        return f"Class{self.count}"

    def type(self, depth):
        kinds = [self.record] * 5 + [self.container] * 2 + [self.union, self.union, self.pair, self.special]
        return self.random.choice(kinds if depth else [self.scalar] * 3 + [self.subclass, self.keyed])(depth - 1)

    def scalar(self, _):
        hint = self.pick(SCALARS)
        return Type(hint, lambda: self.random.choice(SCALARS[hint]))

    def keyed(self, _):
        key, kind = self.scalar(0), self.pick(["set", "frozenset", "collections.Counter"])
        return Type(f"{kind}[{key.hint}]", lambda: f"{kind}([{key.value()}, {key.value()}])")

    def subclass(self, _):
        values = {"str": "'x'", "int": "3", "float": "0.5", "list": "[1]", "dict": "{1: 2}", "enum.Enum": "1"}
        base = self.random.choice(list(values))
        self.covers.add(f"subclass of {base}")
        if base == "enum.Enum":
            name = self.define("class @@(enum.Enum):", "    ONE = 1")
            return Type(name, lambda: f"{name}.ONE")
        name = self.define(
            f"class @@({base}):", "    def __init__(self, it):", "        self.units = ['kg']",
            *([f"        {base}.__init__(self, it)"] if base in ("list", "dict") else []),
        )  # fmt: skip
        return Type(self.random.choice([name, base]), lambda: f"{name}({values[base]})")

    def container(self, depth):
        inner, (hint, template) = self.type(depth), CONTAINERS[self.pick(CONTAINERS)]

        def value():
            items = [inner.value() for _ in range(self.random.choice([0, 1, 2, 2, 5] if depth < 1 else [1, 2]))]
            pairs = ", ".join(f"'k{-index}': {it}" for index, it in enumerate(items))
            return template.format(items="".join(f"{it}, " for it in items), pairs=pairs)

        return Type(hint.format(inner.hint), value)

    def union(self, depth):
        self.covers.add("union")
        members = [self.record(depth), self.type(depth)]
        return Type(f"typing.Union[{members[0].hint}, {members[1].hint}]", lambda: self.random.choice(members).value())

    def pair(self, depth):
        left, right = self.type(depth), self.type(depth)
        return Type(f"tuple[{left.hint}, {right.hint}]", lambda: f"({left.value()}, {right.value()})")

    def special(self, depth):
        inner = self.type(depth)
        kind = self.pick(["root model", "generic model", "generic dataclass", "plain base", "typed dict", "parent"])
        if kind == "root model":
            name = self.define(f"class @@(pydantic.RootModel[{unchecked(inner)}]): pass")
            return Type(name, lambda: f"{name}({inner.value()})")
        if kind == "generic model":
            name = self.define("class @@(pydantic.BaseModel, typing.Generic[T]):", "    item: T")
            exact = f"{name}[Unchecked{self.count}]"
            self.lines.append(f"Unchecked{self.count} = {self.record(depth, 'model', inner).hint}")
            made = self.last
            return Type(exact, lambda: f"{self.random.choice([name, exact])}(item={made.value()})")
        if kind == "generic dataclass":
            base = self.define("@dataclasses.dataclass", "class @@(typing.Generic[T]):", "    item: T")
            name = self.define(f"class @@({base}[{inner.hint}]): pass")
            return Type(self.random.choice([name, f"{base}[{inner.hint}]"]), lambda: f"{name}({inner.value()})")
        if kind == "plain base":
            base = self.define("class @@: pass")
            name = self.define("@dataclasses.dataclass", f"class @@({base}):", f"    item: {inner.hint}")
            return Type(base, lambda: f"{name}({inner.value()})")
        if kind == "typed dict":
            name = self.define("class @@(typing.TypedDict):", f"    item: {inner.hint}")
            return Type(name, lambda: f"{{'item': {inner.value()}}}")
        child = self.define("@dataclasses.dataclass", "class @@:", f"    item: {inner.hint}")
        name = self.define(
            "@dataclasses.dataclass", "class @@:", f"    children: list[{child}]", "    def __post_init__(self):",
            "        self.by_place = dict(enumerate(self.children))",
            "        for child in self.children: child.parent = self",
        )  # fmt: skip
        return Type(name, lambda: f"{name}([{child}({inner.value()}), {child}({inner.value()})])")

    def record(self, depth, style=None, inner=None):
        style = style or self.pick(STYLES)
        decorator, bases, hook, has_state = STYLES[style]
        inner, is_model = inner or self.type(depth), style.endswith("model")
        hint = unchecked(inner) if is_model or "pydantic" in style else inner.hint
        body, steps, after = [f"item: {hint}", "count: int = 1", "note: str | None = None"], [], []
        if is_model and self.chance("alias", 0.15):
            body[2] = "note: str | None = pydantic.Field(None, alias='remark')"
            body.append("model_config = {'populate_by_name': True}")
        if hook and self.chance("a hook that alters a field", 0.2):
            put = "vars(self)['count'] = {}" if is_model else "object.__setattr__(self, 'count', {})"
            steps.append(("self.count = {}" if style == "struct" else put).format("self.count * 100"))
        if has_state:
            put = "self.{} = {}" if is_model or style == "struct" else "vars(self)['{}'] = {}"
            if is_model and self.chance("private attribute"):
                body.append("_seen: list = pydantic.PrivateAttr(default_factory=list)")
                after += ["it._seen.append(Fraction(1, 2))"] * self.chance("private attribute changed", 0.6)
            if self.chance("derived state"):
                body += ["_derived: typing.Any = None"] * is_model
                steps.append(put.format("_derived", self.random.choice(["self.count + 1", "[self.count]", "Size.S"])))
            if self.chance("cached property", 0.25):
                body += ["@functools.cached_property", "def cached(self): return [self.count]"]
                after += self.random.choice([[], ["it.cached"], ["it.cached.append('later')"]])
        if steps:
            body += [f"def {hook}:", *(f"    {step}" for step in steps)]
        name = base = self.define(*[decorator] * bool(decorator), f"class @@({bases}):", *(f"    {it}" for it in body))
        if style != "named tuple" and self.chance("derived class", 0.25):
            name = self.define(*[decorator] * bool(decorator), f"class @@({base}):", "    more: int = 0")
        self.lines += [f"def finish{self.count}(it):", *(f"    {it}" for it in after), "    return it"]
        finish, optional = f"finish{self.count}", ["count=1", "note='n'", *["extra=[1]"] * (style == "open model")]

        def value():
            given = [it for it in optional if self.random.random() < 0.5]
            return f"{finish}({name}(item={inner.value()}, {', '.join(given)}))"

        self.last = Type(base, value)
        return self.last


def unchecked(inner):
    """So that Pydantic takes any class, and converts nothing."""
    return f"typing.Annotated[{inner.hint}, pydantic.GetPydanticSchema(lambda *_: {{'type': 'any'}})]"


def inside(value):
    """Everything that a value holds, by name."""
    cls, parts = type(value), {}
    if isinstance(value, (enum.Enum, type)) or cls.__module__.split(".")[0] in WRITTEN_OUT:
        return parts
    getattr(value, "cached", None)  # as a user who reads the property would see it
    if isinstance(value, (dict, types.MappingProxyType)):
        parts |= {f"key {index}": it for index, it in enumerate(value)}
        parts |= {f"[{index}]": it for index, it in enumerate(value.values())}
    elif isinstance(value, (list, tuple, collections.deque)):
        parts |= {f"[{index}]": it for index, it in enumerate(value)}
    elif isinstance(value, (set, frozenset)):
        parts |= {f"[{index}]": it for index, it in enumerate(sorted(value, key=repr))}
    slots = [name for base in cls.__mro__ for name in vars(base).get("__slots__", ()) if name[:2] != "__"]
    names = [*slots, "maxlen", "default_factory", "model_fields_set", "model_extra", "__pydantic_private__"]
    parts |= {name: getattr(value, name) for name in names if hasattr(value, name)}
    return parts | dict(sorted(getattr(value, "__dict__", {}).items()))


WRITTEN_OUT = ("decimal", "fractions", "ipaddress", "pathlib", "pydantic", "uuid")  # their reprs say all


def describe(value, module, path="value", above=()):
    """Lines that differ if a user could tell two values apart."""
    cls = type(value)
    if id(value) in above:
        return [f"{path} is the value {above.index(id(value))} levels from the top"]
    stale = cls.__module__.startswith("case_") and "[" not in cls.__name__ and eval(cls.__qualname__, module) is not cls
    parts = inside(value)
    shown = repr(value) if not parts or isinstance(value, (str, int, float)) else ""
    lines = [f"{path}: {'another ' * stale}{cls.__qualname__} {shown}"]
    if "by_place" in parts:
        lines.append(f"{path}'s index holds its children: {value.by_place[0] is value.children[0]}")
    for name, part in parts.items():
        if name == "__pydantic_private__":
            part = dict(sorted((part or {}).items()))
        lines += describe(part, module, f"{path}.{name}", (*above, id(value)))
    return lines


def spoil(value, seen):
    """Changes all that can be changed."""
    if id(value) not in seen:
        seen[id(value)] = value
        for part in inside(value).values():
            spoil(part, seen)
        if isinstance(value, (list, dict, set, collections.deque)):
            value.clear()
        elif type(value).__module__.startswith("case_") and hasattr(value, "note"):
            with suppress(AttributeError, ValueError):  # it is frozen
                value.note = "spoilt"


class Echo(Actor):
    @on
    async def echo(self, message: tuple) -> object:
        return message[0]


def program(module, seen, waits=False):
    """Each place where the value arrives adds its description to `seen`."""

    def look(place, value):
        seen[place] = describe(value, vars(module))
        spoil(value, {})

    @effect
    async def take(value) -> None:
        look("the body's argument", value)

    give = effect(module.make)

    async def main():
        look("the result", await give())
        own = module.make()
        await take(own)
        look("a message and its reply", await spawn(Echo).ask((own,)))
        look("the caller's own value", own)
        if waits:
            await question("Go on?", bool)

    return main


def faults(case, folder):
    """What differs from the direct call."""
    module, found = case.load(), []
    expected = describe(module.make(), vars(module))

    def judge(how, run, places):
        seen = {}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                result = run(seen)
        except Exception as error:
            found.append(f"{how}: {type(error).__name__}: {error}"[:400])
            return None
        assert len(seen) == places, seen
        for place, lines in seen.items():
            if lines != expected:
                odd = next(it for it in zip([*lines, None], [*expected, None], strict=False) if it[0] != it[1])
                found.append(f"{how}, {place}: {odd[0]} where the direct call has {odd[1]}")
        return result

    options = {"journal": folder / "runs.db", "run_id": f"case {case.seed}"}
    stand_ins = {"make": module.make(), "take": None}
    judge("under a stand-in", lambda seen: simulate(program(module, seen), stand_ins=stand_ins), 3)
    if first := judge("live", lambda seen: live_sync(program(module, seen, True), **options), 4):
        module, answers = case.load(), {first.questions[0].id: True}
        stored = Transcript.from_jsonl(first.transcript.to_jsonl())
        judge("replayed", lambda seen: replay(stored, program(module, seen, True)), 3)
        judge("resumed", lambda seen: live_sync(program(module, seen, True), answers=answers, **options), 3)
    del sys.modules[module.__name__]
    return found
