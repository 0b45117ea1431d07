"""A simulated run's answers to effects: those that the caller made up, or that an earlier run recorded."""

import asyncio
import datetime as dt
import inspect
import warnings
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import suppress
from contextvars import copy_context
from functools import cached_property
from typing import Any

from attrs import evolve, field, frozen

from .. import _advice as advice
from .._effects import Asking, BodyRunner, Boundary, Driver, EffectRequest, Input, Receiving, Sleeping, scrub, wall_time
from .._errors import AnswerError, MissingStandIn, RecordingError, Unrecordable, check_seconds, error_text, is_fatal
from .._kernel import Kernel, nanoseconds
from .._values import decode_loosely
from ._recorded import Attempt, RecordedAnswers

StandIns = Mapping[Any, Any]  # an effect, a tool or a name, to a value, a function, an exception or a StandIn


@frozen
class StandIn:
    """An answer that takes time: a value, an exception, or a function of the effect's arguments."""

    answer: Any
    latency: float = field(default=0.0, validator=lambda _, __, value: check_seconds("latency", value))


class Simulator(Driver):
    """`recorded` answers what has no stand-in, and `otherwise` what has neither."""

    def __init__(
        self,
        stand_ins: StandIns | None,
        recorded: RecordedAnswers | None = None,
        otherwise: Callable[[EffectRequest, BodyRunner], list[Input]] | None = None,
        deps: Any = None,
        allowed: Collection[str] = (),
    ) -> None:
        if stand_ins is not None and not isinstance(stand_ins, Mapping):
            raise TypeError("stand_ins maps effects, tools or their names to answers, as in {charge: 'ok'}.")
        self._stand_ins = {stand_in_name(key): as_stand_in(value) for key, value in (stand_ins or {}).items()}
        self._recorded, self._otherwise, self._deps, self._allowed = recorded, otherwise, deps, allowed
        self._unused, self._ran = dict.fromkeys(self._stand_ins), dict[str, None]()
        self._coming: dict[EffectRequest, list[Callable[[], object]]] = {}  # how to call off each answer
        self._date: tuple[int, Any] | None = None  # the latest that wall_time gave, and when

    def attach(self, kernel: Kernel) -> Boundary:
        self.join(kernel)
        return Boundary(kernel, self)

    def join(self, kernel: Kernel) -> None:
        """For a kernel whose driver passes on only some of its requests."""
        self._kernel = kernel

    @cached_property
    def _bodies(self) -> BodyRunner:
        return BodyRunner(self._kernel.name, self._deps)

    def stand_in_for(self, name: str) -> StandIn | None:
        return self._stand_ins.get(name)

    def stands_in(self, name: str, actor: str) -> bool:
        if name not in self._stand_ins:
            self._ran[name] = None
        return name in self._stand_ins

    def begin(self, request: EffectRequest) -> None:
        name, traits = request.effect.name, request.traits
        if name in self._stand_ins:
            return self.stand_in(request, self._stand_ins[name])
        self._open(request)
        if isinstance(request.effect, Sleeping):
            self._sleep(request, request.effect)
        elif self._recorded is not None and (attempt := self._recorded.take(request)):
            self._repeat(request, attempt)
        elif traits.of_journal:
            self._give(request, None, 0)
        elif self._otherwise is not None and not request.waits:
            if self._recorded is not None and self._recorded.may_have_done(request) and name not in self._allowed:
                return self._kernel.fail(_unsafe(request, self._recorded))
            for step in self._otherwise(request, self._bodies):
                self._send(step, 0)
        elif traits.simulated is not None:
            self._give(request, traits.simulated(), 0)
        else:
            self._kernel.fail(self._missing(request))

    def stand_in(self, request: EffectRequest, given: Any) -> None:
        """In place of `begin`, with what a user has given."""
        stand_in, adapts = as_stand_in(given), request.traits.adapts
        self._unused.pop(request.effect.name, None)
        self._open(request)
        self._stand_in(request, evolve(stand_in, answer=adapts(stand_in.answer)) if adapts else stand_in)

    def answer_with(self, request: EffectRequest, function: Callable[..., Any]) -> None:
        """In place of `begin`."""
        self._open(request)
        self._stand_in(request, StandIn(function))

    def _open(self, request: EffectRequest) -> None:
        self._coming[request] = []
        request.future.add_done_callback(lambda _: self.abandon(request))

    def abandon(self, request: EffectRequest) -> None:
        for call_off in self._coming.pop(request, ()):
            call_off()

    def warn_of_misspellings(self) -> None:
        """An effect with no stand-in fails by itself, but a plain tool would run as if nothing was meant for it."""
        for name in self._unused:
            if close := _close_to(name, self._ran):
                warnings.warn(f"The stand-in {name!r} was never used, and the tool {close!r} ran.", stacklevel=3)

    def _send(self, step: Input, delay: int | None) -> None:
        if (coming := self._coming.get(step.request)) is not None:
            clock = self._kernel.clock
            clock.schedule(step, delay)
            coming.append(lambda: clock.cancel(step))
            if step.request.effect is wall_time and "value" in step.data and delay is not None:
                self._date = clock.now + delay, decode_loosely(step.data["value"])

    def _sleep(self, request: EffectRequest, effect: Sleeping) -> None:
        if effect.until is None:
            return self._send(effect.expiry(request), None if effect.expires is None else nanoseconds(effect.expires))
        when, date = self._date or (0, self._stand_ins.get(wall_time.name, StandIn(None)).answer)
        if isinstance(date, dt.datetime) and date.utcoffset() is not None:
            ahead = (effect.until - date.astimezone(dt.UTC)) // dt.timedelta(microseconds=1) * 1000
            return self._send(effect.expiry(request), when + ahead - self._kernel.now)
        error = MissingStandIn(
            f"{request.owner.path} sleeps until {effect.until}, and a simulation has no date. Say when it begins, "
            "as in simulate(..., stand_ins={'wall_time': datetime(2030, 1, 1, tzinfo=UTC)})."
        )
        self._kernel.fail(error)

    def _stand_in(self, request: EffectRequest, stand_in: StandIn) -> None:
        effect, answer, delay = request.effect, stand_in.answer, nanoseconds(stand_in.latency)
        if isinstance(effect, Receiving) and request.kind != "sleep" and effect.expires is not None:
            self._send(effect.expiry(request), (nanoseconds(effect.expires) or 0) + 1)  # an answer wins a tie
        if (patience := request.traits.patience) is not None:
            late = TimeoutError(f"{effect.name} gave no result in {patience:g} s.")
            self._send(request.failure(late), nanoseconds(patience + 1e-9))
        if isinstance(answer, type) and issubclass(answer, Exception):
            answer = answer.__new__(answer)
        if isinstance(answer, Exception):
            self._send(request.failure(answer), delay)
        elif callable(answer):
            copy_context().run(self._call, request, answer, delay)
        else:
            self._give(request, answer, delay)

    def _call(self, request: EffectRequest, function: Callable[..., Any], delay: int | None) -> None:
        bound = request.bound
        self._bodies.enter(request, lambda chunk: self._send(chunk, 0))
        try:
            answer = function(*bound.args, **bound.kwargs, **_details_for(function, request))
        except Exception as error:
            if isinstance(error, TypeError) and error.__traceback__ and not error.__traceback__.tb_next:
                misfit = f"The stand-in for {request.effect.name} must take its arguments, {bound.signature}: {error}"
                self._kernel.fail(MissingStandIn(misfit))
            self._raise(request, error, delay)
            return
        if inspect.isawaitable(answer):
            self._await(request, answer, delay)
        else:
            self._give(request, answer, delay)

    def _await(self, request: EffectRequest, answer: Awaitable[Any], delay: int | None) -> None:
        def finished(task: asyncio.Future[Any]) -> None:
            if task.cancelled():
                return
            if (error := task.exception()) is None:
                self._give(request, task.result(), delay)
            else:
                self._raise(request, error, delay)

        coroutine = answer if inspect.iscoroutine(answer) else _awaited(answer)
        task = self._kernel.loop.start(coroutine, request.owner, copy_context(), finished, hidden=True)
        self._coming[request].append(task.cancel)

    def _give(self, request: EffectRequest, value: Any, delay: int | None) -> None:
        effect, kernel = request.effect, self._kernel
        if isinstance(effect, Receiving):
            try:
                self._send(effect.answer(request, value), delay)
            except AnswerError as error:
                kernel.fail(error, request.owner)
            return
        try:
            step = request.success(value, self._bodies.secrets)
        except (Unrecordable, RecordingError) as error:  # an agent would take it for its tool's failure, and go on
            problem = scrub(error_text(error), self._bodies.secrets)
            kernel.fail(Unrecordable(f"The stand-in for {effect.name} gave what {effect.name} cannot. {problem}"))
            step = request.lost(error, self._bodies.secrets)
        self._send(step, delay)

    def _raise(self, request: EffectRequest, error: BaseException, delay: int | None) -> None:
        if is_fatal(error):
            self._kernel.fail(error, request.owner)
        self._send(request.failure(error, self._bodies.secrets), delay)

    def _repeat(self, request: EffectRequest, attempt: Attempt) -> None:
        assert attempt.end is not None
        began, kernel = attempt.start.time_ns, self._kernel
        for chunk in attempt.chunks:
            self._send(Input(request, "chunk", chunk.encoded), chunk.time_ns - began)
        if attempt.result is not None:
            self._send(Input(request, "result", attempt.result), attempt.end.time_ns - began)
            return
        # It timed out or was cancelled. If that does not happen again, its answer is needed after all.
        waited = (attempt.end.time_ns - began) / 1e9
        error = MissingStandIn(
            f"{request.owner.path} still waits for {attempt}, which was given up after {waited:g} s in the recording "
            "and so has no answer. Give it a stand-in, or record the run again."
        )
        self._coming[request].append(kernel.loop.call_later(2 * waited + 1, kernel.fail, error).cancel)

    def _missing(self, request: EffectRequest) -> Exception:
        caller, name = request.owner.path, request.effect.name
        if self._recorded is not None:
            return MissingStandIn(
                f"{caller} called {name} with a request that has no recorded answer. {self._recorded.explain(request)}"
                "\nGive it a stand-in, or pass record_missing=True to run it for real."
            )
        if request.traits.advice:
            return MissingStandIn(f"{caller} cannot run in a simulation. {request.traits.advice}")
        asked = request.kind == "question"
        did = f"{caller} asked {request.arguments['text']!r}" if asked else f"{caller} called the effect {name}"
        close = _close_to(name, self._unused)
        error = MissingStandIn(
            f"{did}{'' if asked else ', whose body does not run in a simulation'}. "
            f"Give it an answer, as in simulate(..., stand_ins={{{name!r}: value}}), or run it with live()."
            + (f" Is the stand-in {close!r} misspelt?" if close else "")
        )
        return advice.with_fields(error, did=did)


