"""The names by which users know runs, sessions and messages."""

from .._errors import RecordingError


class NoSuchRun(RecordingError, LookupError):
    """The journal has no run with this id."""


def no_such_run(journal: str, run_id: str) -> NoSuchRun:
    return NoSuchRun(f"The journal {journal} has no run {run_id!r}. List its runs to find the id.")


def checked_name(what: str, name: str, example: str) -> str:
    if not (isinstance(name, str) and name and name.isprintable() and len(name) <= 500):
        raise ValueError(f"{what} is one line of text, of up to 500 characters, such as {example!r}, not {name!r:.80}.")
    return name
