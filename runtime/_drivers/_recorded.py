"""What a driver reads from a recording: its arguments, its inputs, and the answers that can be used again."""

import json
import os
import re
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, cast

from attrs import define

from .._effects import Boundary, Cancellation, EffectRequest, Input, Key
from .._errors import RecordingError
from .._kernel import Step
from .._stored import FORK, IDENTITY, INTERRUPTED
from .._transcript import Event, Transcript, changes, printable, show
from .._values import by_digest, decode_loosely, encode, is_as_recorded, plain, put_back, snapshot, snapshot_or_opaque
from ._run import Run

Recording = Run[Any] | Transcript | str | os.PathLike[str]
Reuse = Recording | Iterable[Recording]
OF_A_CALL = ("effect", "chunk", "result", "abandon")  # the kinds of its events
_NUMBER = re.compile(r"#\d+")


@define(eq=False)
class Attempt:
    start: Event
    chunks: Sequence[Event] = ()
    end: Event | None = None  # its result, or its abandoning
    result: dict[str, Any] | None = None
    unseen: Sequence[dict[str, Any]] = ()  # further chunks, which are not events in its transcript

    @property
    def finished(self) -> bool:
        return self.result is not None and "value" in self.result

    @property
    def lost(self) -> bool:
        """Whether a later process found it cut short."""
        return self.result is not None and self.result.get("error") == INTERRUPTED["error"]

    @property
    def identity(self) -> tuple[Any, ...]:
        """Empty, or its encoded value."""
        return (self.start.encoded[IDENTITY],) if IDENTITY in self.start.encoded else ()

    @property
    def name(self) -> str:
        name = self.start.encoded["name"]
        return name if type(name) is str else str(decode_loosely(name))

    @property
    def arguments(self) -> dict[str, Any]:
        """As `encode` gives them."""
        return self.start.encoded["arguments"]  # type: ignore[no-any-return]

    def changes(self, arguments: dict[str, Any], identity: tuple[Any, ...] = ()) -> list[str]:
        """How another encoded request differs from this one, recorded first."""
        absent = tuple(f"{name}: " for name in self.arguments.keys() ^ arguments.keys())
        found = [
            it + ", where None means not given" * it.startswith(absent)
            for it in changes(decode_loosely(self.arguments), decode_loosely(arguments))
        ]
        for recorded, new in zip(self.identity, identity, strict=False):
            found += changes(decode_loosely(recorded), decode_loosely(new), IDENTITY)
        return found or ["a value's type"]

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}={show(it)}" for name, it in decode_loosely(self.arguments).items())
        whose = "".join(f" for {show(decode_loosely(it))[:100]}" for it in self.identity)
        return f"{self.name}({arguments if len(arguments) <= 200 else arguments[:197] + '...'}){whose}"


def attempts_in(events: Iterable[Event]) -> dict[Key, Attempt]:
    attempts: dict[Key, Attempt] = {}
    chunks: dict[Attempt, list[Event]] = {}
    for event in events:
        if event.kind == "effect":
            if "name" not in event.encoded or "arguments" not in event.encoded:
                raise RecordingError(f"The recording is damaged: event {event.seq} names no effect.")
            attempts[key_of(event)] = Attempt(event)
        elif event.kind in ("chunk", "result", "abandon") and (attempt := attempts.get(key_of(event))):
            if event.kind == "chunk":
                attempt.chunks = streamed = chunks.setdefault(attempt, [])
                streamed.append(event)
            else:
                attempt.end, attempt.result = event, event.encoded if event.kind == "result" else None
    return attempts


def done_before(recording: Transcript) -> list[Attempt]:
    """Of a fork: the calls of the runs before it that it did not come to. Their events have no seq."""
    try:
        acts = recording.header[FORK]["done"] if FORK in recording.header else ()
        events = ([Event(0, 0, it["actor"], it["kind"], None, it["data"]) for it in act] for act in acts)
        return [attempt for act in events for attempt in attempts_in(act).values()]
    except (LookupError, TypeError, AttributeError):
        raise RecordingError("The recording's header is damaged. Restore it from a copy.") from None


def as_transcript(recording: Recording) -> Transcript:
    if isinstance(recording, (Run, Transcript)):
        return recording.transcript if isinstance(recording, Run) else recording
    if not isinstance(recording, (str, os.PathLike)):
        raise TypeError(f"Give a run, its transcript or the path of a saved one, not this {type(recording).__name__}.")
    return Transcript.read(recording)


def recorded_input(boundary: Boundary, event: Event, lost: bool = False) -> Step | None:
    """The step that repeats a recorded input, or None if nothing waits for it."""
    data = event.encoded
    if event.kind == "cancel":
        return Cancellation(boundary.kernel, event.data["reason"], event.data["failed"])
    request = boundary.open.get(key_of(event))
    return Input(request, event.kind, data, lost=lost) if request else None


def adopt_generated(request: EffectRequest, recorded: dict[str, Any]) -> None:
    """Gives a request the generated defaults that it had when it was recorded."""
    for path in sorted(request.made_up, key=repr):
        put_back(request.arguments, recorded, path)


