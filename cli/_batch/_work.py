"""What a worker does with a chunk: runs its rows, many at a time, within its shares."""

import asyncio
import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from decimal import ROUND_DOWN, Context, Decimal

from ._chunk import Chunk, Note, Recalled, Spool
from ._code import dask_worker
from ._row import RowRun

TICK = 0.1  # seconds between looks at a spool
_WAVES = 4  # without a spool, how many live rows each place runs before it reports
_ROUNDED = Context(prec=6, rounding=ROUND_DOWN)

_here = threading.local()


def work(chunk: Chunk, tick: Callable[[], None] = lambda: None) -> list[Note] | None:
    """The notes that no spool took; rows that have none were not started. None if another worker died of the chunk."""
    if not chunk.local and is_rerun(chunk.seat, chunk.serial):
        return None
    loop = _loop()
    task = loop.create_task(_Work(chunk, tick).run())
    try:
        return loop.run_until_complete(task)
    finally:
        if not task.done():  # Ctrl-C
            task.cancel()
            loop.run_until_complete(asyncio.wait([task]))


def _loop() -> asyncio.AbstractEventLoop:
    """One for all chunks, since a team's own semaphore or client belongs to the first loop that uses it."""
    if getattr(_here, "pid", None) != os.getpid():
        _here.pid, _here.loop = os.getpid(), asyncio.new_event_loop()
        atexit.register(_here.loop.close)
    loop: asyncio.AbstractEventLoop = _here.loop
    return loop


def is_rerun(seat: str, serial: int) -> bool:
    """Dask gives a dead worker's task to another, which would spend the same share again."""
    if dask_worker() is None:
        return False
    client, key = sys.modules["distributed"].get_client(), ["callboard", seat]
    if client.get_metadata(key, default=0) >= serial:
        return True
    client.set_metadata(key, serial)
    return False


class _Work:
    def __init__(self, chunk: Chunk, tick: Callable[[], None]) -> None:
        self._chunk, self._tick, self._waiting = chunk, tick, deque(chunk.rows)
        self._free, self._need = chunk.usd, chunk.need
        self._spool = Spool(chunk.spool) if chunk.local or os.path.exists(chunk.spool) else None
        self._notes: list[Note] = []
        self._running: dict[asyncio.Task[Note], Decimal | None] = {}  # with each one's allowance
        self._places = asyncio.Semaphore(chunk.places)
        self._simulates = not chunk.program.has_models
        self._went_live = 0

    async def run(self) -> list[Note]:
        try:
            if self._spool is not None:
                self._spool.write(None)
            while (started := self._start()) or self._running:
                await self._collect(wait=not started)
        except Recalled:
            pass
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)
        return self._notes

    def _start(self) -> bool:
        """Starts a row, if there is a place and money for it."""
        chunk, allowance = self._chunk, None
        idle = min(chunk.places - len(self._running), len(self._waiting))
        if not idle or (self._spool is None and self._went_live >= _WAVES * chunk.places):
            return False
        if self._free is not None:
            first = len(self._waiting) == len(chunk.rows)
            # One row goes ahead alone, to show what a row needs.
            if not first and (self._need is None or self._need > self._free):
                return False
            even = self._free if self._need is None else max(self._need, self._free / idle)
            allowance = Decimal(f"{_ROUNDED.normalize(min(even, self._free)):f}")
            self._free -= allowance
        row = RowRun(chunk, *self._waiting.popleft(), allowance)
        try:
            note = row.simulated() if self._simulates else None
        except (Exception, SystemExit) as error:
            note = row.crashed(error)
        if note is None:
            self._went_live += 1
            self._running[asyncio.create_task(self._live(row))] = allowance
        else:
            self._finish(note, allowance)
        return True

    async def _live(self, row: RowRun) -> Note:
        try:
            return await row.live(self._places, self._tell)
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

    def _finish(self, note: Note, allowance: Decimal | None) -> None:
        if self._free is not None and allowance is not None:
            self._free += allowance - Decimal(note["usd"])
            self._need = max(self._need or Decimal(0), Decimal(note.get("need", 0)))
        if self._spool is None:
            self._notes.append(note)
        self._tell(note)

    def _tell(self, note: Note) -> None:
        if self._spool is not None:
            try:
                self._spool.write(note)
            except OSError as error:
                raise _Unwritable(error.errno, error.strerror, self._spool.path) from None


class _Unwritable(OSError):
    """The batch's trouble, which must not pass for a row's."""
