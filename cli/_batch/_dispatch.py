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
from typing import Any

from attrs import Factory, define

from .._terminal import BadInput
from ._chunk import Chunk, Note, Spool, failure
from ._folder import Folder
from ._work import TICK, work
from ._workers import Workers, is_death

PLACES = 16  # calls in flight on each worker, unless the batch has a limit
_ROWS = 256
_SUSPECT = 2  # deaths after which a row runs with no other, to show whether it is their cause
_REMOTE_NEEDS = 4  # a share that could be lost whole has at most so many times what its rows should need


@define
class _Loan:
    """A chunk that is out."""

    name: str
    spool: Spool
    local: bool
    usd: Decimal | None
    rows: dict[int, str] = Factory(dict)  # those that have no result yet
    places: int = 0
    seat: int = 0
    last: bool = False  # one row, with all the money that is left
    alone: bool = False
    spent: dict[int, Decimal] = Factory(dict)


class Dispatcher:
    def __init__(
        self,
        folder: Folder,
        chunk: Callable[..., Chunk],
        cap: Decimal | None,
        in_flight: int | None,
        on_news: Callable[[int], None],
    ) -> None:
        self._folder, self._chunk, self._cap, self._in_flight, self._on_news = folder, chunk, cap, in_flight, on_news
        self._session, self._serials = os.urandom(6).hex(), itertools.count(1)
        self._out: dict[Future[Any], _Loan] = {}
        self._again: list[tuple[int, str]] = []  # a heap of the rows that came back unfinished
        self._deaths = Counter[int]()
        self._need: Decimal | None = None
        self._cursor = self._left = 0
        self._due = 0.0
        self._reached = False

    def recover(self, rows: int, retry_failed: bool) -> int:
        """Closes the books of a batch that was killed. Gives the number of rows to run."""
        for name, share, local, spool in self._folder.lent():
            self._close(_Loan(name, spool, local, share), None)
        reached = self._folder.fact("reached")
        self._reached = reached is not None and self._cap is not None and self._cap <= Decimal(reached)
        if not self._reached:
            self._folder.remember("reached", None)
            self._folder.forget(failed=retry_failed, short=True)
            self._folder.commit()
        self._left = rows - self._folder.finished()
        self._on_news(self._left)
        return 0 if self._reached else self._left

    def run(self, workers: Workers | None) -> None:
        try:
            while self._left and not self._reached:
                while not self._reached and self._hand_out(workers) and workers is not None:
                    pass
                for future in wait(self._out, TICK, FIRST_COMPLETED).done:
                    self._take_back(future)
                self._look()
        finally:
            for future, loan in self._out.items():
                future.cancel()
                self._close(loan, None)
            with suppress(OSError):
                (self._folder.path / "running").rmdir()
        self._on_news(self._left)

    def _hand_out(self, workers: Workers | None) -> bool:
        size, loans = 1 if workers is None else workers.size, self._out.values()
        limit = self._in_flight or PLACES * size
        size, local = min(size, limit), workers is None or workers.local
        spare = limit - sum(loan.places for loan in loans)
        if len(loans) >= size or spare <= 0 or any(loan.alone or loan.last for loan in loans):
            return False
        places = -(-spare // (size - len(loans)))
        # Chunks shrink towards the end, so that the workers finish together.
        most = self._left if size == 1 else max(self._left // (2 * size), min(places, -(-self._left // size)))
        most = min(most, max(_ROWS, 4 * places))
        usd, last = self._share(size, most, local)
        alone = bool(self._again) and self._deaths[self._again[0][0]] >= _SUSPECT
        if ((last or alone) and loans) or not (rows := self._next_rows(1 if last or alone else most)):
            return False

        serial, seat = next(self._serials), min({*range(size)} - {loan.seat for loan in loans})
        name = f"{self._session}-{serial}"
        loan = _Loan(name, self._folder.lend(name, usd, local), local, usd, dict(rows), places, seat, last, alone)
        shares = {"places": places, "usd": usd, "need": self._need}
        where = {"spool": loan.spool.path, "local": local, "seat": f"{self._session}-{seat}", "serial": serial}
        chunk = self._chunk(rows=tuple(rows), **shares, **where)
        future = Future[Any]()
        self._out[future] = loan
        if workers is None:
            future.set_result(work(chunk, self._look))
        else:
            self._out[workers.attempt(work, chunk)] = loan
            del self._out[future]
        return True

    def _share(self, size: int, rows: int, local: bool) -> tuple[Decimal | None, bool]:
        """A chunk's dollars, and whether they are the last. Half stays back, for rows that turn out to need more."""
        if self._cap is None:
            return None, False
        free = self._cap - self._folder.spent - sum(loan.usd or 0 for loan in self._out.values())
        if free < (need := self._need or Decimal(0)):
            return max(free, Decimal(0)), True
        share = free / (2 * size)
        if need and not local:
            share = min(share, _REMOTE_NEEDS * rows * need)
        return max(share, need), False

    def _next_rows(self, most: int) -> list[tuple[int, str]]:
        rows: list[tuple[int, str]] = []
        while self._again and len(rows) < most:
            if rows and self._deaths[self._again[0][0]] >= _SUSPECT:
                return rows
            rows.append(heapq.heappop(self._again))
        if fresh := self._folder.unfinished(self._cursor, most - len(rows)):
            self._cursor = fresh[-1][0]
        return rows + fresh

    def _look(self) -> None:
        """Takes in what the spools have."""
        if time.monotonic() >= self._due:
            for loan in self._out.values():
                self._take(loan, loan.spool.news())
            self._folder.commit()
            self._on_news(self._left)
            self._due = time.monotonic() + TICK

    def _take(self, loan: _Loan, notes: Iterable[Note]) -> None:
        for note in notes:
            if "need" in note:
                self._need = max(self._need or Decimal(0), Decimal(note["need"]))
            loan.spent[note["row"]] = Decimal(note["usd"])
            if note.get("short") and loan.last:
                self._reached = True
                self._folder.remember("reached", str(self._cap))
            if "result" in note and (loan.last or not note.get("short")):
                self._folder.save(note)
                self._left -= loan.rows.pop(note["row"], None) is not None
                self._deaths.pop(note["row"], None)

    def _take_back(self, future: Future[Any]) -> None:
        if future.cancelled():
            raise BadInput("The cluster dropped its work, or its scheduler is gone. The same command goes on.")
        if (error := future.exception()) is not None and not is_death(error):
            raise error
        notes = None if error else future.result()
        self._close(loan := self._out[future], notes)
        del self._out[future]
        for row, request in list(loan.rows.items()):
            if notes is None and loan.alone:
                reason = "Its worker died each time that it ran, the last time with no other row."
                self._take(loan, [Note(row=row, usd="0", result=failure(reason))])
                self._folder.commit()
                continue
            if notes is None:
                self._deaths[row] += 1
            heapq.heappush(self._again, (row, request))

    def _close(self, loan: _Loan, notes: list[Note] | None) -> None:
        """With no notes it is lost. If it had no spool either, nobody knows what it spent, so all of it counts."""
        loan.spool.recall()
        self._take(loan, itertools.chain(loan.spool.news(), notes or ()))
        known = notes is not None or loan.local or loan.spool.seen
        self._folder.settle(loan.name, sum(loan.spent.values(), Decimal(0)) if known else loan.usd or Decimal(0))
        loan.spool.remove()
