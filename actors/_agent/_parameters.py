"""A function's parameters, as a JSON Schema and as a check of what a model passes."""

import functools
import inspect
import json
import re
import typing
from collections.abc import Callable
from contextlib import suppress
from inspect import Parameter
from typing import Annotated, Any, NamedTuple

from ...runtime import Unrecordable
from ...runtime._core import is_field, local_names, type_hints
from .._replies._actions import as_text
from .._replies._schemas import Schema, convert, schemas
from .._replies._text import Unreadable, quoted
from ._factories import Path, factory_fields, filled_in

_HEADING = re.compile(r"(Args|Arguments|Parameters|Keyword Args|Returns?|Yields|Raises|Examples?|Notes?):?")
_ENTRY = re.compile(r"(\w+)\s*(?:\(.*?\))?\s*(?::\s*(.*))?")
_SPHINX = re.compile(r":(param|\w+)(?: [^:]*?(\w+))?:\s*(.*)")
_ARGUMENTS = ("Args", "Arguments", "Parameters", "Keyword Args")


class _Argument(NamedTuple):
    """What one parameter takes."""

    parameter: Parameter
    annotation: Any
    keys: tuple[str, ...]  # a model is shown the first
    note: str | None
    field: Any = None  # Pydantic's `Field`, if that holds the default

    @property
    def required(self) -> bool:
        return self.field is None and (self.parameter.default is Parameter.empty or is_field(self.parameter.default))


def _argument(parameter: Parameter, hint: Any) -> _Argument:
    name, default = parameter.name, parameter.default
    extras = typing.get_args(hint)[1:] if typing.get_origin(hint) is Annotated else ()
    notes = (it if isinstance(it, str) else getattr(it, "description", None) for it in extras)
    note = next(filter(None, notes), None)
    if not any(map(is_field, (*extras, default))):
        return _Argument(parameter, hint, (name,), note)
    from pydantic import Field
    from pydantic.fields import FieldInfo

    plain = default is not parameter.empty and not is_field(default)
    whole: Any = Annotated[hint, default] if is_field(default) else hint
    field = FieldInfo.from_annotation(whole)
    if plain and field.validate_default:
        field, plain = FieldInfo.from_annotated_attribute(hint, default), False
    alias = field.validation_alias or name
    keys = tuple(getattr(alias, "choices", [alias]))
    if not all(isinstance(it, str) for it in keys):
        raise TypeError(f"The alias of {name} is a path. Give it a name, or take a Pydantic model.")
    # Without what only a class's field can have, of which Pydantic would warn.
    rest = Field(discriminator=field.discriminator, examples=field.examples, json_schema_extra=field.json_schema_extra)
    parts = (field.annotation, *field.metadata, rest)
    annotation: Any = Annotated[parts]
    has_default = not plain and not field.is_required()
    return _Argument(parameter, annotation, keys, note or field.description, field if has_default else None)


