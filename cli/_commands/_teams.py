"""`init` and `check`."""

import shlex
from typing import TYPE_CHECKING, Any

import click

from .._render._terminal import say, say_json, warn
from .._render._tree import draw_tree, turns_in_words
from .._text import count
from ._options import build_options, json_option, team_argument

if TYPE_CHECKING:
    from .._teams._source import TeamSource


@click.command()
@click.argument("folder", default=".")
@json_option
def init(folder: str, as_json: bool) -> None:
    """Write a starter team, script and test that pass offline, in FOLDER or here.

    If one of the three files exists, none is written.
    """
    from .._teams._starter import write_starter

    files = write_starter(folder)
    if as_json:
        say_json({"files": files})
        return
    team, script, test = map(shlex.quote, files)
    say(f"Wrote {team}, {script} and {test}. Try:\n\n  callboard check {team}")
    say(f'  callboard run {team} "Monthly or annual?" --script {script}\n  pytest {test}')


@click.command()
@team_argument
@build_options
@json_option
def check(source: "TeamSource", as_json: bool, **options: Any) -> None:
    """Validate a team, draw it as a tree, and give the fewest and most turns that it can take.

    It needs no model or key, and runs none of a team file's code. The exit code is 0 if the team is valid, with or
    without warnings, and 2 if it is not.
    """
    from attrs import asdict

    from ...patterns import Problem, TeamFileError
    from .._teams._outline import outline

    warnings: list[Problem] = []
    try:
        tree, turns = outline(source, warnings.append, **options)
    except TeamFileError as error:
        if as_json:
            say_json({"ok": False, "problems": [*map(asdict, error.problems)], "warnings": []})
        raise
    if as_json:
        say_json({"ok": True, "problems": [], "warnings": [*map(asdict, warnings)], "team": tree, "turns": turns})
        return
    say(f"{draw_tree(tree)}\n\n{turns_in_words(turns)}")
    for warning in warnings:
        warn(warning)
    say(f"{source.name} is valid" + (f", with {count(len(warnings), 'warning')}." if warnings else "."))
