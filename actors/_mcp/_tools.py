"""The tools of an MCP server."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from attrs import field, frozen

from ...runtime import Effect, Secret
from ...runtime._core import advice, check_seconds, current_kernel
from .._agent._tools import Approval, Tool, Toolset
from .._models._secrets import check_url
from ._client import call_tool, list_tools

Word = str | Secret | os.PathLike[str]


def _command(command: str | Iterable[Word] | None) -> tuple[Word, ...] | None:
    if command is None:
        return None
    return tuple(shlex.split(command, posix=os.name != "nt") if isinstance(command, str) else command)


def _names(names: Iterable[str] | None) -> tuple[str, ...] | None:
    return None if names is None else (names,) if isinstance(names, str) else tuple(names)


def _approvals(approval: Approval | bool | Iterable[str] | Mapping[str, Approval]) -> Approval | dict[str, Approval]:
    if isinstance(approval, (Approval, bool)):
        return Approval() if approval is True else approval or {}
    return dict(approval) if isinstance(approval, Mapping) else dict.fromkeys(_names(approval) or (), Approval())


class _Listings(dict[tuple["MCPTools", str], list[Tool]]):
    """For each actor, so that who asks the server does not depend on who comes first."""


@frozen(eq=False, repr=False)
class MCPTools(Toolset):
    """A server's tools, for an agent's `tools`. Give the `command` that starts it, or its `url`.

    Each run has a connection of its own, opened on first use. `only` and `approval` take the
    server's names for its tools; the agent sees them with `prefix` in front.
    """

    name: str
    command: tuple[Word, ...] | None = field(default=None, kw_only=True, converter=_command)
    env: Mapping[str, str | Secret] = field(factory=dict, kw_only=True)
    cwd: str | os.PathLike[str] | None = field(default=None, kw_only=True)
    url: str | Secret | None = field(default=None, kw_only=True)
    headers: Mapping[str, str | Secret] = field(factory=dict, kw_only=True)
    only: tuple[str, ...] | None = field(default=None, kw_only=True, converter=_names)
    prefix: str = field(default="", kw_only=True)
    approval: Approval | dict[str, Approval] = field(factory=dict, kw_only=True, converter=_approvals)
    timeout: float = field(default=60.0, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or "://" in self.name:
            said = "An MCP server needs a short name first, as in MCPTools('files', command"
            raise advice.with_fields(ValueError(f"{said}=[...])."), in_file=f"{said}).")
        if bool(self.command) == (self.url is not None):
            said, both = f"The MCP server {self.name!r} needs either command", ", and not both."
            raise advice.with_fields(ValueError(f"{said}=[...] or url=...{both}"), in_file=f"{said} or url{both}")
        if self.headers if self.command else self.env or self.cwd:
            raise ValueError(f"The MCP server {self.name!r}: env and cwd go with a command, and headers with a url.")
        if self.url is not None and not isinstance(self.url, Secret):
            check_url("url", self.url)
        check_seconds("timeout", self.timeout)

    async def tools(self) -> Sequence[Tool]:
        kernel = current_kernel("An MCP server")
        listings, key = kernel.local(_Listings), (self, kernel.current.path)
        if key not in listings:
            listings[key] = self._chosen(await self._listing()(self.name))
        return listings[key]

    def _listing(self) -> Effect[[str], list[dict[str, Any]]]:
        async def mcp_tools(server: str) -> list[dict[str, Any]]:
            return await list_tools(self)

        return Effect(mcp_tools)

    def _chosen(self, listed: list[dict[str, Any]]) -> list[Tool]:
        names = [tool["name"] for tool in listed]
        # A misspelt name under `approval` would leave the real tool unguarded.
        for name in (*(self.only or ()), *(self.approval if isinstance(self.approval, dict) else ())):
            if name not in names:
                raise LookupError(
                    f"The MCP server {self.name!r} has no tool {name!r}. It has: {', '.join(names) or 'none'}."
                )
        return [self._tool(**tool) for tool in listed if self.only is None or tool["name"] in self.only]

    def _tool(
        self, name: str, description: str = "", schema: dict[str, Any] | None = None, repeatable: bool = False
    ) -> Tool:
        async def body(**arguments: Any) -> Any:
            return await call_tool(self, name, arguments)

        call: Effect[..., Any] = Effect(body, name=f"{self.name}.{name}", repeatable=repeatable)

        async def invoke(arguments: dict[str, Any]) -> Any:
            return await call(**arguments)

        approval = self.approval.get(name) if isinstance(self.approval, dict) else self.approval
        return Tool(self.prefix + name, description, schema or {"type": "object", "properties": {}}, invoke, approval)

    def __repr__(self) -> str:
        return f"MCPTools({self.name!r})"
