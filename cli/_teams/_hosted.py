"""Finds a team's hosted functions, which call models though the team may have no agent."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from ...actors import Agent, Pattern, Tool


def hosted_names(team: Any) -> list[str]:
    """Of the team, its members and their tools. A function may call any other of its module's, so those count too."""
    functions = list(_functions_in(team))
    near = [it for function in functions for it in getattr(inspect.unwrap(function), "__globals__", {}).values()]
    marks = (vars(it).get("__hosted__") for it in (*functions, *near) if inspect.isfunction(it))
    return list(dict.fromkeys(filter(None, marks)))


def _functions_in(value: Any) -> Iterator[Any]:
    if inspect.isfunction(value):
        yield value
    elif isinstance(value, Tool):
        yield from _functions_in(getattr(value.invoke, "function", None))
    elif isinstance(value, (Agent, Pattern)):
        yield from _functions_in([getattr(value, it.name, None) for it in attrs.fields(type(value))])
    elif isinstance(value, (Mapping, list, tuple)):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _functions_in(part)
