"""Safe output and progress. It imports none of the library."""

import json
import logging
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

import click

from .._errors import in_flags
from .._text import one_line, safe

_QUIET_SECONDS = 5.0


def say(text: str = "", *, err: bool = False, end: str = "\n") -> None:
    """Prints text that may hold a user's or a model's words, whatever the terminal's encoding."""
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    text = safe(text.replace("\r\n", "\n")) + end
    try:
        click.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=err, nl=False)
    except BrokenPipeError:
        if not err:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # a run goes on though nobody watches


def say_prose(text: str, *, err: bool = False) -> None:
    """As `say`, but on a terminal a long line is broken between words. Not for a command that is to be copied."""
    if is_rich(sys.stderr if err else sys.stdout):
        width = shutil.get_terminal_size().columns
        text = "\n".join(_wrapped(line, width) for line in safe(text.replace("\r\n", "\n")).split("\n"))
    say(text, err=err)


def _wrapped(line: str, width: int) -> str:
    if len(line) <= width:
        return line
    indent = line.removesuffix(line.lstrip())
    return textwrap.fill(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def warn(warning: object) -> None:
    say_prose(in_flags(f"Warning: {warning}"), err=True)


class _LogLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(one_line(in_flags(record.getMessage())), err=True)


@contextmanager
def log_lines() -> Iterator[None]:
    """Shows what the library logs on standard error, once, however the user's code sets up logging."""
    logger, handler = logging.getLogger("callboard"), _LogLines()
    propagated, logger.propagate = logger.propagate, False
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagated


def say_json(result: object) -> None:
    say(json.dumps(result))


def is_rich(stream: TextIO | None) -> bool:
    """Whether the stream is a terminal that wants colour and redrawing."""
    return bool(stream and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb")


@contextmanager
def progress_bar(label: str, total: int, *, show: bool = True) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, or plain lines now and then. Call what it yields with the number done so far."""
    if not (show and is_rich(sys.stderr)):
        yield _plain_progress(label, total) if show else lambda done: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(safe(label), total=total)
        yield lambda done: bar.update(task, completed=done)


def _plain_progress(label: str, total: int) -> Callable[[int], None]:
    due = time.monotonic() + _QUIET_SECONDS

    def advance(done: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _QUIET_SECONDS
            say(f"{label}: {done:,} of {total:,}", err=True)

    return advance
