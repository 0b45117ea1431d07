"""Tools: typed functions that an agent's policy can call, with the schema and the check of their arguments."""

import functools
import inspect
import json
import re
import typing
import warnings
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from inspect import Parameter
from typing import Annotated, Any, overload

from attrs import field, frozen

from ...runtime import Effect, Unrecordable, question
from ...runtime._core import check_seconds, local_names, stood_in, type_hints
from .. import _stored as stored
from .._replies._actions import as_text
from .._replies._json import parse
from .._replies._schemas import Schema, convert, schemas
from .._replies._text import Unreadable, quoted

_HEADING = re.compile(r"(Args|Arguments|Parameters|Keyword Args|Returns?|Yields|Raises|Examples?|Notes?):?")
_ENTRY = re.compile(r"(\w+)\s*(?:\(.*?\))?\s*(?::\s*(.*))?")
_SPHINX = re.compile(r":(param|\w+)(?: [^:]*?(\w+))?:\s*(.*)")
_ARGUMENTS = ("Args", "Arguments", "Parameters", "Keyword Args")


@stored.approval
@frozen
class Approval:
    """A person must allow each call. If nobody has answered in `expires` seconds, `default` stands."""

    expires: float | None = None
    default: bool = False

    def __attrs_post_init__(self) -> None:
        if self.expires is not None:
            check_seconds("expires", self.expires)
        if not isinstance(self.default, bool):
            raise TypeError(f"default must be True or False, not {self.default!r}.")


@frozen(eq=False)
class Tool:
    """Something that an agent can call; `tool` makes one from a function.

    `schema` is the JSON Schema of the arguments, and `invoke` runs the tool with them.

    `check` raises `ValueError` for wrong arguments, before a person is asked. Without it, only their names are checked.
    """

    name: str
    description: str
    schema: dict[str, Any] = field(repr=False)
    invoke: Callable[[dict[str, Any]], Awaitable[Any]] = field(repr=False)
    approval: Approval | None = None
    check: Callable[[dict[str, Any]], object] | None = field(default=None, kw_only=True, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.approval and getattr(self.invoke, "is_plain", False):
            warnings.warn(
                f"{self.name} needs approval, but is not marked @effect, so every simulation, replay and resume "
                "calls it again. Mark it @effect, or make it an async def that awaits one.",
                stacklevel=4,
            )


async def call_tool(tool: Tool, agent: str, arguments: dict[str, Any] | str) -> Any:
    try:
        checked = _checked(tool, arguments)
    except ValueError as problem:
        raise ValueError(f"{tool.name} was not run, because of its arguments. {problem}") from None
    if tool.approval and not await _granted(tool.approval, f"May {agent} call {tool.name} with {as_text(checked)}?"):
        raise PermissionError(f"{tool.name} was not run: it needs a person's approval, and did not get it.")
    return await tool.invoke(checked)


def _checked(tool: Tool, arguments: dict[str, Any] | str) -> dict[str, Any]:
    data = parse(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
    data = {} if data is None else data
    if not isinstance(data, dict):
        raise Unreadable("They must be a JSON object.")
    if tool.check is not None:
        tool.check(data)
    elif problems := _misnamed(tool.schema, data):
        raise Unreadable(" ".join(problems))
    return data


async def _granted(approval: Approval, text: str) -> bool:
    try:
        return await question(text, bool, expires=approval.expires)
    except TimeoutError:
        return approval.default


class Toolset:
    """Tools that are known only when a run asks for them, such as a server's."""

    async def tools(self) -> Sequence[Tool]:
        raise NotImplementedError


@overload
def tool(
    function: Callable[..., Any],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    approval: Approval | bool = False,
) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, approval: Approval | bool = False
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    approval: Approval | bool = False,
) -> Any:
    """A tool made from a typed function or an effect. Its docstring describes it and its parameters."""
    if function is None:
        return functools.partial(tool, name=name, description=description, approval=approval)
    if not callable(function):
        raise TypeError(f"A tool is a typed function or an effect, not {function!r}.")
    if not isinstance(approval, (Approval, bool)):
        raise TypeError(f"approval must be True, False or an Approval, not {approval!r}.")
    name = name or _name_of(function)
    parameters = _Parameters(name, function)

    async def invoke(arguments: dict[str, Any]) -> Any:
        args, kwargs = parameters.bind(arguments)
        result = stood_in(name, function)(*args, **kwargs)
        return await result if inspect.isawaitable(result) else result

    inner = _unwrapped(function)
    vars(invoke)["is_plain"] = not (isinstance(inner, Effect) or inspect.iscoroutinefunction(inner))
    gate = Approval() if approval is True else approval or None
    return Tool(name, description or parameters.description, parameters.schema, invoke, gate, check=parameters.bind)


def _unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _name_of(function: Callable[..., Any]) -> str:
    function = _unwrapped(function)
    name: str = function.name if isinstance(function, Effect) else getattr(function, "__name__", "<none>")
    if name.startswith("<"):
        raise TypeError(
            f"This {type(function).__name__} has no name to be called by. "
            "Wrap it in a typed function, or use tool(..., name=...)."
        )
    return name


def as_tool(thing: Tool | Callable[..., Any]) -> Tool:
    return thing if isinstance(thing, Tool) else tool(thing)


class _Parameters:
    """A function's parameters, as a JSON Schema and as a check of what a model passes."""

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
        problems, args, kwargs = _misnamed(self.schema, arguments), [], {}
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


def _misnamed(schema: Schema, arguments: dict[str, Any]) -> list[str]:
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
