"""Real models as policies, and tools from servers."""

from ._faults import ModelError
from ._model import Model
from ._price import Price

__all__ = ["Model", "ModelError", "Price"]

model_policy = Model
