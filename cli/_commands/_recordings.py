"""`show`, `view`, `replay` and `diff`, which read transcripts and journals."""

from difflib import unified_diff
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .._errors import BadInput, explain, in_flags
from .._render._terminal import say, say_json, say_prose, warn
from .._text import answer_text, clipped, count, indented, one_line, sources, spent
from ._options import json_option, pause_collection, run_id_option, run_ids_option, team_argument

if TYPE_CHECKING:
    from .._teams._results import RunDiff
    from .._teams._source import TeamSource


@click.command()
@click.argument("file")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="Only this agent, by name or path (repeatable).")
@click.option("--kind", "kinds", multiple=True, metavar="KIND", help="Only events such as turn or tool (repeatable).")
@click.option("--all", "everything", is_flag=True, help="Every event, messages and spawns included.")
@run_id_option
@json_option
def show(
    file: str, agents: tuple[str, ...], kinds: tuple[str, ...], everything: bool, run_id: str | None, as_json: bool
) -> None:
    """Show a run as a conversation. FILE is a transcript or a journal; none of your code is needed.

    A hosted function's model call is a turn under its name, and any other request is a line with its URL and status. A
    tool's result appears with the turn in which the model was sent it. Bodies are shown only with --all --json, and
    under "All recorded fields" in the viewer.

    --json gives the result, the request, the labels of any attachments, and events, each with seq, time, actor, agent,
    kind and data.
    """
    from .._render._screen import print_lines
    from .._render._story import Line, Story, event_data, events_to_show
    from .._teams._recordings import open_recording
    from .._teams._results import attachments_in, ending_in, request_in

    transcript = open_recording(file, run_id)
    story = Story(transcript)
    events = events_to_show(transcript, story, agents, kinds, everything)
    request, result = request_in(transcript.header["args"]), ending_in(transcript)
    labels = list(map(str, attachments_in(transcript.header["args"])))
    if as_json:
        attached = {"attachments": labels} if labels else {}
        listed = [event_data(event, story.speaker(event)) for event in events]
        say_json({"request": request, **attached, **result, "events": listed})
        return
    lines = []
    for event in events:
        lines += [*([] if kinds else story.before(event)), story.tell(event) or story.in_full(event)]
    if agents or kinds:
        print_lines(lines)
        return
    answer = answer_text(result["answer"])
    asked = [Line("Request", text="\n".join([request, *labels]))] if request is not None else []
    cited = [Line("Sources", text=sources(result["citations"]))] if "citations" in result else []
    print_lines([*asked, *lines, *([Line("Answer", text=answer)] if answer else []), *cited])
    say_prose(f"Its stop is {result['stop']}, after {spent(result['usage'])}.\n{indented(result['reason'])}".rstrip())


@click.command()
@click.argument("file")
@click.argument("other", required=False)
@click.option("-o", "--out", metavar="PAGE", help="The page to write. By default, run.html or batch.html.")
@run_ids_option
@json_option
def view(file: str, other: str | None, out: str | None, run_ids: tuple[str, ...], as_json: bool) -> None:
    """Write one HTML file that explains a run or a batch. It needs none of your code, and fetches nothing.

    FILE is a transcript or a journal. With OTHER, the two runs stand side by side, opened at their first difference.
    Or FILE is a batch's folder, and OTHER that of a later batch over the same requests. Viewing changes nothing in a
    folder.

    --json gives page (its path) and bytes.
    """
    from .._teams._recordings import is_recording, open_recording, short_name, with_run_ids
    from .._viewer._batches import batch_folders, batch_page, check_page_path
    from .._viewer._page import build

    pause_collection()  # reading the events would be four times slower
    folders = batch_folders([file] if other is None else [file, other])
    if folders and run_ids:
        raise BadInput(f"{file} is a batch's folder, and --run-id is for a journal. Leave it out.")
    out = ("batch.html" if folders else "run.html") if out is None else out
    check_page_path(out)
    sources = with_run_ids(file, other, run_ids)
    if is_recording(out) or Path(out).resolve() in [Path(path).resolve() for path, _ in sources]:
        raise BadInput(f"The page would overwrite the recording {out}. Give -o another file.")
    if folders:
        batch_page(folders).write(out)
    else:
        names = [short_name(path) + ("" if run_id is None else f": {run_id}") for path, run_id in sources]
        build(names, [open_recording(*source) for source in sources], sources=sources).write(out)
    size = Path(out).stat().st_size
    if as_json:
        say_json({"page": out, "bytes": size})
    else:
        say(f"Wrote {out} ({size / 1e3:,.0f} kB). Open it in a browser.")


