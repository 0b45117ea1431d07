"""The modes of `orchestration`: each one's keys, and the pattern that it makes."""

from collections.abc import Callable, Iterator
from typing import Any

from attrs import evolve, frozen

from ...actors import Agent, Member, Pattern
from .._blackboard_controller import BlackboardController
from .._critique import CritiqueRevise
from .._debate import Debate
from .._delegation import Delegation, Grant
from .._ensemble import Ensemble
from .._orchestrator import Orchestrator
from .._parts._schedulers import PriorityScheduler, RoundRobinScheduler
from .._pipeline import Pipeline
from .._router import MetaController, Router
from .._stored import stored
from .._strategies import direct_answer, multi_step_planning, search_agent
from .._supervisor import Supervisor
from .._swarm import Swarm
from ._kinds import (
    COUNT,
    FLAG,
    ID,
    IDS,
    NAME,
    NAMES,
    NUMBER,
    SECONDS,
    TEXT,
    Either,
    Fields,
    Key,
    ListOf,
    MapOf,
    Record,
    Word,
    whole,
)


class Mode:
    """`make` takes the agent that leads the mode, and the keys. That agent's children join the key `children`."""

    def __init__(self, names: str, make: Callable[..., Pattern], *keys: Key, children: str = "") -> None:
        self.names, self.make, self.keys, self.children = tuple(names.split()), make, keys, children
        self.name = self.names[0]
        self.member_keys = [key.name for key in keys if getattr(key.kind, "item", key.kind) is ID]

    def members(self, fields: Fields) -> Iterator[tuple[str, str]]:
        """Each id that these keys name as a member, after the key that names it."""
        for key in self.member_keys:
            value = fields.get(key, [])
            ids = value.values() if isinstance(value, dict) else value
            for id in [ids] if isinstance(ids, str) else ids:
                yield key, id

    def speaks(self, fields: Fields) -> bool:
        """Whether the agent that leads it takes turns itself."""
        if self.make is _critique_revise:
            return "writer" not in fields or "critic" not in fields
        return self.make is not _pipeline and fields.get("moderator") is not False

    def pattern(self, lead: Agent, fields: Fields, member: Callable[[str], Member], **common: Any) -> Pattern:
        keys: dict[str, Any] = {self.children: []} if self.children else {}
        keys |= {key.name: fields[key.name] for key in self.keys if key.name in fields}
        for key in self.member_keys:
            if isinstance(value := keys.get(key), dict):
                keys[key] = {name: member(id) for name, id in value.items()}
            elif value is not None:
                keys[key] = member(value) if isinstance(value, str) else list(map(member, value))
        return evolve(self.make(lead, **keys), name=lead.name, **common)


def _debate(lead: Agent, moderator: bool = True, **keys: Any) -> Pattern:
    return Debate(moderator=lead if moderator else None, **keys)


def _delegation(lead: Agent, specialists: Any, grants: Any = (), **keys: Any) -> Pattern:
    return Delegation(lead, specialists, grants={id: Grant(**grants[id]) for id in grants}, **keys)


def _critique_revise(lead: Agent, **keys: Any) -> Pattern:
    if "writer" not in keys and "critic" not in keys:
        raise ValueError("Name a writer or a critic. The agent that carries the mode is the other.")
    return CritiqueRevise(**{"writer": lead, "critic": lead, **keys})


def _pipeline(lead: Agent, **keys: Any) -> Pattern:
    return Pipeline(**keys)


def _orchestrator(lead: Agent, executors: Any, critic: Any = None, **keys: Any) -> Pattern:
    if (order := keys.get("scheduler")) is not None:
        keys["scheduler"] = PriorityScheduler(order) if isinstance(order, dict) else RoundRobinScheduler(order)
    return Orchestrator(lead, executors, critic or lead, **keys)


@stored
@frozen
class _After:
    names: tuple[str, ...]

    def __call__(self, board: Any) -> bool:
        return all(name in board for name in self.names)


def _blackboard_controller(lead: Agent, specialists: Any, preconditions: Any = (), **keys: Any) -> Pattern:
    after = {id: _After(tuple(preconditions[id])) for id in preconditions}
    team = BlackboardController(lead, specialists, preconditions=after, **keys)
    known = [specialist.name for specialist in specialists]
    if unknown := [name for each in after.values() for name in each.names if name not in known]:
        raise ValueError(f"A precondition waits for {unknown[0]!r}, which is not one of: {', '.join(known)}.")
    return team


