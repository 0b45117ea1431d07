"""Real models as policies, agents from elsewhere, and traces of them all.

- _turn.py runs in the kernel. It builds the `Prompt`, reserves money, retries and falls back, so all that is recorded.
- _endpoint.py is the effect. Its body picks the API, and adapts the request to the server.
- _api.py says what an API is asked and gives. _chat.py speaks Chat Completions, and _direct.py every other protocol,
  through Pydantic AI.
"""

from ._errors import ModelError
from ._external import External
from ._model import Model
from ._price import Price
from ._tracing import tracing

__all__ = ["External", "Model", "ModelError", "Price", "tracing"]
