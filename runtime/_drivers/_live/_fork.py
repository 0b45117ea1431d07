"""`fork`: goes on from a point of a recording, under today's code."""

import os
import warnings
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Required, TypedDict, TypeVar, TypeVarTuple, Unpack, overload

from attrs import evolve

from ..._errors import CallboardError, MissingStandIn
from ..._kernel import MAX_STEPS, running_kernel
from ..._transcript import Event, Transcript, printable
from .._points import Point, locate, turn_names
from .._recorded import Recording, Reuse, as_transcript, recordings
from .._run import Run
from .._stand_ins import Simulator, StandIns, allowed_names
from ._forking import Forking
from ._inbox import OnQuestion, Remote, inbox_of
from ._live import LiveCall, Path, check_follower
from ._main_call import MainCall
from ._turns import take_turn

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class ForkOptions(TypedDict, total=False):
    at: Required[int | str]
    answer: Any
    allow: Iterable[Any]
    stand_ins: StandIns | None
    reuse: Reuse | None
    deps: Any
    remote: Remote | None
    on_event: Callable[[Event], object] | None
    on_question: OnQuestion | None
    record: Path | None
    check: bool
    max_steps: int | None


@overload
async def fork(
    recording: Recording, main: Callable[[*Ts], Awaitable[T]], /, *args: *Ts, **options: Unpack[ForkOptions]
) -> Run[T]: ...
@overload
async def fork(
    recording: Recording, main: Callable[[*Ts], T], /, *args: *Ts, **options: Unpack[ForkOptions]
) -> Run[T]: ...
async def fork(
    recording: Recording,
    main: Callable[[*Ts], Any],
    /,
    *args: *Ts,
    at: int | str,
    answer: Any = ...,
    allow: Iterable[Any] = (),
    stand_ins: StandIns | None = None,
    reuse: Reuse | None = None,
    deps: Any = None,
    remote: Remote | None = None,
    on_event: Callable[[Event], object] | None = None,
    on_question: OnQuestion | None = None,
    record: Path | None = None,
    check: bool = True,
    max_steps: int | None = MAX_STEPS,
) -> Run[Any]:
    """Runs `main(*args)` as it was recorded up to `at`, and from there with real models.

    `at` is an event's `seq`, or a turn to take again, as in "clerk:2". `answer` is put in by hand for that turn,
    effect or question. A later act is answered by `stand_ins`, by the recording or by those in `reuse`, and runs
    for real only if `allow` names it. The other options are those of `live`.
    """
    inbox = inbox_of(remote)
    try:
        if running_kernel() is not None:
            raise CallboardError("fork() cannot start inside a run. Call it where you would call live().")
        await take_turn()
        check_follower(on_event)
        _check_record(record, recording)
        recorded, allowed = as_transcript(recording), allowed_names(allow)
        point = locate(recorded.events, at, by_hand=answer is not ...)
        simulator, others = Simulator(stand_ins, deps=deps), [it.events for it in recordings(reuse) or ()]
        forking = Forking(recorded.events, point, () if answer is ... else (answer,), simulator, allowed, others)
        program = MainCall(main, args, os.urandom(12).hex(), recorded.header["seed"], max_steps)
        call = LiveCall(program, None, record, {}, frozenset(), inbox, deps, on_event, forking)
        run = evolve(await call.claim_and_run(on_question, check=False, retry=False), id=program.run_id)
    finally:
        inbox.close()
        inbox.publish(None)
    if type(run.error) is CallboardError and str(run.error) in forking.stopped_by:
        run = evolve(run, error=MissingStandIn(str(run.error)))
    if check and run.status == "failed" and run.error is not None:
        raise run.error
    simulator.warn_of_misspellings()
    if surprise := _surprise(recorded, run, point, forking):
        warnings.warn(printable(surprise), stacklevel=2)
    return run


def _check_record(record: Path | None, recording: Recording) -> None:
    paths = isinstance(recording, (str, os.PathLike)) and record is not None
    if paths and os.path.exists(record) and os.path.exists(recording) and os.path.samefile(record, recording):  # type: ignore[arg-type]
        raise ValueError("record names the recording that is forked. Give the fork a file of its own.")


def _surprise(recorded: Transcript, run: Run[Any], point: Point, forking: Forking) -> str:
    """Scripts and plain policies are code, and run again from the start. So they can change what came before."""
    if run.status in ("failed", "cancelled"):
        return ""
    before, replies = recorded.events[: max(0, point.seq - 1)], Counter(map(_reply, run.transcript.filter("turn")))
    for turn in (it for it in before if it.kind == "turn"):
        if not replies[_reply(turn)] and (name := turn_names(recorded.events).get(turn.seq)):
            return f"The fork differs from the recording before its point: the turn {name} is not as it was."
        replies[_reply(turn)] -= 1
    if left_out := [it for it in forking.unreached.values() if forking.past.acts(it)]:
        return f"The fork differs from the recording before its point: it did not come to {left_out[0]}."
    if forking.answer:
        return f"The answer by hand was not used: this code did not come to what was asked at event {point.seq}."
    return ""


def _reply(turn: Event) -> str:
    return repr((turn.data.get("agent"), turn.data.get("reply")))
