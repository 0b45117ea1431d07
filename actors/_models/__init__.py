"""Real models as policies, agents from elsewhere, and traces of them all."""

from ._errors import ModelError
from ._external import External
from ._model import Model
from ._price import Price
from ._tracing import tracing

__all__ = ["External", "Model", "ModelError", "Price", "tracing"]
