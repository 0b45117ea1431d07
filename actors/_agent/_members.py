"""Looking at a team, and changing it, without running it."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

from attrs import evolve

from ...runtime._core import shape_of
from ._agent import Agent, Policy
from ._pattern import Pattern, as_team, default_name
from ._seat import Team

Member = Agent | Pattern | Callable[[str], Any]
T = TypeVar("T")


def member_names(members: Iterable[Member]) -> list[str]:
    """A different name for each member. Two that were given one name are refused; unnamed ones are numbered."""
    names: dict[str, None] = {}
    counts: dict[str, int] = {}
    for member in members:
        team = as_team(member)
        unnamed = team is not member or (isinstance(team, Pattern) and team.name == default_name(team))
        name = team.name
        if name in names and not unnamed:
            raise ValueError(f"Two members are named {name!r}. Give each a name of its own.")
        while name in names:
            counts[team.name] = counts.get(team.name, 1) + 1
            name = f"{team.name}_{counts[team.name]}"
        names[name] = None
    return list(names)


def members_of(team: Member) -> list[Agent | Pattern]:
    """The agents and patterns that a pattern holds directly, or that an agent has as tools."""
    parts = _fields(team).values() if isinstance(team, Pattern) else team.tools if isinstance(team, Agent) else ()
    return list({id(member): member for part in parts for member in _teams_in(part)}.values())


def _fields(value: Any) -> dict[str, Any]:
    shape = None if isinstance(value, (type, tuple)) else shape_of(type(value))
    declared = {name: getattr(value, name) for name in shape.fields if hasattr(value, name)} if shape else {}
    return {**declared, **getattr(value, "__dict__", {})} if isinstance(value, Pattern) else declared


def _teams_in(value: Any) -> Iterator[Agent | Pattern]:
    if isinstance(value, (Agent, Pattern)):
        yield value
        return
    inner = value.values() if isinstance(value, Mapping) else value if isinstance(value, (list, tuple)) else None
    for part in _fields(value).values() if inner is None else inner:
        yield from _teams_in(part)


def with_policies(team: T, policies: Mapping[str, Policy | str]) -> T:
    """A copy of the team in which the agents with these names have these policies."""
    found: dict[str, None] = {}
    copies: dict[int, Team] = {}  # a member that stands in two places stays one member

    def swap(value: Any) -> Any:
        if id(value) in copies:
            return copies[id(value)]
        if isinstance(value, Agent):
            found[value.name] = None
            twin = evolve(value, policy=policies[value.name]) if value.name in policies else value
            if any(_teams_in(value.tools)):
                twin = evolve(twin, tools=swap(value.tools))
        elif next(_teams_in(value), None) is None:
            return value
        elif isinstance(value, Mapping):
            swapped = {key: swap(item) for key, item in value.items()}
            return MappingProxyType(swapped) if isinstance(value, MappingProxyType) else swapped
        elif isinstance(value, (list, tuple)):
            return getattr(value, "_make", type(value))(map(swap, value))
        else:
            twin = copy.copy(value)
            for name, part in _fields(value).items():
                object.__setattr__(twin, name, swap(part))
        copies[id(value)] = twin
        return twin

    swapped: T = swap(team)
    if unknown := [name for name in policies if name not in found]:
        raise ValueError(f"The team has no agent named {unknown[0]!r}. Its agents are: {', '.join(found) or 'none'}.")
    return swapped
