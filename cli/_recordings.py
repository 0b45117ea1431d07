"""Opens the recording that a command is given: a transcript file, or a journal and a run's id."""

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle

from ..runtime import Journal, RecordingError, StoredRun, Transcript

_SQLITE = b"SQLite format 3"
_LISTED = 10


def is_journal(path: str | os.PathLike[str]) -> bool:
    # Closing a database that this process has open elsewhere would drop SQLite's locks on it.
    in_use = os.path.isfile(path) and os.path.exists(f"{os.path.realpath(path)}-wal")
    return in_use or _first_bytes(path).startswith(_SQLITE)


def is_recording(path: str | os.PathLike[str]) -> bool:
    """For a command that must not write over one."""
    return is_journal(path) or b'{"callboard":"transcript"' in _first_bytes(path).translate(None, b" \0")


def _first_bytes(path: str | os.PathLike[str]) -> bytes:
    with suppress(OSError):  # whoever goes on to use the file says what is wrong
        if os.path.isfile(path):  # a pipe can be read only once
            with open(path, "rb") as file:
                return file.read(100)
    return b""


def open_recording(path: str | os.PathLike[str], run_id: str | None = None) -> Transcript:
    """A journal that holds one run needs no id. Raises `RecordingError` for all that is wrong with the input."""
    if not is_journal(path):
        transcript = Transcript.read(path)
        if run_id is not None:
            raise RecordingError(f"{path} is a transcript, which holds one run. Leave out --run-id.")
        return transcript
    return Journal(path).transcript(pick_run(path, run_id).id)


def open_journal(path: str | os.PathLike[str]) -> Journal:
    if not os.path.exists(path):
        raise RecordingError(f"There is no journal {path}. A run keeps one when it is given --journal.")
    if not is_journal(path):
        raise RecordingError(f"{path} is not a journal. A run keeps one when it is given --journal, not --record.")
    return Journal(path)


def pick_run(
    path: str | os.PathLike[str], run_id: str | None, likely: Callable[[StoredRun], bool] = lambda run: True
) -> StoredRun:
    """The journal's run with this id. Without one, the only run, or the only likely one."""
    journal = open_journal(path)
    if run_id is not None:
        with suppress(LookupError):
            return journal.run(run_id)
    if not (runs := journal.runs()):
        raise RecordingError(f"The journal {path} holds no runs.")
    if run_id is None:
        problem = f"holds {len(runs):,} runs. Choose one with --run-id, or in Python with Journal.transcript(run_id)"
        runs = [run for run in runs if likely(run)] or runs
        if len(runs) == 1:
            return runs[0]
    else:
        problem = f"has no run {run_id!r}"
    latest = ", ".join(f"{run.id} ({run.status})" for run in reversed(runs[-_LISTED:]))
    raise RecordingError(
        f"The journal {path} {problem}. {'The latest' if len(runs) > _LISTED else 'It has'}: {latest}."
    )


def with_run_ids(first: str, second: str | None, run_ids: tuple[str, ...]) -> list[tuple[str, str | None]]:
    """Each file with its run's id. The ids go to the journals in order, and one id serves both."""
    if second is None and len(run_ids) == 2:
        second = first
    paths = [first] if second is None else [first, second]
    journals = [index for index, path in enumerate(paths) if is_journal(path)] or list(range(len(paths)))
    if len(run_ids) > len(journals):
        raise RecordingError(
            "There are too many --run-id options. Give one for each journal, or two for a single journal."
        )
    chosen = dict(zip(journals, cycle(run_ids), strict=False))
    return [(path, chosen.get(index)) for index, path in enumerate(paths)]
