"""Tools: typed functions that an agent's policy can call."""

import inspect
import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from attrs import field, frozen

from ...runtime import Effect, question
from ...runtime._core import local_names, type_hints
from ._actions import as_text


@frozen
class Approval:
    """A person must allow each call. If nobody has in `expires` seconds, `default` stands."""

    expires: float | None = None
    default: bool = False

    async def granted(self, text: str) -> bool:
        try:
            return await question(text, bool, expires=self.expires)
        except TimeoutError:
            return self.default


@frozen(eq=False)
class Tool:
    """`schema` is the JSON Schema of the arguments, and `invoke` checks them and runs the tool."""

    name: str
    description: str
    schema: dict[str, Any] = field(repr=False)
    invoke: Callable[[dict[str, Any]], Awaitable[Any]] = field(repr=False)
    approval: Approval | None = None

    async def call(self, agent: str, arguments: dict[str, Any] | str) -> Any:
        parsed = json.loads(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
        if self.approval and not await self.approval.granted(f"May {agent} call {self.name} with {as_text(parsed)}?"):
            raise PermissionError("A person did not allow this call.")
        return await self.invoke(parsed)


class Toolset:
    """Tools that are known only when a run asks for them, such as a server's."""

    async def tools(self) -> Sequence[Tool]:
        raise NotImplementedError


def tool(
    function: Callable[..., Any],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    approval: Approval | bool = False,
) -> Tool:
    """A tool made from a typed function or an effect."""
    import msgspec

    body = function.body if isinstance(function, Effect) else function
    hints, name = type_hints(body, local_names(body)), name or function.__name__
    fields: list[Any] = [
        (p.name, hints.get(p.name, Any), *(() if p.default is p.empty else (p.default,)))
        for p in inspect.signature(body).parameters.values()
    ]
    struct = msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)

    async def invoke(arguments: dict[str, Any]) -> Any:
        result = function(**msgspec.structs.asdict(msgspec.convert(arguments, struct)))
        return await result if inspect.isawaitable(result) else result

    schema = msgspec.json.schema(struct)["$defs"][name]
    gate = Approval() if approval is True else approval or None
    return Tool(name, description or inspect.getdoc(body) or "", schema, invoke, gate)


def as_tool(thing: Tool | Callable[..., Any]) -> Tool:
    return thing if isinstance(thing, Tool) else tool(thing)
