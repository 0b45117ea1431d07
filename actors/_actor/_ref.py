"""Sending: an actor's address, and the envelopes in which messages, replies and timers travel as steps."""

import asyncio
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload
from zlib import crc32

from ...runtime import CallboardError
from ...runtime._core import (
    Owner,
    Reads,
    Step,
    Token,
    Wait,
    WaitsFor,
    describe_error,
    duration,
    life,
    snapshot,
    stored_name,
    warn,
)
from .. import _stored as stored
from ._options import ActorFailed, MailboxFull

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
        """Sends a message, now or `after` some seconds, and does not wait.

        The message is copied, unless it is immutable all the way down.
        """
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
        elif cell.bound is None or not cell.is_alive() or cell.make_room(envelope, cell.bound):
            cell.post(envelope, after)

    @overload
    async def ask(self, message: Ask[T], *, timeout: float | None = None) -> T: ...
    @overload
    async def ask(self, message: object, *, timeout: float | None = None) -> Any: ...
    async def ask(self, message: object, *, timeout: float | None = None) -> Any:
        """Sends a message and waits for what its handler returns.

        Raises `ActorFailed` at once if the actor is dead or dies, and `TimeoutError` after `timeout` seconds. A reply
        that comes later is a dead letter.
        """
        cell, kernel = self._cell, self._cell.kernel
        if not kernel.running:
            raise self._unreachable()
        ask, timer = AskEnvelope(cell, message), None
        if kernel.closing or not cell.alive:
            kernel.touch(cell)
            ask.future.cancel()
            ask.discard("the run ended" if cell.alive else "the actor has stopped")
            raise cell.failed_error()
        if kernel.explored:
            kernel.touch(Reads(life(cell)))
        if timeout is None or duration("timeout", timeout) is None:
            if kernel.explored:
                kernel.touch(WaitsFor(ask.sender, cell))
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
        """Stops the actor and all below it, at once. Called by the actor itself, it waits for the handler to end.

        Its mail becomes dead letters.
        """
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


class Envelope(Step):
    """A message from `tell`."""

    __slots__ = ("cause", "held", "message", "recorded", "withdrawn")

    owner: "ActorCell"
    sender: Owner

    is_work = True  # so `settle` waits for it
    withdrawn: bool

    def __init__(self, cell: "ActorCell", message: Any) -> None:
        self.owner = cell
        sender = self.sender = cell.kernel.current
        self.cause = sender.cause
        self.held = self.withdrawn = False
        recorded = self.recorded = snapshot(message)
        # The receiver may change its copy, so the transcript needs another.
        self.message = message if recorded is message else snapshot(recorded)

    def run(self) -> None:
        cell = self.owner
        if self.withdrawn:
            return
        if cell.busy or not cell.alive:
            cell.enqueue(self)
        else:
            cell.handle(self)

    @property
    def is_remote(self) -> bool:
        """Whether it is the user's own, between two actors. The library's protocols count on delivery."""
        return self.sender is not self.owner and not self.owner.is_plumbing(self)

    @property
    def can_be_lost(self) -> bool:
        return self.owner.alive and self.is_remote

    @property
    def can_be_duplicated(self) -> bool:
        return not self.is_copy and self.can_be_lost

    def lose(self, reason: str) -> None:
        self.owner.forget(self)
        self.release()
        dead_letter(self.owner, self.sender, self.recorded, reason, self.cause)

    def duplicate(self, after: float) -> None:
        self.owner.post(CopyEnvelope(self), after)

    def hold(self) -> None:
        if self.is_work and not self.held:
            self.held = True
            self.owner.hold(1)

    def release(self) -> None:
        if self.held:
            self.held = False
            self.owner.hold(-1)

    def answer(self, value: Any) -> None:
        """Nobody waits for what the handler of a `tell` returns."""

    def refuse(self, error: BaseException) -> bool:
        """Passes an error to the asker, if there is one."""
        return False

    def discard(self, reason: str, error: BaseException | None = None) -> None:
        self.release()
        if not self.withdrawn:
            dead_letter(self.owner, self.sender, self.recorded, reason, self.cause)
            self.refuse(error or self.owner.failed_error())

    def drop(self) -> bool:
        self.discard("the run ended")
        return True

    def describe(self) -> str:
        return stored_name(type(self.recorded))


class CopyEnvelope(Envelope):
    """A message that the network has duplicated. An asker takes the first answer that reaches it."""

    __slots__ = ("original",)

    is_copy = True

    def __init__(self, original: Envelope) -> None:
        super().__init__(original.owner, original.recorded)
        self.original, self.sender, self.cause = original, original.sender, original.cause

    def run(self) -> None:
        cell = self.owner
        try:
            if cell.bound is not None and cell.alive:
                cell.make_room(self, cell.bound)
        except MailboxFull:
            self.discard("the mailbox was full")
            self.withdrawn = True
        if self.withdrawn:
            cell.forget(self)
        super().run()

    def answer(self, value: Any) -> None:
        self.original.answer(value)

    def refuse(self, error: BaseException) -> bool:
        return self.original.refuse(error)

    def discard(self, reason: str, error: BaseException | None = None) -> None:
        """The asker is not told, since the original may yet be answered."""
        self.release()
        if not self.withdrawn:
            dead_letter(self.owner, self.sender, self.recorded, reason, self.cause)

    def describe(self) -> str:
        return f"the copy of {super().describe()}"


