"""Effects: the functions through which a run reaches whatever is not deterministic."""

import asyncio
import copy
import functools
import inspect
import itertools
from collections.abc import Callable, Coroutine
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, overload

from .. import _stored as stored
from .._errors import Unrecordable, check_count, check_seconds
from .._kernel import current_kernel, running_kernel
from .._values import local_names, snapshot, type_hints
from ._body import in_body, run_body
from ._boundary import Boundary, EffectRequest, Kind, RunInterrupted

P = ParamSpec("P")
T = TypeVar("T")
Exceptions = type[Exception] | tuple[type[Exception], ...]


class Effect(Generic[P, T]):
    """A function marked with `@effect`. Await it inside a run; `body` is the function itself."""

    _when_simulated = ""  # see `with_advice`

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
        self.raises = raises if isinstance(raises, tuple) else (raises,)
        if not all(isinstance(cls, type) and issubclass(cls, Exception) for cls in self.raises):
            raise TypeError(f"raises takes an exception class or a tuple of them, not {raises!r}.")
        self.timeout, self.retries, self.backoff = timeout, retries, backoff
        self.repeatable, self.model_call = repeatable, model_call
        self._signature = inspect.signature(body)
        self._names = local_names(body)

    @property
    def _kind(self) -> Kind:
        return "model_call" if self.model_call else "act"

    @functools.cached_property
    def _returns(self) -> Any:
        function = self.body
        while isinstance(function, functools.partial):
            function = function.func
        if not inspect.isroutine(function) and not hasattr(function, "__wrapped__"):
            function = type(function).__call__
        return type_hints(function, self._names, only="return").get("return", Any)

    def __get__(self, instance: object, cls: type | None = None) -> "Effect[..., T]":
        """On a method, `self` stays outside the recording."""
        if instance is None:
            return self
        bound = copy.copy(self)
        vars(bound)["__wrapped__"] = bound.body = self.body.__get__(instance, cls)
        bound._signature = inspect.signature(bound.body)
        return bound

    async def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._call(None, args, kwargs)

    async def stream(self, on_chunk: Callable[[Any], object], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Calls the effect, and hands `on_chunk` each value that its body emits."""
        return await self._call(on_chunk, args, kwargs)

    @stored.effect_call
    async def _call(self, on_chunk: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
        arguments = dict(self._signature.bind(*args, **kwargs).arguments)
        if in_body():  # part of the outer effect
            return await run_body(self, arguments)  # type: ignore[no-any-return]
        kernel = current_kernel(f"The effect {self.name}")
        boundary = kernel.local(Boundary)
        try:
            arguments = snapshot(arguments)
        except Unrecordable as error:
            raise Unrecordable(f"An argument of {self.name}: {error} A client or connection goes in deps.") from None
        _ = self._returns  # an annotation that cannot be resolved must fail before the body acts
        effect_id, failures = boundary.new_id(self.name), 0
        for attempt in itertools.count(1):
            future: asyncio.Future[T] = asyncio.Future(loop=kernel.loop)
            own = snapshot(arguments)  # a body may change them
            request = EffectRequest(effect_id, attempt, self._kind, self, own, kernel.current, future, on_chunk)
            try:
                return await (boundary.call(request) if self.timeout is None else self._with_timeout(boundary, request))
            except RunInterrupted:
                pass
            except Exception as error:
                failures += 1
                if failures > self.retries or kernel.closing or not self._worth_retrying(error):
                    raise
                await asyncio.sleep(self.backoff * 2 ** min(failures - 1, 32))
                continue
            if not self.repeatable:
                from ._question import what_happened

                if report := await what_happened(boundary, request):
                    return report["result"]  # type: ignore[no-any-return]
        raise AssertionError("unreachable")

    def _worth_retrying(self, error: Exception) -> bool:
        may_have_acted = isinstance(error, TimeoutError)
        return not isinstance(error, (Unrecordable, AssertionError)) and (self.repeatable or not may_have_acted)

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


def with_advice(advice: str) -> Callable[[Effect[P, T]], Effect[P, T]]:
    """Gives an effect of the library's its own words for what to do when a simulation reaches it."""

    def mark(effect: Effect[P, T]) -> Effect[P, T]:
        effect._when_simulated = advice
        return effect

    return mark


def stood_in(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """What to call for the tool `name`: its function, or an effect in its place if the run has a stand-in for it."""
    kernel = running_kernel()
    if kernel is None or (isinstance(function, Effect) and function.name == name):
        return function
    if not kernel.local(Boundary).driver.stands_in(name):
        return function
    if isinstance(function, Effect):
        return Effect(function.body, name=name, raises=function.raises, timeout=function.timeout)
    return Effect(function, name=name)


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
) -> _Decorator: ...
def effect(body: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Marks a function that does real I/O. Its body runs only under `live`; a plain def runs in a thread.

    `timeout` bounds one attempt. A failed attempt is made again up to `retries` times, after `backoff`
    seconds, doubling. One that is not `repeatable` is never made again when it may have acted: after a
    timeout, or after a crash. The result of a `model_call` stands in a resume though its arguments changed.
    """
    return functools.partial(Effect, **options) if body is None else Effect(body, **options)
