"""What a recording knows of each attempt at an effect."""

from collections.abc import Iterable
from typing import Any

from attrs import Factory, define

from .._effects._boundary import Key
from .._errors import RecordingError
from .._transcript._difference import changes
from .._transcript._events import Event, show
from .._values._decode import decode_loosely
from ._replay import key_of


@define(eq=False)
class Attempt:
    start: Event
    chunks: list[Event] = Factory(list)
    end: Event | None = None  # its result, or its abandoning
    result: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        return str(decode_loosely(self.start.encoded["name"]))

    @property
    def arguments(self) -> dict[str, Any]:
        """As `encode` gives them."""
        return self.start.encoded["arguments"]  # type: ignore[no-any-return]

    def changes(self, arguments: dict[str, Any]) -> list[str]:
        """How other encoded arguments differ from these, recorded first."""
        return list(changes(decode_loosely(self.arguments), decode_loosely(arguments))) or ["a value's type"]

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}={show(it)}" for name, it in decode_loosely(self.arguments).items())
        return f"{self.name}({arguments if len(arguments) <= 200 else arguments[:197] + '...'})"


def attempts_in(events: Iterable[Event]) -> dict[Key, Attempt]:
    attempts: dict[Key, Attempt] = {}
    for event in events:
        if event.kind == "effect":
            if not {"name", "arguments"} <= event.encoded.keys():
                raise RecordingError(f"The recording is damaged: event {event.seq} names no effect.")
            attempts[key_of(event)] = Attempt(event)
        elif event.kind in ("chunk", "result", "abandon") and (attempt := attempts.get(key_of(event))):
            if event.kind == "chunk":
                attempt.chunks.append(event)
            else:
                attempt.end, attempt.result = event, event.encoded if event.kind == "result" else None
    return attempts
