"""The actor that works on a member's jobs. `AgentWorker` and `PatternWorker` say how."""

import asyncio
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from attrs import evolve, frozen

from ...runtime import Unrecordable
from ...runtime._core import current_kernel, describe_error, fail_run, is_fatal, snapshot, stored_name, warn
from .. import _stored as stored
from .._actor._actor import Actor
from .._actor._handlers import on
from .._replies._actions import Citation, as_text, shown_in
from .._replies._attachments import Attachment
from .._replies._reader import read_reply
from ._budget import SCOPE, BudgetExceeded, Scope
from ._guardrails import Checked, guard_of
from ._job import Job
from ._outcome import Outcome, Stop
from ._view import Note

if TYPE_CHECKING:
    from ._tools import Tool


@stored.response
@frozen(slots=False)
class Response:
    """The asker takes the rest of the outcome from the job, or each level would record all those below it again."""

    answer: Any
    stop: Stop


class Worker(Actor):
    """The actor behind an agent, or a pattern's coordinator."""

    def __init__(self, member: Any, scope: Scope, tools: Sequence["Tool"]) -> None:
        self.member, self.scope, self.lent_tools = member, scope, tools
        self.cell = current_kernel("A team").current
        self.shared: dict[Hashable, Any] = {}  # see `Context.shared`

    async def run(self, job: Job) -> Outcome:
        raise NotImplementedError

    @on
    @stored.work
    async def work(self, job: Job) -> Response:
        cell, scope = self.cell, self.scope
        SCOPE.set(scope.of_job(job))
        cell.kernel.record(cell, stored.START, cell.cause, (job.name, stored_name(type(self.member)).lstrip("_")))
        try:
            guarded = self.member.guardrails or scope.guardrails
            outcome = job.finish((guarded and await self._admit(job)) or await self.run(job))
            response = Response(outcome.answer, outcome.stop)
            if type(outcome.answer) is not str:
                response = snapshot(response)
        except asyncio.CancelledError:
            self._record_finish(job.interrupt())
            raise
        except Exception as error:
            if is_fatal(error):
                fail_run(error)
            elif not isinstance(error, BudgetExceeded):
                warn(cell, "member failed", exc_info=error)
            failed = Outcome(None, Stop.FAILED, describe_error(error))
            outcome = job.finish(failed, overrule=isinstance(error, Unrecordable))  # it may be the answer that is
            response = Response(outcome.answer, outcome.stop)
        self._record_finish(outcome)
        return response

    async def _admit(self, job: Job) -> Outcome | None:
        """Puts the job under its guardrails. Gives its outcome if they refuse the task."""
        scope, task = SCOPE.get(), job.request.task
        job.guard = guard = guard_of(job.name, self.member.guardrails, scope)
        job.held = guard.on_answer(job.expects).covers("answer")
        note = Note("user", "task", task, attachments=scope.attachments)
        checked = await job.check("task", note, _task_note, guard.own_only() if task == scope.checked_task else guard)
        job.provenance.checked(task, None if checked.ending else checked.note.text)
        job.request = evolve(job.request, task=checked.note.text)
        SCOPE.set(scope._replace(muted=scope.muted or guard.covers("answer")))
        return checked.ending

    async def check_answer(self, job: Job, answer: Any, expects: Any) -> Checked:
        def note_of(value: Any) -> Note:
            text = as_text(value, whole=True)  # or a rewritten text would lose the fields that a model is not shown
            return Note(job.name, "answer", text, value, attachments=shown_in(text, value))

        def reread(value: Any) -> Note:
            if expects is str and isinstance(value, str) and not isinstance(answer, str):
                return note_of(_like(note, value))
            return note_of(read_reply(value, expects, job.request.options))

        return await job.check("answer", note := note_of(answer), reread, job.guard.on_answer(expects))

    def _record_finish(self, outcome: Outcome) -> None:
        text = outcome.text
        values = outcome.member, str(outcome.stop), snapshot(outcome.reason), text, outcome.usage
        self.record(stored.FINISH, values, shown_in(text, outcome.answer), outcome.citations)

    def record(
        self,
        fields: tuple[str, ...],
        values: tuple[Any, ...],
        attachments: tuple[Attachment, ...],
        citations: tuple[Citation, ...] = (),
    ) -> None:
        """An event has those two fields only if it needs them, so that other runs keep their bytes."""
        if attachments:
            fields, values = (*fields, stored.ATTACHMENTS), (*values, snapshot(attachments))
        if citations:
            fields, values = (*fields, stored.CITATIONS), (*values, citations)
        self.cell.record(fields, *values)


def _task_note(text: Any) -> Note:
    if not isinstance(text, str):
        raise TypeError(f"A task is rewritten as text, not as a {type(text).__name__}.")
    return Note("user", "task", text, attachments=SCOPE.get().attachments)


def _like(original: Note, text: str) -> Any:
    """A rewritten text as a value of the original's kind, where no type was asked for."""
    value = original.value
    if original.attachments and isinstance(value, (list, tuple, Attachment)):
        return [text, *attachments] if (attachments := shown_in(text, original.attachments)) else text
    if read_reply(original.text, type(value)) != value:
        raise TypeError(f"This {type(value).__name__} cannot be read back from its text. Rewrite it as a value.")
    return read_reply(text, type(value))
