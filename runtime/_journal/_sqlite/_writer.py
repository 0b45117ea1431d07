"""The one thread that writes a journal for this process. Whatever gathers during a commit shares the next."""

import asyncio
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._threads import call_from_thread
from ._file import explained, open_to_write, transaction
from ._rows import Commit

if TYPE_CHECKING:
    from sqlite3 import Connection


class Command(NamedTuple):
    """`stage` adds to the next commit. `call` runs after that commit. `done` hears, in the writer's thread."""

    stage: Callable[[Commit], None] | None
    call: "Callable[[Writer], Any] | None"
    done: Callable[[Exception | None], object]


_writers: dict[str, "Writer"] = {}
_guard = threading.Lock()


def _forget() -> None:
    """A forked child has none of its parent's threads."""
    global _guard
    _guard = threading.Lock()
    _writers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


class Writer:
    def __init__(self, path: str) -> None:
        self.path, self._users, self._stopped = path, 0, False
        self._db: Connection | None = None
        self._commands: SimpleQueue[Command] = SimpleQueue()
        self._news: dict[asyncio.AbstractEventLoop, list[Callable[[], object]]] = {}
        self.submit = self._commands.put
        threading.Thread(target=self._work, name="callboard-journal", daemon=True).start()

    @staticmethod
    def share(path: str) -> "Writer":
        """The file's writer. The last command of whoever shares it must call `leave`."""
        with _guard:
            writer = _writers[path] = _writers.get(path) or Writer(path)
            writer._users += 1
            return writer

    def leave(self) -> None:
        """The last to leave closes the file, which is then whole without SQLite's log beside it."""
        with _guard:
            self._users -= 1
            self._stopped = not self._users
            if self._stopped:
                del _writers[self.path]
        if self._stopped and self._db is not None:
            self._db.close()

    @property
    def db(self) -> "Connection":
        self._db = self._db or open_to_write(self.path)
        return self._db

    def _work(self) -> None:
        while not self._stopped:
            commands = [self._commands.get()]
            commands += [self._commands.get() for _ in range(self._commands.qsize())]
            if writes := [command for command in commands if command.stage]:
                self._commit(writes)
                self._send_news()
            for command in commands:
                if command.call is not None:
                    command.done(self._attempt(command.call))
            self._send_news()

    def tell(self, loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
        """For a command's `done`. A loop is woken once for all that a commit has to tell it."""
        self._news.setdefault(loop, []).append(callback)

    def _send_news(self) -> None:
        while self._news:
            loop, callbacks = self._news.popitem()
            call_from_thread(loop, _call_each, callbacks)

    def _commit(self, commands: list[Command]) -> None:
        def write(_: Writer) -> None:
            with transaction(self.db):
                commit = Commit(self.db)
                for command in commands:
                    assert command.stage is not None
                    command.stage(commit)
                commit.write()

        error = self._attempt(write)
        for command in commands:
            command.done(error)

    def _attempt(self, call: Callable[["Writer"], Any]) -> Exception | None:
        try:
            with explained(self.path, "write"):
                call(self)
        except Exception as error:
            return error
        return None


def _call_each(callbacks: list[Callable[[], object]]) -> None:
    for callback in callbacks:
        callback()
