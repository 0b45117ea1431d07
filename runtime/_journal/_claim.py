"""The `Claim` of either database, and how `live` comes by one."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from .._effects import Key
from .._errors import RecordingError, RunInUse
from .._threads import call_from_thread, to_the_end
from .._transcript import printable
from . import _mail as mail
from . import _packs as packs
from . import _queue as queue
from ._blobs import has_blobs, without_blobs
from ._checks import checked_name
from ._database import Change, Database, Fence, Link, Rows, Sql
from ._lease import Lease
from ._rows import RunRow, RunRows, checksum, questions_text, result_of
from ._store import FINAL, EventBatch, History, Letter
from ._writer import BRIEFLY, Staging, Watch, Writer

_PREVIOUS = """SELECT id FROM runs WHERE session = :session AND number < :number AND status = 'done'
    ORDER BY number DESC LIMIT 1"""

_compact = json.JSONEncoder(separators=(",", ":")).encode


class RunClaim:
    """`fence` is None while it may only read the run."""

    def __init__(self, database: Database, run_id: str, main: str, lease: Lease | None) -> None:
        self.run_id, self.main, self._lease = run_id, printable(main), lease
        self._loop, self._writer = asyncio.get_running_loop(), Writer.share(database)
        self.fence: Fence | None = None
        self.crashes, self.orders = 0, dict[str, Any]()
        self._unread = False  # a worker's run is read when it is loaded
        self._new_row: Sequence[Any] | None = None  # unless it has no rows but this
        self.failure: Exception | None = None
        self._history: History | None = None
        self._place: dict[str, Any] | None = None  # in its session
        self._mailed = 0
        self._on_mail: Callable[[], object] | None = None
        self._on_loss: Callable[[Exception], object] = lambda error: None
        self._clean_ups: list[Callable[[Link], object]] = []
        # These belong to the writer's thread.
        self._number: int | None = None
        self._events: list[packs.EventRow] = []
        self._watch: Watch | None = None
        self._is_released = False

    @classmethod
    async def for_live(cls, database: Database, run_id: str, main: str, in_turn: bool = True) -> "RunClaim":
        """Raises `RunInUse` if the run has an owner. One whose status is final can be claimed by many, to be read."""
        if not database.has_locks:  # a long one would fail the commit that it shares with other runs
            checked_name("A run's id", run_id, "order-17")
        claim = cls(database, run_id, main, lease := None if database.has_locks else Lease.share(database))
        if lease is not None:
            claim._clean_ups.append(lambda _: lease.leave())
        try:
            owner = 0 if lease is None else await lease.confirm()
            while not await claim._writer.ask(partial(claim._try_to_own, owner, in_turn)):
                await asyncio.sleep(0.05)
        except BaseException:
            await to_the_end(claim.release())
            raise
        return claim

    @classmethod
    def for_worker(cls, database: Database, lease: Lease, owner: int, taken: Sequence[Any]) -> "RunClaim":
        """From a row that `queue.take` gave."""
        epoch, is_new, *columns = taken
        row = RunRow(*columns[:-1])
        claim = cls(database, row.id, row.main, lease)
        claim.fence, claim.crashes, claim._unread = Fence(row.id, owner, epoch), row.crashes, True
        claim._new_row = columns if is_new and not has_blobs(row.header) else None
        return claim

    def _try_to_own(self, owner: int, in_turn: bool, connection: Link) -> bool:
        """False while an owner that seems dead has time to show that it is not."""
        run_id, claimed = self.run_id, self._writer.claimed
        if not (is_ours := run_id not in claimed and (owner != 0 or connection.lock(run_id))):
            owner = 0
        else:
            claimed.add(run_id)
            self._clean_ups.append(unlock := partial(self._unlock, owner))
        rows = connection.run(queue.take_one(owner, run_id, in_turn))[-1]
        holder, epoch, status, is_blocked, is_orphan = rows[0] if rows else (owner, 0, None, False, False)
        if is_ours and is_orphan:
            connection.run(queue.reap(owner, self._writer.database.doubt))
            self._clean_ups.remove(unlock)
            unlock(connection)
            return False
        if is_ours and holder == owner and not is_blocked:
            self.fence = Fence(run_id, owner, epoch)
        if rows or not owner:  # a file's damaged index may have hidden it
            self._read(connection)
        if self.fence is None and not (self._history and self._history.run.status in FINAL):
            raise self._in_session() if is_blocked and status not in FINAL else self._in_use()
        return True

    def _unlock(self, owner: int, connection: Link) -> None:
        self._writer.claimed.discard(self.run_id)
        if not owner:
            connection.unlock(self.run_id)

    def _read(self, connection: Link) -> None:
        self._see_rows(connection.read_run(self.run_id))

    def _see_rows(self, found: list[Rows]) -> None:
        if rows := RunRows.of(self._writer.database.name, found):
            row, self._history, self._events = rows.row, rows.history(), rows.events
            self._number, self._mailed, self.crashes = row.number, row.mailed, row.crashes
            self.main = self.main or row.main
            self.orders = row.note if row.hold == "queued" else {}
            self._place = None if row.session is None else {"session": row.session, "number": row.number}

    async def load(self) -> History | None:
        if self._new_row is not None:
            self._see_rows([[self._new_row], [], [], [], []])
        elif self._unread:
            await self._writer.ask(self._read)
        self._unread, self._new_row = False, None
        return self._history

    def reopen(self) -> None:
        if self.fence is None:
            raise self._in_use()

    # Writing.

    def append(self, batch: EventBatch) -> asyncio.Future[None]:
        return self._write(partial(self._stage_batch, batch))

    def _stage_batch(self, batch: EventBatch, change: Change) -> None:
        state = batch.state
        events = [(state.revision, seq, wall, without_blobs(line, change.blobs)) for seq, wall, line in batch.events()]
        self._events += events
        change.events += [(revision, seq, wall, checksum(line), line) for revision, seq, wall, line in events]
        change.mail_taken += batch.mail_taken
        if not batch.state_changed:
            return
        header, change.is_final = without_blobs(state.header, change.blobs), state.status in FINAL
        if change.is_final and len(header) + sum(len(it[3]) for it in self._events) in packs.SIZES:
            change.pack, change.events, header = packs.pack(header, self._events), [], ""
        change.is_new, change.releases = self._number is None, change.is_final and change.fence.owner != 0
        change.state = {
            "main": self.main, "header": header, "revision": state.revision, "status": state.status,
            "questions": questions_text(state.questions), "error": state.error, "wall": batch.wall,
            "waits": json.dumps(dict(state.waits)) if state.waits else None, "wake_at": state.wake_at,
            "stop": state.ending.stop, "reason": json.dumps(state.ending.reason) if state.ending.reason else None,
            "result": state.ending.result, "mail_seen": batch.mail_seen,
        }  # fmt: skip

    def store_result(self, key: Key, data: dict[str, Any]) -> asyncio.Future[None]:
        def stage(change: Change) -> None:
            line = without_blobs(_compact([*key, data]), change.blobs)
            change.results.append((checksum(line), line))

        return self._write(stage)

    def _write(self, stage: Callable[[Change], None]) -> asyncio.Future[None]:
        future = self._loop.create_future()
        if self._writer.inherited or self.fence is None:
            future.set_exception(self._forked() if self._writer.inherited else self._in_use())
            return future

        def settle(error: Exception | None) -> None:
            if not future.done():
                future.set_exception(error) if error else future.set_result(None)

        def done(changes: dict[object, Change], error: Exception | None) -> None:
            if not self._is_over:
                self.failure = _own_copy(error) if error else self._see(changes[self])
            self._writer.tell(self._loop, partial(settle, self.failure))

        self._writer.submit(Staging(lambda changes: None if self._is_over else stage(self._change_in(changes)), done))
        return future

    @property
    def _is_over(self) -> bool:
        return self.failure is not None or self._is_released

    def _change_in(self, changes: dict[object, Change]) -> Change:
        assert self.fence is not None
        return changes.get(self) or changes.setdefault(self, Change(self.fence))

    def _see(self, change: Change) -> Exception | None:
        if change.number is None:
            return self._in_use() if change.is_new else self._lost()
        self._is_released = change.releases
        if self._number is None:
            self._number = change.number
            self._begin_watching()
        if change.state and change.state["status"] != "running":
            self._writer.nudge()
        return None

    def release(self) -> asyncio.Future[None]:
        writer, fence = self._writer, self.fence
        if writer.inherited:  # the run is the parent's to give up
            (nothing := self._loop.create_future()).set_result(None)
            return nothing

        def stage(changes: dict[object, Change]) -> None:
            self._change_in(changes).releases = True

        def done(_: object, error: Exception | None) -> None:
            if error and self._lease and fence:
                self._lease.unsent.append(queue.release(fence._asdict()))

        def clean_up(connection: Link) -> None:
            writer.watches.discard(self._watch)
            while self._clean_ups:
                self._clean_ups.pop()(connection)
            if self._place is not None:  # it is the next run's turn
                writer.nudge()

        async def wait() -> None:
            with suppress(RecordingError):  # it is done when the database is back, or else the lease runs out
                await writer.outcome(left, BRIEFLY)

        if self._lease is not None:
            self._lease.on_loss.discard(self._tell_loss)
        if fence is not None and fence.owner and not self._is_released:
            writer.submit(Staging(stage, done))
        writer.call(clean_up)
        left = writer.leave()
        return asyncio.ensure_future(wait())

    # While it runs.

    async def confirm(self) -> None:
        if self._lease is not None and self.fence is not None and await self._lease.confirm() != self.fence.owner:
            raise self._lost()

    def watch(self, on_mail: Callable[[], object], on_loss: Callable[[Exception], object]) -> None:
        self._on_mail, self._on_loss = on_mail, on_loss
        if self._lease is not None:
            self._lease.on_loss.add(self._tell_loss)
        if self._mailed:
            on_mail()
        self._begin_watching()

    def _begin_watching(self) -> None:
        if self._on_mail is not None and self._number is not None and self._watch is None and not self._is_over:
            seen = str(self._mailed) if self._mailed else None
            self._watch = Watch(self._number, "nullif(mailed, 0)", seen, self._loop, self._on_mail, is_eager=False)
            self._writer.watch(self._watch)

    def _tell_loss(self) -> None:
        call_from_thread(self._loop, self._on_loss, self._lost())

    async def mail(self, after: int) -> tuple[list[Letter], int, float]:
        if self._number is None:
            return [], 0, self.now()
        return mail.letters(await self._writer.run(mail.fetch(self._number, after)), after)

    async def refuse(self, letter: Letter, problem: str) -> None:
        await self.say(lambda fence: mail.refuse(fence, letter.seq, problem))

    async def previous_result(self) -> Any:
        def read(connection: Link) -> RunRows | None:
            found = connection.run(Sql([_PREVIOUS], self._place or {}))[0]
            return RunRows.of(self._writer.database.name, connection.read_run(found[0][0])) if found else None

        rows = None if self._place is None else await self._writer.ask(read)
        return None if rows is None else result_of(rows.history())

    def survived(self) -> None:
        if self.crashes and (fence := self.fence):
            self.crashes = 0
            self._writer.call(lambda connection: connection.run(queue.survived(fence._asdict())))

    async def say(self, query: Callable[[dict[str, Any]], Sql]) -> None:
        """Runs a query that is made from the fence."""
        assert self.fence is not None
        await self._writer.run(query(self.fence._asdict()))

    def now(self) -> float:
        return time.time() + (self._lease.offset if self._lease and not self._writer.database.has_locks else 0)

    # Errors.

    def _about(self, problem: str) -> RunInUse:
        return RunInUse(f"The run {self.run_id!r} in {self._writer.database.name} {problem}")

    def _in_use(self) -> RunInUse:
        return self._about(
            "is running now, in this process or another, and has one owner at a time. "
            "Try again once that call has returned."
        )

    def _in_session(self) -> RunInUse:
        return self._about("must wait for another run of its session. Try again once that has ended.")

    def _lost(self) -> RunInUse:
        return self._about(
            "is no longer this process's, which was out of touch until its lease ran out. Its next owner goes on."
        )

    def _forked(self) -> RunInUse:
        return self._about(
            "belongs to the process from which this one was forked. "
            "End the child with os._exit, or start it with multiprocessing."
        )


def _own_copy(error: Exception) -> Exception:
    """One failed commit stops many runs, and each raises it."""
    if type(error) is not RecordingError:
        return error
    copy = RecordingError(*error.args)
    copy.__cause__ = error.__cause__
    return copy
