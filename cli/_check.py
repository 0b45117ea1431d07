"""`callboard check`: validates a team, draws it, and counts its turns."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from ._options import build_options, json_option, team_argument
from ._terminal import count, say, say_json, warn

if TYPE_CHECKING:
    from ..patterns import Problem
    from ._source import TeamSource


@click.command()
@team_argument
@build_options
@json_option
def check(
    source: "TeamSource",
    entry: str | None,
    variables: tuple[tuple[str, str], ...],
    waive: tuple[str, ...],
    as_json: bool,
) -> None:
    """Validate a team, draw it as a tree, and give the fewest and most turns that it can take.

    It needs no model or key, and runs none of a team file's code. The exit code is 0 if the team is valid, with or
    without warnings, and 2 if it is not.
    """
    from ..patterns import TeamFileError
    from ._tree import draw, tree_of, turn_counts

    warnings: list[Problem] = []
    try:
        team, display_names = _team(source, entry, dict(variables), waive, warnings)
    except TeamFileError as error:
        if as_json:
            say_json({"ok": False, "problems": _as_data(error.problems), "warnings": []})
        raise
    tree, turns = tree_of(team, display_names), turn_counts(team)
    if as_json:
        say_json({"ok": True, "problems": [], "warnings": _as_data(warnings), "team": tree, "turns": turns})
        return
    say(f"{draw(tree)}\n\n{_in_words(turns)}")
    for warning in warnings:
        warn(warning)
    say(f"{source.name} is valid" + (f", with {count(len(warnings), 'warning')}." if warnings else "."))


def _team(
    source: "TeamSource",
    entry: str | None,
    variables: dict[str, str],
    waive: tuple[str, ...],
    warnings: list["Problem"],
) -> tuple[Any, dict[str, str]]:
    from ._program import Program
    from ._settings import RunSettings

    file = source.file(waive)
    settings = RunSettings(
        entry=entry,
        variables=variables,
        waive=list(waive),
        environment=file.environment() if file else {},
        script="{}" if file else None,
    )
    team = Program(source, settings, offline=True, on_warning=warnings.append).team
    return team, file.display_names if file else {}


def _as_data(problems: Iterable["Problem"]) -> list[dict[str, Any]]:
    return [{"file": it.file, "line": it.line, "column": it.column, "message": it.message} for it in problems]


def _in_words(turns: dict[str, int] | None) -> str:
    if turns is None:
        return "Its turns cannot be counted: a function, or a pattern without turn_range, decides them."
    fewest, most = turns["fewest"], turns["most"]
    span = count(most, "turn") if fewest == most else f"{fewest:,} to {most:,} turns"
    return (
        f"It takes {span}, if every agent answers at once and none fails.\n"
        f"With tool loops and re-asks up to each agent's max_turns: {turns['with_loops']:,} at most."
    )
