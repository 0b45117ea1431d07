"""All that differs between SQLite and PostgreSQL is behind these. The rest of the journal is one SQL for both."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from attrs import Factory, define

from .. import _advice as advice
from .._errors import RecordingError
from ._packs import Pack

FORMAT = 2
Rows = list[Any]

log = logging.getLogger("callboard")


class Sql(NamedTuple):
    """Statements that are one transaction, with nothing decided between them. So a frozen process holds no lock.

    It is sent again if its answer is lost, so it must do no harm twice. Beside its `values`, it can use:

    :now, :clock    the database's time, as the query began and at that moment
    locked(id)      whether a `live` call holds the run by a lock on a file
    absent(id)      whether an owner's sign of life is gone
    IN :numbers     where that value is a list of numbers
    FOR UPDATE      which SQLite has no need of
    """

    statements: Sequence[str]
    values: Mapping[str, Any] = {}
    writes: bool = False
    lock: str | None = None  # of the queries that name one lock, one runs at a time


def listed(numbers: Iterable[int]) -> str:
    """For `IN`. Any text goes in a query's values."""
    return f"({','.join(f'{number:d}' for number in numbers) or 'NULL'})"


class Fence(NamedTuple):
    """Who may write a run. A claim raises the epoch, so what an earlier owner sends matches no row."""

    id: str
    owner: int  # 0 for a `live` call that holds it by a lock on a file
    epoch: int


@define(eq=False)
class Change:
    """What one commit does to one run. The database sets `number` only if the fence held, and else does none of it."""

    fence: Fence
    is_new: bool = False
    state: dict[str, Any] | None = None  # the values of SET_STATE
    events: list[tuple[int, int, float, int, str]] = Factory(list)  # revision, seq, wall, crc, line
    results: list[tuple[int, str]] = Factory(list)
    blobs: dict[str, str] = Factory(dict)
    mail_taken: list[int] = Factory(list)
    is_final: bool = False  # its stored results go
    pack: Pack | None = None  # it replaces all the run's events
    releases: bool = False
    number: int | None = None


# Parking and the look at the mail are one step. A run that was started under a name keeps it.
SET_STATE = """
    main = CASE WHEN turn IS NULL THEN :main ELSE runs.main END, header = :header, revision = :revision,
    status = :status, questions = :questions, error = :error, waits = :waits, updated_at = :wall,
    stop = :stop, reason = :reason, result = :result, hold = NULL, hold_note = NULL,
    crashes = CASE WHEN :status = 'running' THEN crashes ELSE 0 END,
    due = CASE
        WHEN :status = 'running' THEN CASE WHEN due <= :now THEN due ELSE :now END
        WHEN :status = 'waiting' THEN CASE WHEN mailed > :mail_seen THEN :now ELSE :wake_at END
    END"""
# A message's key stays, so that it is delivered once. An answer stays whole, to be compared with a second.
SET_TAKEN = "taken = 1, body = CASE WHEN kind = 'message' THEN '' ELSE body END"
# A rehearsal's model call was paid for, and may be in no transcript.
NOT_REHEARSED = """line NOT LIKE '["",0,{"rehearsed"%'"""
TEXTS_LOCK = "texts"  # a text must not be deleted while a commit takes it for stored


class Readable(Protocol):
    """Its methods block. They raise `RecordingError`."""

    def run(self, query: Sql) -> list[Rows]:
        """The rows of each statement."""

    def read_run(self, run_id: str) -> list[Rows]:
        """What `run` would give for `_rows.whole_run`."""


class Link(Readable, Protocol):
    """For one thread. It opens when it is first used, and creates or migrates the tables."""

    away: str | None  # why the database cannot be reached, while it is waited for
    is_wanted: Callable[[], bool]  # the wait ends once this is False

    def open(self) -> None: ...

    def commit(self, changes: Sequence[Change]) -> None: ...

    def lock(self, run_id: str) -> bool:
        """Takes what `locked` sees, if the database `has_locks`. False if another has it."""

    def unlock(self, run_id: str) -> None: ...

    def sign(self, owner: int | None) -> bool:
        """Shows from now on that this owner lives, in place of any earlier one. False if it has no way to."""

    def scrub(self) -> None:
        """Removes what has been deleted from the files too."""

    def close(self) -> None: ...


class Database(Protocol):
    """An address. It can be pickled."""

    name: str  # for messages
    address: str
    has_locks: bool  # if so, a `live` call needs no lease
    doubt: float  # seconds that an owner has to renew its lease once its sign of life is gone
    linger: float  # seconds for which a connection that nobody uses stays open

    def connect(self) -> Link: ...

    def reading(self) -> AbstractContextManager[Readable | None]:
        """It creates and changes nothing. None stands for a journal with no tables yet."""

    def check_exists(self) -> None:
        """Raises `RecordingError` if connecting would create a file."""


def unavailable(text: str, away: bool = False) -> Exception:
    """The trouble is the database's, and not that of any one run."""
    return advice.with_fields(RecordingError(text), unavailable=True, away=away)


def is_unavailable(error: BaseException) -> bool:
    return bool(advice.field(error, "unavailable"))


def damaged(name: str, how: str) -> RecordingError:
    return RecordingError(f"The journal {name} is damaged ({how}). Restore it from a copy.")


def too_new(name: str, version: int) -> RecordingError:
    return RecordingError(
        f"The journal {name} has format {version}, and this release reads up to {FORMAT}. Upgrade Callboard."
    )
