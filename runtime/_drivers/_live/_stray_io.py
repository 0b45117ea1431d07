"""Warns when a live run's own code acts on the world outside any effect, since each resume would act again.

A fork is stopped instead. Reading a file raises none: it harms nothing twice, and libraries load data on first use.
"""

import asyncio
import os
import sys
import warnings
from collections.abc import Callable, Collection
from contextvars import copy_context
from functools import cache, partial
from types import CodeType, FrameType
from typing import Any
from weakref import WeakKeyDictionary

from ... import _advice as advice
from ..._errors import CallboardError
from ..._frames import acting, author, line_of
from ..._kernel import REFUSED_TO_GUESTS, Kernel, current_guest, running_kernel

# Python's audit events: what each does, and which of its arguments says to what.
_ACTS = {
    event: (act, target)
    for act, target, events in [
        ("writes a file", 0, "open os.truncate"),
        ("removes a file", 0, "os.remove os.rmdir shutil.rmtree"),
        ("renames a file", 0, "os.rename shutil.move"),
        ("changes a file", 0, "os.chmod os.chown os.utime os.setxattr os.removexattr"),
        ("makes a folder", 0, "os.mkdir"),
        ("makes a link", 1, "os.link os.symlink"),
        ("opens a socket", 1, "socket.connect socket.bind"),
        ("sends on a socket", 1, "socket.sendto socket.sendmsg"),
        ("sends on a socket", None, "http.client.send smtplib.send ftplib.sendcmd imaplib.send poplib.putline"),
        ("opens a database", 0, "sqlite3.connect"),
        ("starts a process", 0, "subprocess.Popen os.exec os.posix_spawn os.startfile"),
        ("starts a process", None, "os.system os.spawn os.fork os.forkpty webbrowser.open"),
        ("signals a process", 0, "os.kill os.killpg"),
    ]
    for event in events.split()
}
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_MARK_IT = "Mark the function that does it with @effect."
_NOT_FILES = (os.devnull, "/dev/stdout", "/dev/stderr", "/dev/tty", ":memory:")

_watched: WeakKeyDictionary[Kernel, Callable[[Callable[[], None]], object]] = WeakKeyDictionary()
_allowed: WeakKeyDictionary[Kernel, Collection[str]] = WeakKeyDictionary()  # in each fork, the functions that may
_places: set[tuple[str, CodeType, int]] = set()  # that have had their warning


def watch_for_stray_io(kernel: Kernel, allowed: Collection[str] | None = None) -> None:
    """A warning is given from the caller's loop, so that no filter can turn it into an error of the run's."""
    _install()
    _watched[kernel] = partial(asyncio.get_running_loop().call_soon, context=copy_context())
    if allowed is not None:
        _allowed[kernel] = allowed


@cache
def _install() -> None:
    sys.addaudithook(_hook)  # for good: Python cannot remove one


def _hook(event: str, args: tuple[Any, ...]) -> None:
    if event in _ACTS and (kernel := running_kernel()) and kernel in _watched and not _is_harmless(event, args):
        _notice(kernel, event, args, sys._getframe().f_back)


def _is_harmless(event: str, args: tuple[Any, ...]) -> bool:
    if event in REFUSED_TO_GUESTS and current_guest() is not None:
        return True
    if event == "open":  # a descriptor was open before
        return isinstance(args[0], int) or not args[2] & _WRITES or args[0] in _NOT_FILES
    return (event == "sqlite3.connect" and args[0] in _NOT_FILES) or (event == "os.kill" and args[1] == 0)


def _notice(kernel: Kernel, event: str, args: tuple[Any, ...], frame: FrameType | None) -> None:
    if not (frames := [it for it in acting(frame) if author(it) != "python"]):
        return
    frames = [it for it in frames if author(it) == "user"] or frames[-1:]
    inner, names = frames[0], list(dict.fromkeys(it.f_code.co_qualname.rpartition("<locals>.")[2] for it in frames))
    act, target = _ACTS[event]
    call = f"{event}({'...' if target is None else repr(args[target])})"
    what = f"{' > '.join(reversed(names))} (in {kernel.current.path}) {act} outside any effect: {call}."
    if kernel in _allowed:
        if not any(it.f_code.co_name in _allowed[kernel] for it in frames):
            fix = advice.ALLOW.format(inner.f_code.co_name)
            error = CallboardError(f"{what} The fork stopped it, at {line_of(inner)}. {_MARK_IT} {fix}")
            kernel.fail(error)  # or an agent would take it for its tool's failure, and go on
            raise error
    elif (place := (names[-1], inner.f_code, inner.f_lineno)) not in _places:
        _places.add(place)
        text = f"{what} Each resume and replay of the run will do so again. {_MARK_IT}"
        where = inner.f_code.co_filename, inner.f_lineno, inner.f_globals.get("__name__")
        _watched[kernel](lambda: warnings.warn_explicit(text, RuntimeWarning, *where))
