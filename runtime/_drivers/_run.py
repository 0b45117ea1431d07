"""What every driver gives back."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from types import FunctionType
from typing import Any, Generic, Literal, TypeVar

from attrs import field, frozen

from .. import _advice as advice
from .._effects import Question
from .._errors import Unrecordable
from .._kernel import Kernel, status_of
from .._transcript import Transcript
from .._values import snapshot

T = TypeVar("T")

Status = Literal["done", "failed", "cancelled", "waiting", "interrupted"]


@frozen
class Run(Generic[T]):
    """A run's result and its transcript. `result` is None unless `status` is "done".

    A "waiting" run has `questions`. "interrupted" is the replay of a recording that stops before the run's end.
    """

    status: Status
    result: T
    error: BaseException | None
    time: float
    transcript: Transcript = field(repr=False)
    questions: tuple[Question, ...] = ()
    id: str | None = None  # of a live run


# Set around a user's code by a caller that records and caps the runs which that starts. It is given each bare `live`.
live_host: ContextVar[Callable[..., Awaitable[Run[Any]]] | None] = ContextVar("live_host", default=None)


@frozen
class PerRun:
    """For `serve`, in a function's place: `choose` gives one for each `StoredRun`. If it raises, that is set aside."""

    choose: Callable[[Any], Callable[..., Any]]


@frozen
class Readings:
    """For `fork`, in an answer's place: what typed words may mean. The first that has the effect's type is taken."""

    of: Callable[[Question | None], list[Any]]


def conclude(kernel: Kernel, check: bool, again: str, problem: BaseException | None = None) -> Run[Any]:
    """The ended kernel's `Run`. `again` says how to repeat it, should it have failed.

    A `problem` that the driver found fails it too.
    """
    if problem is not None:
        problem.__cause__ = kernel.error
    error, result = (kernel.error, kernel.result) if problem is None else (problem, None)
    run = Run(status := status_of(error), result, error, kernel.now / 1e9, kernel.recorder.finish())
    if error is not None and status == "failed":
        error.add_note(again)
        if check:
            raise error
    return run


def copies(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """For starting the code again, since it may change its arguments. What is no value is shared."""

    def copy(argument: Any) -> Any:
        with suppress(Unrecordable):
            return snapshot(argument)
        return argument

    return tuple(map(copy, args))


def name_of(main: Callable[..., Any]) -> str:
    return str(getattr(main, "__name__", None) or getattr(main, "name", None) or "main")


def call_text(main: Callable[..., Any], args: tuple[Any, ...], **options: object) -> str:
    texts = (arg.__name__ if isinstance(arg, (type, FunctionType)) else repr(arg) for arg in args)
    shown = [text if len(text) <= 60 else "..." for text in texts]
    given = [f"{name}={value!r}" for name, value in options.items() if value is not None]
    return f"simulate({', '.join([name_of(main), *shown, *given])})"


def simulate_again(main: Callable[..., Any], args: tuple[Any, ...], **options: object) -> str:
    return f"{advice.AGAIN} with {call_text(main, args, **options)}; add check=False to get its transcript."
