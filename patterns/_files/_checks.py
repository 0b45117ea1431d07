"""Mistakes in a file's texts, models, tools and approvals."""

import re
from collections.abc import Collection, Iterator

from ._kinds import Fields, Reading
from ._models import check_model, model_fields
from ._problems import closest, folded, listing, quoted
from ._roster import Roster
from ._templates import environment_names, is_key, template_mistakes
from ._tools import listed_tools, make_server
from ._yaml import Node

_IMPORT = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*(\.[^\W\d]\w*)*")


def check(top: Fields, roster: Roster, report: Reading, waive: Collection[str]) -> None:
    _check_foreign_keys(report, waive)
    _check_tools(top, report)
    _check_approval(top, roster, report)
    settings = top.get("settings", Fields(top.node))
    for holder in (settings, *top.get("agents", ())):
        if "model" in holder:
            check_model(holder, settings, report)
        for mistake in template_mistakes(holder.get("instructions", "")):
            report.error(holder.at("instructions"), mistake)
    for text, at in recorded_texts(top):
        for name in filter(is_key, environment_names(text)):
            report.error(at, f"${{{name}}} looks like a key, and this text is recorded. Use it in api_key or a server.")


def recorded_texts(top: Fields) -> Iterator[tuple[str, Node]]:
    """The texts that may read the environment and that reach a transcript."""
    for holder in (top.get("settings", Fields(top.node)), *top.get("agents", ())):
        for fields in (holder, *model_fields(holder)):
            for key in ("role", "description", "instructions", "provider", "name"):
                if key in fields:
                    yield fields[key], fields.at(key)


def _check_foreign_keys(report: Reading, waive: Collection[str]) -> None:
    if report.ignored:
        names = ", ".join(dict.fromkeys(str(key.value) for key in report.ignored))
        report.warn(report.ignored[0], f"These keys are for Open Astra's chat platform, and are ignored: {names}.")
    waived = set(map(folded, waive))
    for key in report.unenforced:
        if folded(str(key.value)) in waived:
            report.warn(key, f"{key.value} is waived: the restriction is not enforced.")
        else:
            said = f"{key.value} restricts an agent, and Callboard does not enforce it."
            report.error(key, f"{said} Remove it, or waive it to run without that protection.")


def _check_tools(top: Fields, report: Reading) -> None:
    for name, target in top.get("tools", {}).items():
        if not _IMPORT.fullmatch(target):
            report.error(top.at("tools", target), f"A tool is named as module:function, not as {quoted(target)}.")
        if name in top.get("mcp_servers", {}):
            report.error(top.at("tools", name), f"{quoted(name)} names both a tool and a server. Rename one.")
    for name, server in top.get("mcp_servers", {}).items():
        try:
            if server.sound:
                make_server(name, server, None, None)
        except ValueError as error:
            report.error(server.node, str(error).replace("=[...]", "").replace("=...", ""))


def _check_approval(top: Fields, roster: Roster, report: Reading) -> None:
    approval = top.get("approval", Fields(top.node))
    if "expires" in approval and "timeout_ms" in approval:
        report.error(approval.at("expires"), "expires and timeoutMs say the same thing. Keep one.")
    servers = top.get("mcp_servers", {})
    names = dict.fromkeys([*top.get("tools", {}), *servers])
    names |= dict.fromkeys(each.get("prefix", "") + name for each in servers.values() for name in each.get("only", ()))
    for agent in roster.agents.values():
        names |= dict.fromkeys([*(listed_tools(agent)[0] or ()), *agent.get("skills", ())])
    for gate in approval.get("require_approval", ()):
        if gate.sound and not gate:
            report.error(gate.node, "An item of require_approval needs a tool or an agent, as in {tool: send_mail}.")
        known = "agent" in gate and roster.known(gate["agent"], gate.at("agent"))
        if known and not roster.agents[gate["agent"]].keys() & {"tools", "skills"}:
            said = f"{quoted(gate['agent'])} has no tools, so this guards nothing. Only tool calls wait for approval."
            report.warn(gate.at("agent"), said)
        if (name := gate.get("tool", "*")) != "*" and name not in names:
            said = f"Nothing else in the file names the tool {quoted(name)}"
            # A misspelling would leave the real tool unguarded. But a server may have tools that go unnamed.
            if (close := closest(name, names, 0.85)) and not servers:
                report.error(gate.at("tool"), f"{said}, so this guards nothing. Did you mean {quoted(close)}?")
            else:
                report.warn(gate.at("tool"), f"{said}, so this may guard nothing. It names: {listing(names)}.")
    for agent in roster.agents.values():
        for name in listed_tools(agent)[1]:
            if name not in names and (close := closest(name, names, 0.85)):
                said = f"{quoted(name)} is denied, but nothing else names it. Did you mean {quoted(close)}?"
                report.warn(agent.at("tools", name), said)
