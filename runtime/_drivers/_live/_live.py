"""`live`: starts a run for real, or resumes it from a journal."""

import asyncio
import inspect
import os
import warnings
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from types import GenericAlias
from typing import Any, TypedDict, TypeVar, Unpack, overload

from attrs import evolve, frozen

from ... import _advice as advice
from ..._effects import BodyRunner
from ..._errors import CallboardError, Cancelled, RecordingError, ResumeError, Unrecordable, describe_error
from ..._journal import FINAL, History, Journal, checked_id, store_of
from ..._kernel import MAX_STEPS, Kernel, LiveKernel, running_kernel, running_loop
from ..._threads import call_from_thread, in_thread, to_the_end
from ..._transcript import Event, Recorder
from ..._values import decode, encode, shape_of, snapshot_or_opaque, type_hints
from .._recorded import argument_changes
from .._run import Run, conclude, name_of
from ._driver import LiveDriver, take_turn
from ._inbox import Inbox, OnQuestion, Remote, inbox_of
from ._log import EventLog
from ._resume import Recovery, refusal
from ._stray_io import watch_for_stray_io

T = TypeVar("T")
Path = str | os.PathLike[str]

_LONG = 500  # events that are read in a thread, so as not to hold up the loop


class LiveOptions(TypedDict, total=False):
    journal: Journal | Path | None
    run_id: str | None
    answers: Mapping[str, Any] | None
    deps: Any
    remote: Remote | None
    on_event: Callable[[Event], object] | None
    on_question: OnQuestion | None
    record: Path | None
    seed: int | None
    check: bool
    max_steps: int | None


@overload
async def live(main: Callable[..., Awaitable[T]], /, *args: Any, **options: Unpack[LiveOptions]) -> Run[T]: ...
@overload
async def live(main: Callable[..., T], /, *args: Any, **options: Unpack[LiveOptions]) -> Run[T]: ...
async def live(
    main: Callable[..., Any],
    /,
    *args: Any,
    journal: Journal | Path | None = None,
    run_id: str | None = None,
    answers: Mapping[str, Any] | None = None,
    deps: Any = None,
    remote: Remote | None = None,
    on_event: Callable[[Event], object] | None = None,
    on_question: OnQuestion | None = None,
    record: Path | None = None,
    seed: int | None = None,
    check: bool = True,
    max_steps: int | None = MAX_STEPS,
) -> Run[Any]:
    """Runs `main(*args)` for real, in the caller's event loop, and records what comes in.

    With a `journal`, the same call with the same `run_id` resumes the run, and one that waits only
    for people returns as "waiting", to be given `answers` later. Effects' bodies get `deps`.
    `on_event` is called with each new event, `on_question` answers questions at once, and
    `record` is a file to which the transcript is written as it grows.
    """
    inbox = inbox_of(remote)
    try:
        if running_kernel() is not None:
            raise CallboardError("live() cannot start inside a run. Await the function or team itself.")
        await take_turn()
        journal = journal if journal is None or isinstance(journal, Journal) else Journal(journal)
        _check_options(journal, run_id, answers, on_event, record)
        name = os.urandom(12).hex() if run_id is None else checked_id(run_id)
        seeded = 0 if seed is None else seed
        kernel = LiveKernel(Recorder(seeded, args), seeded, max_steps, name)
        watch_for_stray_io(kernel)
        kernel.start(main, args)
        call = _LiveCall(kernel, main, args, seed, journal, record, answers or {}, inbox)
        return evolve(await call.run(deps, on_event, on_question, check), id=name)
    finally:
        inbox.close()
        inbox.publish(None)


@overload
def live_sync(main: Callable[..., Awaitable[T]], /, *args: Any, **options: Unpack[LiveOptions]) -> Run[T]: ...
@overload
def live_sync(main: Callable[..., T], /, *args: Any, **options: Unpack[LiveOptions]) -> Run[T]: ...
def live_sync(main: Callable[..., Any], /, *args: Any, **options: Unpack[LiveOptions]) -> Run[Any]:
    """`live` for scripts: it blocks, in an event loop of its own. Ctrl-C leaves the run ready to resume."""
    if running_loop() is not None:
        raise CallboardError("live_sync() would block the event loop that is running here. Use `await live(...)`.")
    return asyncio.run(live(main, *args, **options))


def _check_options(
    journal: Journal | None, run_id: str | None, answers: Any, on_event: Any, record: Path | None
) -> None:
    if answers is not None and not isinstance(answers, Mapping):
        raise TypeError("answers maps each question's id to its answer, as in {run.questions[0].id: True}.")
    if answers and (journal is None or run_id is None):
        raise ValueError("answers are for a waiting run. Give the journal and the run_id with which it was started.")
    if inspect.iscoroutinefunction(on_event):
        raise TypeError("on_event takes a plain function. To await between events, use Remote.events().")
    if record is not None and journal is not None and os.path.realpath(record) == journal.path:
        raise ValueError("record and journal name the same file. Give the transcript a file of its own.")


