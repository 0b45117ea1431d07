"""The tools of an MCP server, as a run sees them."""

import os
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from attrs import Factory, define, field, frozen

from ...runtime import Effect, Secret
from ...runtime._core import Reads, Updates, advice, check_seconds, current_kernel
from .. import _stored as stored
from .._agent._approval import Approval
from .._agent._tools import Tool, Toolset
from .._models._secrets import check_url
from .._replies._attachments import Attachment
from ._connection import Listing, connection_to
from ._results import error_in, value_of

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


@define
class _Known:
    """What one actor knows of a server."""

    listed: Listing
    instructions: str
    tools: list[Tool] = Factory(list)


class _Servers(dict["MCPTools", dict[str, _Known]]):
    """For each actor, so that who asks the server does not depend on who comes first."""


@stored.mcp_server
@frozen(eq=False, repr=False)
class MCPTools(Toolset):
    """A server's tools, for an agent's `tools`. Give the `command` that starts it, or its `url`.

    - `command`, `env` and `cwd` start a server over stdio. It inherits little more than PATH and HOME, so name what
      else it needs in `env`. If it exits, the call fails, and the next call starts it again.
    - `url`, `headers` and `auth` reach one over streamable HTTP. `auth` is an `httpx2.Auth`, such as one from
      `mcp.client.oauth`. A `Secret` may stand in `command`, `env`, `url` and `headers`.
    - `only` and `approval` take the server's names for its tools, which must be in the first list that an agent
      gets. The agent sees them with `prefix` in front. `approval` is True or an `Approval` for every tool, a list
      of names, or a mapping from name to `Approval`. A delegation's `grants` and `allow` limit these tools like any
      others.
    - With `instructions`, the server's own follow those of each agent that has one of its tools. In a stand-in for
      "mcp_tools", they are one more entry of the list: `{"instructions": text}`.
    - `timeout` is for each request, including any start of the server or sign-in. A call that is given up is
      cancelled at the server.

    The agent gets text as text, and an image or a PDF as an `Attachment`, in a list with any text. It gets
    structured content as a value, without a `{"result": ...}` wrapper, or as JSON after the text if the text says
    more. A link is described and not fetched. Audio, other binary data, and an image that `Attachment` refuses
    become a note that they cannot be shown. Titles, icons and `audience` change nothing.

    The server's error is that call's error, with only text and structured content. So is a malformed result, or one
    that breaks the tool's output schema. A 401, a 403 or a failed sign-in is a `PermissionError`, which fails the
    agent if it comes while the tools are listed.

    A token that the server echoes becomes [secret]. That covers those of `auth`, a password in the `url`, and each
    header and query parameter whose name has auth, key, token, secret, passw or cookie in it. The server's address
    becomes [address] in an error, but is recorded as it is in an ordinary result.

    `help(MCPTools.tools)` explains what happens when the server's tools change.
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
    auth: Any = field(default=None, kw_only=True)
    instructions: bool = field(default=True, kw_only=True)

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
        if self.auth is not None and self.command:
            raise ValueError(f"The MCP server {self.name!r}: auth goes with a url. Give a command its keys in env.")
        if self.auth is not None and not isinstance(self.auth, getattr(sys.modules.get("httpx2"), "Auth", ())):
            raise TypeError(  # not shown, since it may be a token
                f"auth must be an httpx2.Auth, not a {type(self.auth).__name__}. "
                "For a token, use mcp.client.oauth.BearerAuth(token)."
            )
        if not isinstance(self.instructions, bool):
            raise TypeError("instructions is True or False: whether the server's own reach the agent.")

    async def tools(self) -> Sequence[Tool]:
        """The server's tools as this run knows them. One that is listed twice counts once, as last described.

        After a call, the list is fetched again if the server has announced a change, declares `listChanged`, or has
        let the list's `ttlMs` run out. That costs most servers one more request for each call. In return, a tool
        that unlocks others never races with its notification.

        A changed list is recorded with that call, as `{"result": ..., "mcp_tools": [...]}`, so a replay and a
        resume see it at the same point. Every agent that uses this server has it at its next turn. A change between
        calls, or while a run waits, arrives with the next call of any of its tools.

        If the list cannot be fetched, the call's result stands, the tools stay as they were, and the next call asks
        again. But a call waits up to 10 seconds for the list. So after a timeout, or a failure that took over a
        second, no call asks for five minutes, whatever the server announces.
        """
        kernel = current_kernel("An MCP server")
        actors, path = kernel.local(_Servers).setdefault(self, {}), kernel.current.path
        if path not in actors:
            entries = await self._listing()(self.name)
            listed = [entry for entry in entries if stored.MCP_INSTRUCTIONS not in entry]
            self._check_names([tool["name"] for tool in listed])
            said = "".join(entry.get(stored.MCP_INSTRUCTIONS, "") for entry in entries)
            self._learn(known := _Known(listed, self._introduced(said)), listed)
            actors[path] = known
        kernel.touch(Reads(self))
        return actors[path].tools

    def _listing(self) -> Effect[[str], Listing]:
        async def mcp_tools(server: str) -> list[dict[str, Any]]:
            listed, said = await (await connection_to(self)).tools()
            return [*listed, {stored.MCP_INSTRUCTIONS: said}] if said and self.instructions else listed

        return Effect(mcp_tools)

    def _check_names(self, names: list[str]) -> None:
        # A misspelt name under `approval` would leave the real tool unguarded.
        for name in (*(self.only or ()), *(self.approval if isinstance(self.approval, dict) else ())):
            if name not in names:
                raise LookupError(
                    f"The MCP server {self.name!r} has no tool {name!r}. It has: {', '.join(names) or 'none'}."
                )

    def _introduced(self, instructions: str) -> str:
        if not (instructions and self.instructions):
            return ""
        renamed = f", whose tools you have with {self.prefix!r} before their names" if self.prefix else ""
        return f"From the MCP server {self.name!r}{renamed}:\n{instructions}"

    def _learn(self, known: _Known, listed: Listing) -> None:
        known.listed = listed
        known.tools = [self._tool(known, **tool) for tool in listed if self.only is None or tool["name"] in self.only]

    def _changed(self, listed: Listing | None) -> None:
        if listed is not None:
            kernel = current_kernel("An MCP server")
            kernel.touch(Updates(self))
            for known in kernel.local(_Servers)[self].values():
                self._learn(known, listed)

    def _tool(
        self,
        known: _Known,
        name: str,
        description: str = "",
        schema: dict[str, Any] | None = None,
        repeatable: bool = False,
    ) -> Tool:
        listed = known.listed

        async def body(**arguments: Any) -> Any | Attachment:
            return await _call(self, name, arguments, known.listed)

        call: Effect[..., Any] = Effect(body, name=f"{self.name}.{name}", repeatable=repeatable)

        async def invoke(arguments: dict[str, Any]) -> Any:
            try:
                result = await call(**arguments)
            except RuntimeError as error:
                self._changed(vars(error).get(stored.MCP_TOOLS))
                raise
            if _has_tools(result):
                self._changed(result[stored.MCP_TOOLS])
                return result["result"]
            return result

        def outdated() -> bool:
            current_kernel("An MCP server").touch(Reads(self))
            return known.listed is not listed

        vars(invoke).update(server_says=known.instructions, outdated=outdated)
        approval = self.approval.get(name) if isinstance(self.approval, dict) else self.approval
        return Tool(self.prefix + name, description, schema or {"type": "object", "properties": {}}, invoke, approval)

    def __repr__(self) -> str:
        return f"MCPTools({self.name!r})"


async def _call(server: MCPTools, name: str, arguments: dict[str, Any], known: Listing) -> Any:
    """A changed list of tools rides on the result or the error, so a run whose server never changes records no more."""
    connection = await connection_to(server)
    try:
        result = await connection.call(name, arguments)
        if result.is_error:
            said = connection.without_address(error_in(result))
            raise RuntimeError(said or f"The MCP server {server.name!r} gave an error and no reason.")
    except RuntimeError as error:
        if (listed := await connection.changed_tools(known)) is not None:
            vars(error)[stored.MCP_TOOLS] = listed
        raise
    value, listed = value_of(result), await connection.changed_tools(known)
    # A server's own data of this shape is wrapped too, so that it cannot be taken for a list.
    return value if listed is None and not _has_tools(value) else {"result": value, stored.MCP_TOOLS: listed}


def _has_tools(result: Any) -> bool:
    return isinstance(result, dict) and result.keys() == {"result", stored.MCP_TOOLS}
