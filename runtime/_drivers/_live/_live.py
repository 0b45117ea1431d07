"""`live`: starts a run for real, or resumes it from a journal."""

import asyncio
import inspect
import os
import warnings
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from types import GenericAlias
from typing import Any, TypedDict, TypeVar, Unpack, overload

from attrs import evolve, frozen

from ..._effects._body import Outside, in_thread
from ..._errors import CallboardError, Cancelled, RecordingError, ResumeError, Unrecordable, describe_error
from ..._journal import FINAL, Claim, History, Journal, checked_id
from ..._kernel._kernel import MAX_STEPS, Kernel
from ..._kernel._loop import Loop
from ..._transcript._events import Event
from ..._transcript._recorder import Recorder
from ..._values._decode import decode
from ..._values._encode import encode
from ..._values._hints import type_hints
from ..._values._shapes import shape_of
from ..._values._snapshot import snapshot_or_opaque
from .._replay import argument_changes
from .._run import Run, conclude, name_of
from ._driver import LiveWorld
from ._inbox import Desk, OnQuestion
from ._log import Keeper
from ._pace import pace_of
from ._remote import Remote
from ._resume import Past, refusal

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
    if remote is not None:
        if not isinstance(remote, Remote):
            raise TypeError(f"remote takes a Remote(), not {remote!r}.")
        remote._attach()
    try:
        if type(loop := asyncio.get_running_loop()) is Loop:
            raise CallboardError("live() cannot start inside a run. Await the function or team itself.")
        await pace_of(loop).turn()
        path = None if journal is None else (journal if isinstance(journal, Journal) else Journal(journal)).path
        _check_options(path, run_id, answers, on_event, record)
        name = os.urandom(12).hex() if run_id is None else checked_id(run_id)
        followers = [it for it in (on_event, remote._publish if remote else None) if it is not None]
        desk = Desk(remote, on_question, journaled=path is not None)
        call = _Call(main, args, name, path, answers or {}, deps, desk, followers, record, seed, check, max_steps)
        return evolve(await call.run(), id=name)
    finally:
        if remote is not None:
            remote._close()
            remote._publish(None)


@overload
def live_sync(main: Callable[..., Awaitable[T]], /, *args: Any, **options: Unpack[LiveOptions]) -> Run[T]: ...
@overload
def live_sync(main: Callable[..., T], /, *args: Any, **options: Unpack[LiveOptions]) -> Run[T]: ...
def live_sync(main: Callable[..., Any], /, *args: Any, **options: Unpack[LiveOptions]) -> Run[Any]:
    """`live` for scripts: it blocks, in an event loop of its own. Ctrl-C leaves the run ready to resume."""
    if asyncio._get_running_loop() is not None:
        raise CallboardError("live_sync() would block the event loop that is running here. Use `await live(...)`.")
    return asyncio.run(live(main, *args, **options))


def _check_options(journal: str | None, run_id: str | None, answers: Any, on_event: Any, record: Path | None) -> None:
    if answers is not None and not isinstance(answers, Mapping):
        raise TypeError("answers maps each question's id to its answer, as in {run.questions[0].id: True}.")
    if answers and (journal is None or run_id is None):
        raise ValueError("answers are for a waiting run. Give the journal and the run_id with which it was started.")
    if inspect.iscoroutinefunction(on_event):
        raise TypeError("on_event takes a plain function. To await between events, use Remote.events().")
    if record is not None and os.path.realpath(record) == journal:
        raise ValueError("record and journal name the same file. Give the transcript a file of its own.")


