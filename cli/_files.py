"""The journal that a command goes on with, and the files that it writes."""

import os
from collections.abc import Callable, Iterable

from ..runtime import Journal, RecordingError, StoredRun
from ._recordings import is_journal, is_recording
from ._terminal import BadInput

_LISTED = 8


def open_journal(path: str) -> Journal:
    if not os.path.exists(path):
        raise RecordingError(f"There is no journal {path}. A run keeps one when it is given --journal.")
    if not is_journal(path):
        raise RecordingError(f"{path} is not a journal. A run keeps one when it is given --journal, not --record.")
    return Journal(path)


def pick_run(path: str, run_id: str | None, likely: Callable[[StoredRun], bool] = lambda run: True) -> StoredRun:
    """The run with this id. Without one, the only run, or the only likely one."""
    journal = open_journal(path)
    if run_id is not None:
        return journal.run(run_id)
    runs = journal.runs()
    if not runs:
        raise RecordingError(f"The journal {path} has no runs.")
    candidates = [run for run in runs if likely(run)] or runs
    if len(candidates) > 1:
        ids = ", ".join(run.id for run in candidates[:_LISTED]) + ", ..." * (len(candidates) > _LISTED)
        raise RecordingError(f"The journal {path} has several runs. Name one with --run-id: {ids}")
    return candidates[0]


def check_record(path: str | None, inputs: Iterable[str | None] = ()) -> None:
    """--record replaces an earlier transcript, and nothing else: a slip would cost a team, a script or a journal."""
    check_output("--record", path, inputs)
    if path and os.path.exists(path) and os.path.getsize(path) and (is_journal(path) or not is_recording(path)):
        raise BadInput(f"--record would overwrite {path}, which is not a transcript. Give it a file of its own.")


def check_output(flag: str, path: str | None, inputs: Iterable[str | None]) -> None:
    """Refuses, before anything is spent, a file that cannot be written or that the command also reads."""
    if path is None:
        return
    for other in filter(None, inputs):
        both = os.path.exists(path) and os.path.exists(other)
        if os.path.samefile(path, other) if both else os.path.realpath(path) == os.path.realpath(other):
            raise BadInput(f"{flag} would overwrite {other}. Give it a file of its own.")
    folder = os.path.dirname(path) or "."
    if not path or (os.path.exists(path) and not os.path.isfile(path)):
        raise BadInput(f"{flag} takes the name of a file, which {path!r} is not.")
    if not os.path.isdir(folder):
        raise BadInput(f"{flag} cannot write {path}: there is no folder {folder}.")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise BadInput(f"{flag} cannot write {path}: permission denied.")
