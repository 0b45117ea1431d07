"""Turns transcripts into the data of a page. run.js reads it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, zip_longest
from typing import Any

from attrs import Factory, define

from ...runtime import Event, Transcript
from .._hosted_calls import HostedCalls, in_words
from .._text import clipped
from ._values import Values

MAX_EVENTS = 150_000
MAX_CELL_CHANGES = 1_000_000
_MAX_FLAGS = 500
_MAX_TEXT = 2000
_EDGE = 500  # events kept whole at each end of a summarised run, and on each side of a difference
_ROUTINE = frozenset({"spawn", "message", "reply", "stop", "chunk", "cell"})
_ALWAYS_FLAGGED = frozenset({"flag", "failure", "dead_letter"})
_COUNTS = ("turns", "model_calls", "input_tokens", "output_tokens")


def page_data(runs: Sequence[tuple[str, Transcript]], note: str = "") -> dict[str, Any]:
    """The runs share one table of values, so the page compares two values by their rows."""
    values = Values()
    difference = _first_difference(runs[0][1], runs[1][1]) if len(runs) == 2 else None
    return {
        "runs": [_run_data(label, transcript, values, difference) for label, transcript in runs],
        "difference": difference,
        "note": note,
        "values": values.rows,
        "shapes": list(values.shapes),
        "blobs": values.blobs,
    }


def _first_difference(left: Transcript, right: Transcript) -> int | None:
    """0 if only the headers differ. `Transcript.diff` would write the two events out in full."""
    ours, theirs = left.to_jsonl().splitlines(), right.to_jsonl().splitlines()
    pairs = enumerate(zip_longest(ours[1:], theirs[1:]), 1)
    return next((seq for seq, (a, b) in pairs if a != b), None if ours[0] == theirs[0] else 0)


def _run_data(label: str, transcript: Transcript, values: Values, difference: int | None) -> dict[str, Any]:
    events = transcript.events
    flags = flagged(events)
    kept = _kept(events, flags[:_MAX_FLAGS], difference)
    causes = _kept_causes(events, kept)
    return {
        "label": label,
        "digest": transcript.digest,
        "header": values.add(transcript.header),
        "truncated": transcript.truncated,
        "total": len(events),
        "limit": MAX_EVENTS,
        "leftOut": list((Counter(event.kind for event in events) - Counter(event.kind for event in kept)).items()),
        "costs": costs(events),
        "flags": flags[:_MAX_FLAGS],
        "flagCount": len(flags),
        "events": {
            "seq": [event.seq for event in kept],
            "time": [_seconds(event) for event in kept],
            "actor": [values.add(event.actor) for event in kept],
            "kind": [values.add(event.kind) for event in kept],
            "cause": [causes[event.seq] for event in kept],
            "data": [values.add(event.encoded) for event in kept],
        },
        "hosted": _hosted_data(events, kept),
        "waves": [_wave_data(wave, values) for wave in waves(events)],
    }


def _hosted_data(events: Sequence[Event], kept: Sequence[Event]) -> dict[int, dict[str, Any]]:
    """By seq: the words for each event of a hosted function's effect, and for each of its turns, that effect."""
    hosted = HostedCalls()
    for event in events:
        hosted.follow(event)
    told: dict[int, dict[str, Any]] = {}
    for event in kept:
        if (call := hosted.calls.get(event.seq)) is None:
            continue
        if event.kind != "turn":
            did, text = in_words(event, call)
            spoken = call.name == "http" and event.kind == "result"
            told[event.seq] = {"who": call.function, "did": did, "text": clipped(text, _MAX_TEXT)}
            told[event.seq] |= {"spoken": spoken, "local": call.is_local}
            continue
        told[event.seq] = {"effect": call.seq}
        if (results := hosted.results.get(event.seq)) and call.seq in told:
            names = ", ".join(dict.fromkeys(it["sender"] for it in results))
            text = clipped(" · ".join(it["text"] for it in results), _MAX_TEXT)
            told[call.seq] |= {"did": f"told {call.target} what {names} gave", "text": text, "spoken": True}
    return told


def _seconds(event: Event) -> float:
    time = min(max(event.time_ns, 0), 10**24)
    return time / 1e9 if time % 10**9 else time // 10**9


