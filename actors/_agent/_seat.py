"""Asking a member. Its `Seat` makes a `Job`, and sends that to a `Worker`, the actor that does the work."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from attrs import evolve

from ...runtime import now
from ...runtime._core import current_kernel, describe_error
from .. import _stored as stored
from .._actor._actor import spawn
from .._actor._options import ActorFailed
from .._actor._ref import Ref
from .._replies._attachments import Task, split_task
from ._bounds import shortened, summarised
from ._budget import SCOPE, Account, Budget, Scope, Usage
from ._conversation import Conversation, KeptWork, continued
from ._generics import A, D, Erased
from ._guardrails import Guardrail, guard_of
from ._job import Job, Request
from ._outcome import Outcome, Stop
from ._provenance import Provenance
from ._worker import Worker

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
    def _worker_class(self) -> type[Worker]:
        raise NotImplementedError

    @stored.team_call
    async def __call__(
        self,
        task: Task | list[object],
        conversation: Conversation | None = None,
        *,
        summariser: Callable[[str], Any] | None = None,
    ) -> Outcome[A, D]:
        """`summariser` is a member. It sums up what the conversation's bounds would otherwise drop."""
        # mypy takes simulate(team, [text, attachment]) to give a list[object].
        current_kernel(f"Calling {self.name}")
        text, attachments = split_task(task, self.name)
        if conversation is not None and not isinstance(conversation, Conversation):
            raise TypeError(
                f"Give {self.name} an earlier outcome's .conversation, not a {type(conversation).__name__}."
            )
        earlier, scope = conversation or Conversation(), SCOPE.get()
        _check_summariser(summariser, earlier)
        account = _account_of(self, self.name, scope, None if conversation is None else conversation.usage)
        for_summary = Account(account)
        if summariser is not None:  # first, so that a failure of the team's is the last thing in its run
            earlier = await summarised(earlier, summariser, for_summary)
        kept_work = KeptWork(earlier) if earlier.keep == "all" else None
        if conversation is not None:
            scope = scope._replace(conversation=earlier.notes, kept_work=kept_work, path=())
        seat = Seat(self, self.name, scope, account=account, called=True)
        provenance = seat._provenance
        if self.guardrails and guard_of(self.name, self.guardrails, scope).covers("task"):
            provenance.to_be_checked(text)
        try:
            outcome = await seat._ask(Request(text, attachments=attachments), max(0.0, scope.deadline - now()))
        finally:
            seat._vacate()
        usage = outcome.usage + for_summary.close() if for_summary.bills else outcome.usage
        asked, answered = (
            provenance.task_note(text, attachments),
            provenance.answer_note(outcome, kept_work is not None),
        )
        if conversation is None:
            return evolve(outcome, conversation=Conversation((asked, answered), usage))
        after = continued(earlier, asked, kept_work, answered, usage)
        return evolve(outcome, usage=usage, conversation=after if summariser else shortened(after))


def _account_of(member: Team, name: str, scope: Scope, spent: Usage | None = None) -> Account | None:
    if member.budget is None:
        return scope.account
    account = Account(scope.account, member.budget, name)
    if spent is not None:
        account.carry_over(spent)
    return account


def _check_summariser(summariser: object, conversation: Conversation) -> None:
    if summariser is not None and not callable(summariser):
        raise TypeError(f"A summariser is an Agent, a pattern or a function from text to text, not {summariser!r}.")
    if summariser is not None and conversation.max_tasks is None and conversation.max_tokens is None:
        raise ValueError("A summariser needs a conversation with a bound, as in Conversation(max_tokens=8000).")


class Seat(Erased[A, D]):
    """A member with a history, a budget and tools of its own. Get one from `context.spawn`."""

    def __init__(
        self,
        member: Team[A, D],
        name: str,
        scope: Scope,
        tools: Sequence["Tool"] = (),
        account: Account | None = None,
        called: bool = False,
    ) -> None:
        self.name, self._member, self._tools, self._scope = name, member, tools, scope
        self._account = account or _account_of(member, name, scope)
        self._called = called  # directly, and not by a pattern
        self._provenance = scope.job.provenance if scope.job else Provenance()
        self._kernel = current_kernel("context.spawn()")
        self._idle: list[Ref] = []

    @stored.seat_ask
    async def _ask(self, request: Request, timeout: float, remember: bool = True, expects: Any = None) -> Outcome:
        budget = self._member.budget
        if budget is not None and budget.seconds is not None:
            timeout = min(timeout, budget.seconds)
        job = Job(self._kernel, self.name, request, expects, Account(self._account), self._scope.job, self._provenance)
        worker = self._free_worker(remember)
        job.worker, job.called = worker, self._called
        try:
            if timeout <= 0:
                raise TimeoutError
            await worker.ask(job, timeout=None if timeout == math.inf else timeout)
        except TimeoutError:
            outcome = job.finish(Outcome(None, Stop.TIMEOUT, f"{self.name} did not finish in {timeout:g} s."))
        except ActorFailed as error:  # its worker knew only that it was cancelled, unless a member has ended the work
            failed = Outcome(None, Stop.FAILED, describe_error(error.__cause__ or error))
            outcome = job.finish(failed, overrule=not job.ended_from_below)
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
