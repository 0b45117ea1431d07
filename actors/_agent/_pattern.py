"""The base of every pattern."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from attrs import Factory, evolve, field, frozen
from attrs.exceptions import FrozenInstanceError

from ...runtime._core import describe_error, fail_run, stored_name
from .. import _stored as stored
from .._actor._actor import snake_case
from .._replies._actions import Handoff
from .._replies._reader import read_reply
from .._replies._text import Unreadable
from ._budget import Budget, check_budget
from ._context import Context
from ._job import Job, Request
from ._outcome import Outcome, Stop
from ._seat import Team, Worker
from ._view import Note, View

if TYPE_CHECKING:
    from ._members import Member

_REASKS = 2


@frozen(kw_only=True)
class Pattern(Team):
    """A way to coordinate members. Extend it with `@attrs.frozen`, and write `run`."""

    name: str = Factory(lambda self: default_name(self), takes_self=True)
    description: str = ""
    budget: Budget | None = field(default=None, converter=check_budget)

    # While all members have answered, these can only be slips in the pattern's own code, and fail the run.
    _slips: ClassVar[tuple[type[Exception], ...]] = (AttributeError, NameError, TypeError)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        own = vars(cls)
        if inspect.isfunction(run := own.get("run")) and not inspect.iscoroutinefunction(inspect.unwrap(run)):
            raise TypeError(f"{cls.__name__}.run must be an async def, since it awaits its members.")
        if "__init__" in own and "__attrs_attrs__" not in own:
            cls.__init__ = _explained(own["__init__"])  # type: ignore[method-assign]

    async def run(self, task: str, context: Context) -> Any:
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
            context = Context(job, as_team)
            try:
                outcome = self._as_outcome(await self.run(_whole_task(request, expects, corrections), context))
            except self._slips as slip:
                if (setback := context._setback) is None:
                    fail_run(slip)
                    raise
                cause = f"{setback.member} stopped ({setback.stop}): {setback.reason}"
                return Outcome(None, Stop.FAILED, f"{cause} Then {self.name} raised {describe_error(slip)}")
            finally:
                context._close()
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
            raise TypeError(f"{self.name} returned None. It must return its answer, or an Outcome.")
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError(f"{self.name} returned {result.__name__}(...) without awaiting it. Add await.")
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

    async def run(self, task: str, context: Context) -> Any:
        result = self.function(task)
        return await result if inspect.isawaitable(result) else result


def as_team(member: "Member") -> Team:
    if isinstance(member, Team):
        return member
    if isinstance(member, type) or not callable(member):
        raise TypeError(f"A member is an Agent, a pattern or a function from text to text, not {member!r}.")
    name = getattr(member, "__name__", "").strip("<>")
    return _Function(member, name="function" if name in ("", "lambda") else name)
