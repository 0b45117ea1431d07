"""A run in a journal, as any process can reach it."""

import asyncio
import json
import math
import os
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, aclosing
from typing import Any, TypeVar, overload

from .. import _stored as stored
from .._effects import Question, checked_accept
from .._errors import AnswerError, CallboardError, Cancelled, RecordingError, ResumeError, RunInUse, describe_error
from .._transcript import Event, lines_of, printable
from .._values import convert, decode, decode_as, decode_loosely
from . import _mail as mail
from ._checks import NoSuchRun, checked_name, no_such_run
from ._claim import RunClaim
from ._database import Database
from ._following import ending_of, events_of, read_whole
from ._queue import put_back
from ._runs import read_listed
from ._store import FINAL, EventBatch, RunState, StoredRun
from ._writer import PATIENCE, POLL, Writer, shared

T = TypeVar("T")

_VERDICT = 5.0  # seconds for which `answer` waits to hear whether the answer fits its type
_PLAIN = {"bool": bool, "str": str, "int": int, "float": float}  # types that can be checked without the run's code


class RunHandle:
    """One run of a journal. Get one from `Journal.start` or `Journal.handle`; it needs none of the run's code."""

    def __init__(self, database: Database, run_id: str) -> None:
        self.id, self._database = run_id, database

    async def send(self, message: object, key: str | None = None) -> None:
        """Queues a message for `receive`, durably. Of the messages with one `key`, only the first is delivered.

        A key is one line of up to 500 characters. Once the run has ended, only a repeat of a key is harmless, and any
        other send raises. A message that no `receive` can read stays in `unread`, without a warning.
        """
        key = os.urandom(12).hex() if key is None else checked_name("A message's key", key, "m1")
        async with self._writer() as writer:
            status, *_, letter = await writer.run(mail.post(self.id, "message", key, message), PATIENCE)
            if not letter:
                if not status:
                    raise self._missing()
                raise CallboardError(f"The run {self.id!r} has ended ({status[0][0]}), so the message was not sent.")
            writer.nudge()

    async def answer(self, question_id: str, answer: object) -> None:
        """Answers an open question, durably, or raises `AnswerError`. The same answer again is harmless.

        An answer that is in time stands, even if no worker comes until later.

        Only the run's code can check an answer whose type is not bool, str, int or float, such as edited arguments. If
        any worker lives, this waits up to 5 seconds for that check. Otherwise it returns, and the answer counts as
        given until a worker looks. A wrong one then leaves the question open.
        """
        checked_name("A question's id", question_id, "main:question:1")
        async with self._writer() as writer:
            question = next((it for it in (await read_listed(writer, self.id)).questions if it.id == question_id), None)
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
        """Ends the run for good, once its `finally` blocks have run. It does nothing to a run that has ended.

        A worker runs those blocks, which may themselves wait. A run that is set aside, before or after this call, ends
        without its code. Nothing is then cleaned up, and its transcript does not replay to the end.
        """
        reason = str(reason) or "It was cancelled."
        async with self._writer() as writer:
            if not (await writer.run(mail.post(self.id, "cancel", "", reason), PATIENCE))[0]:
                raise self._missing()
            writer.nudge()
            if (await read_listed(writer, self.id)).status == "aside":
                await self._end_without_code(reason)

    async def resume(self, *, accept: Iterable[str] = (), retry: bool = False) -> None:
        """Puts a run that is set aside, or has failed, back in the workers' queue. The options are those of `live`.

        With `retry`, it also takes a run that is done, if a model's failure stopped its work.

        It still has its mail. In a session it runs last, but keeps its place: it reads the result of the run that was
        started before it, and the runs that have gone ahead do not see its own.
        """
        if not isinstance(retry, bool):
            raise TypeError(f"retry is True or False, not {retry!r}.")
        accepted = checked_accept(accept)
        async with self._writer() as writer:
            run = await read_listed(writer, self.id)
            if run.status == "cancelled" or (run.status == "done" and not retry):
                advice = " If a model's failure stopped its work, pass retry=True." * (run.status == "done")
                raise ResumeError(f"The run {self.id!r} is {run.status}, so it cannot be put back.{advice}")
            if (await writer.run(put_back(self.id, run.session, accepted, retry), PATIENCE))[-1] != [(True,)]:
                raise RunInUse(f"The run {self.id!r} is held by a call of live(). Try again once that has returned.")
            writer.nudge()

    async def info(self) -> StoredRun:
        """The run as `Journal.run` gives it, without blocking."""
        async with self._writer() as writer:
            return await read_listed(writer, self.id)

    async def unread(self, expects: Any = Any) -> list[Any]:
        """The messages that the run has not taken. Without `expects`, an instance of a class is a dict."""
        async with self._writer() as writer:
            found, bodies = await writer.run(mail.unread(self.id), PATIENCE)
        if not found:
            raise self._missing()
        messages = (json.loads(body) for (body,) in bodies)
        return [decode_loosely(it) if expects is Any else decode(it, expects) for it in messages]

    @overload
    async def result(self, /) -> Any: ...
    @overload
    async def result(self, expects: type[T], /) -> T: ...
    @overload
    async def result(self, expects: Any, /) -> Any: ...
    async def result(self, expects: Any = Any, /) -> Any:
        """Waits for the run to end, and gives what it returned. `expects` must name the classes in that.

        Examples are `result(Outcome)` and `result(Outcome[Report])`. A run that failed or was cancelled raises
        `CallboardError`, and one that is set aside raises `ResumeError`.
        """
        async with self._writer() as writer:
            row, result = await ending_of(writer, self.id)
        if row.status == "failed":
            raise CallboardError(f"The run {self.id!r} failed: {row.error}")
        if row.status == "cancelled":
            raise Cancelled(f"The run {self.id!r} was cancelled: {(row.error or '').partition(': ')[2]}")
        try:
            return decode_as(result, expects)
        except RecordingError as error:
            advice = "Give result() its type, as in result(Outcome)."
            raise RecordingError(f"The result of {self.id!r} cannot be read. {advice} {error}") from None

    def events(self, after: int | None = None) -> AsyncIterator[Event]:
        """The events after the one with this `cursor`, as they become durable, until the run has ended.

        A cursor means the same in every process. When changed code rewrites the transcript, only the new events follow,
        so a cursor can differ from `seq`. After a failover in mid-stream, a `result` has the error `RunInterrupted`:
        drop the text that its call has streamed so far. A run that is set aside raises `ResumeError`.
        """
        if after is not None and (type(after) is not int or after < 0):
            raise ValueError(f"after is an event's cursor, which is a whole number, not {after!r}.")
        return self._events(after or 0)

    async def _events(self, after: int) -> AsyncIterator[Event]:
        async with self._writer() as writer, aclosing(events_of(writer, self.id)) as events:
            async for event in events:
                if event.cursor > after:
                    yield event

    def _writer(self) -> AbstractAsyncContextManager[Writer]:
        self._database.check_exists()
        return shared(self._database)

    async def _check_answered(self, writer: Writer, question_id: str, answer: object) -> None:
        """For an answer that the mailbox neither took nor had. It may have been given to `live`."""
        history = (await read_whole(writer, self.id)).history()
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

    def _missing(self) -> NoSuchRun:
        return no_such_run(self._database.name, self.id)

    def __repr__(self) -> str:
        return f"<RunHandle of {self.id!r} in {self._database.name}>"


def _is_checked(question: Question, answer: object) -> bool:
    """False if only the run's code can tell whether it fits. Raises `AnswerError` if it does not."""
    if question.expects not in _PLAIN or (question.tool and isinstance(answer, dict)):
        return False
    try:
        convert(answer, _PLAIN[question.expects])
    except (ValueError, TypeError) as error:
        raise AnswerError(f"{question.id} takes {question.expects}, not {answer!r:.200}: {error}") from None
    return True
