"""An actor's address, and the two ways to send to it."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload
from zlib import crc32

from ...runtime import CallboardError
from ...runtime._core import Token, Wait, check_seconds, nanoseconds
from ._mail import AskEnvelope, Envelope

if TYPE_CHECKING:
    from ._cell import ActorCell

T = TypeVar("T")


class Ask(Generic[T]):
    """A base for messages that want a reply of type `T`, so that `ask` is typed."""

    __slots__ = ()


class Ref(Token):
    """An actor's address. It may travel in a message, and it outlives a restart."""

    __slots__ = ("_cell",)

    def __init__(self, cell: "ActorCell") -> None:
        self._cell = cell

    @property
    def path(self) -> str:
        return self._cell.path

    @property
    def name(self) -> str:
        return self._cell.path.rpartition("/")[2]

    @property
    def alive(self) -> bool:
        self._cell.kernel.touch(self._cell)
        return self._cell.alive

    def tell(self, message: object, *, after: float = 0) -> None:
        """Sends a message, now or `after` some seconds, and does not wait."""
        cell = self._cell
        kernel = cell.kernel
        if kernel.closing or cell.bound or not kernel.running:
            self._tell_with_care(message, after)
        elif after:
            cell.post(Envelope(cell, message), after)
        else:
            kernel.send(Envelope(cell, message))

    def _tell_with_care(self, message: object, after: float) -> None:
        cell = self._cell
        if not cell.kernel.running:
            raise self._unreachable()
        envelope = Envelope(cell, message)
        if cell.kernel.closing:
            envelope.drop()
        elif cell.bound is None or not cell.alive or cell.make_room(envelope, cell.bound):
            cell.post(envelope, after)

    @overload
    async def ask(self, message: Ask[T], *, timeout: float | None = None) -> T: ...
    @overload
    async def ask(self, message: object, *, timeout: float | None = None) -> Any: ...
    async def ask(self, message: object, *, timeout: float | None = None) -> Any:
        """Sends a message and waits for what its handler returns."""
        cell, kernel = self._cell, self._cell.kernel
        if not kernel.running:
            raise self._unreachable()
        ask, timer = AskEnvelope(cell, message), None
        if kernel.closing or not cell.alive:
            kernel.touch(cell)
            ask.future.cancel()
            ask.discard("the run ended" if cell.alive else "the actor has stopped")
            raise cell.failed_error()
        if timeout is not None:
            check_seconds("timeout", timeout)
        if timeout is None or nanoseconds(timeout) is None:
            ask.wait = Wait(ask.sender, cell, type(message))
        else:
            timer = kernel.set_timeout(timeout, ask.expire, timeout)
        try:
            if cell.bound is None or cell.make_room(ask, cell.bound):
                kernel.send(ask)
            return await ask.future
        finally:
            if ask.wait is not None:
                ask.wait.end()
            elif timer is not None:
                timer.cancel()

    def stop(self) -> None:
        """Stops the actor and all below it, at once. Called by the actor itself, it waits for the handler to end."""
        if not self._cell.kernel.running:
            raise self._unreachable()
        self._cell.stop_for(self._cell.kernel.current)

    def _unreachable(self) -> CallboardError:
        return CallboardError(f"{self.path} can be reached only from inside its own run, and not from an effect.")

    def __token__(self) -> tuple[str, str]:
        return "ref", self._cell.path

    def __hash__(self) -> int:
        # Neither an address nor a salted text hash, so that a set of refs has one order.
        return crc32(self._cell.path.encode())

    def __repr__(self) -> str:
        return f"<Ref {self.path}>"