@frozen
class _LiveCall:
    kernel: Kernel
    main: Callable[..., Any]
    args: tuple[Any, ...]
    seed: int | None
    journal: Journal | None
    record: Path | None
    answers: Mapping[str, Any]
    inbox: Inbox

    async def run(
        self, deps: Any, on_event: Callable[[Event], object] | None, on_question: OnQuestion | None, check: bool
    ) -> Run[Any]:
        kernel, inbox = self.kernel, self.inbox
        followers = [it for it in (on_event, inbox.publish if inbox.attended else None) if it is not None]
        try:
            claim = await store_of(self.journal).claim(kernel.name, name_of(self.main)) if self.journal else None
        except BaseException:
            kernel.abandon()
            raise
        log = EventLog(kernel.recorder, claim, self.record, followers)
        driver = LiveDriver(kernel, BodyRunner(kernel.name, deps), inbox, log)
        inbox.open(partial(call_from_thread, asyncio.get_running_loop(), driver.wake), on_question, claim is not None)
        try:
            if history := claim and await claim.load():
                recovery = await self._recovery(history)
                if history.run.status in FINAL:
                    return await self._stored_result(driver, history, recovery)
                await self._resume(driver, log, history, recovery)
            else:
                inbox.take_answers(self.answers, {}, reachable=False)
                log.start()
            status = await driver.drive()
        finally:
            kernel.abandon()
            await to_the_end(driver.close())
        if driver.problem is not None:
            raise driver.problem
        if leftovers := inbox.leftovers():
            warnings.warn(leftovers, stacklevel=3)
        if status == "waiting":
            return Run("waiting", None, None, kernel.now / 1e9, kernel.recorder.finish(), inbox.questions())
        return conclude(kernel, check, self._again() if kernel.error else "")

    async def _recovery(self, history: History) -> Recovery:
        await take_turn()
        changed = argument_changes(list(history.run.args), self.args)
        if self.seed not in (None, history.run.seed):
            changed = f"seed: {history.run.seed} != {self.seed}"
        if changed:
            raise ResumeError(
                f"The run {history.run.id!r} was started with other arguments (recorded != new): {changed}. "
                "Give the same ones to resume it, or another run_id to start a new run."
            )
        self.kernel.reseed(history.run.seed)

        def read() -> Recovery:
            return Recovery([transcript.events for transcript in history.revisions], history.results)

        return await in_thread(read) if len(history.walls) > _LONG else read()

    async def _resume(self, driver: LiveDriver, log: EventLog, history: History, recovery: Recovery) -> None:
        self.inbox.remember(history.run.questions)
        lines = await driver.catch_up(recovery)
        same = log.rejoin(history, lines)
        if (error := self.kernel.error) and not same and history.run.status != "failed":
            raise refusal(f"The new code fails where the old did not: {describe_error(error)}.") from error
        self.inbox.take_answers(self.answers, recovery.attempts, reachable=not same)
        log.start(lines)

    async def _stored_result(self, driver: LiveDriver, history: History, recovery: Recovery) -> Run[Any]:
        """The code is run, with no effect, only if the result's classes cannot be had otherwise."""
        kernel, transcript = self.kernel, history.revisions[-1]
        end = transcript.events[-1]
        self.inbox.take_answers(self.answers, recovery.attempts, reachable=False)
        if self.record is not None:
            transcript.write(self.record)
        if history.run.status == "cancelled":
            reason = next((event.data["reason"] for event in transcript.filter("cancel")), "")
            return Run("cancelled", None, Cancelled(reason), end.time, transcript)
        stored = end.encoded["result"]
        if not (found := _read_back(stored, _returns(self.main))):
            await driver.catch_up(recovery)
            if kernel.ended and kernel.error is None and encode(snapshot_or_opaque(kernel.result)) == stored:
                found = [kernel.result]
            else:
                found = _read_back(stored, GenericAlias(tuple, tuple(_classes_in(snapshot_or_opaque(kernel.result)))))
        if not found:
            raise ResumeError(
                f"The run {kernel.name!r} is done, but today's code cannot rebuild its result. Annotate what "
                f"{name_of(self.main)} returns, or read the last event of Journal(...).transcript({kernel.name!r})."
            ) from kernel.error
        return Run("done", found[0], None, end.time, transcript)

    def _again(self) -> str:
        if self.journal is None and self.record is None:
            return "To run it again offline, pass check=False and give its transcript to replay()."
        source = f"{self.journal!r}.transcript({self.kernel.name!r})"
        source = source if self.record is None else repr(os.fspath(self.record))
        return f"{advice.AGAIN} offline with replay({source}, {name_of(self.main)}{', ...' * bool(self.args)})."


def _returns(main: Callable[..., Any]) -> Any:
    try:
        function = main if inspect.isroutine(main) else type(main).__call__
        return type_hints(function, only="return").get("return", Any)
    except TypeError:
        return Any


def _read_back(stored: Any, annotation: Any) -> list[Any]:
    """The result, or nothing if it cannot be read back exactly."""
    try:
        result = decode(stored, annotation)
        return [result] if encode(result) == stored else []
    except (RecordingError, Unrecordable):
        return []


def _classes_in(value: Any) -> dict[type, None]:
    classes, parts = dict[type, None](), [value]
    for part in parts:
        classes[type(part)] = None
        if shape := shape_of(type(part)):
            parts += shape.split(part)
        elif isinstance(part, (list, tuple, set, frozenset, dict)):
            parts += part.items() if isinstance(part, dict) else part
    return classes
