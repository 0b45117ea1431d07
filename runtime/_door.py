"""The one door between a run and the world: requests go out, and recorded inputs come in."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from attrs import define

from ._decode import decode
from ._errors import CallboardError, RecordingError, ReplayError
from ._exceptions import decode_exception
from ._kernel import Kernel
from ._owner import Owner, Step

if TYPE_CHECKING:
    from ._effects import Effect

INPUT_KINDS = frozenset({"result", "chunk"})


@define(eq=False)
class Request:
    """One attempt at an effect. `id` is the caller's path, the effect's name and its occurrence."""

    id: str
    attempt: int
    effect: "Effect[..., Any]"
    arguments: dict[str, Any]
    owner: Owner
    future: asyncio.Future[Any]
    on_chunk: Callable[[Any], object] | None = None
    seq: int = 0


class World(Protocol):
    """The driver's side of the door. It answers by scheduling an `Input`."""

    def begin(self, request: Request) -> None: ...

    def abandon(self, request: Request) -> None: ...


class Door:
    def __init__(self, kernel: Kernel, world: World) -> None:
        self.kernel, self.world = kernel, world
        self.open: dict[tuple[str, int], Request] = {}
        self._occurrences: dict[tuple[str, str], int] = {}
        kernel.locals[Door] = self

    def new_id(self, name: str) -> str:
        key = self.kernel.loop.owner.path, name
        count = self._occurrences[key] = self._occurrences.get(key, 0) + 1
        return f"{key[0]}:{name}:{count}"

    async def call(self, request: Request) -> Any:
        kernel, key = self.kernel, (request.id, request.attempt)
        if kernel.ended:
            raise CallboardError(f"The run is over, so {request.effect.name} was not called.")
        request.seq = kernel.record(
            request.owner, "effect", id=key[0], attempt=key[1], name=request.effect.name, arguments=request.arguments
        )
        self.open[key] = request
        try:
            self.world.begin(request)
            return await request.future
        finally:
            if self.open.pop(key, None):
                kernel.record(request.owner, "abandon", id=key[0], attempt=key[1])
                self.world.abandon(request)


class Input(Step):
    """Something that comes in. `data` is the event's fields, encoded, so that every driver gives the same."""

    __slots__ = ("data", "kind", "request")

    is_input = True

    def __init__(self, request: Request, kind: str, data: dict[str, Any]) -> None:
        self.owner, self.sender = request.owner, None
        self.request, self.kind, self.data = request, kind, data

    def run(self) -> None:
        request, kernel = self.request, self.owner.kernel
        if request.future.done():  # abandoned in the meantime
            return
        try:
            if "error" in self.data:
                fields = {"error": decode(self.data["error"])}
            else:
                fields = {"value": decode(self.data["value"], Any if self.kind == "chunk" else request.effect.returns)}
        except RecordingError as error:
            kernel.fail(ReplayError(f"Cannot use the recorded answer to {request.id}. {error}"), self.owner)
            return
        self.owner.cause = request.seq
        self.owner.cause = kernel.record(self.owner, self.kind, id=request.id, attempt=request.attempt, **fields)
        if self.kind == "chunk":
            if request.on_chunk is not None:
                request.on_chunk(fields["value"])
            return
        del kernel.locals[Door].open[request.id, request.attempt]
        if "error" in fields:
            request.future.set_exception(decode_exception(fields["error"], request.effect))
        else:
            request.future.set_result(fields["value"])

    def describe(self) -> str:
        return f"the {self.kind} of {self.request.effect.name}"
