"""Tells whose code a frame runs, so that an error can name the user's own line."""

import os
import sys
import warnings
from collections.abc import Iterator
from itertools import takewhile
from types import FrameType
from typing import Literal

from ._kernel import Kernel

Author = Literal["python", "callboard", "package", "user"]

_LIBRARY = __name__.partition(".")[0]
_PYTHONS_OWN = os.path.dirname(warnings.__file__), "<frozen"
_INSTALLED = f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}"

# Whatever happens under these packages is about the program, and no act of the run's.
_ONLOOKERS = (
    {"importlib", "_frozen_importlib", "_frozen_importlib_external", "zipimport", "weakref"}
    | {"logging", "structlog", "loguru", "warnings", "_py_warnings", "traceback", "linecache", "faulthandler"}
    | {"coverage", "trace", "bdb", "pdb", "ipdb", "pudb", "debugpy", "pydevd", "_pydevd_bundle", "_pydev_bundle"}
)
_PROBES = {"platform", "distro", "ctypes", "uuid"}  # they ask programs such as uname about the machine, once


def users_line(frame: FrameType | None) -> str:
    """As in "app.py, line 12": the innermost line of the user's, or else ""."""
    return next((line_of(it) for it in callers(frame) if author(it) == "user"), "")


def callers(frame: FrameType | None) -> Iterator[FrameType]:
    """The frame and those that led to it. Whoever started the run had no part in what happens inside it."""
    while frame is not None and frame.f_code is not Kernel.pump.__code__:
        yield frame
        frame = frame.f_back


def acting(frame: FrameType | None) -> list[FrameType]:
    """The frames, from this one outwards, of the code that the library called. Empty if it is no act of a run's."""
    frames = in_a_run(frame)
    if any(package_of(it) in _PROBES for it in frames):
        return []
    return list(takewhile(lambda it: author(it) != "callboard", frames))


def in_a_run(frame: FrameType | None) -> list[FrameType]:
    """`callers`, if the frame is part of a run, and not of what looks on."""
    frames = list(callers(frame))
    if not frames or frames[-1].f_back is None:
        return []
    if any(package_of(it) in _ONLOOKERS or it.f_code.co_name == "__del__" for it in frames):
        return []  # the collector cleans up after anyone
    return frames


def author(frame: FrameType) -> Author:
    package, file = package_of(frame), frame.f_code.co_filename
    if package == _LIBRARY:
        return "callboard"
    if any(folder in file for folder in _INSTALLED):
        return "package"
    if package in sys.stdlib_module_names and file.startswith(_PYTHONS_OWN):
        return "python"
    return "python" if is_generated(frame) else "user"


def is_generated(frame: FrameType) -> bool:
    """Such as a dataclass's __init__, which has no line to show. What was typed at a prompt has."""
    code = frame.f_code
    return code.co_filename.startswith("<") and code.co_name.startswith("__") and not _is_typed_in(frame)


def _is_typed_in(frame: FrameType) -> bool:
    return package_of(frame) == "__main__" and "__file__" not in frame.f_globals


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def line_of(frame: FrameType) -> str:
    return f"{os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno}"
