"""Hands out chunks of rows with their shares of the limits, and takes in what comes back."""

import heapq
import itertools
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from decimal import Decimal
from math import ceil

from attrs import Factory, define

from .._terminal import BadInput
from ._chunk import Chunk, Note, Spool, no_run, wants_more
from ._folder import Folder
from ._purse import Purse, Share
from ._work import TICK, work
from ._workers import DROPPED, Workers, is_death

_SLOTS = 16  # calls in flight on each worker, unless the batch has a limit
_ROWS = 256  # in a chunk
_SUSPECT = 2  # deaths after which a row runs with no other, to show whether it is their cause
_DEADLY = "Its worker died each time that it ran, the last time with no other row."
_IN_DOUBT = "It was cut off after it began an effect with repeatable=False. If that may repeat, give --retry-failed."


@define(eq=False)
class _Loan:
    """A chunk that is out."""

    name: str
    spool: Spool
    local: bool
    share: Share
    rows: dict[int, str] = Factory(dict)  # those that have no result yet
    slots: int = 0
    lane: int = 0
    on_trial: bool = False  # its one row is suspected of killing workers
    spent: dict[int, Decimal] = Factory(dict)
    unrepeatable: set[int] = Factory(set)  # rows with no result that began an effect which must not repeat
    future: Future[list[Note] | None] = Factory(Future)

    @property
    def spooled(self) -> bool:
        """Whether all that its worker did is in the spool."""
        return self.local or self.spool.seen


