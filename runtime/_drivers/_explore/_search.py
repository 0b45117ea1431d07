"""`explore`: runs a program again and again, in other orders and with faults, until it fails."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from ..._checks import check_count, check_seconds
from .._reuse import Reuse, recordings
from .._stand_ins import StandIns
from ._report import Report

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from ._searcher import Searcher

_CHUNK = 100  # runs that a worker gets at a time
_CHUNKS_AHEAD = 64
_QUIET_SECONDS = 2.0


def explore(
    main: Callable[..., Any],
    /,
    *args: Any,
    runs: int = 1000,
    seed: int = 0,
    check: bool = True,
    strategy: str = "mix",
    faults: Iterable[str] | bool = (),
    max_faults: int = 2,
    same_result: Callable[[Any], object] | bool = False,
    stand_ins: StandIns | None = None,
    reuse: Reuse | None = None,
    max_steps: int | None = 100_000,
    time_limit: float | None = None,
    progress: Callable[[int], object] | None = None,
    executor: "Executor | None" = None,
) -> Report:
    """Runs `main(*args)` in up to `runs` legal orders, and shrinks the first that fails.

    The failure's error is raised, unless `check` is False. `strategy` is "mix", "uniform", "pct", "pos",
    "exhaustive" or "unreduced". `faults` is True, or some of "late", "slow", "error", "timeout", "unreadable",
    "cut_off", "crash" and "resume". `same_result` is True, or a function that picks what must not vary.
    `progress` is told how many runs are done. With an `executor`, its workers make the runs.
    """
    from ._program import Program  # here, so that only those who explore pay for the import
    from ._searcher import Searcher

    check_count("runs", runs)
    check_count("max_faults", max_faults, 0)
    check_seconds("time_limit", 0 if time_limit is None else time_limit)
    deadline = math.inf if time_limit is None else time.monotonic() + time_limit
    program = Program(main, args, seed, stand_ins, max_steps, recordings(reuse))
    searcher = Searcher(program, strategy, faults, max_faults, same_result)
    if executor is not None and searcher.is_exhaustive:
        raise ValueError(f"The {strategy} search cannot be spread over workers. Leave out executor.")

    done = 1
    if (failure := searcher.begin()) is None:
        counts = searcher.search(runs) if executor is None else _spread(searcher, runs, executor)
        with closing(counts), closing(_Ticker(runs)) as ticker:  # type: ignore[type-var]
            for done in counts:
                (progress or ticker)(done)
                if time.monotonic() >= deadline:
                    break
        failure = searcher.explain(done)
    if failure is not None and check:
        raise failure.error
    return Report(done, searcher.complete, failure)


def _spread(searcher: "Searcher", runs: int, executor: "Executor") -> Iterator[int]:
    """Reads the chunks' answers in order, so that the lowest failing run wins on any number of workers."""
    chunks = (range(start, min(start + _CHUNK, runs)) for start in range(1, runs, _CHUNK))
    ahead: deque[tuple[range, Any]] = deque()
    try:
        while True:
            while len(ahead) < _CHUNKS_AHEAD and (chunk := next(chunks, None)):
                ahead.append((chunk, executor.submit(searcher.first_failing, chunk)))
            if not ahead:
                return
            chunk, future = ahead.popleft()
            if (number := future.result()) is not None:
                searcher.fetch(number)
                yield number + 1
                return
            yield chunk.stop
    finally:
        for _, future in ahead:
            future.cancel()


class _Ticker:
    """Shows a long search's progress, if there is a terminal to show it on."""

    def __init__(self, runs: int) -> None:
        self._runs, self._line = runs, ""
        self._next = time.monotonic() + _QUIET_SECONDS if sys.stderr and sys.stderr.isatty() else math.inf

    def __call__(self, done: int) -> None:
        if time.monotonic() >= self._next:
            self._next, self._line = time.monotonic() + 0.2, f"Explored {done:,} of {self._runs:,} runs"
            print(self._line, end="\r", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._line:
            print(" " * len(self._line), end="\r", file=sys.stderr, flush=True)
