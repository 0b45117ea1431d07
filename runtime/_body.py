"""The far side of the door, where an effect's body runs."""

import asyncio
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from ._door import Request
from ._encode import encode
from ._errors import CallboardError
from ._exceptions import encode_exception, encode_result
from ._loop import Loop
from ._resources import Resources
from ._secret import revealed, scrub

if TYPE_CHECKING:
    from ._effects import Effect


@frozen
class EffectCall:
    """What a body can know of its call. `key` is the same on every attempt, also after a crash."""

    key: str
    attempt: int
    deps: Any = field(repr=False)
    emit: Callable[[Any], None] = field(repr=False)  # sends the caller a chunk of plain data
    resources: Resources = field(repr=False)


_call: ContextVar[EffectCall | None] = ContextVar("call", default=None)


def current_effect() -> EffectCall:
    call = _call.get()
    if call is None or not in_body():
        raise CallboardError("current_effect() works only in the body of an @effect.")
    return call


def in_body() -> bool:
    return _call.get() is not None and type(asyncio._get_running_loop()) is not Loop


async def run_body(effect: "Effect[..., Any]", arguments: dict[str, Any]) -> Any:
    bound = inspect.BoundArguments(effect.signature, arguments)
    if inspect.iscoroutinefunction(effect.body):
        return await effect.body(*bound.args, **bound.kwargs)
    result = await asyncio.to_thread(effect.body, *bound.args, **bound.kwargs)
    return await result if inspect.isawaitable(result) else result


async def perform(
    request: Request, run_id: str, deps: Any, resources: Resources, on_chunk: Callable[[Any], object]
) -> dict[str, Any]:
    """Runs the body, in a task of its own, and gives the fields of its "result" event."""
    secrets: list[str] = []
    loop = asyncio.get_running_loop()

    def emit(chunk: Any) -> None:
        data = {"value": scrub(encode(chunk), secrets)}
        if asyncio._get_running_loop() is loop:
            on_chunk(data)
        else:
            loop.call_soon_threadsafe(on_chunk, data)

    revealed.set(secrets)
    _call.set(EffectCall(f"{run_id}:{request.id}", request.attempt, deps, emit, resources))
    try:
        data = encode_result(await run_body(request.effect, request.arguments), request.effect)
    except Exception as error:
        data = encode_exception(error, request.effect)
    return {name: scrub(value, secrets) for name, value in data.items()}
