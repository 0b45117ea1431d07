"""Which rows of a batch with a journal are to be resumed, and how much of their spending has been counted."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from decimal import Decimal
from typing import Any

from ...runtime import Journal, RunInUse
from .._errors import BadInput
from .._teams._results import result_in
from ._folder import TICK, BatchFolder, CutOff, RowUpdate, charge
from ._journal import BatchJournal, dollars, run_id


class CutOffRows:
    """Its state is in the folder's facts, and changes together with what the batch has spent.

    "cut_off" has a `CutOff` for each such row, "out" the rows of each chunk that is out, and "highest" the last row
    that can have a run.
    """

    def __init__(self, folder: BatchFolder, journal: BatchJournal) -> None:
        self._folder, self.journal = folder, journal

    def rows(self) -> dict[int, CutOff]:
        return _cut_off(self._folder)

    @property
    def need(self) -> Decimal | None:
        """What rows were last known to need. It is kept, since a row that resumes does not show it."""
        return dollars(self._folder.fact("need"))

    def prepare(self, chunk: str, rows: list[int]) -> dict[int, CutOff]:
        """Gives those of a new chunk's rows that resume. The others start from the top, so their old runs must go."""
        cut_off, highest = self.rows(), self._folder.fact("highest", 0)
        for row in rows:
            if row <= highest and row not in cut_off:
                _when_free(self.journal.delete, row)
        self._folder.remember("highest", max(highest, *rows))
        self._folder.remember("out", self._folder.fact("out", {}) | {chunk: rows})
        return {row: cut_off[row] for row in rows if row in cut_off}

    def is_out(self, chunk: str) -> bool:
        return chunk in self._folder.fact("out", {})

    def settle(self, chunk: str, latest: dict[int, RowUpdate], need: Decimal | None, lost: bool, spooled: bool) -> None:
        """`latest` is what the chunk's worker last said of each row."""
        cut_off, out, usd = self.rows(), self._folder.fact("out"), Decimal(0)
        if lost and not spooled:
            _when_free(self.journal.recall, chunk)  # first, so that a row which is not found below makes no call
        for row in out.pop(chunk):
            old = cut_off.get(row)
            update = latest.get(row) or (self._unreported(row, chunk, old, spooled) if lost else None)
            if update is None:
                continue
            usd += charge(update)
            if update.get("resumes") or not ("result" in update or update.get("short")):
                cut_off[row] = CutOff(usd=update["usd"], doubts=update.get("doubts", old["doubts"] if old else []))
            else:
                cut_off.pop(row, None)
        self._folder.settle(chunk, usd, cut_off=cut_off, out=out, need=None if need is None else str(need))

    def _unreported(self, row: int, chunk: str, old: CutOff | None, spooled: bool) -> RowUpdate | None:
        """None if the lost chunk did nothing with the row. Without a spool, its whole allowance counts for now."""
        if (run := self.journal.find(run_id(self.journal.batch_id, row))) is None:
            return None
        if spooled:  # it would have told of any money
            return None if old else RowUpdate(row=row, usd="0")
        first, *later = self.journal.allowances(run)
        if not (given := [it for it in later if it.chunk == chunk] or ([] if old else [first])):
            return None
        usd, counted, _ = given[-1]
        if run.status == "done" and (cost := result_in(self.journal.journal.transcript(run.id))["usage"]["usd"]):
            usd = Decimal(str(cost))
        return RowUpdate(row=row, usd=str(counted if usd is None else usd), counted=str(counted))


def _when_free(write: Callable[[Any], object], what: object) -> None:
    """A run may still be owned by a worker that has yet to learn of its recall, or by this batch's last process."""
    while True:
        with suppress(RunInUse):
            write(what)
            return
        time.sleep(TICK)


def _cut_off(folder: BatchFolder) -> dict[int, CutOff]:
    return {int(row): it for row, it in folder.fact("cut_off", {}).items()}


def use_journal(folder: BatchFolder, journal: Journal | None, retry: bool, stack: ExitStack) -> CutOffRows | None:
    """A folder can take another journal, or none, unless the last one has rows to resume."""
    batch_id, last, host = folder.fact("id"), folder.fact("journal"), socket.gethostname()
    if journal and last and (same := BatchJournal(journal, batch_id, last["mark"], host)).is_marked():
        stack.enter_context(journal.kept_open())
        return CutOffRows(folder, same)
    rows = _cut_off(folder)
    if last and not retry and (folder.fact("out") or folder.requests(rows) or any(map(folder.is_short, rows))):
        raise BadInput(_needs_journal(folder, last["path"], journal))
    if journal is None:
        if last and retry:
            _forget(folder, None)
        return None
    stack.enter_context(journal.kept_open())
    new = BatchJournal(journal, batch_id, f"{batch_id}-journal-{os.urandom(4).hex()}", host)
    new.note(new.mark)
    _forget(folder, {"mark": new.mark, "path": journal.path})
    return CutOffRows(folder, new)


def _forget(folder: BatchFolder, journal: dict[str, Any] | None) -> None:
    for name, value in {"journal": journal, "cut_off": {}, "out": {}}.items():
        folder.remember(name, value)
    folder.commit()


def _needs_journal(folder: BatchFolder, path: str, given: Journal | None) -> str:
    lacks = "" if given is None else f", and {given.path} does not have them"
    return (
        f"{folder.path} has rows that were cut off, whose runs went into the journal {path}{lacks}. Give that "
        "--journal to resume them. If it is lost, --retry-failed starts them from the top, and repeats their calls."
    )
