"""The `callboard` command. A subcommand's module is imported only when it is used, so that help is quick."""

import errno
import importlib
import io
import os
import sys
import warnings
from typing import Any

import click

from ._errors import BadInput, explain, in_flags
from ._passwords import redacted_words
from ._render._terminal import log_lines, warn
from ._text import safe

# Each module of `_commands` holds a click command with the subcommand's name.
_COMMANDS = {
    "init": ("._teams", "Write a starter team, script and test."),
    "check": ("._teams", "Validate a team, draw it, and count its turns."),
    "run": ("._running", "Give a team a request."),
    "replay": ("._recordings", "Replay a recording, and show the first difference."),
    "show": ("._recordings", "Show a run as a conversation."),
    "diff": ("._recordings", "Show the turns that differ between two runs."),
    "view": ("._recordings", "Write one HTML file that explains a run, or compares two."),
    "fork": ("._forking", "Go on from a turn of a recording, with one thing changed."),
    "runs": ("._journals", "List a journal's runs, and what they wait for."),
    "resume": ("._running", "Go on with a run in a journal."),
    "answer": ("._running", "Answer a waiting run's question."),
    "worker": ("._service", "Take a journal's runs, until it is stopped."),
    "send": ("._service", "Send a message to a run."),
    "cancel": ("._service", "End a run for good."),
    "delete": ("._journals", "Delete runs, by id, session, status or age."),
    "copy": ("._journals", "Copy a journal's runs into another."),
    "routes": ("._testing", "Check a router's choices against a table."),
    "explore": ("._testing", "Search for an order or a fault that breaks a team."),
    "batch": ("._batches", "Run a team over every row of a file, here or on workers."),
    "compare": ("._batches", "Compare two batches, row by row."),
    "grid": ("._grid", "Settle a map of cell actors, and draw the paths to its station."),
}


class _ExitWithMessage(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(_COMMANDS[cmd_name][0], f"{__package__}._commands")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, list(redacted_words(args)))

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings(), log_lines():
                warnings.simplefilter("default", UserWarning)
                warnings.showwarning = lambda message, *_, **__: warn(message)
                return super().invoke(ctx)
        except BadInput as error:
            raise _ExitWithMessage(str(error)) from None
        except Exception as error:
            if os.environ.get("CALLBOARD_TRACEBACK") or not _is_mistake(error):
                raise
            raise _ExitWithMessage(safe(in_flags(explain(error)))) from None


def _is_mistake(error: Exception) -> bool:
    """Whether the error is about the user's files or code. Click itself ends quietly on a broken pipe."""
    if isinstance(error, (click.ClickException, click.Abort, click.exceptions.Exit)):
        return False
    from ..runtime import CallboardError

    return isinstance(error, CallboardError) or (isinstance(error, OSError) and error.errno != errno.EPIPE)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="callboard")
def main() -> None:
    """Run, check and look into teams of agents. TEAM is a YAML file, or module:name."""
