"""Hands out chunks of rows with their shares of the limits, and takes in what comes back."""

import heapq
import itertools
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from decimal import Decimal
from math import ceil
from typing import NamedTuple

from attrs import Factory, define, frozen

from .._errors import BadInput
from ._chunk import SLOTS, run_chunk
from ._cut_off import CutOffRows
from ._folder import TICK, BatchFolder, RowUpdate, Spool, charge, no_run
from ._row import Chunk
from ._trials import row_and_trial
from ._workers import DROPPED, Workers, is_death

_ROWS = 256  # in a chunk
_SUSPECT = 2  # deaths after which a row runs with no other, to show whether it is their cause
_DEADLY = "Its worker died each time that it ran, the last time with no other row."
_IN_DOUBT = "It was cut off after it began an effect with repeatable=False. If that may repeat, give --retry-failed."
_REMOTE_NEEDS = 4  # a share that could be lost whole has at most so many times what its rows should need


@frozen
class _Share:
    usd: Decimal | None
    last: bool = False  # all that is left, which may be too little for one row


class _Again(NamedTuple):
    anew: bool  # rows that resume go first, since more may be counted for them than they have spent
    turn: tuple[int, int]  # a row's trials stay together
    row: int
    request: str


class _DollarCap:
    """A batch's cap, dealt out in shares."""

    def __init__(self, folder: BatchFolder, cap: Decimal | None) -> None:
        self._folder, self._usd = folder, cap
        self.need: Decimal | None = None  # the most that a row has asked for
        reached = folder.fact("reached")
        self.reached = reached is not None and cap is not None and cap <= Decimal(reached)

    def share(self, held: Decimal, workers: int, rows: int, local: bool) -> _Share:
        """For a chunk of `rows`, while `held` is out. Half stays back, for rows that turn out to need more."""
        if self._usd is None:
            return _Share(None)
        free, need = self._usd - self._folder.spent - held, self.need or Decimal(0)
        if free < need:
            return _Share(max(free, Decimal(0)), last=True)
        usd = free / (2 * workers)
        if need and not local:
            usd = min(usd, _REMOTE_NEEDS * rows * need)
        return _Share(max(usd, need))

    def learn(self, need: Decimal) -> None:
        self.need = max(self.need or Decimal(0), need)

    def run_out(self) -> None:
        """Remembered, so that the same command does not pay again for the row that will not fit."""
        self.reached = True
        self._folder.remember("reached", str(self._usd))


@define(eq=False)
class _Assignment:
    """A chunk that is out."""

    name: str
    spool: Spool
    local: bool
    share: _Share
    rows: dict[int, str] = Factory(dict)  # those that have no result yet
    slots: int = 0
    lane: int = 0
    suspect: bool = False  # its one row is suspected of killing workers
    latest: dict[int, RowUpdate] = Factory(dict)  # on each row, without its transcript
    unrepeatable: set[int] = Factory(set)  # rows with no result that began an effect which must not repeat
    future: Future[list[RowUpdate] | None] = Factory(Future)

    @property
    def spooled(self) -> bool:
        """Whether all that its worker did is in the spool."""
        return self.local or self.spool.seen


