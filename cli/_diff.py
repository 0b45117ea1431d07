"""`callboard diff`: the turns that differ between two runs."""

from collections import Counter
from difflib import unified_diff
from typing import TYPE_CHECKING, Any

import click

from ._options import json_option, run_ids_option
from ._terminal import BadInput, count, say, say_json

if TYPE_CHECKING:
    from ..runtime import Transcript

Turns = dict[tuple[str, int], dict[str, str]]


@click.command()
@click.argument("a")
@click.argument("b", required=False)
@run_ids_option
@json_option
def diff(a: str, b: str | None, run_ids: tuple[str, ...], as_json: bool) -> None:
    """Show the turns that differ between two runs.

    A and B are transcripts or journals; one journal does, with two --run-id. Each agent's turns are paired in order,
    so it does not matter who finished first, or how long anything took.

    The exit code is 0 if the turns and the ending are the same, 1 if they are not, and 2 for bad input.
    """
    from ._recordings import open_recording, with_run_ids
    from ._results import difference_data, reading

    sources = with_run_ids(a, b, run_ids)
    if len(sources) < 2:
        raise BadInput("Give two runs: two files, or one journal and --run-id twice.")
    first, second = (open_recording(*source) for source in sources)
    a, b = (path if run_id is None else f"{path}: {run_id}" for path, run_id in sources)
    with reading():
        ours, theirs = _turns(first), _turns(second)
    turns = [
        {"agent": key[0], "turn": key[1], "a": ours.get(key), "b": theirs.get(key)}
        for key in {**ours, **theirs}
        if ours.get(key) != theirs.get(key)
    ]
    endings, event = (_ending(first), _ending(second)), first.diff(second)
    # A run of plain actors has no turns, so only its events can tell.
    same = not turns and endings[0] == endings[1] and (bool(ours) or event is None)
    if as_json:
        ending = None if endings[0] == endings[1] else dict(zip("ab", endings, strict=True))
        first_event = difference_data(event, "a", "b") or None
        say_json({"same": same, "turns": turns, "ending": ending, "first_event": first_event})
    elif same:
        bytewise = "So are the bytes." if event is None else "The recordings differ elsewhere, as in times or settings."
        say(f"The runs are the same in all {count(len(ours), 'turn')}. {bytewise}")
    elif event and not (ours or theirs):
        say(event.describe(a, b))
    else:
        _print(a, b, turns, endings)
        say(f"{len(turns):,} of {count(len({**ours, **theirs}), 'turn')} {'differs' if len(turns) == 1 else 'differ'}.")
    if not same:
        raise SystemExit(1)


def _turns(transcript: "Transcript") -> Turns:
    """In the order in which they ended. An agent's are numbered by actor, which is the order of asking."""
    events = transcript.filter("turn")
    counts, numbers = Counter[str](), {}
    for event in sorted(events, key=lambda event: (len(event.actor), event.actor)):
        counts[event.data["agent"]] += 1
        numbers[event.seq] = counts[event.data["agent"]]
    return {(event.data["agent"], numbers[event.seq]): _parts(event.data) for event in events}


def _parts(turn: dict[str, Any]) -> dict[str, str]:
    results = [note for note in turn["history"] if note["kind"] in ("result", "error")]
    return {
        "persona": turn["persona"],
        "task": turn["task"],
        "instruction": turn["instruction"],
        "inputs": "\n".join(f"{note['sender']}: {note['text']}" for note in turn["inputs"]),
        "tool_results": "\n".join(f"{note['sender']}: {note['text']}" for note in results),
        "reply": turn["reply"] or "",
        "error": turn["error"] or "",
    }


def _ending(transcript: "Transcript") -> dict[str, str]:
    from ._results import result_in
    from ._story import answer_text

    result = result_in(transcript)
    return {"stop": result["stop"], "answer": "" if result["answer"] is None else answer_text(result["answer"])}


def _print(a: str, b: str, turns: list[dict[str, Any]], endings: tuple[dict[str, str], dict[str, str]]) -> None:
    from ._story import indented, one_line

    say(f"- {a}\n+ {b}\n")
    for turn in turns:
        heading, ours, theirs = one_line(f"{turn['agent']}, turn {turn['turn']}"), turn["a"], turn["b"]
        if ours and theirs:
            say("\n".join([heading, *_changes(ours, theirs), ""]))
        else:
            only = ours or theirs
            say(f"{heading}, only in {a if ours else b}\n{indented(only['reply'] or only['error'])}\n")
    if endings[0] != endings[1]:
        say("\n".join(["The ending", *_changes(*endings), ""]))


def _changes(ours: dict[str, str], theirs: dict[str, str]) -> list[str]:
    lines = []
    for part in (part for part in ours if ours[part] != theirs[part]):
        left, right = (text.split("\n") if text else [] for text in (ours[part], theirs[part]))
        changed = [line for line in list(unified_diff(left, right, n=0, lineterm=""))[2:] if line[0] != "@"]
        lines += [f"  {part.replace('_', ' ')}:", *(f"  {line[0]} {line[1:]}" for line in changed)]
    return lines
