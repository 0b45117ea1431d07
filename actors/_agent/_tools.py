"""Tools: typed functions that an agent's policy can call."""

import functools
import inspect
import warnings
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, TypedDict, Unpack, get_args, overload

from attrs import field, frozen

from ...runtime import Effect
from ...runtime._core import generated, snapshot, stood_in
from .. import _stored as stored
from .._replies._json import parse
from .._replies._text import Unreadable
from ._approval import Approval, as_approval, check_rule
from ._parameters import Parameters, misnamed
from ._seat import Team
from ._subagent import Subagent

Final = bool | Literal["team"]
Errors = Literal["show", "hide", "stop"]


@stored.tool
@frozen(eq=False)
class Tool:
    """Something that an agent can call; `tool` makes one from a function.

    `schema` is the JSON Schema of the arguments, and `invoke` runs the tool with them. `check` raises `ValueError`
    for wrong arguments, before a person is asked. Without it, only their names are checked. `help(tool)` explains
    `approval`, `final` and `errors`.

    Pydantic checks any annotation that holds a part of Pydantic or annotated-types, at any depth. The same goes for
    an agent's `output`, and for the answer to a `question` or `receive`. A parameter's `Field` gives it its
    default, default factory, alias and description.

    A constraint that nothing would enforce is refused when the tool or agent is built. That covers annotated-types
    without Pydantic installed, a bound that does not fit its type, `msgspec.Meta` in what Pydantic checks, and
    Pydantic's bounds in a msgspec struct.

    A value with an alias, an exclusion, a serialiser or a computed field is shown to a model as Pydantic writes it.
    Any other is shown field by field, with a subclass's fields too. A serialiser in a tool's return annotation
    counts, but an agent's answer has only its class, so put its serialiser on a field of the class.

    Sets in fields and computed fields are shown sorted. But a serialiser should return a list and not a set, and so
    should a computed field that gives models. Pydantic lists those sets in an order that differs between processes.
    """

    name: str
    description: str
    schema: dict[str, Any] = field(repr=False)
    invoke: Callable[[dict[str, Any]], Awaitable[Any]] = field(repr=False)
    approval: Approval | None = field(default=None, converter=as_approval)
    check: Callable[[dict[str, Any]], object] | None = field(default=None, kw_only=True, repr=False)
    final: Final = field(default=False, kw_only=True, repr=False)
    errors: Errors = field(default="show", kw_only=True, repr=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.final, bool) and self.final != "team":
            raise TypeError(f"final must be True, False or 'team', not {self.final!r}.")
        if self.errors not in get_args(Errors):
            raise ValueError(f"errors is one of {', '.join(get_args(Errors))}, not {self.errors!r}.")
        if self.approval and getattr(self.invoke, "is_plain", False):
            warnings.warn(
                f"{self.name} needs approval, but is not marked @effect, so every simulation, replay and resume "
                "calls it again. Mark it @effect, or make it an async def that awaits one.",
                stacklevel=4,
            )


