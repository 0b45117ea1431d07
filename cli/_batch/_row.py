"""One row's run: simulated if it touches nothing outside, and otherwise live."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from decimal import Decimal
from typing import Any

from attrs import evolve

from ...actors import Usage, spending
from ...runtime import Effect, MissingStandIn, Run, live, simulate
from ...runtime._core import describe_error, effect_gate
from .._advice import in_flags
from .._program import Result, totals
from .._settings import RunSettings
from ._chunk import Chunk, Note, no_run

_MARGIN = Decimal("1.5")  # a row is taken to need so many times what the dearest has used
_LEAST = Decimal("0.000001")
_SHORT_AFTER_ACTING = "Its share of the batch's cap ran out after it had acted. --retry-failed runs it again."


class RowRun:
    def __init__(self, chunk: Chunk, number: int, request: str, allowance: Decimal | None) -> None:
        self._chunk, self._number, self._allowance = chunk, number, allowance
        self._settings = evolve(chunk.settings, request=request, max_usd=None)
        self._capped = self._settings if allowance is None else evolve(self._settings, max_usd=f"{allowance:f}")
        self._account: Any = None
        self._peak = Decimal(0)
        self._acted = False

    async def _main(self, settings: RunSettings) -> Result:
        """Records the same as the program alone, and knows the cost of a run that fails or is under way."""
        with spending() as self._account:
            return await self._chunk.program(settings)

    @property
    def _usage(self) -> Usage:
        return Usage() if self._account is None else self._account.usage

    @property
    def _usd(self) -> Decimal:
        usage = self._usage
        known = (part.usd for _, part in usage.agents if part.usd is not None)
        return sum(known, Decimal(0)) if usage.usd is None else usage.usd

    def simulated(self) -> Note | None:
        """None if the row reaches an effect."""
        # No real money is spent, so the allowance can stay out of the recording and the digest.
        run = simulate(self._main, self._settings, seed=self._chunk.seed, check=False)
        if isinstance(run.error, MissingStandIn):
            return None
        if self._allowance is not None and self._usage.usd is None:  # to fail as a capped run does
            run = simulate(self._main, self._capped, seed=self._chunk.seed, check=False)
        if self._allowance is not None and self._usd > self._allowance:
            return Note(row=self._number, usd="0", need=str(self._usd), short=True)
        return self._note(run, run.time)

    async def live(self, slots: asyncio.Semaphore, tell: Callable[[Note], None]) -> Note:
        @asynccontextmanager
        async def gate(effect: Effect[..., Any]) -> AsyncIterator[None]:
            async with slots:
                usd = self._usd
                if usd > self._peak or not effect.repeatable:
                    self._peak = max(self._peak, usd)
                    tell(Note(row=self._number, usd=str(self._peak), unrepeatable=not effect.repeatable))
                self._acted |= not (effect.model_call and effect.repeatable)
                yield

        effect_gate.set(gate)
        began, run_id = time.monotonic(), f"{self._chunk.batch_id}-{self._number}"
        run = await live(self._main, self._capped, run_id=run_id, seed=self._chunk.seed, check=False)
        note = self._note(run, time.monotonic() - began)
        # A pattern may go on past a member's refusal, so only the transcript is sure to show it.
        if self._allowance is not None and f"the run allows usd={self._allowance}:" in note["transcript"]:
            note["need"], note["short"], note["acted"] = str(max(2 * self._allowance, _LEAST)), True, self._acted
            if self._acted:
                note["result"]["reason"] = f"{note['result']['reason']} {_SHORT_AFTER_ACTING}".strip()
        return note

    def crashed(self, error: BaseException) -> Note:
        # Where the error passed through the user's code is left out: its path differs between machines.
        reason = in_flags(describe_error(error)).partition("Run it at a terminal")[0].strip()
        result = {**no_run(reason), "usage": totals(self._usage)}
        return Note(row=self._number, usd=str(self._usd), result=result)

    def _note(self, run: Run[Result], seconds: float) -> Note:
        result = dict(run.result) if run.error is None else self.crashed(run.error)["result"]
        result |= {"seconds": round(seconds, 6), "digest": run.transcript.digest}
        usd, transcript = self._usd, run.transcript.to_jsonl().decode()
        need = str(max(self._peak, usd) * _MARGIN)
        return Note(row=self._number, usd=str(usd), need=need, result=result, transcript=transcript)