def key_of(event: Event) -> Key:
    try:
        name = event.encoded["id"]
        return name if type(name) is str else decode_loosely(name), event.encoded["attempt"]
    except KeyError as error:
        raise RecordingError(f"The recording is damaged: event {event.seq} has no {error}.") from None


def argument_changes(recorded: list[Any], args: tuple[Any, ...], new_defaults: bool = False) -> str:
    """How a run's arguments differ from those in a header; empty if they do not."""
    new = [encode(snapshot_or_opaque(arg)) for arg in args]
    if new == recorded or (new_defaults and is_as_recorded(args, recorded, new)):
        return ""
    return next(changes(decode_loosely(recorded), decode_loosely(new), "args"), "a value's type")


def recordings(reuse: Reuse | None, may_be_missing: bool = False) -> tuple[Transcript, ...] | None:
    if reuse is None:
        return None
    several = isinstance(reuse, Iterable) and not isinstance(reuse, (Transcript, str))
    return tuple(
        as_transcript(it)
        for it in cast(Iterable[Recording], reuse if several else [reuse])
        if not (may_be_missing and isinstance(it, (str, os.PathLike)) and not os.path.exists(it))
    )


class RecordedAnswers:
    """A caller that makes one request twice gets the answers in their recorded order, each once."""

    def __init__(self, transcripts: Sequence[Transcript]) -> None:
        attempts = [attempt for transcript in transcripts for attempt in attempts_in(transcript.events).values()]
        self._all = [attempt for attempt in attempts if attempt.end is not None and not attempt.lost]
        self._called = {it.name for it in chain(attempts, *map(done_before, transcripts))}
        self.answered: set[Key] = set()  # by `model_answer`
        self._left: dict[tuple[str, str, str], deque[Attempt]] = {}
        for attempt in self._all:
            key = _key(attempt.start.actor, attempt.name, by_digest(attempt.arguments))
            self._left.setdefault(key, deque()).append(attempt)

    def take(self, request: EffectRequest) -> Attempt | None:
        # Under another schedule, "worker" and "worker#2" can change places.
        arguments = json.loads(plain(snapshot(request.arguments)))  # with blobs by their digests
        left = self._left.get(_key(request.owner.path, request.effect.name, arguments))
        identity = tuple(map(encode, request.identity))
        fitting = (it for it in left or () if not (identity and it.identity) or it.identity == identity)
        if request.traits.loose_identity and not any(it.identity == identity for it in left or ()):
            fitting = (it for it in left or ())
        if not left or (first := next(fitting, None)) is None:
            return None
        attempt = next((it for it in chain([first], fitting) if it.start.actor == request.owner.path), first)
        left.remove(attempt)
        return attempt

    def model_answer(self, request: EffectRequest) -> list[Input]:
        """For `paid_before`: the chunks and the result of the same model call, if one brought an answer."""
        while not request.acts and (attempt := self.take(request)):
            if attempt.result is not None and attempt.finished:
                self.answered.add(request.key)
                chunks = (Input(request, "chunk", it.encoded) for it in attempt.chunks)
                return [*chunks, Input(request, "result", attempt.result)]
        return []

    def may_have_done(self, request: EffectRequest) -> bool:
        """Whether really making it could do again, in other words, what must be done only once."""
        return not request.effect.repeatable and request.effect.name in self._called

    def put_back(self, attempt: Attempt) -> None:
        self._left[_key(attempt.start.actor, attempt.name, by_digest(attempt.arguments))].appendleft(attempt)

    def explain(self, request: EffectRequest) -> str:
        """Why there is no answer, with the differences from the nearest request that has one."""
        from difflib import SequenceMatcher

        caller, name, arguments = request.owner.path, request.effect.name, encode(request.arguments)
        key = _key(caller, name, by_digest(arguments))
        if key in self._left:
            return "The recording has this request, but fewer times than it is now made."
        unused = {attempt for left in self._left.values() for attempt in left}
        words = re.findall(r"\w+", key[2])

        def nearness(attempt: Attempt) -> tuple[bool, float, bool]:
            theirs = _key(attempt.start.actor, name, by_digest(attempt.arguments))
            ratio = SequenceMatcher(None, words, re.findall(r"\w+", theirs[2])).quick_ratio()
            return theirs[0] == key[0], ratio, attempt in unused

        nearest = max((attempt for attempt in self._all if attempt.name == name), key=nearness, default=None)
        if nearest is None:
            return f"The recording has no finished call of {name}."
        lines = nearest.changes(arguments)[:5] if nearest.arguments != arguments else []
        if unnumbered(nearest.start.actor) != key[0]:
            lines.insert(0, f"caller: {nearest.start.actor} != {caller}")
        heading = f"The nearest is event {nearest.start.seq}, which differs (recorded != new):"
        return "\n  ".join([heading, *map(printable, lines)])


def unnumbered(path: str) -> str:
    return _NUMBER.sub("", path)


def _key(caller: str, name: str, arguments: Any) -> tuple[str, str, str]:
    return unnumbered(caller), name, json.dumps(arguments, sort_keys=True)
