"""Tells whose code a frame runs, so that an error can name the user's own line."""

import os
import sys
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import Literal

from ._kernel import Kernel

Author = Literal["python", "callboard", "package", "user"]

_LIBRARY = __name__.partition(".")[0]
_PYTHONS_OWN = os.path.dirname(warnings.__file__), "<frozen"
_INSTALLED = f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}"


def users_line(frame: FrameType | None) -> str:
    """As in "app.py, line 12": the innermost line of the user's, or else of an installed package's, or else ""."""
    for wanted in ("user", "package"):
        for caller in callers(frame):
            if author(caller) == wanted:
                return line_of(caller)
    return ""


def callers(frame: FrameType | None) -> Iterator[FrameType]:
    """The frame and those that led to it. Whoever started the run had no part in what happens inside it."""
    while frame is not None and frame.f_code is not Kernel.pump.__code__:
        yield frame
        frame = frame.f_back


def author(frame: FrameType) -> Author:
    package, file = package_of(frame), frame.f_code.co_filename
    if package == _LIBRARY:
        return "callboard"
    if any(folder in file for folder in _INSTALLED):
        return "package"
    if package in sys.stdlib_module_names and file.startswith(_PYTHONS_OWN):
        return "python"
    # Generated code, such as a dataclass's __init__, has no line to show. What was typed at a prompt has.
    return "python" if file.startswith("<") and not _is_typed_in(frame) else "user"


def _is_typed_in(frame: FrameType) -> bool:
    return package_of(frame) == "__main__" and "__file__" not in frame.f_globals


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def line_of(frame: FrameType) -> str:
    return f"{os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno}"
