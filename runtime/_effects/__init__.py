"""Effects: the one way by which anything that is not deterministic reaches a run."""

from ._body import BodyRunner, effect_gate
from ._boundary import (
    INPUT_KINDS,
    Boundary,
    Cancellation,
    Driver,
    EffectRequest,
    Input,
    Key,
    encode_exception,
    encode_result,
    result_lost,
)
from ._question import Asking, Question, Receiving, open_questions
from ._secret import scrub

__all__ = [
    "Asking", "BodyRunner", "Boundary", "Cancellation", "Driver", "EffectRequest", "INPUT_KINDS", "Input", "Key",
    "Question", "Receiving", "effect_gate", "encode_exception", "encode_result", "open_questions", "result_lost",
    "scrub",
]  # fmt: skip
