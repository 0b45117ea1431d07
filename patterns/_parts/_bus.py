"""The message bus: a log of who said what to whom, kept by one actor."""

from typing import Any

from attrs import frozen

from ...actors import Actor, Ask, Ref, on, spawn
from ...runtime._core import check_count
from .._stored import stored
from ._handle import Handle, Subscribers, check_subscriber, check_text


@stored
@frozen
class Post:
    """One message on a bus. `model_calls` is how many it took to write it."""

    seq: int
    sender: str
    recipient: str
    kind: str
    content: Any
    model_calls: int = 0


@stored
@frozen(init=False)
class MessageBus(Handle):
    """Starts a bus as a child of the caller. Posts are numbered as they reach it, and no clock is read.

    It is a log of who said what to whom. Each method is one message to it, and so is atomic. The bus can travel in a
    message. A `with` block stops it at the end; otherwise it stops with the actor that made it.
    """

    def __init__(self, name: str = "bus") -> None:
        self.__attrs_init__(spawn(Bus, name=name))

    async def post(self, sender: str, recipient: str, kind: str, content: Any, *, model_calls: int = 0) -> Post:
        """Adds a post. For `model_calls`, pass `outcome.usage.model_calls` of the work that it reports."""
        for name, text in (("A sender", sender), ("A recipient", recipient), ("A kind", kind)):
            check_text(name, text)
        check_count("model_calls", model_calls, 0)
        return await self.ref.ask(Send(sender, recipient, kind, content, model_calls))

    async def history(
        self, *, kind: str | None = None, sender: str | None = None, recipient: str | None = None
    ) -> list[Post]:
        """A copy of the posts that match all that is given."""
        return await self.ref.ask(ReadPosts(kind, sender, recipient))

    async def model_calls(self) -> int:
        """The total over all posts."""
        return await self.ref.ask(CountCalls())

    async def subscribe(self, subscriber: Ref, recipient: str | None = None) -> None:
        """Has each later `Post`, for one recipient or for all, sent to an actor."""
        check_subscriber(subscriber)
        if recipient is not None:
            check_text("A recipient", recipient)
        await self.ref.ask(Listen(subscriber, recipient))

    async def unsubscribe(self, subscriber: Ref) -> None:
        check_subscriber(subscriber)
        await self.ref.ask(StopListening(subscriber))


@stored
@frozen
class Send(Ask[Post]):
    sender: str
    recipient: str
    kind: str
    content: Any
    model_calls: int


@stored
@frozen
class ReadPosts(Ask[list[Post]]):
    kind: str | None
    sender: str | None
    recipient: str | None


@stored
@frozen
class CountCalls(Ask[int]):
    pass


@stored
@frozen
class Listen(Ask[None]):
    subscriber: Ref
    recipient: str | None


@stored
@frozen
class StopListening(Ask[None]):
    subscriber: Ref


@stored
class Bus(Actor):
    def __init__(self) -> None:
        self.posts: list[Post] = []
        self.subscribers = Subscribers()
        self.model_calls = 0

    @on
    def send(self, message: Send) -> Post:
        seq = len(self.posts) + 1
        post = Post(seq, message.sender, message.recipient, message.kind, message.content, message.model_calls)
        self.posts.append(post)
        self.model_calls += post.model_calls
        self.subscribers.tell(post.recipient, post)
        return post

    @on
    def read(self, message: ReadPosts) -> list[Post]:
        return [
            post
            for post in self.posts
            if message.kind in (None, post.kind)
            and message.sender in (None, post.sender)
            and message.recipient in (None, post.recipient)
        ]

    @on
    def count(self, message: CountCalls) -> int:
        return self.model_calls

    @on
    def listen(self, message: Listen) -> None:
        self.subscribers.add(message.subscriber, message.recipient)

    @on
    def stop_listening(self, message: StopListening) -> None:
        self.subscribers.remove(message.subscriber)
