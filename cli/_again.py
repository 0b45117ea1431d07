"""Builds the call that an earlier run made, from its header."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attrs import evolve

from ..runtime import Journal, StoredRun
from ._launch import Launch
from ._outputs import check_record
from ._program import Program, completed, name_of
from ._recordings import is_journal
from ._results import plain_arguments
from ._settings import RunSettings, recorded_settings
from ._source import TeamSource
from ._terminal import BadInput


def recorded_call(
    source: TeamSource, args: Sequence[Any], base_url: str | None = None, stream: bool = False, offline: bool = False
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    if (settings := recorded_settings(args)) is not None:
        return Program(source, settings, base_url, stream, offline=offline), (settings,)
    # Python started it, and called the team itself.
    team = Program(source, completed(source, RunSettings(), None), base_url, offline=offline).team
    return team, plain_arguments(args)


def go_on(
    source: TeamSource,
    journal: str,
    run: StoredRun,
    answers: Mapping[str, Any],
    *,
    base_url: str | None,
    no_stream: bool,
    record: str | None,
    quiet: bool,
    as_json: bool,
) -> None:
    settings = recorded_settings(run.args)
    if settings and settings.own_server and base_url is None and run.status not in ("done", "cancelled"):
        raise BadInput("The run was started with --base-url, which a journal does not keep. Give it again.")
    check_record(record, [journal])
    main, args = recorded_call(source, run.args, base_url, stream=not no_stream)
    if (name := name_of(main)) != run.main:
        raise BadInput(f"The run {run.id} is of {run.main}, but {source.name} gives {name}. Name the same team.")
    Launch(
        source=source,
        main=main,
        args=args,
        own_server=base_url is not None,
        record=record,
        journal=journal,
        run_id=run.id,
        answers=answers,
        quiet=quiet,
        as_json=as_json,
    ).go()


def with_starting_day(settings: RunSettings, journal: str, run_id: str) -> RunSettings:
    """With the day on which the run began, if it has, so that the same command resumes it on any other."""
    if settings.variables.get("date") != datetime.date.today().isoformat() or not is_journal(journal):
        return settings
    try:
        before = recorded_settings(Journal(journal).run(run_id).args)
    except LookupError:  # it has not begun
        return settings
    if before is None or "date" not in before.variables:
        return settings
    return evolve(settings, variables={**settings.variables, "date": before.variables["date"]})
