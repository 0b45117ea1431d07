"""`callboard show`: a recorded run as a conversation."""

from collections.abc import Iterable
from decimal import Decimal
from math import isfinite
from typing import TYPE_CHECKING, Any

import click

from ._options import json_option, run_id_option
from ._terminal import BadInput, say_json, say_prose

if TYPE_CHECKING:
    from ..runtime import Event

# To ask for one of these is no mistake, though the run has none.
_KINDS = ("turn", "tool", "route", "vote", "board", "flag", "retry", "failure", "effect", "result", "dead_letter")


@click.command()
@click.argument("file")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="Only what this agent did (repeatable).")
@click.option("--kind", "kinds", multiple=True, metavar="KIND", help="Only events such as turn or tool (repeatable).")
@click.option("--all", "everything", is_flag=True, help="Every event, messages and spawns included.")
@run_id_option
@json_option
def show(
    file: str, agents: tuple[str, ...], kinds: tuple[str, ...], everything: bool, run_id: str | None, as_json: bool
) -> None:
    """Show a run as a conversation. FILE is a transcript or a journal; none of your code is needed."""
    from ._recordings import open_recording
    from ._results import request_in, result_in
    from ._screen import print_lines
    from ._story import Line, answer_text, indented, speaker, spent, tell, verbatim

    transcript = open_recording(file, run_id)
    _check("agent", agents, map(speaker, transcript))
    _check("kind", [it for it in kinds if it not in _KINDS], (event.kind for event in transcript))
    events = [
        event
        for event in transcript
        if (not agents or speaker(event) in agents) and (event.kind in kinds if kinds else everything or tell(event))
    ]
    request, result = request_in(transcript.header["args"]), result_in(transcript)
    if as_json:
        say_json({"request": request, **result, "events": [_as_data(event, speaker(event)) for event in events]})
        return
    lines = [tell(event) or verbatim(event) for event in events]
    if agents or kinds:
        print_lines(lines)
        return
    answer = "" if result["answer"] is None else answer_text(result["answer"])
    asked = [Line("Request", text=request)] if request is not None else []
    print_lines([*asked, *lines, *([Line("Answer", text=answer)] if answer else [])])
    say_prose(f"Its stop is {result['stop']}, after {spent(result['usage'])}.\n{indented(result['reason'])}".rstrip())


def _check(what: str, wanted: Iterable[str], present: Iterable[str]) -> None:
    known = sorted(set(present))
    for name in wanted:
        if name not in known:
            raise BadInput(f"The run has no {what} {name!r}. It has: {', '.join(known[:40])}.")


def _as_data(event: "Event", agent: str) -> dict[str, Any]:
    where = {"seq": event.seq, "time": event.time, "actor": event.actor, "agent": agent}
    return {**where, "kind": event.kind, "data": _plain(event.data)}


def _plain(value: Any) -> Any:
    """As ordinary JSON, without the recording's tags."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items() if key != "$"}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return _plain(sorted(value, key=repr))
    if isinstance(value, (float, Decimal)):
        return float(value) if isfinite(value) else str(value)
    if isinstance(value, int) and value.bit_length() > 4096:
        return hex(value)
    return value if value is None or isinstance(value, (str, int)) else str(value)
