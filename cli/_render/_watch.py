"""Shows a run while it goes, puts its questions to the person at the terminal, and says how it ended."""

import asyncio
import datetime as dt
import os
import shlex
import sys
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from typing import Any, TypeVar

from ...runtime import AnswerError, Question, Remote, Run
from ...runtime._core import advice
from .._errors import explain, in_flags
from .._passwords import as_typed, is_url
from .._teams._answers import OTHER_ANSWERS, read_answer, wanted
from .._teams._launch import Launch
from .._teams._results import question_data, result_in, still_awaited, stop_and_reason
from .._text import answer_text, indented, moment, sources, spent
from ._screen import Screen, screen_for
from ._terminal import say, say_json, say_prose

T = TypeVar("T")


def watch(launch: Launch, quiet: bool, as_json: bool) -> None:
    """Ends the process with exit code 1, unless the run ended `done`."""
    screen, run, answer, earlier = Screen(), None, None, None
    try:
        with redirect_stdout(sys.stderr):
            run = launch.simulated()
            screen = screen_for(quiet, (earlier := launch.journaled()) or ())
            if run is None:
                run = asyncio.run(on_screen(launch.live, screen))
            else:
                for event in run.transcript:
                    screen.follow(event)
        if run.status == "done" and sys.stdout.isatty() and not as_json:
            answer = result_in(run.transcript)["answer"]
    except (KeyboardInterrupt, EOFError):
        run = None
    finally:
        screen.close(answer)
    if run is None:
        _say_interrupted(launch, screen.tally.totals, screen.has_followed or earlier is not None, as_json)
    if run is None or _say_ending(launch, run, quiet, as_json) != "done":
        raise SystemExit(1)


async def on_screen(live: Callable[..., Awaitable[T]], screen: Screen) -> T:
    """`live` takes the listeners of a live run."""
    # Not sys.stderr, in whose place rich has put a proxy by now.
    if os.name != "posix" or not all(stream and stream.isatty() for stream in (sys.stdin, sys.__stderr__)):
        return await live(on_event=screen.follow)
    remote, one_at_a_time = Remote(), asyncio.Lock()

    async def ask(question: Question) -> None:
        async with one_at_a_time:
            with screen.paused():
                await _ask(question, remote)

    return await live(on_event=screen.follow, on_question=ask, remote=remote)


async def _ask(question: Question, remote: Remote) -> None:
    say(f"Question:\n{indented(question.text)}", err=True)
    if question.tool is not None:
        say(f"You may answer {wanted(question)}.", err=True)
    while any(it.id == question.id for it in remote.questions):
        say(f"Your answer ({_in_short(question)}): ", err=True, end="")
        try:
            remote.answer(question.id, read_answer(question, await _line()))
        except AnswerError as error:
            say(advice.field(error, "problem", str(error)), err=True)
        finally:
            say(err=True)


def _in_short(question: Question) -> str:
    return "yes or no" if question.expects == "bool" else wanted(question)


