"""What a run cost, and what in it deserves a look. Both cover every event, however few the page holds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

from ...runtime import Event

_COUNTS = ("turns", "model_calls", "input_tokens", "output_tokens")
_ALWAYS_FLAGGED = frozenset({"flag", "failure", "dead_letter"})


def costs(events: Sequence[Event]) -> list[dict[str, Any]]:
    """A row for each agent. `usd` is what is known, and `unpriced` is set if that is not all."""
    rows: dict[str, dict[str, Any]] = defaultdict(lambda: dict.fromkeys((*_COUNTS, "usd", "unpriced"), 0))
    for agent, usage in _spending(events):
        if type(agent) is str and type(usage) is dict:
            row = rows[agent]
            for name in _COUNTS:
                row[name] += _amount(usage.get(name))
            row["unpriced"] |= usage.get("usd") is None
            row["usd"] += _amount(_inside(usage.get("usd"), "$decimal"))
    return [{"agent": agent, **row} for agent, row in rows.items()]


def _spending(events: Sequence[Event]) -> Iterator[tuple[Any, Any]]:
    """An outermost member's total has all that was spent below it. Until it finishes, its turns stand in."""
    members: set[str] = set()
    working: dict[str, list[tuple[Any, Any]]] = {}
    for event in events:
        if event.kind == "start":
            members.add(event.actor)
            if _outermost(event.actor, members) == event.actor:
                working[event.actor] = []
        elif event.kind == "turn":
            turns = working.get(_outermost(event.actor, members), [])
            turns.append((event.encoded.get("agent"), event.encoded.get("usage")))
        elif event.kind == "finish" and working.pop(event.actor, None) is not None:
            shares = map(_items, _items(_inside(event.encoded.get("usage"), "agents")))
            yield from ((share[0], share[1]) for share in shares if len(share) == 2)
    for turns in working.values():
        yield from turns


def _outermost(path: str, members: set[str]) -> str:
    above = accumulate(path[:2000].split("/")[:-1], "{}/{}".format)
    return next((outer for outer in above if outer in members), path)


def _inside(data: Any, key: str) -> Any:
    return data.get(key) if type(data) is dict else None


def _items(data: Any) -> list[Any]:
    items = _inside(data, "$tuple")
    return items if type(items) is list else []


def _amount(data: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (amount := float(data)) < 1e18:
            return amount
    return 0


def flagged(events: Sequence[Event]) -> list[int]:
    """The events that a person should look at: questions that still wait, then the rest in order."""
    asked: dict[str, int] = {}
    found = []
    for event in events:
        kind, data = event.kind, event.encoded
        if kind == "effect" and data.get("name") in ("question", "interrupted") and type(data.get("id")) is str:
            asked[data["id"]] = event.seq
        elif kind in ("result", "abandon") and type(data.get("id")) is str:
            asked.pop(data["id"], None)
        if (
            kind in _ALWAYS_FLAGGED
            or (kind == "finish" and data.get("stop", "done") != "done")
            or (kind == "tool" and data.get("ok") is False)
            or (kind == "result" and "error" in data)
        ):
            found.append(event.seq)
    return [*asked.values(), *found]
