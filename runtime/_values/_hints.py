"""Resolves annotations, also postponed ones that name a class local to a function."""

import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from types import FrameType, SimpleNamespace
from typing import Any


def local_names(function: Callable[..., Any]) -> dict[str, Any]:
    """The locals of the functions in which `function` was defined, while they are on the stack."""
    scopes = getattr(function, "__qualname__", "").split(".")[:-1]
    names: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe(1) if "<locals>" in scopes else None
    while frame is not None:
        if frame.f_code.co_name in scopes:
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names


def type_hints(function: Any, names: Mapping[str, Any] | None = None, *, only: str = "") -> dict[str, Any]:
    """The annotations of a function, or `only` one of them, so that the rest need not exist at run time."""
    target = inspect.unwrap(function)
    try:
        if only and inspect.isroutine(target):
            wanted = {name: hint for name, hint in target.__annotations__.items() if name == only}
            part = SimpleNamespace(__annotations__=wanted)
            return typing.get_type_hints(part, getattr(target, "__globals__", {}), names or None, include_extras=True)
        return typing.get_type_hints(target, localns=names or None, include_extras=True)
    except NameError as error:
        raise TypeError(
            f"Cannot resolve the annotations of {function.__qualname__}: {error}. "
            "Define or import that name at the top level of the module, outside TYPE_CHECKING."
        ) from None