def _kept(events: Sequence[Event], flags: list[int], difference: int | None) -> Sequence[Event]:
    """Past the limit, routine events go first, and then the middle of the run."""
    if len(events) <= MAX_EVENTS:
        return events
    wanted = set(flags)
    for centre in (0, len(events), difference or 0):
        wanted.update(range(centre - _EDGE, centre + _EDGE + 1))
    telling = [event.seq for event in events if event.kind not in _ROUTINE]
    half = max(1, (MAX_EVENTS - len(wanted)) // 2)
    wanted.update(telling[:half], telling[-half:])
    return [event for event in events if event.seq in wanted]


def _kept_causes(events: Sequence[Event], kept: Sequence[Event]) -> list[int]:
    """By `seq`, the nearest cause that the page holds, or 0. A cause always comes before its event."""
    held, causes = {event.seq for event in kept}, [0]
    for event in events:
        cause = event.cause if event.cause and 0 < event.cause < event.seq else 0
        causes.append(cause if cause in held else causes[cause])
    return causes


def _wave_data(wave: "Wave", values: Values) -> dict[str, Any]:
    def brief(events: list[Event]) -> list[dict[str, float]]:
        return [{"seq": it.seq, "tick": int(_seconds(it)), "row": values.add(it.encoded)} for it in events]

    cells = wave.cells[:MAX_CELL_CHANGES]
    fields = {name: [values.add(event.encoded.get(name)) for event in cells] for name in ("x", "y", "value")}
    return {
        "layouts": brief(wave.layouts),
        "paths": brief(wave.paths),
        "changes": len(wave.cells),
        "cells": {"tick": [int(_seconds(event)) for event in cells], **fields},
    }


def costs(events: Sequence[Event]) -> list[dict[str, Any]]:
    """A row for each agent, over all events. `usd` is what is known, and `unpriced` is set if that is not all."""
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
    """An outermost member's total has all that was spent below it. Until it finishes, its turns stand in.

    So do those of a hosted function that is below no member.
    """
    members: set[str] = set()
    working: dict[str, list[tuple[Any, Any]]] = {}
    for event in events:
        if event.kind == "start":
            members.add(event.actor)
            if _outermost(event.actor, members) == event.actor:
                working[event.actor] = []
        elif event.kind == "turn":
            outer = _outermost(event.actor, members)
            turns = working.get(outer, []) if outer in members else working.setdefault(outer, [])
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
            or (kind == "guardrail" and data.get("decision") in ("send_back", "stop"))
            or (kind == "result" and "error" in data)
        ):
            found.append(event.seq)
    return [*asked.values(), *found]


@define
class Wave:
    layouts: list[Event] = Factory(list)  # the first, and one for each change of walls
    cells: list[Event] = Factory(list)
    paths: list[Event] = Factory(list)
    places: set[str] = Factory(set)


def waves(events: Sequence[Event]) -> list[Wave]:
    """Sorts the `grid`, `cell` and `path` events by the grid that they belong to. grid.js draws each."""
    found: list[Wave] = []
    by_maker: dict[str, Wave] = {}  # an actor's latest grid
    by_cell: dict[str, Wave] = {}
    for event in events:
        if event.kind == "grid":
            born = _spawned_after(event, events)
            places = {path.rpartition("/")[2].partition("#")[0] for path in born}
            wave = by_maker.get(event.actor) or (found[-1] if found and not born else None)
            # A change of walls never gives a place a second actor, and a new grid does.
            if wave is None or places & wave.places:
                found.append(wave := Wave())
            wave.layouts.append(event)
            wave.places |= places
            by_maker[event.actor] = wave
            by_cell.update(dict.fromkeys(born, wave))
        elif event.kind == "cell" and found:
            by_cell.get(event.actor, found[-1]).cells.append(event)
        elif event.kind == "path" and found:
            by_maker.get(event.actor, found[-1]).paths.append(event)
    return found


def _spawned_after(event: Event, events: Sequence[Event]) -> list[str]:
    end = event.seq
    while end < len(events) and events[end].kind == "spawn":
        end += 1
    return [spawn.actor for spawn in events[event.seq : end]]
