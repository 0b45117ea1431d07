"""The mistakes that only show between keys: in who uses whom, and in texts, models, tools and approvals."""

import re
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from itertools import product

from ...actors import Agent, Scripted, Toolset
from ...runtime._core import advice
from .._tables._problems import FileReport, closest, folded, listing, quoted, suggestion
from .._tables._yaml import Node
from ._imports import IMPORT
from ._includes import included, path_mistake, path_of, text_at
from ._kinds import Fields, KeyReport
from ._models import check_model, model_fields
from ._modes import MODE_NAMED, Mode
from ._templates import environment_names, is_key, template_mistakes
from ._tools import defined_tools, listed_tools, make_server, place_of, spellings

MOST_AGENTS = 1_000
MOST_LEVELS = 16
MOST_PLACES = 10_000

_USUAL_LEVELS = 2


class Roster:
    def __init__(self, top: Fields, report: FileReport) -> None:
        self.report, self._defaults = report, top.section("defaults")
        self.agents: dict[str, Fields] = {}
        self.children: dict[str, dict[str, Node]] = {}
        self.leads: dict[str, tuple[Mode, Fields]] = {}
        self.uses: dict[str, dict[str, Node]] = {}
        self.calls: dict[str, dict[str, Node]] = {}  # the agents that each has as tools
        self._read_agents(top)
        self._read_children()
        for id, agent in self.agents.items():
            self._read_mode(id, agent)
        helpers = self._read_helpers(top)
        self._measure()
        used = {member for members in self.uses.values() for member in members} | helpers
        free = [id for id in self.agents if id not in used]
        self.tops = [id for id in free if id in self.leads or id in self.calls] or (helpers and free) or [*self.agents]
        self.entry: str | None = top.get("entry") or (self.tops[0] if len(self.tops) == 1 else None)
        if "entry" in top:
            self.known(top["entry"], top.at("entry"))

    def known(self, id: str, at: Node) -> bool:
        if id not in self.agents:
            self.report.error(at, no_agent(id, self.agents))
        return id in self.agents

    def _read_agents(self, top: Fields) -> None:
        agents = top.get("agents", [])
        if "agents" in top and not (top.at("agents").value and not top.at("agents").null):
            self.report.error(top.at("agents"), "There are no agents. Add one, as in agents: [{id: helper}].")
        if len(agents) > MOST_AGENTS:
            raise self.report.refusal(agents[MOST_AGENTS].node, f"This is beyond the limit of {MOST_AGENTS:,} agents.")
        for agent in agents:
            if "id" in agent and (first := self.agents.setdefault(agent["id"], agent)) is not agent:
                at = agent.at("id") if agent.at("id") is not first.at("id") else agent.node
                line = first.at("id").line
                self.report.error(at, f"The id {quoted(agent['id'])} is repeated from line {line}. Rename one.")

    def _read_children(self) -> None:
        for id, agent in self.agents.items():
            spawn = agent.get("spawn", {})
            for child in spawn.get("allowed_targets", ()):
                if self.known(child, at := spawn.at("allowed_targets", child)):
                    self.children.setdefault(id, {}).setdefault(child, at)
            if "parent_id" in agent and self.known(agent["parent_id"], agent.at("parent_id")):
                self.children.setdefault(agent["parent_id"], {}).setdefault(id, agent.at("parent_id"))

    def _read_mode(self, id: str, agent: Fields) -> None:
        spawns, children = agent.get("spawn", {}).get("enabled", True), self.children.get(id, {})
        fields = agent.get("orchestration")
        if fields is None and children and spawns:
            fields = Fields(agent.node)
            fields["mode"] = "meta-controller"
        if fields is None:
            return
        if "mode" not in fields:  # its members can still be looked for
            for mode in MODE_NAMED.values():
                for key, member in mode.members(fields):
                    self.known(member, fields.at(key, member))
            return
        mode, errors = MODE_NAMED[fields["mode"]], self.report.count
        uses = {member: at for member, at in self._named(mode, fields) if self.known(member, at)}
        if not spawns and mode.name == "meta-controller":
            self.report.error(agent.at("spawn"), "A meta-controller must spawn. Remove enabled: false, or the mode.")
        for child, at in children.items():
            if child not in uses and mode.children and spawns:
                fields[mode.children], uses[child] = [*fields.get(mode.children, ()), child], at
            elif child not in uses and spawns:
                never = f"{quoted(child)} is a child of {quoted(id)}, whose mode {fields['mode']} never asks it."
                self.report.warn(at, f"{never} Name it in that orchestration.")
        self.leads[id], self.uses[id] = (mode, fields), uses
        own = [key for key in ("instructions", "tools") if key in agent and agent.at(key) is not self._defaults.at(key)]
        if own and not mode.speaks(fields):
            self.report.warn(
                agent.node, f"{quoted(id)} takes no turn itself, so its instructions and tools are unused."
            )
        if fields.sound and self.report.count == errors and id not in uses:
            self._try(id, mode, fields)

    def _read_helpers(self, top: Fields) -> set[str]:
        """The agents that are tools, and the summariser."""
        tools = {
            name: it for name, it in defined_tools(top, "agent").items() if self.known(it["agent"], it.at("agent"))
        }
        for id, agent in self.agents.items():
            allow, deny = listed_tools(agent)
            if id not in self.leads or self.leads[id][0].speaks(self.leads[id][1]):
                for name in (*(allow or ()), *agent.get("skills", ())):
                    if name in tools and name not in deny and "*" not in deny:
                        at = place_of(agent, "allow", name, top) if name in (allow or ()) else agent.at("skills", name)
                        self.calls.setdefault(id, {})[tools[name]["agent"]] = at
        helpers, chat = {it["agent"] for it in tools.values()}, top.section("conversation")
        if "summariser" in chat and self.known(chat["summariser"], chat.at("summariser")):
            helpers.add(chat["summariser"])
            if chat.sound and not chat.keys() & {"max_tasks", "max_tokens"}:
                self.report.error(chat.at("summariser"), "A summariser needs a bound. Add max_tasks or max_tokens.")
        return helpers

    def _below(self, id: str) -> dict[str, Node]:
        return self.uses.get(id, {}) | self.calls.get(id, {})

    def _named(self, mode: Mode, fields: Fields) -> Iterator[tuple[str, Node]]:
        seen: set[tuple[str, str]] = set()
        for key, member in mode.members(fields):
            if (key, member) not in seen:
                yield member, fields.at(key, member)
            elif isinstance(fields[key], list) and key != "steps":
                self.report.error(fields.at(key), f"{quoted(member)} is in {key} twice. List it once.")
            seen.add((key, member))

    def _try(self, id: str, mode: Mode, fields: Fields) -> None:
        """Makes the pattern with blank members, so that it checks its own rules."""
        blanks = {name: Agent(name, Scripted([]), tools=[Toolset()]) for name in (id, *self.uses[id])}
        try:
            mode.pattern(blanks[id], fields, blanks.__getitem__)
        except (ValueError, TypeError) as error:
            named = [key for key in fields.nodes if key in advice.field(error, "arguments", ())]
            self.report.error(fields.at(named[0] if named else "mode"), str(error))

    def _order(self) -> list[str]:
        """Members before those who use them. Each cycle is reported, and cut."""
        graph = {id: self._below(id) for id in (*self.uses, *self.calls)}
        while True:
            try:
                return list(TopologicalSorter(graph).static_order())
            except CycleError as error:
                cycle = error.args[1][::-1]
                path = listing(cycle, " -> ")
                hint = (
                    "The agent that carries a mode has its own part in it." if len(cycle) == 2 else "Remove one link."
                )
                if cycle[-1] in self.calls.get(cycle[-2], ()):
                    hint = f"Take this tool from {quoted(cycle[-2])}, or deny it there."
                self.report.error(graph[cycle[-2]].pop(cycle[-1]), f"These agents form a cycle: {path}. {hint}")

    def _measure(self) -> None:
        chains: dict[str, list[str]] = {}
        places: dict[str, int] = {}
        for id in self._order():
            members = self._below(id)
            below = max((chains.get(member, []) for member in members), key=len, default=[])
            chains[id] = [id, *below] if id in self.leads or members else []
            places[id] = 1 + sum(places.get(member, 0) for member in members)
            if len(chains[id]) > MOST_LEVELS or places[id] > MOST_PLACES:
                most = f"{MOST_LEVELS} levels" if len(chains[id]) > MOST_LEVELS else f"{MOST_PLACES:,} members in all"
                self.report.error(self.agents[id].node, f"The team of {quoted(id)} is beyond the limit of {most}.")
                return
        chain = max(chains.values(), key=len, default=[])
        if len(chain) > _USUAL_LEVELS:
            self.report.warn(
                self.agents[chain[_USUAL_LEVELS]].at("id"),
                f"Orchestration is nested {len(chain)} levels deep ({listing(chain, ' > ')}). "
                "More than two levels multiply the turns and the cost.",
            )


