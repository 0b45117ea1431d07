"""Writes out a file's short forms, so that the checks and the builder see one form of each thing."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from attrs import evolve

from .._tables._problems import FileReport, closest, folded, listing, quoted, suggestion
from .._tables._yaml import Node
from ._kinds import Fields

# Keys at the top that the first release lacked, and so left to the user if they defined an anchor.
_LATER = ("defaults", "toolgroups", "guardrails", "conversation", "license", "session")
MOST_NAMES = 1_000_000


def without_definitions(root: Node, report: FileReport) -> Node:
    """`defaults: &base` is for those who merge it, as it always was. `defaults: *base` is the key itself."""
    if not isinstance(root.value, dict):
        return root
    kept = dict(root.value)
    for key, (label, value) in root.value.items():
        if folded(key) in _LATER and value.anchored and (value.line, value.column) > (label.line, label.column):
            if folded(key) == "guardrails" and isinstance(value.value, list):
                if any(isinstance(it.value, dict) or ":" in it.value for it in value.value):
                    continue  # these are checks, and to drop them would leave the team unguarded
                said = "With an anchor this key is your own, and guards nothing."
                report.warn(label, f"{said} If these are checks, write each as {{check: NAME}}.")
            del kept[key]
    return evolve(root, value=kept)


def write_out(top: Fields, report: FileReport) -> None:
    _name_servers(top, report)
    _take_entry(top, report)
    names = _ToolNames(top, report)
    for agent in (top.section("defaults"), *top.get("agents", ())):
        if "tools" in agent:
            _list_tools(agent, names)
        for grant in agent.get("orchestration", {}).get("grants", {}).values():
            if "tools" in grant:
                grant["tools"] = names.under(grant, "tools")
    for agent in top.get("agents", ()):
        _take_defaults(agent, top.section("defaults"))
    approval = top.section("approval")
    approval["auto_approve"] = names.under(approval, "auto_approve")
    for gate in approval.get("require_approval", ()):
        gate["tools"] = names.of([gate["tool"]], gate, "tool") if "tool" in gate else ["*"]


def _name_servers(top: Fields, report: FileReport) -> None:
    if not isinstance(listed := top.get("mcp_servers"), list):
        return
    servers: dict[str, Fields] = {}
    for server in (each for each in listed if "name" in each):
        if (first := servers.setdefault(name := server["name"], server)) is not server:
            said = f"The server {quoted(name)} is repeated from line {first.at('name').line}. Rename one."
            report.error(server.at("name"), said)
        server["prefix"] = f"mcp:{name}:"
    top["mcp_servers"] = servers


def _take_entry(top: Fields, report: FileReport) -> None:
    if "default_agent" not in (settings := top.section("settings")):
        return
    if top.setdefault("entry", settings["default_agent"]) != settings["default_agent"]:
        report.error(top.at("entry"), "entry and the settings' defaultAgent name different agents. Keep one.")
    else:
        top.nodes["entry"] = settings.at("default_agent")


def _list_tools(agent: Fields, names: "_ToolNames") -> None:
    if isinstance(tools := agent["tools"], list):
        agent["tools"] = Fields(agent.at("tools"))
        agent["tools"]["allow"], agent["tools"].nodes["allow"] = tools, agent.at("tools")
    for key in list(agent["tools"]):
        agent["tools"][key] = names.under(agent["tools"], key)


def _take_defaults(agent: Fields, defaults: Fields) -> None:
    for key, value in defaults.items():
        if key not in agent:
            agent[key], agent.nodes[key] = value, defaults.at(key)
        elif key in ("tools", "budget"):  # part by part, so that setting `allow` does not lift a default `deny`
            _take_defaults(agent[key], value)


class _ToolNames:
    """Reads a list of tools, in which `$name` is a group and `mcp:SERVER:*` a whole server."""

    def __init__(self, top: Fields, report: FileReport) -> None:
        self._report, self._count, self._has_groups = report, 0, "tool_groups" in top.nodes
        self._servers = [name for name, server in top.get("mcp_servers", {}).items() if "name" in server]
        self._whole = {form: name for name in self._servers for form in (f"mcp:{name}", f"mcp:{name}:*")}
        self._prefixes = tuple(f"mcp:{name}:" for name in self._servers)
        written = top.get("tool_groups", {})
        self._groups: dict[str, list[str]] = {f"${name}": [] for name in written}
        graph = {f"${name}": [it for it in items if it in self._groups] for name, items in written.items()}
        try:
            for name in TopologicalSorter(graph).static_order():
                self._groups[name] = self.of(written[name[1:]], top, "tool_groups")
        except CycleError as error:
            cycle = error.args[1][::-1]
            said = f"These groups form a cycle: {listing(cycle, ' -> ')}. Remove one link."
            report.error(top.at("tool_groups", cycle[0]), said)

    def under(self, holder: Fields, key: str) -> list[str]:
        return self.of(holder.get(key, ()), holder, key)

    def of(self, written: Iterable[str], holder: Fields, key: str) -> list[str]:
        names: list[str] = []
        for name in written:
            names += (more := self._groups[name] if name in self._groups else self._one(name, holder.at(key, name)))
            self._count += len(more)
            if self._count > MOST_NAMES:
                said = f"With its groups written out, the file is beyond the limit of {MOST_NAMES:,} names of tools."
                raise self._report.refusal(holder.at(key, name), said)
        return list(dict.fromkeys(names))

    def _one(self, name: str, at: Node) -> list[str]:
        if name.startswith("$") and self._has_groups:
            self._report.error(at, f"There is no group {quoted(name)}. {suggestion(name, self._groups)}")
            return []
        if name.startswith("$"):  # which the first release took for a tool's name
            self._report.warn(at, f"{quoted(name)} stands for no group, since the file has no toolGroups.")
        elif name in self._whole:
            return [self._whole[name]]
        elif name.startswith("mcp:") and self._servers:
            # Misspelt under `deny` or `approval`, it would leave the real tool open.
            if not name.startswith(self._prefixes) and (close := closest(name.split(":")[1], self._servers, 0.8)):
                self._report.error(at, f"{quoted(name)} names no server of this file. Did you mean {quoted(close)}?")
            elif "*" in name:
                self._report.error(at, f"{quoted(name)} matches nothing. Write mcp:SERVER:TOOL, or mcp:SERVER:*.")
        return [name]
