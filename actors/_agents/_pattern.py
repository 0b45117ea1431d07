"""The base of every pattern, and the context through which it reaches its members."""

import asyncio
import inspect
import math
from collections.abc import Callable, Coroutine, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import Factory, evolve, field, frozen, validators

from ...runtime._core import check_seconds, current_kernel, touch
from .._actor import snake_case
from ._actions import Handoff, as_text
from ._budget import Budget, BudgetExceeded
from ._job import Job, Request
from ._outcome import Outcome, Stop
from ._reading._reader import read_reply
from ._reading._text import Unreadable
from ._scope import SCOPE
from ._seat import Seat, Team, Worker
from ._tools import Tool, as_tool
from ._usage import Usage
from ._values import type_name
from ._view import Note, View

if TYPE_CHECKING:
    from ._members import Member

T = TypeVar("T")

_REASKS = 2


@frozen(kw_only=True)
class Pattern(Team):
    """A way to coordinate members. Extend it with `@attrs.frozen`, and write `run`."""

    name: str = Factory(lambda self: default_name(self), takes_self=True)
    description: str = ""
    budget: Budget | None = field(default=None, validator=validators.optional(validators.instance_of(Budget)))

    async def run(self, task: str, context: "Context") -> Any:
        """Gives the answer, or an `Outcome` to say more."""
        raise NotImplementedError(f"{type(self).__name__} needs an `async def run(self, task, context)`.")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            # A dataclass or a plain subclass never runs this class's __init__.
            if name in ("name", "description", "budget"):
                return {"name": default_name(self), "description": "", "budget": None}[name]
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    async def _work(self, request: Request, job: Job, worker: Worker) -> Outcome:
        expects, corrections = job.expects or str, list[Note]()
        while True:
            context = Context(job)
            try:
                result = await self.run(_whole_task(request, expects, corrections), context)
            finally:
                context._close()
            if result is None:
                raise TypeError(f"{self.name} returned None. It must return its answer, or an Outcome.")
            outcome = result if isinstance(result, Outcome) else Outcome(result)
            hands_off = isinstance(outcome.answer, Handoff) and outcome.answer.target in request.handoffs
            if expects is str or hands_off or not outcome.done:
                return outcome
            try:
                return evolve(outcome, answer=read_reply(outcome.answer, expects, request.options))
            except Unreadable as problem:
                if len(corrections) == _REASKS:
                    return evolve(outcome, stop=Stop.FAILED, reason=f"The answer was unreadable. {problem}")
                corrections.append(Note("reader", "correction", f"An earlier answer was unreadable. {problem}"))


def _whole_task(request: Request, expects: Any, corrections: list[Note]) -> str:
    """A pattern takes only a task, so what it is told and shown becomes part of that."""
    inputs, task, instruction = (*request.inputs, *corrections), request.task, request.instruction
    if expects is str and not (inputs or instruction):
        return task
    return View(
        agent="", task=task, instruction=instruction, inputs=inputs, expects=expects, options=request.options
    ).text


def default_name(pattern: Pattern) -> str:
    return snake_case(type(pattern).__name__)


@frozen
class _Function(Pattern):
    function: Callable[[str], Any]

    async def run(self, task: str, context: "Context") -> Any:
        result = self.function(task)
        return await result if inspect.isawaitable(result) else result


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


class Context:
    """Spawns a pattern's members, asks them, and keeps its usage and its work so far."""

    def __init__(self, job: Job) -> None:
        self._job, self._scope = job, SCOPE.get()
        self._seats: dict[int, tuple[object, Seat]] = {}
        self._spawned: list[Seat] = []

    @property
    def usage(self) -> Usage:
        return self._job.account.usage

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
        loop = current_kernel("context.shared()").loop
        caller = top = above = loop.owner
        while above.parent is not None:
            if isinstance(getattr(above, "actor", None), Worker):
                top = above
            above = above.parent
        things: dict[Hashable, T] = top.actor.shared  # type: ignore[attr-defined]
        touch((top, key))
        if key not in things:
            loop.owner = top  # so that an actor which `make` spawns outlives the caller
            try:
                things[key] = make()
            finally:
                loop.owner = caller
        return things[key]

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
            scope = evolve(scope, allowed=allowed if scope.allowed is None else scope.allowed & allowed)
        self._spawned.append(Seat(team, name or team.name, scope, [as_tool(tool) for tool in tools]))
        return self._spawned[-1]

    async def ask(
        self,
        member: "Member | Seat",
        task: str,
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

        Without `remember` it starts afresh and forgets this request, though its budget goes on counting.
        Once a budget at or above this pattern has refused something, asking ends the pattern.
        """
        if refusal := self._job.account.refusal:
            raise BudgetExceeded(refusal)
        if not isinstance(task, str):
            raise TypeError(f"A task must be text, not {type(task).__name__}. For an outcome, give its .text.")
        if timeout is not None:
            check_seconds("timeout", timeout)
        notes = tuple(inputs)
        for cls in dict.fromkeys(map(type, notes)):
            if not issubclass(cls, Note):
                raise TypeError(f"An input must be a Note, not {cls.__name__}. An outcome has .note(kind).")
        if not isinstance(member, Seat):
            if id(member) not in self._seats:
                self._seats[id(member)] = member, self.spawn(member)
            member = self._seats[id(member)][1]
        wanted = None if expects is None else type_name(expects)
        request = Request(task, instruction, notes, wanted, _names("options", options), _names("handoffs", handoffs))
        return await member._ask(request, math.inf if timeout is None else timeout, remember, expects)

    async def gather(
        self,
        asks: Iterable[Coroutine[Any, Any, Outcome]],
        *,
        until: Callable[[Sequence[Outcome]], bool] | None = None,
    ) -> list[Outcome]:
        """Runs the asks at the same time, and gives their outcomes in the order given.

        `until` sees those that have ended so far. Once it is true, the rest are cancelled, and count as failed.
        """
        ended: list[Outcome] = []

        async def branch(ask: Coroutine[Any, Any, Outcome]) -> Outcome:
            try:
                outcome = await ask
            except BudgetExceeded as refusal:
                outcome = Outcome(None, Stop.BUDGET, str(refusal))
            except asyncio.CancelledError as error:
                return vars(error).get("outcome") or Outcome(None, Stop.FAILED, "It was cancelled.")
            ended.append(outcome)
            if until is not None and until(ended):
                for task in tasks:
                    if task is not asyncio.current_task():
                        task.cancel()
            return outcome

        coroutines = list(asks)
        tasks = [asyncio.create_task(branch(ask)) for ask in coroutines]
        try:
            results = []
            if tasks:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
            for task in tasks:
                if task.done() and not task.cancelled() and (error := task.exception()):
                    raise error
            for task in tasks:
                results.append(Outcome(None, Stop.FAILED, "It was cancelled.") if task.cancelled() else task.result())
            return results
        finally:
            for task, ask in zip(tasks, coroutines, strict=True):
                if not task.done():
                    task.cancel()
                elif not task.cancelled():
                    task.exception()  # only the first is raised
                if inspect.iscoroutine(ask) and inspect.getcoroutinestate(ask) == inspect.CORO_CREATED:
                    ask.close()

    def _close(self) -> None:
        for seat in reversed(self._spawned):
            seat._vacate()
