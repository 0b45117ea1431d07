"""The one door between a run and the world: requests go out, and recorded inputs come in."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from attrs import define

from .._errors import CallboardError, Cancelled, RecordingError, ReplayError
from .._kernel._kernel import Kernel
from .._kernel._owner import Owner, Step
from .._values._decode import decode
from ._exceptions import INTERRUPTED, decode_exception

if TYPE_CHECKING:
    from ._effects import Effect

INPUT_KINDS = frozenset({"result", "chunk", "cancel"})
Key = tuple[str, int]  # a request's id and attempt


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

    @property
    def key(self) -> Key:
        return self.id, self.attempt


class World(Protocol):
    """The driver's side of the door. It answers by scheduling an `Input`."""

    def begin(self, request: Request) -> None: ...

    def abandon(self, request: Request) -> None: ...


class Door:
    def __init__(self, kernel: Kernel, world: World) -> None:
        self.kernel, self.world = kernel, world
        self.open: dict[Key, Request] = {}
        # Whether the world answers for a tool of this name, though it is no effect.
        self.stands_in: Callable[[str], bool] = getattr(world, "stands_in", lambda name: False)
        self._occurrences: dict[tuple[str, str], int] = {}
        kernel.locals[Door] = self

    def new_id(self, name: str) -> str:
        key = self.kernel.loop.owner.path, name
        count = self._occurrences[key] = self._occurrences.get(key, 0) + 1
        return f"{key[0]}:{name}:{count}"

    def admit(self, step: Step, time: int) -> None:
        """Lets an input in. The kernel must be idle, and pumped up to `time`."""
        self.kernel.clock.advance(time)
        self.kernel.clock.schedule(step, 0)

    def interrupt(self) -> None:
        """Tells the callers of the effects in flight that these were lost with their process.

        Each then tries again, or asks a person if its effect is unsafe to repeat. Questions stay open.
        """
        for request in list(self.open.values()):
            if not request.effect._listens:
                self.world.abandon(request)
                self.kernel.clock.schedule(Input(request, "result", INTERRUPTED), 0)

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

    __slots__ = ("data", "kind", "origin", "request")

    is_input = True

    def __init__(self, request: Request, kind: str, data: dict[str, Any], origin: str = "") -> None:
        self.owner, self.sender = request.owner, None
        self.request, self.kind, self.data = request, kind, data
        self.origin = origin  # where the body raised; shown to people, and never recorded

    def run(self) -> None:
        request, kernel = self.request, self.owner.kernel
        if request.future.done():  # abandoned in the meantime
            return
        try:
            if "error" in self.data:
                fields = {"error": decode(self.data["error"])}
            else:
                fields = {"value": decode(self.data["value"], Any if self.kind == "chunk" else request.effect._returns)}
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
            raised = decode_exception(fields["error"], request.effect)
            if self.origin:
                raised.add_note(self.origin)
            request.future.set_exception(raised)
        else:
            request.future.set_result(fields["value"])

    def describe(self) -> str:
        return f"the {self.kind} of {self.request.effect.name}"


class Cancellation(Step):
    """Ends the run from outside: as cancelled, or as `failed` if the driver cannot go on."""

    __slots__ = ("failed", "reason")

    is_input = True

    def __init__(self, kernel: Kernel, reason: str, failed: bool = False) -> None:
        self.owner, self.sender = kernel.root, None
        self.reason, self.failed = reason, failed

    def run(self) -> None:
        root, kernel = self.owner, self.owner.kernel
        root.cause = 0
        root.cause = kernel.record(root, "cancel", reason=self.reason, failed=self.failed)
        kernel.fail(CallboardError(self.reason) if self.failed else Cancelled(self.reason))

    def describe(self) -> str:
        return "the run's cancellation"
