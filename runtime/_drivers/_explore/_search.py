"""`explore`: runs a program again and again, in other orders and with faults, until it fails."""

import math
import sys
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVarTuple

from attrs import evolve

from ... import _advice as advice
from ..._errors import StepLimit, Unrecordable, check_count, check_seconds, describe_error
from ..._kernel import MAX_STEPS
from ..._values import encode
from .._recorded import Reuse, recordings
from .._run import call_text
from .._stand_ins import StandIns
from ._causes import STATE, likely_causes
from ._exhaustive import Exhaustive, Tree
from ._pct import PCT
from ._pos import POS
from ._program import Program, Trial
from ._report import Failure, Report, in_words
from ._schedule import FAULTS, NETWORK_FAULTS, Departure, write_schedule
from ._scheduler import SearchScheduler
from ._shrink import shrink
from ._strategy import Profile, Sampling, Strategy, Survey
from ._twice import Nondeterminism, compare_with_rerun
from ._uniform import Uniform

if TYPE_CHECKING:
    from concurrent.futures import Executor

Ts = TypeVarTuple("Ts")

_CHUNK = 100  # runs that a worker gets at a time
_CHUNKS_AHEAD = 64
_QUIET_SECONDS = 2.0
_TREES = ("exhaustive", "unreduced")
_NO_NETWORK = (
    "The default run has no message to drop, duplicate or cut off. Those faults spare the jobs of agents and patterns, "
    "and what main asks with no timeout. To make main a client, use tell, or give its ask a timeout."
)


