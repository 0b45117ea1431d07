"""What a journal's store must do. `live` and `Journal` know no more of it than this."""

import asyncio
import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple, Protocol

from attrs import field, frozen

from .._effects import Key, Question
from .._transcript import Transcript

StoredStatus = Literal["running", "interrupted", "waiting", "done", "failed", "cancelled"]
FINAL = ("done", "cancelled")  # but for a retry. A failed run can be resumed by mended code


@frozen
class StoredRun:
    """A run in a journal. It is "interrupted" if it was running and has no owner now.

    `main` is the name of its function or team, and `args` are as `encode` gives them. `stop` and `reason` are
    those of its outcome, or of the last team that main called; `stop` is None unless the run is done or failed.
    """

    id: str
    status: StoredStatus
    main: str
    args: tuple[Any, ...]
    seed: int
    questions: tuple[Question, ...]
    error: str | None
    started_at: dt.datetime
    updated_at: dt.datetime
    stop: str | None = None
    reason: str = ""


@frozen
class History:
    """All that a journal has of one run. It has a revision for each change of its code; the last is its transcript."""

    run: StoredRun
    revisions: list[Transcript] = field(repr=False)
    walls: list[float] = field(repr=False)  # when each event of the last was written
    results: list[Any] = field(repr=False)  # id, attempt and fields, as `store_result` got them


class RunState(NamedTuple):
    header: str
    revision: int
    status: str
    questions: tuple[Question, ...]
    error: str | None


class EventBatch(NamedTuple):
    """Events, and the run's state after them. It names its own place, so a store can tell if it has it already."""

    state: RunState
    state_changed: bool
    first_seq: int
    lines: Sequence[str]
    wall: float
    earlier_walls: Sequence[float]  # of the first lines, if they happened under an earlier revision

    def events(self) -> Iterator[tuple[int, float, str]]:
        for index, line in enumerate(self.lines):
            wall = self.earlier_walls[index] if index < len(self.earlier_walls) else self.wall
            yield self.first_seq + index, wall, line


class Claim(Protocol):
    """The sole right to write one run. No method blocks the event loop.

    A write's future is done once it is durable, and writes become so in the order of their calls, each whole or not
    at all. After one has failed, or the claim is lost, every later one fails too, so that a run has no gap.
    Cancelling a future does not call its write off.
    """

    async def load(self) -> History | None:
        """What earlier owners wrote; None for a new run. It is called once, before any write."""

    def reopen(self) -> None:
        """Before a write to a run whose status is final. Raises `RunInUse` if this claim is only to read it."""

    def append(self, batch: EventBatch) -> asyncio.Future[None]:
        """The first creates the run. A final status ends the need for its stored results."""

    def store_result(self, key: Key, data: dict[str, Any]) -> asyncio.Future[None]:
        """Keeps an effect's result from the moment that it arrives, which is before it is an event."""

    def release(self) -> asyncio.Future[None]:
        """Gives the run up, after all that has been written."""


class Store(Protocol):
    async def claim(self, run_id: str, main: str) -> Claim:
        """Raises `RunInUse` if the run has an owner. One whose status is final can be claimed by many, to be read."""

    def runs(self, status: StoredStatus | None = None, run_id: str | None = None) -> list[StoredRun]:
        """Oldest first. This and the methods below block, and need no claim."""

    def history(self, run_id: str) -> History | None: ...

    def delete(self, run_id: str) -> None:
        """Raises `RunInUse` if the run has an owner."""

    def kept_open(self) -> AbstractContextManager[object]: ...
