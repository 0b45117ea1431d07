"""What a recording shows as spent or done, and may not have been."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from ...runtime import Event, RecordingError, Transcript
from ...runtime._core import FORK, advice

_ODD = LookupError, TypeError, AttributeError, RecordingError  # a user's own event may have a kind of ours


class Reservations:
    """Follows a run, and finds the turns with a call that never told its cost, so that its reservation stands."""

    def __init__(self) -> None:
        self.turns: set[int] = set()
        self._ends: dict[str, list[Event]] = defaultdict(list)  # by actor, how the calls of its coming turn ended

    def follow(self, event: Event) -> None:
        if event.kind in ("result", "abandon"):
            self._ends[event.actor].append(event)
        elif event.kind in ("turn", "tool", "finish"):
            ends = self._ends.pop(event.actor, [])
            with suppress(*_ODD):
                if event.kind == "turn" and _never_told(event, ends) and _is_charged(event.data["usage"]):
                    self.turns.add(event.seq)


def _never_told(turn: Event, ends: list[Event]) -> bool:
    calls = [it for it in ends if it.encoded["id"].rsplit(":", 2)[1] in ("model_call", "model", "external")]
    if not calls:  # a script's, or a policy's own
        return bool(turn.encoded["error"] == advice.CANCELLED)
    return any(it.kind == "abandon" or _timed_out(it.encoded.get("error", {})) for it in calls)


def _timed_out(error: dict[str, Any]) -> bool:
    """That of a function, of a hosted function's client, or of a `Model`."""
    details = error.get("attributes", {})
    late = "Timeout" in details.get("error", "") or "(timeout=)" in error.get("text", "")
    return bool(error.get("type") == "TimeoutError" or (late and details.get("billed")))


def _is_charged(usage: dict[str, Any]) -> bool:
    return bool(usage["usd"] or usage["input_tokens"] or usage["output_tokens"])


def pretended(transcript: Transcript) -> set[int]:
    """The events of the acts that a fork did not really do, and of the tools that asked for them."""
    events, found = transcript.events, set[int]()
    with suppress(*_ODD):
        acts = transcript.header[FORK]["pretended"]
        for event in transcript.filter(("effect", "result", "abandon")) if acts else ():
            if [event.encoded.get("id"), event.encoded.get("attempt")] in acts:
                found.add(event.seq)
                if event.kind == "effect":
                    found.update(islice(_likely_tools(event, events), 1))
    return found


def _likely_tools(effect: Event, events: Sequence[Event]) -> Iterator[int]:
    """Of the tools of its turn, those that it led to, then those of its name, and then the rest."""
    followed, tools = {effect.seq}, []
    for event in islice(events, effect.seq, None):
        if event.cause in followed:
            followed.add(event.seq)
        if event.actor == effect.actor and event.kind == "tool":
            tools.append(event)
        elif event.actor == effect.actor and event.kind in ("turn", "finish"):
            break
    tools.sort(key=lambda it: (it.seq not in followed, it.encoded.get("name") != effect.encoded.get("name")))
    return (it.seq for it in tools)