class Coordinator:
    """`make_chunk` is given what varies between chunks, and `on_news` is told how many rows are left."""

    def __init__(
        self,
        folder: BatchFolder,
        make_chunk: Callable[..., Chunk],
        cap: Decimal | None,
        in_flight: int | None,
        on_news: Callable[[int], None],
        cut_off: CutOffRows | None,
    ) -> None:
        self._folder, self._make_chunk, self._in_flight, self._on_news = folder, make_chunk, in_flight, on_news
        self._cap, self._cut_off = _DollarCap(folder, cap), cut_off
        self._prefix, self._serials = os.urandom(6).hex(), itertools.count(1)
        self._out: list[_Assignment] = []
        self._again: list[_Again] = []  # a heap of the rows that came back unfinished
        self._early: set[int] = set()  # those that were in it from the start
        self._deaths = Counter[int]()
        self._cursor = 0  # the last row that was handed out in its turn
        self._left = 0
        self._next_poll = 0.0

    def recover(self, runs: int, retry_failed: bool) -> int:
        """Settles the chunks of a batch that was killed. Gives the number of rows to run."""
        for name, usd, local, spool in self._folder.assigned():
            self._close(_Assignment(name, spool, local, _Share(usd)), None)
        if not self._cap.reached:
            self._folder.remember("reached", None)
            self._folder.forget(failed=retry_failed)
            self._folder.commit()
        if self._cut_off is not None:
            self._put_back(resuming := self._folder.requests(self._cut_off.rows()))
            self._early = {row for row, _ in resuming}
            self._cap.need = self._cut_off.need
        self._left = runs - self._folder.finished()
        self._on_news(self._left)
        return 0 if self._cap.reached else self._left

    def run(self, workers: Workers | None) -> None:
        """With no workers, the rows run in this process."""
        try:
            while self._left and not self._cap.reached:
                while self._hand_out(workers):
                    pass
                wait([chunk.future for chunk in self._out], TICK, FIRST_COMPLETED)
                for chunk in [chunk for chunk in self._out if chunk.future.done()]:
                    self._take_back(chunk)
                self._poll()
        finally:
            for chunk in self._out:
                chunk.future.cancel()
                self._close(chunk, None)
            self._folder.tidy()
        self._on_news(self._left)

    def _hand_out(self, workers: Workers | None) -> bool:
        """Gives an idle worker a chunk, if there are rows, slots and money for one."""
        size, local = (1, True) if workers is None else (workers.size, workers.local)
        limit, out = self._in_flight or SLOTS * size, self._out
        lanes = min(size, limit)
        spare = limit - sum(chunk.slots for chunk in out)
        if len(out) >= lanes or spare <= 0 or any(chunk.suspect or chunk.share.last for chunk in out):
            return False
        slots = ceil(spare / (lanes - len(out)))
        most = _chunk_size(self._left, lanes, slots)
        held = sum((chunk.share.usd for chunk in out if chunk.share.usd), Decimal(0))
        share = self._cap.share(held, lanes, most, local)
        suspect = self._suspect_is_next()
        alone = share.last or suspect
        if (alone and out) or not (rows := self._next_rows(1 if alone else most)):
            return False

        serial, lane = next(self._serials), min({*range(lanes)} - {chunk.lane for chunk in out})
        name = f"{self._prefix}-{serial}"
        cut_off = {} if self._cut_off is None else self._cut_off.prepare(name, [row for row, _ in rows])
        spool = self._folder.assign(name, share.usd, local)
        out.append(chunk := _Assignment(name, spool, local, share, dict(rows), slots, lane, suspect))
        work = self._make_chunk(
            name=name,
            rows=tuple(rows),
            cut_off=cut_off,
            slots=slots,
            usd=share.usd,
            need=self._cap.need,
            spool=spool.path,
            local=local,
            lane=f"{self._prefix}-{lane}",
            serial=serial,
        )
        if workers is None:
            chunk.future.set_result(run_chunk(work, self._poll))
        else:
            chunk.future = workers.attempt(run_chunk, work)
        return True

    def _suspect_is_next(self) -> bool:
        return bool(self._again) and self._deaths[self._again[0].row] >= _SUSPECT

    def _next_rows(self, most: int) -> list[tuple[int, str]]:
        rows: list[tuple[int, str]] = []
        while self._again and len(rows) < most:
            if rows and self._suspect_is_next():
                return rows
            rows.append(heapq.heappop(self._again)[2:])
        if fresh := self._folder.unfinished(self._cursor, most - len(rows)):
            self._cursor = fresh[-1][0]
        return rows + [it for it in fresh if it[0] not in self._early]

    def _put_back(self, rows: Iterable[tuple[int, str]]) -> None:
        resuming = {} if self._cut_off is None else self._cut_off.rows()
        for row, request in rows:
            heapq.heappush(self._again, _Again(row not in resuming, row_and_trial(row), row, request))

    def _poll(self) -> None:
        """Takes in what the spools have."""
        if time.monotonic() >= self._next_poll:
            for chunk in self._out:
                self._take_in(chunk, chunk.spool.news())
            self._folder.commit()
            self._on_news(self._left)
            self._next_poll = time.monotonic() + TICK

    def _take_in(self, chunk: _Assignment, updates: Iterable[RowUpdate]) -> None:
        for update in updates:
            row = update["row"]
            chunk.latest[row] = update | {"transcript": ""}
            if "need" in update:
                self._cap.learn(Decimal(update["need"]))
            if update.get("unrepeatable"):
                chunk.unrepeatable.add(row)
            # It runs again with more money, unless it acted: nobody has asked for it to act twice.
            if update.get("short") and not update.get("acted"):
                if not chunk.share.last:
                    continue
                self._cap.run_out()
            if "result" in update:
                self._finish(chunk, update)

    def _finish(self, chunk: _Assignment, update: RowUpdate) -> None:
        self._folder.save(update)
        self._deaths.pop(row := update["row"], None)
        chunk.unrepeatable.discard(row)
        if chunk.rows.pop(row, None) is not None:
            self._left -= 1

    def _fail(self, chunk: _Assignment, rows: Iterable[int], reason: str) -> None:
        for row in list(rows):
            self._finish(chunk, RowUpdate(row=row, usd="0", result=no_run(reason)))

    def _take_back(self, chunk: _Assignment) -> None:
        if chunk.future.cancelled():
            raise BadInput(DROPPED)
        if (error := chunk.future.exception()) is not None and not is_death(error):
            raise error
        updates = None if error else chunk.future.result()
        self._close(chunk, updates)
        self._out.remove(chunk)
        if updates is None:
            self._blame(chunk)
        self._put_back(chunk.rows.items())

    def _blame(self, chunk: _Assignment) -> None:
        """Its worker died. Rows start in order, so only the first without a result can have been running."""
        rows = list(chunk.rows)
        if chunk.suspect:
            self._fail(chunk, rows, _DEADLY)
            self._folder.commit()
        else:
            self._deaths.update(rows[: chunk.slots] if chunk.spooled else rows)

    def _close(self, chunk: _Assignment, updates: list[RowUpdate] | None) -> None:
        """With no updates it is lost. Only a spool or a journal then tells what it spent; or else all of it counts."""
        chunk.spool.recall()
        self._take_in(chunk, itertools.chain(chunk.spool.news(), updates or ()))
        self._fail(chunk, chunk.unrepeatable, _IN_DOUBT)
        if self._cut_off is not None and self._cut_off.is_out(chunk.name):
            self._cut_off.settle(chunk.name, chunk.latest, self._cap.need, lost=updates is None, spooled=chunk.spooled)
        elif updates is not None or chunk.spooled:
            self._folder.settle(chunk.name, sum(map(charge, chunk.latest.values()), Decimal(0)))
        else:
            self._folder.settle(chunk.name, chunk.share.usd or Decimal(0))
        chunk.spool.remove()


def _chunk_size(left: int, lanes: int, slots: int) -> int:
    """Chunks shrink towards the end, so that the workers finish together, but not below what fills the slots."""
    rows = left if lanes == 1 else max(left // (2 * lanes), min(slots, ceil(left / lanes)))
    return min(rows, max(_ROWS, 4 * slots))
