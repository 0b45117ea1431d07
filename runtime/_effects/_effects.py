"""Effects, and the three that the library brings: asking a person, hearing from outside, and reading the date."""

import asyncio
import copy
import datetime as dt
import functools
import inspect
import itertools
import math
import re
import typing
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, overload

from attrs import field, frozen

from .. import _advice as advice
from .. import _stored as stored
from .._errors import AnswerError, CallboardError, RecordingError, Unrecordable, check_count, check_seconds
from .._kernel import current_kernel
from .._transcript import show
from .._values import adapter_of, convert, decode_loosely, encode, encode_result, local_names, snapshot
from ._body import in_body, run_body
from ._boundary import Boundary, EffectRequest, Input, Kind
from ._exceptions import RunInterrupted
from ._retries import is_final
from ._signature import Signature

P = ParamSpec("P")
T = TypeVar("T")
Exceptions = type[Exception] | tuple[type[Exception], ...]
LONGEST_WAIT = 100 * 365 * 86_400  # past this, never

# Whoever has reserved money for the next model call sets this. It is called if a crash makes that call twice.
pay_again: ContextVar[Callable[[], object] | None] = ContextVar("pay_again", default=None)


@frozen(kw_only=True)
class Traits:
    """What the library says of an effect of its own. Apply it as a decorator, above `@effect`."""

    advice: str = ""  # what to do when a simulation reaches it
    lends: Callable[[Any, Any], bool] | None = None  # whether recorded arguments ask what new ones do; both encoded
    on_loan: Callable[[Any, Any, Any], Any] | None = None  # a lent value, from it and those two; all encoded
    local: bool = False  # a plain function that reaches nothing outside the process, so any rehearsal may call it
    of_journal: bool = False  # it reads the journal, which a simulation lacks: there it gives None, and never fails
    # For an effect that stands for another library's call.
    simulated: Callable[[], Any] | None = None  # its answer in a simulation that has none; it never fails
    adapts: Callable[[Any], Callable[..., Any]] | None = None  # makes a stand-in of what the user gave for it
    faults: Mapping[str, Mapping[str, Callable[..., Any]]] = field(factory=dict)  # stand-ins, by kind and then form
    patience: float | None = None  # seconds after which a stand-in has timed out; its body sees to that itself
    loose_identity: bool = False  # its identity only chooses among recorded calls that are otherwise the same
    report: str = ""  # how a person writes its result

    def __call__(self, effect: "Effect[P, T]") -> "Effect[P, T]":
        effect._traits = self
        return effect


