"""Real models as policies, tools from servers, agents from elsewhere, and traces of them all."""

from ._external import External
from ._faults import ModelError
from ._mcp import MCPTools
from ._model import Model
from ._price import Price
from ._tracing import tracing

__all__ = ["External", "MCPTools", "Model", "ModelError", "Price", "tracing"]
