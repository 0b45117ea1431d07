"""Shows forks while they go, and says how they ended, what they paid, and how to look at them."""

import asyncio
import shlex
from collections.abc import Sequence
from functools import partial

from .._batch._forks import ForkTrials
from .._batch._report import Line, in_words
from .._text import answer_text, count, dollars, indented, shortened, spent
from ._screen import screen_for
from ._terminal import progress_bar, say, say_prose
from ._watch import on_screen


def watch_one(trials: ForkTrials, quiet: bool) -> list[Line]:
    screen = screen_for(quiet)
    try:
        return [asyncio.run(on_screen(partial(trials.one, trials.paths[0]), screen))]
    finally:
        screen.close()


def watch_many(trials: ForkTrials, quiet: bool) -> list[Line]:
    with progress_bar("Forks", len(trials.paths), show=not quiet) as advance:
        return asyncio.run(trials.all(advance))


def say_one(line: Line, again: Sequence[str]) -> None:
    """`again` is what follows FILE in the command, without its point and answer."""
    stop = line["stop"]
    heading = {"done": "Done in", "waiting": "Waiting, after"}.get(stop, f"Stopped ({stop}) after")
    say_prose(f"{heading} {spent(line['usage'])}. {_paid([line])}\n{indented(line['reason'])}".rstrip(), err=True)
    for question in line["questions"]:
        answer = "yes" if question["expects"] == "bool" else "ANSWER"
        command = "callboard", "fork", line["recording"], *again, "--at", str(question["seq"]), "--answer", answer
        say_prose(indented(question["text"]), err=True)
        say(f"Answer with:\n  {shlex.join(command)}", err=True)
    if "score" in line:
        say_prose(f"Its score: {_score(line)}.", err=True)


def say_answer(line: Line) -> None:
    if line["answer"] is not None:
        (say_prose if isinstance(line["answer"], str) else say)(answer_text(line["answer"]))


def say_all(lines: Sequence[Line], interval: tuple[float, float] | None) -> None:
    for line in lines:
        said = shortened(answer_text(line["answer"]), 60) if line["stop"] == "done" else shortened(line["reason"], 600)
        said = said or shortened("; ".join(it["text"] for it in line["questions"]), 200)
        score = f"score {_score(line)}  " if "score" in line else ""
        say(f"{line['recording']}  {line['stop']}  {score}{said}".rstrip())
    passed, verb = sum(it["passed"] for it in lines), "passed" if "score" in lines[0] else "ended done"
    say_prose(
        f"\n{passed:,} of {count(len(lines), 'fork')} {verb} (95% interval: {in_words(interval)}). {_paid(lines)}"
    )


def say_how_to_view(file: str, run_id: str | None, path: str) -> None:
    command = "callboard", "view", file, path, *(() if run_id is None else ("--run-id", run_id))
    say(f"See it beside the original with:\n  {shlex.join(command)}", err=True)


def _score(line: Line) -> str:
    return (
        f"none ({shortened(line.get('score_error', 'not scored'), 200)})"
        if line["score"] is None
        else f"{line['score']:g}"
    )


def _paid(lines: Sequence[Line]) -> str:
    usages = [it[name] for it in lines for name in ("paid", "judge_usage") if it.get(name)]
    if not (calls := sum(it["model_calls"] for it in usages)):
        return "No turn was paid for anew."
    prices = [it["usd"] for it in usages]
    return f"Paid for anew: {count(calls, 'model call')}, {dollars(None if None in prices else sum(prices))}."
