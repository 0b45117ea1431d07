"""Publishing to whoever has subscribed."""

from attrs import frozen

from ...runtime._core import current_kernel
from .. import _stored as stored
from ._ref import Ref, dead_letter


class _Subscriptions(dict["Topic", dict[Ref, None]]): ...


@stored.topic
@frozen
class Topic:
    """A name to publish under. Its subscribers belong to the run, so a topic can be a module's constant."""

    name: str

    def _subscribers(self) -> dict[Ref, None]:
        kernel = current_kernel("A Topic")
        kernel.touch(self)
        return kernel.local(_Subscriptions).setdefault(self, {})

    def subscribe(self, actor: Ref) -> None:
        if not isinstance(actor, Ref):
            raise TypeError(f"A subscriber is a Ref, which spawn gives and an actor has as self.ref, not {actor!r}.")
        self._subscribers()[actor] = None

    def unsubscribe(self, actor: Ref) -> None:
        self._subscribers().pop(actor, None)

    def publish(self, message: object) -> None:
        """Tells each living subscriber, in the order in which they subscribed. With none, it is a dead letter."""
        subscribers = self._subscribers()
        for actor in list(subscribers):
            if actor.alive:
                actor.tell(message)
            else:
                del subscribers[actor]
        if not subscribers:
            publisher = current_kernel("A Topic").current
            dead_letter(publisher, publisher, message, f"the topic {self.name} has no subscriber", publisher.cause)
