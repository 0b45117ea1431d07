"""What several subcommands share, such as arguments and options."""

import functools
import gc
import math
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import click

from .._errors import BadInput
from .._passwords import as_typed, is_url
from .._render._terminal import say

Command = Callable[..., Any]
COUNT = click.IntRange(min=1)


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def _dollars(text: str) -> str:
    with suppress(InvalidOperation):
        amount = Decimal(text.strip().removeprefix("$"))
        if amount.is_finite() and amount >= 0 and abs(amount.adjusted()) <= 20:
            return f"{abs(amount).normalize():f}"
    raise click.BadParameter(f"{text!a} is not an amount of dollars. Write it as in 0.50.")


def one_line_id(text: str) -> str:
    if not (text and text.isprintable()):
        raise click.BadParameter(f"{text!a} is not an id. Give one line of text, such as order-17.")
    if as_typed(text) != text and is_url(text) and text.lower().startswith("postgres"):
        raise click.BadParameter(f"{text} is a journal, and not an id.")
    return as_typed(text)


def short_key(text: str) -> str:
    if len(key := one_line_id(text)) > 500:
        raise click.BadParameter(f"It has {len(key):,} characters, and may have 500.")
    return key


def _price(text: str) -> dict[str, str]:
    parts = re.split(r"\s*[,/:]\s*", text.strip())
    if len(parts) > 2:
        raise click.BadParameter(f"{text!a} is not a price. Give dollars for input and output, as in 0.15,0.60.")
    return {"input": _dollars(parts[0]), "output": _dollars(parts[-1])}


def assignment(text: str) -> str:
    """NAME=VALUE, whose value is the user's own text. A URL in its place is a slip."""
    return text if is_url(text) else as_typed(text)


def name_and_value(text: str) -> tuple[str, str]:
    name, equals, value = assignment(text).partition("=")
    if not (name.strip() and equals):
        raise click.BadParameter(f"{text!a} is not NAME=VALUE.")
    return name.strip(), value


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < (number := float(text)) < math.inf:
            return number
    raise click.BadParameter(f"{text!a} is not a number of seconds above zero.")


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
seed_option = click.option(
    "--seed", type=int, default=0, metavar="N", help="Seeds the run's random choices; 0 by default."
)
record_option = click.option(
    "--record",
    metavar="FILE",
    help="Write the run's transcript to this file. It replaces an earlier transcript, and no other file.",
)
base_url_option = click.option(
    "--base-url",
    type=as_typed,
    metavar="URL",
    help="A compatible server, such as http://127.0.0.1:8080/v1. It is sent no key, and is not recorded. For a "
    "team file it is asked in OpenAI's protocol, unless the model is Anthropic's or sets compatible to "
    "false. To move --model google:NAME, set GOOGLE_GEMINI_BASE_URL instead.",
)
run_id_option = click.option("--run-id", type=one_line_id, metavar="ID", help="Which run, if the journal has several.")
run_ids_option = click.option(
    "--run-id", "run_ids", type=one_line_id, metavar="ID", multiple=True, help="A journal's run; two to compare them."
)
no_stream_option = click.option("--no-stream", is_flag=True, help="Ask models for whole replies.")
watch_options = _together(no_stream_option, quiet_option, json_option)
_ACCEPT = click.option(
    "--accept",
    multiple=True,
    metavar="ID",
    help="Overrule a refusal, for this recorded effect. Give it once for each id that the refusal names.",
)
resume_options = _together(run_id_option, _ACCEPT, base_url_option, record_option, watch_options)
worker_options = _together(
    click.option("--workers", type=COUNT, metavar="N", help="Use so many processes."),
    click.option("--cluster", metavar="ADDRESS", help="Use the workers of this Dask scheduler."),
)
build_options = _together(
    click.option("--entry", metavar="ID", help="The agent of a team file that gets the request."),
    click.option(
        "--var",
        "variables",
        type=name_and_value,
        multiple=True,
        metavar="NAME=VALUE",
        help="Fills {{NAME}} in a team file (repeatable).",
    ),
    click.option(
        "--waive",
        multiple=True,
        metavar="KEY",
        help="Accept a restriction that is not enforced, such as fileAccess (repeatable).",
    ),
)
_RUNNING = _together(
    click.option(
        "--model",
        metavar="PROVIDER:NAME",
        help="The model of every agent that has no script. Of an agent's own model it keeps the temperature and "
        "the length of reply, but not effort, cache or native_tools.",
    ),
    base_url_option,
    click.option(
        "--script",
        metavar="FILE",
        help="YAML: each agent's id, with its list of replies. Offline. Without --model, an agent that is left out "
        "fails the run if it is asked.",
    ),
    click.option(
        "--price",
        type=_price,
        metavar="IN,OUT",
        help="Dollars for a million tokens read, and written. It prices scripted turns too, at four characters a "
        "token.",
    ),
    click.option("--max-usd", type=_dollars, metavar="DOLLARS", help="The most to spend."),
    click.option("--max-tokens", type=COUNT, metavar="N", help="The most tokens, read and written, in all."),
    click.option(
        "--max-turns",
        type=COUNT,
        metavar="N",
        help="The most turns of all agents together. An agent's own max_turns stays.",
    ),
    click.option("--max-seconds", type=seconds, metavar="S", help="The most time."),
    click.option("--max-output-tokens", type=COUNT, metavar="N", help="The most that one reply may have."),
)
tools_option = click.option(
    "--tools",
    multiple=True,
    metavar="MODULE[:NAME]",
    help="Python functions for a team file's tools: all the module's public functions, or one function, list "
    "or mapping (repeatable).",
)
_ATTACH = click.option(
    "--attach",
    multiple=True,
    metavar="FILE",
    help="An image or a PDF that goes with the request (repeatable). The request may then be empty. The "
    "recording holds the file.",
)
# The options that are fields of RunSettings just as they are given.
_AS_GIVEN = ("entry", "model", "price", "max_usd", "max_tokens", "max_turns", "max_seconds", "max_output_tokens")


