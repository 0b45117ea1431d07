"""The one thread that writes a journal for this process. Whatever gathers during a commit shares the next."""

import asyncio
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from .._effects._body import call_from_thread
from .._errors import RecordingError
from ._file import explained, open_to_write, transaction
from ._rows import Batch

if TYPE_CHECKING:
    from sqlite3 import Connection

Done = Callable[[Any, Exception | None], object]


class Job(NamedTuple):
    """`stage` adds to the next commit. `call` runs after that commit. `done` hears, in the writer's thread."""

    stage: Callable[[Batch], None] | None
    call: "Callable[[Writer], Any] | None"
    done: Done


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
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._news: dict[asyncio.AbstractEventLoop, list[Callable[[], object]]] = {}
        self.submit = self._jobs.put
        threading.Thread(target=self._work, name="callboard-journal", daemon=True).start()

    @staticmethod
    def share(path: str) -> "Writer":
        """The file's writer. The last job of whoever shares it must call `leave`."""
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
            jobs = [self._jobs.get()]
            jobs += [self._jobs.get() for _ in range(self._jobs.qsize())]
            if writes := [job for job in jobs if job.stage]:
                self._commit(writes)
                self._send_news()
            for job in jobs:
                if job.call is not None:
                    job.done(*self._attempt(job.call))
            self._send_news()

    def tell(self, loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
        """For a job's `done`. A loop is woken once for all that a commit has to tell it."""
        self._news.setdefault(loop, []).append(callback)

    def _send_news(self) -> None:
        while self._news:
            loop, callbacks = self._news.popitem()
            call_from_thread(loop, _call_each, callbacks)

    def _commit(self, jobs: list[Job]) -> None:
        def write(_: Writer) -> None:
            with transaction(self.db):
                batch = Batch(self.db)
                for job in jobs:
                    assert job.stage is not None
                    job.stage(batch)
                batch.write()

        outcome = self._attempt(write)
        for job in jobs:
            job.done(*outcome)

    def _attempt(self, call: Callable[["Writer"], Any]) -> tuple[Any, Exception | None]:
        try:
            with explained(self.path, "write"):
                return call(self), None
        except Exception as error:
            return None, error


def _call_each(callbacks: list[Callable[[], object]]) -> None:
    for callback in callbacks:
        callback()


def own_copy(error: Exception) -> Exception:
    """One failed commit stops many runs, and each raises it."""
    if type(error) is not RecordingError:
        return error
    copy = RecordingError(*error.args)
    copy.__cause__ = error.__cause__
    return copy