_TIMEOUT = Key("timeout", SECONDS, "Seconds that each member has.")
_STALL = Key("stall_window", COUNT, "Repeats after which the work has stalled; null for never.", nullable=True)
_CHOOSING = (
    Key("fallback", NAME, "The name that is taken if no choice can be read."),
    Key("descriptions", MapOf(TEXT), "What each name is for."),
)
_GRANT = Record(
    Key("tools", NAMES, "The tools that it may use, of its own."),
    Key("read", NAMES, "The board's keys that it may read."),
    Key("write", NAMES, "The board's keys that it may write."),
)

MODES = (
    Mode(
        "debate",
        _debate,
        Key("participants", IDS, "Who debates.", required=True),
        Key("rounds", COUNT, "How many rounds."),
        Key("moderator", FLAG, "True: this agent writes the verdict. False: the last round is put to a vote."),
        Key("stances", MapOf(TEXT), "Each participant's side."),
        Key("decide", Word("verdict", "winner", "vote"), "How the debate ends."),
        Key("options", NAMES, "What the winner or the vote is chosen among."),
        _TIMEOUT,
    ),
    Mode(
        "specialization router",
        Router,
        Key("routes", MapOf(ID), "Route name to agent id.", ("specialists",), required=True),
        *_CHOOSING,
    ),
    Mode(
        "meta-controller delegation",
        _delegation,
        Key("specialists", IDS, "Who can be given subtasks, beside this agent's children."),
        Key("max_sub_agents", COUNT, "The most sub-agents spawned for one task, in all."),
        Key("board", NAME, "Within one task, controllers that give the same name share a board.", ("blackboard",)),
        Key("grants", MapOf(_GRANT), "What each specialist may use, read and write."),
        children="specialists",
    ),
    Mode(
        "strategy",
        MetaController,
        Key("strategies", MapOf(ID), "Strategy name to agent id.", required=True),
        *_CHOOSING,
    ),
    Mode(
        "ensemble",
        lambda lead, **keys: Ensemble(aggregator=lead, **keys),
        Key("members", IDS, "Who reports to this agent.", required=True),
        Key("scale", Either(NAMES, MapOf(NAME)), "The values to vote on, or each value's direction."),
        Key("quorum", COUNT, "The fewest reports that will do."),
        Key("fail_fast", FLAG, "Fail as soon as one member does."),
        _TIMEOUT,
    ),
    Mode(
        "critique-revise",
        _critique_revise,
        Key("writer", ID, "Who drafts; by default, this agent."),
        Key("critic", ID, "Who reviews; by default, this agent."),
        Key("max_rounds", COUNT, "The most drafts."),
    ),
    Mode("pipeline", _pipeline, Key("steps", IDS, "Who works, in order.", required=True)),
    Mode(
        "swarm",
        lambda lead, members, **keys: Swarm([lead, *members], **keys),
        Key("members", IDS, "Who can hold the conversation, beside this agent and its children."),
        Key("handoffs", MapOf(NAMES), "Who may pass to whom; by default, anyone to anyone."),
        Key("start", NAME, "Who holds the conversation first; by default, this agent."),
        Key("share", Word("note", "all"), "What the receiver of a handoff sees."),
        Key("max_handoffs", COUNT, "The most handoffs."),
        children="members",
    ),
    Mode(
        "supervisor",
        Supervisor,
        Key("workers", IDS, "Who can be given work, beside this agent's children."),
        Key("max_turns", COUNT, "The most decisions of the supervisor."),
        _STALL,
        children="workers",
    ),
    Mode(
        "orchestrator",
        _orchestrator,
        Key("executors", IDS, "Who carries out this agent's plan, beside its children."),
        Key("critic", ID, "Who reviews each result; by default, this agent."),
        Key("scheduler", Either(ListOf(NAME), MapOf(NUMBER)), "Who claims first: ids in order, or priorities."),
        Key("max_revisions", whole(0), "The most revisions of one subtask."),
        Key("max_subtasks", COUNT, "The most subtasks."),
        _STALL,
        children="executors",
    ),
    Mode(
        "blackboard-controller",
        _blackboard_controller,
        Key("specialists", IDS, "Who can be called, beside this agent's children."),
        Key("preconditions", MapOf(NAMES), "For a specialist, those who must have contributed first."),
        Key("max_calls", COUNT, "The most calls of specialists."),
        _STALL,
        children="specialists",
    ),
    Mode("direct-answer", direct_answer),
    Mode("search-agent", search_agent),
    Mode(
        "multi-step-planning",
        multi_step_planning,
        Key("worker", ID, "Who answers each step; by default, this agent."),
        Key("writer", ID, "Who joins the answers; by default, this agent."),
        Key("max_steps", COUNT, "The most steps."),
    ),
)
MODE_NAMED = {name: mode for mode in MODES for name in mode.names}
