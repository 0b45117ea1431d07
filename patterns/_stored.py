"""All that patterns put in a transcript. Users' golden files hold these, so nothing here may change."""

from collections.abc import Iterable
from typing import Any, TypeVar

from ..runtime import record
from ..runtime._core import Form

T = TypeVar("T")

_FIELDS = {
    # Messages to the board, the bus, the grid's cells and a delegation's quota.
    "Write": "key value author version",
    "Append": "key item author",
    "Complete": "key value author",
    "Read": "key",
    "ReadAll": "",
    "ReadLog": "key since",
    "Subscribe": "subscriber key",
    "Unsubscribe": "subscriber",
    "Claim": "key author",
    "Release": "key author",
    "Send": "sender recipient kind content model_calls",
    "ReadPosts": "kind sender recipient",
    "CountCalls": "",
    "Listen": "subscriber recipient",
    "StopListening": "subscriber",
    "Begin": "value",
    "Changed": "side value",
    "Cleared": "side",
    "SetWall": "wall",
    "Tick": "",
    "WhichWay": "",
    "Hire": "wanted",
    # Details and their parts.
    "BlackboardControllerDetail": "choices board",
    "CritiqueDetail": "drafts reviews",
    "DebateDetail": "statements failures ballots winner",
    "Statement": "round speaker text",
    "DelegationDetail": "subtasks conflicts",
    "Conflict": "key values",
    "EnsembleDetail": "reports ballots counts majority verdict reading",
    "MapDetail": "outcomes scores winner",
    "OrchestratorDetail": "subtasks board",
    "SubtaskResult": "task member answer stop reason revisions",
    "PipelineDetail": "steps",
    "PlanningDetail": "steps answers",
    "RouteDetail": "choice reasoning fallback replies outcome",
    "SupervisorDetail": "turns posts",
    "SwarmDetail": "holder hops cycle",
    "Hop": "source target note",
    # Other values that users are given, and may send or return.
    "Blackboard": "ref",
    "Entry": "seq key value author changed appended",
    "MessageBus": "ref",
    "Post": "seq sender recipient kind content model_calls",
    "GridMap": "rows station items _source _lines",
    "GridPath": "name start cells",
    "GridState": "ticks settled values",
    "Overlap": "passed reason windows",
    "Problem": "file line column message",
    "RouteReport": "results",
    "RouteResult": "request expected chosen reasoning usage",
    "Row": "line values",
    # What a pattern may hold.
    "Grant": "tools read write",
    "Access": "allow deny",
    "Chosen": "sources rules sought",
    "Rules": "access guarded approval excepted? conditions? options?",
    "AnyOf": "conditions",
    "Comparisons": "each",
    "_After": "names",
}
# Named in `start` events, and written out as a run's argument, after the fields that all patterns have.
_PATTERNS = {
    "BlackboardController": "controller specialists preconditions max_calls stall_window",
    "CritiqueRevise": "writer critic max_rounds",
    "Debate": "participants moderator rounds stances decide options timeout",
    "ForAndAgainst": "participants moderator rounds stances decide options timeout",
    "Delegation": "controller specialists max_sub_agents grants allow board",
    "Ensemble": "members aggregator scale timeout quorum fail_fast",
    "Map": "workers critic",
    "MetaController": "fallback descriptions controller strategies",
    "Orchestrator": "planner executors critic scheduler max_revisions max_subtasks stall_window _order",
    "Pipeline": "steps",
    "Planning": "planner worker writer max_steps",
    "Router": "fallback descriptions router routes",
    "Solo": "member instruction allow",
    "Supervisor": "supervisor workers max_turns stall_window critic",
    "Swarm": "members handoffs start share max_handoffs",
}
_FIELDS |= {name: f"name description budget {own} guardrails?" for name, own in _PATTERNS.items()}
# Actors, an enum and others of which only the name is stored.
_NAMES = (
    *("Board", "Bus", "Cell", "DistanceCell", "Quota", "Reading", "_ChoiceOnly"),
    # Coroutines, as a deadlock's report and a schedule name them.
    *("answer", "choose_each", "report", "speak", "Dispatcher.choose", "Dispatcher.run", "Quota.hire"),
    *("_Work._delegate", "_Work._take_turn", "_Work._work"),
)


def stored_as(name: str) -> Form:
    return Form(name, "" if name in _NAMES else _FIELDS[name])


def stored(thing: T) -> T:
    """Gives a class or a coroutine the form of its name. If you rename it, use `stored_as` with the old name."""
    return stored_as(thing.__qualname__.rpartition(">.")[2])(thing)  # type: ignore[attr-defined]


def flag(text: str) -> None:
    record("flag", text=text)


def record_route(choice: str | None, reasoning: str, options: Iterable[str], fallback: bool = False) -> None:
    record("route", choice=choice, reasoning=reasoning, options=tuple(options), fallback=fallback)


def record_vote(ballots: object, verdict: str | None, reading: str, reason: str) -> None:
    record("vote", ballots=ballots, verdict=verdict, reading=reading, reason=reason)


def record_write(entry: Any) -> None:
    record("board", seq=entry.seq, key=entry.key, value=entry.value, author=entry.author, appended=entry.appended)


def record_grid(rule: str, map: Any) -> None:
    record("grid", rule=rule, width=map.width, height=map.height, rows=map.rows, station=map.station)


def record_cell(place: tuple[int, int], value: object) -> None:
    record("cell", x=place[0], y=place[1], value=value)


def record_path(name: str, cells: object) -> None:
    record("path", name=name, cells=cells)
