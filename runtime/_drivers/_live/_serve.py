"""`serve`: a worker, which takes a journal's runs as they come due."""

import asyncio
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from attrs import evolve

from ..._errors import CallboardError, RecordingError, ResumeError, RunInUse, check_count, check_seconds, describe_error
from ..._journal import History, Intake, Journal, RunClaim, StoredRun, intake, is_unavailable, log, queue, store_of
from ..._kernel import MAX_STEPS, is_from_signal, running_kernel
from ..._transcript import printable
from ..._values import decode
from .._run import PerRun
from ._driver import HandedBack
from ._inbox import Inbox
from ._live import LiveCall, Path
from ._main_call import MainCall
from ._sigterm import ending_on_sigterm

Main = Callable[..., Any]
_PAUSE = 1.0  # seconds after the journal has failed, before it is tried again


async def serve(
    journal: Journal | Path,
    mains: Mapping[str, Main | PerRun],
    /,
    *,
    at_once: int = 100,
    lease: float = 10.0,
    grace: float = 20.0,
    deps: Any = None,
    max_steps: int | None = MAX_STEPS,
) -> None:
    """Takes the journal's new, woken and orphaned runs of these names, `at_once` at a time, until it is cancelled.

    That includes runs that `live` began, whose name is their function's. Runs that wait do not count towards `at_once`.
    `deps` and `max_steps` are as for `live`.

    When it is cancelled, it starts no more effects, gives those in flight `grace` seconds, and hands its runs back. A
    second cancellation ends it at once. If SIGTERM has no handler, that does the same, and then raises `SystemExit(0)`.

    Other workers take its runs if it is out of touch for `lease` seconds. A thread renews the lease, so a busy event
    loop does not lose it, but a C call that keeps the interpreter's lock does. If the database sees its connection
    close, it loses them after half a second. If the database was away for all workers, it keeps them, provided that it
    is back in touch within a second of the first. On PostgreSQL, `live` has a lease too, of 30 seconds.

    A run is set aside after eight workers in a row were lost before its effects in flight had finished. After three
    such losses only a few of these runs share a worker, and after five, only one. That tells a run that kills its
    workers from those beside it, but makes recovery slow when many runs have lost five.

    It logs to the standard logger "callboard": a run that failed, was lost or is set aside, and a database that is
    away.
    """
    if running_kernel() is not None:
        raise CallboardError("serve() cannot start inside a run.")
    _check_options(mains, at_once, lease, grace, max_steps)
    store, names = store_of(Journal(journal)), list(mains)
    with ending_on_sigterm():
        async with intake(store, names, at_once, lease) as runs:
            worker = _RunWorker(runs, Journal(journal), dict(mains), deps, max_steps)
            try:
                await worker.take_runs()
            finally:
                await worker.hand_back(grace)


def _check_options(mains: object, at_once: int, lease: float, grace: float, max_steps: int | None) -> None:
    if not (isinstance(mains, Mapping) and mains and all(callable(it) or type(it) is PerRun for it in mains.values())):
        raise TypeError("Give serve() a mapping from names to functions or teams, as in {'shop': shop}.")
    if odd := [name for name in mains if not (isinstance(name, str) and name and name.isprintable())]:
        raise ValueError(f"A served name is one line of text, such as 'shop', not {odd[0]!r}.")
    check_count("at_once", at_once)
    check_count("max_steps", 1 if max_steps is None else max_steps)
    check_seconds("grace", grace)
    check_seconds("lease", lease)
    if not 0.1 <= lease < math.inf:
        raise ValueError(f"lease must be 0.1 s or more, and have an end, not {lease!r}.")


class _RunWorker:
    def __init__(self, runs: Intake, journal: Journal, mains: dict[str, Any], deps: Any, steps: int | None) -> None:
        self._runs, self._journal, self._mains, self._deps, self._max_steps = runs, journal, mains, deps, steps
        self._tasks: set[asyncio.Task[None]] = set()
        self._calls: set[LiveCall] = set()
        self._stopping = False

    async def take_runs(self) -> None:
        problem = ""
        while True:
            try:
                claims, problem = await self._runs.next(), ""
            except RecordingError as error:
                if str(error) != problem:
                    log.warning("%s", problem := str(error))
                await asyncio.sleep(_PAUSE)
                continue
            for claim in claims:
                self._tasks.add(task := asyncio.create_task(self._own(claim)))
                task.add_done_callback(self._tasks.remove)

    async def hand_back(self, grace: float) -> None:
        self._stopping = True
        for call in self._calls:
            call.hand_back()
        try:
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=grace or 0.1)
        finally:
            for task in (tasks := list(self._tasks)):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _own(self, claim: RunClaim) -> None:
        reason = None
        try:
            reason = await self._run_or_set_aside(claim)
        except HandedBack:
            pass
        except RunInUse as loss:
            log.warning("%s", loss)
        except RecordingError as error:
            log.warning("The run %r is handed back. %s", claim.run_id, error)
            await asyncio.sleep(_PAUSE)
        finally:
            await self._runs.release(claim)
        if reason is not None:
            with suppress(RecordingError, RunInUse):  # it stays aside, and can be cancelled again
                await self._journal.handle(claim.run_id).cancel(reason)

    async def _run_or_set_aside(self, claim: RunClaim) -> str | None:
        """For a run that is set aside though it has been cancelled, gives the reason of that."""
        try:
            if (history := await claim.load()) is not None and not self._stopping:
                await self._run(claim, history)
        except (HandedBack, RunInUse, GeneratorExit, asyncio.CancelledError):
            raise
        except (ResumeError, RecordingError, SystemExit) as error:
            if claim.failure is not None or is_from_signal(error) or is_unavailable(error):
                raise
            exits = isinstance(error, SystemExit)  # it would do so again, and its effect would act again
            reason = printable(f"Its code called sys.exit({error})." if exits else str(error))
            ids = getattr(error, "ids", ())
            await claim.say(lambda fence: queue.set_aside(fence, reason, ids))
            log.warning("The run %r is set aside. %s", claim.run_id, reason)
            return next((decode(it.body) for it in (await claim.mail(0))[0] if it.kind == "cancel"), None)
        except BaseException as error:  # it stopped as in a crash
            if is_from_signal(error):
                raise
            log.warning("The run %r was interrupted by %s", claim.run_id, printable(describe_error(error)))
            await asyncio.sleep(0 if self._stopping else _PAUSE)
            await claim.say(queue.crashed)
        return None

    async def _run(self, claim: RunClaim, history: History) -> None:
        accepted, inbox = frozenset(claim.orders.get("accept", ())), Inbox(attended=False)
        call = LiveCall(self._program(history.run), self._journal, None, {}, accepted, inbox, self._deps, None)
        self._calls.add(call)
        try:
            run = await call.run(claim, None, check=False, retry=claim.orders.get("retry", False), needs_result=False)
        finally:
            self._calls.remove(call)
        if run is None:
            await claim.say(queue.left_as_it_was)
        elif run.status == "failed" and run.error is not None:
            log.warning("The run %r failed: %s", claim.run_id, printable(describe_error(run.error)))

    def _program(self, run: StoredRun) -> MainCall:
        main = self._mains[run.main]
        try:
            program = MainCall(main.choose(run) if type(main) is PerRun else main, (), run.id, None, self._max_steps)
        except Exception as error:
            raise ResumeError(str(error)) from None
        try:
            return evolve(program, args=program.arguments_of(run))
        except RecordingError as error:
            raise ResumeError(f"{run.main} cannot be given the run's arguments. {error}") from None