async def _line() -> str:
    """Waits without a thread, so that Ctrl-C and an expiry end the wait."""
    loop, stdin, ready = asyncio.get_running_loop(), sys.stdin.fileno(), asyncio.Event()
    loop.add_reader(stdin, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(stdin)
    if not (line := os.read(stdin, 65536)):
        raise EOFError
    return line.decode(sys.stdin.encoding, "replace").rstrip("\r\n")


def _say_ending(launch: Launch, run: Run[Any], quiet: bool, as_json: bool) -> str:
    """Gives the run's stop."""
    result = result_in(run.transcript)
    if run.error is not None:
        if os.environ.get("CALLBOARD_TRACEBACK"):
            raise run.error
        result["reason"] = explain(run.error)
    result["reason"] = in_flags(result["reason"])
    stop, usage = result["stop"], spent(result["usage"])
    wakes_at = launch.wakes_at() if run.status == "waiting" else None
    if run.status == "waiting":
        _say_waiting(launch, run, usage, wakes_at)
    elif stop != "done":
        say_prose(f"Stopped ({stop}) after {usage}.\n{indented(result['reason'])}".rstrip(), err=True)
        if run.status == "failed" and launch.journal is not None:
            say(f"Once that is mended, go on with:\n  {_command(launch, 'resume')}", err=True)
        elif stop == "failed" and launch.journal is not None:
            say(f"If a provider was down, go on with:\n  {_command(launch, 'resume', '--retry')}", err=True)
        if result["answer"] is not None and not as_json:
            say("The best work so far follows.", err=True)
    elif not quiet:
        say_prose(f"Done in {usage}." + (f"\nRun id: {launch.run_id}" if launch.journal else ""), err=True)
    if stop == "done" and (work := stop_and_reason(run.transcript))[0] != "done":
        say_prose(
            f"The function returned, but its team had stopped ({work[0]}).\n{indented(in_flags(work[1]))}", err=True
        )
    if as_json:
        questions = [question_data(question) for question in run.questions]
        ending = {"run_id": launch.run_id, "questions": questions, "digest": run.transcript.digest}
        say_json({**result, **ending, **({} if wakes_at is None else {"wakes_at": wakes_at.isoformat()})})
    elif result["answer"] is not None:
        if sys.stdout.isatty() and not quiet:
            say(err=True)
        # JSON that is broken into lines could not be copied.
        (say_prose if isinstance(result["answer"], str) else say)(answer_text(result["answer"]))
    if "citations" in result and not as_json:
        say(f"Sources:\n{indented(sources(result['citations']))}", err=True)
    return stop


def _say_waiting(launch: Launch, run: Run[Any], usage: str, wakes_at: dt.datetime | None) -> None:
    if not run.questions and still_awaited(run.transcript) == {"wall_sleep"}:
        say(f"Sleeping{f' until {moment(wakes_at)}' if wakes_at else ''}, after {usage}.", err=True)
    else:
        say(f"Waiting for {'a person' if run.questions else 'a message'}, after {usage}.", err=True)
        if wakes_at is not None:
            say(f"It wakes by itself at {moment(wakes_at)}.", err=True)
    if wakes_at is not None:
        say(f"A worker wakes it then. Without one, go on after that with:\n  {_command(launch, 'resume')}", err=True)
    for question in run.questions:
        which = ("--question", question.id) if len(run.questions) > 1 else ()
        command = _command(launch, "answer", "yes" if question.expects == "bool" else "ANSWER", *which)
        say_prose(indented(question.text), err=True)
        if question.tool is not None:
            say_prose(OTHER_ANSWERS, err=True)
        say(f"Answer ({_in_short(question)}) with:\n  {command}", err=True)


def _say_interrupted(launch: Launch, usage: dict[str, Any], has_begun: bool, as_json: bool) -> None:
    kept = f"\nThe recording is in {launch.record}." if launch.record and os.path.exists(launch.record) else ""
    say_prose(f"\nInterrupted after {spent(usage)}.{kept}", err=True)
    # A database is not asked: it may be the wait for it that was interrupted.
    if has_begun if is_url(launch.journal or "") else launch.journaled() is not None:
        say(f"Go on with:\n  {_command(launch, 'resume')}", err=True)
    elif launch.journal is None:
        say("To be able to resume a run, start it with --journal FILE.", err=True)
    if as_json:
        result = {"answer": None, "stop": "interrupted", "reason": "", "usage": usage}
        say_json({**result, "run_id": launch.run_id, "questions": [], "digest": None})


def _command(launch: Launch, name: str, *words: str) -> str:
    """A command to copy."""
    tools = [word for it in launch.source.tools for word in ("--tools", it)]
    address = ("--base-url", "URL") if launch.base_url is not None else ()  # the real one may hold a password
    team = launch.source.name if launch.name is None else f"{launch.name}={launch.source.name}"
    line = "callboard", name, launch.journal, team, *words, "--run-id", launch.run_id, *tools, *address
    needs = "PGPASSWORD=... " if launch.journal and as_typed(launch.journal) != launch.journal else ""
    return needs + shlex.join(word for word in line if word is not None)
