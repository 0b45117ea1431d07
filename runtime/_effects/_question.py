"""The effects that the library brings: asking a person, hearing from outside, and reading the date."""

import asyncio
import datetime as dt
import math
import re
import typing
from collections.abc import Callable
from typing import Any, TypeVar, overload

from attrs import frozen

from .. import _advice as advice
from .. import _stored as stored
from .._errors import AnswerError, CallboardError, RecordingError, Unrecordable, check_seconds
from .._transcript import show
from .._values import decode, decode_loosely, encode
from ._body import in_body
from ._boundary import Boundary, EffectRequest, Input, Kind
from ._effects import Effect, effect

T = TypeVar("T")

_LONGEST_EXPIRY = 100 * 365 * 86_400  # past this, never


@stored.question
@frozen
class Question:
    """What a run waits for a person to answer. `expects` names the type. The times are None in a replay.

    If an effect that is unsafe to repeat was in flight in a crash, `effect` is its name, and the
    answer is False (it did not happen, so run it) or {"result": what it gave}.
    """

    id: str
    text: str
    expects: str
    effect: str | None = None
    asked_at: dt.datetime | None = None
    expires_at: dt.datetime | None = None


class Receiving(Effect[..., Any]):
    """An effect with no body, whose result is given to the run from outside."""

    _kind: Kind = "receive"

    def __init__(self, body: Callable[..., Any], name: str, returns: Any) -> None:
        super().__init__(body, name=name)
        self._returns = returns

    def fit(self, value: Any) -> Any:
        return _convert(value, self._returns)

    def answer(self, request: EffectRequest, value: Any) -> Input:
        try:
            data = encode(self.fit(value))
            decode(data, self._returns)
        except (ValueError, TypeError, RecordingError, Unrecordable) as error:
            problem = f"takes {self.expects}, not {repr(value)[:200]}: {error}"
            raise advice.with_fields(AnswerError(f"{request.id} {problem}"), problem=problem) from None
        return Input(request, "result", {"value": data})

    @property
    def expects(self) -> str:
        plain = isinstance(self._returns, type) and not typing.get_args(self._returns)
        return self._returns.__name__ if plain else re.sub(r"(?<![\w'.])(?:[\w<>]+\.)+(?=\w)", "", str(self._returns))


class Asking(Receiving):
    """A question for a person."""

    _kind = "question"

    def __init__(self, name: str, returns: Any, expires: float | None = None, about: str | None = None) -> None:
        super().__init__(_asks, name, returns)
        self.expires, self.about = None if expires is None or expires > _LONGEST_EXPIRY else expires, about

    def question(self, request: EffectRequest, asked_at: dt.datetime | None = None) -> Question:
        expires_at = None if asked_at is None or self.expires is None else asked_at + dt.timedelta(0, self.expires)
        return Question(request.id, request.arguments["text"], self.expects, self.about, asked_at, expires_at)

    def expiry(self, request: EffectRequest) -> Input:
        error = TimeoutError(f"Nobody answered in {self.expires or math.inf:g} s: {request.arguments['text']}")
        return request.failure(error)


class _Reporting(Asking):
    expects = 'False or {"result": ...}'

    def __init__(self, lost: Effect[..., Any]) -> None:
        super().__init__(stored.REPORT, bool | dict[str, lost._returns], about=lost.name)  # type: ignore[name-defined]
        self._result = lost._returns

    def fit(self, value: Any) -> Any:
        if value is False:
            return False
        report = {"result": None} if value is True else value  # enough for an effect that returns nothing
        if not isinstance(report, dict) or list(report) != ["result"]:
            raise ValueError("say whether it happened, and what it gave")
        return {"result": _convert(report["result"], self._result)}


def _asks(text: str) -> Any:
    """The signature of a question, for its stand-in."""


def _hears() -> Any:
    """The signature of `receive`."""


def _convert(value: Any, annotation: Any) -> Any:
    """The value, checked. Plain data, as from a web form's JSON, is made into the class that is expected."""
    if type(value) is annotation or annotation is Any:
        return value
    import msgspec

    def other(cls: Any, given: Any) -> Any:
        if hasattr(cls, "model_validate"):
            return cls.model_validate(given)
        return given  # msgspec checks that it is an instance

    try:
        return msgspec.convert(value, annotation, dec_hook=other)
    except msgspec.ValidationError as error:  # which is no ValueError in its older versions
        raise ValueError(str(error)) from None


def _refuse_in_body(what: str) -> None:
    if in_body():
        raise CallboardError(f"{what} cannot be used in an effect's body. Call it before the effect.")


@overload
async def question(text: str, /, *, expires: float | None = None) -> str: ...
@overload
async def question(text: str, expects: type[T], /, *, expires: float | None = None) -> T: ...
@overload
async def question(text: str, expects: Any, /, *, expires: float | None = None) -> Any: ...
async def question(text: str, expects: Any = str, /, *, expires: float | None = None) -> Any:
    """Waits for a person's answer. Raises `TimeoutError` once `expires` seconds of wall time have passed."""
    if not isinstance(text, str):
        raise TypeError(f"A question is text, not {type(text).__name__}.")
    if isinstance(expects, (str, int, float, list, tuple, set, dict)):
        raise TypeError(f"Give the answer's type, such as bool or Literal['yes', 'no'], not {expects!r}.")
    if expires is not None:
        check_seconds("expires", expires)
    _refuse_in_body("question()")
    return await Asking(stored.QUESTION, expects, expires)(text)


async def what_happened(boundary: Boundary, lost: EffectRequest) -> Any:
    """Asks a person about an effect that is unsafe to repeat. Gives False, or {"result": ...}."""
    arguments = ", ".join(f"{name}={show(decode_loosely(encode(it)))}" for name, it in lost.arguments.items())
    text = (
        f"{lost.effect.name}({arguments}) was in flight when the run was interrupted, and is unsafe to repeat. "
        'Did it happen? Answer False to run it now, or {"result": what it gave} to go on without.'
    )
    future = asyncio.Future[Any](loop=boundary.kernel.loop)
    asking, request_id = _Reporting(lost.effect), f"{lost.id}:{lost.attempt}"
    return await boundary.call(EffectRequest(request_id, 1, "question", asking, {"text": text}, lost.owner, future))


@overload
async def receive() -> Any: ...
@overload
async def receive(expects: type[T], /) -> T: ...
@overload
async def receive(expects: Any, /) -> Any: ...
async def receive(expects: Any = Any, /) -> Any:
    """Waits for the next message of this type that is sent in from outside, with `Remote.send`."""
    _refuse_in_body("receive()")
    return await Receiving(_hears, stored.RECEIVE, expects)()


@effect
async def wall_time() -> dt.datetime:
    """The real date and time, in UTC. It is an effect, so a replay gives the recorded one."""
    return dt.datetime.now(dt.UTC)


def open_questions(boundary: Boundary) -> tuple[Question, ...]:
    return tuple(it.effect.question(it) for it in boundary.open.values() if isinstance(it.effect, Asking))
