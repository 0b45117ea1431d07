"""Opens the recording that a command is given: a transcript file, or a journal and a run's id."""

import os
from contextlib import suppress

from ..runtime import Journal, RecordingError, Transcript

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
    journal = Journal(path)
    runs = journal.runs()
    if run_id is None and len(runs) == 1:
        run_id = runs[0].id
    if run_id is not None and any(run.id == run_id for run in runs):
        return journal.transcript(run_id)
    if not runs:
        raise RecordingError(f"The journal {path} holds no runs.")
    problem = (
        f"holds {len(runs):,} runs. Choose one with --run-id, or in Python with Journal(path).transcript(run_id)"
        if run_id is None
        else f"has no run {run_id!r}"
    )
    latest = ", ".join(f"{run.id} ({run.status})" for run in reversed(runs[-_LISTED:]))
    raise RecordingError(
        f"The journal {path} {problem}. {'The latest' if len(runs) > _LISTED else 'It has'}: {latest}."
    )
