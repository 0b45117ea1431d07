"""An actor's address, and the two ways to send to it."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload
from zlib import crc32

from ...runtime import CallboardError
from ...runtime._core import Token, Wait, check_seconds, nanoseconds, stored_name
from ._mail import Letter, Query, VoidableLetter

if TYPE_CHECKING:
    from ._cell import Cell

T = TypeVar("T")


class Ask(Generic[T]):
    """A base for messages that want a reply of type `T`, so that `ask` is typed."""

    __slots__ = ()


class Ref(Token):
    """An actor's address. It may travel in a message, and it outlives a restart."""

    __slots__ = ("_cell",)

    def __init__(self, cell: "Cell") -> None:
        self._cell = cell

    @property
    def path(self) -> str:
        return self._cell.path

    @property
    def name(self) -> str:
        return self._cell.path.rpartition("/")[2]

    @property
    def alive(self) -> bool:
        self._cell.touch()
        return self._cell.alive

    def tell(self, message: object, *, after: float = 0) -> None:
        """Sends a message, now or `after` some seconds, and does not wait."""
        cell = self._cell
        kernel = cell.kernel
        if kernel.closing or cell.bound or not kernel.loop.running:
            self._tell_with_care(message, after)
        elif after:
            self._delay(Letter(cell, message), after)
        else:
            kernel.pending.append(Letter(cell, message))

    def _tell_with_care(self, message: object, after: float) -> None:
        self._check_run()
        cell = self._cell
        letter = VoidableLetter(cell, message)
        if cell.kernel.closing:
            letter.drop()
        elif cell.bound is None or not cell.alive or cell.make_room(letter, cell.bound):
            self._delay(letter, after) if after else cell.kernel.pending.append(letter)

    def _delay(self, letter: Letter, after: float) -> None:
        check_seconds("after", after)
        cell, delay = self._cell, nanoseconds(after)
        if delay is None:
            raise ValueError("after is infinite, so the message would never arrive.")
        if cell.alive:
            if cell.delayed is None:
                cell.delayed = {}
            cell.delayed[letter] = None
            letter.hold()
        cell.kernel.clock.schedule(letter, delay)

    @overload
    async def ask(self, message: Ask[T], *, timeout: float | None = None) -> T: ...
    @overload
    async def ask(self, message: object, *, timeout: float | None = None) -> Any: ...
    async def ask(self, message: object, *, timeout: float | None = None) -> Any:
        """Sends a message and waits for what its handler returns."""
        self._check_run()
        cell = self._cell
        kernel, query, timer = cell.kernel, Query(cell, message), None
        if kernel.closing or not cell.alive:
            cell.touch()
            query.future.cancel()
            query.bury("the run ended" if cell.alive else "the actor has stopped")
            raise cell.obituary()
        if timeout is not None:
            check_seconds("timeout", timeout)
        if timeout is None or nanoseconds(timeout) is None:
            query.wait = Wait(query.sender, cell, stored_name(type(message)))
        else:
            timer = kernel.loop.call_later(timeout, _expire, query, timeout)
        try:
            if cell.bound is None or cell.make_room(query, cell.bound):
                kernel.pending.append(query)
            return await query.future
        finally:
            if query.wait is not None:
                query.wait.end()
            elif timer is not None:
                timer.cancel()

    def stop(self) -> None:
        """Stops the actor and all below it, at once. Called by the actor itself, it waits for the handler to end."""
        self._check_run()
        cell = self._cell
        caller = cell.kernel.loop.owner
        if caller is cell and cell.letter is not None:
            cell.leaving = True
        elif cell.alive:
            cell.cause = caller.cause
            cell.stop()

    def _check_run(self) -> None:
        if not self._cell.kernel.loop.running:
            raise CallboardError(f"{self.path} can be reached only from inside its own run, and not from an effect.")

    def __token__(self) -> tuple[str, str]:
        return "ref", self._cell.path

    def __hash__(self) -> int:
        # Neither an address nor a salted text hash, so that a set of refs has one order.
        return crc32(self._cell.path.encode())

    def __repr__(self) -> str:
        return f"<Ref {self.path}>"


def _expire(query: Query, timeout: float) -> None:
    if not query.future.done():
        query.future.set_exception(
            TimeoutError(f"{query.owner.path} did not answer {query.describe()} in {timeout:g} s.")
        )