def checked_arguments(tool: Tool, arguments: dict[str, Any] | str) -> dict[str, Any]:
    data = parse(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
    data = {} if data is None else data
    if not isinstance(data, dict):
        raise Unreadable("They must be a JSON object.")
    if tool.check is not None:
        tool.check(data)
    elif problems := misnamed(tool.schema, data):
        raise Unreadable(" ".join(problems))
    return data


def typed_arguments(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """As the tool will get them, with its defaults, so that a rule is not misled by "900" for 900."""
    if parameters := getattr(tool.invoke, "parameters", None):
        return dict(parameters.typed(arguments))
    described = tool.schema.get("properties", {}).items()
    return snapshot(
        {name: it["default"] for name, it in described if isinstance(it, dict) and "default" in it} | arguments
    )


def from_typed(tool: Tool, values: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with the changes that `values` has made to their typed form."""
    parameters = getattr(tool.invoke, "parameters", None)
    return dict(parameters.untyped(values, arguments)) if parameters else values


class Toolset:
    """Tools that are known only when a run asks for them, such as a server's."""

    async def tools(self) -> Sequence[Tool]:
        raise NotImplementedError


# A server speaks through its tools' `invoke`, which survives any toolset that picks among them or guards them.
def any_outdated(tools: dict[str, Tool]) -> bool:
    return any(tool.invoke.outdated() for tool in tools.values() if hasattr(tool.invoke, "outdated"))


def with_servers(instructions: str, tools: dict[str, Tool]) -> str:
    """An agent's instructions, and those of the servers whose tools it has."""
    if not tools:
        return instructions
    theirs = dict.fromkeys(getattr(tool.invoke, "server_says", "") for tool in tools.values())
    return "\n\n".join(filter(None, [instructions, *theirs])) if any(theirs) else instructions


class ToolOptions(TypedDict, total=False):
    name: str | None
    description: str | None
    approval: Approval | bool | Callable[..., Any]
    final: Final
    errors: Errors


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    approval: Approval | bool | Callable[..., Any] = False,
    final: Final = False,
    errors: Errors = "show",
) -> Any:
    """A tool made from a typed function, an effect, an agent or a pattern.

    The schema comes from the annotations, and a type that JSON cannot fill is refused. Descriptions come from the
    docstring (Google, NumPy or Sphinx style) or from `Annotated[int, "text"]`. Arguments that `functools.partial`
    has fixed are hidden from the policy, which cannot change them. `help(Tool)` has the rules for Pydantic.

    - `name` and `description` replace the function's.
    - `approval` is True, an `Approval`, or a function, which stands for `Approval(when=function)`.
    - With `final=True`, the result is the agent's answer, with no further turn. If the call fails, or the result is
      not of the expected type, the agent goes on.
    - With `final="team"`, the call runs after the turn's others, and also ends the patterns above the agent. They
      are "done", with the result's text as the answer, and their other members are cancelled even in the middle of
      a call. A team that is a tool, or that a function calls, ends only itself.
    - `errors` says what an exception does. "show" gives the policy its text, "hide" says only that the tool failed,
      and "stop" stops the agent as "failed". With the last two, the `tool` event has the text as `error`.

    An exception does not disturb the turn's other calls, and a `CancelledError` that nobody asked for counts as
    one. But a failed assertion fails the run, and `SystemExit` or `KeyboardInterrupt` on the main thread is a
    crash.
    """
    if function is None:
        return functools.partial(
            tool, name=name, description=description, approval=approval, final=final, errors=errors
        )
    if approval is None:  # which must not pass for False
        raise TypeError("approval must be True, False, a rule on the arguments or an Approval, not None.")
    if not callable(function):
        raise TypeError(f"A tool is a typed function or an effect, not {function!r}.")
    invoke: Any = (
        Subagent.of(function, name or function.name)
        if isinstance(function, Team)
        else _invoker(function, name or _name_of(function))
    )
    parameters = invoke.parameters
    if gate := as_approval(approval):
        check_rule(gate, parameters.name, parameters.names)
    about = description or parameters.description
    return Tool(
        parameters.name, about, parameters.schema, invoke, gate, check=parameters.check, final=final, errors=errors
    )


def _invoker(function: Callable[..., Any], name: str) -> Callable[[dict[str, Any]], Awaitable[Any]]:
    parameters = Parameters(name, function)

    async def invoke(arguments: dict[str, Any]) -> Any:
        args, kwargs, paths = parameters.bind(arguments)
        token = generated.set((function, paths) if paths else None)
        try:
            result = stood_in(name, function)(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result
        finally:
            with suppress(ValueError):  # an abandoned run's tasks are closed from outside their contexts
                generated.reset(token)

    def plan(arguments: dict[str, Any]) -> Callable[[], Any]:
        args, kwargs, _ = parameters.bind(arguments)
        return functools.partial(function, *args, **kwargs)

    vars(invoke).update(function=function, parameters=parameters, returns=parameters.returns)
    inner = _unwrapped(function)
    vars(invoke)["is_plain"] = not (isinstance(inner, Effect) or inspect.iscoroutinefunction(inner))
    vars(invoke)["plan"] = plan if isinstance(inner, Effect) and inner.identity else None
    return invoke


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
