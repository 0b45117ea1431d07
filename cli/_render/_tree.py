"""Draws a team's tree, and words the turns that it can take."""

import sys
from collections.abc import Iterator
from typing import Any

from .._text import count, one_line


def _label(node: dict[str, Any]) -> str:
    label = f"{node['place']}: {node['name']}" if node["place"] else str(node["name"])
    if node["display_name"] != node["name"]:
        label += f' "{node["display_name"]}"'
    notes = node["notes"] if node["type"] == "Agent" else [node["type"], *node["notes"]]
    return f"{label}  ({'; '.join(notes)})" if notes else label


def draw_tree(tree: dict[str, Any]) -> str:
    wide = (getattr(sys.stdout, "encoding", None) or "").lower().startswith("utf")
    branch, last, trunk = ("├─ ", "└─ ", "│  ") if wide else ("|- ", "`- ", "|  ")

    def lines(node: dict[str, Any], first: str, rest: str) -> Iterator[str]:
        yield first + one_line(_label(node))
        for member in node["members"]:
            ends = member is node["members"][-1]
            yield from lines(member, rest + (last if ends else branch), rest + ("   " if ends else trunk))

    return "\n".join(lines(tree, "", ""))


def turns_in_words(turns: dict[str, int] | None) -> str:
    if turns is None:
        return "Its turns cannot be counted: a function, or a pattern without turn_range, decides them."
    fewest, most = turns["fewest"], turns["most"]
    span = count(most, "turn") if fewest == most else f"{fewest:,} to {most:,} turns"
    return (
        f"It takes {span}, if every agent answers at once and none fails.\n"
        f"With tool loops and re-asks up to each agent's max_turns: {turns['with_loops']:,} at most."
    )
