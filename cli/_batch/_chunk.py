"""A chunk of a batch's rows, and how a worker runs it: many rows at a time, within its shares of the limits."""

import asyncio
import atexit
import os
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import copy_context
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any

from attrs import evolve, frozen

from ...actors import Usage, spending
from ...runtime import CallboardError, Effect, MissingStandIn, Run, live, simulate
from ...runtime._core import advice, describe_error, effect_gate
from .._errors import in_flags
from .._stored import RunResult, RunSettings, row_call
from .._teams._program import TeamProgram
from ._folder import Recalled, RowUpdate, Spool, no_run
from ._workers import claim

TICK = 0.1  # seconds between looks at a spool
_WAVES = 4  # without a spool, how many live rows each slot runs before it reports
_ROUNDED = Context(prec=6, rounding=ROUND_DOWN)
_MARGIN = Decimal("1.5")  # a row is taken to need so many times what the dearest has used
_LEAST = Decimal("0.000001")
_SHORT_AFTER_ACTING = "Its share of the batch's cap ran out after it had acted. --retry-failed runs it again."

_here = threading.local()


@frozen(kw_only=True)
class Chunk:
    program: TeamProgram
    settings: RunSettings
    seed: int
    batch_id: str
    rows: tuple[tuple[int, str], ...]  # number and request
    slots: int  # its share of the calls in flight
    usd: Decimal | None  # its share of the cap
    need: Decimal | None  # the least with which to start a row; None until a row has shown it
    spool: str
    local: bool  # whether the worker is sure to see the spool
    lane: str  # no two chunks that are out at one time have the same
    serial: int  # rises with each chunk


class _Unwritable(OSError):
    """The batch's trouble, which must not pass for a row's."""


def run_chunk(chunk: Chunk, tick: Callable[[], None] = lambda: None) -> list[RowUpdate] | None:
    """The updates that no spool took; a row with none was not started. None if another worker died of the chunk."""
    if not chunk.local and not claim(chunk.lane, chunk.serial):
        return None
    return _runner().run(_ChunkRun(chunk, tick).run(), context=copy_context())


def _runner() -> asyncio.Runner:
    """One loop for all chunks, since a team's own semaphore or client belongs to the first loop that uses it.

    A runner also turns Ctrl-C into a cancellation, so that it cannot pass for a row's failure.
    """
    if getattr(_here, "pid", None) != os.getpid():
        _here.pid, _here.runner = os.getpid(), asyncio.Runner(loop_factory=asyncio.new_event_loop)
        atexit.register(_here.runner.get_loop().close)
    runner: asyncio.Runner = _here.runner
    return runner


class _ChunkRun:
    def __init__(self, chunk: Chunk, tick: Callable[[], None]) -> None:
        self._chunk, self._tick, self._waiting = chunk, tick, deque(chunk.rows)
        self._free, self._need = chunk.usd, chunk.need
        self._spool = Spool(chunk.spool) if chunk.local or os.path.exists(chunk.spool) else None
        self._updates: list[RowUpdate] = []
        self._running: dict[asyncio.Task[RowUpdate], Decimal | None] = {}  # with each one's allowance
        self._slots = asyncio.Semaphore(chunk.slots)
        self._simulates = not chunk.program.has_models
        self._went_live = 0

    async def run(self) -> list[RowUpdate]:
        try:
            if self._spool is not None:
                self._spool.write(None)
            while (can_start := self._can_start()) or self._running:
                if can_start:
                    self._start()
                await self._collect(wait=not can_start)
        except Recalled:
            pass
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)
        return self._updates

    def _can_start(self) -> bool:
        slots = self._chunk.slots
        if not self._waiting or len(self._running) >= slots:
            return False
        if self._spool is None and self._went_live >= _WAVES * slots:
            return False
        if self._free is None or len(self._waiting) == len(self._chunk.rows):
            return True
        return self._need is not None and self._need <= self._free  # the first row goes alone, to show the need

    def _allow(self) -> Decimal | None:
        """Sets aside the next row's dollars: an even part of what is free, or what a row needs if that is more."""
        if self._free is None:
            return None
        starting = min(self._chunk.slots - len(self._running), len(self._waiting))
        wanted = self._free if self._need is None else max(self._need, self._free / starting)
        allowance = Decimal(f"{_ROUNDED.normalize(min(wanted, self._free)):f}")
        self._free -= allowance
        return allowance

    def _start(self) -> None:
        allowance = self._allow()
        row = _RowRun(self._chunk, *self._waiting.popleft(), allowance)
        try:
            update = row.simulated() if self._simulates else None
        except (Exception, SystemExit) as error:
            update = row.crashed(error)
        if update is None:
            self._went_live += 1
            self._running[asyncio.create_task(self._live(row))] = allowance
        else:
            self._finish(update, allowance)

    async def _live(self, row: "_RowRun") -> RowUpdate:
        try:
            return await row.live(self._slots, self._tell)
        except (Recalled, _Unwritable):
            raise
        except (Exception, SystemExit) as error:
            return row.crashed(error)

    async def _collect(self, wait: bool) -> None:
        await asyncio.sleep(0)
        if wait:
            await asyncio.wait(self._running, timeout=TICK, return_when=asyncio.FIRST_COMPLETED)
            if self._spool is not None:
                self._spool.check()
        for task in [task for task in self._running if task.done()]:
            self._finish(task.result(), self._running.pop(task))
        self._tick()

    def _finish(self, update: RowUpdate, allowance: Decimal | None) -> None:
        if self._free is not None and allowance is not None:
            self._free += allowance - Decimal(update["usd"])
            self._need = max(self._need or Decimal(0), Decimal(update.get("need", 0)))
        if self._spool is None:
            self._updates.append(update)
        self._tell(update)

    def _tell(self, update: RowUpdate) -> None:
        if self._spool is not None:
            try:
                self._spool.write(update)
            except OSError as error:
                raise _Unwritable(error.errno, error.strerror, self._spool.path) from None
        elif update.get("unrepeatable"):
            raise CallboardError(
                "An effect with repeatable=False was not begun, since this worker cannot note that in the batch's "
                "folder. Give every worker the folder at the same path, and run again with --retry-failed."
            )


