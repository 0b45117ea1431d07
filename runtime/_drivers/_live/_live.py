"""`live`: starts a run for real, or resumes it from a journal."""

import asyncio
import inspect
import os
import warnings
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from types import GenericAlias
from typing import Any, TypedDict, TypeVar, TypeVarTuple, Unpack, overload

from attrs import Factory, define, evolve, field

from ... import _advice as advice
from ..._effects import BodyRunner, checked_accept
from ..._errors import CallboardError, Cancelled, RecordingError, ResumeError, Unrecordable
from ..._journal import FINAL, Claim, History, Journal, checked_id, result_of, store_of
from ..._kernel import MAX_STEPS, Kernel, running_kernel, running_loop
from ..._stored import NOTE
from ..._threads import call_from_thread, in_thread, to_the_end
from ..._transcript import Event, Transcript, printable
from ..._values import decode, encode, recorded_result, shape_of
from .._run import Run, conclude, live_host
from ._deploy import Deploy
from ._driver import Guide, LiveDriver
from ._forking import Forking
from ._inbox import Inbox, OnQuestion, Remote, inbox_of
from ._log import EventLog
from ._main_call import MainCall
from ._past import past_of
from ._refusals import Refusal, nothing_to_retry, refuse_failure
from ._rehearsal import Script
from ._stray_io import watch_for_stray_io
from ._turns import take_turn

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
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
    accept: Iterable[str]
    retry: bool


@overload
async def live(main: Callable[[*Ts], Awaitable[T]], /, *args: *Ts, **options: Unpack[LiveOptions]) -> Run[T]: ...
@overload
async def live(main: Callable[[*Ts], T], /, *args: *Ts, **options: Unpack[LiveOptions]) -> Run[T]: ...
async def live(
    main: Callable[[*Ts], Any],
    /,
    *args: *Ts,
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
    accept: Iterable[str] = (),
    retry: bool = False,
) -> Run[Any]:
    """Runs `main(*args)` for real, in the caller's event loop, and records what comes in.

    The run's `status` is "done", "waiting", "cancelled", or with `check=False`, "failed". The loop may be uvloop.

    - `journal` is a path, a PostgreSQL URL or a `Journal`, and is created if need be. The same call with the same
      `run_id` then resumes the run. One that waits only for people, mail or the wall returns as "waiting"; timeouts and
      repeating timers do not keep it in the process. A run that has ended is returned as it ended.
    - `run_id` names the run in the journal and in idempotency keys. By default it is random, and `run.id` has it.
    - `answers` maps the ids of a waiting run's questions to their answers. Plain JSON data is made into the class.
    - `on_question` is a function, plain or async, from a `Question` to its answer. The run then stays in the process.
    - `on_event` is called with each event once it is durable, and never with one that an earlier process had.
    - `remote` is a `Remote`, with which to follow, send, answer and cancel.
    - `record` is a file to which the transcript is written as it grows.
    - `deps` is given to effects' bodies. `seed`, `check` and `max_steps` are as for `simulate`.
    - `accept` overrules a `ResumeError`, for the recorded effects that it names.
    - `retry` makes again the model calls whose error or timeout stopped the run, and goes on from there.

    A retry covers calls of a `Model`, an `External` or a `model_call=True` effect, also those of several members side
    by side. Each gets a new id and key, and all its retries and fallbacks. It does not cover a failed act, an
    unrepeatable call, an empty or unreadable reply, or an earlier failure that the run got past. An act that was in
    flight is treated as after a crash. The old transcript stays in the journal as a revision. A crash during a retry
    leaves a run that resumes like any other, and a retry that fails can be retried again.

    Code outside effects gets a `RuntimeWarning` if it writes a file, opens a socket or starts a process. Imports,
    logging, reading, and a connection that was open already raise none.
    """
    inbox = inbox_of(remote)
    try:
        if running_kernel() is not None:
            raise CallboardError("live() cannot start inside a run. Await the function or team itself.")
        is_bare = not (journal or run_id or answers or remote or on_event or on_question or record or accept or retry)
        if is_bare and (host := live_host.get()):
            return await host(main, args, deps=deps, seed=seed, check=check)
        await take_turn()
        journal = journal if journal is None or isinstance(journal, Journal) else Journal(journal)
        _check_options(journal, run_id, answers, on_event, record)
        _check_retry(retry, journal, run_id)
        name = os.urandom(12).hex() if run_id is None else checked_id(run_id)
        program = MainCall(main, args, name, seed, max_steps)
        if journal is not None and run_id is not None and any(map(_looks_encoded, args)):
            program = await in_thread(partial(_with_stored_arguments, program, journal))
        call = LiveCall(program, journal, record, answers or {}, checked_accept(accept), inbox, deps, on_event)
        return evolve(await call.claim_and_run(on_question, check, retry), id=name)
    finally:
        inbox.close()
        inbox.publish(None)


