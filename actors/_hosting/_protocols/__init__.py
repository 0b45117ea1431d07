"""The protocols in which hosted code calls a model."""

from ._anthropic import AnthropicMessages
from ._chat import ChatCompletions
from ._events import events_in
from ._gemini import Gemini
from ._protocol import ModelProtocol
from ._responses import Responses

PROTOCOLS: tuple[ModelProtocol, ...] = (ChatCompletions(), Responses(), AnthropicMessages(), Gemini())

__all__ = ["PROTOCOLS", "ModelProtocol", "events_in"]