class Dispatcher:
    """`chunk` makes a `Chunk` from what varies between them, and `on_news` is told how many rows are left."""

    def __init__(
        self,
        folder: Folder,
        chunk: Callable[..., Chunk],
        cap: Decimal | None,
        in_flight: int | None,
        on_news: Callable[[int], None],
    ) -> None:
        self._folder, self._chunk, self._in_flight, self._on_news = folder, chunk, in_flight, on_news
        self._purse = Purse(folder, cap)
        self._prefix, self._serials = os.urandom(6).hex(), itertools.count(1)
        self._loans: list[_Loan] = []
        self._again: list[tuple[int, str]] = []  # a heap of the rows that came back unfinished
        self._deaths = Counter[int]()
        self._cursor = 0  # the highest row handed out
        self._left = 0
        self._next_poll = 0.0

    def recover(self, rows: int, retry_failed: bool) -> int:
        """Closes the books of a batch that was killed. Gives the number of rows to run."""
        for name, usd, local, spool in self._folder.lent():
            self._close(_Loan(name, spool, local, Share(usd)), None)
        if not self._purse.empty:
            self._folder.remember("reached", None)
            self._folder.forget(failed=retry_failed)
            self._folder.commit()
        self._left = rows - self._folder.finished()
        self._on_news(self._left)
        return 0 if self._purse.empty else self._left

    def run(self, workers: Workers | None) -> None:
        """With no workers, the rows run in this process."""
        try:
            while self._left and not self._purse.empty:
                while self._hand_out(workers):
                    pass
                wait([loan.future for loan in self._loans], TICK, FIRST_COMPLETED)
                for loan in [loan for loan in self._loans if loan.future.done()]:
                    self._take_back(loan)
                self._poll()
        finally:
            for loan in self._loans:
                loan.future.cancel()
                self._close(loan, None)
            with suppress(OSError):
                (self._folder.path / "running").rmdir()
        self._on_news(self._left)

    def _hand_out(self, workers: Workers | None) -> bool:
        """Gives an idle worker a chunk, if there are rows, slots and money for one."""
        size, local = (1, True) if workers is None else (workers.size, workers.local)
        limit, loans = self._in_flight or _SLOTS * size, self._loans
        lanes = min(size, limit)
        spare = limit - sum(loan.slots for loan in loans)
        if len(loans) >= lanes or spare <= 0 or any(loan.on_trial or loan.share.last for loan in loans):
            return False
        slots = ceil(spare / (lanes - len(loans)))
        most = _chunk_size(self._left, lanes, slots)
        lent = sum((loan.share.usd for loan in loans if loan.share.usd), Decimal(0))
        share = self._purse.share(lent, lanes, most, local)
        on_trial = self._suspect_is_next()
        alone = share.last or on_trial
        if (alone and loans) or not (rows := self._next_rows(1 if alone else most)):
            return False

        serial, lane = next(self._serials), min({*range(lanes)} - {loan.lane for loan in loans})
        name = f"{self._prefix}-{serial}"
        spool = self._folder.lend(name, share.usd, local)
        loans.append(loan := _Loan(name, spool, local, share, dict(rows), slots, lane, on_trial))
        chunk = self._chunk(
            rows=tuple(rows),
            slots=slots,
            usd=share.usd,
            need=self._purse.need,
            spool=spool.path,
            local=local,
            lane=f"{self._prefix}-{lane}",
            serial=serial,
        )
        if workers is None:
            loan.future.set_result(work(chunk, self._poll))
        else:
            loan.future = workers.attempt(work, chunk)
        return True

    def _suspect_is_next(self) -> bool:
        return bool(self._again) and self._deaths[self._again[0][0]] >= _SUSPECT

    def _next_rows(self, most: int) -> list[tuple[int, str]]:
        rows: list[tuple[int, str]] = []
        while self._again and len(rows) < most:
            if rows and self._suspect_is_next():
                return rows
            rows.append(heapq.heappop(self._again))
        if fresh := self._folder.unfinished(self._cursor, most - len(rows)):
            self._cursor = fresh[-1][0]
        return rows + fresh

    def _poll(self) -> None:
        """Takes in what the spools have."""
        if time.monotonic() >= self._next_poll:
            for loan in self._loans:
                self._take_in(loan, loan.spool.news())
            self._folder.commit()
            self._on_news(self._left)
            self._next_poll = time.monotonic() + TICK

    def _take_in(self, loan: _Loan, notes: Iterable[Note]) -> None:
        for note in notes:
            row = note["row"]
            loan.spent[row] = Decimal(note["usd"])
            if "need" in note:
                self._purse.learn(Decimal(note["need"]))
            if note.get("unrepeatable"):
                loan.unrepeatable.add(row)
            if wants_more(note):
                if not loan.share.last:
                    continue
                self._purse.run_out()
            if "result" in note:
                self._finish(loan, note)

    def _finish(self, loan: _Loan, note: Note) -> None:
        self._folder.save(note)
        self._deaths.pop(row := note["row"], None)
        loan.unrepeatable.discard(row)
        if loan.rows.pop(row, None) is not None:
            self._left -= 1

    def _fail(self, loan: _Loan, rows: Iterable[int], reason: str) -> None:
        for row in list(rows):
            self._finish(loan, Note(row=row, usd="0", result=no_run(reason)))

    def _take_back(self, loan: _Loan) -> None:
        if loan.future.cancelled():
            raise BadInput(DROPPED)
        if (error := loan.future.exception()) is not None and not is_death(error):
            raise error
        notes = None if error else loan.future.result()
        self._close(loan, notes)
        self._loans.remove(loan)
        if notes is None:
            self._blame(loan)
        for row in loan.rows.items():
            heapq.heappush(self._again, row)

    def _blame(self, loan: _Loan) -> None:
        """Its worker died. Rows start in order, so only the first without a result can have been running."""
        rows = list(loan.rows)
        if loan.on_trial:
            self._fail(loan, rows, _DEADLY)
            self._folder.commit()
        else:
            self._deaths.update(rows[: loan.slots] if loan.spooled else rows)

    def _close(self, loan: _Loan, notes: list[Note] | None) -> None:
        """With no notes it is lost. If it had no spool either, nobody knows what it spent, so all of it counts."""
        loan.spool.recall()
        self._take_in(loan, itertools.chain(loan.spool.news(), notes or ()))
        self._fail(loan, loan.unrepeatable, _IN_DOUBT)
        known = notes is not None or loan.spooled
        self._folder.settle(loan.name, sum(loan.spent.values(), Decimal(0)) if known else loan.share.usd or Decimal(0))
        loan.spool.remove()


def _chunk_size(left: int, lanes: int, slots: int) -> int:
    """Chunks shrink towards the end, so that the workers finish together, but not below what fills the slots."""
    rows = left if lanes == 1 else max(left // (2 * lanes), min(slots, ceil(left / lanes)))
    return min(rows, max(_ROWS, 4 * slots))
