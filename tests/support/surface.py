"""All that the library offers, as text. `python surface.py` rewrites the pinned list and the manual's reference."""

import dis
import enum
import importlib
import inspect
import itertools
import re
import textwrap
import types
from functools import cached_property
from pathlib import Path

import attrs
import click

from callboard.actors import Member
from callboard.cli import _pytest_plugin
from callboard.cli._main import main
from callboard.runtime import Effect

ROOT = Path(__file__).parents[2]
PINNED, REFERENCE = ROOT / "tests/promises/surface.txt", ROOT / "docs/reference.md"
LAYERS = ("runtime", "actors", "patterns", "cli")

# Users get these from the library, so their attributes are promised and their constructors are not.
GIVEN = re.compile(
    "Context|Conflict|Difference|Entry|Event|Failure|GridPath|GridState|Overlap|Page|Post|Problem|Question|Ref|"
    r"Report|ResumeCheck|Row|Ruling|Run|RunHandle|Seat|StoredRun|SubtaskResult|TeamFile|Transcript|Batch\w+|\w+Detail"
)
OPENING = """\
# Reference

These are the public names, with their arguments and members. `help()` says what each does, and has the types. A class
that is shown without brackets is one that the library gives you. Whatever the manual does not name is private.
`callboard COMMAND --help` has the flags. `make reference` writes this page from the code.
"""


class Shown(str):
    __repr__ = str.__str__


def default(value):
    if value is inspect.Parameter.empty or type(value) in (type(None), bool, int, float, str, tuple):
        return value
    if isinstance(value, enum.Enum) and isinstance(value, str):
        return value.value
    return Shown(value.__name__ if isinstance(value, type) else "...")


def signature(function):
    """Without annotations, whose text differs between Python's versions."""
    parameters = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    return str(inspect.Signature([it.replace(annotation=it.empty, default=default(it.default)) for it in parameters]))


def call(name, function):
    return "await " * inspect.iscoroutinefunction(function) + name + signature(function)


def heading(name, thing):
    if isinstance(thing, type) and issubclass(thing, (BaseException, enum.Enum)):
        return f"{name}: {', '.join(base.__name__ for base in thing.__bases__)}"
    if isinstance(thing, type) and (GIVEN.fullmatch(name) or thing.__init__ is object.__init__):
        return name + "()" * (not GIVEN.fullmatch(name))
    if isinstance(thing, Effect):
        return f"await {name}{signature(thing.body)}"
    return name if name == "Member" else call(name, thing)


def members(name, cls):
    if not isinstance(cls, type):
        return []
    if issubclass(cls, enum.Enum):
        return [f".{it.name} = {it.value!r}" for it in cls]
    fields = [it.name for it in attrs.fields(cls)] if attrs.has(cls) else []
    found = {field: f".{field}" for field in fields if GIVEN.fullmatch(name) and field[0] != "_"}
    for base in (base for base in cls.__mro__ if base.__module__.startswith("callboard")):
        for key, value in vars(base).items():
            inherited = name != "Pattern" and key in ("run", "turn_range") and hasattr(cls, "budget")
            if key[0] != "_" and key not in (*fields, *found) and not inherited:
                is_method = callable(getattr(cls, key)) and not isinstance(value, (property, cached_property))
                found[key] = call(f".{key}", getattr(cls, key)) if is_method else f".{key}"
        if inspect.isfunction(init := vars(base).get("__init__")) and not attrs.has(base):
            stored = [it.argval for it in dis.get_instructions(init) if it.opname == "STORE_ATTR"]
            found |= {key: f".{key}" for key in sorted(stored) if key[0] != "_"}
    return list(found.values())


def names():
    for layer in LAYERS:
        module = importlib.import_module(f"callboard.{layer}")
        for name in sorted(module.__all__, key=lambda name: (name.lower(), name)):
            yield layer, name, getattr(module, name)


def flags():
    for name in main.list_commands(click.Context(main)):
        parameters = main.get_command(click.Context(main), name).params
        arguments = [it.name.upper() + "?" * (not it.required) for it in parameters if isinstance(it, click.Argument)]
        yield " ".join(["callboard", name, *arguments])
        for option in (it for it in parameters if isinstance(it, click.Option)):
            choices = "|".join(getattr(option.type, "choices", ()))
            yield f"callboard {name} {' '.join(option.opts)}" + ("" if option.is_flag else f" {choices or 'VALUE'}")
    options = []
    group = types.SimpleNamespace(addoption=lambda flag, **_: options.append(f"pytest {flag}"))
    _pytest_plugin.pytest_addoption(types.SimpleNamespace(getgroup=lambda name: group))
    yield from options


def pinned():
    lines = []
    for layer, name, thing in names():
        lines += [f"{layer}: {heading(name, thing)}", *(f"{layer}: {name} {it}" for it in members(name, thing))]
    return "\n".join([*lines, *flags(), ""])


def summary(thing):
    if thing is Member:
        return "An agent, a pattern, or a function from text to text."
    return re.split(r"(?<=[a-z`)\"]\.) (?=[A-Z`])", " ".join((thing.__doc__ or "").split("\n\n")[0].split()))[0]


def reference():
    lines = [OPENING.rstrip()]
    for layer, found in itertools.groupby(names(), lambda it: it[0]):
        lines += ["", f"## callboard.{layer}", "", "```text"]
        for _, name, thing in found:
            lines += textwrap.wrap(heading(name, thing), 116, subsequent_indent=" " * 8)
            has = ", ".join(it.partition(" = ")[0] for it in members(name, thing))
            lines += textwrap.wrap(has, 116, initial_indent=" " * 4, subsequent_indent=" " * 4)
        lines.append("```")
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PINNED.write_text(pinned(), "utf-8")
    REFERENCE.write_text(reference(), "utf-8")
