"""The files that a command writes."""

import os
from collections.abc import Iterable

from ._recordings import is_journal, is_recording
from ._terminal import BadInput


def as_path(record: str) -> str:
    """For `simulate`, which takes a bare "memory" or "digest" for a mode."""
    return os.path.join(".", record)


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
