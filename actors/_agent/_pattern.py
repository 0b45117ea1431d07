"""The base of every pattern, and the context through which it reaches its members."""

import asyncio
import functools
import inspect
import math
from collections.abc import Callable, Coroutine, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypedDict, TypeVar, Unpack, overload

from attrs import Factory, evolve, field, frozen
from attrs.exceptions import FrozenInstanceError
from typing_extensions import TypeForm

from ...runtime._core import check_seconds, current_kernel, describe_error, fail_run, stored_name
from .. import _stored as stored
from .._actor._actor import snake_case
from .._replies._actions import Handoff, as_text
from .._replies._attachments import Attachment, Task, split_task, unique
from .._replies._reader import read_reply
from .._replies._schemas import type_name
from .._replies._text import Unreadable
from ._budget import SCOPE, Budget, BudgetExceeded, Usage, check_budget
from ._generics import A, D
from ._guardrails import Guardrail, as_guardrails
from ._job import Job, Request
from ._outcome import CANCELLED, Outcome, Stop
from ._seat import Seat, Team
from ._tools import Tool, as_tool
from ._view import Note, View
from ._worker import Worker

if TYPE_CHECKING:
    from ._members import Member

T = TypeVar("T")

_REASKS = 2


@frozen(kw_only=True)
class Pattern(Team[A, D]):
    """A way to coordinate members. Extend it with `@attrs.frozen`, and write `run`.

    Extend `Pattern[Report, Detail]`, or `Pattern[Report]`, to state the types of its answer and its detail. A type
    checker then checks what `run` returns, and `Outcome(None, stop)` always fits. The types change nothing in a
    run.

    An exception in `run` becomes a "failed" outcome. But an `AttributeError`, `NameError` or `TypeError` is taken
    for a bug and fails the whole run, unless a member has stopped early and may be the cause.

    Its `guardrails` hold for it and for every member below it, agents in tools too, after the members' own.

    - It checks its task before any member works, and its answer at the end. A task that it passes down unchanged,
      or an answer that it passes up, is not checked twice.
    - An answer that the pattern itself composed is blocked and not sent back, since its members would repeat their
      acts.
    - A member's `Choice`, `Plan`, `Review` or `Verdict` is meant for the pattern, so only the member's own
      guardrails check it as an answer.
    - A `stop` cancels all members at once, as a timeout does. That cuts off even unrepeatable calls, and each call
      that had begun gets a `flag` event.
    - A pattern that cannot go on without a blocked member is "blocked" too, and a router then takes no fallback.
    """

    name: str = Factory(lambda self: default_name(self), takes_self=True)
    description: str = ""
    budget: Budget | None = field(default=None, converter=check_budget)
    guardrails: tuple[Guardrail, ...] = field(default=(), converter=as_guardrails, repr=False)  # for all below it too

    # While all members have answered, these can only be slips in the pattern's own code, and fail the run.
    _slips: ClassVar[tuple[type[Exception], ...]] = (AttributeError, NameError, TypeError)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        own = vars(cls)
        if inspect.isfunction(run := own.get("run")) and not inspect.iscoroutinefunction(inspect.unwrap(run)):
            raise TypeError(f"{cls.__name__}.run must be an async def, since it awaits its members.")
        if "__init__" in own and "__attrs_attrs__" not in own:
            cls.__init__ = _explained(own["__init__"])  # type: ignore[method-assign]

    async def run(self, task: str, context: "Context") -> A | Outcome[A, D]:
        """Gives the answer, or an `Outcome` to say more."""
        raise NotImplementedError(f"{type(self).__name__} needs an `async def run(self, task, context)`.")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            # A dataclass or a plain subclass never runs this class's __init__.
            if name in ("name", "description", "budget", "guardrails"):
                return {"name": default_name(self), "description": "", "budget": None, "guardrails": ()}[name]
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def _worker_class(self) -> type[Worker]:
        return PatternWorker


