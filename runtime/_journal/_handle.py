"""A run in a journal, as any process can reach it."""

import asyncio
import json
import math
import os
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar, overload

from .. import _stored as stored
from .._effects import Question, checked_accept
from .._errors import AnswerError, CallboardError, Cancelled, RecordingError, ResumeError, RunInUse, describe_error
from .._transcript import Event, Recorder, changes, lines_of, printable, read_header
from .._values import convert, decode, decode_loosely, snapshot
from . import _mail as mail
from ._blobs import has_blobs, without_blobs
from ._claim import RunClaim
from ._database import Database, Link, Sql
from ._feed import Feed
from ._packs import EventRow
from ._queue import IS_OPEN, NEXT_TURN
from ._rows import EVENTS, RunRow, RunRows, event_rows, result_of
from ._runs import Selection, page_of
from ._store import ENDED, FINAL, EventBatch, RunState, StoredRun
from ._writer import PATIENCE, POLL, Watch, Writer, shared

T = TypeVar("T")

_VERDICT = 5.0  # seconds for which `answer` waits to hear whether the answer fits its type
_PLAIN = {"bool": bool, "str": str, "int": int, "float": float}  # types that can be checked without the run's code
_STATUS = "coalesce(hold, status)"
_OUTCOME = f"CASE WHEN NOT {IS_OPEN} THEN {_STATUS} || revision ELSE '' END"
_PROGRESS = f"""{_STATUS} || revision || '.'
    || coalesce((SELECT max(seq) FROM events WHERE run = number AND revision = runs.revision), 0)"""


class NoSuchRun(RecordingError, LookupError):
    """The journal has no run with this id."""


def no_such_run(journal: str, run_id: str) -> NoSuchRun:
    return NoSuchRun(f"The journal {journal} has no run {run_id!r}. List its runs to find the id.")


def checked_name(what: str, name: str, example: str) -> str:
    if not (isinstance(name, str) and name and name.isprintable() and len(name) <= 500):
        raise ValueError(f"{what} is one line of text, of up to 500 characters, such as {example!r}, not {name!r:.80}.")
    return name


