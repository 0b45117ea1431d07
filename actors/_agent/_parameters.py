"""A function's parameters, as a JSON Schema and as a check of what a model passes."""

import functools
import inspect
import json
import re
import typing
from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter
from typing import Annotated, Any

from ...runtime import Unrecordable
from ...runtime._core import local_names, type_hints
from .._replies._actions import as_text
from .._replies._schemas import Schema, convert, schemas
from .._replies._text import Unreadable, quoted

_HEADING = re.compile(r"(Args|Arguments|Parameters|Keyword Args|Returns?|Yields|Raises|Examples?|Notes?):?")
_ENTRY = re.compile(r"(\w+)\s*(?:\(.*?\))?\s*(?::\s*(.*))?")
_SPHINX = re.compile(r":(param|\w+)(?: [^:]*?(\w+))?:\s*(.*)")
_ARGUMENTS = ("Args", "Arguments", "Parameters", "Keyword Args")


class Parameters:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        fixed: set[str] = set()  # what a partial has filled in is not the model's to change
        body: Any = function
        while isinstance(body, functools.partial):
            body, fixed = body.func, fixed | set(body.keywords)
        body = inspect.unwrap(body)
        self.description, notes = _documentation(inspect.getdoc(body) or "")
        method = "__init__" if inspect.isclass(body) else "__call__"
        annotated = body if inspect.isroutine(body) else getattr(body, method)
        hints = type_hints(annotated, local_names(annotated))
        self._parameters = {
            it.name: it.replace(annotation=hints.get(it.name, Any))
            for it in inspect.signature(function).parameters.values()
            if it.name not in fixed
        }
        for it in self._parameters.values():
            if it.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
                raise TypeError(f"The tool {name} takes any number of {it.name}. Name each parameter, or take a list.")
        try:
            self.schema = self._schema(notes)
        except TypeError as error:
            raise TypeError(f"A parameter of the tool {name} has a type that a model cannot give. {error}") from None

    def _schema(self, notes: dict[str, str]) -> Schema:
        found, defs = schemas([it.annotation for it in self._parameters.values()])
        properties = dict(zip(self._parameters, found, strict=True))
        for name, it in self._parameters.items():
            if note := _annotated_note(it.annotation) or notes.get(name):
                properties[name].setdefault("description", note)
            if it.default is not it.empty:
                with suppress(Unrecordable):  # a sentinel has no form to show
                    properties[name]["default"] = json.loads(as_text([it.default]))[0]
        required = [name for name, it in self._parameters.items() if it.default is it.empty]
        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        return {**schema, "$defs": defs} if defs else schema

    def bind(self, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments as the function's types. Raises `Unreadable`, with every problem."""
        problems, args, kwargs = misnamed(self.schema, arguments), [], {}
        for name, it in self._parameters.items():
            try:
                value = convert(arguments[name], it.annotation) if name in arguments else it.default
            except Unreadable as problem:
                if arguments[name] is not None or it.default is it.empty:
                    problems.append(f"{name}: {problem}")
                value = it.default  # models write null for what they leave out
            if it.kind is Parameter.POSITIONAL_ONLY:
                args.append(value)
            elif name in arguments:
                kwargs[name] = value
        if problems:
            raise Unreadable(" ".join(problems))
        return args, kwargs


def misnamed(schema: Schema, arguments: dict[str, Any]) -> list[str]:
    """What is missing from the arguments, and what is too much."""
    known = schema.get("properties", {})
    problems = [f"{name} is missing." for name in schema.get("required", ()) if name not in arguments]
    unknown = [name for name in arguments if name not in known]
    if unknown and schema.get("additionalProperties") is False and "patternProperties" not in schema:
        problems.append(f"There is no parameter {quoted(unknown[0])}. It takes: {', '.join(known) or 'nothing'}.")
    return problems


def _annotated_note(annotation: Any) -> str | None:
    extras = typing.get_args(annotation)[1:] if typing.get_origin(annotation) is Annotated else ()
    notes = (extra if isinstance(extra, str) else getattr(extra, "description", None) for extra in extras)
    return next(filter(None, notes), None)


def _documentation(docstring: str) -> tuple[str, dict[str, str]]:
    """A docstring without its parameters, and what it says of each, in Google's, NumPy's or Sphinx's style."""
    description: list[str] = []
    notes: dict[str, list[str]] = {}
    note: list[str] | None = None
    listing, numpy, margin = False, False, None
    for line in docstring.splitlines():
        text, indent = line.strip(), len(line) - len(line.lstrip())
        if heading := _HEADING.fullmatch(text):
            listing, numpy, note, margin = heading[1] in _ARGUMENTS, not text.endswith(":"), None, None
            description += [] if listing else [line]
        elif field := _SPHINX.match(text):
            note, margin = [field[3]], indent
            if field[1] == "param":
                notes[field[2]] = note
        elif note is not None and margin is not None and indent > margin:
            note.append(text)
        elif listing and (indent or numpy) and (entry := _ENTRY.fullmatch(text)):
            note, margin = [] if numpy else [entry[2] or ""], indent
            notes[entry[1]] = note
        elif not listing or text.strip("-"):
            listing = False
            description.append(line)
    return "\n".join(description).strip(), {name: " ".join(note).strip() for name, note in notes.items()}
