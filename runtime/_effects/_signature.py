"""What an effect's function takes and returns, worked out once."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from .._values import annotated_part, type_hints


class Signature:
    """`names` are the locals among which `function` was defined, for its annotations."""

    can_return = False  # known to, so its annotation need not be checked again

    def __init__(self, function: Callable[..., Any], names: Mapping[str, Any]) -> None:
        self._declared, self._names = inspect.signature(function), names
        self._annotated = getattr(function, "__func__", function)  # an object's method must not keep it alive
        parameters = self._declared.parameters
        by_place = all(it.kind <= it.POSITIONAL_OR_KEYWORD for it in parameters.values())
        self._places = tuple(parameters) if by_place else None
        self._as_method: Signature | None = None

    @cached_property
    def returns(self) -> Any:
        return type_hints(annotated_part(self._annotated), self._names, only="return").get("return", Any)

    def as_method(self, bound: Callable[..., Any]) -> "Signature":
        self._as_method = self._as_method or Signature(bound, self._names)
        return self._as_method

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """A call's arguments by name. Most calls give them all by place, which needs no search."""
        if not kwargs and self._places is not None and len(args) == len(self._places):
            return dict(zip(self._places, args, strict=False))
        return dict(self._declared.bind(*args, **kwargs).arguments)

    def bound(self, arguments: dict[str, Any]) -> inspect.BoundArguments:
        return inspect.BoundArguments(self._declared, arguments)

    def call(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        if tuple(arguments) == self._places:
            return function(*arguments.values())
        bound = self.bound(arguments)
        return function(*bound.args, **bound.kwargs)
