"""What each agent of a run spent."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

from ...runtime import Event
from .._teams._labels import Labels, name_of
from ._values import inside

_AMOUNTS = ("turns", "model_calls", "input_tokens", "output_tokens", "usd")
_DUST = 1e-9  # what is left of a float when its parts are taken away

Row = dict[str, Any]


def costs(events: Sequence[Event]) -> list[Row]:
    """A row for each agent, over all events. `usd` is what is known, and `unpriced` is set if that is not all."""
    rows = _summed(_spending(events))
    labels = Labels(events)
    names = {label: name_of(path) for path in labels.members if (label := labels.of(path)) != name_of(path)}
    # A member's total goes by bare names. Namesakes' own shares come out of it, and the rest keeps the name.
    for label, own in _summed(_namesakes_spending(events, labels, names)).items():
        if whole := rows.get(name := names[label]):
            whole |= {amount: max(0, whole[amount] - own[amount]) for amount in _AMOUNTS}
            if all(whole[amount] < _DUST for amount in _AMOUNTS):
                del rows[name]
        rows[label] = own
    return [{"agent": agent, **row} for agent, row in rows.items()]


def _summed(spending: Iterator[tuple[Any, Any]]) -> dict[str, Row]:
    rows: dict[str, Row] = defaultdict(lambda: dict.fromkeys((*_AMOUNTS, "unpriced"), 0))
    for agent, usage in spending:
        if type(agent) is str and type(usage) is dict:
            row = rows[agent]
            for name in _AMOUNTS:
                row[name] += _amount(inside(usage.get(name), "$decimal") if name == "usd" else usage.get(name))
            row["unpriced"] |= usage.get("usd") is None
    return rows


def _namesakes_spending(events: Sequence[Event], labels: Labels, names: dict[str, str]) -> Iterator[tuple[str, Any]]:
    """`names` are by label. A function that takes no turn shows what it spent only when it finishes."""
    silent = set[str]()
    for event in events if names else ():
        if event.kind in ("start", "turn", "tool", "finish") and (label := labels.of(event.actor)) in names:
            name, data = names[label], event.encoded
            if event.kind == "start" and data.get("type") == "Function":
                silent.add(event.actor)
            elif event.kind == "finish" and event.actor in silent:
                yield from ((label, usage) for agent, usage in _shares(event) if agent == name)
            elif data.get("agent") == name:
                silent.discard(event.actor)
                yield label, data.get("usage")


def _spending(events: Sequence[Event]) -> Iterator[tuple[Any, Any]]:
    """An outermost member's total has all that was spent below it. Until it finishes, its turns and tools stand in.

    So do those of a hosted function that is below no member.
    """
    members: set[str] = set()
    working: dict[str, list[tuple[Any, Any]]] = {}
    for event in events:
        if event.kind == "start":
            members.add(event.actor)
            if _outermost(event.actor, members) == event.actor:
                working[event.actor] = []
        elif event.kind in ("turn", "tool"):
            outer = _outermost(event.actor, members)
            turns = working.get(outer, []) if outer in members else working.setdefault(outer, [])
            turns.append((event.encoded.get("agent"), event.encoded.get("usage")))
        elif event.kind == "finish" and working.pop(event.actor, None) is not None:
            yield from _shares(event)
    for turns in working.values():
        yield from turns


def _outermost(path: str, members: set[str]) -> str:
    above = accumulate(path[:2000].split("/")[:-1], "{}/{}".format)
    return next((outer for outer in above if outer in members), path)


def _shares(finish: Event) -> Iterator[tuple[Any, Any]]:
    shares = map(_items, _items(inside(finish.encoded.get("usage"), "agents")))
    return ((share[0], share[1]) for share in shares if len(share) == 2)


def _items(data: Any) -> list[Any]:
    items = inside(data, "$tuple")
    return items if type(items) is list else []


def _amount(data: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (amount := float(data)) < 1e18:
            return amount
    return 0
