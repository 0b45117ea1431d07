"""The effects of hosted functions, in words. What they record is HTTP, which nobody wants to read."""

import json
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

from ..runtime import Event, RecordingError
from ._text import clipped

_FAMILY = 6  # an identity begins with so many characters of that of its hosted call's seed
_LOCAL = {"hosted_seed": "its seed", "hosted_price": "its model's price"}
# Where a streamed event has its piece of the reply: in Chat Completions, Responses, Messages and Gemini.
_PIECES = (
    ("choices", 0, "delta", "content"),
    ("delta",),
    ("delta", "text"),
    ("candidates", 0, "content", "parts", 0, "text"),
)


class HostedCall(NamedTuple):
    function: str
    name: str  # the effect's
    target: str  # the model, or the method and URL
    seq: int

    @property
    def asks_a_model(self) -> bool:
        return self.name == "model"

    @property
    def is_local(self) -> bool:
        return self.name in _LOCAL


class HostedCalls:
    """Follows a run. An effect is known by its identity, since a user's own may be named "model" or "http" too."""

    def __init__(self) -> None:
        self.calls: dict[int, HostedCall] = {}  # for each event of a hosted effect, and for its turn, by seq
        self.results: dict[int, list[dict[str, Any]]] = {}  # for each turn, those of tools that it was first to get
        self._functions: dict[str, str] = {}  # by family
        self._latest: dict[str, str] = {}  # by actor, the function that it last ran
        self._by_id: dict[str, HostedCall] = {}
        self._ended: dict[str, deque[str]] = {}  # by actor, the ids of calls whose turns are still to come
        self._unanswered: dict[str, list[Any]] = {}  # by actor, the results that its client will send again

    def follow(self, event: Event) -> HostedCall | None:
        with suppress(LookupError, TypeError, AttributeError, RecordingError):  # a user's event may have such a kind
            if event.kind == "effect":
                self._begin(event)
            elif event.kind in ("chunk", "result", "abandon"):
                call = self.calls[event.seq] = self._by_id[event.encoded["id"]]
                if call.asks_a_model and event.kind != "chunk":
                    self._ended.setdefault(event.actor, deque()).append(event.encoded["id"])
            elif event.kind == "turn":
                self.calls[event.seq] = self._by_id[self._ended[event.actor].popleft()]
                self._note_results(event)
        return self.calls.get(event.seq)

    def _begin(self, event: Event) -> None:
        data = event.encoded
        name, given = data["name"], data["arguments"]
        if name == "hosted_seed":
            member, function = event.actor.rpartition("/")[2].partition("#")[0], str(given["function"])
            self._functions[data["identity"]] = member if member.rpartition("_")[0] == function else function
        if name == "hosted_price":  # it has no identity
            function, target = self._latest[event.actor], ""
        elif name in ("hosted_seed", "model", "http"):
            function = self._latest[event.actor] = self._functions[data["identity"][:_FAMILY]]
            target = "{method} {url}".format_map(event.data["arguments"]) if name == "http" else given.get("model", "")
        else:
            return
        self.calls[event.seq] = self._by_id[data["id"]] = HostedCall(function, name, str(target), event.seq)
        if data["id"] in (ended := self._ended.get(event.actor, deque())):  # this is its next attempt
            ended.remove(data["id"])

    def _note_results(self, turn: Event) -> None:
        """A framework runs its tools unseen, so their results show only in what the model is sent next."""
        results: list[dict[str, Any]] = []
        for note in turn.data["history"]:
            results = [*results, note] if note["kind"] in ("result", "error") else []
        unanswered = self._unanswered.setdefault(turn.actor, [])
        if results in unanswered:
            unanswered.remove(results)
        else:
            self.results[turn.seq] = [{name: str(it[name]) for name in ("sender", "kind", "text")} for it in results]
        if turn.data["reply"] is None:
            unanswered.append(results)


def in_words(event: Event, call: HostedCall) -> tuple[str, str]:
    """What the function did, and the text that goes with it. The event is no turn."""
    with suppress(LookupError, TypeError, AttributeError, RecordingError):  # the recording may have been edited
        target = clipped(call.target, 200)
        if call.is_local:
            return f"{'asked for' if event.kind == 'effect' else 'got'} {_LOCAL[call.name]}", ""
        if event.kind == "effect":
            return f"{'asked' if call.asks_a_model else 'sent'} {target}", ""
        if event.kind == "abandon":
            return f"gave up on {target}", ""
        if event.kind == "chunk":
            return f"got part of the answer from {target}", streamed_text(event) if call.asks_a_model else ""
        if error := event.data.get("error"):
            return f"got an error from {target}", str(error["text"] or error["type"])
        response = event.data["value"] or {}
        if call.asks_a_model:
            return f"got an answer from {target}", str((response.get("completion") or {}).get("text", ""))
        return f"got {response.get('status') or 200} from {target}", ""
    return event.kind, ""


def went_wrong(event: Event) -> bool:
    """For the result of a hosted call."""
    value = event.encoded.get("value")
    status = value.get("status") if isinstance(value, dict) else None
    return "error" in event.encoded or (isinstance(status, int) and status >= 400)


def streamed_text(chunk: Event) -> str:
    lines = value.split("\n") if isinstance(value := chunk.data.get("value"), str) else []
    return "".join(_piece(line.removeprefix("data:")) for line in lines if line.startswith("data:"))


def _piece(line: str) -> str:
    for path in _PIECES:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            event = found = json.loads(line)
            for key in path:
                found = found[key]
            if isinstance(found, str) and (path != ("delta",) or event["type"] == "response.output_text.delta"):
                return found
    return ""
