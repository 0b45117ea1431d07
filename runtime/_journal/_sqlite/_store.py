"""The `Store` and the `Claim` of a SQLite file, and the one thread that writes it for this process."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from attrs import evolve

from ..._effects import Key
from ..._errors import RecordingError, RunInUse
from ..._threads import call_from_thread, to_the_end
from ..._transcript import printable
from .._store import EventBatch, History, StoredRun, StoredStatus
from . import _locks
from ._file import Commit, OpenFile, delete_run, explained, open_to_write, reading
from ._forks import closers, no_fork
from ._read import is_final, read_history, read_runs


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
    while _writers:
        _writers.popitem()[1].inherited = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


class Writer:
    """Whatever gathers during a commit shares the next."""

    def __init__(self, path: str) -> None:
        self.path, self._users, self._stopped = path, 0, False
        self.inherited = False
        self._file: OpenFile | None = None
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
        if self._stopped:
            self._close()

    @property
    def file(self) -> OpenFile:
        if self._file is None:
            self._file = open_to_write(self.path)
            closers.add(self._close)
        return self._file

    def _close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            closers.remove(self._close)
            file.close()

    def _work(self) -> None:
        while not self._stopped:
            commands = [self._commands.get()]
            commands += [self._commands.get() for _ in range(self._commands.qsize())]
            with no_fork():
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
            with self.file.transaction():
                commit = Commit(self.file.db)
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


class SqliteStore:
    def __init__(self, path: str) -> None:
        self._path = path

    async def claim(self, run_id: str, main: str) -> "SqliteClaim":
        claim = SqliteClaim(self._path, run_id, printable(main))
        try:
            await claim.take()
        except BaseException:
            await to_the_end(claim.release())
            raise
        return claim

    def runs(self, status: StoredStatus | None = None, run_id: str | None = None) -> list[StoredRun]:
        path, stored = self._path, "running" if status == "interrupted" else status
        with reading(path) as db:
            runs = list(read_runs(db, path, stored, run_id).values()) if db else []
            ownerless = {run.id for run in runs if run.status == "running" and not _locks.is_owned(path, run.id)}
            if db and ownerless:  # it may have just ended, so look again
                db.execute("COMMIT")
                runs = list(read_runs(db, path, stored, run_id).values())
        runs = [
            evolve(it, status="interrupted") if it.status == "running" and it.id in ownerless else it for it in runs
        ]
        return [run for run in runs if status in (None, run.status)]

    def history(self, run_id: str) -> History | None:
        with reading(self._path) as db:
            return read_history(db, self._path, run_id)[1] if db else None

    def delete(self, run_id: str) -> None:
        def delete(writer: Writer) -> None:
            if not _locks.acquire(self._path, run_id):
                raise _in_use(self._path, run_id)
            try:
                with writer.file.transaction():
                    delete_run(writer.file.db, run_id)
            finally:
                _locks.release(self._path, run_id)

        with self.kept_open() as writer:
            _wait_for(writer, delete)

    @contextmanager
    def kept_open(self) -> Iterator[Writer]:
        writer, collected = Writer.share(self._path), False
        try:
            _wait_for(writer, lambda writer: writer.file)
            yield writer
        except GeneratorExit:
            collected = True
            raise
        finally:
            # The collector may run in the writer's own thread. A forked child has no such thread, nor a dying process.
            if collected or writer.inherited or sys.is_finalizing():
                writer.submit(Command(None, Writer.leave, lambda error: None))
            else:
                _wait_for(writer, Writer.leave)


class SqliteClaim:
    def __init__(self, path: str, run_id: str, main: str) -> None:
        self._run_id, self._main = run_id, main
        self._loop, self._writer = asyncio.get_running_loop(), Writer.share(path)
        # These belong to the writer's thread.
        self._history: History | None = None
        self._number: int | None = None
        self._failure: Exception | None = None
        self._locked = False

    def take(self) -> asyncio.Future[None]:
        """Reads the run too, which saves `load` a trip to the thread."""

        def take(writer: Writer) -> None:
            file, path = writer.file, writer.path
            self._locked = _locks.acquire(path, self._run_id)
            with file.shield.reading():
                if self._locked:
                    self._number, self._history = read_history(file.db, path, self._run_id, twins=True)
                    return
                file.db.execute("BEGIN")  # or its owner could retry it between the two reads
                try:
                    if not is_final(file.db, self._run_id):
                        raise _in_use(path, self._run_id)
                    self._number, self._history = read_history(file.db, path, self._run_id, twins=True)
                finally:
                    file.db.rollback()

        return self._call(take)

    async def load(self) -> History | None:
        history, self._history = self._history, None
        return history

    def reopen(self) -> None:
        if not self._locked:
            raise _in_use(self._writer.path, self._run_id)

    def append(self, batch: EventBatch) -> asyncio.Future[None]:
        def stage(commit: Commit) -> None:
            self._number = commit.append(self._number, self._run_id, self._main, batch)

        return self._write(stage)

    def store_result(self, key: Key, data: dict[str, Any]) -> asyncio.Future[None]:
        return self._write(lambda commit: commit.store_result(self._number, key, data))

    def release(self) -> asyncio.Future[None]:
        def leave(writer: Writer) -> None:
            try:
                if self._locked:
                    _locks.release(writer.path, self._run_id)
            finally:
                writer.leave()

        return self._call(leave)

    def _write(self, stage: Callable[[Commit], None]) -> asyncio.Future[None]:
        future = self._loop.create_future()
        if self._writer.inherited:
            future.set_exception(_forked(self._writer.path, self._run_id))
            return future

        def done(error: Exception | None) -> None:
            self._failure = self._failure or (error and _own_copy(error))
            self._tell(future, self._failure)

        self._writer.submit(Command(lambda commit: None if self._failure else stage(commit), None, done))
        return future

    def _call(self, call: Callable[[Writer], object]) -> asyncio.Future[None]:
        future = self._loop.create_future()
        if self._writer.inherited:  # the run is the parent's to give up
            future.set_result(None)
        else:
            self._writer.submit(Command(None, call, partial(self._tell, future)))
        return future

    def _tell(self, future: asyncio.Future[None], error: Exception | None) -> None:
        def settle() -> None:
            if not future.done():
                future.set_exception(error) if error else future.set_result(None)

        self._writer.tell(self._loop, settle)


def _wait_for(writer: Writer, call: Callable[[Writer], object]) -> None:
    errors: SimpleQueue[Exception | None] = SimpleQueue()
    writer.submit(Command(None, call, errors.put))
    if error := errors.get():
        raise error


def _own_copy(error: Exception) -> Exception:
    """One failed commit stops many runs, and each raises it."""
    if type(error) is not RecordingError:
        return error
    copy = RecordingError(*error.args)
    copy.__cause__ = error.__cause__
    return copy


def _forked(path: str, run_id: str) -> RunInUse:
    return RunInUse(
        f"The run {run_id!r} in {path} belongs to the process from which this one was forked. "
        "End the child with os._exit, or start it with multiprocessing."
    )


def _in_use(path: str, run_id: str) -> RunInUse:
    return RunInUse(
        f"The run {run_id!r} in {path} is running now, in this process or another, and has one owner at a time. "
        "Try again once that call has returned."
    )
