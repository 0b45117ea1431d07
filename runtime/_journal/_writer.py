"""The one thread, and the one connection, with which a process writes a journal and watches it."""

import asyncio
import os
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from attrs import define

from .._errors import RecordingError
from .._threads import call_from_thread, to_the_end
from ._database import Change, Database, Link, Readable, Rows, Sql, unavailable
from ._rows import whole_run

T = TypeVar("T")

POLL = 0.03  # seconds between two looks at what other processes have written
PATIENCE = 60.0  # seconds for which a single call waits for a database that is away
BRIEFLY = 2.0  # and for which clean-up does


class Staging(NamedTuple):
    """`stage` adds to the next commit, in which each claim has one change. `done` hears, in the writer's thread."""

    stage: Callable[[dict[object, Change]], None]
    done: Callable[[dict[object, Change], Exception | None], object]


@define(eq=False)
class Errand:
    """It runs after the writes that gathered with it."""

    function: Callable[[Link], Any]
    future: Future[Any]
    wanted: bool = True


@define(eq=False)
class Watch:
    """`on_change` is called in `loop` when an expression on a run's row has another value. A NULL costs nothing."""

    number: int
    expression: str
    value: str | None
    loop: asyncio.AbstractEventLoop
    on_change: Callable[[], object]
    is_eager: bool = True  # if not, it is never polled faster than usual


class Pace:
    """How long to wait between polls: less just after something has happened, and more if they are slow."""

    took = _stirred = 0.0

    def quicken(self) -> None:
        self._stirred = time.monotonic()

    def pause(self) -> float:
        return max(min((time.monotonic() - self._stirred) / 5, POLL), min(4 * self.took, 10 * POLL), 0.001)


_writers: dict[str, "Writer"] = {}
_guard = threading.Lock()


def _forget() -> None:
    """A forked child has none of its parent's threads."""
    global _guard
    _guard = threading.Lock()
    while _writers:
        _writers.popitem()[1].inherited = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


