"""How a worker runs a chunk of a batch's rows: many at a time, within its shares of the limits."""

import asyncio
import atexit
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from decimal import ROUND_DOWN, Context, Decimal

from ...runtime import CallboardError
from ._folder import TICK, Recalled, RowUpdate, Spool, Unwritable, charge
from ._resuming import JournaledRow
from ._row import Chunk, RowRun
from ._workers import claim

SLOTS = 16  # calls in flight on each worker, unless the batch has a limit
_WAVES = 4  # without a spool, how many live rows each slot runs before it reports
_ROUNDED = Context(prec=6, rounding=ROUND_DOWN)

_here = threading.local()


def run_chunk(chunk: Chunk, tick: Callable[[], None] = lambda: None) -> list[RowUpdate] | None:
    """The updates that no spool took; a row with none was not started. None if another worker died of the chunk.

    `tick` is called now and then, with the loop at rest, so that a score function can run a loop of its own.
    """
    if not chunk.local and not claim(chunk.lane, chunk.serial):
        return None
    if chunk.journal is not None:
        chunk.journal.check_shared()
    with nullcontext() if chunk.journal is None else chunk.journal.journal.kept_open():
        runner = own_runner()
        task = runner.get_loop().create_task(_ChunkRun(chunk).run())
        try:
            while runner.run(asyncio.wait([task], timeout=TICK))[1]:
                tick()
        finally:
            if task.cancel():
                runner.run(asyncio.wait([task]))
        return task.result()


def own_runner() -> asyncio.Runner:
    """One loop for all chunks, since a team's own semaphore or client belongs to the first loop that uses it.

    A runner also turns Ctrl-C into a cancellation, so that it cannot pass for a row's failure.
    """
    if getattr(_here, "pid", None) != os.getpid():
        _here.pid, _here.runner = os.getpid(), asyncio.Runner(loop_factory=asyncio.new_event_loop)
        atexit.register(_here.runner.get_loop().close)
    runner: asyncio.Runner = _here.runner
    return runner


class _ChunkRun:
    def __init__(self, chunk: Chunk) -> None:
        self._chunk, self._waiting = chunk, deque(chunk.rows)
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
        chunk, (number, request) = self._chunk, self._waiting.popleft()
        if chunk.journal is None:
            row = RowRun(chunk, number, request, allowance)
        else:
            row = JournaledRow(chunk, number, request, allowance, chunk.journal, self._spool is not None)
        try:
            update = row.simulated() if self._simulates else None
        except (Exception, SystemExit) as error:
            update = row.crashed(error)
        if update is None:
            self._went_live += 1
            self._running[asyncio.create_task(self._live(row))] = allowance
        else:
            self._finish(update, allowance)

    async def _live(self, row: RowRun) -> RowUpdate:
        try:
            return await row.live(self._slots, self._tell)
        except (Recalled, Unwritable):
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

    def _finish(self, update: RowUpdate, allowance: Decimal | None) -> None:
        if self._free is not None and allowance is not None:
            self._free += allowance - charge(update)
            if "need" in update or "counted" not in update:
                self._need = max(self._need or Decimal(0), Decimal(update.get("need", 0)))
        if self._spool is None:
            self._updates.append(update)
        self._tell(update)

    def _tell(self, update: RowUpdate) -> None:
        if self._spool is not None:
            try:
                self._spool.write(update)
            except OSError as error:
                raise Unwritable(error.errno, error.strerror, self._spool.path) from None
        elif update.get("unrepeatable"):
            raise CallboardError(
                "An effect with repeatable=False was not begun, since this worker cannot note that in the batch's "
                "folder. Give every worker the folder at the same path, and run again with --retry-failed."
            )