@stored.worker
class PatternWorker(Worker):
    member: Pattern

    @stored.pattern_work
    async def run(self, job: Job) -> Outcome:
        if job.guard.own or job.guard.inherited:
            guardrails = (*job.guard.own, *job.guard.inherited)
            SCOPE.set(SCOPE.get()._replace(guardrails=guardrails, checked_task=job.request.task))
        outcome = await self._work(job)
        return await self._passed(job, outcome) if job.held else outcome

    async def _passed(self, job: Job, outcome: Outcome) -> Outcome:
        """A pattern's answer is not sent back, since its members would do all their acts again."""
        answer = outcome.answer
        if answer is None and outcome.stop not in (Stop.DONE, Stop.BLOCKED):
            answer = job.work_so_far()
        outcome = evolve(outcome, answer=answer)
        if answer is None or isinstance(answer, Handoff) or job.passed_below(outcome.text):
            return outcome
        if outcome.stop not in (Stop.DONE, Stop.LIMIT, Stop.STALLED):  # leftovers, which are not worth a judge's fee
            return evolve(outcome, answer=None)
        checked = await self.check_answer(job, answer, job.expects or str)
        return (
            evolve(checked.ending, detail=outcome.detail)
            if checked.ending
            else evolve(outcome, answer=checked.note.value)
        )

    async def _work(self, job: Job) -> Outcome:
        pattern, request = self.member, job.request
        expects, corrections = job.expects or str, list[Note]()
        if shown := [it for note in request.inputs for it in note.attachments]:  # its inputs become part of its task
            SCOPE.set((scope := SCOPE.get())._replace(attachments=unique([*scope.attachments, *shown])))
        while True:
            context = Context(job)
            try:
                outcome = self._as_outcome(await pattern.run(_whole_task(request, expects, corrections), context))
            except pattern._slips as slip:
                if (setback := context._setback) is None:
                    fail_run(slip)
                    raise
                cause = f"{setback.member} stopped ({setback.stop}): {setback.reason}"
                return Outcome(None, Stop.FAILED, f"{cause} Then {pattern.name} raised {describe_error(slip)}")
            finally:
                context._vacate_seats()
            if outcome.stop is Stop.FAILED and context._setback_stops == {Stop.BLOCKED}:  # it failed only for that
                return evolve(outcome, stop=Stop.BLOCKED)
            hands_off = isinstance(outcome.answer, Handoff) and outcome.answer.target in request.handoffs
            if expects is str or hands_off or not outcome.done:
                return outcome
            try:
                return evolve(outcome, answer=read_reply(outcome.answer, expects, request.options))
            except Unreadable as problem:
                if len(corrections) == _REASKS:
                    return evolve(outcome, stop=Stop.FAILED, reason=f"The answer was unreadable. {problem}")
                corrections.append(Note("reader", "correction", f"An earlier answer was unreadable. {problem}"))

    def _as_outcome(self, result: Any) -> Outcome:
        if isinstance(result, Outcome):
            return result
        if result is None:
            raise TypeError(f"{self.member.name} returned None. It must return its answer, or an Outcome.")
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError(f"{self.member.name} returned {result.__name__}(...) without awaiting it. Add await.")
        return Outcome(result)


