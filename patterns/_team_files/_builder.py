"""From a checked file to the objects that Python would have made."""

import datetime
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from attrs import Factory, define, evolve

from ...actors import Agent, Approval, Budget, MCPTools, Model, Pattern, Scripted, Tool, Toolset, tool
from ...runtime import effect
from ...runtime._core import advice
from .._tables._problems import At, FileReport, listing, quoted, suggestion
from ._checks import Roster, no_agent
from ._functions import Functions
from ._includes import text_at
from ._kinds import Fields
from ._models import make_model, model_chain, overridden
from ._templates import expand, not_set, render
from ._tools import Access, Chosen, Imported, Rules, defined_tools, listed_tools, make_server, place_of, spellings

FIXED_DAY = "2025-01-01"
_OPTIONS = ("description", "final", "errors")

Above = tuple[Access, ...]


@effect(name="date")
async def _today() -> str:
    return datetime.date.today().isoformat()


@define(kw_only=True)
class Builder:
    top: Fields
    roster: Roster
    folder: Path
    report: FileReport
    warn: Callable[[At, str], None]
    tools: dict[str, Tool | Toolset]
    functions: Functions
    variables: Mapping[str, Any]
    environment: Mapping[str, str]
    includes: Mapping[str, str]
    model: Any
    model_options: Mapping[str, Any]
    policies: Mapping[str, Any] | None
    eager: bool
    _members: dict[tuple[str, Above], Agent | Pattern] = Factory(dict)
    _models: dict[str, Model] = Factory(dict)
    _sources: dict[str, Tool | Toolset | None] = Factory(dict)
    _without_model: set[str] = Factory(set)
    _inside_pattern: bool = False  # whether the entry is one, whose guardrails then reach all by themselves

    def build(self, entry: str | None) -> Agent | Pattern:
        agents = self.roster.agents
        for id in [*(self.policies or ()), *filter(None, [entry])]:
            if id not in agents:
                self.report.error(At(), no_agent(str(id), agents))
        if (entry := entry or self.roster.entry) is None:
            said = f"Several agents could be given the task: {listing(self.roster.tops)}. Name one as the entry"
            raise self.report.refusal(agents[self.roster.tops[1]].node, f"{said}, as in entry: {self.roster.tops[0]}")
        if entry not in agents:
            self.report.check()
        self._inside_pattern = entry in self.roster.leads
        team = self._with_teams_guardrails(self._member(entry, ()))
        if lacking := [id for id in agents if id in self._without_model]:
            hint = f"{advice.GIVE_MODEL} or set model under settings."
            self.report.error(agents[lacking[0]].node, f"There is no model for {listing(lacking)}. {hint}")
        self.report.check()
        return team

    def _with_teams_guardrails(self, member: Agent | Pattern) -> Agent | Pattern:
        guardrails = self.functions.guardrails(self.top)
        return evolve(member, guardrails=[*dict.fromkeys([*member.guardrails, *guardrails])]) if guardrails else member

    def _member(self, id: str, above: Above) -> Agent | Pattern:
        if (id, above) not in self._members:
            self._members[id, above] = self._make(id, self.roster.agents[id], above)
        return self._members[id, above]

    def _make(self, id: str, fields: Fields, above: Above) -> Agent | Pattern:
        allow, deny = listed_tools(fields)
        access = Access(frozenset([*(allow or ()), *fields.get("skills", ())]), frozenset(deny))
        mode, keys = self.roster.leads.get(id, (None, Fields(fields.node)))
        speaks, budget = mode is None or mode.speaks(keys), _budget(fields, keys)
        guardrails = self.functions.guardrails(fields, keys)
        agent = Agent(
            id,
            self._policy(id, fields) if speaks else Scripted([]),
            role=self._filled(fields, "role"),
            description=" ".join(filter(None, [self._filled(fields, "description"), _skills(fields, "Skills")])),
            instructions=self._instructions(id, fields) if speaks else "",
            tools=self._tools(id, fields, (access, *above)) if speaks else (),
            budget=None if mode else budget,
            guardrails=() if mode else guardrails,
            **{key: fields[key] for key in ("max_turns", "max_reasks") if key in fields},
        )
        if mode is None:
            return agent
        children = self.roster.uses[id] if mode.name == "meta-controller" else self.roster.children.get(id, {})

        def member(other: str) -> Agent | Pattern:
            return self._member(other, (access, *above) if other in children and allow is not None else above)

        described = {"description": about} if (about := agent.description or agent.role) else {}
        try:
            return mode.pattern(agent, keys, member, budget=budget, guardrails=guardrails, **described)
        except ValueError as error:
            if type(error) is not ValueError:
                raise
            self.report.error(keys.node, str(error))
            return agent

    def _filled(self, fields: Fields, key: str) -> str:
        return expand(text_at(fields, key, self.includes), self.environment, self._unset(fields.at(key)))

    def _unset(self, at: At) -> Callable[[str], None]:
        tell = self.report.error if self.policies is None else self.warn
        return lambda name: tell(at, not_set(name))

    def _unset_private(self, at: At) -> Callable[[str], None]:
        return lambda name: self.report.error(at, not_set(name)) if self.eager else None

    def _instructions(self, id: str, fields: Fields) -> str | Callable[[], Awaitable[str]]:
        if "instructions" not in fields:
            return " ".join(filter(None, [f"You are {id}.", _skills(fields, "Your skills")]))
        template, at, dated = text_at(fields, "instructions", self.includes), fields.at("instructions"), False

        def variable(name: str) -> Any:
            nonlocal dated
            if name in self.variables:
                return self.variables[name]
            if name == "date":
                dated = True
                return FIXED_DAY
            hint = suggestion(name, map(str, self.variables), advice.GIVE_VARIABLE)
            self.warn(at, f"The variable {quoted(name)} is not set, so it counts as empty. {hint}")
            return None

        text = render(template, variable, self.environment, self._unset(at))
        if not dated or self.policies is not None:
            return text
        variables, environment = dict(self.variables), dict(self.environment)

        async def with_date() -> str:
            return render(template, (variables | {"date": await _today()}).get, environment, lambda _: None)

        return with_date

    def _policy(self, id: str, fields: Fields) -> Any:
        if self.policies is not None and (id in self.policies or self.model is None):
            return self.policies.get(id, Scripted([]))
        if self.model is not None and not isinstance(self.model, str):
            return self.model
        settings = self.top.section("settings")
        at: At = (fields if "model" in fields else settings).at("model")
        errors, moved = self.report.count, bool(self.model_options.get("base_url"))
        if self.model is None:
            fill = partial(expand, environment=self.environment, unset=self._unset(at))
            chain = model_chain(fields, settings, fill, moved, partial(self.warn, at))
        else:
            if (own := model_chain(fields, settings, str))[0].get("native_tools"):
                self.warn(at, "The model is replaced for this run, so its native_tools are not used.")
            chain, at = overridden(own, self.model, moved, partial(self.warn, At())), At()
        if "name" not in chain[0]:
            self._without_model.add(id)
        elif self.report.count == errors:
            try:
                if (key := repr(chain)) not in self._models:  # shared, so that max_in_flight holds for all
                    self._models[key] = make_model(chain, self._unset_private(at), self.model_options)
                return self._models[key]
            except ValueError as error:
                self.report.error(at, str(error))
        return Scripted([])

    def _tools(self, id: str, fields: Fields, access: Above) -> list[Tool | Toolset]:
        allow, rules = listed_tools(fields)[0] or [], self._rules(id, access)
        plain = [*self.tools, *defined_tools(self.top, "function"), *self.top.get("mcp_servers", {})]
        agents = {name: it["agent"] for name, it in defined_tools(self.top, "agent").items() if name not in self.tools}
        known = [*plain, *agents]
        wanted = dict.fromkeys([*allow, *fields.get("skills", ()), *(plain if "*" in allow else ())])
        tools: list[Tool | Toolset] = []
        servers: dict[str, Toolset] = {}
        for name in wanted:
            if name not in known or access[0].deny & {name, "*"}:
                continue
            source = self._as_tool(name, agents[name], id, access) if name in agents else self._source(name)
            if isinstance(source, Tool):
                self._check_arguments(id, source)
                tools += rules.apply(source)
            elif isinstance(source, Imported):
                if all(each.covers(name) for each in access):
                    tools.append(Chosen(((name, source),), rules))
            elif source is not None:
                servers[name] = source
        sought = []
        for name in wanted:
            if name not in known and name != "*" and name not in access[0].deny:
                if hosts := self._hosts(name, guess=name in allow):
                    servers |= hosts
                    sought.append(name)
                elif name in allow:
                    hint = suggestion(name, known, advice.GIVE_TOOL, 0.7)
                    if name in self.roster.agents:
                        hint = f"To make that agent a tool, put {name}: {{agent: {name}}} under tools, at the top."
                    at = place_of(fields, "allow", name, self.top)
                    self.warn(at, f"The tool {quoted(name)} is listed but was not found. {hint}")
        if len(access) == 1 and not (
            sought or access[0].deny or rules.guarded.allow or rules.conditions or rules.options
        ):
            return [*tools, *servers.values()]
        return [*tools, Chosen(tuple(servers.items()), rules, tuple(sought))] if servers else tools

    def _as_tool(self, name: str, id: str, caller: str, access: Above) -> Tool:
        """What binds its caller binds it. But only a parent's own allow list does, since it must name this tool."""
        own, above = access[0], access[1:]
        if id in self.roster.children.get(caller, {}) and listed_tools(self.roster.agents[caller])[0] is not None:
            above = access
        elif own.deny:
            above = (Access(frozenset("*"), own.deny), *above)
        member = self._member(id, above)
        return tool(member if self._inside_pattern else self._with_teams_guardrails(member), name=name)

    def _check_arguments(self, id: str, found: Tool) -> None:
        has = found.schema.get("properties", {})
        for name, gate in self._gates(id):
            for argument in gate["when"] if name == found.name and isinstance(gate.get("when"), dict) else ():
                if argument not in has and argument.partition(".")[0] not in has:
                    said = f"{found.name} has no argument {quoted(argument)}, so every call waits for a person."
                    self.warn(gate.at("when", argument), f"{said} {suggestion(argument, has)}")

    def _hosts(self, name: str, guess: bool) -> dict[str, Toolset]:
        """The servers that have this tool by their `only`, or else, with `guess`, those that may have it."""
        lists = {
            host: (each.get("prefix", ""), each.get("only")) for host, each in self.top.get("mcp_servers", {}).items()
        }
        for host in self.tools:
            if isinstance(each := self._source(host), Toolset):
                lists[host] = getattr(each, "prefix", ""), getattr(each, "only", None)
        hosts = [host for host, (prefix, only) in lists.items() if name in [prefix + each for each in only or ()]]
        if guess and not hosts:
            hosts = [host for host, (prefix, only) in lists.items() if only is None and name.startswith(prefix)]
        return {host: source for host in hosts if isinstance(source := self._source(host), Toolset)}

    def _gates(self, id: str) -> list[tuple[str, Fields]]:
        """The items of require_approval that bind an agent, each after a name that it guards."""
        gates = [it for it in self.top.section("approval").get("require_approval", ()) if it.get("agent", id) == id]
        return [(each, gate) for gate in gates for name in gate["tools"] for each in spellings(gate, name)]

    def _rules(self, id: str, access: Above) -> Rules:
        keys = self.top.get("approval", {})
        gates, tools = self._gates(id), self.top.get("tools", {})
        expires = keys["timeout_ms"] / 1000 if "timeout_ms" in keys else keys.get("expires")
        return Rules(
            access,
            Access(frozenset(name for name, gate in gates if "when" not in gate)),
            Approval(expires, keys.get("default") == "allow"),
            frozenset(keys.get("auto_approve", ())),
            tuple((name, self.functions.condition(gate)) for name, gate in gates if "when" in gate),
            tuple((name, key, it[key]) for name, it in tools.items() for key in _OPTIONS if key in it),
        )

    def _source(self, name: str) -> Tool | Toolset | None:
        if name not in self._sources:
            self._sources[name] = self._given(name) if name in self.tools else self._from_file(name)
        return self._sources[name]

    def _given(self, name: str) -> Tool | Toolset:
        """A server in the place of a listed one gives its tools the names by which the file denies and guards them."""
        given, server = self.tools[name], self.top.get("mcp_servers", {}).get(name, {})
        if "name" not in server:
            return given
        if isinstance(given, MCPTools):
            return evolve(given, prefix=server["prefix"])
        self.report.error(server.at("name"), f"Only an MCPTools can replace the server {quoted(name)}. Rename yours.")
        return given

    def _from_file(self, name: str) -> Tool | Toolset | None:
        at = self.top.at("tools", name)
        try:
            if name in self.top.get("mcp_servers", {}):
                server = self.top["mcp_servers"][name]
                at = server.node
                return make_server(name, server, self.folder, self._unset_private(at))
            source = Imported(
                name, self.top["tools"][name]["function"], self.folder, lambda message: self.warn(at, message)
            )
            if not source.exists():
                return None
            return source.tool if self.eager else source
        except (ImportError, TypeError, ValueError) as error:
            self.report.error(at, f"{quoted(name)} cannot be used. {error}")
            return None


def _skills(fields: Fields, label: str) -> str:
    return f"{label}: {', '.join(fields['skills'])}." if fields.get("skills") else ""


def _budget(*holders: Fields) -> Budget | None:
    """An agent's own budget and its orchestration's mean the same, so the lower of each cap holds."""
    caps: dict[str, Any] = {}
    for holder in holders:
        caps |= {name: min(cap, caps.get(name, cap)) for name, cap in holder.get("budget", {}).items()}
    return Budget(**caps) if caps else None