@overload
def live_sync(main: Callable[[*Ts], Awaitable[T]], /, *args: *Ts, **options: Unpack[LiveOptions]) -> Run[T]: ...
@overload
def live_sync(main: Callable[[*Ts], T], /, *args: *Ts, **options: Unpack[LiveOptions]) -> Run[T]: ...
def live_sync(main: Callable[[*Ts], Any], /, *args: *Ts, **options: Unpack[LiveOptions]) -> Run[Any]:
    """`live` for scripts: it blocks, in an event loop of its own. Ctrl-C leaves the run ready to resume."""
    if running_loop() is not None:
        raise CallboardError("live_sync() would block the event loop that is running here. Use `await live(...)`.")
    return asyncio.run(live(main, *args, **options))


def _looks_encoded(data: Any) -> bool:
    if type(data) is dict:
        return any(str(key).startswith("$") or _looks_encoded(it) for key, it in data.items())
    return type(data) is list and any(map(_looks_encoded, data))


def _with_stored_arguments(program: MainCall, journal: Journal) -> MainCall:
    """So that a run can be resumed with its `StoredRun.args`, which are encoded."""
    try:
        run = journal.run(program.run_id)
    except RecordingError:  # it is new; anything worse is reported when it is claimed
        return program
    try:
        return evolve(program, args=program.arguments_of(run)) if program.args == run.args else program
    except RecordingError as error:
        raise ResumeError(f"{program.name} cannot be given the stored arguments of {run.id!r}. {error}") from None


def _check_options(
    journal: Journal | None, run_id: str | None, answers: Any, on_event: Any, record: Path | None
) -> None:
    if answers is not None and not isinstance(answers, Mapping):
        raise TypeError("answers maps each question's id to its answer, as in {run.questions[0].id: True}.")
    if answers and (journal is None or run_id is None):
        raise ValueError("answers are for a waiting run. Give the journal and the run_id with which it was started.")
    check_follower(on_event)
    if record is not None and journal is not None and os.path.realpath(record) == journal.path:
        raise ValueError("record and journal name the same file. Give the transcript a file of its own.")


def check_follower(on_event: Any) -> None:
    if inspect.iscoroutinefunction(on_event):
        raise TypeError("on_event takes a plain function. To await between events, use Remote.events().")


def _check_retry(retry: object, journal: Journal | None, run_id: str | None) -> None:
    if not isinstance(retry, bool):
        raise TypeError(f"retry is True or False, not {retry!r}. For a number of attempts, use Model(retries=).")
    if retry and (journal is None or run_id is None):
        raise ValueError("retry is for a run that has stopped. Give the journal and the run_id that it was given.")


