"""A journal that is a SQLite file."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..._errors import RecordingError
from .._database import Change, Rows, Sql
from . import _file, _locks
from ._commit import Commit
from ._file import OpenFile, explained, open_to_write
from ._forks import closers, no_fork
from ._read import FileReading


class SqliteFile:
    has_locks = True
    doubt = 0.0  # the system frees a lock only when its process has ended
    linger = 0.0

    def __init__(self, path: str) -> None:
        self.name = self.address = path

    def connect(self) -> "FileConnection":
        return FileConnection(self.address)

    @contextmanager
    def reading(self) -> Iterator[FileReading | None]:
        with _file.reading(self.address) as db:
            yield FileReading(db, self.address) if db else None

    def check_exists(self) -> None:
        _file.check_exists(self.address)


class FileConnection:
    away: str | None = None

    def __init__(self, path: str) -> None:
        self.is_wanted: Callable[[], bool] = lambda: True
        self._path = path
        self._file: OpenFile | None = None
        self._sign: str | None = None

    @contextmanager
    def _using(self, verb: str = "write") -> Iterator[OpenFile]:
        with no_fork():
            if self._file is None:
                with explained(self._path, "write"):
                    self._file = open_to_write(self._path)
                closers.add(self._close_file)
            with explained(self._path, verb):
                yield self._file

    @contextmanager
    def _reading(self) -> Iterator[FileReading]:
        with self._using("read") as file, file.shield.reading():
            file.db.execute("BEGIN")
            try:
                yield FileReading(file.db, self._path, twins=True)
            finally:
                file.db.rollback()

    def open(self) -> None:
        with self._using():
            pass

    def run(self, query: Sql) -> list[Rows]:
        if not query.writes:
            with self._reading() as reading:
                return reading.run(query)
        with self._using() as file, file.transaction():
            return FileReading(file.db, self._path).run(query)

    def read_run(self, run_id: str) -> list[Rows]:
        with self._reading() as reading:
            return reading.read_run(run_id)

    def commit(self, changes: Sequence[Change]) -> None:
        with self._using() as file, file.transaction():
            Commit(file.db, changes).write()

    def lock(self, run_id: str) -> bool:
        with self._using():
            return _locks.acquire(self._path, run_id)

    def unlock(self, run_id: str) -> None:
        with no_fork(), explained(self._path, "write"):
            _locks.release(self._path, run_id)

    def sign(self, owner: int | None) -> bool:
        earlier, self._sign = self._sign, None
        if earlier is not None:
            self.unlock(earlier)
        if owner is not None and self.lock(sign := _locks.sign_of(owner)):
            self._sign = sign
        return self._sign is not None

    def scrub(self) -> None:
        """`secure_delete` has blanked the pages, but the log still has their earlier versions."""
        deadline = time.monotonic() + _file.PATIENCE
        while True:
            with self._using() as file, file.shield.writing():
                if not file.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    return
            if time.monotonic() > deadline:
                raise RecordingError(
                    f"The runs are deleted, but their text is still in {self._path}-wal, which another process is "
                    "reading. It goes with the next delete, even one that finds no run."
                )
            time.sleep(0.005)

    def close(self) -> None:
        self.sign(None)
        with no_fork(), explained(self._path, "write"):
            self._close_file()

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            closers.remove(self._close_file)
            file.close()
