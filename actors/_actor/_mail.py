"""Messages and replies on their way: the steps that the kernel takes for actors."""

import asyncio
from typing import TYPE_CHECKING, Any

from ...runtime._core import Owner, Step, Wait, describe_error, snapshot, stored_name, warn
from ._options import ActorFailed

if TYPE_CHECKING:
    from ._cell import Cell

_MESSAGE = ("message", "sender", "message")


class Letter(Step):
    """A message from `tell`."""

    __slots__ = ("cause", "held", "message", "recorded")

    owner: "Cell"
    sender: Owner

    holds = True  # whether `settle` waits for it
    void = False  # whether it has been withdrawn

    def __init__(self, cell: "Cell", message: Any) -> None:
        self.owner = cell
        sender = self.sender = cell.kernel.loop.owner
        self.cause = sender.cause
        self.held = False
        recorded = self.recorded = snapshot(message)
        # The receiver may change its copy, so the transcript needs another.
        self.message = message if recorded is message else snapshot(recorded)

    def run(self) -> None:
        cell = self.owner
        if cell.busy or not cell.alive:
            cell.put_aside(self)
        else:
            cell.handle(self)

    def record(self) -> None:
        cell, kernel = self.owner, self.owner.kernel
        kernel.entries.extend((kernel.clock.now, cell.path, _MESSAGE, self.cause, self.sender.path, self.recorded))
        cell.cause = kernel.seq = kernel.seq + 1

    def hold(self) -> None:
        if self.holds and not self.held:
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

    def bury(self, reason: str, error: BaseException | None = None) -> None:
        self.release()
        if not self.void:
            dead_letter(self.owner, self.sender, self.recorded, reason, self.cause)
            self.refuse(error or self.owner.obituary())

    def drop(self) -> bool:
        self.bury("the run ended")
        return True

    def describe(self) -> str:
        return stored_name(type(self.recorded))


class VoidableLetter(Letter):
    """A letter that can be withdrawn while it waits."""

    __slots__ = ("void",)

    def __init__(self, cell: "Cell", message: Any) -> None:
        super().__init__(cell, message)
        self.void = False

    def run(self) -> None:
        if not self.void:
            super().run()


class Query(VoidableLetter):
    """A message from `ask`."""

    __slots__ = ("future", "wait")

    def __init__(self, cell: "Cell", message: Any) -> None:
        super().__init__(cell, message)
        self.future: asyncio.Future[Any] = asyncio.Future(loop=cell.kernel.loop)
        self.wait: Wait | None = None

    def answer(self, value: Any) -> None:
        self._send(Answer(self, value, None))

    def refuse(self, error: BaseException) -> bool:
        if not (self.future.done() and isinstance(error, ActorFailed)):
            self._send(Answer(self, None, error))
        return True

    def _send(self, answer: "Answer") -> None:
        if self.wait is not None:
            self.wait.end()
        self.owner.kernel.pending.append(answer)


class Answer(Step):
    """A reply. It shares its channel with the replier's messages, but does not wait in a mailbox."""

    __slots__ = ("cause", "error", "query", "shared", "value")

    sender: Owner

    def __init__(self, query: Query, value: Any, error: BaseException | None) -> None:
        self.owner, self.sender, self.cause = query.sender, query.owner, query.owner.cause
        self.query, self.value, self.error = query, snapshot(value), error
        self.shared = self.value is value  # if not, the asker gets a copy apart from the transcript's

    def run(self) -> None:
        owner, future, kernel = self.owner, self.query.future, self.owner.kernel
        if future.done():
            self._bury("the asker no longer waits")
            return
        fields, value = (_REPLY, self.value) if self.error is None else (_REFUSAL, describe_error(self.error))
        kernel.entries.extend((kernel.clock.now, owner.path, fields, self.cause, self.sender.path, value))
        owner.cause = kernel.seq = kernel.seq + 1
        if self.error is None:
            future.set_result(self.value if self.shared else snapshot(self.value))
        else:
            future.set_exception(self.error)

    def _bury(self, reason: str) -> None:
        if not isinstance(self.error, ActorFailed):  # that death is on record already
            content = self.value if self.error is None else describe_error(self.error)
            dead_letter(self.owner, self.sender, content, reason, self.cause)

    def drop(self) -> bool:
        self._bury("the run ended")
        return True

    def describe(self) -> str:
        return f"the reply to {self.query.describe()}"


_REPLY = ("reply", "sender", "value")
_REFUSAL = ("reply", "sender", "error")


def dead_letter(receiver: Owner, sender: Owner, message: Any, reason: str, cause: int) -> None:
    own_cause, receiver.cause = receiver.cause, cause
    receiver.kernel.record(receiver, "dead_letter", sender=sender.path, message=message, reason=reason)
    receiver.cause = own_cause
    warn(receiver, "dead letter", sender=sender.path, message=type(message).__name__, reason=reason)
