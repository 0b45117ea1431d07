"""The deterministic kernel, its recording, and the ways to run it. It knows no actor."""

from . import _explore
from ._body import current_effect
from ._decode import decode
from ._difference import Difference
from ._effects import Effect, effect
from ._encode import encode
from ._errors import (
    CallboardError,
    Deadlock,
    EffectError,
    MissingStandIn,
    RecordingError,
    ReplayError,
    StepLimit,
    Unrecordable,
)
from ._events import Event
from ._explore import *  # noqa: F403
from ._inside import logger, now, record, rng
from ._live import live
from ._question import question
from ._replay import replay
from ._run import Run
from ._secret import Secret
from ._simulate import simulate
from ._stand_ins import StandIn
from ._transcript import Transcript, Turn

__all__ = [
    "CallboardError",
    "Deadlock",
    "Difference",
    "Effect",
    "EffectError",
    "Event",
    "MissingStandIn",
    "RecordingError",
    "ReplayError",
    "Run",
    "Secret",
    "StandIn",
    "StepLimit",
    "Transcript",
    "Turn",
    "Unrecordable",
    "current_effect",
    "decode",
    "effect",
    "encode",
    "live",
    "logger",
    "now",
    "question",
    "record",
    "replay",
    "rng",
    "simulate",
]
__all__ += _explore.__all__
