"""Linux's locks on an open file description.

A POSIX lock belongs to the process, which loses it when it closes any descriptor of the file, as copying the file
does. These belong to one descriptor. The two kinds exclude each other.
"""

import os
import struct
import sys
from functools import cache
from typing import Literal

Kind = Literal["shared", "exclusive", "none"]
_FLOCK = struct.Struct("hhqqi0q")  # type, whence, start, length, pid


@cache
def available() -> bool:
    try:
        with open(os.devnull, "rb") as file:
            return sys.platform == "linux" and not is_locked(file.fileno(), 0)
    except (OSError, AttributeError):  # some sandboxes lack them
        return False


def lock(fd: int, kind: Kind, start: int, length: int = 1) -> bool:
    """False if another holds the bytes. A length of 0 means all that follow."""
    if sys.platform == "linux":
        import fcntl

        code = {"shared": fcntl.F_RDLCK, "exclusive": fcntl.F_WRLCK, "none": fcntl.F_UNLCK}[kind]
        try:
            fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _FLOCK.pack(code, os.SEEK_SET, start, length, 0))
        except (BlockingIOError, PermissionError):
            return False
        return True
    else:
        raise NotImplementedError


def is_locked(fd: int, byte: int) -> bool:
    if sys.platform == "linux":
        import fcntl

        holder = fcntl.fcntl(fd, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, byte, 1, 0))
        return bool(_FLOCK.unpack(holder)[0] != fcntl.F_UNLCK)
    else:
        raise NotImplementedError
