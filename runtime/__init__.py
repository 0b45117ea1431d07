"""The deterministic kernel, its recording, and the ways to run it. It knows no actor."""

from . import _explore
from ._body import current_effect
from ._decode import decode
from ._difference import Difference
from ._effects import Effect, effect
from ._encode import encode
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
from ._events import Event
from ._explore import *  # noqa: F403
from ._inside import logger, now, record, rng
from ._journal import Journal, StoredRun
from ._live import live, live_sync
from ._question import Question, question, receive, wall_time
from ._remote import Remote
from ._replay import replay
from ._run import Run
from ._secret import Secret
from ._simulate import simulate
from ._stand_ins import StandIn
from ._transcript import Transcript, Turn

__all__ = [
    "AnswerError",
    "CallboardError",
    "Deadlock",
    "Difference",
    "Effect",
    "EffectError",
    "Event",
    "Journal",
    "MissingStandIn",
    "Question",
    "RecordingError",
    "Remote",
    "ReplayError",
    "ResumeError",
    "Run",
    "RunInUse",
    "Secret",
    "StandIn",
    "StepLimit",
    "StoredRun",
    "Transcript",
    "Turn",
    "Unrecordable",
    "current_effect",
    "decode",
    "effect",
    "encode",
    "live",
    "live_sync",
    "logger",
    "now",
    "question",
    "receive",
    "record",
    "replay",
    "rng",
    "simulate",
    "wall_time",
]
__all__ += _explore.__all__