@click.command()
@click.argument("file")
@team_argument
@run_id_option
@json_option
def replay(file: str, source: "TeamSource", run_id: str | None, as_json: bool) -> None:
    """Replay a recording with today's team, and show the first difference.

    FILE is a transcript or a journal. It holds the request, the model, the script and the caps, so a replay needs
    no key and no network.

    --json gives the recorded result, same, events (a count), and difference: null, or seq, where, recorded, new and
    text.

    The exit code is 0 if every event is the same, however the run ended, 1 if one differs, and 2 for bad input.
    """
    from ...runtime import ReplayError
    from ...runtime._core import advice
    from .._teams._launch import replayed
    from .._teams._recordings import open_recording
    from .._teams._results import difference_data, ending_in

    recorded = open_recording(file, run_id)
    run = replayed(source, recorded, warn)
    parted = run.error if isinstance(run.error, ReplayError) else None
    result = ending_in(recorded)
    if as_json:
        difference = None
        if parted:
            difference = {**difference_data(recorded.diff(run.transcript), "recorded", "new"), "text": str(parted)}
        say_json({"same": not parted, "events": len(recorded), "difference": difference, **result})
    elif parted:
        where, *causes = str(parted).rsplit("\n", advice.field(parted, "causes", 0))  # a line for each, at the end
        say("\n".join([where, *(clipped(cause, 80) for cause in causes)]))
        if parted.__cause__ is not None:
            say(f"The new run failed: {in_flags(explain(parted.__cause__))}")
    else:
        say(f"The same as the recording, in all {count(len(recorded), 'event')}.")
        say(f"Its stop is {result['stop']}, after {spent(result['usage'])}.")
        if result["answer"] is not None:
            say(f"\n{answer_text(result['answer'])}")
    if parted:
        raise SystemExit(1)


@click.command()
@click.argument("a")
@click.argument("b", required=False)
@run_ids_option
@json_option
def diff(a: str, b: str | None, run_ids: tuple[str, ...], as_json: bool) -> None:
    """Show the turns that differ between two runs.

    A and B are transcripts or journals; one journal does, with two --run-id. Each agent's turns are paired in order,
    so it does not matter who finished first, or how long anything took.

    --json gives same, and the turns that differ, each with agent, turn, a and b. It also gives ending and first_event,
    each null if the same.

    The exit code is 0 if the turns and the ending are the same, 1 if they are not, and 2 for bad input.
    """
    from .._teams._recordings import open_recording, with_run_ids
    from .._teams._results import diff_runs, difference_data

    sources = with_run_ids(a, b, run_ids)
    if len(sources) < 2:
        raise BadInput("Give two runs: two files, or one journal and --run-id twice.")
    found = diff_runs(*(open_recording(*source) for source in sources))
    a, b = (path if run_id is None else f"{path}: {run_id}" for path, run_id in sources)
    event = found.event
    if as_json:
        first_event = difference_data(event, "a", "b") or None
        say_json({"same": found.same, "turns": found.turns, "ending": found.ending, "first_event": first_event})
    elif found.same:
        bytewise = "So are the bytes." if event is None else "The recordings differ elsewhere, as in times or settings."
        say(f"The runs are the same in all {count(found.total, 'turn')}. {bytewise}")
    elif event and not found.total:
        say(event.describe(a, b))
    else:
        _print_diff(a, b, found)
    if not found.same:
        raise SystemExit(1)


def _print_diff(a: str, b: str, found: "RunDiff") -> None:
    say(f"- {a}\n+ {b}\n")
    for turn in found.turns:
        heading, ours, theirs = one_line(f"{turn['agent']}, turn {turn['turn']}"), turn["a"], turn["b"]
        if ours and theirs:
            say("\n".join([heading, *_changes(ours, theirs), ""]))
        else:
            only = ours or theirs
            say(f"{heading}, only in {a if ours else b}\n{indented(only['reply'] or only['error'])}\n")
    if found.ending:
        say("\n".join(["The ending", *_changes(found.ending["a"], found.ending["b"]), ""]))
    say(f"{len(found.turns):,} of {count(found.total, 'turn')} {'differs' if len(found.turns) == 1 else 'differ'}.")


def _changes(ours: dict[str, str], theirs: dict[str, str]) -> list[str]:
    lines = []
    for part in (part for part in ours if ours[part] != theirs[part]):
        left, right = (text.split("\n") if text else [] for text in (ours[part], theirs[part]))
        changed = [line for line in list(unified_diff(left, right, n=0, lineterm=""))[2:] if line[0] != "@"]
        lines += [f"  {part.replace('_', ' ')}:", *(f"  {line[0]} {line[1:]}" for line in changed)]
    return lines
