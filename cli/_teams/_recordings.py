"""Opens the transcripts and journals that a command is given, and checks the files that it is to write."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import cycle
from pathlib import Path

from ...runtime import Journal, RecordingError, StoredRun, Transcript
from ...runtime._core import advice
from .._errors import BadInput
from .._passwords import as_typed, is_url

_SQLITE = b"SQLite format 3"
_LISTED = 10


def journal_at(path: str | os.PathLike[str]) -> Journal:
    """The one place where a URL gets its password back."""
    if isinstance(path, Journal):
        return path
    whole = as_typed(shown := os.fspath(path))
    if whole != shown and not is_url(shown):  # it would become a file with the password in its name
        raise RecordingError(f"{path} is no journal. Give a file, or a URL as in postgresql://user@host/database.")
    try:
        return Journal(whole)
    except ValueError as error:
        raise RecordingError(str(error)) from None


def short_name(path: str | os.PathLike[str]) -> str:
    """For a page, which may be shared: a file's folder and a database's host are nobody else's business."""
    if _is_database(path):
        return journal_at(path).path.partition("?")[0].partition("://")[2].partition("/")[2]
    return Path(path).name


def _is_database(path: str | os.PathLike[str]) -> bool:
    return not path.is_file if isinstance(path, Journal) else is_url(os.fspath(path))


def is_journal(path: str | os.PathLike[str]) -> bool:
    if _is_database(path):
        return True
    # Closing a database that this process has open elsewhere would drop SQLite's locks on it.
    in_use = os.path.isfile(path) and os.path.exists(f"{os.path.realpath(path)}-wal")
    return in_use or _first_bytes(path).startswith(_SQLITE)


def is_recording(path: str | os.PathLike[str]) -> bool:
    """For a command that must not write over one."""
    return (os.path.exists(path) and is_journal(path)) or b'{"callboard":"transcript"' in _first_bytes(path).translate(
        None, b" \0"
    )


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
    return journal_at(path).transcript(pick_run(path, run_id).id)


def open_journal(path: str | os.PathLike[str]) -> Journal:
    if not (_is_database(path) or os.path.exists(path)):
        raise RecordingError(f"There is no journal {path}. A run keeps one when it is given --journal.")
    if not is_journal(path):
        raise RecordingError(f"{path} is not a journal. A run keeps one when it is given --journal, not --record.")
    return journal_at(path)


def is_away(error: RecordingError) -> bool:
    """Whether the error ended a wait for a database."""
    return bool(advice.field(error, "away"))


def journal_to_write(what: str, path: str, inputs: Iterable[str | None] = ()) -> Journal:
    """It need not exist yet."""
    if not is_url(path):
        check_output(what, path, inputs)
    return journal_at(path)


def pick_run(
    path: str | os.PathLike[str], run_id: str | None, likely: Callable[[StoredRun], bool] = lambda run: True
) -> StoredRun:
    """The journal's run with this id. Without one, the only run, or the only likely one."""
    journal = open_journal(path)
    if run_id is not None:
        try:
            return journal.run(run_id)
        except LookupError:
            if not journal.is_file:  # it may hold millions, which a slip should not fetch
                raise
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


def path_or(record: str | None, mode: str) -> str:
    """For `simulate`, which would take a file that is named "memory" or "digest" for a mode."""
    return mode if record is None else os.path.join(".", record)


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