class Carrier:
    """A message for `ask` that travels by reference. Only its `request` is recorded, and copied on the way."""

    __slots__ = ("request",)

    request: Any


class AskEnvelope(Envelope):
    """A message from `ask`."""

    __slots__ = ("future", "wait")

    def __init__(self, cell: "ActorCell", message: Any) -> None:
        if isinstance(message, Carrier):
            super().__init__(cell, message.request)
            message.request, self.message = self.message, message
        else:
            super().__init__(cell, message)
        self.future: asyncio.Future[Any] = asyncio.Future(loop=cell.kernel.loop)
        self.wait: Wait | None = None

    @property
    def is_remote(self) -> bool:
        """An ask of main's with no timeout is how a test sets its actors up, and looks at them."""
        return super().is_remote and not (self.sender.parent is None and self.wait is not None)

    def expire(self, timeout: float) -> None:
        if not self.future.done():
            error = TimeoutError(f"{self.owner.path} did not answer {self.describe()} in {timeout:g} s.")
            self.future.set_exception(error)

    def answer(self, value: Any) -> None:
        self._send(ReplyEnvelope(self, value, None))

    def refuse(self, error: BaseException) -> bool:
        if not (self.future.done() and isinstance(error, ActorFailed)):
            self._send(ReplyEnvelope(self, None, error))
        elif not self.owner.kernel.closing:
            self.owner.kernel.touch(Reads(self.sender))  # in another order it would still be waiting
        return True

    def _send(self, answer: "ReplyEnvelope") -> None:
        if self.wait is not None:
            self.wait.end()
        self.owner.kernel.send(answer)


class ReplyEnvelope(Step):
    """A reply. It shares its channel with the replier's messages, but does not wait in a mailbox."""

    __slots__ = ("ask", "cause", "error", "shared", "value")

    sender: Owner

    def __init__(self, ask: AskEnvelope, value: Any, error: BaseException | None) -> None:
        self.owner, self.sender, self.cause = ask.sender, ask.owner, ask.owner.cause
        self.ask, self.value, self.error = ask, snapshot(value), error
        self.shared = self.value is value  # if not, the asker gets a copy apart from the transcript's

    def run(self) -> None:
        owner, future = self.owner, self.ask.future
        if future.done():
            self.lose("the asker no longer waits")
        elif self.error is None:
            owner.cause = owner.kernel.record(owner, stored.REPLY, self.cause, (self.sender.path, self.value))
            future.set_result(self.value if self.shared else snapshot(self.value))
        else:
            values = self.sender.path, describe_error(self.error)
            owner.cause = owner.kernel.record(owner, stored.ERROR_REPLY, self.cause, values)
            future.set_exception(self.error)

    @property
    def can_be_lost(self) -> bool:
        """Word that the actor is dead, or its mailbox full, comes from the library."""
        return self.ask.is_remote and not (self.ask.future.done() or isinstance(self.error, ActorFailed | MailboxFull))

    def lose(self, reason: str) -> None:
        if not isinstance(self.error, ActorFailed):  # that death is on record already
            content = self.value if self.error is None else describe_error(self.error)
            dead_letter(self.owner, self.sender, content, reason, self.cause)

    def drop(self) -> bool:
        self.lose("the run ended")
        return True

    def describe(self) -> str:
        return f"the reply to {self.ask.describe()}"


class TimerEnvelope(Envelope):
    """A timer's message. Cancelling withdraws the envelope itself, so it is not handled even if it is queued."""

    __slots__ = ("is_work", "key", "period")

    def __init__(self, cell: "ActorCell", key: Hashable, message: Any, delay: int | None, period: int | None) -> None:
        super().__init__(cell, message)
        self.sender, self.key, self.period = cell, key, period
        self.is_work = period is None and delay is not None

    def cancel(self) -> None:
        self.withdrawn = True
        self.release()
        self.owner.kernel.unschedule(self)

    def discard(self, reason: str, error: BaseException | None = None) -> None:
        """A timer ends with its actor, and leaves no dead letter."""
        self.release()

    def describe(self) -> str:
        return f"the timer's {super().describe()}"


def dead_letter(receiver: Owner, sender: Owner, message: Any, reason: str, cause: int) -> None:
    receiver.kernel.record(receiver, stored.DEAD_LETTER, cause, (sender.path, snapshot(message), snapshot(reason)))
    warn(receiver, "dead letter", sender=sender.path, message=stored_name(type(message)), reason=reason)