def no_agent(id: str, agents: Collection[str]) -> str:
    return f"No agent has the id {quoted(id)}. {suggestion(id, agents)}"


def check(top: Fields, report: KeyReport, waive: Collection[str]) -> Roster:
    roster = Roster(top, report)
    _check_foreign_keys(report, waive)
    _check_tools(top, report)
    _check_approval(top, roster, report)
    for holder in (top, *top.get("agents", ()), *(keys for _, keys in roster.leads.values())):
        for item in holder.get("guardrails", ()):
            _check_function(item, "check", report)
            if item.sound and item.get("on") == []:
                report.error(item.at("on"), "This checks nothing. Give on one of: task, call, result, answer.")
    settings = top.section("settings")
    for holder in (settings, *top.get("agents", ())):
        if "model" in holder:
            check_model(holder, settings, report)
    for node in included(top):
        if mistake := path_mistake(node):
            report.error(node, mistake)
    return roster


def check_texts(top: Fields, includes: Mapping[str, str], report: FileReport) -> None:
    def error(at: Node, message: str) -> None:
        report.error(at, f"In {path_of(at)}: {message}" if at.path else message)

    for agent in top.get("agents", ()):
        for mistake in template_mistakes(text_at(agent, "instructions", includes)):
            error(agent.at("instructions"), mistake)
    for text, at in recorded_texts(top, includes):
        for name in filter(is_key, environment_names(text)):
            error(at, f"${{{name}}} looks like a key, and this text is recorded. Use it in api_key or a server.")


