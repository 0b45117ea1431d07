"""Carries out `run`, `resume` and `answer`, and says how the run ended."""

import asyncio
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from typing import Any

from attrs import field, frozen

from ..runtime import Journal, MissingStandIn, RecordingError, Run, Transcript, live, simulate
from ._advice import in_flags
from ._asking import Prompter, can_ask, question_data, wanted
from ._outputs import as_path
from ._results import result_in
from ._screen import Screen, screen_for
from ._source import TeamSource
from ._story import Tally, answer_text, indented, spent
from ._terminal import command_line, explain, say, say_json, say_prose


@frozen(kw_only=True)
class Launch:
    """One run to make or to go on with. With `try_simulating` it is simulated, if it needs nothing from outside."""

    source: TeamSource
    main: Callable[..., Any]
    args: tuple[Any, ...]
    try_simulating: bool = False
    own_server: bool = False
    seed: int | None = None
    record: str | None = None
    journal: str | None = None
    run_id: str | None = None
    answers: Mapping[str, Any] = field(factory=dict)
    quiet: bool = False
    as_json: bool = False

    def go(self) -> None:
        """Ends the process with exit code 1, unless the run ended `done`."""
        screen, run, answer = Screen(), None, None
        try:
            with redirect_stdout(sys.stderr):
                run = self._simulated() if self.try_simulating and self.journal is None else None
                screen = screen_for(self.quiet, self._journaled() or ())
                if run is None:
                    run = asyncio.run(self._live(screen))
                else:
                    for event in run.transcript:
                        screen.follow(event)
            if run.status == "done" and sys.stdout.isatty() and not self.as_json:
                answer = result_in(run.transcript)["answer"]
        except (KeyboardInterrupt, EOFError):
            run = None
        finally:
            screen.close(answer)
        if run is None:
            self._say_interrupted(screen.tally)
        if run is None or self._report(run) != "done":
            raise SystemExit(1)

    def _simulated(self) -> Run[Any] | None:
        keep = "memory" if self.record is None else as_path(self.record)
        run: Run[Any] = simulate(self.main, *self.args, seed=self.seed or 0, check=False, record=keep)
        return None if isinstance(run.error, MissingStandIn) else run

    async def _live(self, screen: Screen) -> Run[Any]:
        prompter = Prompter(screen) if can_ask() else None
        return await live(
            self.main,
            *self.args,
            journal=self.journal,
            run_id=self.run_id,
            answers=self.answers,
            record=self.record,
            seed=self.seed,
            on_event=screen.follow,
            on_question=prompter.ask if prompter else None,
            remote=prompter.remote if prompter else None,
            check=False,
        )

    def _report(self, run: Run[Any]) -> str:
        """Says how the run ended, and gives its stop."""
        result = result_in(run.transcript)
        if run.error is not None:
            if os.environ.get("CALLBOARD_TRACEBACK"):
                raise run.error
            result["reason"] = explain(run.error)
        result["reason"] = in_flags(result["reason"])
        stop, usage = result["stop"], spent(result["usage"])
        if run.status == "waiting":
            self._say_waiting(run, usage)
        elif stop != "done":
            say_prose(f"Stopped ({stop}) after {usage}.\n{indented(result['reason'])}".rstrip(), err=True)
            if run.status == "failed" and self.journal is not None:
                say(f"Once that is mended, go on with:\n  {self._command('resume')}", err=True)
            if result["answer"] is not None and not self.as_json:
                say("The best work so far follows.", err=True)
        elif not self.quiet:
            say_prose(f"Done in {usage}." + (f"\nRun id: {self.run_id}" if self.journal else ""), err=True)
        if self.as_json:
            questions = [question_data(question) for question in run.questions]
            say_json({**result, "run_id": self.run_id, "questions": questions, "digest": run.transcript.digest})
        elif result["answer"] is not None:
            if sys.stdout.isatty() and not self.quiet:
                say(err=True)
            # JSON that is broken into lines could not be copied.
            (say_prose if isinstance(result["answer"], str) else say)(answer_text(result["answer"]))
        return stop

    def _say_waiting(self, run: Run[Any], usage: str) -> None:
        say(f"Waiting for {'a person' if run.questions else 'a message'}, after {usage}.", err=True)
        for question in run.questions:
            which = ("--question", question.id) if len(run.questions) > 1 else ()
            command = self._command("answer", "yes" if question.expects == "bool" else "ANSWER", *which)
            say_prose(indented(question.text), err=True)
            say(f"Answer ({wanted(question)}) with:\n  {command}", err=True)

    def _say_interrupted(self, tally: Tally) -> None:
        kept = f"\nThe recording is in {self.record}." if self.record and os.path.exists(self.record) else ""
        say_prose(f"\nInterrupted after {spent(tally.totals)}.{kept}", err=True)
        if self._journaled() is not None:
            say(f"Go on with:\n  {self._command('resume')}", err=True)
        else:
            say("To be able to resume a run, start it with --journal FILE.", err=True)
        if self.as_json:
            result = {"answer": None, "stop": "interrupted", "reason": "", "usage": tally.totals}
            say_json({**result, "run_id": self.run_id, "questions": [], "digest": None})

    def _journaled(self) -> Transcript | None:
        if self.journal is None or self.run_id is None:
            return None
        try:
            return Journal(self.journal).transcript(self.run_id)
        except RecordingError:  # it has not begun; anything worse is for `live` to report
            return None

    def _command(self, name: str, *words: str) -> str:
        tools = [word for it in self.source.tools for word in ("--tools", it)]
        address = ("--base-url", "URL") if self.own_server else ()  # not shown, since it may hold a password
        return command_line(name, self.journal, self.source.name, *words, "--run-id", self.run_id, *tools, *address)