def explore(
    main: Callable[[*Ts], object],
    /,
    *args: *Ts,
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

    The first run is the default run. The failure's error is raised, unless `check` is False. `seed` seeds the search
    and each run's `rng()`. `stand_ins` and `reuse` are as for `simulate`. A run of more than `max_steps` counts as one
    that never ends. `same_result` is True, or a function that picks what must not differ from the default order with
    the same replies and faults. The schedule of such a failure repeats the odd result, and raises nothing.

    A delayed message or an actor's timer keeps its order only among those of its sender and receiver that come due at
    the same instant. Otherwise `strategy` says which waiting step goes next:

    - "uniform": any, with equal odds.
    - "pct": by a random priority for each channel, lowered at up to three random steps (Burckhardt et al., 2010).
    - "pos": by a random priority for each step, redrawn when a step of the same actor runs (Yuan et al., 2018).
    - "mix": two runs each of "pos" and "pct", then one of "uniform".
    - "exhaustive": every order that could make a difference, if actors share no memory. An `invariant` turns this
      reduction off.
    - "unreduced": every order.

    `faults` is True, or some of "late", "slow", "error", "timeout", "unreadable", "cut_off", "crash" and "resume".
    "late" also holds up a `settle()` above the receiver. "resume" spares an effect with `repeatable=False`, unless the
    stand-in "interrupted" gives the person's answer.

    The faults of a network are asked for by name only. "drop" makes a dead letter. After a "duplicate", an asker takes
    the first answer. A "partition" loses messages both ways, and counts as one fault. It lasts half the time to the
    next deadline, just past one that is set, or ten times the time to the next. Among more than ten siblings, only the
    smaller groups are cut off.

    No run is started after `time_limit` wall seconds. `progress` is told how many runs are done. With an `executor`,
    its workers make the runs of a random strategy, and `main` and its arguments must pickle. The report is the same on
    any number of workers, unless the time limit ends the search.
    """

    check_count("runs", runs)
    check_count("max_faults", max_faults, 0)
    check_seconds("time_limit", 0 if time_limit is None else time_limit)
    deadline = math.inf if time_limit is None else time.monotonic() + time_limit
    program = Program(main, args, seed, stand_ins, max_steps, recordings(reuse))
    searcher = _Searcher(program, strategy, faults, max_faults, same_result)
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


def _spread(searcher: "_Searcher", runs: int, executor: "Executor") -> Iterator[int]:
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


class _Searcher:
    """Run 0 is the default run. Any other random run depends only on the seed and its number."""

    def __init__(
        self,
        program: Program,
        strategy: str,
        faults: Iterable[str] | bool,
        max_faults: int,
        same_result: Callable[[Any], object] | bool,
    ) -> None:
        if strategy not in (*_TURNS, *_TREES):
            raise ValueError(f"There is no strategy {strategy!r}. Use one of: {', '.join([*_TURNS, *_TREES])}.")
        kinds = FAULTS * faults if isinstance(faults, bool) else (faults,) if isinstance(faults, str) else tuple(faults)
        if unknown := [kind for kind in kinds if kind not in FAULTS + NETWORK_FAULTS]:
            known = ", ".join(FAULTS + NETWORK_FAULTS)
            raise ValueError(f"There is no fault {unknown[0]!r}. Use True, or some of: {known}.")
        if not (isinstance(same_result, bool) or callable(same_result)):
            raise TypeError(f"same_result is True, or a function that picks what must not vary, not {same_result!r}.")
        self._program, self._strategy, self._same_result = program, strategy, same_result
        self._faults, self._max_faults = frozenset(kinds), max_faults
        self.is_exhaustive, self.complete = strategy in _TREES, False
        self._profile = Profile(0, {})
        self._found: Trial | Nondeterminism | None = None
        self._baselines: dict[tuple[Departure, ...], list[Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A worker needs none of the runs that were made here."""
        return {**vars(self), "_found": None, "_baselines": {}}

    def begin(self) -> Failure | None:
        """Makes the default run, and checks that it repeats."""
        survey = Survey()
        trial = self._program.run(SearchScheduler(survey, self._faults, self._max_faults))
        self._profile = Profile(len(trial.scheduler.moves), survey.places)
        self._found = trial if trial.error is not None else compare_with_rerun(self._program, trial.transcript)
        if self._found is None:
            trial.simulator.warn_of_misspellings()
            network = self._faults.intersection(NETWORK_FAULTS)
            if network and self._max_faults and network.isdisjoint(survey.places):
                warnings.warn(_NO_NETWORK, RuntimeWarning, stacklevel=3)
        return self.explain(1)

    def search(self, runs: int) -> Iterator[int]:
        """Gives the number of runs made, after each."""
        if self.is_exhaustive:
            yield from self._walk(runs)
            return
        for number in range(1, runs):
            if self._judge(trial := self._sample(number)) is not None:
                self._found = trial
            yield number + 1
            if self._found is not None:
                return

    def _walk(self, runs: int) -> Iterator[int]:
        tree, whole = Tree(reduce=self._strategy == "exhaustive"), True
        for done in range(1, runs + 1):
            trial = self._run(walk := Exhaustive(tree))
            walk.finish(trial.scheduler.clean_up)
            whole &= not trial.scheduler.lost_patience and trial.kernel.error is None
            if self._judge(trial) is not None:
                self._found = trial
            elif walk.parted:
                self._found = self._unrepeatable("The same choices led to other steps than in an earlier run.", trial)
            more = self._found is None and tree.advance()
            self.complete = whole and not more and self._found is None
            yield done
            if not more:
                return

    def first_failing(self, numbers: range) -> int | None:
        """What a worker does."""
        return next((number for number in numbers if self._judge(self._sample(number)) is not None), None)

    def fetch(self, number: int) -> None:
        """Makes here the run that failed on a worker."""
        trial = self._sample(number)
        odd = f"Run {number + 1} failed on a worker, but not here. Give both the same code."
        self._found = self._unrepeatable(odd, trial) if self._judge(trial) is None else trial

    def _unrepeatable(self, text: str, trial: Trial) -> Nondeterminism:
        """The cause may lie on a path that only the trial's faults and replies lead to, as a retry's jitter does."""
        return Nondeterminism(f"{text}\n{likely_causes(self._program, STATE, trial.scheduler.departures)}")

    def _sample(self, number: int) -> Trial:
        turns = _TURNS[self._strategy]
        return self._run(turns[(number - 1) % len(turns)](f"{self._program.seed}:{number}", self._profile))

    def _run(self, strategy: Strategy) -> Trial:
        return self._program.run(SearchScheduler(strategy, self._faults, self._max_faults, self._patience))

    @property
    def _patience(self) -> int:
        return 1000 + 4 * self._profile.steps

    def _judge(self, trial: Trial) -> BaseException | None:
        if not self._same_result or trial.kernel.error is not None:
            return trial.error
        # Other replies and faults may well change the result, so the run to compare with has the same.
        given = tuple(trial.scheduler.departures)
        if given not in self._baselines:
            if len(self._baselines) > 1000:
                self._baselines.clear()
            usual, used = self._program.follow(given)
            fits = len(used) == len(given) and usual.kernel.error is None
            self._baselines[given] = [self._pick(usual)] if fits else []
        for expected in self._baselines[given]:
            if not _same(expected, result := self._pick(trial)):
                return AssertionError(f"The result depends on the order: {result!r}, but by default {expected!r}.")
        return None

    def _pick(self, trial: Trial) -> Any:
        return self._same_result(trial.kernel.result) if callable(self._same_result) else trial.kernel.result

    def explain(self, runs: int) -> Failure | None:
        found, program = self._found, self._program
        if found is None:
            return None
        default = program.follow([])[0].transcript
        if isinstance(found, Nondeterminism):
            return Failure(found, write_schedule(program.seed, []), (), default, default)
        first = self._judge(found)
        assert first is not None
        departures = self._shrink(found, first)
        trial = program.follow(departures or [])[0]
        error = self._judge(trial)
        if departures is None or error is None:
            error = compare_with_rerun(program, default) or self._unrepeatable(
                f"Run {runs} failed with {describe_error(first)}, but not when it was repeated.", found
            )
            error.__cause__ = first
            return Failure(error, write_schedule(program.seed, []), (), found.transcript, default)
        schedule = write_schedule(program.seed, departures)
        words = tuple(in_words(departure, trial.scheduler) for departure in departures)
        story = [f"Found in run {runs:,}. It is the default run, except that:", *(f"  - {line}" for line in words)]
        error.add_note("\n".join(story) if words else "It fails in the default order.")
        error.add_note(f"{advice.AGAIN} with {self._again(schedule, trial)}.")
        return Failure(error, schedule, words, trial.transcript, default)

    def _shrink(self, found: Trial, error: BaseException) -> list[Departure] | None:
        def fails(trial: Trial) -> bool:
            return _signature(self._judge(trial)) == _signature(error)

        if isinstance(error, StepLimit) and found.kernel.steps > 3 * self._patience:
            # Every try would run to the limit, so try with a lower one first.
            departures = shrink(evolve(self._program, max_steps=3 * self._patience), found, fails)
            if departures is not None and fails(self._program.follow(departures)[0]):
                return departures
        return shrink(self._program, found, fails)

    def _again(self, schedule: str, trial: Trial) -> str:
        program = self._program
        limit = program.max_steps if trial.kernel.steps >= (program.max_steps or MAX_STEPS) else None
        call = call_text(program.main, program.args, schedule=schedule, max_steps=limit)
        given = ", stand_ins=..." * bool(program.stand_ins) + ", reuse=..." * bool(program.recorded)
        return f"{call[:-1]}{given})"


def _signature(error: BaseException | None) -> object:
    """Two failures are the same if they have one type and were raised at one place."""
    places = [(frame.f_code, line) for frame, line in traceback.walk_tb(getattr(error, "__traceback__", None))]
    return type(error), places[-1:]


def _same(one: object, other: object) -> bool:
    try:  # a Ref, or NaN, is not equal to its like in another run
        return one == other or encode(one) == encode(other)
    except Unrecordable:
        return False


# In the default, they take turns, since each finds quickly what another finds slowly.
_TURNS: dict[str, tuple[type[Sampling], ...]] = {
    "mix": (POS, PCT, POS, PCT, Uniform),
    "uniform": (Uniform,),
    "pct": (PCT,),
    "pos": (POS,),
}
