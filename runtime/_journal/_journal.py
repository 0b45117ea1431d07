"""A journal, as seen from outside its runs."""

import datetime as dt
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, get_args

from .._errors import check_count
from .._transcript import STOPS, Transcript
from ._checks import checked_name, no_such_run
from ._copy import copy_runs
from ._handle import RunHandle
from ._postgres._database import PostgresServer
from ._postgres._url import is_url
from ._runs import Selection, Store, as_wall
from ._sqlite._database import SqliteFile
from ._start import start_run
from ._store import History, StoredRun, StoredStatus
from ._writer import opened

Address = str | os.PathLike[str]
_NO_FILE = ("", ":memory:")


class Journal:
    """The SQLite file, or the PostgreSQL database, in which runs are kept. Reading neither creates nor changes it.

    `path` is the file's, or the URL without its password. All methods but `start` block, for as long as their queries
    take; call them in a thread from a busy event loop.

    On SQLite, a write that finds the file locked for 10 seconds raises `RecordingError`. Its run stops as in a crash,
    and can be resumed. After `os.fork`, the child owns none of its parent's runs, and gets `RunInUse` if it goes on
    with one.

    A PostgreSQL database holds one journal. libpq's options and variables apply, such as `?sslmode=verify-full`,
    several hosts and `PGPASSWORD`. No message shows the password, unless your own code puts it in an exception. A
    process has one connection, another for each `serve`, and one more for all its `live` calls.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, (str, os.PathLike)) or (not isinstance(path, Journal) and os.fspath(path) in _NO_FILE):
            shown = repr(path) if isinstance(path, (str, int, type(None))) else f"a {type(path).__name__}"
            raise ValueError(f"A journal is a file, such as 'runs.db', or a PostgreSQL URL, not {shown}.")
        if isinstance(path, Journal):
            self._store: Store = path._store
        else:
            text = os.fsdecode(path)
            self._store = Store(PostgresServer(text) if is_url(text) else SqliteFile(os.path.realpath(text)))
        self.path, self.is_file = self._store.database.name, self._store.database.has_locks

    async def start(
        self, name: str, /, *args: object, run_id: str | None = None, session: str | None = None, seed: int = 0
    ) -> RunHandle:
        """Queues a run for a worker that serves `name`, durably. The same call with the same `run_id` starts no other.

        Another call under that id raises `ResumeError`. The function gets the arguments unchecked, and its annotations
        must name their classes. An id or a session is one line of up to 500 characters.

        The runs of one `session` go one at a time, in the order of their starts. Each poll of a worker steps over the
        runs that queue behind another of their session, so long queues slow it.
        """
        checked_name("The name under which a worker serves the function", name, "shop")
        if type(seed) is not int:
            raise TypeError(f"seed must be an integer, not {seed!r}.")
        run_id = os.urandom(12).hex() if run_id is None else checked_name("A run's id", run_id, "order-17")
        await start_run(self._store.database, run_id, name, args, _checked_session(session), seed)
        return self.handle(run_id)

    def handle(self, run_id: str) -> RunHandle:
        """For sending to a run, answering it, following it or waiting for it.

        It also serves a run that `live` began. If there is no such run, the handle's methods raise `LookupError`.
        """
        return RunHandle(self._store.database, checked_id(run_id))

    def runs(
        self,
        status: StoredStatus | None = None,
        stop: str | None = None,
        *,
        session: str | None = None,
        before: dt.datetime | None = None,
        after: int | str | None = None,
        limit: int | None = None,
    ) -> list[StoredRun]:
        """Every run, or those that match, oldest first. A run that is "done" may have any stop.

        `before` is a time since which the run has not changed. For pages, give a `limit`, and as `after` the `cursor`
        (an int) or the id (a text) of the last run in the page before. In SQLite, if the newest runs are deleted, later
        ones take their cursors.
        """
        if stop is not None and stop not in STOPS:
            raise ValueError(f"stop is one of {', '.join(STOPS)}, not {stop!r}.")
        selection = Selection(None, _checked_session(session), _checked_status(status), stop, as_wall(before))
        check_count("limit", 1 if limit is None else limit)
        check_count("after", cursor := self.run(after).cursor if isinstance(after, str) else after or 0, 0)
        return self._store.runs(selection, min(cursor, 2**62), limit)

    def run(self, run_id: str) -> StoredRun:
        for run in self._store.runs(Selection(checked_id(run_id))):
            return run
        raise no_such_run(self.path, run_id)

    def transcript(self, run_id: str) -> Transcript:
        """The run's events so far. Export them with its `write`."""
        return self._history(run_id).revisions[-1]

    def wall_times(self, run_id: str) -> list[dt.datetime]:
        """When each event of the transcript was written."""
        return [dt.datetime.fromtimestamp(wall, dt.UTC) for wall in self._history(run_id).walls]

    def delete(
        self,
        run_id: str | None = None,
        *,
        session: str | None = None,
        status: StoredStatus | None = None,
        before: dt.datetime | None = None,
    ) -> int:
        """Removes a run, or all that match, and gives their number. Raises `RunInUse` if one is running.

        It then removes none. With `before` and no `status`, only runs that have ended match. An id can be used again
        afterwards.
        """
        selection = Selection(run_id, _checked_session(session), _checked_status(status), None, as_wall(before))
        if selection == Selection():
            raise ValueError("Say which runs to delete: by a run's id, or by session, status or before.")
        if run_id is not None:
            checked_id(run_id)
        deleted = self._store.delete(selection, only_ended=before is not None and status is None)
        if not deleted and run_id is not None:
            self.run(run_id)
        return deleted

    def copy_to(self, other: "Journal | Address") -> int:
        """Copies every run that `other` lacks into it, and gives their number. No run may be running.

        Each run's mail goes with it, and this journal is left as it is. A copy that was cut short can be repeated.
        """
        return copy_runs(self._store.database, Journal(other)._store.database)

    @contextmanager
    def kept_open(self) -> Iterator[Self]:
        """Creates the journal if need be, and keeps it open, which saves a server opening it for each run."""
        with opened(self._store.database):
            yield self

    def _history(self, run_id: str) -> History:
        if (history := self._store.history(checked_id(run_id))) is None:
            raise no_such_run(self.path, run_id)
        return history

    def __fspath__(self) -> str:
        if not self.is_file:
            raise TypeError(f"The journal {self.path} is not a file.")
        return self.path

    def __repr__(self) -> str:
        return f"Journal({self.path!r})"


def checked_id(run_id: str) -> str:
    if not (isinstance(run_id, str) and run_id and run_id.isprintable()):
        raise ValueError(f"A run's id is one line of text, such as 'order-17', not {run_id!r}.")
    return run_id


def _checked_session(session: str | None) -> str | None:
    return None if session is None else checked_name("A session's key", session, "chat-17")


def _checked_status(status: StoredStatus | None) -> StoredStatus | None:
    if status is not None and status not in get_args(StoredStatus):
        raise ValueError(f"status is one of {', '.join(get_args(StoredStatus))}, not {status!r}.")
    return status


def store_of(journal: Journal) -> Store:
    return journal._store
