"""Checks of what users give a journal, and the error for a run that it lacks."""

from .._errors import RecordingError, Unrecordable


class NoSuchRun(RecordingError, LookupError):
    """The journal has no run with this id."""


def no_such_run(journal: str, run_id: str) -> NoSuchRun:
    return NoSuchRun(f"The journal {journal} has no run {run_id!r}. List its runs to find the id.")


def checked_name(what: str, name: str, example: str) -> str:
    if not (isinstance(name, str) and name and name.isprintable() and len(name) <= 500):
        raise ValueError(f"{what} is one line of text, of up to 500 characters, such as {example!r}, not {name!r:.80}.")
    return name


def without_secrets(encoded: str) -> str:
    if '{"$secret":' in encoded:  # no text can hold this, since its quotes would be escaped
        raise Unrecordable("A Secret is never stored, so it cannot reach another process. Give it to serve(deps=).")
    return encoded
