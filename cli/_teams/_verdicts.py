"""The check before a deploy: what a resume would make of each unfinished run."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from attrs import evolve

from ...patterns import TeamFileError
from ...runtime import ResumeCheck, StoredRun, rehearse
from .._errors import BadInput
from .._stored import recorded_settings
from ._program import OnWarning, TeamProgram, new_settings
from ._recordings import open_journal, pick_run
from ._source import TeamSource


def verdicts(
    path: str, source: TeamSource, name: str | None, run_id: str | None, accept: Sequence[str], warn: OnWarning
) -> list[ResumeCheck]:
    journal, programs = open_journal(path), dict[str, TeamProgram]()

    def verdict(run: StoredRun) -> list[ResumeCheck]:
        recorded = recorded_settings(run.args)
        settings = evolve(recorded, request="") if recorded else new_settings(source)
        try:
            if (program := programs.get(repr(settings))) is None:
                program = TeamProgram(source, settings, offline=True, on_warning=warn, name=name)
                programs[repr(settings)] = program
        except (BadInput, TeamFileError) as error:
            return [ResumeCheck(run.id, "refused", f"The team cannot be built as this run had it. {error}")]
        call: tuple[Any, ...] = (program, recorded) if recorded else (program.team,)  # Python calls the team itself
        return rehearse(journal, {program.name: call[0]}, *call[1:], run_id=run.id, accept=accept)

    runs = journal.runs() if run_id is None else [pick_run(path, run_id)]
    with redirect_stdout(sys.stderr):
        found = [it for run in runs if run.status not in ("done", "cancelled") for it in verdict(run)]
    names = {program.name for program in programs.values()}
    if names and names.isdisjoint(run.main for run in runs):  # a gate must not open for a renamed team
        raise BadInput(
            f"The run {runs[-1].id} is of {runs[-1].main}, but {source.name} gives {min(names)}. Name the same team."
        )
    return found
