"""Turns transcripts into the data of a page. run.js reads it."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...runtime import Event, Transcript
from ...runtime._core import FORK, turn_names
from .._hosted_calls import HostedCalls, in_words
from .._teams._caveats import Reservations, pretended
from .._teams._labels import Labels
from .._teams._results import still_awaited, stop_and_reason
from .._teams._tallies import Tallies
from .._text import clipped
from ._costs import costs
from ._difference import NOISE, Finding, Findings, compare_runs
from ._values import Values
from ._waves import Wave, last_asked, waves

MAX_EVENTS = 150_000
MAX_CELL_CHANGES = 1_000_000
_MAX_FLAGS = 500
_MAX_TEXT = 2000
_EDGE = 500  # events kept whole at each end of a summarised run, and on each side of a difference
_ROUTINE = frozenset({"spawn", "message", "reply", "stop", "chunk", "cell"})
_ALWAYS_FLAGGED = frozenset({"flag", "failure", "dead_letter"})
_MAX_CHANGES = 50

FileAndId = tuple[str | None, str | None]


def page_data(
    runs: Sequence[tuple[str, Transcript]], note: str = "", sources: Sequence[FileAndId] = ()
) -> dict[str, Any]:
    """The runs share one table of values. `sources` are shown in the command that forks each, as they are given."""
    values, transcripts = Values(), [transcript for _, transcript in runs]
    differ = len(runs) == 2 and transcripts[0] != transcripts[1]
    found = compare_runs(transcripts[0].events, transcripts[1].events) if differ else None
    findings = [found.parting, found.order, *found.changes[:_MAX_CHANGES]] if found else []
    data = []
    for side, ((label, transcript), source) in enumerate(zip(runs, sources or [(None, None)] * len(runs), strict=True)):
        marks = [half.seq for finding in findings if (half := finding[side])]
        data.append({"label": label, **_run_data(transcript, values, marks, source)})
    return {
        "runs": data,
        # The first run's event at which they part: 0 if they differ only otherwise, and None if they do not at all.
        "difference": found and _parts_at(found, transcripts[0]),
        "findings": found and _findings_data(found, values.without(NOISE)),
        "note": note,
        "values": values.rows,
        "shapes": list(values.shapes),
        "blobs": values.blobs,
    }


def _parts_at(found: Findings, first: Transcript) -> int:
    ours, theirs = found.parting
    return ours.seq if ours else len(first) + 1 if theirs else 0


def _findings_data(found: Findings, values: Values) -> dict[str, Any]:
    def halves(finding: Finding) -> list[dict[str, int] | None]:
        return [half and {"seq": half.seq, "row": values.add(half.fields)} for half in finding]

    changes = list(map(halves, found.changes[:_MAX_CHANGES]))
    return {"parting": halves(found.parting), "order": halves(found.order), "changes": changes}


def _run_data(transcript: Transcript, values: Values, marks: list[int], source: FileAndId) -> dict[str, Any]:
    """`marks` are the events at which it differs from another run."""
    events, (stop, reason) = transcript.events, stop_and_reason(transcript)
    flags, origin = flagged(events), _origin(events, stop, reason)
    if origin is not None and origin not in flags:
        flags.append(origin)
    not_done = sorted(pretended(transcript))
    kept = _kept(events, [*flags[:_MAX_FLAGS], *not_done, *marks, origin or 0], marks[0] if marks else 0)
    causes, turns = _kept_causes(events, kept), turn_names(events)
    labels, tallies, reservations = Labels(events), Tallies(), Reservations()
    for event in events:
        tallies.follow(event)
        reservations.follow(event)
    return {
        "digest": transcript.digest,
        "header": values.add({name: it for name, it in transcript.header.items() if name != FORK}),
        "truncated": transcript.truncated,
        "ending": {"stop": stop, "reason": values.add(reason), "origin": origin},
        "awaited": sorted(still_awaited(transcript)),
        "total": len(events),
        "limit": MAX_EVENTS,
        "leftOut": list((Counter(event.kind for event in events) - Counter(event.kind for event in kept)).items()),
        "labels": list(labels.longer().items()),
        "variants": list(labels.numbered().items()),
        "costs": costs(events),
        "reserved": sorted(reservations.turns),
        "pretended": not_done,
        "directions": tallies.directions,
        "fork": {
            **_fork_words(*source),
            "turns": {it.seq: shlex.quote(turns[it.seq]) for it in kept if it.seq in turns},
        },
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
        "waves": [_wave_data(wave, events, values) for wave in waves(events)],
    }


def _fork_words(file: str | None, run_id: str | None) -> dict[str, str | None]:
    file = f"./{file}" if file and file.startswith("-") else file  # or it would be taken for an option
    return {"file": file and shlex.quote(file), "runId": run_id and shlex.quote(run_id)}


def _origin(events: Sequence[Event], stop: str, reason: str) -> int | None:
    """The event in which the reason for the run's stop first shows. An error that none has is main's own."""
    if stop == "done" or not events or events[-1].kind != "end":
        return None
    fields = {"failure": "error", "finish": "reason", "cancel": "reason"}
    for event in events:
        text = event.encoded.get(fields.get(event.kind, ""))
        if type(text) is str and text and text in reason and event.encoded.get("stop", stop) == stop:
            return event.seq
    if events[-1].encoded.get("status") != "done":
        return events[-1].seq
    return next((it.seq for it in events if it.kind == "flag" and it.encoded.get("text") == reason), None)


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


def _kept(events: Sequence[Event], needed: list[int], difference: int) -> Sequence[Event]:
    """Past the limit, routine events go first, and then the middle of the run."""
    if len(events) <= MAX_EVENTS:
        return events
    wanted = set(needed)
    for centre in (0, len(events), difference):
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


def _wave_data(wave: Wave, events: Sequence[Event], values: Values) -> dict[str, Any]:
    def brief(some: list[Event]) -> list[dict[str, Any]]:
        return [{"seq": it.seq, "tick": int(_seconds(it)), "row": values.add(it.encoded)} for it in some]

    cells = wave.cells[:MAX_CELL_CHANGES]
    fields = {name: [values.add(event.encoded.get(name)) for event in cells] for name in ("x", "y", "value")}
    return {
        "layouts": brief(wave.layouts),
        "paths": [it | {"lastAsked": last_asked(events[it["seq"] - 1], events)} for it in brief(wave.paths)],
        "changes": len(wave.cells),
        "cells": {"tick": [int(_seconds(event)) for event in cells], **fields},
    }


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
