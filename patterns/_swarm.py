from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal

from attrs import evolve, field, frozen

from ..actors import Context, Handoff, Member, Note, Outcome, Pattern, Stop, member_names
from ..runtime._core import check_count
from ._parts._building import RangeOf, TurnRange, check_known, listed, menu, summary
from ._parts._stops import ended_by, notes_of
from ._stored import stored


@stored
@frozen
class Hop:
    source: str
    target: str
    note: str


@stored
@frozen
class SwarmDetail:
    """Who held the conversation, and how it got there."""

    holder: str  # who had the conversation at the end
    hops: tuple[Hop, ...]  # after a stall or at the limit, the last one was not followed
    cycle: tuple[str, ...] = ()  # the loop that it was stopped in, such as ("a", "b", "a")


def _targets(handoffs: Mapping[str, Iterable[str]] | None) -> Mapping[str, tuple[str, ...]] | None:
    if handoffs is None:
        return None
    if not isinstance(handoffs, Mapping):
        raise TypeError("handoffs maps a member's name to its targets' names, as in {'triage': ['billing']}.")
    return MappingProxyType({source: listed(targets) for source, targets in handoffs.items()})


@stored
@frozen
class Swarm(Pattern[Any, SwarmDetail]):
    """The member that holds the conversation answers it, or passes it on with a `Handoff`.

    `handoffs` says who may pass to whom; by default, anyone to anyone. `start` holds it first; by default, the
    first member. The receiver sees the task and the note, or with `share="all"` every note and tool result so far.
    A handoff that is repeated with no new note and no new tool result is a stall. In a conversation that keeps all,
    the next task goes to whoever held it last.

    Of several handoffs in one reply, the first to an allowed target is taken. After `max_handoffs` the stop is `limit`.
    `detail.hops` has the history, and after a stall `detail.cycle` has the circle.
    """

    members: tuple[Member, ...] = field(converter=listed)
    handoffs: Mapping[str, tuple[str, ...]] | None = field(default=None, converter=_targets, hash=False)
    start: str | None = field(default=None, kw_only=True)
    share: Literal["note", "all"] = field(default="note", kw_only=True)
    max_handoffs: int = field(default=6, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not self.members:
            raise ValueError("A Swarm needs at least one member.")
        names = member_names(self.members)
        check_count("max_handoffs", self.max_handoffs)
        check_known("share", self.share, ["note", "all"])
        if self.start is not None:
            check_known("start", self.start, names)
        for source, targets in (self.handoffs or {}).items():
            check_known("A key of handoffs", source, names, "handoffs")
            if source in targets:
                raise ValueError(f"{source} cannot hand off to itself. Take it out of its own targets.")
            for target in targets:
                check_known(f"A target of {source}", target, names)

    async def run(self, task: str, context: Context) -> Outcome:
        members = self._by_name()
        seats = {name: context.spawn(member, name=name) for name, member in members.items()}
        holder: str = context.memory.get("holder", "")
        if holder not in members:
            holder = self.start or next(iter(members))
        hops: list[Hop] = []
        inputs: list[Note] = []
        seen: set[tuple[object, ...]] = set()
        context.keep(None, lambda: SwarmDetail(holder, tuple(hops)))
        while True:
            context.memory["holder"] = holder
            targets = {name: summary(members[name]) for name in self._targets_of(holder, members)}
            instruction = f"Answer, or hand off with a note if one of these should:\n{menu(targets)}" if targets else ""
            turn = await context.ask(seats[holder], task, instruction=instruction, inputs=inputs, handoffs=targets)
            if not isinstance(turn.answer, Handoff):
                return ended_by(turn)
            hop, found = Hop(holder, turn.answer.target, turn.answer.note), _tool_results(turn)
            if hop.target not in targets:  # an agent checks its own handoffs, but a plain function does not
                allowed = ", ".join(targets) or "none"
                return Outcome(None, Stop.FAILED, f"{holder} cannot hand off to {hop.target!r}. Targets: {allowed}.")
            hops.append(hop)
            context.keep("\n".join(dict.fromkeys(hop.note for hop in hops if hop.note)) or None)

            said = ((note.text, note.attachments) for note in found)
            news = (hop.source, hop.target, *hop.note.casefold().split(), frozenset(said))
            if news in seen:
                return _stopped(hops, Stop.STALLED, "A handoff was repeated with nothing new.")
            if len(hops) > self.max_handoffs:
                return _stopped(hops, Stop.LIMIT, f"Nobody had answered after max_handoffs={self.max_handoffs}.")
            seen.add(news)
            earlier = [*inputs, *found] if self.share == "all" else []
            holder, inputs = hop.target, [*earlier, Note(hop.source, "handoff", hop.note)]

    def turn_range(self, of: RangeOf) -> TurnRange:
        members = self._by_name()
        own = {name: of(member) for name, member in members.items()}
        most = {name: turns[1] for name, turns in own.items()}
        for _ in range(self.max_handoffs):  # the costliest walk from each member, one hop longer each time
            most = {
                name: own[name][1] + max((most[target] for target in self._targets_of(name, members)), default=0)
                for name in members
            }
        first = self.start or next(iter(members))
        return own[first][0], most[first]

    def _by_name(self) -> dict[str, Member]:
        return dict(zip(member_names(self.members), self.members, strict=True))

    def _targets_of(self, holder: str, names: Iterable[str]) -> Sequence[str]:
        return [name for name in names if name != holder] if self.handoffs is None else self.handoffs.get(holder, ())


def _tool_results(turn: Outcome) -> list[Note]:
    results = notes_of(turn, "result")
    return [evolve(note, kind="finding", call_id="") for note in results if note.sender != "handoff"]


def _stopped(hops: list[Hop], stop: Stop, reason: str) -> Outcome:
    path, target = [hop.source for hop in hops], hops[-1].target
    visits = [place for place, name in enumerate(path) if name == target]
    loop = path[visits[-1] :] if visits else []
    first = min(range(len(loop)), key=lambda place: path.index(loop[place]), default=0)  # where it was entered
    cycle = (*loop[first:], *loop[: first + 1])
    if cycle:
        reason += f" The cycle is {' -> '.join(cycle)}."
    return Outcome(None, stop, reason, SwarmDetail(path[-1], tuple(hops), cycle))
