"""A `live` call owns a run, and a worker shows that it lives, by locking a byte of a file beside the journal.

The system frees a dead process's locks, so there is no lease to wait out.
"""

import errno
import hashlib
import os
import sys
import threading

from . import _ofd

# The process keeps one descriptor for each file, and its own list. Where there are only POSIX
# locks, closing any other descriptor of the file would drop them all.
_held: dict[str, tuple[int, set[int]]] = {}
_guard = threading.Lock()

if sys.platform == "win32":
    import msvcrt

    def _lock(fd: int) -> None:
        msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)

    def _unlock(fd: int) -> None:
        msvcrt.locking(fd, msvcrt.LK_UNLCK, 1)

    def _test(fd: int) -> None:
        _lock(fd)
        _unlock(fd)

else:

    def _lock(fd: int) -> None:
        os.lockf(fd, os.F_TLOCK, 1)

    def _unlock(fd: int) -> None:
        os.lockf(fd, os.F_ULOCK, 1)

    def _test(fd: int) -> None:
        os.lockf(fd, os.F_TEST, 1)

    def _forget() -> None:
        """A forked child shares the descriptors, and would keep a dead parent's runs owned."""
        while _held:
            os.close(_held.popitem()[1][0])

    os.register_at_fork(after_in_child=_forget)


def sign_of(owner: int) -> str:
    """It stands in the place of a run's id, and no run has it."""
    return f"\n{owner}"


def acquire(journal: str, run_id: str) -> bool:
    byte = _byte(run_id)
    with _guard:
        fd, ours = _held.get(journal) or (os.open(f"{journal}-lock", os.O_RDWR | os.O_CREAT, 0o666), set())
        try:
            if byte in ours or _is_taken(fd, byte, take=True):
                return False
            ours.add(byte)
            _held[journal] = fd, ours
            return True
        finally:
            if not ours:
                os.close(fd)


def release(journal: str, run_id: str) -> None:
    byte = _byte(run_id)
    with _guard:
        fd, ours = _held[journal]
        ours.remove(byte)
        if _ofd.available():
            _ofd.lock(fd, "none", byte)  # closing would not do, while a new child shares the descriptor
        elif ours:
            os.lseek(fd, byte, os.SEEK_SET)
            _unlock(fd)
        if not ours:
            os.close(_held.pop(journal)[0])


def is_owned(journal: str, run_id: str) -> bool:
    byte = _byte(run_id)
    with _guard:
        if journal in _held:
            fd, ours = _held[journal]
            return byte in ours or _is_taken(fd, byte, take=False)
        try:
            fd = os.open(f"{journal}-lock", os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            return _is_taken(fd, byte, take=False)
        finally:
            os.close(fd)


def _is_taken(fd: int, byte: int, take: bool) -> bool:
    if _ofd.available():
        return not _ofd.lock(fd, "exclusive", byte) if take else _ofd.is_locked(fd, byte)
    os.lseek(fd, byte, os.SEEK_SET)
    try:
        _lock(fd) if take else _test(fd)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return True
        raise
    return False


def _byte(run_id: str) -> int:
    # 40 bits, since a file system refuses to seek past its largest file.
    return int.from_bytes(hashlib.sha256(run_id.encode()).digest()[:5])
