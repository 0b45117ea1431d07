"""`fork`: goes on from a point of a recording, under today's code."""

import os
import warnings
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Required, TypedDict, TypeVar, TypeVarTuple, Unpack, overload

from attrs import evolve

from ..._errors import CallboardError, MissingStandIn, RecordingError
from ..._kernel import MAX_STEPS, running_kernel
from ..._stored import FORK, HOSTED_MODEL, MODEL_CALL
from ..._transcript import Event, Recorder, Transcript, lines_of, printable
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

_OWN_FILE = "Give it a file of its own."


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

    `recording` is a `Run`, a `Transcript` or a path. `at` is a turn to take again, as in "clerk:2", or as in
    "chat/agent:1" for agents of one name. What others began before that turn ended stands. Or `at` is an event's `seq`,
    which keeps every call that began before it, except one that was still under way and then failed. A "turn" event is
    recorded when its turn has ended, so a fork there keeps that turn.

    `answer` is put in by hand, and costs nothing:

    - At a turn or its model call, it is as a line of a script, and takes the place of a scripted agent's line.
    - At an effect, its result or the "tool" event after it, it is the effect's result or an exception. The effect does
      not run. It serves only a call with the recorded arguments.
    - At a question or an approval, it is the person's answer.

    Model calls are really made after the point, and so is one that is only added before it. They include an effect with
    `model_call=True`, and an `External` unless it has `repeatable=False`. No stand-in replaces an agent's `Model`.

    A later act is answered by `stand_ins`, or by any agent's equal call in the recording or in `reuse`. It runs for
    real only if `allow` names it, as in "refund", or "files.write" for an MCP server's tool. For one with
    `repeatable=False`, the recording comes first even if its call failed or has no result. A fork of a fork knows what
    was really done, and what was only pretended. `receive` gets the recorded messages.

    The clock jumps until the first real call, and then follows the wall. Recorded answers, stand-ins and `wall_sleep`
    take no wall time while nothing real is under way. The other options are those of `live`.
    """
    inbox = inbox_of(remote)
    try:
        if running_kernel() is not None:
            raise CallboardError("fork() cannot start inside a run. Call it where you would call live().")
        await take_turn()
        check_follower(on_event)
        recorded, allowed, others = as_transcript(recording), allowed_names(allow), recordings(reuse) or ()
        _check_record(record, [recorded, *others])
        point = locate(recorded.events, at, by_hand=answer is not ...)
        _check_stand_ins(simulator := Simulator(stand_ins, deps=deps), recorded)
        forking = Forking(recorded, point, () if answer is ... else (answer,), simulator, allowed, others)
        program = MainCall(main, args, os.urandom(12).hex(), recorded.header["seed"], max_steps)
        call = LiveCall(program, None, record, {}, frozenset(), inbox, deps, on_event, forking)
        run = evolve(await call.claim_and_run(on_question, check=False, retry=False), id=program.run_id)
    finally:
        inbox.close()
        inbox.publish(None)
    run = _concluded(run, call.kernel.recorder, recorded, forking)
    if record is not None:  # again, with its last header
        run.transcript.write(record)
    if check and run.status == "failed" and run.error is not None:
        raise run.error
    simulator.warn_of_misspellings()
    if surprise := _surprise(recorded, run, point, forking):
        warnings.warn(printable(surprise), stacklevel=2)
    return run


def _check_record(record: Path | None, recordings: Sequence[Transcript]) -> None:
    """It replaces an earlier fork, and no other file."""
    if record is None or not (os.path.isfile(record) and os.path.getsize(record)):
        return
    try:
        with warnings.catch_warnings(action="ignore"):  # it may be cut off
            is_needed = Transcript.read(record) in recordings
    except RecordingError:
        raise ValueError(f"record would overwrite {record}, which is no transcript. {_OWN_FILE}") from None
    if is_needed:
        raise ValueError(f"record would overwrite {record}, which is being forked. {_OWN_FILE}")


def _check_stand_ins(simulator: Simulator, recorded: Transcript) -> None:
    """One that is meant for an agent's model would be passed over, and the real one paid."""
    called = {str(it.encoded.get("name")) for it in recorded.filter(("effect", "tool"))}
    names = [str(it.encoded.get("agent")) for it in recorded.filter("turn")] + [HOSTED_MODEL]
    for name in names if MODEL_CALL in called else ():
        if name not in called and simulator.stand_in_for(name):
            raise ValueError(f"The stand-in {name!r} cannot answer for an agent's model. Give answer= for its turn.")


def _concluded(run: Run[Any], recorder: Recorder, recorded: Transcript, forking: Forking) -> Run[Any]:
    """A fork that came out the same is its original."""
    is_same = lines_of(run.transcript)[1:] == lines_of(recorded)[1:]
    recorder.lineage = recorded.header.get(FORK) if is_same else forking.lineage()
    is_stopped = type(run.error) is CallboardError and str(run.error) in forking.stopped_by
    error = MissingStandIn(str(run.error)) if is_stopped else run.error
    return evolve(run, transcript=recorder.finish(), error=error)


def _surprise(recorded: Transcript, run: Run[Any], point: Point, forking: Forking) -> str:
    """Scripts and plain policies are code, and run again from the start. So they can change what came before."""
    if run.status in ("failed", "cancelled"):
        return ""
    differs = "The fork differs from the recording before its point:"
    if left_out := [it for it in forking.missed() if forking.past.acts(it)]:
        return f"{differs} it did not come to {left_out[0]}."
    if event := _first_missing(recorded.events[: max(0, point.seq - 1)], run.transcript.events):
        if name := turn_names(recorded.events).get(event.seq):
            return f"{differs} the turn {name} is not as it was."
        return f"{differs} event {event.seq}, a {event.kind} of {event.actor}, is missing or out of its order."
    if forking.answer:
        return f"The answer by hand was not used: this code did not come to what was asked at event {point.seq}."
    return ""


def _first_missing(before: Sequence[Event], now: Sequence[Event]) -> Event | None:
    """Each actor must have had the same turns and mail, in the same order. It may have had more turns and replies."""
    coming = defaultdict[str, deque[tuple[str, str]]](deque)
    for event in now:
        coming[event.actor].append(_gist(event))
    for event in (it for it in before if it.kind in ("turn", "message", "reply")):
        own, gist = coming[event.actor], _gist(event)
        while own and own[0] != gist and not event.kind == own[0][0] == "message":
            own.popleft()
        if not own or own.popleft() != gist:
            return event
    return None


def _gist(event: Event) -> tuple[str, str]:
    return event.kind, repr(event.encoded.get("reply" if event.kind == "turn" else "sender"))
