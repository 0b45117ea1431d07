"""Gives `asyncio.as_completed` one order, though it takes what it is given out of a set, and then out of another."""

import asyncio
import re
import sys
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any

from . import _internals as internals
from ._tasks import Future, Task


class Completions:
    """The call cannot tell which task runs which coroutine. So it gets blank tasks, which start when it has them all.

    Nor can it tell which of the futures that are done already it is told of first.
    """

    def __init__(self, begin: Callable[[Task, Any, None], None]) -> None:
        self._begin = begin
        self._call: FrameType | None = None  # whose blanks these are
        self._blanks: dict[Any, Task] = {}  # by coroutine
        self._started: object = None  # the callback of the latest call that was started
        self._done: list[asyncio.Future[Any]] = []  # of which that call has yet to be told, last first

    def hold(self, call: FrameType, coroutine: Any, task: Task) -> None:
        if call is not self._call:
            self._call, self._blanks = call, {}
        self._blanks[coroutine] = task

    def start(self, callback: object) -> None:
        """The call is giving its futures this callback, unless one of them has only now ended."""
        call: Any = sys._getframe(1)
        while call.f_globals.get("__package__") == __package__:
            call = call.f_back
        if call.f_code is not internals.AS_COMPLETED or callback == self._started:
            return
        blanks = self._blanks if call is self._call else {}
        self._call, self._blanks, self._started, self._done = None, {}, callback, []
        given, futures = internals.as_completed_state(call)
        if not blanks and all(isinstance(future, (Task, Future)) for future in futures):
            return

        coroutines = {internals.awaitable_of(coroutine): coroutine for coroutine in blanks}
        if isinstance(given, Collection) and not isinstance(given, (set, frozenset)):
            listed = list(dict.fromkeys(given))
        else:  # a generator's order was lost before we were asked for anything
            listed = sorted([*futures.difference(blanks.values()), *coroutines], key=_likeness)
        tasks = dict(zip((item for item in listed if item in coroutines), blanks.values(), strict=True))
        for item, task in tasks.items():
            self._begin(task, coroutines[item], None)
        made = [tasks.get(item, item) for item in _as_in_a_set(listed)]
        self._done = [future for future in reversed(_as_in_a_set(made)) if future.done()]

    def next_done(self, callback: object, future: asyncio.Future[Any]) -> asyncio.Future[Any]:
        """The future of which to tell the call, in place of this one."""
        self.start(callback)
        return self._done.pop() if self._done else future


def _likeness(item: Any) -> tuple[int, str]:
    """What can stand for a place: a future's number or its first task's, or a coroutine's name and arguments."""
    if asyncio.isfuture(item):
        return next((it.number for it in (item, *internals.awaited_by(item)) if isinstance(it, (Task, Future))), 0), ""
    frame = getattr(item, "cr_frame", None)
    text = f"{frame.f_code.co_qualname}{dict(frame.f_locals)}" if frame else repr(item)
    return 0, re.sub(r" at 0x\w+", "", text)


class _Placed:
    def __init__(self, item: Any, place: int) -> None:
        self.item, self.place = item, place

    def __hash__(self) -> int:
        return hash(self.item) if isinstance(self.item, (Task, Future)) else self.place


def _as_in_a_set(items: list[Any]) -> list[Any]:
    """Their order in a set, if their places were their addresses. It changes no order that never depended on one."""
    return [placed.item for placed in {_Placed(item, place) for place, item in enumerate(items)}]
