"""The deterministic kernel, its recording, and the ways to run it. It knows no actor."""

from typing import TYPE_CHECKING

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
from ._inside import logger, now, record, rng
from ._lazy import on_first_use
from ._offline._replay import replay
from ._offline._simulate import simulate
from ._offline._stand_ins import StandIn
from ._outside._body import current_effect
from ._outside._effects import Effect, effect
from ._outside._question import Question, question, receive, wall_time
from ._outside._secret import Secret
from ._recording._difference import Difference
from ._recording._events import Event
from ._recording._transcript import Transcript, Turn
from ._run import Run
from ._values._decode import decode
from ._values._encode import encode

if TYPE_CHECKING:
    from ._explore import Failure, Nondeterminism, Report, explore, invariant, run_twice
    from ._journal import Journal, StoredRun
    from ._online._live import live, live_sync
    from ._online._remote import Remote
else:
    __getattr__, __dir__ = on_first_use(__name__, "._journal", "._online._remote", "._online._live", "._explore")

__all__ = [
    "AnswerError", "CallboardError", "Deadlock", "Difference", "Effect", "EffectError", "Event", "Failure", "Journal",
    "MissingStandIn", "Nondeterminism", "Question", "RecordingError", "Remote", "ReplayError", "Report", "ResumeError",
    "Run", "RunInUse", "Secret", "StandIn", "StepLimit", "StoredRun", "Transcript", "Turn", "Unrecordable",
    "current_effect", "decode", "effect", "encode", "explore", "invariant", "live", "live_sync", "logger", "now",
    "question", "receive", "record", "replay", "rng", "run_twice", "simulate", "wall_time",
]  # fmt: skip
