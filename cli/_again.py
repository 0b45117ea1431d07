"""Builds the call that an earlier run made, from its header."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from attrs import evolve

from ..runtime import Journal, StoredRun
from ._files import check_record
from ._program import Program, completed
from ._recordings import is_journal
from ._results import plain_arguments
from ._running import Launch
from ._settings import RunSettings, recorded_settings
from ._source import TeamSource
from ._terminal import BadInput


def recorded_call(
    source: TeamSource, args: Sequence[Any], base_url: str | None = None, stream: bool = False, offline: bool = False
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    if (settings := recorded_settings(args)) is not None:
        return Program(source, settings, base_url, stream, offline=offline), (settings,)
    return Program(source, completed(source, RunSettings(), None), base_url, offline=offline).team, plain_arguments(
        args
    )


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
    if (name := getattr(main, "name", None) or getattr(main, "__name__", "main")) != run.main:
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


def as_of_its_start(settings: RunSettings, journal: str, run_id: str) -> RunSettings:
    """With the day on which the run began, if it has, so that the same command resumes it on any other."""
    with suppress(LookupError):
        before = recorded_settings(Journal(journal).run(run_id).args) if is_journal(journal) else None
        if before is not None and settings.variables["date"] == datetime.date.today().isoformat():
            return evolve(settings, variables={**settings.variables, "date": before.variables["date"]})
    return settings
