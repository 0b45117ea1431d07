"""One row's run, and the chunk of work that it comes in."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from decimal import Decimal
from typing import Any

from attrs import evolve, frozen

from ...actors import Usage, spending
from ...runtime import Effect, Run, live, simulate
from ...runtime._core import advice, describe_error, effect_gate
from .._errors import in_flags
from .._stored import RunResult, RunSettings, row_call
from .._teams._program import TeamProgram
from ._folder import CutOff, RowUpdate, no_run
from ._journal import BatchJournal, run_id
from ._trials import seed_of
from ._typed import packed

_MARGIN = Decimal("1.5")  # a row is taken to need so many times what the dearest has used
_LEAST = Decimal("0.000001")
_SHORT_AFTER_ACTING = "Its share of the batch's cap ran out after it had acted. --retry-failed runs it again."


@frozen(kw_only=True)
class Chunk:
    program: TeamProgram
    settings: RunSettings
    seed: int
    batch_id: str
    journal: BatchJournal | None
    name: str
    rows: tuple[tuple[int, str], ...]  # number and request
    cut_off: dict[int, CutOff]  # those of them that resume from the journal
    slots: int  # its share of the calls in flight
    usd: Decimal | None  # its share of the cap
    need: Decimal | None  # the least with which to start a row; None until a row has shown it
    spool: str
    local: bool  # whether the worker is sure to see the spool
    lane: str  # no two chunks that are out at one time have the same
    serial: int  # rises with each chunk


class RowRun:
    """One row's run: simulated if it touches nothing outside, and otherwise live."""

    def __init__(self, chunk: Chunk, number: int, request: str, allowance: Decimal | None) -> None:
        self._chunk, self._number, self._allowance = chunk, number, allowance
        self._run_id, self._seed = run_id(chunk.batch_id, number), seed_of(chunk.seed, number)
        self._settings = evolve(chunk.settings, request=request, max_usd=None)
        self._accounts: list[Any] = []  # one for each time that its code has begun
        self._answers: list[Any] = []  # as the team gave them, each time that its code has ended
        self._peak = Decimal(0)
        self._acted = False

    def _with(self, allowance: Decimal | None) -> RunSettings:
        return self._settings if allowance is None else evolve(self._settings, max_usd=f"{allowance:f}")

    @property
    def _capped(self) -> RunSettings:
        return self._with(self._allowance)

    @row_call
    async def _main(self, settings: RunSettings, instead: RunSettings | None = None) -> RunResult:
        """Records the same as the program alone, and knows the cost of a run that fails or is under way."""
        with spending() as account:
            self._accounts.append(account)
            return self._returning(await self._chunk.program(instead or settings, self._answers.append))

    def _returning(self, result: RunResult) -> RunResult:
        return result

    @property
    def _usage(self) -> Usage:
        return self._accounts[-1].usage if self._accounts else Usage()

    @property
    def _usd(self) -> Decimal:
        return known_usd(self._usage)

    def simulated(self) -> RowUpdate | None:
        """None if the row reaches an effect."""
        # No real money is spent, so the allowance can stay out of the recording and the digest.
        run = self._simulate(self._settings)
        if self._chunk.program.needs_the_world(run):
            self._accounts.clear()
            return None
        if self._allowance is not None and self._usage.usd is None:  # to fail as a capped run does
            run = self._simulate(self._capped)
        if self._allowance is not None and self._usd > self._allowance:
            return RowUpdate(row=self._number, usd="0", need=str(self._usd), short=True)
        return self._update(run, run.time)

    def _simulate(self, settings: RunSettings) -> Run[RunResult]:
        return simulate(self._main, settings, seed=self._seed, check=False, stand_ins=self._chunk.program.stand_ins)

    async def live(self, slots: asyncio.Semaphore, tell: Callable[[RowUpdate], None]) -> RowUpdate:
        @asynccontextmanager
        async def gate(effect: Effect[..., Any]) -> AsyncIterator[None]:
            async with self._admitted(effect, slots):
                self._acted |= not (effect.model_call and effect.repeatable)
                yield

        self._tell = tell
        effect_gate.set(gate)
        return await self._live()

    async def _live(self) -> RowUpdate:
        began = time.monotonic()
        run = await live(self._main, self._capped, run_id=self._run_id, seed=self._seed, check=False)
        return self._live_update(run, time.monotonic() - began)

    @asynccontextmanager
    async def _admitted(self, effect: Effect[..., Any], slots: asyncio.Semaphore) -> AsyncIterator[None]:
        async with slots:
            usd = self._usd
            if usd > self._peak or not effect.repeatable:
                self._peak = max(self._peak, usd)
                self._tell(RowUpdate(row=self._number, usd=str(self._peak), unrepeatable=not effect.repeatable))
            yield

    def _live_update(self, run: Run[RunResult], seconds: float) -> RowUpdate:
        update = self._update(run, seconds)
        if self._allowance is not None and self._was_refused(update["transcript"]):
            update["need"], update["short"], update["acted"] = more_than(self._allowance), True, self._acted
            if self._acted:
                update["result"]["reason"] = f"{update['result']['reason']} {_SHORT_AFTER_ACTING}".strip()
        return update

    def _was_refused(self, transcript: str) -> bool:
        """A pattern may go on past a member's refusal, so only the transcript is sure to show it."""
        return advice.ALLOWS.format(budget=advice.THE_RUN, name="usd", cap=self._allowance) in transcript

    def crashed(self, error: BaseException) -> RowUpdate:
        # Where the error passed through the user's code is left out: its path differs between machines.
        reason = in_flags(describe_error(error).partition(advice.HOW_TO_WAIT)[0]).strip()  # a row cannot wait
        return RowUpdate(row=self._number, usd=str(self._usd), result=no_run(reason, usage=self._usage))

    def _update(self, run: Run[RunResult], seconds: float) -> RowUpdate:
        result = dict(run.result) if run.error is None else self.crashed(run.error)["result"]
        result |= {"seconds": round(seconds, 6), "digest": run.transcript.digest}
        usd, transcript = self._usd, run.transcript.to_jsonl().decode()
        need = str(max(self._peak, usd) * _MARGIN)
        update = RowUpdate(row=self._number, usd=str(usd), need=need, result=result, transcript=transcript)
        typed = packed(self._answers[-1]) if self._answers and result["answer"] is not None else None
        return update if typed is None else update | {"typed": typed}


def more_than(allowance: Decimal) -> str:
    return str(max(2 * allowance, _LEAST))


def known_usd(usage: Usage) -> Decimal:
    known = (part.usd for _, part in usage.agents if part.usd is not None)
    return sum(known, Decimal(0)) if usage.usd is None else usage.usd
