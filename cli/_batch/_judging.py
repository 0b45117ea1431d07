"""The runs that scorers make: recorded in the batch's folder, held to its caps, and paid for once.

A run is first simulated with the answers in its recording. One that asks anything else has changed, and goes live.
"""

import asyncio
import inspect
import os
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import ExitStack, asynccontextmanager, suppress
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from typing import Any

from ...actors import Budget, External, Usage, spending
from ...runtime import (
    Effect,
    Journal,
    MissingStandIn,
    RecordingError,
    ReplayError,
    Run,
    Transcript,
    live,
    replay,
    simulate,
)
from ...runtime._core import RecordedAnswers, effect_gate, key_of, paid_before
from .._errors import BadInput
from .._teams._results import result_in, usage_of_turns
from .._teams._source import TeamSource
from ._code import team_code
from ._folder import TICK, BatchFolder, Unwritable
from ._row import known_usd
from ._scorers import NoScore

_COUNTED = Budget(tokens=10**15)  # under any cap, a call whose server reports no tokens is estimated
_AT_THE_CAP = "The batch reached its cap before the judge had ruled. A higher --max-usd goes on."
_NO_PRICE = "The batch has a cap, but the price of the judge's model is unknown. Give its Model a price=."


class Later(BaseException):
    """A judge has to spend while rows are running, which hold the caps. No scorer's `except` is to catch it."""


class JudgeRun:
    """`path` is that of its recording, in the folder."""

    def __init__(self, path: str, main: Callable[..., Any], args: tuple[Any, ...], seed: int, deps: Any = None) -> None:
        self.path, self.args, self.seed, self.deps = path, args, seed, deps
        self._main = main
        self._account: Any = None
        self.earlier: Transcript | None = None  # whose finished model calls it need not make again
        self.counted = Decimal(0)  # how much of its usage the batch has taken as spent
        self.stopped = False  # whether a team in it ended without a ruling
        self.is_recorded = self.is_new = False  # new if it was paid for just now

    def main(self, budget: Budget | None) -> Callable[..., Any]:
        async def judge(*args: Any) -> Any:
            with spending(budget) as self._account:
                result = self._main(*args)
                return await result if inspect.isawaitable(result) else result

        return judge

    @property
    def usage(self) -> Usage:
        return Usage() if self._account is None else self._account.usage


