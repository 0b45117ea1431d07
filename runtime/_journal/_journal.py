"""A journal, as seen from outside its runs."""

import datetime as dt
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, Self, get_args

from attrs import evolve

from .._errors import RecordingError
from .._transcript._transcript import Transcript
from . import _locks
from ._claim import in_use
from ._file import reading, transaction
from ._rows import History, StoredRun, StoredStatus, read_history, read_runs, utc
from ._writer import Job, Writer


class NoSuchRun(RecordingError, LookupError):
    """The journal has no run with this id."""


class Journal:
    """The SQLite file in which `live` keeps its runs. Reading neither creates nor changes it.

    The methods block, for as long as one query takes; call them in a thread from a busy event loop.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, (str, os.PathLike)) or os.fspath(path) in ("", ":memory:"):
            raise ValueError(f"A journal is a file, such as 'runs.db', not {path!r}.")
        self.path = os.path.realpath(path)

    def runs(self, status: StoredStatus | None = None) -> list[StoredRun]:
        """Every run, or those with one status, oldest first."""
        if status is None:
            return self._runs("1")
        if status not in get_args(StoredStatus):
            raise ValueError(f"status is one of {', '.join(get_args(StoredStatus))}, not {status!r}.")
        found = self._runs("status = ?", "running" if status == "interrupted" else status)
        return [run for run in found if run.status == status]

    def run(self, run_id: str) -> StoredRun:
        for run in self._runs("id = ?", checked_id(run_id)):
            return run
        raise self._missing(run_id)

    def transcript(self, run_id: str) -> Transcript:
        """The run's events so far. Export them with its `write`."""
        return self._history(run_id).revisions[-1]

    def wall_times(self, run_id: str) -> list[dt.datetime]:
        """When each event of the transcript was written."""
        return [utc(wall) for wall in self._history(run_id).walls]

    def delete(self, run_id: str) -> None:
        """Removes a run that is not running. Its id can then be used again."""
        self.run(run_id)

        def delete(writer: Writer) -> None:
            if not _locks.acquire(self.path, run_id):
                raise in_use(self.path, run_id)
            try:
                with transaction(writer.db):
                    for table in ("events", "results"):
                        writer.db.execute(
                            f"DELETE FROM {table} WHERE run = (SELECT number FROM runs WHERE id = ?)", (run_id,)
                        )
                    writer.db.execute("DELETE FROM runs WHERE id = ?", (run_id,))
            finally:
                _locks.release(self.path, run_id)

        with self._writer() as writer:
            _call(writer, delete)

    @contextmanager
    def kept_open(self) -> Iterator[Self]:
        """Creates the file if need be, and keeps it open, which saves a server opening it for each run."""
        with self._writer() as writer:
            _call(writer, lambda writer: writer.db)
            yield self

    @contextmanager
    def _writer(self) -> Iterator[Writer]:
        writer, process = Writer.share(self.path), os.getpid()
        try:
            yield writer
        finally:
            if os.getpid() == process:
                _call(writer, Writer.leave)

    def _runs(self, where: str, *values: object) -> list[StoredRun]:
        with reading(self.path) as db:
            runs = list(read_runs(db, self.path, where, *values).values()) if db else []
            ownerless = {run.id for run in runs if run.status == "running" and not _locks.is_owned(self.path, run.id)}
            if db and ownerless:  # it may have just ended, so look again
                db.execute("COMMIT")
                runs = list(read_runs(db, self.path, where, *values).values())
        return [
            evolve(it, status="interrupted") if it.status == "running" and it.id in ownerless else it for it in runs
        ]

    def _history(self, run_id: str) -> History:
        with reading(self.path) as db:
            history = read_history(db, self.path, checked_id(run_id)) if db else None
        if history is None:
            raise self._missing(run_id)
        return history

    def _missing(self, run_id: str) -> NoSuchRun:
        return NoSuchRun(f"The journal {self.path} has no run {run_id!r}. List its runs to find the id.")

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"Journal({self.path!r})"


def checked_id(run_id: str) -> str:
    if not (isinstance(run_id, str) and run_id and run_id.isprintable()):
        raise ValueError(f"A run's id is one line of text, such as 'order-17', not {run_id!r}.")
    return run_id


def _call(writer: Writer, call: Callable[[Writer], object]) -> None:
    errors: SimpleQueue[Any] = SimpleQueue()
    writer.submit(Job(None, call, lambda _, error: errors.put(error)))
    if error := errors.get():
        raise error
