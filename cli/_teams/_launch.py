"""Starts a run, goes on with one in a journal, or replays one."""

import datetime
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any, TypeVar

from attrs import Factory, define, evolve

from ...actors import Conversation
from ...runtime import Journal, RecordingError, Run, StoredRun, Transcript, decode, live, replay, simulate
from .._errors import BadInput
from .._stored import RunSettings, recorded_settings
from ._answers import pick_question, read_answer
from ._detached import RETRIABLE
from ._program import OnWarning, TeamProgram, name_of, new_settings
from ._recordings import check_record, is_away, is_journal, journal_at, journal_to_write, path_or, pick_run
from ._results import sleeps_until
from ._source import TeamSource

T = TypeVar("T")

_RESUMABLE = ("interrupted", "waiting", "failed", "queued", "aside")


@define(kw_only=True)
class Launch:
    """One run, as the options describe it. `begin`, `resume` or `answer` builds its call."""

    source: TeamSource
    name: str | None  # of NAME=TEAM
    base_url: str | None
    no_stream: bool
    record: str | None
    journal: str | None
    run_id: str | None
    warn: OnWarning
    seed: int | None = None
    accept: tuple[str, ...] = ()
    retry: bool = False
    _main: Any = None
    _args: tuple[Any, ...] = ()
    _answers: dict[str, Any] = Factory(dict)

    def begin(self, settings: RunSettings, request: Callable[[], str], here: bool = True) -> None:
        """`request` is called last, so that nobody types one for a team that cannot be built.

        A run that is not to be run `here` needs no key here.
        """
        if self.run_id is not None and self.journal is None:
            raise BadInput("--run-id names a run in a journal. Give --journal FILE too.")
        check_record(self.record, [self.journal])
        if self.journal is not None:
            journal_to_write("--journal", self.journal, [self.source.name])
        if self.journal is not None and self.run_id is not None:
            settings = _with_starting_day(settings, self.journal, self.run_id)
        elif self.journal:
            self.run_id = os.urandom(4).hex()
        stream = not self.no_stream
        self._main = TeamProgram(self.source, settings, self.base_url, stream, not here, self.warn, self.name)
        if self.journal is not None:
            self._main.check_can_go_live("A run with a journal is live")
        self._args = (evolve(settings, request=request()),)

    async def queue(self, session: str | None) -> StoredRun:
        """Leaves the run that `begin` built to the workers."""
        start = journal_at(self.journal or "").start
        handle = await start(self._main.name, *self._args, run_id=self.run_id, session=session, seed=self.seed or 0)
        return await handle.info()

    def resume(self) -> None:
        def likely(run: StoredRun) -> bool:
            return run.stop in RETRIABLE if self.retry else run.status in _RESUMABLE

        self._go_on(pick_run(self.journal or "", self.run_id, likely))

    def answer(self, which: str | None, text: str, changes: Sequence[str], reason: str | None) -> None:
        run = pick_run(self.journal or "", self.run_id, lambda run: bool(run.questions))
        question = pick_question(run, which)
        self._answers = {question.id: read_answer(question, text, changes, reason)}
        self._go_on(run)

    def _go_on(self, run: StoredRun) -> None:
        settings = recorded_settings(run.args)
        has_ended = run.status in ("done", "cancelled") and not self.retry
        if settings and settings.own_server and self.base_url is None and not has_ended:
            raise BadInput("The run was started with --base-url, which a journal does not keep. Give it again.")
        check_record(self.record, [self.journal])
        source, options = self.source, {"base_url": self.base_url, "on_warning": self.warn, "name": self.name}
        main, args = recorded_call(source, run.args, not self.no_stream, **options)
        if (name := self.name or name_of(main)) != run.main:
            raise BadInput(f"The run {run.id} is of {run.main}, but {source.name} gives {name}. Name the same team.")
        self.run_id, self._main, self._args = run.id, main, args

    def simulated(self) -> Run[Any] | None:
        """None if the run has to be live, as when it needs something from outside."""
        if self.journal is not None or self._main.has_models:
            return None
        options = {"record": path_or(self.record, "memory"), "stand_ins": self._main.stand_ins}
        run: Run[Any] = simulate(self._main, *self._args, seed=self.seed or 0, check=False, **options)
        return None if self._main.needs_the_world(run) else run

    async def live(self, **listeners: Any) -> Run[Any]:
        return await live(
            self._main,
            *self._args,
            journal=None if self.journal is None else journal_at(self.journal),
            run_id=self.run_id,
            answers=self._answers,
            record=self.record,
            seed=self.seed,
            check=False,
            accept=self.accept,
            retry=self.retry,
            **listeners,
        )

    def journaled(self) -> Transcript | None:
        if self.journal is None or self.run_id is None:
            return None
        return _if_begun(self.journal, lambda journal: journal.transcript(self.run_id or ""))

    def wakes_at(self) -> datetime.datetime | None:
        return None if self.journal is None else sleeps_until(journal_at(self.journal).run(self.run_id or ""))


def recorded_call(source: TeamSource, args: Sequence[Any], stream: bool, **options: Any) -> tuple[Any, Any]:
    """The call that an earlier run made, from its header's arguments. `options` go to `TeamProgram`."""
    if (settings := recorded_settings(args)) is not None:
        return TeamProgram(source, settings, stream=stream, **options), (settings,)
    # Python started it, and called the team itself.
    team = TeamProgram(source, new_settings(source), **options).team
    try:
        return team, tuple(decode(arg, Conversation) for arg in args)
    except RecordingError:
        raise RecordingError(
            "The run was started from Python, with arguments that are not plain data. Go on with it from Python."
        ) from None


def replayed(source: TeamSource, recorded: Transcript, warn: OnWarning) -> Run[Any]:
    main, args = recorded_call(source, recorded.header["args"], False, offline=True, on_warning=warn)
    with redirect_stdout(sys.stderr):
        return replay(recorded, main, *args, check=False)


def _if_begun(path: str, read: Callable[[Journal], T]) -> T | None:
    try:
        return read(journal_at(path))
    except RecordingError as error:
        if is_away(error):
            raise
        return None  # it has not begun; anything worse is for `live` to report


def _with_starting_day(settings: RunSettings, journal: str, run_id: str) -> RunSettings:
    """With the day on which the run began, if it has, so that the same command resumes it on any other."""
    if settings.variables.get("date") != datetime.date.today().isoformat() or not is_journal(journal):
        return settings
    before = _if_begun(journal, lambda opened: recorded_settings(opened.run(run_id).args))
    if before is None or "date" not in before.variables:
        return settings
    return evolve(settings, variables={**settings.variables, "date": before.variables["date"]})
