"""Asking a member. Its `Seat` makes a `Job`, and sends that to a `Worker`, the actor that does the work."""

import asyncio
import math
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from attrs import evolve, frozen

from ...runtime import Unrecordable, now
from ...runtime._core import current_kernel, describe_error, fail_run, is_fatal, snapshot, stored_name, warn
from .. import _stored as stored
from .._actor._actor import Actor, spawn
from .._actor._handlers import on
from .._actor._options import ActorFailed
from .._actor._ref import Ref
from .._replies._actions import Citation, shown_in
from .._replies._attachments import Attachment, Task, split_task, unique
from .._replies._reader import read_reply
from ._bounds import bounded
from ._budget import SCOPE, Account, Budget, BudgetExceeded, Scope, Usage
from ._conversation import Conversation, KeptWork, as_kept
from ._generics import A, D, Erased
from ._guardrails import Checked, Guardrail, guard_of
from ._job import Job, Request
from ._outcome import Outcome, Stop
from ._provenance import Provenance
from ._view import Note

if TYPE_CHECKING:
    from ._tools import Tool


@stored.team
class Team(Erased[A, D]):
    """The one shape of agents and patterns: give it a task, get an `Outcome`."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def name(self) -> str: ...
        @property
        def description(self) -> str: ...
        @property
        def budget(self) -> Budget | None: ...
        @property
        def guardrails(self) -> tuple[Guardrail, ...]: ...

    @property
    def _worker_class(self) -> type["Worker"]:
        raise NotImplementedError

    @stored.team_call
    async def __call__(
        self, task: Task, conversation: Conversation | None = None, *, summariser: Callable[[str], Any] | None = None
    ) -> Outcome[A, D]:
        """`summariser` is a member. It sums up what the conversation's bounds would otherwise drop."""
        current_kernel(f"Calling {self.name}")
        text, attachments = split_task(task, self.name)
        if conversation is not None and not isinstance(conversation, Conversation):
            raise TypeError(
                f"Give {self.name} an earlier outcome's .conversation, not a {type(conversation).__name__}."
            )
        earlier, scope = conversation or Conversation(), SCOPE.get()
        _check_summariser(summariser, earlier)
        kept_work = KeptWork(earlier) if earlier.keep == "all" else None
        if conversation is not None:
            scope = scope._replace(conversation=conversation.notes, kept_work=kept_work, path=())
        seat = Seat(self, self.name, scope, spent=None if conversation is None else conversation.usage)
        if self.guardrails and guard_of(self.name, self.guardrails, scope).covers("task"):
            seat._provenance.to_be_checked(text)
        try:
            outcome = await seat._ask(Request(text, attachments=attachments), max(0.0, scope.deadline - now()))
        finally:
            seat._vacate()
        asked = seat._provenance.task_note(text, attachments)
        answered = seat._provenance.answer_note(outcome, keeps_all=kept_work is not None)
        if conversation is None:
            return evolve(outcome, conversation=Conversation((asked, answered), outcome.usage))
        if kept_work is None:
            after = evolve(conversation, notes=(*conversation.notes, asked, answered))
        else:
            notes = (*conversation.notes, asked, *kept_work.notes(), as_kept(answered))
            after = evolve(conversation, notes=notes, memory=kept_work.memory())
        after = await bounded(after, summariser, account := seat._new_account())
        usage = outcome.usage + account.close() if account.bills else outcome.usage
        return evolve(outcome, usage=usage, conversation=evolve(after, usage=conversation.usage + usage))


def _check_summariser(summariser: object, conversation: Conversation) -> None:
    if summariser is not None and not callable(summariser):
        raise TypeError(f"A summariser is an Agent, a pattern or a function from text to text, not {summariser!r}.")
    if summariser is not None and conversation.max_tasks is None and conversation.max_tokens is None:
        raise ValueError("A summariser needs a conversation with a bound, as in Conversation(max_tokens=8000).")


@stored.response
@frozen
class Response:
    """The asker takes the rest of the outcome from the job, or each level would record all those below it again."""

    answer: Any
    stop: Stop


