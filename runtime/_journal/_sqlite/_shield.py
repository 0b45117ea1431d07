"""Doubles SQLite's locks with ones that outlast the process's own copying of the journal's files.

SQLite's are POSIX locks. Once they are lost, another process takes itself for the only user, and deletes the log that
this one still writes. The bytes are those of https://sqlite.org/walformat.html.

- 0x40000002 of the database, and 128 of the -shm file, are shared while the journal is open.
- 123 of the -shm file is shared while a run is read, which puts off checkpoints.
- 0x40000200 of the database is held while a connection opens or closes, and 0x40000201 during a commit.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from . import _ofd

# In the database. SQLite's exclusive locks would conflict with our doubles, so those have bytes of their own.
_IN_USE = 0x4000_0002
_OPENING, _WRITING = 0x4000_0200, 0x4000_0201
# In the log's index.
_NO_CHECKPOINT, _INDEX_IN_USE = 123, 128

# Closing a descriptor is what drops SQLite's locks. So while the file has other users, ours wait here to be used again.
_spares: list[tuple[str, int]] = []
_MOST_SPARES = 32
_guard = threading.Lock()


class Shield:
    """The locks of one connection. Where the system has no such locks, it does nothing."""

    def __init__(self, path: str, patience: float) -> None:
        self._path, self._patience = path, patience
        self._writable = os.access(path, os.W_OK)
        self._file = _descriptor(path) if _ofd.available() else None
        self._index: int | None = None

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Around the connection's first read, in which SQLite takes the locks that it keeps."""
        with self._holding(self._file, "exclusive" if self._writable else "shared", _OPENING):
            yield
            if self._file is not None and os.path.exists(index := f"{self._path}-shm"):
                self._take(self._file, "shared", _IN_USE)
                self._index = _descriptor(index)
                self._take(self._index, "shared", _INDEX_IN_USE)

    def writing(self) -> AbstractContextManager[None]:
        return self._holding(self._file, "exclusive", _WRITING)

    def reading(self) -> AbstractContextManager[None]:
        return self._holding(self._index, "shared", _NO_CHECKPOINT)

    @contextmanager
    def closing(self) -> Iterator[None]:
        """Around the connection's closing, in which the last user folds the log into the file."""
        if self._file is not None:
            with suppress(TimeoutError):
                self._take(self._file, "exclusive" if self._writable else "shared", _OPENING)
            _ofd.lock(self._file, "none", _IN_USE)
        if self._index is not None:  # newer versions of SQLite look for other users here too
            _ofd.lock(self._index, "none", _INDEX_IN_USE)
        try:
            yield
        finally:
            for path, fd in ((f"{self._path}-shm", self._index), (self._path, self._file)):
                if fd is not None:
                    _put_away(path, fd, in_use=os.path.exists(f"{self._path}-wal"))
            self._file = self._index = None

    @contextmanager
    def _holding(self, fd: int | None, kind: _ofd.Kind, byte: int) -> Iterator[None]:
        if fd is not None:
            self._take(fd, kind, byte)
        try:
            yield
        finally:
            if fd is not None:
                _ofd.lock(fd, "none", byte)

    def _take(self, fd: int, kind: _ofd.Kind, byte: int) -> None:
        deadline = time.monotonic() + self._patience
        while not _ofd.lock(fd, kind, byte):
            if time.monotonic() > deadline:
                raise TimeoutError("database is locked")
            time.sleep(0.001)


def _descriptor(path: str) -> int:
    with _guard:
        for spare in [it for it in _spares if it[0] == path]:
            _spares.remove(spare)
            if os.path.samestat(os.fstat(spare[1]), os.stat(path)):
                return spare[1]
            os.close(spare[1])
    return os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)


def _put_away(path: str, fd: int, in_use: bool) -> None:
    with _guard:
        _ofd.lock(fd, "none", 0, 0)
        _spares.append((path, fd))
        _close(_spares[:-_MOST_SPARES] if in_use else [it for it in _spares if it[0] == path])


def _close(spares: list[tuple[str, int]]) -> None:
    for spare in spares:
        _spares.remove(spare)
        os.close(spare[1])


if hasattr(os, "register_at_fork"):  # a child must not share its parent's locks
    os.register_at_fork(after_in_child=lambda: _close(_spares[:]))
