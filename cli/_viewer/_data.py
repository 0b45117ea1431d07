"""Turns transcripts into the data of a page. run.js reads it."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from ...runtime import Event, Transcript
from ._totals import costs, flagged
from ._values import Values
from ._waves import Wave, waves

MAX_EVENTS = 150_000
MAX_CELL_CHANGES = 1_000_000
_MAX_FLAGS = 500
_EDGE = 500  # events kept whole at each end of a summarised run, and on each side of a difference
_ROUTINE = frozenset({"spawn", "message", "reply", "stop", "chunk", "cell"})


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
        "waves": [_wave_data(wave, values) for wave in waves(events)],
    }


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


def _wave_data(wave: Wave, values: Values) -> dict[str, Any]:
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
