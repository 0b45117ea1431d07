"""The context through which a pattern reaches its members."""

import asyncio
import inspect
import math
from collections.abc import Callable, Coroutine, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import evolve

from ...runtime._core import check_seconds, current_kernel, touch
from .._replies._actions import as_text
from .._replies._schemas import type_name
from ._budget import BudgetExceeded
from ._job import Job, Request
from ._outcome import CANCELLED, Outcome, Stop
from ._scope import SCOPE
from ._seat import Seat, Team, Worker
from ._tools import Tool, as_tool
from ._usage import Usage
from ._view import Note

if TYPE_CHECKING:
    from ._members import Member

T = TypeVar("T")


def _names(parameter: str, names: Iterable[str]) -> tuple[str, ...]:
    if names == ():
        return ()
    listed = tuple(sorted(names) if isinstance(names, (set, frozenset)) else names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{parameter} must be a list of names, not {names!r}.")
    return tuple(map(as_text, listed))


class Context:
    """Spawns a pattern's members, asks them, and keeps its usage and its work so far."""

    def __init__(self, job: Job, as_team: Callable[["Member"], Team]) -> None:
        self._job, self._scope, self._as_team = job, SCOPE.get(), as_team
        self._seats: dict[int, tuple[object, Seat]] = {}
        self._spawned: list[Seat] = []
        self._setback: Outcome | None = None  # the latest outcome that was not done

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
        team, scope = self._as_team(member), self._scope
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
        outcome = await member._ask(request, math.inf if timeout is None else timeout, remember, expects)
        if not outcome.done:
            self._setback = outcome
        return outcome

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
                return vars(error).get("outcome") or CANCELLED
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

    def _close(self) -> None:
        for seat in reversed(self._spawned):
            seat._vacate()
