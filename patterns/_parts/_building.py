"""Checks that refuse a mistake when a team is built, and sums of the turns that it can take."""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from ...actors import Member, member_names
from ...runtime._core import advice

TurnRange = tuple[int, int]
RangeOf = Callable[[Member], TurnRange]


def listed(members: Iterable[Any]) -> tuple[Any, ...]:
    """A list as a tuple. A set is refused, since its order changes from one process to the next."""
    if isinstance(members, (str, Mapping, set, frozenset)) or not isinstance(members, Iterable):
        raise TypeError(f"Give a list, as in [first, second], not one {type(members).__name__}.")
    return tuple(members)


def mistake(text: str, *arguments: str) -> Exception:
    """A ValueError that names the arguments at fault, so that a team file can point at their line."""
    return advice.with_fields(ValueError(text), arguments=arguments)


def check_timeout(timeout: object) -> None:
    if timeout is not None and not (isinstance(timeout, (int, float)) and timeout > 0):
        raise mistake(f"timeout must be a number of seconds above zero, not {timeout!r}.", "timeout")


def check_known(what: str, name: object, known: Iterable[str], argument: str = "") -> None:
    names = list(known)
    if name not in names:
        close = get_close_matches(str(name), names, 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise mistake(f"{what} is {name!r}, which is not one of: {', '.join(names)}.{hint}", argument or what)


def shared_names(members: Iterable[Member]) -> list[str]:
    """`member_names`, where one member may stand in several places."""
    places = list(members)
    distinct = {id(member): member for member in places}
    names = dict(zip(distinct, member_names(distinct.values()), strict=True))
    return [names[id(member)] for member in places]


def summary(member: Member) -> str:
    """What a member is for, in one line, for whoever chooses among members."""
    if hasattr(member, "description"):
        return " ".join((member.description or getattr(member, "role", "")).split())
    is_function = hasattr(member, "__name__")  # any other callable would give its class's text
    return " ".join((member.__doc__ or "").strip().partition("\n\n")[0].split()) if is_function else ""


def menu(choices: Mapping[str, str]) -> str:
    return "\n".join(f"- {name}: {text}" if text else f"- {name}" for name, text in choices.items())


def all_of(*ranges: TurnRange) -> TurnRange:
    return sum(fewest for fewest, _ in ranges), sum(most for _, most in ranges)


def one_of(*ranges: TurnRange) -> TurnRange:
    return min(fewest for fewest, _ in ranges), max(most for _, most in ranges)


def repeated(each: TurnRange, fewest: int, most: int) -> TurnRange:
    return each[0] * fewest, each[1] * most
