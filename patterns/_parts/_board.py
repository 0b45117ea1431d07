"""The blackboard: shared values, kept by one actor in an append-only log."""

from collections.abc import Sequence
from typing import Any

from attrs import frozen

from ...actors import Actor, Ask, Ref, on, sender, spawn
from ...runtime import CallboardError
from ...runtime._core import check_count
from .._stored import record_write, stored, stored_as
from ._handle import Handle, Subscribers, check_subscriber, check_text


class WriteRefused(CallboardError):
    """The board turned a write down, and is unchanged."""


@stored
@frozen
class Entry:
    """One write. `changed` is False if the key had this value already. If `appended`, `value` is one item of a list."""

    seq: int
    key: str
    value: Any
    author: str
    changed: bool = True
    appended: bool = False


def detect_stall(history: Sequence[Entry], window: int = 3) -> bool:
    """Whether the last `window` writes all rewrote a value unchanged.

    A key's first write and an append count as changes. Values are compared exactly. It takes any list of entries, such
    as `await board.history()` for the whole board or for one key.
    """
    check_count("window", window)
    if isinstance(history, Blackboard):
        raise TypeError("detect_stall takes a board's writes: detect_stall(await board.history()).")
    return len(history) >= window and not any(entry.changed for entry in history[-window:])


def same(one: object, other: object) -> bool:
    return one is other or (type(one) is type(other) and one == other)  # 1 is not True


@stored
@frozen(init=False)
class Blackboard(Handle):
    """Starts a board as a child of the caller. Each method is one message to it, and so is atomic.

    It holds values under text keys, as an append-only log. Every write is an `Entry`, whose `seq` rises by one, and is
    recorded as a `board` event. Values are copied on the way in and out, and a write takes the same time however long
    the log is. A write that is turned down raises `WriteRefused`, and changes nothing.

    The board can travel in a message. A `with` block stops it at the end; otherwise it stops with the actor that made
    it.

    A board that a pattern makes in `run` belongs to that call. `context.shared("notes", Blackboard)` gives one board to
    all the patterns at work on one task.
    """

    def __init__(self, name: str = "board") -> None:
        self.__attrs_init__(spawn(Board, name=name))

    async def write(self, key: str, value: Any, author: str, *, version: int | None = None) -> Entry:
        """With a `version` from `read_versioned`, raises `WriteRefused` if the key has been written since."""
        if version is not None:
            check_count("version", version, 0)
        return await self._change(Write(key, value, author, version))

    async def append(self, key: str, item: Any, author: str) -> Entry:
        """Adds an item to the list under `key`, or starts that list."""
        return await self._change(Append(key, item, author))

    async def read(self, key: str, default: Any = None) -> Any:
        value, version = await self.read_versioned(key)
        return value if version else default

    async def read_versioned(self, key: str) -> tuple[Any, int]:
        """The value and the sequence number of its last write, or (None, 0)."""
        check_text("A key", key)
        return await self.ref.ask(Read(key))

    async def snapshot(self) -> dict[str, Any]:
        """Every key's present value."""
        return await self.ref.ask(ReadAll())

    async def history(self, key: str | None = None, *, since: int = 0) -> list[Entry]:
        """The writes after the sequence number `since`, to one key or to all."""
        if key is not None:
            check_text("A key", key)
        check_count("since", since, 0)
        return await self.ref.ask(ReadLog(key, since))

    async def subscribe(self, subscriber: Ref, key: str | None = None) -> None:
        """Has each later `Entry`, of one key or of all, sent to an actor."""
        check_subscriber(subscriber)
        if key is not None:
            check_text("A key", key)
        await self.ref.ask(Subscribe(subscriber, key))

    async def unsubscribe(self, subscriber: Ref) -> None:
        check_subscriber(subscriber)
        await self.ref.ask(Unsubscribe(subscriber))

    async def claim(self, key: str, author: str) -> bool:
        """Whether `author` now holds the key. The first claim to reach the board wins.

        It lasts until it is released or completed, or the actor that made it ends. While it
        lasts, nobody else can write the key.

        An actor that fails and is restarted keeps its claims.
        """
        _check(key, author)
        return await self.ref.ask(ClaimKey(key, author))

    async def release(self, key: str, author: str) -> bool:
        """Frees the key for another claim. False if `author` did not hold it."""
        _check(key, author)
        return await self.ref.ask(Release(key, author))

    async def complete(self, key: str, value: Any, author: str) -> Entry:
        """Writes the last value of a key that `author` holds. It can never be claimed or written again."""
        return await self._change(Complete(key, value, author))

    async def _change(self, message: "Write | Append | Complete") -> Entry:
        check_text("A key", message.key)
        check_text("An author", message.author)
        return await self.ref.ask(message)


def _check(key: object, author: object) -> None:
    check_text("A key", key)
    check_text("An author", author)