def as_stand_in(given: Any) -> StandIn:
    return given if isinstance(given, StandIn) else StandIn(given)


def _unsafe(request: EffectRequest, recorded: RecordedAnswers) -> Exception:
    name = request.effect.name
    return MissingStandIn(
        f"{request.owner.path} called {name} with a request that has no recorded answer. {recorded.explain(request)}\n"
        f"It was not run, since it is unsafe to repeat, and the recorded run called it too. "
        + advice.ALLOW_OR_STAND_IN.format(name)
    )


def _details_for(function: Callable[..., Any], request: EffectRequest) -> dict[str, Any]:
    """An approval's `tool` and `arguments`, where its stand-in has such parameters after the text."""
    if not (isinstance(request.effect, Asking) and inspect.isfunction(function)):
        return {}
    details, parameters = request.effect.details(), list(inspect.signature(function).parameters.values())[1:]
    wanted = (it.name for it in parameters if it.name in ("tool", "arguments") and it.default in (it.empty, None))
    return {name: details.get(name) for name in wanted}


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def stand_in_name(key: Any) -> str:
    name = key if isinstance(key, str) else getattr(key, "name", None) or getattr(key, "__name__", None)
    if not isinstance(name, str):
        raise TypeError(f"A stand-in is for an effect, a tool, or the name of one, not {key!r}.")
    return name


def allowed_names(allow: Iterable[Any]) -> frozenset[str]:
    with suppress(TypeError):
        return frozenset(map(stand_in_name, [allow] if isinstance(allow, str) or callable(allow) else allow))
    raise TypeError(f"allow lists the effects that may really run, or their names, as in ['search'], not {allow!r}.")


def _close_to(name: str, names: Mapping[str, None]) -> str | None:
    if not names:
        return None
    from difflib import get_close_matches

    folded = {other.casefold(): other for other in names}
    return next((folded[it] for it in get_close_matches(name.casefold(), folded, 1, 0.75)), None)
