"""A journal, as seen from outside its runs."""

import datetime as dt
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, get_args

from .._errors import RecordingError
from .._transcript import Transcript
from ._sqlite._store import SqliteStore
from ._stops import STOPS
from ._store import History, Store, StoredRun, StoredStatus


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
        self._store: Store = SqliteStore(self.path)

    def runs(self, status: StoredStatus | None = None, stop: str | None = None) -> list[StoredRun]:
        """Every run, or those with one status and one stop, oldest first. A run that is "done" may have any stop."""
        if status is not None and status not in get_args(StoredStatus):
            raise ValueError(f"status is one of {', '.join(get_args(StoredStatus))}, not {status!r}.")
        if stop is not None and stop not in STOPS:
            raise ValueError(f"stop is one of {', '.join(STOPS)}, not {stop!r}.")
        return [run for run in self._store.runs(status) if stop in (None, run.stop)]

    def run(self, run_id: str) -> StoredRun:
        for run in self._store.runs(run_id=checked_id(run_id)):
            return run
        raise self._missing(run_id)

    def transcript(self, run_id: str) -> Transcript:
        """The run's events so far. Export them with its `write`."""
        return self._history(run_id).revisions[-1]

    def wall_times(self, run_id: str) -> list[dt.datetime]:
        """When each event of the transcript was written."""
        return [dt.datetime.fromtimestamp(wall, dt.UTC) for wall in self._history(run_id).walls]

    def delete(self, run_id: str) -> None:
        """Removes a run that is not running. Its id can then be used again."""
        self._store.delete(self.run(run_id).id)

    @contextmanager
    def kept_open(self) -> Iterator[Self]:
        """Creates the file if need be, and keeps it open, which saves a server opening it for each run."""
        with self._store.kept_open():
            yield self

    def _history(self, run_id: str) -> History:
        if (history := self._store.history(checked_id(run_id))) is None:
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


def store_of(journal: Journal) -> Store:
    return journal._store