@stored
@frozen
class Write(Ask[Entry]):
    key: str
    value: Any
    author: str
    version: int | None


@stored
@frozen
class Append(Ask[Entry]):
    key: str
    item: Any
    author: str


@stored
@frozen
class Complete(Ask[Entry]):
    key: str
    value: Any
    author: str


@stored
@frozen
class Read(Ask[tuple[Any, int]]):
    key: str


@stored
@frozen
class ReadAll(Ask[dict[str, Any]]):
    pass


@stored
@frozen
class ReadLog(Ask[list[Entry]]):
    key: str | None
    since: int


@stored
@frozen
class Subscribe(Ask[None]):
    subscriber: Ref
    key: str | None


@stored
@frozen
class Unsubscribe(Ask[None]):
    subscriber: Ref


@stored_as("Claim")
@frozen
class ClaimKey(Ask[bool]):
    key: str
    author: str


@stored
@frozen
class Release(Ask[bool]):
    key: str
    author: str


@stored
class Board(Actor):
    def __init__(self) -> None:
        self.log: list[Entry] = []
        self.writes: dict[str, list[Entry]] = {}
        self.values: dict[str, Any] = {}
        self.claims: dict[str, tuple[str, Ref | None]] = {}
        self.completed: set[str] = set()
        self.subscribers = Subscribers()

    @on(raises=WriteRefused)
    def write(self, message: Write) -> Entry:
        key = message.key
        self._check_free(key, message.author)
        if message.version not in (None, version := self._version(key)):
            raise WriteRefused(
                f"{key!r} is at version {version}, and {message.author} read version {message.version}. "
                "Read it again, or use append()."
            )
        return self._set(key, message.value, message.author)

    @on(raises=WriteRefused)
    def append(self, message: Append) -> Entry:
        key = message.key
        self._check_free(key, message.author)
        items = self.values.setdefault(key, [])
        if not isinstance(items, (list, tuple)):
            raise WriteRefused(f"Cannot append to {key!r}: it holds a {type(items).__name__}, not a list.")
        if key in self.writes and not self.writes[key][-1].appended:
            items = self.values[key] = list(items)  # the log holds the original
        items.append(message.item)
        return self._log(Entry(len(self.log) + 1, key, message.item, message.author, appended=True))

    @on(raises=WriteRefused)
    def complete(self, message: Complete) -> Entry:
        key = message.key
        self._check_free(key, message.author)
        if self.claims.pop(key, None) is None:
            raise WriteRefused(f"{message.author} does not hold {key!r}. Claim it first.")
        self.completed.add(key)
        return self._set(key, message.value, message.author)

    @on
    def read(self, message: Read) -> tuple[Any, int]:
        return self.values.get(message.key), self._version(message.key)

    @on
    def read_all(self, message: ReadAll) -> dict[str, Any]:
        return self.values

    @on
    def read_log(self, message: ReadLog) -> list[Entry]:
        if message.key is None:
            return self.log[message.since :]
        return [entry for entry in self.writes.get(message.key, ()) if entry.seq > message.since]

    @on
    def subscribe(self, message: Subscribe) -> None:
        self.subscribers.add(message.subscriber, message.key)

    @on
    def unsubscribe(self, message: Unsubscribe) -> None:
        self.subscribers.remove(message.subscriber)

    @on
    def claim(self, message: ClaimKey) -> bool:
        if message.key in self.completed or self._holder(message.key) not in (None, message.author):
            return False
        self.claims[message.key] = message.author, sender()
        return True

    @on
    def release(self, message: Release) -> bool:
        if held := self._holder(message.key) == message.author:
            del self.claims[message.key]
        return held

    def _holder(self, key: str) -> str | None:
        # Checked on use: if the holder were watched, a claim could arrive before its `Stopped` message.
        author, actor = self.claims.get(key, (None, None))
        if actor is not None and not actor.alive:
            del self.claims[key]
            return None
        return author

    def _check_free(self, key: str, author: str) -> None:
        if key in self.completed:
            raise WriteRefused(f"{key!r} was completed by {self.writes[key][-1].author}, and cannot change.")
        if (holder := self._holder(key)) not in (None, author):
            raise WriteRefused(f"{key!r} is claimed by {holder}, so {author} cannot write it.")

    def _version(self, key: str) -> int:
        return self.writes[key][-1].seq if key in self.writes else 0

    def _set(self, key: str, value: Any, author: str) -> Entry:
        changed = key not in self.values or not same(self.values[key], value)
        self.values[key] = value
        return self._log(Entry(len(self.log) + 1, key, value, author, changed))

    def _log(self, entry: Entry) -> Entry:
        self.log.append(entry)
        self.writes.setdefault(entry.key, []).append(entry)
        record_write(entry)
        self.subscribers.tell(entry.key, entry)
        return entry