class Parameters:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        fixed: set[str] = set()  # what a partial has filled in is not the model's to change
        body: Any = function
        while isinstance(body, functools.partial):
            body, fixed = body.func, fixed | set(body.keywords)
        self._checks_itself = hasattr(body, "raw_function")  # under pydantic.validate_call
        body = inspect.unwrap(body)
        self.description, notes = _documentation(inspect.getdoc(body) or "")
        method = "__init__" if inspect.isclass(body) else "__call__"
        annotated = body if inspect.isroutine(body) else getattr(body, method)
        hints = type_hints(annotated, local_names(annotated))
        self.returns = Any if inspect.isclass(body) else hints.get("return", Any)
        parameters = [it for it in inspect.signature(function).parameters.values() if it.name not in fixed]
        for it in parameters:
            if it.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
                raise TypeError(f"The tool {name} takes any number of {it.name}. Name each parameter, or take a list.")
        try:
            self._arguments = {it.name: _argument(it, hints.get(it.name, Any)) for it in parameters}
            self.schema = self._schema(notes)
        except TypeError as error:
            raise TypeError(f"A parameter of the tool {name} has a type that a model cannot give. {error}") from None
        self._factories = {name: factory_fields(it.annotation) for name, it in self._arguments.items()}

    def _schema(self, notes: dict[str, str]) -> Schema:
        found, defs = schemas([it.annotation for it in self._arguments.values()])
        properties: dict[str, Schema] = {}
        for (name, it), part in zip(self._arguments.items(), found, strict=True):
            if properties.setdefault(it.keys[0], part) is not part:
                raise TypeError(f"Two parameters go by the name {it.keys[0]!r}. Change the alias.")
            if note := it.note or notes.get(name):
                part.setdefault("description", note)
            if not it.required and not (it.field and it.field.default_factory):
                with suppress(Unrecordable):  # a sentinel has no form to show
                    part["default"] = json.loads(as_text({"": (it.field or it.parameter).default}))[""]
        required = [it.keys[0] for it in self._arguments.values() if it.required]
        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        return {**schema, "$defs": defs} if defs else schema

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Those that were given, by parameter, as the function's types. Raises `Unreadable`, with every problem."""
        arguments = self._as_shown(arguments)
        problems, values = misnamed(self.schema, arguments), {}
        for name, it in self._arguments.items():
            if (key := it.keys[0]) in arguments:
                try:
                    values[name] = convert(arguments[key], it.annotation)
                except Unreadable as problem:
                    if arguments[key] is not None or it.required:  # models write null for what they leave out
                        problems.append(f"{key}: {problem}")
        if problems:
            raise Unreadable(" ".join(problems))
        return values

    @property
    def names(self) -> list[str]:
        return list(self._arguments)

    def typed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """What `check` gives, with the defaults that the schema shows."""
        shown = (it for it in self._arguments.values() if "default" in self.schema["properties"][it.keys[0]])
        return {it.parameter.name: (it.field or it.parameter).default for it in shown} | self.check(arguments)

    def untyped(self, values: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
        """Arguments for `values`, which were made from `typed(arguments)`. What has not changed stays as given."""
        before, given, new = self.typed(arguments), self._as_shown(arguments), {}
        for name, value in values.items():
            key = self._arguments[name].keys[0] if name in self._arguments else name
            if name not in before or before[name] != value:
                new[key] = value
            elif key in given:
                new[key] = given[key]
        return new

    def _as_shown(self, arguments: dict[str, Any]) -> dict[str, Any]:
        for it in self._arguments.values():
            if (key := next((key for key in it.keys if key in arguments), it.keys[0])) != it.keys[0]:
                arguments = {it.keys[0] if name == key else name: value for name, value in arguments.items()}
        return arguments

    def bind(self, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any], frozenset[Path]]:
        """What to call the function with, and where in that a default factory was at work."""
        arguments = self._as_shown(arguments)
        given, values, paths = self.check(arguments), dict[str, Any](), list[Path]()
        args, kwargs = [], {}
        for name, it in self._arguments.items():
            key, positional = it.keys[0], it.parameter.kind is Parameter.POSITIONAL_ONLY
            if name in given:
                values[name] = _unchecked(arguments[key], it) if self._checks_itself else given[name]
                if fields := self._factories[name]:
                    paths += filled_in(arguments[key], values[name], (name,), fields)
            elif it.field is not None and (positional or not self._checks_itself):
                values[name] = _default(it, values)
                paths += [(name,)] if it.field.default_factory else []
            else:
                values[name] = it.parameter.default
                if not positional and (key not in arguments or it.field is not None):
                    continue
            if positional:
                args.append(values[name])
            else:
                kwargs[key if self._checks_itself else name] = values[name]
        return args, kwargs, frozenset(paths)


def _default(argument: _Argument, earlier: dict[str, Any]) -> Any:
    field = argument.field
    options = {"validated_data": earlier} if getattr(field, "default_factory_takes_validated_data", False) else {}
    value = field.get_default(call_default_factory=True, **options)
    return convert(value, argument.annotation) if field.validate_default else value


def _unchecked(data: Any, argument: _Argument) -> Any:
    """For a function that runs its own validators, which must not be given their own results."""
    with suppress(Unreadable):
        return convert(data, argument.annotation, by_pydantic=False)
    return data


def misnamed(schema: Schema, arguments: dict[str, Any]) -> list[str]:
    """What is missing from the arguments, and what is too much."""
    known = schema.get("properties", {})
    problems = [f"{name} is missing." for name in schema.get("required", ()) if name not in arguments]
    unknown = [name for name in arguments if name not in known]
    if unknown and schema.get("additionalProperties") is False and "patternProperties" not in schema:
        problems.append(f"There is no parameter {quoted(unknown[0])}. It takes: {', '.join(known) or 'nothing'}.")
    return problems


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