def _explained(init: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(init)
    def explained(self: Pattern, *args: Any, **kwargs: Any) -> None:
        try:
            init(self, *args, **kwargs)
        except FrozenInstanceError:
            raise TypeError(
                f"A pattern is frozen, so {type(self).__name__}.__init__ cannot set attributes. "
                "Mark the class @attrs.frozen, and declare them as fields, as in `worker: Member`."
            ) from None

    return explained


def _whole_task(request: Request, expects: Any, corrections: list[Note]) -> str:
    """A pattern takes only a task, so what it is told and shown becomes part of that."""
    inputs, task, instruction = (*request.inputs, *corrections), request.task, request.instruction
    if expects is str and not (inputs or instruction):
        return task
    return View(
        agent="", task=task, instruction=instruction, inputs=inputs, expects=expects, options=request.options
    ).text


def default_name(pattern: Pattern) -> str:
    return snake_case(stored_name(type(pattern)))


@stored.function
@frozen
class _Function(Pattern):
    function: Callable[[str], Any]

    _slips = ()  # a function is a member, whose failure is an outcome

    async def run(self, task: str, context: "Context") -> Any:
        result = self.function(task)
        result = await result if inspect.isawaitable(result) else result
        context._job.provenance.made_of(task, result.answer if isinstance(result, Outcome) else result)
        return result


def as_team(member: "Member") -> Team:
    if isinstance(member, Team):
        return member
    if isinstance(member, type) or not callable(member):
        raise TypeError(f"A member is an Agent, a pattern or a function from text to text, not {member!r}.")
    name = getattr(member, "__name__", "").strip("<>")
    return _Function(member, name="function" if name in ("", "lambda") else name)


def _names(parameter: str, names: Iterable[str]) -> tuple[str, ...]:
    if names == ():
        return ()
    listed = tuple(sorted(names) if isinstance(names, (set, frozenset)) else names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{parameter} must be a list of names, not {names!r}.")
    return tuple(map(as_text, listed))


class _AskOptions(TypedDict, total=False):
    """The options of `ask` that have no bearing on the answer's type."""

    instruction: str
    inputs: Iterable[Note]
    options: Iterable[str]
    timeout: float | None
    remember: bool


class Context:
    """Spawns a pattern's members, asks them, and keeps its usage and its work so far."""

    def __init__(self, job: Job) -> None:
        self._job, self._scope = job, SCOPE.get()
        self._seats: dict[int, tuple[object, Seat]] = {}
        self._spawned: list[Seat] = []
        self._setback: Outcome | None = None  # the latest outcome that was not done
        self._setback_stops: set[Stop] = set()  # those of all such
        self._memory: dict[str, Any] = {}

    @property
    def usage(self) -> Usage:
        return self._job.account.usage

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        """Those that came with the task. Every member gets them without being given them."""
        return self._scope.attachments

    @property
    def memory(self) -> dict[str, Any]:
        """Plain data that this pattern finds again in the next task of a conversation that keeps all."""
        scope = self._scope
        return scope.kept_work.memory_of("/".join(scope.path[1:])) if scope.kept_work else self._memory

    @property
    def out_of_budget(self) -> bool:
        """Whether a budget at or above this pattern has refused something. A member's own does not count."""
        return bool(self._job.account.refusal)

    def keep(self, answer: Any, detail: Any = None) -> None:
        """Sets what to give if the pattern is stopped now. Each may be a function that builds it when needed.

        While `answer` is None, the latest work of a member stands in for it.
        """
        self._job.kept = answer
        if detail is not None:
            self._job.detail = detail

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """What every pattern at work on one task finds under `key`. It is made on first use, and ends with the task."""
        kernel = current_kernel("context.shared()")
        caller = top = above = kernel.current
        while above.parent is not None:
            if isinstance(getattr(above, "actor", None), Worker):
                top = above
            above = above.parent
        things: dict[Hashable, T] = top.actor.shared  # type: ignore[attr-defined]
        kernel.touch((top, key))
        if key not in things:
            kernel.current = top  # so that an actor which `make` spawns outlives the caller
            try:
                things[key] = make()
            finally:
                kernel.current = caller
        return things[key]

    @overload
    def spawn(
        self,
        member: Team[A, D],
        *,
        name: str | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        allow: Iterable[str] | None = None,
    ) -> Seat[A, D]: ...
    @overload
    def spawn(
        self,
        member: "Member",
        *,
        name: str | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        allow: Iterable[str] | None = None,
    ) -> Seat: ...
    def spawn(
        self,
        member: "Member",
        *,
        name: str | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        allow: Iterable[str] | None = None,
    ) -> Seat:
        """A new instance of a member, to give to `ask`.

        An agent gets `tools` beside its own. Of their own, it and all below it keep only those in `allow`.
        """
        team, scope = as_team(member), self._scope
        if allow is not None:
            allowed = frozenset(_names("allow", allow))
            scope = scope._replace(allowed=allowed if scope.allowed is None else scope.allowed & allowed)
        self._spawned.append(Seat(team, name or team.name, scope, [as_tool(tool) for tool in tools]))
        return self._spawned[-1]

    # In pairs: for a team or its seat, and for a function. With `handoffs`, the answer may be a Handoff.
    @overload
    async def ask(
        self, member: Team[A, D] | Seat[A, D], task: Task, *, expects: None = None, **asking: Unpack[_AskOptions]
    ) -> Outcome[A, D]: ...
    @overload
    async def ask(
        self, member: "Member", task: Task, *, expects: None = None, **asking: Unpack[_AskOptions]
    ) -> Outcome: ...
    @overload
    async def ask(
        self, member: Team[Any, D] | Seat[Any, D], task: Task, *, expects: TypeForm[A], **asking: Unpack[_AskOptions]
    ) -> Outcome[A, D]: ...
    @overload
    async def ask(
        self, member: "Member", task: Task, *, expects: TypeForm[A], **asking: Unpack[_AskOptions]
    ) -> Outcome[A]: ...
    @overload
    async def ask(
        self,
        member: Team[Any, D] | Seat[Any, D],
        task: Task,
        *,
        handoffs: Iterable[str],
        expects: Any = None,
        **asking: Unpack[_AskOptions],
    ) -> Outcome[Any, D]: ...
    @overload
    async def ask(
        self,
        member: "Member",
        task: Task,
        *,
        handoffs: Iterable[str],
        expects: Any = None,
        **asking: Unpack[_AskOptions],
    ) -> Outcome: ...
    async def ask(
        self,
        member: "Member | Seat",
        task: Task,
        *,
        instruction: str = "",
        inputs: Iterable[Note] = (),
        expects: Any = None,
        options: Iterable[str] = (),
        handoffs: Iterable[str] = (),
        timeout: float | None = None,
        remember: bool = True,
    ) -> Outcome:
        """Asks a member, which remembers its earlier turns in this call. Its failure is an outcome.

        Without `remember` it starts afresh and forgets this request, though its budget goes on counting. Once a
        budget at or above this pattern has refused something, asking ends the pattern.

        The member sees the attachments of the pattern's own task. To give it more, make `task` a list of text and
        attachments.

        For a type checker, the answer has the type `expects`, or else the member's own. With `handoffs` it is
        `Any`, since it may be a `Handoff`.
        """
        if refusal := self._job.account.refusal:
            raise BudgetExceeded(refusal)
        text, attachments = split_task(task, getattr(member, "name", "a member"))
        if timeout is not None:
            check_seconds("timeout", timeout)
        notes = tuple(inputs)
        for note in notes:
            if not isinstance(note, Note):
                raise TypeError(f"An input must be a Note, not {type(note).__name__}. An outcome has .note(kind).")
        if not isinstance(member, Seat):
            if id(member) not in self._seats:
                self._seats[id(member)] = member, self.spawn(member)
            member = self._seats[id(member)][1]
        wanted = None if expects is None else type_name(expects)
        choices, targets = _names("options", options), _names("handoffs", handoffs)
        request = Request(text, instruction, notes, wanted, choices, targets, attachments)
        outcome = await member._ask(request, math.inf if timeout is None else timeout, remember, expects)
        if not outcome.done:
            self._setback = outcome
            self._setback_stops.add(outcome.stop)
        return outcome

    async def gather(
        self,
        asks: Iterable[Coroutine[Any, Any, Outcome[A, D]]],
        *,
        until: Callable[[Sequence[Outcome[A, D]]], bool] | None = None,
    ) -> list[Outcome[A, D]]:
        """Runs the asks at the same time, and gives their outcomes in the order given.

        `until` sees those that have ended so far. Once it is true, the rest are cancelled, and count as failed.
        """
        ended: list[Outcome] = []

        @stored.gathered_ask
        async def branch(ask: Coroutine[Any, Any, Outcome]) -> Outcome:
            try:
                outcome = await ask
            except BudgetExceeded as refusal:
                outcome = Outcome(None, Stop.BUDGET, str(refusal))
            except asyncio.CancelledError as error:
                return (SCOPE.get().job or self._job).interrupted_by(error)
            ended.append(outcome)
            if until is not None and until(ended):
                for task in tasks:
                    if task is not asyncio.current_task():
                        task.cancel()
            return outcome

        coroutines = list(asks)
        tasks = [asyncio.create_task(branch(ask)) for ask in coroutines]
        try:
            if tasks:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
            for task in tasks:
                if task.done() and not task.cancelled() and (error := task.exception()):
                    raise error
            return [CANCELLED if task.cancelled() else task.result() for task in tasks]
        finally:
            for task, ask in zip(tasks, coroutines, strict=True):
                if not task.done():
                    task.cancel()
                elif not task.cancelled():
                    task.exception()  # only the first is raised
                if inspect.iscoroutine(ask) and inspect.getcoroutinestate(ask) == inspect.CORO_CREATED:
                    ask.close()

    def _vacate_seats(self) -> None:
        for seat in reversed(self._spawned):
            seat._vacate()