class JudgeRuns:
    """For each run, the folder's facts keep the code of the effects that it called, and its id while it is under way.

    Until it ends, a live run is in a journal of the folder's own, so that a kill loses no finished call.
    """

    def __init__(self, folder: BatchFolder, cap: Decimal | None, retry: bool, stack: ExitStack) -> None:
        self._folder, self._cap, self._retry, self._stack = folder, cap, retry, stack
        self.may_spend = False
        self._budget = None if cap is None else _COUNTED
        self._code_of = cache(_code_of)
        self._opened: Journal | None = None
        self._running: list[JudgeRun] = []
        self._waiting: list[JudgeRun] = []  # once for each call that waits for money
        self._calls = 0  # that have their money, and have not ended
        self._is_spent = False

    def recalled(self, judge: JudgeRun, anew: bool) -> Run[Any] | None:
        """None if it has to make a call. Raises `Later`.

        With `anew` it asks again: what failed in its recording, or else everything.
        """
        stored = self._stored(judge)
        if stored is not None and (not anew or any("error" in it.encoded for it in stored.filter("result"))):
            judge.earlier = stored
        run = self._simulate(judge, stored := None if anew else stored)
        if run is not None and not run.transcript.filter(("effect", "turn")):
            return run
        if not self.may_spend and (run is None or judge.usage.usd != 0):
            raise Later
        if run is None:
            return None
        if stored is None or _gist(stored) != _gist(run.transcript):
            if not run.transcript.filter("effect"):  # a script's costs are made up, and count as a row's do
                if problem := self._problem(judge):
                    raise NoScore(problem)
                self._count(judge)
            self._keep(judge, run.transcript)
        judge.is_recorded = True
        return run

    def _simulate(self, judge: JudgeRun, stored: Transcript | None) -> Run[Any] | None:
        run = simulate(judge.main(self._budget), *judge.args, seed=judge.seed, reuse=stored, check=False)
        return None if isinstance(run.error, MissingStandIn) else run

    def _stored(self, judge: JudgeRun) -> Transcript | None:
        with suppress(RecordingError):  # there is none, or a power cut has damaged it
            stored = Transcript.read(self._folder.path / judge.path)
            return stored if self._is_todays(self._folder.fact(judge.path, {})) else None
        return None

    def _is_todays(self, code: dict[str, Any]) -> bool:
        """A recording does not show what an effect's body did with a request."""
        return all(self._code_of(module) == digests for module, digests in code.items())

    async def paid(self, judge: JudgeRun, slots: asyncio.Semaphore) -> Run[Any]:
        """It needs a task of its own."""
        if self._is_spent:
            raise NoScore(_AT_THE_CAP)
        fact = f"{judge.path} under way"
        begun, resumes = self._begun(judge, fact)

        @asynccontextmanager
        async def gate(effect: Effect[..., Any]) -> AsyncIterator[None]:
            await self._room_for(judge)
            if not (module := _module_of(effect.body)).startswith("callboard."):
                begun["code"][module] = self._code_of(module)
            self._folder.remember(fact, begun)
            self._count(judge)
            self._calls += 1
            try:
                async with slots:
                    yield
            finally:
                self._calls -= 1

        earlier = RecordedAnswers([judge.earlier] if judge.earlier else [])
        if judge.earlier:
            begun["code"] |= self._folder.fact(judge.path, {})
        effect_gate.set(gate)
        paid_before.set(earlier.model_answer)
        self._running.append(judge)
        try:
            main, options = judge.main(self._budget), {"seed": judge.seed, "deps": judge.deps, "check": False}
            run: Run[Any] = await live(main, *judge.args, journal=self._journal, run_id=begun["id"], **options)
        except NoScore:
            if not (resumes or judge.counted or begun["code"]):  # or a resume would take the refused call for lost
                self._journal.delete(begun["id"])
            raise
        except RecordingError as error:
            raise Unwritable(str(error).removesuffix(".")) from None
        finally:
            self._running.remove(judge)
        self._count(judge, less=_cost_of(earlier.answered, run.transcript))
        if run.status == "waiting":  # and stays in the journal, so that the next start pays nothing to come as far
            waits = f"asks {run.questions[0].text!r}" if run.questions else "waits for a message or a date"
            raise NoScore(f"The judge {waits}, and a batch cannot wait. --retry-failed starts it again.")
        (self._folder.path / judge.path).unlink(missing_ok=True)  # or a kill could leave it with the new one's code
        self._folder.remember(judge.path, begun["code"])
        self._folder.commit()
        self._keep(judge, run.transcript)
        self._folder.remember(fact, None)
        self._folder.commit()
        await asyncio.to_thread(self._journal.delete, begun["id"])
        judge.is_recorded = judge.is_new = True
        if resumes:  # so that its usage is without the lost calls, as it will be at the next start
            self._simulate(judge, run.transcript)
        return run

    def _begun(self, judge: JudgeRun, fact: str) -> tuple[dict[str, Any], bool]:
        """The run to go on with, and whether it had begun. A new one has new idempotency keys."""
        judge.counted = Decimal(0)
        if begun := self._folder.fact(fact):
            with suppress(LookupError):
                past = self._journal.transcript(begun["id"])
                anew = self._retry and self._journal.run(begun["id"]).status == "waiting"
                if not anew and self._is_todays(begun["code"]) and past.header["seed"] == judge.seed:
                    so_far = replay(past, judge.main(self._budget), *judge.args, check=False)
                    if not isinstance(so_far.error, ReplayError):
                        judge.counted = known_usd(judge.usage)
                        return begun, True
                self._journal.delete(begun["id"])
        self._folder.remember(fact, begun := {"id": f"judge-{os.urandom(12).hex()}", "code": {}})
        self._folder.commit()
        return begun, False

    async def _room_for(self, judge: JudgeRun) -> None:
        """A call reserves its worst case, so one that does not fit may fit when others have ended.

        The oldest run goes first, so that the last dollars finish a few rulings, and do not begin many.
        """
        self._waiting.append(judge)
        try:
            while True:
                if judge is next(it for it in (*self._running, judge) if it in self._waiting):
                    if not (problem := self._problem(judge)):
                        return
                    if problem != _AT_THE_CAP or not (self._calls or set(self._running) - set(self._waiting)):
                        self._is_spent |= problem == _AT_THE_CAP
                        raise NoScore(problem)
                await asyncio.sleep(TICK / 10)
        finally:
            self._waiting.remove(judge)

    def _problem(self, judge: JudgeRun) -> str:
        if self._cap is None:
            return ""
        if (usd := judge.usage.usd) is None:
            return _NO_PRICE
        return _AT_THE_CAP if usd > judge.counted and self._folder.spent + usd - judge.counted > self._cap else ""

    def _count(self, judge: JudgeRun, less: Decimal = Decimal(0)) -> None:
        usd = known_usd(judge.usage)
        self._folder.remember("spent", str(self._folder.spent + usd - judge.counted - less))
        self._folder.commit()
        judge.counted = usd

    def _keep(self, judge: JudgeRun, transcript: Transcript) -> None:
        path = self._folder.path / judge.path
        path.parent.mkdir(parents=True, exist_ok=True)
        (draft := path.with_suffix(".part")).write_bytes(transcript.to_jsonl())
        draft.replace(path)

    @property
    def _journal(self) -> Journal:
        if self._opened is None:
            (path := self._folder.judges_journal).parent.mkdir(exist_ok=True)
            self._opened = Journal(path)
            self._stack.callback(self._tidy, self._opened, path)
            self._stack.enter_context(self._opened.kept_open())
        return self._opened

    def _tidy(self, journal: Journal, path: Path) -> None:
        with suppress(OSError, RecordingError):
            if not journal.runs(limit=1):
                for file in path.parent.glob(f"{path.name}*"):
                    file.unlink()
                self._folder.tidy()


def _cost_of(calls: Collection[tuple[str, int]], transcript: Transcript) -> Decimal:
    """Of the turns that made only such calls."""
    if not calls:
        return Decimal(0)
    usage = usage_of_turns(transcript, lambda made: bool(made) and all(key_of(it) in calls for it in made))
    return Decimal(str(usage["usd"] or 0))


def _module_of(function: Any) -> str:
    """Of the code that does the work, behind any partial or `External`."""
    if isinstance(function, partial):
        return _module_of(function.func)
    if isinstance(owner := getattr(function, "__self__", None), External):
        return _module_of(owner.function)
    return str(getattr(function, "__module__", ""))


def _code_of(module: str) -> dict[str, str]:
    try:
        return team_code(TeamSource(f"{module}:"))
    except BadInput:  # it is gone, or has no file
        return {}


def _gist(transcript: Transcript) -> tuple[Any, ...]:
    """All but its times, which a simulation repeats only roughly."""
    return transcript.header["args"], transcript.turns(), result_in(transcript)
