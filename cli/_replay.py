"""`callboard replay`: runs today's team against a recording."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from ._advice import in_flags
from ._options import json_option, run_id_option, team_argument
from ._terminal import count, explain, say, say_json

if TYPE_CHECKING:
    from ._source import TeamSource


@click.command()
@click.argument("file")
@team_argument
@run_id_option
@json_option
def replay(file: str, source: "TeamSource", run_id: str | None, as_json: bool) -> None:
    """Replay a recording with today's team, and show the first difference.

    FILE is a transcript or a journal. It holds the request, the model, the script and the caps, so a replay needs
    no key and no network.

    The exit code is 0 if every event is the same, however the run ended, 1 if one differs, and 2 for bad input.
    """
    from ..runtime import ReplayError, replay
    from ._again import recorded_call
    from ._recordings import open_recording
    from ._results import difference_data, result_in
    from ._story import answer_text, clipped, spent

    recorded = open_recording(file, run_id)
    main, args = recorded_call(source, recorded.header["args"], offline=True)
    with redirect_stdout(sys.stderr):
        run: Any = replay(recorded, main, *args, check=False)
    parted = run.error if isinstance(run.error, ReplayError) else None
    result = result_in(recorded)
    if as_json:
        difference = None
        if parted:
            difference = {**difference_data(recorded.diff(run.transcript), "recorded", "new"), "text": str(parted)}
        say_json({"same": not parted, "events": len(recorded), "difference": difference, **result})
    elif parted:
        where, heading, causes = str(parted).partition("\nWhat led there:\n")
        say(where + heading + "\n".join(clipped(cause, 80) for cause in causes.split("\n")))
        if parted.__cause__ is not None:
            say(f"The new run failed: {in_flags(explain(parted.__cause__))}")
    else:
        say(f"The same as the recording, in all {count(len(recorded), 'event')}.")
        say(f"Its stop is {result['stop']}, after {spent(result['usage'])}.")
        if result["answer"] is not None:
            say(f"\n{answer_text(result['answer'])}")
    if parted:
        raise SystemExit(1)
