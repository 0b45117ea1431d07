"""A member's place in one call of a team: the actor that does its work, and the way to ask it."""

import asyncio
import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from attrs import evolve

from ...runtime import Unrecordable, now
from ...runtime._core import current_kernel, describe_error, fail_run, is_fatal, snapshot, stored_name, warn
from .. import _stored as stored
from .._actor._actor import Actor, spawn
from .._actor._handlers import on
from .._actor._options import ActorFailed
from .._actor._ref import Ref
from ._budget import Account, Budget, BudgetExceeded
from ._job import Job, Request, Response
from ._outcome import Conversation, Outcome, Stop
from ._scope import SCOPE, Scope
from ._view import Note

if TYPE_CHECKING:
    from ._tools import Tool

_START = ("start", "name", "type")
_FINISH = ("finish", "name", "stop", "reason", "answer", "usage")


class Team:
    """The one shape of agents and patterns: give it a task, get an `Outcome`."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def name(self) -> str: ...
        @property
        def budget(self) -> Budget | None: ...

    async def __call__(self, task: str, conversation: Conversation | None = None) -> Outcome:
        current_kernel(f"Calling {self.name}")
        if not isinstance(task, str):
            raise TypeError(f"The task for {self.name} must be text, not {type(task).__name__}.")
        if conversation is not None and not isinstance(conversation, Conversation):
            raise TypeError(
                f"Give {self.name} an earlier outcome's .conversation, not a {type(conversation).__name__}."
            )
        scope = SCOPE.get()
        seat = Seat(self, self.name, evolve(scope, conversation=conversation.notes) if conversation else scope)
        if conversation is not None and self.budget is not None and seat._account is not None:
            seat._account.carry_over(conversation.usage)
        try:
            outcome = await seat._ask(Request(task), max(0.0, scope.deadline - now()))
        finally:
            seat._vacate()
        notes, usage = (Note("user", "task", task), outcome.note("answer")), outcome.usage
        if conversation is not None:
            notes, usage = conversation.notes + notes, conversation.usage + usage  # type: ignore[assignment]
        return evolve(outcome, conversation=Conversation(notes, usage))

    async def _work(self, request: Request, job: Job, worker: "Worker") -> Outcome:
        raise NotImplementedError


class Seat:
    """A member with a history, a budget and tools of its own. Get one from `context.spawn`."""

    def __init__(self, member: Team, name: str, scope: Scope, tools: Sequence["Tool"] = ()) -> None:
        self.name, self._member, self._scope, self._tools = name, member, scope, tools
        self._account = Account(scope.account, member.budget, name) if member.budget else scope.account
        self._idle: list[tuple[Ref, list[Job]]] = []

    async def _ask(self, request: Request, timeout: float, remember: bool = True, expects: Any = None) -> Outcome:
        budget, parent = self._member.budget, self._scope.job
        if budget is not None and budget.seconds is not None:
            timeout = min(timeout, budget.seconds)
        job = Job(self.name, Account(self._account), parent, expects)
        if parent is not None and expects in (None, str):
            parent.children.append(job)
        ref, desk = self._free_worker(remember)
        desk[:] = [job]
        try:
            if timeout <= 0:
                raise TimeoutError
            await ref.ask(request, timeout=None if timeout == math.inf else timeout)
        except TimeoutError:
            outcome = job.finish(Outcome(None, Stop.TIMEOUT, f"{self.name} did not finish in {timeout:g} s."))
        except ActorFailed as error:
            job.outcome = None  # its worker knows only that it was cancelled
            outcome = job.finish(Outcome(None, Stop.FAILED, describe_error(error.__cause__ or error)))
        except BaseException as error:
            vars(error)["outcome"] = job.interrupt()  # for `gather`
            if not ref._cell.kernel.ended:
                ref.stop()
            raise
        else:
            assert job.outcome is not None
            outcome = job.outcome
            if remember:
                self._idle.append((ref, desk))
                return outcome
        ref.stop()
        return outcome

    def _free_worker(self, reuse: bool) -> tuple[Ref, list[Job]]:
        """A member that is asked while it is at work gets a second actor, so that the two overlap."""
        while reuse and self._idle:
            ref, desk = self._idle.pop(0)
            if ref.alive:
                return ref, desk
        name, desk = self.name if self.name.isprintable() else ascii(self.name)[1:-1], []
        return spawn(Worker, self, desk, name=name.replace("/", "_").replace("#", "_"), on_failure="stop"), desk

    def _vacate(self) -> None:
        for ref, _ in self._idle:
            if not ref._cell.kernel.ended:
                ref.stop()


@stored.worker
class Worker(Actor):
    """The actor behind an agent or a pattern's coordinator."""

    def __init__(self, seat: Seat, desk: list[Job]) -> None:
        self.seat, self.desk = seat, desk
        self.history: list[Note] = []
        self.recorded: list[Note] = []  # the history, as the transcript holds it
        self.turns = 0
        self.shared: dict[Hashable, Any] = {}  # see `Context.shared`

    @on
    async def work(self, request: Request) -> Response:
        seat, job, cell = self.seat, self.desk[0], self.ref._cell
        member, scope = seat._member, seat._scope
        SCOPE.set(Scope(seat.name, job.account, job, scope.allowed, scope.conversation, scope.deadline))
        cell.kernel.record_snapshots(cell, _START, seat.name, stored_name(type(member)).lstrip("_"))
        try:
            result = await member._work(request, job, self)
            outcome = job.finish(result)
            response = snapshot(Response(outcome.answer, outcome.stop))
        except asyncio.CancelledError:
            self._record_finish(job.interrupt())
            raise
        except Exception as error:
            outcome = self._failed(job, error)
            response = Response(outcome.answer, outcome.stop)
        self._record_finish(outcome)
        return response

    def _failed(self, job: Job, error: Exception) -> Outcome:
        if is_fatal(error):
            fail_run(error)
        elif not isinstance(error, BudgetExceeded):
            warn(self.ref._cell, "member failed", exc_info=error)
        if isinstance(error, Unrecordable):  # it may have been the outcome itself
            job.outcome = None
        return job.finish(Outcome(None, Stop.FAILED, describe_error(error)))

    def _record_finish(self, outcome: Outcome) -> None:
        cell = self.ref._cell
        fields = outcome.member, str(outcome.stop), snapshot(outcome.reason), outcome.text, outcome.usage
        cell.cause = cell.kernel.record_snapshots(cell, _FINISH, *fields)
