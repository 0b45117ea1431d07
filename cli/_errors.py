"""The user's mistakes, and how the command words an error."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout

from ._text import safe


class BadInput(Exception):
    """Ends the command with a message on standard error, exit code 2 and no traceback."""

    __module__ = "callboard.cli._terminal"  # the name by which every release unpickles a worker's refusal

    def __init__(self, message: object) -> None:
        super().__init__(safe(str(message)))


def in_flags(text: str) -> str:
    """The library words its advice for Python. At the command line the same is done with flags."""
    from ..runtime._core import advice

    wording = {
        advice.GIVE_KEY_OR_URL: "; for a local server, give --base-url",
        advice.GIVE_KEY: "for a server that needs one, set its address in the environment, not with --base-url.",
        advice.CHECK_URL: "Check --base-url",
        advice.CHECK_URL.lower(): "check --base-url",
        advice.CHECK_NAME: "Check the model's name and --base-url.",
        advice.GIVE_PRICE: "Give --price, which is 0 for a free model",
        advice.GIVE_SHORTER: "The reply was cut off. Raise --max-output-tokens, or ask for less.",
        **{advice.NAME_COLUMN.format(it): f"Call it {it!r}, or give --{it}-column." for it in ("request", "route")},
        advice.ADD_REPLY: "Add a reply.",
        advice.HOW_TO_WAIT: "Run it at a terminal, or with --journal FILE, so that it can wait for `callboard answer`.",
        advice.GIVE_MODEL: "Give --model or --script,",
        advice.GIVE_VARIABLE: "Give it with --var.",
        advice.GIVE_TOOL: "Define it under tools, or give --tools.",
        advice.GIVE_REMOTE: "Start such a run from Python.",
    }
    for python, flags in wording.items():
        text = text.replace(python, flags)
    return _with_fork_flags(_with_accept_flags(text)).replace(" or pass api_key=", "")


def _with_fork_flags(text: str) -> str:
    import shlex

    text = re.sub(
        r"with stand_ins=\{'([^']+)': value\}", lambda it: f"with --stand-in {shlex.quote(it[1])}=VALUE", text
    )
    return re.sub(r"allow=\['([^']+)'\]", lambda it: f"--allow {shlex.quote(it[1])}", text)


def _with_accept_flags(text: str) -> str:
    """From the text, since a run that is set aside has only that."""
    from ast import literal_eval

    from ..runtime._core import advice

    def flags(match: re.Match[str]) -> str:
        try:
            return f"give {accept_flags(literal_eval(match[1]))}"
        except (ValueError, SyntaxError):
            return match[0]

    quoted = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    return re.sub(advice.ACCEPT.format(rf"(\[{quoted}(?:, {quoted})*\])"), flags, text)


def accept_flags(ids: Iterable[str]) -> str:
    import shlex

    return shlex.join(word for it in ids for word in ("--accept", it))


def did_you_mean(name: str, known: list[str]) -> str:
    from difflib import get_close_matches

    return "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, known, 1))


def explain(error: BaseException) -> str:
    """An error in a few lines, with the last place in the user's code that it passed."""
    import traceback

    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    ours = type(error).__module__.startswith("callboard.")
    text = str(error) if ours else f"{type(error).__name__}: {error}".removesuffix(": ")
    if ours:
        text = _with_accept_flags(text)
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
    except (Exception, SystemExit) as error:
        click = sys.modules.get("click")  # which reports its own errors, also if the user's code raises one
        worded = isinstance(error, BadInput) or (click and isinstance(error, click.ClickException))
        if worded or os.environ.get("CALLBOARD_TRACEBACK"):
            raise
        raise BadInput(f"{doing} failed. {explain(error)}") from None
