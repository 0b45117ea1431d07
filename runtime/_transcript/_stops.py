"""Why a run's work stopped, read from its last events. It goes by the forms that the layers above store."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from .._advice import CANCELLED
from .._values import decode_loosely
from ._transcript import Transcript, lines_of

STOPS = ("done", "limit", "budget", "timeout", "stalled", "failed", "blocked")
WINDOW = 1000  # a team that ended more events before its run did is not looked for, so that an ending stays cheap

_UNSETTLED = "The grid had not settled after max_ticks="  # its flag is all that such a grid records

_OUTCOME = '"data":{"status":"done","result":{"$":"Outcome","answer":'
_BY_COMMAND = '"args":[{"$":"RunSettings"'
_value_at = json.JSONDecoder().raw_decode

Data = dict[str, Any]


def stop_in(transcript: Transcript) -> tuple[str, str]:
    """What a journal would list for this run, which is done."""
    header, *lines = lines_of(transcript)
    return stop_of(header, lines)


def stop_of(header: str, lines: Sequence[str]) -> tuple[str, str]:
    """The stop and reason of a run that is done. Few of its lines are parsed."""
    result = _read_end(lines[-1])["data"]["result"]
    if (outcome := _outcome_of(result, _BY_COMMAND in header[:150], lambda: _members(lines))) is None:
        return "done", ""
    stop = _stop(outcome)
    return (stop, _text(outcome["reason"], lines)) if stop in STOPS else ("done", "")  # a user's class of that name


def _outcome_of(result: Any, by_command: bool, members: Callable[[], Iterable[Data]]) -> Data | None:
    """What has the `stop` and `reason` of a run that is done: its result, an outcome in that, or else its last team.

    All is encoded. `members` gives the "spawn" and "finish" events of the teams that main called, the latest first.
    """
    if _is_outcome(result):
        return dict(result)
    if by_command and isinstance(result, dict) and result.get("stop", "done") != "done":
        return result  # the command says "done" of a function's text too
    for held in _outcomes_in(result):
        if _stop(held) in STOPS[1:] and held["reason"] != CANCELLED:
            return held
    ends = []
    for event in members():
        if event["kind"] == "finish":
            ends.append(event["data"])
        elif ends:
            break
    # Of teams that ran side by side, one that stopped early counts, unless main cancelled it and went on.
    wanted = [it for it in ends if it["reason"] != CANCELLED]
    return min(wanted, key=lambda it: it["stop"] == "done", default=None)


def _is_outcome(data: Any) -> bool:
    return isinstance(data, dict) and data.get("$") == "Outcome" and {"stop", "reason"} <= data.keys()


def _stop(outcome: Data) -> Any:
    stop = outcome["stop"]
    return stop["$enum"][1] if isinstance(stop, dict) and "$enum" in stop else stop


def _outcomes_in(result: Any) -> Iterator[Data]:
    """Not those inside another, whose pattern has already weighed them."""
    parts = [result]
    while parts:
        if _is_outcome(part := parts.pop()):
            yield part
        elif isinstance(part, (dict, list)):
            parts += reversed(part.values() if isinstance(part, dict) else part)


def _members(lines: Sequence[str]) -> Iterator[Data]:
    """A grid that was stopped counts as a team that finished at its limit."""
    # A line begins with its seq, time, actor and kind. No text can hold this mark, since its quotes are escaped.
    parted = ((line, *line[:300].partition('","kind":')) for line in reversed(lines))
    for line, head, _, rest in islice((it for it in parted if not it[-1].startswith('"stop"')), WINDOW):
        if rest.startswith(('"finish"', '"spawn"', '"flag"')) and head.count("/") < 2:
            event = json.loads(line)
            if event["kind"] == "flag":
                if isinstance(text := event["data"].get("text"), str) and text.startswith(_UNSETTLED):
                    yield {"kind": "finish", "data": {"stop": "limit", "reason": text}}
            elif event["kind"] == "spawn" or {"stop", "reason", "usage"} <= event["data"].keys():  # or it is a user's
                yield event


def _text(encoded: Any, lines: Sequence[str]) -> str:
    """A long text is spelt out only where it first appears, and may begin with a part of another."""
    if not (isinstance(encoded, dict) and "$text" in encoded):
        return str(decode_loosely(encoded))
    if isinstance(body := encoded["$text"], int):
        mark = f'{{"$text":[{body},'
        line = next((it for it in reversed(lines) if mark in it), "")
        return _text(_value_at(line, line.index(mark))[0], lines)
    return _text(body[1], lines) if len(body) == 2 else _text({"$text": body[1]}, lines)[: body[2]] + str(body[3])


def _read_end(line: str) -> Any:
    """Without an outcome's detail and conversation, which are most of the line."""
    if (at := line.find(_OUTCOME, 0, 300)) >= 0:
        after_answer = _value_at(line, at + len(_OUTCOME))[1]
        if (detail := line.find(',"detail":', after_answer)) >= 0:
            line = line[:detail] + "}}}"
    return json.loads(line)
