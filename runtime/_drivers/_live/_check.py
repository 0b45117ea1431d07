"""`rehearse`: what today's code would make of a journal's unfinished runs, before it is deployed."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from attrs import evolve, frozen

from ..._effects import Boundary, EffectRequest, checked_accept
from ..._errors import CallboardError, RecordingError, ResumeError
from ..._journal import FINAL, History, Journal, StoredRun, store_of
from ..._kernel import MAX_STEPS, running_kernel
from ..._transcript import lines_of
from . import _rehearsal as rehearsal
from ._main_call import MainCall
from ._past import past_of
from ._refusals import Refusal, refuse_failure
from ._resume import Recovery

Main = Callable[..., Any]


@frozen
class ResumeCheck:
    """What a resume of one run would come to. `ids` are those that `accept=` would need, to overrule a refusal."""

    run_id: str
    status: Literal["resumes", "refused", "undecided"]
    reason: str = ""
    ids: tuple[str, ...] = ()


def rehearse(
    journal: Journal | str | os.PathLike[str],
    main: Main | Mapping[str, Main],
    /,
    *args: Any,
    run_id: str | None = None,
    accept: Iterable[str] = (),
    max_steps: int | None = MAX_STEPS,
) -> list[ResumeCheck]:
    """Tries `main` against each unfinished run of a journal, or the one named. It changes nothing, and calls no model.

    It gives a `ResumeCheck` for each run. For a journal of several functions, `main` maps their recorded names
    (`StoredRun.main`) to them. Without `args`, each run's are read from the journal, by main's annotations.

    A real resume rehearses changed code in the same way. These are its rarer rules:

    - Equal requests match recorded ones in order. A generated default in the arguments of a model's tool call is no
      change, and nor is a new field in a tool's recorded result. A call that was recorded without an `identity` takes
      that of the first call that matches it.
    - A reworded model call is lent the recorded answer. If the code later makes the very request that was recorded, the
      run stops before its next act, since the reworded one may have been another question.
    - Your own `model_call=True` effect is lent the answer of the call with its `identity`, or else of the call in its
      place. That is the wrong answer if the recorded call was dropped and this is another question.
    - A model's answer to a new call stays in the journal, even if the resume is refused. A budget counts that call only
      if the run goes on to make it.
    - A new act's blank result is None, zero, empty text or collections, or a class of blanks. Each value of a bool or
      an enum is tried. When the act really runs, it gets an id that the run has never used. If its real result leads
      elsewhere, the code is rehearsed again from there.
    - A resume is refused if the seed differs, if a recorded result no longer fits its annotation, or if the code gives
      up an act before its result or before the attempt that worked.
    - A rehearsal gives up after 2,000 new acts and timers, or 100 model calls, that bring it to no recorded act.
    """
    if running_kernel() is not None:
        raise CallboardError("rehearse() cannot be used inside a run.")
    if not all(map(callable, main.values() if isinstance(main, Mapping) else [main])):
        raise TypeError("Give the function or team, as in rehearse('runs.db', shop), or a mapping from names to them.")
    journal, accepted = journal if isinstance(journal, Journal) else Journal(journal), checked_accept(accept)
    if journal.is_file and not os.path.exists(journal):  # a gate must not open for a misspelt path
        raise RecordingError(f"There is no journal {journal.path}. Name the file that live() was given.")
    verdicts = []
    for run in journal.runs() if run_id is None else [journal.run(run_id)]:
        history = None if run.status in FINAL else store_of(journal).history(run.id)
        if history is None or history.run.status in FINAL:
            continue
        if (function := main.get(run.main) if isinstance(main, Mapping) else main) is None:
            verdicts.append(ResumeCheck(run.id, "undecided", f"It is a run of {run.main}, which was not given."))
        else:
            verdicts.append(_verdict(MainCall(function, args, run.id, None, max_steps), history, accepted))
    return verdicts


def _verdict(program: MainCall, history: History, accepted: frozenset[str]) -> ResumeCheck:
    run = history.run
    try:
        program = evolve(program, args=program.args or _arguments(program, run)).resuming(run)
        _resume(program, history, accepted)
    except rehearsal.Undecided as doubt:
        return ResumeCheck(run.id, "undecided", str(doubt))
    except Refusal as refusal:
        return ResumeCheck(run.id, "refused", refusal.reason, refusal.ids)
    except ResumeError as error:
        return ResumeCheck(run.id, "refused", str(error))
    return ResumeCheck(run.id, "resumes")


def _arguments(program: MainCall, run: StoredRun) -> tuple[Any, ...]:
    try:
        return program.arguments_of(run)
    except RecordingError as error:
        raise rehearsal.Undecided(f"Its arguments cannot be read back, so they must be given. {error}") from None


def _resume(program: MainCall, history: History, accepted: frozenset[str]) -> None:
    """As `live` does, as far as its first commit."""
    past, kernel = past_of(history), program.start_again()
    recovery = _Onlooker(past, accepted)
    try:
        for _ in recovery.catch_up(Boundary(kernel, recovery)):
            pass
    finally:
        kernel.abandon()
    if kernel.error is not None:
        recorded = lines_of(history.revisions[-1])[1:]
        refuse_failure(kernel, history, kernel.recorder.drain()[: len(recorded)] == recorded)
    if recovery.owes():
        for _ in rehearsal.rehearse(rehearsal.Script(program.start_again, accepted, {}), past, call_models=False):
            pass


class _Onlooker(Recovery):
    def begin(self, request: EffectRequest) -> None:
        self.answers(request)
