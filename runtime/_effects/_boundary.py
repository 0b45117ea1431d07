"""The one boundary between a run and the world: requests go out, and recorded inputs come in."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any, Literal

from attrs import Factory, define

from .. import _stored as stored
from .._errors import CallboardError, Cancelled, RecordingError, ReplayError, Unrecordable
from .._kernel import Kernel, Owner, Step
from .._values import check_recordable, decode, encode_result, read_result, snapshot
from ._exceptions import decode_exception, encode_exception
from ._generated import Path, generated
from ._retries import is_final
from ._secret import scrub

if TYPE_CHECKING:
    from ._effects import Effect, Traits

INPUT_KINDS = frozenset({"result", "chunk", "cancel"})
Key = tuple[str, int]  # a request's id and attempt
Kind = Literal["act", "model_call", "question", "receive", "sleep"]


@define(eq=False)
class EffectRequest:
    """One attempt at an effect. `id` is the caller's path, the effect's name and its occurrence."""

    id: str
    attempt: int
    kind: Kind
    effect: "Effect[..., Any]"
    arguments: dict[str, Any]
    owner: Owner
    future: asyncio.Future[Any]
    on_chunk: Callable[[Any], object] | None = None
    identity: tuple[Any, ...] = ()  # empty, or the value of the effect's `identity`
    context: Context = Factory(copy_context)  # the caller's, in which its body runs
    seq: int = 0
    final: bool = False  # whether its error rules out another attempt
    lost_chunks: tuple[Any, ...] = ()

    @property
    def key(self) -> Key:
        return self.id, self.attempt

    @property
    def waits(self) -> bool:
        """Whether it only waits for a person, a message or a time, and so has nothing to lose in a crash."""
        return self.kind in ("question", "receive", "sleep")

    @property
    def can_fail(self) -> bool:
        """Whether it reaches something that may be down."""
        return not (self.waits or self.traits.of_journal or self.traits.simulated)

    @property
    def acts(self) -> bool:
        """False if it only costs money, and so may be made in a rehearsal or left out."""
        return self.kind != "model_call" or not self.effect.repeatable

    @property
    def hides_self(self) -> bool:
        """Whether the same request, made on another object, would be another act that must not be repeated."""
        effect = self.effect
        return self.kind == "act" and not (effect.repeatable or self.identity) and inspect.ismethod(effect.body)

    @property
    def made_up(self) -> frozenset[Path]:
        """The parts of its arguments that default factories filled in, if a model called it. Ask in the call."""
        function, paths = generated.get() or (None, frozenset())
        return paths if function is self.effect else frozenset()

    @property
    def returns(self) -> Any:
        return self.effect._returns

    @property
    def bound(self) -> inspect.BoundArguments:
        return self.effect._signature.bound(self.arguments)

    @property
    def traits(self) -> "Traits":
        return self.effect._traits

    def check_returns(self) -> None:
        """Before the body runs. A stand-in is free to give something else, and so is a decorator."""
        signature = self.effect._signature
        if not (signature.can_return or hasattr(self.effect.body, "__wrapped__")):
            check_recordable(self.returns, f"{self.effect.name} was not run, since what it returns", read_back=True)
            signature.can_return = True

    def success(self, value: object, secrets: Sequence[str]) -> "Input":
        """Raises `Unrecordable` or `RecordingError` if the value cannot make the trip through the recording."""
        data = scrub(encode_result(value, self.returns), secrets)
        if secrets:  # blanking one may have spoilt a URL or an address
            decode(data, self.returns)
        return Input(self, "result", {"value": data})

    def lost(self, error: Exception, secrets: Sequence[str]) -> "Input":
        """What the caller gets in place of such a value, so that the effect still counts as finished."""
        return self.failure(
            Unrecordable(f"The effect {self.effect.name} ran, but its result is lost. {error}"), secrets
        )

    def failure(self, error: BaseException, secrets: Sequence[str] = (), origin: str = "") -> "Input":
        data = encode_exception(error, self.effect, secrets)
        # The caller can judge a plain TimeoutError, and its record stays as the first release wrote it.
        if self.effect.retries and type(error) is not TimeoutError and is_final(error, self.effect):
            data["final"] = True
        return Input(self, "result", data, origin)


class Driver:
    """The far side of the boundary. It answers a request by scheduling an `Input`."""

    def identify(self, request: EffectRequest) -> str:
        """The id of a call's first attempt, if a recording has a say in it."""
        return ""

    def begin(self, request: EffectRequest) -> None: ...

    def abandon(self, request: EffectRequest) -> None: ...

    def stands_in(self, name: str, actor: str) -> bool:
        """Whether it answers for a tool of this name, though that is no effect."""
        return False

    def answers_turn(self, actor: str, turn: int) -> bool:
        """Whether it has an answer by hand, which the agent is to ask for in its policy's place."""
        return False