@define(eq=False)
class LiveCall:
    """One owner's turn with a run. Once it is made, it must be run."""

    program: MainCall
    journal: Journal | None
    record: Path | None
    answers: Mapping[str, Any]
    accepted: frozenset[str]
    inbox: Inbox
    deps: Any
    on_event: Callable[[Event], object] | None
    forking: Forking | None = None
    # Code that has to be rehearsed starts again, with another kernel, log and driver.
    kernel: Kernel = field(init=False, default=Factory(lambda self: self.program.start(), takes_self=True))
    claim: Claim | None = field(init=False)
    bodies: BodyRunner = field(init=False)
    log: EventLog = field(init=False)
    driver: LiveDriver = field(init=False)

    async def claim_and_run(self, on_question: OnQuestion | None, check: bool, retry: bool) -> Run[Any]:
        try:
            claim = await store_of(self.journal).claim(self.program.run_id, self.program.name) if self.journal else None
        except BaseException:
            self.kernel.abandon()
            raise
        try:
            run = await self.run(claim, on_question, check, retry, needs_result=True)
        finally:
            if claim is not None:
                await to_the_end(claim.release())
        assert run is not None
        return run

    async def run(
        self, claim: Claim | None, on_question: OnQuestion | None, check: bool, retry: bool, needs_result: bool
    ) -> Run[Any] | None:
        """Gives None for a run that had ended, unless it `needs_result`."""
        program, inbox = self.program, self.inbox
        guide: Guide | None = self.forking
        self.claim, self.bodies = claim, BodyRunner(program.run_id, self.deps, claim)
        self._attach()
        loop = asyncio.get_running_loop()
        inbox.open(lambda: call_from_thread(loop, self.driver.wake), on_question, claim, may_wait=bool(claim or guide))
        if claim is not None:
            claim.watch(self._on_mail, lambda loss: self.driver.stop(loss))
        try:
            history = self.claim and await self.claim.load()
            if history and not (history.has_begun or retry):
                self._begin_queued(history)
            elif history:
                guide = deploy = await self._deploy(history)
                rewound = retry and await self._rewind(history, deploy)
                if history.run.status in FINAL and not rewound:
                    return await self._stored_result(history, deploy) if needs_result else None
                await self._resume(history, deploy, rewound)
            elif retry:  # under a misspelt id, every act would be done again
                raise ResumeError(f"{self.journal!r} has no run {program.run_id!r} to retry. List its runs for the id.")
            elif self.forking is not None:
                self.forking.join(self.kernel)
                await self.driver.catch_up(self.forking)
            else:
                inbox.take_answers(self.answers, lambda _: None, coming=False)
            self.log.start()
            status = await self.driver.drive()
        except Refusal as refusal:
            assert guide is not None
            raise guide.error(refusal) from refusal.__cause__
        finally:
            self.kernel.abandon()
            await to_the_end(self.driver.close())
        if self.driver.problem is not None:
            raise self.driver.problem
        if leftovers := inbox.leftovers():
            warnings.warn(leftovers, stacklevel=4)
        kernel = self.kernel
        if status == "waiting":
            return Run("waiting", None, None, kernel.now / 1e9, kernel.recorder.finish(), inbox.questions())
        return conclude(kernel, check, self._again() if kernel.error else "")

    def _attach(self) -> None:
        watch_for_stray_io(self.kernel, self.forking.allowed if self.forking else None)
        followers = [it for it in (self.on_event, self.inbox.publish if self.inbox.attended else None) if it]
        self.log = EventLog(self.kernel.recorder, self.claim, self.record, followers)
        survived = self.claim.survived if self.claim else lambda: None
        self.driver = LiveDriver(self.kernel, self.bodies, self.inbox, self.log, survived)

    def hand_back(self) -> None:
        """Makes `run` raise `HandedBack`, once the effects in flight have their results stored."""
        self.inbox.hands_back = True
        self.driver.wake()

    def _on_mail(self) -> None:
        self.inbox.post.has_news = True
        self.driver.wake()

    def _begin_queued(self, history: History) -> None:
        self.kernel.reseed(self.program.resuming(history.run).seed or 0)
        self.log.rejoin(history, rewound=False)
        self.inbox.take_answers(self.answers, lambda _: None, coming=False)

    async def _deploy(self, history: History) -> Deploy:
        await take_turn()
        assert self.claim is not None
        if self.inbox.post.has_news:
            await self.inbox.post.fetch()
        answers = {**self.inbox.post.answers(), **self.answers}
        script = Script(self.program.resuming(history.run).start_again, self.accepted, answers)
        self.kernel.reseed(history.run.seed)
        past = await in_thread(partial(past_of, history)) if len(history.walls) > _LONG else past_of(history)
        return Deploy(script, past, self.bodies, partial(self.claim.store_result, NOTE))

    async def _rewind(self, history: History, deploy: Deploy) -> bool:
        assert self.claim is not None
        run = history.run
        if run.status != "cancelled" and await deploy.rewind(run):
            self.claim.reopen()
            return True
        if run.status in (*FINAL, "failed") or (run.status == "waiting" and not self.answers):
            warnings.warn(nothing_to_retry(run), stacklevel=5)
        return False

    async def _resume(self, history: History, deploy: Deploy, rewound: bool) -> None:
        self.inbox.remember(history.run.questions, history.waits)
        if unknown := sorted(self.accepted - deploy.recovery.past.calls.keys()):
            warnings.warn(f"accept names {unknown}, which this run has not recorded. Give error.ids.", stacklevel=5)
        await self.driver.catch_up(deploy)
        if deploy.recovery.owes():
            refuse_failure(self.kernel, history, same=False)
            self.kernel.abandon()
            self.kernel = await deploy.rehearse()
            self._attach()
            await self.driver.catch_up(deploy)
        refuse_failure(self.kernel, history, same := self.log.rejoin(history, rewound))
        self.inbox.take_answers(self.answers, deploy.recovery.past.attempt, coming=not same or deploy.recovery.owes())
        await deploy.note_debts()

    async def _stored_result(self, history: History, deploy: Deploy) -> Run[Any]:
        """The code is run, with no effect, only if the result cannot be had otherwise."""
        kernel, transcript, name = self.kernel, history.revisions[-1], self.program.name
        end = transcript.events[-1]
        self.inbox.take_answers(self.answers, deploy.recovery.past.attempt, coming=False)
        if history.run.main != printable(name) and "<lambda>" not in (name, history.run.main):
            warnings.warn(
                f"The run {kernel.name!r} has ended, and was of {history.run.main}. So {name} was not run, and this is "
                f"what {history.run.main} gave. For new work, give another run_id.",
                stacklevel=5,
            )
        if self.record is not None:
            transcript.write(self.record)
        if history.run.status == "cancelled":
            reason = next((event.data["reason"] for event in transcript.filter("cancel")), "")
            return Run("cancelled", None, Cancelled(reason), end.time, transcript)
        stored = result_of(history)
        found = _read_back(stored, self.program.hint("return"))
        if not found or (history.result is None and _may_differ(stored, transcript)):
            with suppress(Refusal) if found else nullcontext():
                await self.driver.catch_up(deploy)
            if (
                kernel.ended
                and kernel.error is None
                and encode(recorded_result(kernel.result)) == end.encoded["result"]
            ):
                found = [kernel.result]
            elif not found:
                found = _read_back(stored, GenericAlias(tuple, tuple(_classes_in(recorded_result(kernel.result)))))
        if not found:
            raise ResumeError(
                f"The run {kernel.name!r} is done, but today's code cannot rebuild its result. Annotate what "
                f"{name} returns, or read the last event of Journal(...).transcript({kernel.name!r})."
            ) from kernel.error
        return Run("done", found[0], None, end.time, transcript)

    def _again(self) -> str:
        if self.journal is None and self.record is None:
            return "To run it again offline, pass check=False and give its transcript to replay()."
        source = f"{self.journal!r}.transcript({self.kernel.name!r})"
        source = source if self.record is None else repr(os.fspath(self.record))
        return f"{advice.AGAIN} offline with replay({source}, {self.program.name}{', ...' * bool(self.program.args)})."


def _may_differ(stored: Any, transcript: Transcript) -> bool:
    """After a member's early stop, the last event has another conversation than the run's caller was given."""
    return "'$': 'Conversation'" in repr(stored) and any(
        it.data["stop"] != "done" for it in transcript.filter("finish")
    )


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