def _check_foreign_keys(report: KeyReport, waive: Collection[str]) -> None:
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


def _check_function(holder: Fields, key: str, report: FileReport) -> None:
    name = holder.get(key)
    if isinstance(name, str) and not (IMPORT.fullmatch(name) or re.fullmatch(r"[\w-]+", name)):
        other = "tests by argument, as in {amount: {over: 100}}" if key == "when" else "a name that the caller gives"
        report.error(holder.at(key), f"{key} is a module:function, or {other}, not {quoted(name)}.")


def _check_tools(top: Fields, report: KeyReport) -> None:
    for name, fields in top.get("tools", {}).items():
        if "function" in fields and not IMPORT.fullmatch(target := fields["function"]):
            is_agent = any(agent.get("id") == target for agent in top.get("agents", ()))
            hint = f" For the agent, write {{agent: {target}}}." if is_agent else ""
            report.error(fields.at("function"), f"A tool is named as module:function, not as {quoted(target)}.{hint}")
        if "function" in fields and "agent" in fields:
            report.error(fields.at("agent"), "A tool is a function or an agent. Keep one.")
        if fields.sound and not fields:
            report.error(fields.node, f"The tool {quoted(name)} needs a module:function, or {{agent: ID}}.")
        if name in top.get("mcp_servers", {}) and fields.keys() & {"function", "agent"}:
            report.error(top.at("tools", name), f"{quoted(name)} names both a tool and a server. Rename one.")
    for name, server in top.get("mcp_servers", {}).items():
        try:
            if server.sound:
                make_server(name, server, None, None)
        except ValueError as error:
            report.error(advice.field(error, "at", server.node), advice.field(error, "in_file", str(error)))
        if "client_secret" in (oauth := server.section("oauth")) and not environment_names(oauth["client_secret"]):
            said = "A secret is written in the file. Use ${NAME} to read it from the environment."
            report.warn(oauth.at("client_secret"), said)


