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
    return list(dict.fromkeys(it.__name__.strip("<>") for it in (*functions, *near) if _is_hosted(it)))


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


def _is_hosted(value: Any) -> bool:
    if not (inspect.isfunction(value) and hasattr(value, "__wrapped__")):
        return False
    from ...actors import hosted  # only now, since it loads the models' code

    return value.__globals__ is hosted.__globals__ or _is_hosted(value.__wrapped__)
