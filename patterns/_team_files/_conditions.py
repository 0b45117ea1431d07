"""`when`: the rule by which a call needs approval. Whatever a rule cannot judge, a person is asked about."""

import inspect
import operator
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from enum import Enum
from typing import Any

from attrs import frozen

from .._stored import stored

_BOUNDS = {"over": operator.gt, "at_least": operator.ge, "under": operator.lt, "at_most": operator.le}

Condition = Callable[..., Any]


@stored
@frozen
class Comparisons:
    """Holds if all of them do. Each is an argument, as in order.total; a test, as in over; and the test's texts."""

    each: tuple[tuple[str, str, tuple[str, ...]], ...]

    @classmethod
    def of(cls, when: Mapping[str, Mapping[str, Any]]) -> "Comparisons":
        tests = ((name, test, given) for name, tests in when.items() for test, given in tests.items())
        return cls(tuple((name, test, tuple(it) if isinstance(it, list) else (str(it),)) for name, test, it in tests))

    def __call__(self, /, **arguments: Any) -> bool:
        found = [_compare(_value(arguments, name), test, given) for name, test, given in self.each]
        return None in found or all(found)

    def __str__(self) -> str:
        return " and ".join(f"{name} {test.replace('_', ' ')} {', '.join(given)}" for name, test, given in self.each)


def _value(arguments: Any, name: str) -> Any:
    if name in arguments:
        return arguments[name]
    for part in name.split("."):
        arguments = arguments.get(part) if isinstance(arguments, Mapping) else getattr(arguments, part, None)
    return arguments


def _compare(value: Any, test: str, given: tuple[str, ...]) -> bool | None:
    """None if it cannot be told."""
    value = value.value if isinstance(value, Enum) else value
    if not isinstance(value, (str, int, float, Decimal)):
        return None
    number = _number(value)
    if test in _BOUNDS:
        return None if number is None else _BOUNDS[test](number, Decimal(given[0]))
    if isinstance(value, bool):
        words = {it.lower() for it in given}
        return (str(value).lower() in words) == (test == "one_of") if words <= {"true", "false"} else None
    numbers = [it for it in map(_number, given) if it is not None]
    if test == "one_of":  # loosely, and its opposite strictly: either way, a near miss is asked about
        return number in numbers or str(value).strip().casefold() in [it.casefold() for it in given]
    return value not in given if isinstance(value, str) else number not in numbers


def _number(value: Any) -> Decimal | None:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


@frozen(eq=False)
class Strict:
    """A function that the file names. An argument that the tool lacks raises, since a default must not decide."""

    name: str
    load: Callable[[], Condition]

    def __call__(self, /, **arguments: Any) -> Any:
        for it in inspect.signature(function := self.load()).parameters.values():
            if it.kind not in (it.VAR_KEYWORD, it.VAR_POSITIONAL) and it.name not in arguments:
                raise TypeError(f"{self.name} takes {it.name}, which the call does not have.")
        return _call(function, arguments)

    def __str__(self) -> str:
        return self.name


@stored
@frozen
class AnyOf:
    conditions: tuple[Condition, ...]

    async def __call__(self, /, **arguments: Any) -> bool:
        for condition in self.conditions:
            holds = _call(condition, arguments)
            if await holds if inspect.isawaitable(holds) else holds:
                return True
        return False

    def __str__(self) -> str:
        return " or ".join(getattr(it, "__name__", None) or str(it) for it in self.conditions)


def _call(condition: Condition, arguments: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(condition).parameters
    takes_all = any(it.kind is it.VAR_KEYWORD for it in parameters.values())
    return condition(**{name: it for name, it in arguments.items() if takes_all or name in parameters})