class Effect(Generic[P, T]):
    """A function marked with `@effect`. Await it inside a run; `body` is the function itself."""

    _traits = Traits()

    def __init__(
        self,
        body: Callable[..., Any],
        *,
        name: str | None = None,
        raises: Exceptions = (),
        timeout: float | None = None,
        retries: int = 0,
        backoff: float = 1.0,
        repeatable: bool = True,
        model_call: bool = False,
        retry_on: Exceptions | None = None,
        identity: Callable[..., object] | None = None,
    ) -> None:
        if not callable(body):
            raise TypeError(f"@effect marks a function, not {body!r}. Give options by name, as in @effect(timeout=5).")
        if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
            raise TypeError("An effect cannot be a generator. Send each piece with current_effect().emit(piece).")
        check_seconds("timeout", timeout or 0)
        check_seconds("backoff", backoff)
        check_count("retries", retries, 0)
        functools.update_wrapper(self, body)
        self.body, self.name = body, name or getattr(body, "__name__", type(body).__name__)
        self.raises = _classes("raises", raises)
        self.retry_on = None if retry_on is None else _classes("retry_on", retry_on)
        if retry_on and not retries:
            raise ValueError("retry_on names the errors that are tried again. Say how often too, as in retries=2.")
        if identity is not None and not callable(identity):
            raise TypeError("identity is a function of the call's arguments, as in lambda self, cents: self.name.")
        self.identity = identity
        self.timeout, self.retries, self.backoff = timeout, retries, backoff
        self.repeatable, self.model_call = repeatable, model_call
        self._signature = Signature(body, local_names(body))

    @property
    def _kind(self) -> Kind:
        return "model_call" if self.model_call else "act"

    @functools.cached_property
    def _returns(self) -> Any:
        return self._signature.returns

    def __get__(self, instance: object, cls: type | None = None) -> "Effect[..., T]":
        """On a method, `self` stays outside the recording."""
        if instance is None:
            return self
        bound = copy.copy(self)
        vars(bound)["__wrapped__"] = bound.body = self.body.__get__(instance, cls)
        bound._signature = self._signature.as_method(bound.body)
        return bound

    async def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._call(None, args, kwargs)

    # With these `inspect` takes it for an `async def`, so that other frameworks await it when it is their tool.
    __code__, __defaults__, __kwdefaults__ = __call__.__code__, None, None

    @property
    def __globals__(self) -> dict[str, Any]:
        return getattr(inspect.unwrap(self.body), "__globals__", {})

    async def stream(self, on_chunk: Callable[[Any], object], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Calls the effect, and hands `on_chunk` each value that its body emits.

        `on_chunk` is a plain function. After a crash in mid-stream, it gets only the next attempt's chunks, and an act
        that it made on a lost chunk is not repeated. Whoever follows the run's events gets a `result` whose error is
        `RunInterrupted`, and should then drop the text so far. An `effect` event with the next `attempt` follows.
        """
        if inspect.iscoroutinefunction(on_chunk):
            raise TypeError("on_chunk takes a plain function. To await for each chunk, have it start a task.")
        return await self._call(on_chunk, args, kwargs)

    @stored.effect_call
    async def _call(self, on_chunk: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
        arguments = self._signature.named(args, kwargs)
        if in_body():  # part of the outer effect
            return await run_body(self, arguments)  # type: ignore[no-any-return]
        kernel = current_kernel(f"The effect {self.name}")
        boundary = kernel.local(Boundary)
        try:
            arguments = snapshot(arguments)
        except Unrecordable as error:
            raise Unrecordable(f"An argument of {self.name}: {error} A client or connection goes in deps.") from None
        _ = self._returns  # an annotation that cannot be resolved must fail before the body acts
        identity = self._identity_of(arguments)
        if payer := self.model_call and pay_again.get():
            pay_again.set(None)
        effect_id, failures = "", 0
        for attempt in itertools.count(1):
            future: asyncio.Future[T] = asyncio.Future(loop=kernel.loop)
            own = snapshot(arguments)  # a body may change them
            request = EffectRequest(
                effect_id, attempt, self._kind, self, own, kernel.current, future, on_chunk, identity
            )
            try:
                return await (boundary.call(request) if self.timeout is None else self._with_timeout(boundary, request))
            except RunInterrupted:
                effect_id, arguments = request.id, own  # with the generated defaults that its first attempt had
            except Exception as error:
                effect_id, failures = request.id, failures + 1
                if failures > self.retries or kernel.closing or request.final or not self._worth_retrying(error):
                    raise
                await asyncio.sleep(self.backoff * 2 ** min(failures - 1, 32))
                continue
            if not self.repeatable and (report := await _what_happened(boundary, request)):
                for chunk in request.lost_chunks if on_chunk else ():  # no other attempt will bring them
                    on_chunk(chunk)
                return report["result"]  # type: ignore[no-any-return]
            if payer:
                payer()
        raise AssertionError("unreachable")

    def _identity_of(self, arguments: dict[str, Any]) -> tuple[Any, ...]:
        """Empty, or the value of `identity`."""
        if self.identity is None:
            return ()
        bound = self._signature.bound(snapshot(arguments))
        bound.apply_defaults()
        instance = (self.body.__self__,) if inspect.ismethod(self.body) else ()
        try:
            return (snapshot(self.identity(*instance, *bound.args, **bound.kwargs)),)
        except Unrecordable as error:
            raise Unrecordable(f"The identity of {self.name}: {error}") from None

    def _worth_retrying(self, error: Exception) -> bool:
        if isinstance(error, TimeoutError) and not self.repeatable:
            return False
        if type(error) is TimeoutError:
            return not is_final(error, self)
        return not isinstance(error, (Unrecordable, AssertionError))

    async def _with_timeout(self, boundary: Boundary, request: EffectRequest) -> T:
        limit = asyncio.timeout(self.timeout)
        try:
            async with limit:
                return await boundary.call(request)  # type: ignore[no-any-return]
        except TimeoutError:
            if limit.expired():
                raise TimeoutError(f"{self.name} gave no result in {self.timeout:g} s.") from None
            raise

    def __repr__(self) -> str:
        return f"<effect {self.name}>"


def _classes(option: str, given: Exceptions) -> tuple[type[Exception], ...]:
    classes = given if isinstance(given, tuple) else (given,)
    if not all(isinstance(cls, type) and issubclass(cls, Exception) for cls in classes):
        raise TypeError(f"{option} takes an exception class or a tuple of them, not {given!r}.")
    return classes


class _Decorator(Protocol):
    @overload
    def __call__(self, body: Callable[P, Coroutine[Any, Any, T]], /) -> Effect[P, T]: ...
    @overload
    def __call__(self, body: Callable[P, T], /) -> Effect[P, T]: ...


@overload
def effect(body: Callable[P, Coroutine[Any, Any, T]], /) -> Effect[P, T]: ...
@overload
def effect(body: Callable[P, T], /) -> Effect[P, T]: ...
@overload
def effect(
    *,
    name: str | None = None,
    raises: Exceptions = (),
    timeout: float | None = None,
    retries: int = 0,
    backoff: float = 1.0,
    repeatable: bool = True,
    model_call: bool = False,
    retry_on: Exceptions | None = None,
    identity: Callable[..., object] | None = None,
) -> _Decorator: ...
def effect(body: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Marks a function that does real I/O. Its body runs only under `live`; a plain def runs in a thread.

    - `name` is its name in recordings. Set it to the old name when you rename the function.
    - `raises` lists the exceptions that the caller gets as themselves, as it does built-in ones. Others become
      `EffectError`.
    - `timeout` bounds one attempt, in seconds.
    - `retries` is the number of further attempts after an error, or only after those in `retry_on`. The wait starts at
      `backoff` seconds, and doubles. An attempt that is lost in a crash uses up no retry.
    - `repeatable=False` rules out another attempt when one may have acted, whatever `retry_on` says.
    - `identity` is a function of the call's arguments, `self` included, whose value is recorded with them. Without it,
      a resume cannot tell one object's method from another's, so an unrepeatable method gets a warning.
    - `model_call=True` says that it only costs money, so changed code may reword it, add it or leave it out. With
      `repeatable=False` it may only be reworded.

    An attempt may have acted if it ended in a crash, a timeout or a lost connection. That means `TimeoutError`,
    `ConnectionError`, or their like in httpx, requests, urllib3, aiohttp, botocore or a model's SDK, as the error or
    among its causes. A connection that was never made has not acted. Any other error, a status 500 too, is retried.

    The body gets copies of the arguments, and its caller's context variables. The return annotation must name the
    classes in the result. If no value of that type could be recorded, `Unrecordable` is raised before the body runs. If
    only this result cannot, it is raised afterwards, and the effect counts as finished. See `encode` for what is kept,
    `EffectError` for exceptions, `current_effect` for what a body can use, and `Effect.stream` for streaming.
    """
    return functools.partial(Effect, **options) if body is None else Effect(body, **options)


@stored.question
@frozen
class Question:
    """What a run waits for a person to answer. `expects` names the type. The times are None in a replay.

    If an effect that is unsafe to repeat was in flight in a crash, `effect` is its name, and the
    answer is False (it did not happen, so run it) or {"result": what it gave}.

    An approval has the `tool` and its `arguments`, as JSON data. Besides True and False, it takes
    {"arguments": all of them, edited} or {"reason": why it is refused}.
    """

    id: str
    text: str
    expects: str
    effect: str | None = None
    asked_at: dt.datetime | None = None
    expires_at: dt.datetime | None = None
    tool: str | None = field(default=None, repr=False, eq=False)  # the text says both
    arguments: dict[str, Any] | None = field(default=None, repr=False, eq=False)


class Receiving(Effect[..., Any]):
    """An effect with no body, whose result is given to the run from outside."""

    _kind: Kind = "receive"

    def __init__(self, body: Callable[..., Any], name: str, returns: Any, expires: float | None = None) -> None:
        super().__init__(body, name=name)
        self._returns, self.expires = returns, None if expires is None or expires > LONGEST_WAIT else expires

    def deadline(self, began: float) -> float | None:
        """By the wall."""
        return None if self.expires is None else began + self.expires

    def expiry(self, request: EffectRequest) -> Input:
        return request.failure(TimeoutError(f"No message came in {self.expires:g} s."))

    def fit(self, value: Any) -> Any:
        return convert(value, self._returns)

    def answer(self, request: EffectRequest, value: Any) -> Input:
        try:
            data = encode_result(self.fit(value), self._returns)
        except (ValueError, TypeError, RecordingError, Unrecordable) as error:
            problem = self._problem(value, error)
            raise advice.with_fields(AnswerError(f"{request.id} {problem}"), problem=problem) from None
        return Input(request, "result", {"value": data})

    def _problem(self, value: Any, error: Exception) -> str:
        return f"takes {self.expects}, not {repr(value)[:200]}: {error}"

    @property
    def expects(self) -> str:
        plain = isinstance(self._returns, type) and not typing.get_args(self._returns)
        return self._returns.__name__ if plain else re.sub(r"(?<![\w'.])(?:[\w<>]+\.)+(?=\w)", "", str(self._returns))


class Asking(Receiving):
    """A question for a person."""

    _kind = "question"

    def __init__(self, name: str, returns: Any, expires: float | None = None, about: str | None = None) -> None:
        super().__init__(_asks, name, returns, expires)
        self.about = about

    def question(self, request: EffectRequest, asked_at: dt.datetime | None = None) -> Question:
        expires_at = None if asked_at is None or self.expires is None else asked_at + dt.timedelta(0, self.expires)
        text = request.arguments["text"]
        return Question(request.id, text, self.expects, self.about, asked_at, expires_at, **self.details())

    def expiry(self, request: EffectRequest) -> Input:
        error = TimeoutError(f"Nobody answered in {self.expires or math.inf:g} s: {request.arguments['text']}")
        return request.failure(error)

    def details(self) -> dict[str, Any]:
        """What its `Question` has beside the text, and a stand-in may ask for by name."""
        return {}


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
        return {"result": convert(report["result"], self._result, or_refuse=False)}


def _asks(text: str) -> Any:
    """The signature of a question, for its stand-in."""


def _hears() -> Any:
    """The signature of `receive`."""


def refuse_in_body(what: str) -> None:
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
    refuse_in_body("question()")
    adapter_of(expects)  # refuses a constraint that nothing would enforce, before a person is asked
    return await Asking(stored.QUESTION, expects, expires)(text)


async def _what_happened(boundary: Boundary, lost: EffectRequest) -> Any:
    """Asks a person about an effect that is unsafe to repeat. Gives False, or {"result": ...}."""
    arguments = ", ".join(f"{name}={show(decode_loosely(encode(it)))}" for name, it in lost.arguments.items())
    text = (
        f"{lost.effect.name}({arguments}) was in flight when the run was interrupted, and is unsafe to repeat. "
        'Did it happen? Answer False to run it now, or {"result": what it gave} to go on without.' + lost.traits.report
    )
    future = asyncio.Future[Any](loop=boundary.kernel.loop)
    asking, request_id = _Reporting(lost.effect), f"{lost.id}:{lost.attempt}"
    return await boundary.call(EffectRequest(request_id, 1, "question", asking, {"text": text}, lost.owner, future))


@overload
async def receive(*, expires: float | None = None) -> Any: ...
@overload
async def receive(expects: type[T], /, *, expires: float | None = None) -> T: ...
@overload
async def receive(expects: Any, /, *, expires: float | None = None) -> Any: ...
async def receive(expects: Any = Any, /, *, expires: float | None = None) -> Any:
    """Waits for the next message of this type that is sent in from outside, by a `RunHandle` or a `Remote`.

    Messages come in the order of sending. The type must name their classes, as in `receive(Pay | Cancel)`. Subclasses
    that have been imported count, and so does plain data that fits one class. Any other message stays unread.

    Raises `TimeoutError` once `expires` seconds of wall time have passed.
    """
    if expires is not None:
        check_seconds("expires", expires)
    refuse_in_body("receive()")
    adapter_of(expects)
    return await Receiving(_hears, stored.RECEIVE, expects, expires)()


@effect
async def wall_time() -> dt.datetime:
    """The real date and time, in UTC. It is an effect, so a replay gives the recorded one."""
    return dt.datetime.now(dt.UTC)


def checked_accept(accept: Iterable[str]) -> frozenset[str]:
    ids = list(accept) if isinstance(accept, Iterable) and not isinstance(accept, str) else [None]
    if not all(isinstance(it, str) for it in ids):
        raise TypeError(f"accept is a list of the ids that a ResumeError names, as in ['main:pay:1'], not {accept!r}.")
    return frozenset(map(str, ids))


def open_questions(boundary: Boundary) -> tuple[Question, ...]:
    return tuple(it.effect.question(it) for it in boundary.open.values() if isinstance(it.effect, Asking))
