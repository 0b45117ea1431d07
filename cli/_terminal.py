"""What the subcommands share: errors for bad input, safe output and progress."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

# Control characters other than tab and newline, marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    """The text with everything that a terminal would act on spelled out, as in "\\x1b"."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "", *, err: bool = False) -> None:
    """Prints text that may hold a user's or a model's words, whatever the terminal's encoding."""
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    click.echo(safe(text).encode(encoding, "backslashreplace").decode(encoding), err=err)


class BadInput(click.ClickException):
    """Ends the command with a message on standard error, exit code 2 and no traceback."""

    exit_code = 2

    def __init__(self, message: object) -> None:
        super().__init__(safe(str(message)))


@contextmanager
def progress(label: str, total: int | None, *, show: bool = True) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Call what it yields with the number done so far."""
    if not (show and sys.stderr.isatty()):
        yield lambda done: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(safe(label), total=total)
        yield lambda done: bar.update(task, completed=done)
