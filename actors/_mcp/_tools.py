"""The tools of an MCP server, and the connection to it, of which nothing is recorded."""

import asyncio
import os
import shlex
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from typing import Any, TypeVar

from attrs import field, frozen

from ...runtime import Effect, Secret, current_effect
from ...runtime._core import advice, check_seconds, current_kernel
from .._agent._tools import Approval, Tool, Toolset
from .._models._errors import extra
from .._models._secrets import check_url, encodable, reveal, reveal_setting, without_address

Word = str | Secret | os.PathLike[str]
T = TypeVar("T")
_MOST_PAGES = 100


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
            return await _list_tools(self)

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
            return await _call_tool(self, name, arguments)

        call: Effect[..., Any] = Effect(body, name=f"{self.name}.{name}", repeatable=repeatable)

        async def invoke(arguments: dict[str, Any]) -> Any:
            return await call(**arguments)

        approval = self.approval.get(name) if isinstance(self.approval, dict) else self.approval
        return Tool(self.prefix + name, description, schema or {"type": "object", "properties": {}}, invoke, approval)

    def __repr__(self) -> str:
        return f"MCPTools({self.name!r})"


async def _list_tools(server: MCPTools) -> list[dict[str, Any]]:
    async def pages(client: Any) -> list[Any]:
        tools, cursor = [], None
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                return tools
        raise OverflowError

    return [
        {
            "name": tool.name,
            "description": tool.description or "",
            "schema": tool.input_schema,
            "repeatable": bool((hints := tool.annotations) and (hints.read_only_hint or hints.idempotent_hint)),
        }
        for tool in await _use(server, "the request for its tools", pages)
    ]


async def _call_tool(server: MCPTools, name: str, arguments: dict[str, Any]) -> Any:
    result = await _use(server, f"the call of {name}", lambda client: client.call_tool(name, encodable(arguments)))
    text, data = "\n".join(map(_text, result.content)), result.structured_content
    if result.is_error:
        raise RuntimeError(text or f"The MCP server {server.name!r} gave an error and no reason.")
    if data is None:
        return text
    # Servers put a value that is not an object in "result". For an empty list, there is no text at all.
    return data["result"] if isinstance(data, dict) and list(data) == ["result"] else data


def _text(block: Any) -> str:
    part = getattr(block, "resource", block)
    if isinstance(getattr(part, "text", None), str):
        return str(part.text)
    return f"[{block.type} that cannot be shown: {getattr(part, 'uri', None) or getattr(part, 'mime_type', '')}]"


async def _use(server: MCPTools, what: str, action: Callable[[Any], Awaitable[T]]) -> T:
    mcp = await asyncio.to_thread(extra, "mcp", "mcp")
    resources, who = current_effect().resources, f"The MCP server {server.name!r}"
    lost: list[int] = await resources.get((server, "lost"), lambda: nullcontext([0]))
    # Read in every call, so that the secrets among them are blanked in each result.
    options, number, connected = _options(server), lost[0], False
    try:
        async with asyncio.timeout(server.timeout):
            client = await resources.get((server, number), lambda: _connect(mcp, options))
            connected = True
            return await action(client)
    except TimeoutError:
        raise TimeoutError(f"{who} did not answer {what} in {server.timeout:g} s (timeout=).") from None
    except Exception as raised:
        error = _first(raised)
    said = without_address(str(error), options["url"]) if "url" in options else str(error)
    refused = isinstance(error, mcp.MCPError) and not isinstance(error, _closed_errors())
    if connected and (refused or isinstance(error, (ValueError, RuntimeError, OverflowError))):
        raise RuntimeError(f"{who} failed {what}: {said or 'its list has no end'}")
    lost[0] = max(lost[0], number + 1)  # the next call connects anew
    if connected:
        raise ConnectionError(f"{who} went away during {what}, which may or may not have taken effect.")
    if "url" in options:
        raise ConnectionError(f"{who} cannot be reached ({said if refused else type(error).__name__}). Check its url.")
    why = error.strerror if isinstance(error, OSError) else "it ended or did not speak MCP"
    raise ConnectionError(f"{who} could not be started: {why}. Check its command.")


def _closed_errors() -> tuple[type[Exception], ...]:
    from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

    return ConnectionClosedError, SessionNotFoundError


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _options(server: MCPTools) -> dict[str, Any]:
    if server.url is not None:
        url = reveal(server.url) if isinstance(server.url, Secret) else server.url
        return {"url": url, "headers": {name: reveal_setting(name, value) for name, value in server.headers.items()}}
    command, *args = (reveal(word) if isinstance(word, Secret) else os.fspath(word) for word in server.command or ())
    env = {name: reveal_setting(name, value) for name, value in server.env.items()}
    return {"command": command, "args": args, "env": env, "cwd": server.cwd and os.fspath(server.cwd)}


@asynccontextmanager
async def _connect(mcp: Any, options: dict[str, Any]) -> AsyncIterator[Any]:
    async with AsyncExitStack() as stack:
        if "url" in options:
            import httpx2
            from mcp.client.streamable_http import streamable_http_client

            http = await stack.enter_async_context(httpx2.AsyncClient(headers=options["headers"], timeout=None))
            transport = streamable_http_client(options["url"], http_client=http, keep_open_on_network_error=True)
        else:
            # A notebook's or a test's sys.stderr is no file that a child could inherit.
            transport = mcp.stdio_client(mcp.StdioServerParameters(**options), sys.__stderr__)
        yield await stack.enter_async_context(mcp.Client(transport))
