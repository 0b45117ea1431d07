"""One call's hold on one run in a journal: the right to write it."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .._effects._boundary import Key
from .._effects._question import Question
from .._errors import RunInUse
from .._transcript._events import printable
from . import _locks
from ._rows import Batch, History, checksum, read_history, read_runs, write_questions
from ._writer import Job, Writer, own_copy

FINAL = ("done", "cancelled")  # a failed run can be resumed by mended code


class Claim:
    """Nothing here blocks. Each `then` is called in the caller's loop, in order, once its write is durable."""

    def __init__(self, path: str, run_id: str, main: str, on_error: Callable[[Exception], object]) -> None:
        self._run_id, self._main, self._on_error = run_id, printable(main), on_error
        self._loop, self._writer = asyncio.get_running_loop(), Writer.share(path)
        self._revision, self._seq = 1, 0
        self._state: tuple[Any, ...] = ()
        self._number: int | None = None  # this and the next two belong to the writer's thread
        self._locked = self._broken = False

    async def take(self) -> History | None:
        """Becomes the run's owner, and gives what earlier owners wrote."""
        history: History | None = await self._call(self._take)
        if history is not None:
            run = history.run
            self._revision, self._seq = len(history.revisions), len(history.walls)
            self._state = self._revision, run.status, run.questions, run.error
        return history

    def _take(self, writer: Writer) -> History | None:
        db, path = writer.db, writer.path
        self._locked = _locks.acquire(path, self._run_id)
        if not self._locked and not read_runs(db, path, "id = ? AND status IN (?, ?)", self._run_id, *FINAL):
            raise in_use(path, self._run_id)
        history = read_history(db, path, self._run_id)
        self._number = history.number if history else None
        return history

    def revise(self) -> None:
        """The events that follow start the transcript anew. The earlier ones are kept."""
        self._revision, self._seq = self._revision + 1, 0

    def write(
        self,
        header: Callable[[], str],
        lines: Sequence[str],
        walls: Sequence[float],
        state: tuple[str, tuple[Question, ...], str | None],
        then: Callable[[], object],
    ) -> None:
        """Adds events, with the run's status, questions and error after them. The first get `walls` as their times."""
        now, revision, first = time.time(), self._revision, self._seq + 1
        changed, self._state = self._state != (revision, *state), (revision, *state)
        if not lines and not changed:
            then()
            return
        self._seq += len(lines)
        status, questions, error = state
        row = (header(), revision, status, write_questions(questions), error) if changed else ()

        def stage(batch: Batch) -> None:
            if self._number is None:
                self._number = batch.db.execute(
                    "INSERT INTO runs (header, revision, status, questions, error, id, main, started_at) "
                    "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    (*row, self._run_id, self._main, now),
                ).lastrowid
            elif row:
                batch.db.execute(
                    "UPDATE runs SET header = ?, revision = ?, status = ?, questions = ?, error = ? WHERE number = ?",
                    (*row, self._number),
                )
            batch.events += [
                (self._number, revision, first + index, walls[index] if index < len(walls) else now, checksum(it), it)
                for index, it in enumerate(lines)
            ]
            if status in FINAL and self._number is not None:
                batch.finished.append(self._number)

        self._submit(stage, then)

    def write_result(self, key: Key, data: dict[str, Any], then: Callable[[], object]) -> None:
        """Keeps a result from the moment that it arrives, which is before it is an event."""
        line = json.dumps([*key, data], separators=(",", ":"))
        self._submit(lambda batch: batch.results.append((self._number, checksum(line), line)), then)

    def _submit(self, stage: Callable[[Batch], None], then: Callable[[], object]) -> None:
        def done(_: None, error: Exception | None) -> None:
            if error is None and not self._broken:
                self._writer.tell(self._loop, then)
            elif error is not None and not self._broken:
                self._broken = True  # a later write would leave a gap
                self._writer.tell(self._loop, partial(self._on_error, own_copy(error)))

        self._writer.submit(Job(lambda batch: None if self._broken else stage(batch), None, done))

    async def release(self) -> None:
        """Gives the run up, after everything written so far."""

        def leave(writer: Writer) -> None:
            try:
                if self._locked:
                    _locks.release(writer.path, self._run_id)
            finally:
                writer.leave()

        await self._call(leave)

    def _call(self, call: Callable[[Writer], Any]) -> asyncio.Future[Any]:
        future = self._loop.create_future()

        def settle(value: Any, error: Exception | None) -> None:
            if not future.done():
                future.set_exception(error) if error else future.set_result(value)

        self._writer.submit(Job(None, call, lambda *outcome: self._writer.tell(self._loop, partial(settle, *outcome))))
        return future


def in_use(path: str, run_id: str) -> RunInUse:
    return RunInUse(
        f"The run {run_id!r} in {path} is running now, in this process or another, and has one owner at a time. "
        "Try again once that call has returned."
    )
