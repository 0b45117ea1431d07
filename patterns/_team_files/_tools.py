"""Which tools an agent of a file gets. A tool's module is imported only when the tool is wanted."""

import ipaddress
import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from attrs import evolve, frozen

from ...actors import Approval, MCPTools, Tool, Toolset, tool
from ...runtime import Secret
from ...runtime._core import advice
from .._stored import flag, stored
from .._tables._yaml import Node
from ._conditions import AnyOf, Condition
from ._imports import Importable
from ._kinds import Fields
from ._templates import Unset, environment_names, expand, private

Source = Tool | Toolset | Callable[..., Any]


def listed_tools(agent: Fields) -> tuple[list[str] | None, list[str]]:
    """What an agent allows, if it has such a list, and what it denies."""
    tools = agent.get("tools", {})
    return tools.get("allow"), tools.get("deny", [])


def defined_tools(top: Fields, *keys: str) -> dict[str, Fields]:
    """Those under the file's `tools` that have one of these keys."""
    return {name: fields for name, fields in top.get("tools", {}).items() if fields.keys() & keys}


def place_of(agent: Fields, key: str, name: str, top: Fields) -> Node:
    """Where a name that the agent allows or denies is written: in its list, or in a group."""
    for node in (agent.section("tools").at(key, name), top.at("tool_groups", name)):
        if str(node.value).strip() == name:
            return node
    return agent.at("tools", name)


def spellings(gate: Fields, name: str) -> list[str]:
    """Open Astra's files write both agent_spawn and agent-spawn, so a name in their form guards either."""
    server, colon, own = name.rpartition(":")
    others = [own.replace("_", "-"), own.replace("-", "_")] if "short" in gate else []
    return [name, *(server + colon + other for other in others)]


@stored
@frozen
class Access:
    """A tool is named by its own name, its server's, or "*"."""

    allow: frozenset[str]
    deny: frozenset[str] = frozenset()

    def covers(self, *names: str) -> bool:
        return not self.allow.isdisjoint(("*", *names)) and self.deny.isdisjoint(("*", *names))


@stored
@frozen
class Rules:
    """An agent's own access, that of each parent above it, the calls that wait for a person, and tools' options."""

    access: tuple[Access, ...]
    guarded: Access
    approval: Approval
    excepted: frozenset[str] = frozenset()
    conditions: tuple[tuple[str, Condition], ...] = ()  # names that are guarded only when these hold
    options: tuple[tuple[str, str, Any], ...] = ()  # a name, a field of `Tool`, and its value

    def apply(self, found: Tool, server: str = "") -> list[Tool]:
        if not all(access.covers(found.name, server) for access in self.access):
            return []
        return [self.adjusted(found, server)]

    def adjusted(self, found: Tool, server: str = "") -> Tool:
        changes = {key: it for wanted in (server, found.name) for name, key, it in self.options if name == wanted}
        if (approval := self._approval(found.approval, self._names(found, server))) is not None:
            changes["approval"] = approval
        return evolve(found, **changes) if changes else found

    def _approval(self, own: Approval | None, names: list[str]) -> Approval | None:
        """The file's, joined with the tool's own; None if the file says nothing of it."""
        always = not self.guarded.allow.isdisjoint(names)
        conditions = [*dict.fromkeys(condition for name, condition in self.conditions if name in names)]
        if not (always or conditions):
            return None
        if own is None:
            return self.approval if always else evolve(self.approval, when=AnyOf(tuple(conditions)))
        if always and own.when is None:
            return self.approval
        when = None if always or own.when is None else AnyOf((own.when, *conditions))
        # Whichever refuses in the end sets the terms, so that silence allows a call only if both would.
        return evolve(self.approval if own.default and not self.approval.default else own, when=when)

    def _names(self, found: Tool, server: str) -> list[str]:
        """Those by which it can be guarded. An exception lifts only what is wider than itself."""
        names = [found.name, server, "*"]
        return next((names[: at + 1] for at, name in enumerate(names) if name in self.excepted), names)


@stored
@frozen(eq=False)
class Chosen(Toolset):
    """Those tools of some sources that the rules let through. Each of `sought` should be among them."""

    sources: tuple[tuple[str, Toolset], ...]
    rules: Rules
    sought: tuple[str, ...] = ()

    def outline(self) -> list[Tool]:
        """For `check`, with nothing imported or started: each source, and those of its tools that have rules."""
        rules, shown = self.rules, list[Tool]()
        ruled = [name for name, _ in rules.conditions] + [name for name, _, _ in rules.options]
        named = sorted({*rules.guarded.allow, *rules.excepted, *ruled})
        for server, source in self.sources:
            prefix, only = getattr(source, "prefix", ""), getattr(source, "only", None) or ()
            own = [it for it in named if it.startswith(prefix) and (prefix or it in only or it in self.sought)]
            shown.append(rules.adjusted(Tool(server, "", {}, _not_run), server))
            shown += [it for name in own if name != server for it in rules.apply(Tool(name, "", {}, _not_run), server)]
        return shown

    async def tools(self) -> Sequence[Tool]:
        found = [(each, name) for name, source in self.sources for each in await source.tools()]
        for name in self.sought:
            if all(each.name != name for each, _ in found):
                flag(f"The tool {name!r} is listed, but no server has it.")
        return [allowed for each, server in found for allowed in self.rules.apply(each, server)]


async def _not_run(arguments: dict[str, Any]) -> None:
    raise TypeError("This tool is only for looking at.")


