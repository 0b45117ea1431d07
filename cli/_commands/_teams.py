"""`init` and `check`."""

import shlex
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from .._render._terminal import say, say_json, warn
from .._text import count, one_line
from ._options import build_options, json_option, team_argument

if TYPE_CHECKING:
    from .._teams._source import TeamSource


@click.command()
@click.argument("folder", default=".")
@json_option
def init(folder: str, as_json: bool) -> None:
    """Write a starter team, script and test that pass offline, in FOLDER or here.

    If one of the three files exists, none is written.

    They are team.yml, script.yml and test_team.py.

    JSON: files.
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

    A team that is written in Python is imported.

    JSON: ok, and problems and warnings, each with file, line, column and message. A valid team also has team, a tree of
    name, display_name, type, place, notes and members. Its turns has fewest, most and with_loops, or is null.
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
    say(f"{_drawn(tree)}\n\n{_turns_in_words(turns)}")
    for warning in warnings:
        warn(warning)
    say(f"{source.name} is valid" + (f", with {count(len(warnings), 'warning')}." if warnings else "."))


def _label(node: dict[str, Any]) -> str:
    label = f"{node['place']}: {node['name']}" if node["place"] else str(node["name"])
    if node["display_name"] != node["name"]:
        label += f' "{node["display_name"]}"'
    notes = node["notes"] if node["type"] == "Agent" else [node["type"], *node["notes"]]
    return f"{label}  ({'; '.join(notes)})" if notes else label


def _drawn(tree: dict[str, Any]) -> str:
    wide = (getattr(sys.stdout, "encoding", None) or "").lower().startswith("utf")
    branch, last, trunk = ("├─ ", "└─ ", "│  ") if wide else ("|- ", "`- ", "|  ")

    def lines(node: dict[str, Any], first: str, rest: str) -> Iterator[str]:
        yield first + one_line(_label(node))
        for member in node["members"]:
            ends = member is node["members"][-1]
            yield from lines(member, rest + (last if ends else branch), rest + ("   " if ends else trunk))

    return "\n".join(lines(tree, "", ""))


def _turns_in_words(turns: dict[str, int] | None) -> str:
    if turns is None:
        return "Its turns cannot be counted: a function, an agent tool or a pattern without turn_range decides them."
    fewest, most = turns["fewest"], turns["most"]
    span = count(most, "turn") if fewest == most else f"{fewest:,} to {most:,} turns"
    return (
        f"It takes {span}, if every agent answers at once and none fails.\n"
        f"With tool loops and re-asks up to each agent's max_turns: {turns['with_loops']:,} at most."
    )