class RunHandle:
    """One run of a journal. Get one from `Journal.start` or `Journal.handle`; it needs none of the run's code."""

    def __init__(self, database: Database, run_id: str) -> None:
        self.id, self._database = run_id, database

    async def send(self, message: object, key: str | None = None) -> None:
        """Queues a message for `receive`, durably. Of the messages with one `key`, only the first is delivered."""
        key = os.urandom(12).hex() if key is None else checked_name("A message's key", key, "m1")
        async with self._writer() as writer:
            status, *_, letter = await writer.run(mail.post(self.id, "message", key, message), PATIENCE)
            if not letter:
                if not status:
                    raise self._missing()
                raise CallboardError(f"The run {self.id!r} has ended ({status[0][0]}), so the message was not sent.")
            writer.nudge()

    async def answer(self, question_id: str, answer: object) -> None:
        """Answers an open question, durably, or raises `AnswerError`. The same answer again is harmless."""
        checked_name("A question's id", question_id, "main:question:1")
        async with self._writer() as writer:
            question = next((it for it in (await self._info(writer)).questions if it.id == question_id), None)
            is_checked = question is not None and _is_checked(question, answer)
            if question is None:
                letter = (await writer.run(mail.earlier(self.id, "answer", question_id), PATIENCE))[0]
            else:
                deadline = question.expires_at.timestamp() if question.expires_at else math.inf
                letter = (await writer.run(mail.post(self.id, "answer", question_id, answer, deadline), PATIENCE))[-1]
            if not letter:
                return await self._check_answered(writer, question_id, answer)
            writer.nudge()
            mail.check_same_answer(question_id, {"value": json.loads(letter[0][1])}, answer)
            if not is_checked:
                await self._hear_verdict(writer, question_id, letter[0][0])

    async def cancel(self, reason: str = "It was cancelled by its caller.") -> None:
        """Ends the run for good, once its `finally` blocks have run. It does nothing to a run that has ended."""
        reason = str(reason) or "It was cancelled."
        async with self._writer() as writer:
            if not (await writer.run(mail.post(self.id, "cancel", "", reason), PATIENCE))[0]:
                raise self._missing()
            writer.nudge()
            if (await self._info(writer)).status == "aside":
                await self._end_without_code(reason)

    async def resume(self, *, accept: Iterable[str] = (), retry: bool = False) -> None:
        """Puts a run that is set aside, or has failed, back in the workers' queue. The options are those of `live`."""
        if not isinstance(retry, bool):
            raise TypeError(f"retry is True or False, not {retry!r}.")
        note = json.dumps({"accept": sorted(checked_accept(accept)), "retry": retry})
        statement = f"""UPDATE runs SET hold = 'queued', hold_note = :note, due = :now, crashes = 0, updated_at = :now,
                owner = 0, epoch = epoch + 1, turn = CASE WHEN session IS NULL THEN turn ELSE {NEXT_TURN} END
            WHERE id = :id AND {_STATUS} IN ('aside', 'failed'{", 'done'" * retry}) AND NOT locked(id)"""
        async with self._writer() as writer:
            run = await self._info(writer)
            if run.status == "cancelled" or (run.status == "done" and not retry):
                advice = " If a model's failure stopped its work, pass retry=True." * (run.status == "done")
                raise ResumeError(f"The run {self.id!r} is {run.status}, so it cannot be put back.{advice}")
            values = {"id": self.id, "note": note, "session": run.session}
            query = Sql([statement, f"SELECT {IS_OPEN} FROM runs WHERE id = :id"], values, True, _lock(run.session))
            if (await writer.run(query, PATIENCE))[-1] != [(True,)]:
                raise RunInUse(f"The run {self.id!r} is held by a call of live(). Try again once that has returned.")
            writer.nudge()

    async def info(self) -> StoredRun:
        """The run as `Journal.run` gives it, without blocking."""
        async with self._writer() as writer:
            return await self._info(writer)

    async def unread(self, expects: Any = Any) -> list[Any]:
        """The messages that the run has not taken. `expects` must name their classes."""
        async with self._writer() as writer:
            found, bodies = await writer.run(mail.unread(self.id), PATIENCE)
        if not found:
            raise self._missing()
        return [decode(json.loads(body), expects) for (body,) in bodies]

    @overload
    async def result(self, /) -> Any: ...
    @overload
    async def result(self, expects: type[T], /) -> T: ...
    @overload
    async def result(self, expects: Any, /) -> Any: ...
    async def result(self, expects: Any = Any, /) -> Any:
        """Waits for the run to end, and gives what it returned. `expects` must name the classes in that."""
        async with self._writer() as writer:
            with await self._watch(writer, _OUTCOME) as watch:
                while watch.value == "" or not _has_stopped((rows := await self._whole(writer)).row):
                    await watch.changed()
        self._check_not_aside(rows.row)
        if rows.row.status == "failed":
            raise CallboardError(f"The run {self.id!r} failed: {rows.row.error}")
        if rows.row.status == "cancelled":
            raise Cancelled(f"The run {self.id!r} was cancelled: {(rows.row.error or '').partition(': ')[2]}")
        return decode(result_of(rows.history()), expects)

    def events(self, after: int | None = None) -> AsyncIterator[Event]:
        """The events after the one with this `cursor`, as they become durable, until the run has ended."""
        if after is not None and (type(after) is not int or after < 0):
            raise ValueError(f"after is an event's cursor, which is a whole number, not {after!r}.")
        return self._events(after or 0)

    async def _events(self, after: int) -> AsyncIterator[Event]:
        feed, rows = Feed(), None
        async with self._writer() as writer:
            with await self._watch(writer, _PROGRESS) as watch:
                while True:
                    if rows is None or (news := await self._plain_news(writer, rows.row, feed)) is None:
                        rows = await self._whole(writer, rows.row if rows else None)
                        rest = (row for row in rows.events if row[:2] > (feed.revision, feed.seq))
                        news = [(*row[:3], rows.put_back(row[3])) for row in rest]
                    for event in feed.extend(rows.put_back(rows.header), news):
                        if event.cursor > after:
                            yield event
                    if _has_stopped(rows.row):
                        break
                    await watch.changed()
        self._check_not_aside(rows.row)

    async def _plain_news(self, writer: Writer, known: RunRow, feed: Feed) -> list[EventRow] | None:
        """The rows that follow the feed's, or None if more has happened than that."""
        statements = [
            f"SELECT started_at, revision FROM runs WHERE id = :id AND {IS_OPEN} AND header <> ''",
            f"{EVENTS} AND revision = :revision AND seq > :seq",
        ]
        state, found = await writer.run(Sql(statements, {"id": self.id, "revision": feed.revision, "seq": feed.seq}))
        if state != [(known.started_at, feed.revision)] or any(has_blobs(row[-1]) for row in found):
            return None
        with suppress(ValueError):
            return event_rows(found)
        return None

    async def _watch(self, writer: Writer, expression: str) -> "_Watching":
        [found] = await writer.run(Sql([f"SELECT number, {expression} FROM runs WHERE id = :id"], {"id": self.id}))
        if not found:
            raise self._missing()
        return _Watching(writer, expression, *found[0])

    def _writer(self) -> AbstractAsyncContextManager[Writer]:
        self._database.check_exists()
        return shared(self._database)

    async def _info(self, writer: Writer) -> StoredRun:
        def read(connection: Link) -> list[StoredRun]:
            return list(page_of(connection, self._database.name, Selection(id=self.id), 0, 1))

        found = await writer.ask(read, PATIENCE)
        if found and found[0].status == "interrupted":  # it may have just ended
            found = await writer.ask(read, PATIENCE)
        if not found:
            raise self._missing()
        return found[0]

    async def _whole(self, writer: Writer, known: RunRow | None = None) -> RunRows:
        rows = RunRows.of(self._database.name, await writer.ask(lambda connection: connection.read_run(self.id)))
        if rows is None or (known and known.started_at != rows.row.started_at):
            raise self._missing()
        return rows

    async def _check_answered(self, writer: Writer, question_id: str, answer: object) -> None:
        """For an answer that the mailbox neither took nor had. It may have been given to `live`."""
        history = (await self._whole(writer)).history()
        events = [it for it in history.revisions[-1] if it.encoded.get("id") == question_id]
        if events and events[0].encoded.get("name") in (stored.QUESTION, stored.REPORT) and events[-1].kind == "result":
            return mail.check_same_answer(question_id, events[-1].encoded, answer)
        if expiry := next((it.expires_at for it in history.run.questions if it.id == question_id), None):
            raise AnswerError(f"{question_id} expired at {expiry:%Y-%m-%d %H:%M:%S} UTC.")
        still_open = ", ".join(it.id for it in history.run.questions) or "none"
        raise AnswerError(f"{question_id!r} is not an open question of this run. Open: {still_open}.")

    async def _hear_verdict(self, writer: Writer, question_id: str, seq: int) -> None:
        """Only the run's code knows the type. If no worker looks in time, a misfit leaves the question open."""
        deadline = time.monotonic() + _VERDICT
        while rows := (await writer.run(mail.verdict(self.id, seq), PATIENCE))[0]:
            [(taken, problem, has_ended, has_worker)] = rows
            if problem is not None:
                raise AnswerError(json.loads(problem))
            if has_ended and not taken:
                raise AnswerError(f"The run ended before it took the answer to {question_id}.")
            if taken or not has_worker or time.monotonic() > deadline:
                return
            await asyncio.sleep(POLL)

    async def _end_without_code(self, reason: str) -> None:
        """No worker can run its code, so nothing is cleaned up, and its transcript does not replay to the end."""
        claim = await RunClaim.for_live(self._database, self.id, "", in_turn=False)
        try:
            history = await claim.load()
            if history is None or history.run.status in FINAL:
                return
            before, error = history.revisions[-1], printable(describe_error(Cancelled(reason)))
            seq, now = len(before), before.events[-1].time_ns if len(before) else 0
            lines = [
                stored.line_template(stored.CANCEL) % (seq + 1, now, '"main"', "null", json.dumps(reason), "false"),
                stored.line_template(stored.ERROR_END)
                % (seq + 2, now, '"main"', seq + 1, '"cancelled"', json.dumps(error)),
            ]
            header = lines_of(before)[0]
            state = RunState(header, len(history.revisions), "cancelled", (), error)
            await claim.append(EventBatch(state, True, seq + 1, lines, time.time(), ()))
        finally:
            await claim.release()

    def _check_not_aside(self, row: RunRow) -> None:
        if row.hold == "aside":
            error = ResumeError(f"The run {self.id!r} is set aside. {row.note['reason']}")
            error.ids = tuple(row.note.get("ids", ()))
            raise error

    def _missing(self) -> NoSuchRun:
        return no_such_run(self._database.name, self.id)

    def __repr__(self) -> str:
        return f"<RunHandle of {self.id!r} in {self._database.name}>"