class Boundary:
    def __init__(self, kernel: Kernel, driver: Driver) -> None:
        self.kernel, self.driver = kernel, driver
        self.open: dict[Key, EffectRequest] = {}
        self._occurrences: dict[tuple[str, str], int] = {}
        kernel.provide(self)

    def _new_id(self, request: EffectRequest) -> str:
        key = request.owner.path, request.effect.name
        count = self._occurrences[key] = self._occurrences.get(key, 0) + 1
        return self.driver.identify(request) or f"{key[0]}:{key[1]}:{count}"

    async def call(self, request: EffectRequest) -> Any:
        kernel, owner, name = self.kernel, request.owner, request.effect.name
        if kernel.ended:
            raise CallboardError(f"The run is over, so {name} was not called.")
        request.id = request.id or self._new_id(request)
        key = request.key
        values = *key, snapshot(name), snapshot(request.arguments), *request.identity
        fields = (*stored.EFFECT, stored.IDENTITY) if request.identity else stored.EFFECT
        request.seq = kernel.record(owner, fields, owner.cause, values)
        self.open[key] = request
        try:
            self.driver.begin(request)
            return await request.future
        finally:
            if self.open.pop(key, None):
                kernel.record(owner, stored.ABANDON, owner.cause, key)
                self.driver.abandon(request)

    def admit(self, step: Step, time: int) -> None:
        """Lets an input in. The kernel must be idle, and pumped up to `time`."""
        self.kernel.clock.advance(time)
        self.kernel.schedule(step, 0)

    def deliver(self, step: "Input") -> None:
        request, kernel, owner, failed = step.request, self.kernel, step.owner, "error" in step.data
        try:
            if failed:
                value, recorded = decode_exception(step.data["error"], request.effect, step.origin)
            else:
                value, recorded = read_result(step.data["value"], Any if step.kind == "chunk" else request.returns)
        except RecordingError as error:
            kernel.fail(ReplayError(f"Cannot use the recorded answer to {request.id}. {error}"), owner)
            return
        fields: stored.Fields
        fields = stored.CHUNK if step.kind == "chunk" else stored.ERROR_RESULT if failed else stored.RESULT
        values: tuple[Any, ...] = *request.key, recorded
        for mark in stored.RESULT_MARKS:
            if mark in step.data:
                fields, values = (*fields, mark), (*values, True)
        owner.cause = kernel.record(owner, fields, request.seq, values)
        if step.kind == "chunk":
            if step.lost:
                request.lost_chunks += (value,)
            elif request.on_chunk is not None:
                request.on_chunk(value)
            return
        del self.open[request.key]
        if failed:
            request.final = "final" in step.data
            request.future.set_exception(value)
        else:
            request.future.set_result(value)

    def nothing_can_come(self) -> bool:
        return not self.open and self.kernel.clock.next_time() is None


class Input(Step):
    """A chunk or a result. `data` is the event's fields, encoded, so that every driver gives the same."""

    __slots__ = ("data", "kind", "lost", "origin", "request")

    is_input = True

    def __init__(
        self, request: EffectRequest, kind: str, data: dict[str, Any], origin: str = "", lost: bool = False
    ) -> None:
        self.owner, self.sender = request.owner, None
        self.request, self.kind, self.data = request, kind, data
        self.origin = origin  # where the body raised; shown to people, and never recorded
        self.lost = lost  # a chunk of an attempt that a crash cut short; it is recorded, and kept from the caller

    @property
    def withdrawn(self) -> bool:
        return self.request.future.done()

    def run(self) -> None:
        if not self.withdrawn:
            self.owner.kernel.local(Boundary).deliver(self)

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
        root.cause = kernel.record(root, stored.CANCEL, 0, (self.reason, self.failed))
        kernel.fail(CallboardError(self.reason) if self.failed else Cancelled(self.reason))

    def describe(self) -> str:
        return "the run's cancellation"
