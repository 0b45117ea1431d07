"""`callboard run`: gives a team one request."""

import os
import sys
from typing import TYPE_CHECKING

import click

from ._options import (
    json_option,
    one_line_id,
    quiet_option,
    record_option,
    run_options,
    seed_option,
    stream_option,
    team_argument,
)
from ._terminal import BadInput, say

if TYPE_CHECKING:
    from ._settings import RunSettings
    from ._source import TeamSource


@click.command()
@team_argument
@click.argument("request", required=False)
@run_options
@record_option
@click.option("--journal", metavar="FILE", help="Keep the run here, so that it can wait and be resumed.")
@click.option("--run-id", type=one_line_id, metavar="ID", help="Its name in the journal. Using it again resumes it.")
@seed_option
@stream_option
@quiet_option
@json_option
def run(
    source: "TeamSource",
    request: str | None,
    settings: "RunSettings",
    base_url: str | None,
    record: str | None,
    journal: str | None,
    run_id: str | None,
    seed: int,
    no_stream: bool,
    quiet: bool,
    as_json: bool,
) -> None:
    """Give a team a request, and show who speaks and what is spent.

    TEAM is a YAML file or module:name. Without REQUEST, or with -, it is read from standard input.
    The answer goes to standard output, and all else to standard error.

    The exit code is 0 if the run ended done, 1 if it did not, and 2 for bad input.
    """
    from attrs import evolve

    from ._again import with_starting_day
    from ._launch import Launch
    from ._outputs import check_output, check_record
    from ._program import Program

    if run_id is not None and journal is None:
        raise BadInput("--run-id names a run in a journal. Give --journal FILE too.")
    check_record(record, [journal])
    check_output("--journal", journal, [source.name])
    if journal is not None and run_id is not None:
        settings = with_starting_day(settings, journal, run_id)
    program = Program(source, settings, base_url, stream=not no_stream)
    Launch(
        source=source,
        main=program,
        args=(evolve(settings, request=read_request(request)),),
        try_simulating=not program.has_models,
        own_server=settings.own_server,
        seed=seed,
        record=record,
        journal=journal,
        run_id=os.urandom(4).hex() if journal and run_id is None else run_id,
        quiet=quiet,
        as_json=as_json,
    ).go()


def read_request(given: str | None) -> str:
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
    if not given.strip():
        raise BadInput("The request is empty. Give it after TEAM, in quotes, or on standard input.")
    return given
