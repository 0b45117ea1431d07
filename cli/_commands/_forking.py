"""`fork`."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from .._passwords import as_typed
from .._render._terminal import say, say_json, warn
from ._options import COUNT, name_and_value, record_option, run_id_option, run_options, team_argument, watch_options

if TYPE_CHECKING:
    from .._stored import RunSettings
    from .._teams._source import TeamSource


@click.command()
@click.argument("file")
@team_argument
@click.option("--at", required=True, metavar="TURN|SEQ", help="A turn to take again, such as clerk:2, or an event.")
@click.option("--answer", type=as_typed, metavar="TEXT", help="Put this in by hand, for that turn, effect or question.")
@click.option("--allow", multiple=True, metavar="NAME", help="An effect that may run for real (repeatable).")
@click.option(
    "--stand-in",
    "stand_ins",
    type=name_and_value,
    multiple=True,
    metavar="NAME=VALUE",
    help="What an effect or a tool gives from there on, as text or JSON (repeatable).",
)
@click.option("--times", type=COUNT, default=1, metavar="N", help="Make so many forks, and count those that pass.")
@click.option("--expect", type=as_typed, metavar="TEXT", help="A fork passes if this is its answer.")
@click.option("--score", metavar="MODULE:NAME", help="A fork passes if this function or judge gives it 1.")
@run_id_option
@run_options
@record_option
@watch_options
def fork(
    file: str,
    source: "TeamSource",
    settings: "RunSettings",
    times: int,
    expect: str | None,
    score: str | None,
    run_id: str | None,
    record: str | None,
    no_stream: bool,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Go on from a turn or an event of a recording, with today's team. FILE is a transcript or a journal.

    Before that point the recording answers. After it models are really called, but an effect is answered by the
    recording or by --stand-in, and runs for real only under --allow.

    The options of the recorded run hold, unless you give others. --base-url and --no-stream are not recorded, and
    another --model drops the recorded price. A cap is for each fork, and counts the turns before the point. A hosted
    function's --script holds its replies from the point on, but an agent's holds all of them.

    --answer is a turn's reply, or an effect's result as text or JSON. For a call of a tool, give JSON as in a script:
    {"call": "refund", "arguments": {"cents": 5}}. For an approval, give yes, no, "no: REASON" or "yes cents=5".

    Each fork is written to a new file in this folder, such as run.fork-1.jsonl, unless --record names one. Under
    --allow, several forks go one at a time, and each reuses the acts of those before it. A scorer's row has only
    "request". A judge is recorded beside the fork, and --max-usd caps it apart.

    --json gives at (an event's seq), passed (a count), its interval, and forks. Each has the result, passed, paid (the
    usage that was paid for anew), recording, digest, questions with their seq, and its score if it has one.

    The exit code is 0 if every fork ends done and passes, 2 for bad input, and otherwise 1.
    """
    from .._batch._forks import ForkTrials
    from .._batch._scorers import Scorer
    from .._batch._statistics import interval_of
    from .._render import _forks as render
    from .._teams._forks import Forks, files_for
    from .._teams._recordings import open_recording

    recorded = open_recording(file, run_id)
    forks = Forks(recorded, source, settings, stream=times == 1 and not no_stream, warn=warn, **options)
    try:
        with redirect_stdout(sys.stderr):
            scorer = None if score is None else Scorer(score)
            trials = ForkTrials(forks, files_for(times, record, file, run_id), expect, scorer, settings.max_usd)
            lines = list(map(trials.scored, (render.watch_one if times == 1 else render.watch_many)(trials, quiet)))
    except (KeyboardInterrupt, EOFError):
        say("\nInterrupted. What each fork had done is in its file.", err=True)
        raise SystemExit(1) from None
    passed = [line["passed"] for line in lines]
    interval = interval_of([float(it)] for it in passed)
    if times == 1:
        render.say_one(lines[0], forks.words)
    elif not as_json:
        render.say_all(lines, interval)
    if not quiet:
        render.say_how_to_view(file, run_id, min(lines, key=lambda it: it["passed"])["recording"])
    if as_json:
        say_json({"at": forks.point.seq, "passed": sum(passed), "interval": interval, "forks": lines})
    elif times == 1:
        render.say_answer(lines[0])
    raise SystemExit(0 if all(passed) else 1)
