"""Scores finished runs, with several judges under way at a time."""

import asyncio
import inspect
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import copy_context
from decimal import Decimal
from functools import partial
from typing import Any

from ...actors import Usage
from ...runtime import Run
from ...runtime._core import advice, live_host
from .._errors import explain
from .._stored import totals
from ._chunk import SLOTS, own_runner
from ._folder import TICK, BatchFolder, Unwritable, judges_recording_of
from ._judging import JudgeRun, JudgeRuns, Later
from ._scorers import FinishedRun, NoScore, Scorer, no_ruling, score_in
from ._trials import seed_of

Scored = dict[str, Any]  # the fields that a result gains
Pending = Scored | asyncio.Task[Scored]

_RETRY = "(If the judge was at fault, --retry-failed asks it again.)"


class Scoring:
    """Its caller runs no loop, so that a plain function is called as in a script, and can start one."""

    def __init__(
        self,
        scorer: Scorer,
        folder: BatchFolder,
        stack: ExitStack,
        cap: Decimal | None,
        in_flight: int,
        seed: int = 0,
        retry_failed: bool = False,
    ) -> None:
        self._scorer, self._in_flight, self._seed, self._retry = scorer, in_flight, seed, retry_failed
        self._runs = JudgeRuns(folder, cap, retry_failed, stack.enter_context(ExitStack()))
        self._slots = asyncio.Semaphore(in_flight)
        self._tasks: set[asyncio.Task[Scored]] = set()
        stack.callback(self._cancel)

    def let_judges_spend(self) -> None:
        """Once no row is running."""
        self._runs.may_spend = True

    @property
    def is_full(self) -> bool:
        return len(self._tasks) >= self._in_flight

    def start(self, number: int, run: FinishedRun) -> Pending:
        """A task moves only in `wait`. Raises `Later`."""
        if run.result["answer"] is None:
            return {"score": 0.0}
        judges: list[JudgeRun] = []
        scored = self._attempt(number, run, judges, anew=())
        failed = isinstance(scored, dict) and "score_error" in scored
        if self._retry and failed and judges and all(it.is_recorded and not it.is_new for it in judges):
            stopped = {it.path for it in judges if it.stopped}
            return self._attempt(number, run, [], anew=stopped or {it.path for it in judges})
        return scored

    def _attempt(self, number: int, run: FinishedRun, judges: list[JudgeRun], anew: Collection[str]) -> Pending:
        """The judges whose paths are in `anew` are asked again."""
        scored: Scored = {}

        def new_judge(main: Callable[..., Any], args: tuple[Any, ...], seed: int | None, deps: Any = None) -> JudgeRun:
            seed = seed_of(self._seed, number) if seed is None else seed
            judges.append(JudgeRun(judges_recording_of(number, len(judges) + 1), main, args, seed, deps))
            return judges[-1]

        with _noting(scored, judges):
            main, text = self._scorer.call_for(run)
            if not self._scorer.is_async:
                value = copy_context().run(self._call, partial(main, text), new_judge, anew)
                if not inspect.isawaitable(value):
                    scored |= score_in(value, judged=bool(judges))
                    return scored
                getattr(value, "close", lambda: None)()  # it is made again, in a run
            judge = new_judge(main, (text,), None)
            if (recalled := self._runs.recalled(judge, judge.path in anew)) is None:
                self._tasks.add(task := own_runner().get_loop().create_task(self._paid(judges)))
                return task
            scored |= _score_of(recalled, judge)
        return scored

    def _call(self, function: Callable[[], Any], new_judge: Callable[..., JudgeRun], anew: Collection[str]) -> Any:
        """A run that a plain function starts with `live_sync` is a judge's too."""
        refusals: list[BaseException] = []
        slots = defaultdict[object, asyncio.Semaphore](partial(asyncio.Semaphore, self._in_flight))  # for each loop

        async def host(main: Callable[..., Any], args: Any, seed: int | None, deps: Any, check: bool) -> Run[Any]:
            judge, alone = new_judge(main, args, seed, deps), copy_context()
            alone.run(live_host.set, None)
            try:
                if (run := self._runs.recalled(judge, judge.path in anew)) is None:
                    paid = self._runs.paid(judge, slots[asyncio.get_running_loop()])
                    run = await asyncio.create_task(paid, context=alone)
                _check_rulings(run, judge)
            except (Later, NoScore, Unwritable) as refusal:
                refusals.append(refusal)
                raise
            if check and run.error is not None:
                raise run.error
            return run

        live_host.set(host)
        try:
            return function()
        finally:
            if refusals:  # whatever the function has made of that
                raise refusals[0]

    async def _paid(self, judges: list[JudgeRun]) -> Scored:
        scored: Scored = {}
        with _noting(scored, judges):
            scored |= _score_of(await self._runs.paid(judges[-1], self._slots), judges[-1])
        return scored

    def wait(self) -> None:
        """For a task to end, or for a moment."""
        if self._tasks:
            waiting = asyncio.wait(self._tasks, timeout=TICK, return_when=asyncio.FIRST_COMPLETED)
            self._tasks = own_runner().run(waiting)[1]

    def _cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            own_runner().run(asyncio.wait(self._tasks))


def _score_of(run: Run[Any], judge: JudgeRun) -> Scored:
    _check_rulings(run, judge)
    if run.error is not None:
        raise NoScore(explain(run.error))
    return score_in(run.result, judged=judge.is_recorded)


def _check_rulings(run: Run[Any], judge: JudgeRun) -> None:
    """A function would take a failed judge's None for no opinion, or for a no."""
    ends = (it.data for it in run.transcript.filter("finish") if it.actor.count("/") == 1)
    for end in ends:
        if end.get("stop", "done") != "done" and end.get("reason") != advice.CANCELLED:
            judge.stopped = True
            raise no_ruling(end["stop"], end.get("reason", ""))


@contextmanager
def _noting(scored: Scored, judges: list[JudgeRun]) -> Iterator[None]:
    """Adds the scorer's error, and what its judges used."""
    try:
        yield
    except Unwritable:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and error.code:  # one that says success would pass a gate
            raise
        hint = f" {_RETRY}" if judges and all(judge.is_recorded for judge in judges) else ""
        scored |= {"score": None, "score_error": explain(error) + hint}
    if recorded := [judge for judge in judges if judge.is_recorded]:
        scored["judge_usage"] = totals(sum((judge.usage for judge in recorded), Usage()))
        scored["judge_recordings"] = [judge.path for judge in recorded]


def score_run(
    scorer: Scorer, run: FinishedRun, max_usd: Decimal | None = None, record: str | os.PathLike[str] | None = None
) -> Scored:
    """Scores a run that is in no batch. If a judge takes part, its transcript is written to `record`.

    No loop may be running in this thread.
    """
    with tempfile.TemporaryDirectory() as aside, closing(BatchFolder(aside)) as folder, ExitStack() as stack:
        scoring = Scoring(scorer, folder, stack, max_usd, SLOTS)
        scoring.let_judges_spend()
        scored = scoring.start(1, run)
        while not isinstance(scored, dict):
            scoring.wait()
            scored = scored.result() if scored.done() else scored
        if (paths := scored.pop("judge_recordings", None)) and record is not None:
            shutil.copyfile(folder.path / paths[-1], record)
        return scored
