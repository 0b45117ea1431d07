"""The world of a simulated run: answers to effects that the caller made up."""

import inspect
from collections.abc import Mapping
from typing import Any

from attrs import field, frozen

from ._clock import check_seconds, nanoseconds
from ._door import Input, Request
from ._effects import Effect
from ._errors import MissingStandIn, is_fatal
from ._exceptions import encode_exception, encode_result

StandIns = Mapping[Any, Any]  # an effect, or its name, to a value, a function, an exception or a StandIn


@frozen
class StandIn:
    """An answer that takes time: a value, an exception, or a function of the effect's arguments."""

    answer: Any
    latency: float = field(default=0.0, validator=lambda _, __, value: check_seconds("latency", value))


class SimulatedWorld:
    def __init__(self, stand_ins: StandIns | None) -> None:
        self._stand_ins = {
            key.name if isinstance(key, Effect) else key: value if isinstance(value, StandIn) else StandIn(value)
            for key, value in (stand_ins or {}).items()
        }
        self._coming: dict[Request, Input] = {}

    def begin(self, request: Request) -> None:
        kernel, name = request.owner.kernel, request.effect.name
        stand_in = self._stand_ins.get(name)
        if stand_in is None:
            message = (
                f"{request.owner.path} called the effect {name}, whose body does not run in a simulation. "
                f"Give it an answer, as in simulate(..., stand_ins={{{name!r}: value}}), or run it with live()."
            )
            kernel.fail(MissingStandIn(message))
            return
        step = self._coming[request] = Input(request, "result", self._answer(stand_in.answer, request))
        request.future.add_done_callback(lambda _: self._coming.pop(request, None))
        kernel.clock.schedule(step, nanoseconds(stand_in.latency))

    def _answer(self, answer: Any, request: Request) -> dict[str, Any]:
        if isinstance(answer, Exception):
            return encode_exception(answer, request.effect)
        if callable(answer):
            bound = inspect.BoundArguments(request.effect.signature, request.arguments)
            try:
                answer = answer(*bound.args, **bound.kwargs)
            except Exception as error:
                if is_fatal(error):
                    request.owner.kernel.fail(error, request.owner)
                return encode_exception(error, request.effect)
        return encode_result(answer, request.effect)

    def abandon(self, request: Request) -> None:
        if step := self._coming.pop(request, None):
            request.owner.kernel.clock.cancel(step)
