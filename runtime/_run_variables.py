"""Context variables that belong to one run, and that a run started from inside it must not inherit."""

from contextvars import Context, ContextVar, copy_context
from typing import Any, TypeVar

T = TypeVar("T")

_DEFAULTS: dict[ContextVar[Any], Any] = {}


def run_variable(name: str, default: T) -> ContextVar[T]:
    variable = ContextVar(name, default=default)
    _DEFAULTS[variable] = default
    return variable


def starting_context() -> Context:
    """The caller's own variables, and none of the library's."""
    context = copy_context()
    for variable in _DEFAULTS.keys() & context.keys():
        context.run(variable.set, _DEFAULTS[variable])
    return context
