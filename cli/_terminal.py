"""What the subcommands share: errors for bad input, safe output and progress."""

import json
import os
import re
import shlex
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

import click

from ._advice import in_flags

# Control characters other than tab and newline, marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_QUIET_SECONDS = 5.0


def safe(text: str) -> str:
    """The text with everything that a terminal would act on spelled out, as in "\\x1b"."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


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
    stream = sys.stderr if err else sys.stdout
    if is_rich(stream):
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


def say_json(result: object) -> None:
    say(json.dumps(result))


def is_rich(stream: TextIO | None) -> bool:
    """Whether the stream is a terminal that wants colour and redrawing."""
    return bool(stream and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def command_line(*words: str | None) -> str:
    """A command to copy, without the words that are None."""
    return shlex.join(["callboard", *(word for word in words if word is not None)])


class BadInput(click.ClickException):
    """Ends the command with a message on standard error, exit code 2 and no traceback."""

    exit_code = 2

    def __init__(self, message: object) -> None:
        super().__init__(safe(str(message)))


def explain(error: BaseException) -> str:
    """An error in a few lines, with the last place in the user's code that it passed."""
    import traceback

    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    ours = type(error).__module__.startswith("callboard.")
    text = str(error) if ours else f"{type(error).__name__}: {error}".removesuffix(": ")
    places = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if _is_users(frame.f_globals.get("__name__") or "", frame.f_code.co_filename)
    ]
    if ours or not places or isinstance(error, SyntaxError):  # which names its own place
        return text
    path, line = places[-1]
    return f"{text} ({path.removeprefix(os.getcwd() + os.sep)}, line {line})"


def _is_users(module: str, path: str) -> bool:
    library = module.partition(".")[0] in {"callboard", *sys.stdlib_module_names}
    return not (library or path.startswith("<") or "site-packages" in path)


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """An error in the block is the user's mistake, and what it prints is no part of the command's result."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except click.ClickException:
        raise
    except (Exception, SystemExit) as error:
        if os.environ.get("CALLBOARD_TRACEBACK"):
            raise
        raise BadInput(f"{doing} failed. {explain(error)}") from None


@contextmanager
def progress(label: str, total: int | None, *, show: bool = True) -> Iterator[Callable[[int], None]]:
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


def _plain_progress(label: str, total: int | None) -> Callable[[int], None]:
    due = time.monotonic() + _QUIET_SECONDS

    def advance(done: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _QUIET_SECONDS
            say(f"{label}: {done:,}" + ("" if total is None else f" of {total:,}"), err=True)

    return advance