def team_argument(command: Command) -> Command:
    """Adds TEAM and --tools. The command gets a `TeamSource` as `source`."""

    @functools.wraps(command)
    def with_source(*, team: str, tools: tuple[str, ...], **options: Any) -> Any:
        from .._teams._source import TeamSource

        return command(source=TeamSource.find(team, tools), **options)

    return click.argument("team")(tools_option(with_source))


def named_team_argument(command: Command) -> Command:
    """As `team_argument`, for a command that takes NAME=TEAM too. It gets `name`, or None."""

    @functools.wraps(command)
    def with_source(*, team: str, tools: tuple[str, ...], **options: Any) -> Any:
        return command(**named_team(team, tools), **options)

    return click.argument("team")(tools_option(with_source))


def named_team(word: str, tools: tuple[str, ...]) -> dict[str, Any]:
    from .._teams._source import TeamSource, split_name

    name, team = split_name(word)
    return {"name": name, "source": TeamSource.find(team, tools)}


def run_options(command: Command) -> Command:
    """Adds all that shapes a run, below `team_argument`. The command gets `base_url` and `settings`."""

    @functools.wraps(command)
    def with_settings(*, variables: Any, waive: Any, script: str | None, **options: Any) -> Any:
        from .._teams._program import new_settings

        given = {name: options.pop(name) for name in _AS_GIVEN} | {"own_server": options["base_url"] is not None}
        return command(settings=new_settings(options["source"], script, variables, waive, **given), **options)

    return _RUNNING(build_options(with_settings))


def attach_option(command: Command) -> Command:
    """Adds --attach, below `run_options`. The files go into `settings`, and so into the recording."""

    @functools.wraps(command)
    def with_files(*, attach: tuple[str, ...], settings: Any, **options: Any) -> Any:
        from attrs import evolve

        return command(settings=evolve(settings, attachments=list(map(_attachment, attach))), **options)

    return _ATTACH(with_files)


def _attachment(path: str) -> Any:
    from ...actors import Attachment

    try:
        return Attachment.read(path)
    except OSError as error:
        raise BadInput(f"--attach cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise BadInput(f"--attach: {error}") from None


testing_options = _together(worker_options, run_options, seed_option, quiet_option, json_option)


def pause_collection() -> None:
    """For a command whose objects live to its end: the collector would walk them again and again, and free nothing."""
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)


def read_request(given: str | None, optional: bool = False) -> str:
    if optional and given is None and (sys.stdin is None or sys.stdin.isatty()):
        return ""
    if given is None or given == "-":
        if sys.stdin is None or (given is None and sys.stdin.isatty()):
            raise BadInput('Give the request after TEAM, in quotes, as in "Monthly or annual?", or pipe it in.')
        if sys.stdin.isatty():
            say("Type the request, and end it with Ctrl-D.", err=True)
        data = sys.stdin.buffer.read()
        try:
            given = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        except UnicodeError as error:
            raise BadInput(f"The request on standard input is not UTF-8 text ({error}).") from None
        given = given.replace("\r\n", "\n").rstrip("\n")
    if not (optional or given.strip()):
        raise BadInput("The request is empty. Give it after TEAM, in quotes, or on standard input.")
    return given
