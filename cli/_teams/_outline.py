"""What `check` finds out about a team without running it: its members as a tree, and the turns that it can take."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
from attrs import evolve

from ...actors import Agent, Budget, Conversation, Guardrail, Model, Pattern, Tool, members_of
from ...runtime._core import stored_name
from .._stored import RunSettings
from ._program import OnWarning, TeamProgram
from ._source import TeamSource

Node = dict[str, Any]


def outline(
    source: TeamSource, warn: OnWarning, entry: str | None, variables: Any, waive: tuple[str, ...]
) -> tuple[Node, dict[str, int] | None]:
    file, team = source.file(waive), unrunnable(source, warn, entry, variables, waive)
    tree = _tree(team, file.display_names if file else {})
    if file and file.conversation != Conversation():
        chat = {name: getattr(file.conversation, name) for name in ("keep", "max_tasks", "max_tokens")}
        said = [f"{name} {it}" for name, it in (chat | {"summariser": file.summariser}).items() if it is not None]
        tree["notes"].append(f"conversation: {', '.join(said)}")
    return tree, _turn_counts(team)


def unrunnable(source: TeamSource, warn: OnWarning, entry: str | None, variables: Any, waive: tuple[str, ...]) -> Any:
    """The team, built only to be looked at, so that it needs no model or key."""
    settings = RunSettings(entry=entry, variables=dict(variables), waive=list(waive))
    if file := source.file(waive):
        settings = evolve(settings, environment=file.environment(), script="{}")
    return TeamProgram(source, settings, offline=True, on_warning=warn).team


def _tree(team: Any, display_names: Mapping[str, str]) -> Node:
    drawn: set[int] = set()

    def node(member: Any, place: str) -> Node:
        is_team = isinstance(member, (Agent, Pattern))
        name = member.name if is_team else getattr(member, "__name__", "function")
        again = bool(isinstance(member, Pattern) or _agent_tools(member)) and id(member) in drawn
        drawn.add(id(member))
        return {
            "name": name,
            "display_name": display_names.get(name, name),
            "type": stored_name(type(member)).lstrip("_") if is_team else "function",
            "place": place,
            "notes": ["as above"] if again else list(_notes(member)),
            "members": [] if again else [node(inner, label) for label, inner in _places(member)],
        }

    return node(team, "")


def _fields(pattern: Any) -> dict[str, Any]:
    declared = attrs.fields(type(pattern)) if isinstance(pattern, Pattern) else ()
    return {it.name: getattr(pattern, it.name) for it in declared if not it.name.startswith("_")}


def _places(team: Any) -> list[tuple[str, Any]]:
    """Each member, with the field or the route that holds it. Functions count where the field is for members."""
    places: list[tuple[str, Any]] = []
    for name, value in _fields(team).items():
        for_members = re.search(r"\b(Member|Agent)\b", str(getattr(attrs.fields(type(team)), name).type))
        if isinstance(value, Mapping):
            inner = [(str(key), member) for key, member in value.items()]
        else:
            inner = [(name.removesuffix("s"), it) for it in value] if isinstance(value, tuple) else [(name, value)]
        places += [it for it in inner if isinstance(it[1], (Agent, Pattern)) or (for_members and callable(it[1]))]
    places += [(f"tool {name}", member) for name, member in _agent_tools(team)]
    listed = {id(member) for _, member in places}
    return places + [("", member) for member in members_of(team) if id(member) not in listed]


def _agent_tools(team: Any) -> list[tuple[str, Agent | Pattern]]:
    tools = [it for it in team.tools if isinstance(it, Tool)] if isinstance(team, Agent) else []
    found = [(it.name, getattr(it.invoke, "member", None)) for it in tools]
    return [(name, member) for name, member in found if isinstance(member, (Agent, Pattern))]


def _notes(member: Any) -> Iterator[str]:
    for name, value in _fields(member).items():
        if type(value) is int:
            yield f"{name} {value}"
    if isinstance(member, Agent):
        if isinstance(member.policy, Model):
            yield member.policy.name
        if names := [name for tool in member.tools for name in _tool_names(tool)]:
            yield f"tools: {', '.join(names)}"
    guardrails = getattr(member, "guardrails", ())  # a user's pattern may have a field of that name
    if isinstance(guardrails, tuple) and (checks := [it for it in guardrails if isinstance(it, Guardrail)]):
        yield "guardrails: " + ", ".join(f"{it.name} ({', '.join(it.on)})" for it in checks)
    if isinstance(budget := getattr(member, "budget", None), Budget):
        caps = attrs.asdict(budget).items()
        yield "at most " + ", ".join(_cap(name, cap) for name, cap in caps if cap is not None)


def _cap(name: str, cap: Any) -> str:
    if name != "usd":
        return f"{cap} {name}"
    return f"${cap:.2f}" if cap == round(cap, 2) else f"${cap}"


def _tool_names(tool: Any) -> list[str]:
    if not isinstance(tool, Tool):
        known = (
            [it for each in tool.outline() for it in _tool_names(each)] if stored_name(type(tool)) == "Chosen" else []
        )
        return known or [getattr(tool, "name", type(tool).__name__)]
    marks = ["final for the team" if tool.final == "team" else "final"] * bool(tool.final)
    marks += [f"errors {tool.errors}"] * (tool.errors != "show")
    if tool.approval:
        when = tool.approval.when
        marks.insert(0, f"needs approval when {getattr(when, '__name__', when)}" if when else "needs approval")
    return [f"{tool.name} ({', '.join(marks)})" if marks else tool.name]


class _Uncountable(Exception):
    pass


def _turn_counts(team: Any) -> dict[str, int] | None:
    """`fewest` and `most` count one turn each time an agent is asked, and `with_loops` its `max_turns`."""
    if not isinstance(team, (Agent, Pattern)):
        return None
    try:
        fewest, most = _range(team, lambda agent: 1)
        return {"fewest": fewest, "most": most, "with_loops": _range(team, lambda agent: agent.max_turns)[1]}
    except _Uncountable:
        return None


def _range(team: Any, most: Callable[[Agent], int]) -> tuple[int, int]:
    known: dict[int, tuple[int, int]] = {}

    def of(member: Any) -> tuple[int, int]:
        if _agent_tools(member):  # one turn may call it any number of times
            raise _Uncountable
        if not isinstance(member, Pattern):
            return (1, most(member)) if isinstance(member, Agent) else (0, 0)
        if id(member) not in known:
            if (turn_range := getattr(member, "turn_range", None)) is None:
                raise _Uncountable
            known[id(member)] = turn_range(of)
        return known[id(member)]

    return of(team)