def named_tools(tools: Iterable[Source] | Mapping[str, Source]) -> dict[str, Tool | Toolset]:
    """The caller's tools and servers, by name."""
    named: dict[str, Tool | Toolset] = {}
    for key, source in tools.items() if isinstance(tools, Mapping) else ((None, source) for source in tools):
        made = source if isinstance(source, Toolset) else _as_tool(source, key)
        name = key or getattr(made, "name", None)
        if not isinstance(name, str) or name in named:
            raise ValueError(f"{source!r} needs a name of its own. Give tools as a mapping from name to tool.")
        named[name] = made
    return named


def _as_tool(source: Any, name: str | None) -> Tool:
    if isinstance(source, Tool):
        return source if name in (None, source.name) else evolve(source, name=name or "")
    if not callable(source):
        raise TypeError(f"A tool is a typed function or an effect, not {source!r}.")
    return tool(source, name=name)


class Imported(Toolset):
    """The tool that a file names as module:function."""

    def __init__(self, name: str, target: str, folder: Path, warn: Callable[[str], None]) -> None:
        self.name, self._function, self._warn = name, Importable(target, folder), warn

    async def tools(self) -> Sequence[Tool]:
        return [self.tool] if self.tool else []

    def exists(self) -> bool:
        if absence := self._function.absence():
            self._warn(f"The tool {self.name!r} was not found: {absence}.")
        return not absence

    @cached_property
    def tool(self) -> Tool | None:
        try:
            function = self._function.load()
        except LookupError as error:
            self._warn(f"The tool {self.name!r} was not found: {error}")
            return None
        return _as_tool(function, self.name)


def make_server(name: str, fields: Fields, folder: Path | None, unset: Callable[[str], None] | None) -> MCPTools:
    """Raises `ValueError`. Without `unset` it only checks, and reads nothing from the environment."""

    def fill(text: str) -> str | Secret:
        if unset is None:
            return Unset("") if environment_names(text) else text
        return private(text, unset)

    keys = {key: fields[key] for key in ("only", "prefix", "timeout", "instructions") if key in fields}
    keys |= {key: {name: fill(text) for name, text in fields.get(key, {}).items()} for key in ("env", "headers")}
    command = fields.get("command", [])
    if isinstance(command, str):  # split before it is filled, so that a value stays one word
        command = [command] if "args" in fields else shlex.split(command)
    elif not command and "args" in fields:
        raise ValueError(f"The MCP server {name!r} has args, which go with a command.")
    if "transport" in fields and (needed := "command" if fields["transport"] == "stdio" else "url") not in fields:
        said = f"The transport {fields['transport']} needs a {needed}. A command is stdio, and a url is http."
        raise advice.with_fields(ValueError(said), at=fields.at("transport"))
    if command or "cwd" in fields:
        cwd = fill(fields.get("cwd", "."))
        keys["cwd"] = Path(folder or "", cwd) if isinstance(cwd, str) else "."
        keys["env"] |= {"PWD": cwd} if isinstance(cwd, Unset) else {}  # which fails before the command starts
    words = [*map(fill, command), *map(fill, fields.get("args", ()))]
    server = MCPTools(name, command=words or None, url=fill(fields["url"]) if "url" in fields else None, **keys)
    if "oauth" not in fields:
        return server
    _check_oauth(fields, filled=unset is not None)
    return server if unset is None else _with_oauth(server, fields["oauth"], unset)


def _check_oauth(server: Fields, filled: bool) -> None:
    """What the SDK would refuse, which in a run could not be told from a server that is down."""

    def refusal(holder: Fields, key: str, message: str) -> Exception:
        return advice.with_fields(ValueError(message), at=holder.at(key))

    def value(text: str) -> str | None:
        missing: list[str] = []
        whole = expand(text, os.environ, missing.append) if filled or not environment_names(text) else None
        return None if missing else whole

    oauth = server["oauth"]
    if "url" not in server:
        raise refusal(server, "oauth", "oauth goes with a url. Give a command its keys in env.")
    if any(header.lower() == "authorization" for header in server.get("headers", {})):
        raise refusal(server, "oauth", "oauth would replace the Authorization header. Keep one of the two.")
    for holder, key in ((server, "url"), (oauth, "issuer")):
        if (url := value(holder[key])) is not None and not _is_secure(url):
            raise refusal(holder, key, f"With oauth, {key} must start with https://, or with http:// on this machine.")
    if environment_names(str(oauth.get("scopes", ""))):
        raise refusal(oauth, "scopes", "scopes cannot read the environment. Write them out.")
    for key in ("client_id", "client_secret"):
        if value(oauth[key]) == "":
            raise refusal(oauth, key, f"{key} is empty. Give its environment variable a value.")


def _is_secure(url: str) -> bool:
    with suppress(ValueError):
        host = (parts := urlsplit(url)).hostname or ""
        if parts.scheme == "http":
            return f".{host}".endswith(".localhost") or ipaddress.ip_address(host).is_loopback
        return parts.scheme == "https" and bool(host)
    return False


def _with_oauth(server: MCPTools, oauth: Fields, unset: Callable[[str], None]) -> MCPTools:
    texts = [private(oauth[key], unset, key=key == "client_secret") for key in ("issuer", "client_id", "client_secret")]
    if missing := [text for text in texts if isinstance(text, Unset)]:
        return evolve(server, headers={"Authorization": missing[0]})  # which fails before anything connects
    try:
        from ._oauth import ClientCredentials
    except ImportError:  # then the extra is missing, which a run says and a replay does not mind
        return server
    scopes = oauth.get("scopes", [])
    scopes = scopes.replace(",", " ").split() if isinstance(scopes, str) else scopes
    return evolve(server, auth=ClientCredentials([server.url or "", *texts], scopes))
