"""Effects: the one way by which anything that is not deterministic reaches a run."""

from ._body import BodyRunner, effect_gate
from ._boundary import INPUT_KINDS, Boundary, Cancellation, Driver, EffectRequest, Input, Key
from ._effects import Asking, Question, Receiving, checked_accept, open_questions, wall_time
from ._secret import scrub
from ._service import Sleeping

__all__ = [
    "Asking", "BodyRunner", "Boundary", "Cancellation", "Driver", "EffectRequest", "INPUT_KINDS", "Input", "Key",
    "Question", "Receiving", "Sleeping", "checked_accept", "effect_gate", "open_questions", "scrub", "wall_time",
]  # fmt: skip
