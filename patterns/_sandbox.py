"""What a sub-agent may touch, and how that narrows from each controller to those below it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from attrs import field, frozen

from ..actors import Actor, Ask, Note, Outcome, Ref, Tool, on, tool
from ._parts import Blackboard


def as_names(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise TypeError(f"Give a list of names, as in [{names!r}].")
    names = tuple(names)
    if odd := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"Tools and board keys are granted by name, not as {odd[0]!r}.")
    return names


def as_optional_names(names: Iterable[str] | None) -> tuple[str, ...] | None:
    return None if names is None else as_names(names)


@frozen(kw_only=True)
class Grant:
    """The tools that a specialist may use, of its own (None for all), and the board keys that it may read and write.

    A key that ends in "*" stands for all that begin that way. Any specialist is shown the keys that it
    may read, and an agent also gets the tools `read_board` and `write_board`. For a pattern, the grant is the
    most that a delegation inside it can see of this board, or pass on.
    """

    tools: tuple[str, ...] | None = field(default=None, converter=as_optional_names)
    read: tuple[str, ...] = field(default=(), converter=as_names)
    write: tuple[str, ...] = field(default=(), converter=as_names)


def _covers(granted: tuple[str, ...], key: str) -> bool:
    return any(key.startswith(one[:-1]) if one.endswith("*") else key == one for one in granted)


@frozen
class Sandbox:
    """What the controllers above have laid down for a sub-agent."""

    author: str = ""
    grants: tuple[tuple[Blackboard, Grant], ...] = ()
    quota: Ref | None = None

    def may_read(self, board: Blackboard, key: str) -> bool:
        return all(_covers(grant.read, key) for granted_on, grant in self.grants if granted_on == board)

    def may_write(self, board: Blackboard, key: str) -> bool:
        return all(_covers(grant.write, key) for granted_on, grant in self.grants if granted_on == board)

    def notes(self, board: Blackboard, values: dict[str, Any]) -> list[Note]:
        """What it may read of these values, as inputs."""
        keys = sorted(key for key in values if self.may_read(board, key))
        return [Note("board", "board", f"{key}: {Outcome(values[key]).text}") for key in keys]

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Whoever is spawned in the block inherits it, through any patterns in between."""
        token = SANDBOX.set(self)
        try:
            yield
        finally:
            SANDBOX.reset(token)


SANDBOX: ContextVar[Sandbox] = ContextVar("sandbox", default=Sandbox())  # noqa: B039 (frozen)


def board_tools(board: Blackboard, grant: Grant) -> list[Tool]:
    async def read_board(key: str) -> Any:
        if not SANDBOX.get().may_read(board, key):
            raise PermissionError(f"You may not read {key!r}.")
        value, version = await board.read_versioned(key)
        if not version:
            raise LookupError(f"Nothing has been written to {key!r}.")
        return value

    async def write_board(key: str, value: Any) -> str:
        sandbox = SANDBOX.get()
        if not sandbox.may_write(board, key):
            raise PermissionError(f"You may not write {key!r}.")
        await board.write(key, value, sandbox.author)
        return "Written."

    offered = ((read_board, "Reads", grant.read), (write_board, "Writes", grant.write))
    return [
        tool(function, description=f"{verb} a key of the team's board. Your keys: {', '.join(keys)}.")
        for function, verb, keys in offered
        if keys
    ]


@frozen
class Hire(Ask[int]):
    wanted: int


class Quota(Actor):
    """Hands out places for sub-agents. Each also takes a place of every controller above."""

    def __init__(self, places: int, above: Ref | None) -> None:
        self.places, self.above = places, above

    @on
    async def hire(self, message: Hire) -> int:
        given = min(message.wanted, self.places)
        if given and self.above is not None:
            given = await self.above.ask(Hire(given))
        self.places -= given
        return given