def _check_approval(top: Fields, roster: Roster, report: KeyReport) -> None:
    approval = top.section("approval")
    if "expires" in approval and "timeout_ms" in approval:
        report.error(approval.at("expires"), "expires and timeoutMs say the same thing. Keep one.")
    servers = top.get("mcp_servers", {})
    names = dict.fromkeys([*defined_tools(top, "function", "agent"), *servers])
    names |= dict.fromkeys(each.get("prefix", "") + name for each in servers.values() for name in each.get("only", ()))
    for agent in roster.agents.values():
        names |= dict.fromkeys([*(listed_tools(agent)[0] or ()), *agent.get("skills", ())])
    for name, fields in top.get("tools", {}).items():
        if fields and name not in names:
            said = f"Nothing else in the file names the tool {quoted(name)}, so its options may have no effect."
            report.warn(top.at("tools", name), f"{said} {suggestion(name, names, 'List it for an agent.', 0.7)}")
    for gate in approval.get("require_approval", ()):
        _check_when(gate, report)
        if gate.sound and not gate.keys() & {"tool", "agent"}:
            report.error(gate.node, "An item of require_approval needs a tool or an agent, as in {tool: send_mail}.")
        known = "agent" in gate and roster.known(gate["agent"], gate.at("agent"))
        if known and not roster.agents[gate["agent"]].keys() & {"tools", "skills"}:
            said = f"{quoted(gate['agent'])} has no tools, so this guards nothing. Only tool calls wait for approval."
            report.warn(gate.at("agent"), said)
        for name in gate["tools"]:
            if name in approval["auto_approve"]:
                said = f"{quoted(name)} also requires approval, and that holds. Remove it from one of the two lists."
                report.warn(approval.at("auto_approve", name), said)
            if "short" in gate and folded(name) == "agentspawn" and roster.children:
                said = "A subtask for a child is no tool call, so it does not wait for a person."
                report.warn(gate.at("tool"), f"{said} Guard the child's own calls, with {{agent: ID}}.")
            elif name != "*" and names.keys().isdisjoint(spellings(gate, name)):
                _unnamed(name, gate.at("tool"), names, bool(servers), report)
    for agent in roster.agents.values():
        for name in listed_tools(agent)[1]:
            if name not in names and (close := closest(name, names, 0.85)):
                said = f"{quoted(name)} is denied, but nothing else names it. Did you mean {quoted(close)}?"
                report.warn(place_of(agent, "deny", name, top), said)


def _check_when(gate: Fields, report: FileReport) -> None:
    _check_function(gate, "when", report)
    if not (gate.sound and isinstance(when := gate.get("when"), dict)):
        return
    if not when or not all(tests and all(tests.values()) for tests in when.values()):
        report.error(gate.at("when"), "when needs a test for each argument, as in {amount: {over: 100}}.")
    for name, tests in when.items():
        lows, highs = ([key for key in side if key in tests] for side in (("over", "at_least"), ("under", "at_most")))
        for low, high in product(lows, highs):
            gap = Decimal(tests[high]) - Decimal(tests[low])
            if gap < 0 or (gap == 0 and (low, high) != ("at_least", "at_most")):
                said = f"No {quoted(name)} passes both {low} and {high}, so this guards nothing."
                report.error(tests.at(high), f"{said} For either of them, write two items.")


def _unnamed(name: str, at: Node, names: Collection[str], has_servers: bool, report: FileReport) -> None:
    """A misspelling would leave the real tool unguarded. But a server may have tools that go unnamed."""
    said = f"Nothing else in the file names the tool {quoted(name)}"
    if (close := closest(name, names, 0.85)) and not has_servers:
        report.error(at, f"{said}, so this guards nothing. Did you mean {quoted(close)}?")
    else:
        report.warn(at, f"{said}, so this may guard nothing. It names: {listing(names)}.")


def recorded_texts(top: Fields, includes: Mapping[str, str]) -> Iterator[tuple[str, Node]]:
    """The texts that may read the environment and that reach a transcript."""
    for holder in (top.section("settings"), *top.get("agents", ())):
        for fields in (holder, *model_fields(holder)):
            for key in ("role", "description", "instructions", "provider", "name"):
                if key in fields:
                    yield text_at(fields, key, includes), fields.at(key)
