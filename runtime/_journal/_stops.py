"""Why a run's work stopped, read from its last events. It goes by the forms that the layers above store."""

from collections.abc import Callable, Iterable
from typing import Any

STOPS = ("done", "limit", "budget", "timeout", "stalled", "failed", "blocked")
WINDOW = 1000  # a team that ended more events before its run did is not looked for, so that listing stays cheap

_CANCELLED = "It was cancelled."  # the reason of a member whose caller no longer wanted it

Data = dict[str, Any]


def outcome_of(result: Any, args: list[Any], members: Callable[[], Iterable[Data]]) -> Data | None:
    """What has the `stop` and `reason` of a run that is done: its result, or else the last team that main called.

    All is encoded. `members` gives the "spawn" and "finish" events of the teams that main called, the latest first.
    """
    if isinstance(result, dict) and result.get("$") == "Outcome" and {"stop", "reason"} <= result.keys():
        return result
    by_command = len(args) == 1 and isinstance(args[0], dict) and args[0].get("$") == "RunSettings"
    if by_command and isinstance(result, dict) and result.get("stop", "done") != "done":
        return result  # the command says "done" of a function's text too
    ends = []
    for event in members():
        if event["kind"] == "finish":
            ends.append(event["data"])
        elif ends:
            break
    # Of teams that ran side by side, one that stopped early counts, unless it only lost a race.
    wanted = [it for it in ends if it["reason"] != _CANCELLED] or ends
    return min(wanted, key=lambda it: it["stop"] == "done", default=None)