class _Watching:
    """The value of an expression on a run's row."""

    def __init__(self, writer: Writer, expression: str, number: int, value: str) -> None:
        self._writer, self._changed = writer, asyncio.Event()
        self._watch = Watch(number, expression, value, asyncio.get_running_loop(), self._changed.set)

    @property
    def value(self) -> str | None:
        return self._watch.value

    async def changed(self) -> None:
        await self._changed.wait()
        self._changed.clear()

    def __enter__(self) -> "_Watching":
        self._writer.watch(self._watch)
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.watches.discard(self._watch)


async def start_run(
    database: Database, run_id: str, name: str, args: tuple[Any, ...], session: str | None, seed: int
) -> RunHandle:
    header, blobs = Recorder(seed, snapshot(args)).header, dict[str, str]()
    values = {"id": run_id, "main": name, "header": without_blobs(header, blobs), "session": session}
    statements = [
        f"""INSERT INTO runs (id, main, header, started_at, revision, status, questions, session, turn, hold, due)
        VALUES (:id, :main, :header, :now, 1, 'running', '[]', :session, {NEXT_TURN}, 'queued', :now)
        ON CONFLICT DO NOTHING""",
        *(
            f"INSERT INTO blobs SELECT number, :digest{index}, :blob{index} FROM runs "
            "WHERE id = :id AND header = :header ON CONFLICT DO NOTHING"
            for index in range(len(blobs))
        ),
        "SELECT main, session, header = :header FROM runs WHERE id = :id",
    ]
    for index, (digest, text) in enumerate(blobs.items()):
        values |= {f"digest{index}": digest, f"blob{index}": text}
    handle = RunHandle(database, run_id)
    async with shared(database) as writer:
        [found] = (await writer.run(Sql(statements, values, True, _lock(session)), PATIENCE))[-1]
        writer.nudge()
        if found != (name, session, True):
            _check_same_start(await handle._info(writer), name, read_header(header), session)
    return handle


def _check_same_start(run: StoredRun, name: str, header: dict[str, Any], session: str | None) -> None:
    before = {"name": run.main, "args": list(run.args), "seed": run.seed, "session": run.session}
    now = {"name": name, "args": header["args"], "seed": header["seed"], "session": session}
    if before != now:
        changed = next(changes(decode_loosely(before), decode_loosely(now)), "a value's type")
        raise ResumeError(
            f"The run {run.id!r} was started otherwise (recorded != new): {printable(changed)}. "
            "Give another run_id to start a new run."
        )


def _lock(session: str | None) -> str | None:
    """Its runs get their numbers and turns in the order of their commits."""
    return None if session is None else f"session {session}"


def _has_stopped(row: RunRow) -> bool:
    return (row.hold or row.status) in (*ENDED, "aside")


def _is_checked(question: Question, answer: object) -> bool:
    """False if only the run's code can tell whether it fits. Raises `AnswerError` if it does not."""
    if question.expects not in _PLAIN or (question.tool and isinstance(answer, dict)):
        return False
    try:
        convert(answer, _PLAIN[question.expects])
    except (ValueError, TypeError) as error:
        raise AnswerError(f"{question.id} takes {question.expects}, not {answer!r:.200}: {error}") from None
    return True
