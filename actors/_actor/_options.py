"""What a spawner can choose for an actor, and the errors that follow from it."""

from typing import Literal

from attrs import frozen

from ...runtime import CallboardError
from ...runtime._core import check_count, check_seconds
from .. import _stored as stored


class ActorFailed(CallboardError):
    """The actor that was asked is dead, or died before it answered."""


class Unhandled(CallboardError):
    """An actor got a message for which it has no handler."""


class MailboxFull(CallboardError):
    """A bounded mailbox had no room for a message."""


@stored.restart
@frozen
class Restart:
    """Restart a failed actor, at most `max_restarts` times in any `within` seconds, and then escalate.

    It waits `backoff` seconds first, doubled for each earlier restart in that window.

    At a restart the `Ref` and the mailbox stay, children and timers stop, and `__init__` runs again. The message on
    which the actor failed is not retried.
    """

    max_restarts: int = 3
    within: float = 60.0
    backoff: float = 0.0

    def __attrs_post_init__(self) -> None:
        check_count("max_restarts", self.max_restarts, 0)
        check_seconds("within", self.within)
        check_seconds("backoff", self.backoff)


@stored.mailbox
@frozen
class Mailbox:
    """A mailbox that holds `capacity` messages. One more is refused at the send, or one becomes a dead letter.

    With "refuse" the sender gets `MailboxFull`. "drop_newest" and "drop_oldest" say which message becomes the dead
    letter. A delayed message takes its place from when it is sent.
    """

    capacity: int
    overflow: Literal["refuse", "drop_newest", "drop_oldest"] = "refuse"

    def __attrs_post_init__(self) -> None:
        check_count("capacity", self.capacity)
        if self.overflow not in ("refuse", "drop_newest", "drop_oldest"):
            raise ValueError(f"overflow must be 'refuse', 'drop_newest' or 'drop_oldest', not {self.overflow!r}.")


OnFailure = Literal["escalate", "stop", "restart"] | Restart
