"""Reads from a recording what a driver needs: its arguments, its inputs, and each attempt at an effect."""

import os
from collections.abc import Iterable
from typing import Any

from attrs import Factory, define

from .._effects import Boundary, Cancellation, Input, Key
from .._errors import RecordingError
from .._kernel import Step
from .._transcript import Event, Transcript, changes, show
from .._values import decode_loosely, encode, snapshot_or_opaque
from ._run import Run

Recording = Run[Any] | Transcript | str | os.PathLike[str]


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


def as_transcript(recording: Recording) -> Transcript:
    if isinstance(recording, (Run, Transcript)):
        return recording.transcript if isinstance(recording, Run) else recording
    if not isinstance(recording, (str, os.PathLike)):
        raise TypeError(f"Give a run, its transcript or the path of a saved one, not this {type(recording).__name__}.")
    return Transcript.read(recording)


def recorded_input(boundary: Boundary, event: Event) -> Step | None:
    """The step that repeats a recorded input, or None if nothing waits for it."""
    data = event.encoded
    if event.kind == "cancel":
        return Cancellation(boundary.kernel, event.data["reason"], event.data["failed"])
    request = boundary.open.get(key_of(event))
    return Input(request, event.kind, data) if request else None


def key_of(event: Event) -> Key:
    try:
        name = event.encoded["id"]
        return name if type(name) is str else decode_loosely(name), event.encoded["attempt"]
    except KeyError as error:
        raise RecordingError(f"The recording is damaged: event {event.seq} has no {error}.") from None


def argument_changes(recorded: list[Any], args: tuple[Any, ...]) -> str:
    """How a run's arguments differ from those in a header; empty if they do not."""
    new = [encode(snapshot_or_opaque(arg)) for arg in args]
    if new == recorded:
        return ""
    return next(changes(decode_loosely(recorded), decode_loosely(new), "args"), "a value's type")