class _RowRun:
    """One row's run: simulated if it touches nothing outside, and otherwise live."""

    def __init__(self, chunk: Chunk, number: int, request: str, allowance: Decimal | None) -> None:
        self._chunk, self._number, self._allowance = chunk, number, allowance
        self._settings = evolve(chunk.settings, request=request, max_usd=None)
        self._capped = self._settings if allowance is None else evolve(self._settings, max_usd=f"{allowance:f}")
        self._account: Any = None
        self._peak = Decimal(0)
        self._acted = False

    @row_call
    async def _main(self, settings: RunSettings) -> RunResult:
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

    def simulated(self) -> RowUpdate | None:
        """None if the row reaches an effect."""
        # No real money is spent, so the allowance can stay out of the recording and the digest.
        run = simulate(self._main, self._settings, seed=self._chunk.seed, check=False)
        if isinstance(run.error, MissingStandIn):
            return None
        if self._allowance is not None and self._usage.usd is None:  # to fail as a capped run does
            run = simulate(self._main, self._capped, seed=self._chunk.seed, check=False)
        if self._allowance is not None and self._usd > self._allowance:
            return RowUpdate(row=self._number, usd="0", need=str(self._usd), short=True)
        return self._update(run, run.time)

    async def live(self, slots: asyncio.Semaphore, tell: Callable[[RowUpdate], None]) -> RowUpdate:
        @asynccontextmanager
        async def gate(effect: Effect[..., Any]) -> AsyncIterator[None]:
            async with slots:
                usd = self._usd
                if usd > self._peak or not effect.repeatable:
                    self._peak = max(self._peak, usd)
                    tell(RowUpdate(row=self._number, usd=str(self._peak), unrepeatable=not effect.repeatable))
                self._acted |= not (effect.model_call and effect.repeatable)
                yield

        effect_gate.set(gate)
        began, run_id = time.monotonic(), f"{self._chunk.batch_id}-{self._number}"
        run = await live(self._main, self._capped, run_id=run_id, seed=self._chunk.seed, check=False)
        update = self._update(run, time.monotonic() - began)
        # A pattern may go on past a member's refusal, so only the transcript is sure to show it.
        refusal = advice.ALLOWS.format(budget=advice.THE_RUN, name="usd", cap=self._allowance)
        if self._allowance is not None and refusal in update["transcript"]:
            update["need"], update["short"], update["acted"] = str(max(2 * self._allowance, _LEAST)), True, self._acted
            if self._acted:
                update["result"]["reason"] = f"{update['result']['reason']} {_SHORT_AFTER_ACTING}".strip()
        return update

    def crashed(self, error: BaseException) -> RowUpdate:
        # Where the error passed through the user's code is left out: its path differs between machines.
        reason = in_flags(describe_error(error).partition(advice.HOW_TO_WAIT)[0]).strip()  # a row cannot wait
        return RowUpdate(row=self._number, usd=str(self._usd), result=no_run(reason, usage=self._usage))

    def _update(self, run: Run[RunResult], seconds: float) -> RowUpdate:
        result = dict(run.result) if run.error is None else self.crashed(run.error)["result"]
        result |= {"seconds": round(seconds, 6), "digest": run.transcript.digest}
        usd, transcript = self._usd, run.transcript.to_jsonl().decode()
        need = str(max(self._peak, usd) * _MARGIN)
        return RowUpdate(row=self._number, usd=str(usd), need=need, result=result, transcript=transcript)
