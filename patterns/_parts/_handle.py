"""What the handles of the board and the bus have in common.

Arguments are checked in the caller, before they can fail an actor that others depend on.
"""

from contextlib import suppress
from typing import Self

from attrs import frozen

from ...actors import Ref
from ...runtime import CallboardError


@frozen
class Handle:
    """The address of an actor, which may travel in a message. As a context manager, it stops the actor at the end."""

    ref: Ref

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(CallboardError):  # an abandoned run unwinds outside its loop, and has no actors left
            self.ref.stop()


class Subscribers:
    """Subscribers by topic. The topic None stands for all."""

    def __init__(self) -> None:
        self._by_topic: dict[str | None, dict[Ref, None]] = {}

    def add(self, subscriber: Ref, topic: str | None) -> None:
        self._by_topic.setdefault(topic, {})[subscriber] = None

    def remove(self, subscriber: Ref) -> None:
        for subscribers in self._by_topic.values():
            subscribers.pop(subscriber, None)

    def tell(self, topic: str, message: object) -> None:
        for subscriber in self._by_topic.get(None, {}) | self._by_topic.get(topic, {}):
            if subscriber.alive:
                subscriber.tell(message)
            else:
                self.remove(subscriber)


def check_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be text, not {type(value).__name__}.")


def check_subscriber(subscriber: object) -> None:
    if not isinstance(subscriber, Ref):
        raise TypeError(
            f"A subscriber is an actor's Ref, such as self.ref or what spawn() gives, not {type(subscriber).__name__}."
        )