@frozen
class _Call:
    main: Callable[..., Any]
    args: tuple[Any, ...]
    run_id: str
    journal: str | None
    answers: Mapping[str, Any]
    deps: Any
    desk: Desk
    followers: list[Callable[[Event], object]]
    record: Path | None
    seed: int | None
    check: bool
    max_steps: int | None

    async def run(self) -> Run[Any]:
        seed = 0 if self.seed is None else self.seed
        kernel = Kernel(Recorder(seed, self.args), seed, self.max_steps, self.run_id)
        world = LiveWorld(kernel, Outside(self.run_id, self.deps), self.desk, can_wait=self.journal is not None)
        kernel.start(self.main, self.args)
        claim = None if self.journal is None else Claim(self.journal, self.run_id, name_of(self.main), world.stop)
        world.keeper = Keeper(kernel.recorder, claim, self.record, self.followers, world.stop)
        try:
            outcome = await self._drive(world, await claim.take() if claim else None)
        finally:
            kernel.abandon()
            await _to_the_end(self._close(world, claim))
        if world.problem is not None:
            raise world.problem
        if isinstance(outcome, Run):
            return outcome
        if leftovers := self.desk.leftovers():
            warnings.warn(leftovers, stacklevel=3)
        if outcome == "waiting":
            transcript = kernel.recorder.finish()
            return Run("waiting", None, None, kernel.clock.now / 1e9, transcript, world.questions)
        return conclude(kernel, self.check, self._again() if kernel.error else "")

    async def _drive(self, world: LiveWorld, history: History | None) -> Run[Any] | str:
        if history is None:
            self.desk.take_answers(self.answers, {}, reachable=False)
        else:
            await pace_of(asyncio.get_running_loop()).turn()
            self._check_same_call(history, world.kernel)
            past = await in_thread(lambda: _past(history)) if len(history.walls) > _LONG else _past(history)
            if history.run.status in FINAL:
                return await self._finished(world, history, past)
            self.desk.remember(history.run.questions)
            same = world.keeper.rejoin(history, await world.catch_up(past))
            if (error := world.kernel.error) and not same and history.run.status != "failed":
                raise refusal(f"The new code fails where the old did not: {describe_error(error)}.") from error
            self.desk.take_answers(self.answers, past.attempts, reachable=not same)
        world.keeper.start()
        return await world.drive()

    def _check_same_call(self, history: History, kernel: Kernel) -> None:
        stored = history.run
        changed = argument_changes(list(stored.args), self.args)
        if self.seed not in (None, stored.seed):
            changed = f"seed: {stored.seed} != {self.seed}"
        if changed:
            raise ResumeError(
                f"The run {self.run_id!r} was started with other arguments (recorded != new): {changed}. "
                "Give the same ones to resume it, or another run_id to start a new run."
            )
        kernel.seed = kernel.recorder._header["seed"] = stored.seed

    async def _finished(self, world: LiveWorld, history: History, past: Past) -> Run[Any]:
        """The stored result. The code is run, with no effect, only if its classes cannot be had otherwise."""
        transcript = history.revisions[-1]
        end = transcript.events[-1]
        self.desk.take_answers(self.answers, past.attempts, reachable=False)
        if self.record is not None:
            transcript.write(self.record)
        if history.run.status == "cancelled":
            return Run("cancelled", None, Cancelled(end.data["error"].partition(": ")[2]), end.time, transcript)
        stored, kernel = end.encoded["result"], world.kernel
        if not (found := _read_back(stored, _returns(self.main))):
            await world.catch_up(past)
            if kernel.ended and kernel.error is None and encode(snapshot_or_opaque(kernel.result)) == stored:
                found = [kernel.result]
            else:
                found = _read_back(stored, GenericAlias(tuple, tuple(_classes_in(snapshot_or_opaque(kernel.result)))))
        if not found:
            raise ResumeError(
                f"The run {self.run_id!r} is done, but today's code cannot rebuild its result. Annotate what "
                f"{name_of(self.main)} returns, or read the last event of Journal(...).transcript({self.run_id!r})."
            ) from kernel.error
        return Run("done", found[0], None, end.time, transcript)

    async def _close(self, world: LiveWorld, claim: Claim | None) -> None:
        try:
            await world.close()
        finally:
            try:
                if claim is not None:
                    await claim.release()
            finally:
                world.keeper.close()

    def _again(self) -> str:
        if self.journal is None and self.record is None:
            return "To run it again offline, pass check=False and give its transcript to replay()."
        source = f"Journal({self.journal!r}).transcript({self.run_id!r})"
        source = source if self.record is None else repr(os.fspath(self.record))
        return f"Run it again offline with replay({source}, {name_of(self.main)}{', ...' * bool(self.args)})."


def _past(history: History) -> Past:
    return Past([transcript.events for transcript in history.revisions], history.results)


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


async def _to_the_end(work: Coroutine[Any, Any, None]) -> None:
    """Finishes the work though the caller is cancelled, or a run would keep its owner and its tasks."""
    task, cancelled = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled is not None:
        raise cancelled
    task.result()
