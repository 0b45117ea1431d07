"""What hosting must know of a model's protocol: how to read a call and its answer, and how to write an answer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from ..._models._api import Tally
from ..._models._prompt import Completion, Prompt

Json = dict[str, Any]
Stage = Literal["more", "finishing", "last"]


class ModelProtocol(ABC):
    """Requests and answers are whatever other people's code and servers sent, so no reader raises on odd JSON."""

    name: ClassVar[str]  # as it is recorded
    provider: ClassVar[str]  # whose prices apply at an unknown address

    @abstractmethod
    def target(self, path: str, body: Json) -> tuple[str, bool] | None:
        """If this POST is a call in this protocol: the model's name, and whether the answer is streamed."""

    @abstractmethod
    def prompt(self, body: Json) -> Prompt:
        """`asked` is the last of the user's messages, or several that stand together. A file is only its label."""

    @abstractmethod
    def history(self, body: Json) -> Any:
        """All of the request that is task, inputs or history, and no instruction, tool, setting or cache mark."""

    @abstractmethod
    def longest_reply(self, body: Json, default: int) -> int:
        """In tokens, over all the alternatives that it asks for. `default` is for one, if it states no limit."""

    @abstractmethod
    def required_tools(self, body: Json) -> tuple[str, ...]:
        """The tools of which the model must call one. Empty if it may answer with text."""

    @abstractmethod
    def stage(self, event: Json) -> Stage:
        """Of a stream's event. A client may hang up once it is "finishing", and nothing follows the "last"."""

    @abstractmethod
    def read(self, answer: Json) -> tuple[Completion, Tally]:
        """The completion has no usage yet. Its `finish` is empty if this is no finished answer."""

    @abstractmethod
    def read_stream(self, events: Sequence[Json]) -> tuple[Completion, Tally]:
        """`read`, for the events so far."""

    @abstractmethod
    def write(self, completion: Completion, model: str, number: str) -> Json:
        """`finish` is "stop", "tool_calls" or "length", and `usage` is set. `number` makes its ids unique."""

    @abstractmethod
    def write_stream(self, completion: Completion, model: str, number: str) -> list[str]:
        """`write`, as server-sent events, each with its closing blank line. The text comes a word at a time."""

    @abstractmethod
    def write_error(self, status: int, message: str) -> Json: ...
