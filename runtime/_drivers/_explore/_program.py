"""A program with all that it needs to be run, and one run of it under a scheduler."""

from collections.abc import Callable, Sequence
from typing import Any

from attrs import evolve, frozen

from ..._effects import EffectRequest
from ..._errors import ReplayError, StepLimit
from ..._kernel import Kernel
from ..._transcript import Keep, Recorder, Transcript
from .._recorded import Attempt, RecordedAnswers
from .._run import Run, conclude, simulate_again
from .._simulate import run_to_end
from .._stand_ins import Simulator, StandIns, stand_in_name
from ._schedule import Departure, Follow, read_schedule
from ._scheduler import SearchScheduler


@frozen
class Trial:
    """A run that has ended."""

    kernel: Kernel
    scheduler: SearchScheduler
    simulator: Simulator

    @property
    def error(self) -> BaseException | None:
        if isinstance(self.kernel.error, StepLimit) and self.scheduler.delayed_until > self.kernel.clock.now:
            return None  # timers used up the steps while it waited out an injected delay
        return self.kernel.error

    @property
    def transcript(self) -> Transcript:
        return self.kernel.recorder.finish()


@frozen
class Program:
    main: Callable[..., Any]
    args: tuple[Any, ...]
    seed: int
    stand_ins: StandIns | None
    max_steps: int | None
    recorded: tuple[Transcript, ...] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Neither an effect nor a transcript can be pickled, so they travel as a name and as bytes."""
        stand_ins = {stand_in_name(key): value for key, value in (self.stand_ins or {}).items()}
        recorded = self.recorded and [transcript.to_jsonl() for transcript in self.recorded]
        return _rebuild, (self.main, self.args, self.seed, stand_ins, self.max_steps, recorded)

    def run(self, scheduler: SearchScheduler, record: Keep = "memory") -> Trial:
        kernel = Kernel(Recorder(self.seed, self.args, record), self.seed, self.max_steps)
        simulator = Simulator(self.stand_ins, None if self.recorded is None else _Answers(self.recorded))
        scheduler.attach(simulator.attach(kernel), simulator)
        kernel.start(self.main, self.args)
        run_to_end(kernel)
        return Trial(kernel, scheduler, simulator)

    def follow(self, departures: Sequence[Departure], record: Keep = "memory") -> tuple[Trial, list[Departure]]:
        """The run with these departures, and those of them that made a difference."""
        follow, faults = Follow(departures), {departure.kind for departure in departures} - {"hold", "choose"}
        trial = self.run(SearchScheduler(follow, faults, len(departures)), record)
        return trial, [departure for departure in departures if departure in follow.used]

    def repeat(self, schedule: str, check: bool, record: Keep) -> Run[Any]:
        """What `simulate(schedule=...)` does."""
        seed, departures = read_schedule(schedule)
        if self.seed not in (0, seed):
            raise ValueError(f"The schedule has its own seed, {seed}. Leave out seed={self.seed}.")
        trial, used = evolve(self, seed=seed).follow(departures, record)
        error = None
        if unused := [departure for departure in departures if departure not in used]:
            error = ReplayError(
                f"The schedule no longer fits the code: the run had no place for {unused[0]}. "
                "Explore again; if the bug has been mended, drop the schedule."
            )
        return conclude(trial.kernel, check, simulate_again(self.main, self.args, schedule=schedule), error)


def _rebuild(*fields: Any) -> Program:
    *rest, recorded = fields
    return evolve(Program(*rest), recorded=recorded and tuple(map(Transcript.from_jsonl, recorded)))


class _Answers(RecordedAnswers):
    """An attempt that only an injected fault made necessary gets the answer that was lost."""

    def __init__(self, transcripts: Sequence[Transcript]) -> None:
        super().__init__(transcripts)
        self._given: dict[str, Attempt] = {}
        self._on_their_way: dict[EffectRequest, Attempt] = {}

    def take(self, request: EffectRequest) -> Attempt | None:
        if request.traits.faults:
            return self._take_for_a_client(request)
        lost = self._given.get(request.id)
        if lost is not None and "value" in (lost.result or {}):
            return lost
        if attempt := super().take(request):
            self._given[request.id] = attempt
        return attempt or lost

    def _take_for_a_client(self, request: EffectRequest) -> Attempt | None:
        """Another library's client tries again under a new id, so all answers that never arrived are put back."""
        for over in [it for it in reversed(self._on_their_way) if it.future.done()]:
            unheard = self._on_their_way.pop(over)
            if over.future.cancelled() or over.future.exception():
                self.put_back(unheard)
        if (attempt := super().take(request)) and attempt.finished:
            self._on_their_way[request] = attempt
        return attempt
