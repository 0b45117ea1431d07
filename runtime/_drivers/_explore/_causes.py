"""Why a run does not repeat: watches it for calls that cannot, and traces each to the user's own line."""

import datetime
import math
import os
import random
import sys
from collections.abc import Sequence
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE
from itertools import takewhile
from types import FrameType
from typing import Any

from ..._frames import author, in_a_run, is_generated, line_of, package_of
from ..._kernel import running_kernel
from ._program import Program
from ._schedule import Departure

SETS = (
    "the order of a set of texts, or hash(), which differ from process to process. "
    "Sort the set, or use a dict as an ordered one"
)
STATE = (
    "state that outlives a run (make it inside main), the order of a set of objects (sort it), "
    "or asyncio.as_completed on bare coroutines (give it tasks)"
)
_CLOCK = "reads the wall clock. Use now(), or an @effect"
_RANDOM = "draws from a stream that the run does not own. Use rng()"
_UNIQUE = "is new in every run. Make ids from rng() or a counter, or in an @effect"
_CLOCKS = (
    "time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime",
    "strftime", "ctime", "asctime", "localtime", "gmtime",
)  # fmt: skip
_HARMLESS = {"asyncio", "anyio", "threading", "queue", "concurrent", "_pytest"}  # they time their own waits
_NAMED = 3


def likely_causes(program: Program, otherwise: str, given: Sequence[Departure] = (), before: float = math.inf) -> str:
    """Runs it once more, and names the latest suspects that came before the event numbered `before`."""
    suspects, profiler = _Suspects(program, before), sys.getprofile()
    sys.setprofile(suspects.note)
    try:
        program.follow(given)
    finally:
        sys.setprofile(profiler)
    causes = [f"{call}, {advice}" for call, advice in reversed((suspects.own or suspects.helpers).items())][:_NAMED]
    if otherwise is SETS or not suspects.own:
        causes.append(otherwise)
    if suspects.packages and not suspects.own:
        causes.append(f"a clock or a random value inside {', '.join(sorted(suspects.packages))}")
    return f"Likely cause: {'. Or: '.join(causes)}."


class _Suspects:
    """Frameworks read the clock all the time, and seldom to any effect. So the user's calls are told from theirs."""

    def __init__(self, program: Program, before: float) -> None:
        self._before = before
        self._home = str(getattr(program.main, "__module__", "")).partition(".")[0]  # it may be installed
        self.own: dict[str, str] = {}  # the user's calls of Python's functions, the latest last, each with its advice
        self.helpers: dict[str, str] = {}  # the user's calls of a package's plain function
        self.packages: set[str] = set()  # that made one in the course of their own work
        self._seeded: dict[random.Random, bool] = {}

    def note(self, frame: FrameType, event: str, function: Any) -> None:
        if event != "c_call" or not (advice := _advice(function) or self._advice_on_drawing(function, frame)):
            return
        if (kernel := running_kernel()) is None or kernel.seq >= self._before:
            return
        keep = filter if advice is _RANDOM or function is os.urandom else takewhile  # hosting wraps those two
        frames: list[FrameType] = list(keep(lambda it: author(it) != "callboard", in_a_run(frame)))
        depth = next((index for index, it in enumerate(frames) if self._is_users(it)), len(frames))
        between = [it for it in frames[:depth] if not is_generated(it)]
        if between and (function in (id, os.getpid) or package_of(between[0]) in _HARMLESS):
            return  # as copy and pickle tell objects apart
        packages = [package_of(it) for it in between if author(it) == "package"]
        if depth == len(frames) or any(it.f_code.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR) for it in between):
            self.packages.update(packages[:1])
        else:
            name = _name_of(between[-1]) if between else _builtins_name(function)
            calls, call = self.helpers if packages else self.own, f"{name}() in {line_of(frames[depth])}"
            calls[call] = calls.pop(call, advice)

    def _advice_on_drawing(self, function: Any, caller: FrameType) -> str:
        """A stream repeats if this run has seeded it."""
        if not isinstance(stream := getattr(function, "__self__", None), random.Random):
            return ""
        if function.__name__ in ("seed", "setstate"):
            self._seeded[stream] = caller.f_locals.get("a", 0) is not None  # the parameter of Random.seed
        return _RANDOM if function.__name__ in ("random", "getrandbits") and not self._seeded.get(stream) else ""

    def _is_users(self, frame: FrameType) -> bool:
        return author(frame) == "user" or (author(frame) == "package" and package_of(frame) == self._home)


def _advice(function: Any) -> str:
    name, holder = function.__name__, getattr(function, "__self__", None)
    if function.__module__ == "time" and name.removesuffix("_ns") in _CLOCKS:
        return _CLOCK
    if name in ("now", "utcnow", "today") and isinstance(holder, type) and issubclass(holder, datetime.date):
        return _CLOCK
    return _UNIQUE if function in (os.urandom, os.getpid, id) or function.__module__ == "_uuid" else ""


def _builtins_name(function: Any) -> str:
    name: str = function.__qualname__.replace("Random.", "random.")
    module = "os" if function in (os.urandom, os.getpid) else function.__module__
    return f"{module}.{name}" if module in ("os", "time") else name


def _name_of(frame: FrameType) -> str:
    """As its caller would write it: a constructor by its class, and with no private module."""
    module = str(frame.f_globals.get("__name__")).partition("._")[0]
    *holders, name = frame.f_code.co_qualname.split(".")
    return f"{module}.{holders[-1] if holders and name.startswith('__') else name}"
