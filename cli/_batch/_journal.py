"""What a batch keeps in a journal: a run for each live row, and notes, which are runs that only hold arguments."""

import asyncio
import itertools
import os
import socket
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from attrs import frozen

from ...runtime import Journal, StoredRun, live
from .._errors import BadInput
from .._stored import recorded_settings
from ._trials import name_of_run


def run_id(batch_id: str, row: int) -> str:
    """It begins the row's idempotency keys, so it is the same with a journal and without, and for a retry."""
    return f"{batch_id}-{name_of_run(row)}"


def dollars(text: str | None) -> Decimal | None:
    return None if text is None else Decimal(text)


class Allowance(NamedTuple):
    """The most that a row's run may spend, from its beginning."""

    usd: Decimal | None
    counted: Decimal = Decimal(0)  # the part that the batch had counted as spent already
    chunk: str = ""  # which gave it to a run that it resumed


@frozen
class BatchJournal:
    journal: Journal
    batch_id: str
    mark: str  # the id of a note that only this journal has, wherever it is moved or copied
    host: str  # of the batch's process

    def named(self, function: Callable[..., Any], **keywords: Any) -> Callable[..., Any]:
        """As the main function of a run. No worker of `serve` has this name, so none takes the run."""
        main = partial(function, **keywords)
        vars(main)["__name__"] = f"batch {self.batch_id}"
        return main

    def find(self, name: str) -> StoredRun | None:
        try:
            return self.journal.run(name)
        except LookupError:
            return None

    def note(self, name: str, *values: str | None) -> None:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # which leaves the thread's loop alone
            runner.run(live(self.named(lambda *values: None), *values, journal=self.journal, run_id=name))

    def is_marked(self) -> bool:
        return (not self.journal.is_file or os.path.exists(self.journal.path)) and self.find(self.mark) is not None

    def check_shared(self) -> None:
        """On a worker. Otherwise its rows would be journaled where no other worker could resume them."""
        host, path = socket.gethostname(), self.journal.path
        if self.journal.is_file and host != self.host:  # SQLite's locks do not hold on a network file system
            raise BadInput(
                f"The journal {path} is a file on {self.host}, and a worker runs on {host}. "
                "For workers on several machines, give --journal a PostgreSQL URL."
            )
        if not self.is_marked():
            raise BadInput(
                f"A worker on {host} does not find this batch in the journal {path}. Give --journal a PostgreSQL URL "
                "that means the same database on every machine, and delete none of a batch's runs while it runs."
            )

    def recall(self, chunk: str) -> None:
        """For a worker that sees no spool, and may only seem dead: it is to begin no more rows."""
        self.note(f"{self.batch_id}-recalled-{chunk}")

    def is_recalled(self, chunk: str) -> bool:
        return self.find(f"{self.batch_id}-recalled-{chunk}") is not None

    def allowances(self, run: StoredRun) -> list[Allowance]:
        """The first is in the run's arguments, which cannot change. Each later one is a note."""
        settings = recorded_settings(run.args)
        found = [Allowance(dollars(settings.max_usd if settings else None))]
        for number in itertools.count(1):
            if (note := self.find(_allowance_id(run, number))) is None:
                break
            usd, counted, chunk = note.args
            found.append(Allowance(dollars(usd), Decimal(counted), chunk))
        return found

    def allow(self, run: StoredRun, earlier: list[Allowance], new: Allowance) -> None:
        if new != earlier[-1] and (new.usd, earlier[-1].usd) != (None, None):
            usd = None if new.usd is None else f"{new.usd:f}"
            self.note(_allowance_id(run, len(earlier)), usd, str(new.counted), new.chunk)

    def delete(self, row: int) -> None:
        """Frees the row's id, if it has a run. Raises `RunInUse`."""
        if (run := self.find(run_id(self.batch_id, row))) is not None:
            for number in reversed(range(1, len(self.allowances(run)))):  # so that a crash leaves no gap in them
                self.journal.delete(_allowance_id(run, number))
            self.journal.delete(run.id)


def _allowance_id(run: StoredRun, number: int) -> str:
    return f"{run.id}-allowance-{number}"
