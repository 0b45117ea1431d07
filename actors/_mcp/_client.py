"""The far side of an MCP call: the connection, of which nothing is recorded."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from ...runtime import Secret, current_effect
from .._models._errors import extra
from .._models._secrets import encodable, reveal, reveal_setting, without_address

if TYPE_CHECKING:
    from ._tools import MCPTools

T = TypeVar("T")

_MOST_PAGES = 100


async def list_tools(server: "MCPTools") -> list[dict[str, Any]]:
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


async def call_tool(server: "MCPTools", name: str, arguments: dict[str, Any]) -> Any:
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


async def _use(server: "MCPTools", what: str, action: Callable[[Any], Awaitable[T]]) -> T:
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


def _options(server: "MCPTools") -> dict[str, Any]:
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
