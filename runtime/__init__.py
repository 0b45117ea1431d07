"""The deterministic kernel, its recording, and the ways to run it. It knows no actor."""

from typing import TYPE_CHECKING

from ._drivers._replay import replay
from ._drivers._run import Run
from ._drivers._simulate import simulate
from ._drivers._stand_ins import StandIn
from ._effects._body import current_effect
from ._effects._effects import Effect, Question, effect, question, receive, wall_time
from ._effects._secret import Secret
from ._effects._service import previous_result, wall_sleep
from ._errors import (
    AnswerError,
    CallboardError,
    Deadlock,
    EffectError,
    MissingStandIn,
    RecordingError,
    ReplayError,
    ResumeError,
    RunInUse,
    StepLimit,
    Unrecordable,
)
from ._kernel._inside import invariant, logger, now, record, rng
from ._lazy import on_first_use
from ._transcript._events import Difference, Event
from ._transcript._transcript import Transcript, Turn
from ._values._codec import encode
from ._values._reader import decode

if TYPE_CHECKING:
    from ._drivers._explore import Failure, Nondeterminism, Report, explore, run_twice
    from ._drivers._live import Remote, ResumeCheck, fork, live, live_sync, rehearse, serve
    from ._journal import Journal, RunHandle, StoredRun
else:
    __getattr__, __dir__ = on_first_use(__name__, "._journal", "._drivers._live", "._drivers._explore")

__all__ = [
    "AnswerError", "CallboardError", "Deadlock", "Difference", "Effect", "EffectError", "Event", "Failure", "Journal",
    "MissingStandIn", "Nondeterminism", "Question", "RecordingError", "Remote", "ReplayError", "Report", "ResumeCheck",
    "ResumeError", "Run", "RunHandle", "RunInUse", "Secret", "StandIn", "StepLimit", "StoredRun", "Transcript", "Turn",
    "Unrecordable", "current_effect", "decode", "effect", "encode", "explore", "fork", "invariant", "live",
    "live_sync", "logger", "now", "previous_result", "question", "receive", "record", "rehearse", "replay", "rng",
    "run_twice", "serve", "simulate", "wall_sleep", "wall_time",
]  # fmt: skip
