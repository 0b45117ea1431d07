"""What `live` and a journal's store say to each other."""

import asyncio
import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from attrs import field, frozen

from .._effects import Key, Question
from .._transcript import Transcript

StoredStatus = Literal["running", "interrupted", "waiting", "done", "failed", "cancelled", "queued", "aside"]
FINAL = ("done", "cancelled")  # but for a retry. A failed run can be resumed by mended code
ENDED = (*FINAL, "failed")
Waits = tuple[tuple[str, float], ...]  # by a request's id, when a wait with a deadline began


@frozen
class StoredRun:
    """A run in a journal. It is "interrupted" if it was running and has no owner now.

    A "queued" run waits for a worker, and one that is "aside" for a person; its `reason` says why. A cancelled run has
    its reason in `error`. `wakes_at` is when a sleeping run is due.

    `main` is the name of its function or team, and is never imported. `args` are as `encode` gives them; pass them to
    `live` as they are.

    `status` says whether main has returned, and `stop` and `reason` say how its work ended:

    - If main returned an `Outcome`, or a value that holds one that stopped early, they are that outcome's.
    - Otherwise they are those of the last team that main itself called, within the run's last 1,000 events. Of teams
      that ran side by side, one that stopped early counts. A team that main cancelled does not count.
    - A grid that did not settle gives "limit", and a run with no team gives "done".
    - If main raised an error, they are "failed" and the error.
    - `stop` is None if the run has not ended, or was cancelled.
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
    session: str | None = None
    wakes_at: dt.datetime | None = None
    cursor: int = field(default=0, repr=False, eq=False)  # for `runs(after=)`


@frozen
class History:
    """All that a journal has of one run. It has a revision for each change of its code; the last is its transcript.

    The status of `run` is the one that its last owner wrote, so it is never "interrupted", "queued" or "aside".
    """

    run: StoredRun
    revisions: list[Transcript] = field(repr=False)
    walls: list[float] = field(repr=False)  # when each event of the last was written
    results: list[Any] = field(repr=False)  # id, attempt and fields, as `store_result` got them
    waits: Waits = ()
    is_scheduled: bool = False  # whether workers have it in their queue, or have set it aside
    result: str | None = field(default=None, repr=False)  # as `Ending` had it

    @property
    def has_begun(self) -> bool:
        return bool(self.results or any(map(len, self.revisions)))


class Ending(NamedTuple):
    stop: str | None = None
    reason: str = ""
    result: str | None = None  # encoded, and only if the last event has it in another form


class RunState(NamedTuple):
    header: str
    revision: int
    status: str
    questions: tuple[Question, ...]
    error: str | None
    waits: Waits = ()
    wake_at: float | None = None
    ending: Ending = Ending()


class EventBatch(NamedTuple):
    """Events, and the run's state after them. It names its own place, so a store can tell if it has it already."""

    state: RunState
    state_changed: bool
    first_seq: int
    lines: Sequence[str]
    wall: float
    earlier_walls: Sequence[float]  # of the first lines, if they happened under an earlier revision
    mail_seen: int = 0  # a run that waits is woken at once if there is later mail
    mail_taken: Sequence[int] = ()  # what these events deliver

    def events(self) -> Iterator[tuple[int, float, str]]:
        for index, line in enumerate(self.lines):
            wall = self.earlier_walls[index] if index < len(self.earlier_walls) else self.wall
            yield self.first_seq + index, wall, line


class Letter(NamedTuple):
    """A piece of a run's mail. An answer's `key` is its question's id."""

    seq: int
    kind: Literal["message", "answer", "cancel"]
    key: str
    sent_at: float
    body: Any  # encoded


class Claim(Protocol):
    """The sole right to write one run. No method blocks the event loop.

    A write's future is done once it is durable, and writes become so in the order of their calls, each whole or not
    at all. After one has failed, or the claim is lost, every later one fails too, so that a run has no gap.
    Cancelling a future does not call its write off.
    """

    async def load(self) -> History | None:
        """What earlier owners wrote; None for a new run."""

    def reopen(self) -> None:
        """Before a write to a run whose status is final. Raises `RunInUse` if this claim is only to read it."""

    def append(self, batch: EventBatch) -> asyncio.Future[None]:
        """The first creates the run. A final status ends the need for its stored results."""

    def store_result(self, key: Key, data: dict[str, Any]) -> asyncio.Future[None]:
        """Keeps an effect's result from the moment that it arrives, which is before it is an event."""

    def release(self) -> asyncio.Future[None]:
        """Gives the run up, after all that has been written."""

    async def confirm(self) -> None:
        """Returns while no other owner can have the run. Raises `RunInUse` if one may have had it."""

    def watch(self, on_mail: Callable[[], object], on_loss: Callable[[Exception], object]) -> None:
        """Both are called in the event loop; the first also if there has been mail already."""

    async def mail(self, after: int) -> tuple[list[Letter], int, float]:
        """What is not yet taken, the latest seq, and a time before which nothing more can have been sent."""

    async def refuse(self, letter: Letter, problem: str) -> None:
        """Gives an answer back to its sender."""

    async def previous_result(self) -> Any:
        """Encoded. It is that of the session's latest run that is done, or None."""

    def survived(self) -> None:
        """The run has come past the place where its last owners died."""

    def now(self) -> float:
        """By the clock that all the journal's processes share."""
