"""The kernel of a live run, for which an exit by a signal is a crash.

A signal's handler raises wherever the run's code happens to be. No resume will repeat that, so nothing that the code
does on its way out may count. Nothing acts or becomes durable during a pump, so it is enough that the pump raises.
"""

import asyncio
import inspect
import math
import signal
import sys
import traceback
from contextvars import Context
from itertools import pairwise
from types import FrameType
from typing import Any

from .._stored import Fields
from .._transcript import Recorder
from ._clock import Clock
from ._interface import Owner, Step
from ._internals import errors_in
from ._kernel import Kernel, More
from ._loop import Callback
from ._tasks import Task


class LiveKernel(Kernel):
    """Looks for such an exit whenever code asks for something, and after a pump, in the tasks that ran."""

    __slots__ = ("_callers", "_exit", "_woken")

    def __init__(self, recorder: Recorder, seed: int, max_steps: int | None, name: str = "") -> None:
        self._woken: dict[int, Task] = {}
        self._exit: BaseException | None = None
        self._callers: dict[int, BaseException] = {}  # by id: what the pump's callers were handling
        super().__init__(recorder, seed, max_steps, name)
        self.send, self.loop.watch = self._send, self._watch
        self.schedule = self.clock.schedule = self._schedule  # type: ignore[method-assign]

    def _send(self, step: Step) -> None:
        if (error := sys.exception()) is not None:
            self._notice(error)
        self.pending.append(step)

    def _schedule(self, step: Step, delay: int | None) -> None:
        if (error := sys.exception()) is not None:
            self._notice(error)
        Clock.schedule(self.clock, step, delay)

    def _watch(self, task: Task | None, args: tuple[Any, ...]) -> None:
        if (error := sys.exception()) is not None:
            self._notice(error)
        if task is not None:
            self._woken[task.number] = task
            if args and isinstance(args[0], asyncio.Future) and args[0].cancelled():  # which would replace the exit
                self._notice(*errors_in(task))

    def record(self, owner: Owner, fields: Fields, cause: int, values: tuple[Any, ...]) -> int:
        if (error := sys.exception()) is not None:
            self._notice(error)
        return Kernel.record(self, owner, fields, cause, values)

    def _notice(self, *errors: BaseException) -> None:
        if self.running and self._exit is None and (found := self._exit_in(*errors)):
            self._exit = found
            # Raising here could leave asyncio or anyio halfway through something.
            self.loop.ready.appendleft(Callback(_raise, (found,), Context(), self.root, None))

    def pump(self, until: float = math.inf, more: More | None = None) -> bool:
        if (handled := sys.exception()) is not None:
            self._callers[id(handled)] = handled
        idle = super().pump(until, more)
        errors = [error for task in self._woken.values() for error in errors_in(task)]
        self._woken = {n: task for n, task in self._woken.items() if not task.done()} if self.loop.ready else {}
        if found := self._exit or self._exit_in(*errors, self.error):
            raise found
        return idle

    def _exit_in(self, *errors: BaseException | None) -> BaseException | None:
        """Looks also at what they were raised from, and into groups."""
        queue, seen = list(errors), set(self._callers)
        for error in queue:
            if error is not None and id(error) not in seen:
                if is_from_signal(error):
                    return error
                seen.add(id(error))
                queue += error.__context__, error.__cause__
                queue += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        return None


def is_from_signal(error: BaseException) -> bool:
    return isinstance(error, KeyboardInterrupt) or (isinstance(error, SystemExit) and _from_handler(error))


def _raise(error: BaseException) -> None:
    raise error


def _from_handler(error: SystemExit) -> bool:
    """An exit that the code itself raised, as argparse does, comes again in a resume, and may be caught."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(_is_handler(called, caller) for caller, called in pairwise(frames))


def _is_handler(called: FrameType, caller: FrameType) -> bool:
    """A handler is given the frame that it interrupts. One that has deleted it is looked for among those installed."""
    names, rest, _, values = inspect.getargvalues(called)
    if not all(name in values for name in names):
        return called.f_code in [_code(it) for it in map(signal.getsignal, signal.valid_signals()) if callable(it)]
    more = values.get(rest or "")
    return any(value is caller for value in (*map(values.get, names), *(more if isinstance(more, tuple) else ())))


def _code(handler: Any) -> object:
    handler = getattr(handler, "func", handler)
    return getattr(handler if inspect.isroutine(handler) else type(handler).__call__, "__code__", None)