class Seat(Erased[A, D]):
    """A member with a history, a budget and tools of its own. Get one from `context.spawn`."""

    def __init__(
        self, member: Team[A, D], name: str, scope: Scope, tools: Sequence["Tool"] = (), spent: Usage | None = None
    ) -> None:
        self.name, self._member, self._tools, self._account = name, member, tools, scope.account
        self._scope, self._provenance = scope, scope.job.provenance if scope.job else Provenance()
        if member.budget is not None:
            self._account = Account(scope.account, member.budget, name)
            if spent is not None:
                self._account.carry_over(spent)
        self._kernel = current_kernel("context.spawn()")
        self._idle: list[Ref] = []

    @stored.seat_ask
    async def _ask(self, request: Request, timeout: float, remember: bool = True, expects: Any = None) -> Outcome:
        budget = self._member.budget
        if budget is not None and budget.seconds is not None:
            timeout = min(timeout, budget.seconds)
        job = Job(self.name, request, expects, self._new_account(), self._scope.job, self._provenance)
        worker = self._free_worker(remember)
        try:
            if timeout <= 0:
                raise TimeoutError
            await worker.ask(job, timeout=None if timeout == math.inf else timeout)
        except TimeoutError:
            outcome = job.finish(Outcome(None, Stop.TIMEOUT, f"{self.name} did not finish in {timeout:g} s."))
        except ActorFailed as error:  # its worker knew only that it was cancelled
            outcome = job.finish(Outcome(None, Stop.FAILED, describe_error(error.__cause__ or error)), overrule=True)
        except BaseException as error:
            outcome = job.interrupt()
            if (asker := SCOPE.get().job) is not None:
                asker.note_interrupted(error, outcome)
            self._stop(worker)
            raise
        else:
            assert job.outcome is not None
            outcome = job.outcome
            if remember:
                self._idle.append(worker)
                return outcome
        worker.stop()
        return outcome

    def _new_account(self) -> Account:
        return Account(self._account)

    def _free_worker(self, reuse: bool) -> Ref:
        """A member that is asked while it is at work gets a second actor, so that the two overlap."""
        while reuse and self._idle:
            if (worker := self._idle.pop(0)).alive:
                return worker
        name = (self.name if self.name.isprintable() else ascii(self.name)[1:-1]).replace("/", "_").replace("#", "_")
        return spawn(self._member._worker_class, self._member, self._scope, self._tools, name=name, on_failure="stop")

    def _vacate(self) -> None:
        for worker in self._idle:
            self._stop(worker)

    def _stop(self, worker: Ref) -> None:
        if not self._kernel.ended:
            worker.stop()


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
        attachments = unique(scope.attachments + given) if (given := job.request.attachments) else scope.attachments
        path = (*scope.path, job.name) if scope.kept_work else ()
        SCOPE.set(scope._replace(name=job.name, account=job.account, job=job, attachments=attachments, path=path))
        cell.kernel.record(cell, stored.START, cell.cause, (job.name, stored_name(type(self.member)).lstrip("_")))
        try:
            guarded = self.member.guardrails or scope.guardrails
            outcome = job.finish((guarded and await self._admit(job)) or await self.run(job))
            response = snapshot(Response(outcome.answer, outcome.stop))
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
        checked = await (guard.own_only() if task == scope.checked_task else guard).check("task", note, _task_note)
        job.provenance.checked(task, None if checked.ending else checked.note.text)
        job.request = evolve(job.request, task=checked.note.text)
        SCOPE.set(scope._replace(muted=scope.muted or guard.covers("answer")))
        return checked.ending

    async def check_answer(self, job: Job, answer: Any, expects: Any) -> Checked:
        def note_of(value: Any) -> Note:
            return evolve(Outcome(value, member=job.name).note("answer"), value=value)

        def reread(value: Any) -> Note:
            return note_of(read_reply(value, expects, job.request.options))

        return await job.guard.on_answer(job.expects).check("answer", note_of(answer), reread)

    def _record_finish(self, outcome: Outcome) -> None:
        reason, text = snapshot(outcome.reason), outcome.text
        values = outcome.member, str(outcome.stop), reason, text, outcome.usage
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
