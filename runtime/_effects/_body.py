"""Runs effects' bodies, outside the kernel, with the connections and clients that they share."""

import asyncio
import hashlib
import inspect
import threading
import traceback
from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from attrs import field, frozen

from .._errors import CallboardError, RecordingError, Unrecordable
from .._kernel import hosting, running_kernel, running_loop
from .._run_variables import run_variable
from .._threads import call_from_thread, in_thread, lacks_a_thread, raised_on_main_thread
from .._values import encode_result
from ._boundary import EffectRequest, Input
from ._earlier_secrets import EarlierSecrets
from ._secret import revealed, scrub

if TYPE_CHECKING:
    from ._effects import Effect

T = TypeVar("T")

_PATIENCE = 30.0  # seconds that a resource gets to close
_LONGEST_KEY = 200  # payment services take 255 characters


class Resources:
    """Opens each resource when an effect first asks for it, and closes it when the run ends or waits."""

    def __init__(self) -> None:
        self._values: dict[Hashable, asyncio.Future[Any]] = {}
        self._holders: list[tuple[asyncio.Task[None], asyncio.Future[Any], asyncio.Event]] = []
        self._closed = False

    async def get(self, key: Hashable, factory: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """The run's resource for `key`. One that failed to open, or has broken, is opened anew."""
        if self._closed:
            raise CallboardError("The run is over, and its resources are closed.")
        if key not in self._values:
            value, release = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._values[key] = value
            self._holders.append((asyncio.create_task(self._hold(key, factory, value, release)), value, release))
        resource: T = await asyncio.shield(self._values[key])
        return resource

    async def _hold(
        self, key: Hashable, factory: Callable[[], Any], value: asyncio.Future[Any], release: asyncio.Event
    ) -> None:
        # anyio's scopes must be entered and left by one task, which outlives any one effect.
        try:
            async with factory() as resource:
                value.set_result(resource)
                await release.wait()
        except (Exception, SystemExit) as error:  # asyncio would end the caller's loop for that
            if value.done():
                raise
            value.set_exception(error)
            value.exception()  # whoever asked may have been cancelled since
        finally:
            del self._values[key]
            if not value.done():
                value.set_exception(CallboardError(f"The resource {key!r} was closed while it was being opened."))
                value.exception()

    async def close(self) -> list[BaseException]:
        """Closes them, the newest first, and gives what they raised."""
        self._closed = True
        errors: list[BaseException] = []
        while self._holders:
            task, value, release = self._holders.pop()
            release.set()
            if not value.done():
                task.cancel()
            if (await asyncio.wait([task], timeout=_PATIENCE))[1]:
                task.cancel()
                errors.append(TimeoutError(f"A resource did not close in {_PATIENCE:g} s."))
            elif not task.cancelled() and (error := task.exception()):
                errors.append(error)
        return errors


@frozen(slots=False)
class EffectCall:
    """What a body can know of its call. `key` is the same on every attempt, also after a crash."""

    key: str
    attempt: int
    deps: Any = field(repr=False)
    emit: Callable[[Any], None] = field(repr=False)  # sends the caller a chunk of plain data
    resources: Resources = field(repr=False)
    cancelled: threading.Event = field(repr=False, factory=threading.Event)  # for a thread, which gets no exception


class Ownership(Protocol):
    """What bodies need of a journaled run's claim."""

    async def confirm(self) -> None: ...

    async def previous_result(self) -> Any: ...


_call: ContextVar[EffectCall | None] = run_variable("call", None)
_ownership: ContextVar[Ownership | None] = run_variable("ownership", None)

# Set by a caller of `live` that meters many runs. Every body runs inside what it gives; if that raises, so does `live`.
Gate = Callable[["Effect[..., Any]"], AbstractAsyncContextManager[object]]
effect_gate: ContextVar[Gate | None] = ContextVar("effect_gate", default=None)
# Set by a caller of `live` that has paid for some of its calls before. Where it gives inputs, no body runs.
paid_before: ContextVar[Callable[[EffectRequest], list[Input]] | None] = ContextVar("paid_before", default=None)


def current_effect() -> EffectCall:
    """In an effect's body or its stand-in: the idempotency `key`, the `attempt`, the run's `deps`, and `emit`.

    - `key` is made of the run's id, the caller's path, the effect's name and its occurrence. It is the same on every
      attempt, and is hashed if it is long or not ASCII.
    - `attempt` counts from 1.
    - `deps` is what was given to `live` or `serve`. It is never recorded.
    - `emit(chunk)` records a piece of plain data, which the caller gets through `Effect.stream`.
    - `await resources.get(key, factory)` gives the value of an async context manager. It is entered once for the run,
      and closed when `live` returns.
    - `cancelled` is a `threading.Event`. An async body gets `CancelledError`, but a thread must look at this, and is
      not waited for.
    """
    call = _call.get()
    if call is None:
        raise CallboardError("current_effect() works only in the body of an @effect.")
    return call


async def read_previous() -> Any:
    """In a body: the encoded result of the run before this one in its session."""
    return None if (ownership := _ownership.get()) is None else await ownership.previous_result()


def in_body() -> bool:
    return _call.get() is not None and running_kernel() is None


class BodyRunner:
    """Runs the bodies of one run, which share its deps, resources and secrets."""

    def __init__(self, run_id: str, deps: Any, ownership: Ownership | None = None) -> None:
        self.run_id, self.deps, self.resources, self._ownership = run_id, deps, Resources(), ownership
        self.secrets: list[str] = []
        self._earlier = EarlierSecrets(self.secrets)
        self._host = asyncio.current_task() if running_loop() and not running_kernel() else None  # it awaits `live`

    def ran_earlier(self, request: EffectRequest) -> None:
        """For a request that a resume answers from the journal. Its body may have been shown secrets."""
        if not request.waits:
            self._earlier.find(request.effect.body, request.arguments, self.deps)

    def enter(self, request: EffectRequest, arrive: Callable[[Input], object]) -> EffectCall:
        """Makes the present context that of this request's body."""

        def emit(chunk: Any) -> None:
            arrive(Input(request, "chunk", {"value": scrub(_plain(chunk, request), self.secrets)}))

        call = EffectCall(_key(self.run_id, request.id), request.attempt, self.deps, emit, self.resources)
        revealed.set(self.secrets)
        hosting.set(None)
        _call.set(call)
        _ownership.set(self._ownership)
        return call

    async def perform_gated(self, request: EffectRequest, arrive: Callable[[Input], object]) -> None:
        """Gives `arrive` the chunks, and then the result."""
        if (recall := paid_before.get()) and (inputs := recall(request)):
            for step in inputs:
                arrive(step)
            return
        paid_before.set(None)
        gate = effect_gate.get()
        effect_gate.set(None)  # a run that the body starts is part of this call
        async with gate(request.effect) if gate else nullcontext():
            if self._ownership is not None:  # last of all, since the gate may take long
                await self._ownership.confirm()
            arrive(await self.perform(request, arrive))

    async def perform(self, request: EffectRequest, on_chunk: Callable[[Input], object]) -> Input:
        """Runs the body and gives its result. It needs a task of its own."""
        loop, task, effect = asyncio.get_running_loop(), asyncio.current_task(), request.effect

        def from_any_thread(chunk: Input) -> None:
            if running_loop() is loop:
                on_chunk(chunk)
            else:
                call_from_thread(loop, on_chunk, chunk)

        call = self.enter(request, from_any_thread)
        try:
            request.check_returns()
            value = await run_body(effect, request.arguments)
        except BaseException as error:
            if _is_crash(error) or (effect._traits.of_journal and isinstance(error, RecordingError)):
                raise
            if task is not None and task.cancelling() and self._is_unwanted(request):
                call.cancelled.set()
                raise asyncio.CancelledError from None
            if lacks_a_thread(error):
                error.add_note(f"The host had no thread for {effect.name}. The run stopped, as in a crash.")
                raise
            frames = scrub("".join(traceback.format_tb(error.__traceback__)[2:][-5:]).rstrip(), self.secrets)
            origin = frames and f"Raised in the body of {effect.name}:\n{frames}"
            return request.failure(error, self.secrets, origin)
        try:
            return request.success(value, self.secrets)
        except (Unrecordable, RecordingError) as error:
            return request.lost(error, self.secrets)

    def _is_unwanted(self, request: EffectRequest) -> bool:
        """Whether the run or its host has cancelled the body's task. The body's own libraries can do so too."""
        host = self._host
        return host is None or bool(host.cancelling()) or request.future.done() or request.owner.kernel.ended


def _is_crash(error: BaseException, on_main_thread: bool = True) -> bool:
    """Whether what a body raised stops the run, and is no result."""
    if isinstance(error, (Exception, asyncio.CancelledError)):
        return False
    on_main_thread = on_main_thread and raised_on_main_thread(error)
    if isinstance(error, BaseExceptionGroup):
        return any(_is_crash(it, on_main_thread) for it in error.exceptions)
    return on_main_thread or not isinstance(error, SystemExit)  # there, a signal's handler may be ending the process


def _plain(chunk: Any, request: EffectRequest) -> Any:
    try:
        return encode_result(chunk, Any)
    except RecordingError:
        raise TypeError(f"{request.effect.name} can emit only plain data, such as text, lists and dicts.") from None


def _key(run_id: str, effect_id: str) -> str:
    """Fit for an HTTP header, whatever the names in it."""
    key = f"{run_id}:{effect_id}"
    if len(key) <= _LONGEST_KEY and key.isascii() and key.isprintable() and key == key.strip():
        return key
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()


async def run_body(effect: "Effect[..., Any]", arguments: dict[str, Any]) -> Any:
    call = effect._signature.call
    if inspect.iscoroutinefunction(effect.body):
        return await call(effect.body, arguments)
    result = await in_thread(partial(call, effect.body, arguments))
    return await result if inspect.isawaitable(result) else result