class Writer:
    """Whatever gathers during a commit shares the next."""

    def __init__(self, database: Database) -> None:
        self.database, self._users, self._stopped = database, 0, False
        self.inherited = False
        self.watches: set[Watch] = set()
        self.workers: set[Callable[[], object]] = set()  # each is called when this process may have made work for it
        self.claimed: set[str] = set()  # by `live` calls, which share one lease
        self._connection = database.connect()
        self._next_poll, self._pace = 0.0, Pace()
        self._next_full_poll = 0.0
        self._commands: SimpleQueue[Staging | Errand] = SimpleQueue()
        self._news: dict[asyncio.AbstractEventLoop, list[Callable[[], object]]] = {}
        self.submit = self._commands.put
        threading.Thread(target=self._work, name="callboard-journal", daemon=True).start()

    @staticmethod
    def share(database: Database) -> "Writer":
        """Whoever shares it must `leave`."""
        with _guard:
            writer = _writers[database.address] = _writers.get(database.address) or Writer(database)
            writer._users += 1
            return writer

    @staticmethod
    def share_if_open(database: Database) -> "Writer | None":
        with _guard:
            if writer := _writers.get(database.address):
                writer._users += 1
            return writer

    def leave(self) -> Errand:
        """The last to leave closes a file, which is then whole without SQLite's log beside it."""

        def leave(_: Link) -> None:
            with _guard:
                self._users -= 1
            if not self.database.linger:
                self._stop_if_unused()

        return self.call(leave)

    def _stop_if_unused(self) -> None:
        with _guard:
            if not self._users:
                self._stopped = True
                del _writers[self.database.address]
        if self._stopped:
            self._connection.close()

    # For its users.

    def call(self, function: Callable[[Link], Any]) -> Errand:
        self.submit(call := Errand(function, Future()))
        return call

    async def ask(self, function: Callable[[Link], T], patience: float | None = None) -> T:
        """If the caller gives up, a call that is waiting for the database is not made."""
        call = self.call(function)
        try:
            return await self.outcome(call, patience)  # type: ignore[no-any-return]
        finally:
            call.wanted = False

    async def run(self, query: Sql, patience: float | None = None) -> list[Rows]:
        return await self.ask(lambda connection: connection.run(query), patience)

    async def outcome(self, call: Errand, patience: float | None) -> Any:
        loop = asyncio.get_running_loop()
        woken = asyncio.Event()
        call.future.add_done_callback(lambda _: call_from_thread(loop, woken.set))
        while not call.future.done():
            timer = None if patience is None else loop.call_later(patience, woken.set)
            try:
                await woken.wait()
            finally:
                if timer is not None:
                    timer.cancel()
            woken.clear()
            self._check_there(call, patience)
        return call.future.result()

    def ask_blocking(self, function: Callable[[Link], T]) -> T:
        call = self.call(function)
        try:
            while not wait([call.future], PATIENCE).done:
                self._check_there(call, PATIENCE)
            return call.future.result()  # type: ignore[no-any-return]
        finally:
            call.wanted = False

    def run_blocking(self, query: Sql) -> list[Rows]:
        return self.ask_blocking(lambda connection: connection.run(query))

    def _check_there(self, call: Errand, patience: float | None) -> None:
        if (away := self._connection.away) and not call.future.done():
            raise gave_up(self.database.name, away, patience or 0)

    def nudge(self) -> None:
        """This process has written what others answer, or what its own workers and followers wait for."""
        self._pace.quicken()
        if self._has_eager_watch() and (soon := time.monotonic() + self._pace.pause()) < self._next_poll:
            self._next_poll = soon
            self.call(lambda _: None)
        for wake in list(self.workers):
            wake()

    def watch(self, watch: Watch) -> None:
        self.watches.add(watch)
        soon = time.monotonic() + (self._pace.pause() if watch.is_eager else POLL)
        if len(self.watches) == 1 or soon < self._next_poll:  # the thread may be asleep until later
            self._next_poll = soon
            self.call(lambda _: None)

    def _has_eager_watch(self) -> bool:
        return any(watch.is_eager for watch in list(self.watches))

    def tell(self, loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
        """For a write's `done`. A loop is woken once for all that a commit has to tell it."""
        self._news.setdefault(loop, []).append(callback)

    # Its thread.

    def _work(self) -> None:
        while not self._stopped:
            pause = max(0, self._next_poll - time.monotonic()) if self.watches else None
            try:
                commands = [self._commands.get(timeout=pause if self._users else self.database.linger or None)]
            except Empty:
                commands = []
                self._stop_if_unused()
            commands += [self._commands.get() for _ in range(self._commands.qsize())]
            if writes := [it for it in commands if isinstance(it, Staging)]:
                self._commit(writes)
            for call in (it for it in commands if isinstance(it, Errand)):
                self._make(call)
            if self.watches and time.monotonic() >= self._next_poll:
                self._poll()

    def _commit(self, writes: list[Staging]) -> None:
        changes, failure = dict[object, Change](), None
        self._connection.is_wanted = lambda: True
        try:
            for write in writes:
                write.stage(changes)
            if changes:
                self._connection.commit(list(changes.values()))
        except Exception as error:
            failure = error
        for write in writes:
            write.done(changes, failure)
        self._send_news()

    def _make(self, call: Errand) -> None:
        self._connection.is_wanted = lambda: call.wanted
        try:
            call.future.set_result(call.function(self._connection))
        except Exception as error:
            call.future.set_exception(error)

    def _poll(self) -> None:
        began, watches = time.monotonic(), list(self.watches)
        if began < self._next_full_poll:
            watches = [watch for watch in watches if watch.is_eager]
        else:
            self._next_full_poll = began + POLL
        expressions = sorted({watch.expression for watch in watches})
        statements = [
            f"SELECT group_concat(number || ' ' || {expression}, ',') FROM runs WHERE number IN :numbers{index}"
            for index, expression in enumerate(expressions)
        ]
        values = {
            f"numbers{index}": [it.number for it in watches if it.expression == expression]
            for index, expression in enumerate(expressions)
        }
        self._connection.is_wanted = self._commands.empty
        with suppress(RecordingError):  # whoever next needs the database reports it
            rows = self._connection.run(Sql(statements, values)) if watches else []
            found = {
                (expression, int(number)): value
                for expression, [(text,)] in zip(expressions, rows, strict=True)
                for number, value in (part.split(" ", 1) for part in (text or "").split(",") if part)
            }
            for watch in watches:
                if (value := found.get((watch.expression, watch.number))) != watch.value:
                    watch.value = value
                    self.tell(watch.loop, watch.on_change)
        self._send_news()
        self._pace.took = time.monotonic() - began
        self._next_poll = time.monotonic() + max(self._pace.pause(), 0 if self._has_eager_watch() else POLL)

    def _send_news(self) -> None:
        while self._news:
            loop, callbacks = self._news.popitem()
            call_from_thread(loop, _call_each, callbacks)


def _call_each(callbacks: list[Callable[[], object]]) -> None:
    for callback in callbacks:
        callback()


def gave_up(name: str, why: str, seconds: float) -> Exception:
    return unavailable(
        f"The journal {name} has been away for {seconds:g} s: {why} Check its address and its server. "
        "A write may have reached it all the same, so try again with the same run_id or key.",
        away=True,
    )


@asynccontextmanager
async def shared(database: Database) -> AsyncIterator[Writer]:
    writer = Writer.share(database)
    try:
        yield writer
    finally:
        left = writer.leave()
        if not (database.linger or writer.inherited):
            await to_the_end(writer.outcome(left, None))


class _ThroughWriter(NamedTuple):
    writer: Writer

    def run(self, query: Sql) -> list[Rows]:
        return self.writer.run_blocking(query)

    def read_run(self, run_id: str) -> list[Rows]:
        return self.run(whole_run(run_id))


@contextmanager
def reading_of(database: Database) -> Iterator[Readable | None]:
    """A file is cheap to open. A server's connection is not, so the one that the process has is used."""
    if database.has_locks or (writer := Writer.share_if_open(database)) is None:
        with database.reading() as reading:
            yield reading
        return
    try:
        yield _ThroughWriter(writer)
    finally:
        writer.leave()


@contextmanager
def opened(database: Database) -> Iterator[Writer]:
    writer, collected = Writer.share(database), False
    try:
        writer.ask_blocking(lambda connection: connection.open())
        yield writer
    except GeneratorExit:
        collected = True
        raise
    finally:
        left = writer.leave()
        # The collector may run in the writer's own thread. A forked child has no such thread, nor a dying process.
        if not (database.linger or collected or writer.inherited or sys.is_finalizing()):
            left.future.result()
