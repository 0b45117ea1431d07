"""Delegation, and the sandbox that narrows from each controller to those below it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

from attrs import evolve, field, frozen
from attrs.converters import optional

from ..actors import Actor, Ask, Context, Member, Note, Outcome, Pattern, Plan, Ref, Seat, Stop, Tool, on, spawn, tool
from ..runtime._core import check_count, run_variable
from ._parts._board import Blackboard, Entry, same
from ._parts._building import RangeOf, TurnRange, all_of, check_known, listed, one_of, repeated, shared_names
from ._parts._crew import SubtaskResult, check_crew, joined, report, roster, sentences, steps_of
from ._parts._handle import Handle
from ._parts._stops import attachments_of, cause, ended_by, stopped_by, usable
from ._stored import flag, stored, stored_as

_PLAN = """Split the task into at most {most} subtasks, and assign each to the best specialist.
They work at the same time, and each sees only its own subtask, so put there all that it needs.
{roster}"""
_WRITE = "Write the final answer from these results. Settle any conflict, and say what is missing."


def _names(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise TypeError(f"Give a list of names, as in [{names!r}].")
    names = tuple(names)
    if odd := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"Tools and board keys are granted by name, not as {odd[0]!r}.")
    return names


@stored
@frozen(kw_only=True)
class Grant:
    """The tools that a specialist may use, of its own (None for all), and the board keys that it may read and write.

    A key that ends in "*" stands for all that begin that way. Any specialist is shown the keys that it
    may read, and an agent also gets the tools `read_board` and `write_board`. For a pattern, the grant is the
    most that a delegation inside it can see of this board, or pass on.
    """

    tools: tuple[str, ...] | None = field(default=None, converter=optional(_names))
    read: tuple[str, ...] = field(default=(), converter=_names)
    write: tuple[str, ...] = field(default=(), converter=_names)


def _covers(granted: tuple[str, ...], key: str) -> bool:
    return any(key.startswith(one[:-1]) if one.endswith("*") else key == one for one in granted)


@frozen
class Sandbox:
    """The limits that the controllers above have set for a sub-agent."""

    author: str = ""
    grants: tuple[tuple[Blackboard, Grant], ...] = ()
    quota: Ref | None = None

    def may_read(self, board: Blackboard, key: str) -> bool:
        return all(_covers(grant.read, key) for granted_on, grant in self.grants if granted_on == board)

    def may_write(self, board: Blackboard, key: str) -> bool:
        return all(_covers(grant.write, key) for granted_on, grant in self.grants if granted_on == board)

    def notes(self, board: Blackboard, values: dict[str, Any]) -> list[Note]:
        """What it may read of these values, as inputs."""
        keys = sorted(key for key in values if self.may_read(board, key))
        notes = ((key, Outcome(values[key]).note("board")) for key in keys)
        return [Note("board", "board", f"{key}: {it.text}", attachments=it.attachments) for key, it in notes]


_SANDBOX: ContextVar[Sandbox] = run_variable("sandbox", Sandbox())


def _board_tools(board: Blackboard, grant: Grant) -> list[Tool]:
    async def read_board(key: str) -> Any:
        if not _SANDBOX.get().may_read(board, key):
            raise PermissionError(f"You may not read {key!r}.")
        value, version = await board.read_versioned(key)
        if not version:
            raise LookupError(f"Nothing has been written to {key!r}.")
        return value

    async def write_board(key: str, value: Any) -> str:
        sandbox = _SANDBOX.get()
        if not sandbox.may_write(board, key):
            raise PermissionError(f"You may not write {key!r}.")
        await board.write(key, value, sandbox.author)
        return "Written."

    offered = ((read_board, "Reads", grant.read), (write_board, "Writes", grant.write))
    return [
        tool(function, description=f"{verb} a key of the team's board. Your keys: {', '.join(keys)}.")
        for function, verb, keys in offered
        if keys
    ]


@stored
@frozen
class Hire(Ask[int]):
    wanted: int


@stored
class Quota(Actor):
    """Hands out places for sub-agents. Each also takes a place of every controller above."""

    def __init__(self, places: int, above: Ref | None) -> None:
        self.places, self.above = places, above

    @stored
    @on
    async def hire(self, message: Hire) -> int:
        given = min(message.wanted, self.places)
        if given and self.above is not None:
            given = await self.above.ask(Hire(given))
        self.places -= given
        return given


def _grants(grants: Mapping[str, Grant]) -> dict[str, Grant]:
    if not isinstance(grants, Mapping) or not all(isinstance(grant, Grant) for grant in grants.values()):
        raise TypeError('grants maps names to Grants, as in {"analyst": Grant(tools=["search"], write=["price"])}.')
    return dict(grants)


@stored
@frozen
class Conflict:
    """Different values under one key, as (author, value) pairs: each author's last."""

    key: str
    values: tuple[tuple[str, Any], ...]

    def __str__(self) -> str:
        said = "; ".join(f"{author} wrote {Outcome(value).text}" for author, value in self.values)
        return f"Conflict on {self.key!r}: {said}"


@stored
@frozen
class DelegationDetail:
    """Every subtask in the order of the plan, the dropped ones included."""

    subtasks: tuple[SubtaskResult, ...]
    conflicts: tuple[Conflict, ...]


@stored
@frozen
class Delegation(Pattern[Any, DelegationDetail]):
    """A controller splits the task among sandboxed specialists, who work at once.

    The controller plans, with a line "<specialist>: <subtask>" for each part, and later writes the answer.

    Each subtask gets a new sub-agent, which sees only that subtask and the keys in its `Grant`. Its
    result goes on the board under "<controller>/<subtask>", so two answers to one subtask can conflict.
    `allow` names the only tools that anyone below may use. `max_sub_agents` also counts the
    sub-agents of delegations below. Within one task, delegations that name the same `board` share it.

    A subtask beyond `max_sub_agents` is flagged, and the stop is `limit`. `grants` maps a specialist's name to its
    `Grant`; without one it has its own tools and no keys. Different values under one key reach the controller as a
    conflict, and are in `detail.conflicts`.
    """

    controller: Member
    specialists: tuple[Member, ...] = field(converter=listed)
    max_sub_agents: int = field(default=10, kw_only=True)
    grants: Mapping[str, Grant] = field(factory=dict, kw_only=True, converter=_grants, hash=False)
    allow: tuple[str, ...] | None = field(default=None, kw_only=True, converter=optional(_names))
    board: str | None = field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        names = check_crew(self, "specialist", self.specialists, self.controller)
        for name in self.grants:
            check_known("A name in grants", name, names, "grants")
        check_count("max_sub_agents", self.max_sub_agents)
        if self.board is not None and not (isinstance(self.board, str) and self.board.strip()):
            raise ValueError(f"board is a name, such as 'report', or None for a board of its own, not {self.board!r}.")

    def turn_range(self, of: RangeOf) -> TurnRange:
        controller, work = of(self.controller), one_of(*map(of, self.specialists))
        return all_of(controller, repeated(work, 1, self.max_sub_agents), controller)

    async def run(self, task: str, context: Context) -> Outcome:
        with self._open_board(context) as board:
            return await _DelegationCall(self, task, context, board).run()

    def _open_board(self, context: Context) -> AbstractContextManager[Blackboard]:
        if self.board is None:
            return Blackboard()
        name = "".join(letter if letter.isalnum() else "_" for letter in self.board)
        return nullcontext(context.shared((Blackboard, self.board), lambda: Blackboard(f"{name}_board")))


class _DelegationCall:
    """One call of a delegation."""

    def __init__(self, team: Delegation, task: str, context: Context, board: Blackboard) -> None:
        self.team, self.task, self.context, self.board = team, task, context, board
        self.sandbox = _SANDBOX.get()
        *names, controller = shared_names([*team.specialists, team.controller])
        self.controller = context.spawn(team.controller, name=controller)
        self.seats = {name: self._seat(name, member) for name, member in zip(names, team.specialists, strict=True)}
        self.subtasks: list[SubtaskResult] = []
        self.conflicts: list[Conflict] = []
        self.authors: list[str] = []  # of the subtasks that got a sub-agent
        context.keep(
            lambda: joined(self.subtasks), lambda: DelegationDetail(tuple(self.subtasks), tuple(self.conflicts))
        )

    def _seat(self, name: str, member: Member) -> Seat:
        grant, allow = self.team.grants.get(name, Grant()), self.team.allow
        if grant.tools is not None:
            allow = tuple(tool for tool in grant.tools if allow is None or tool in allow)
        return self.context.spawn(member, name=name, tools=_board_tools(self.board, grant), allow=allow)

    async def run(self) -> Outcome:
        team, values = self.team, await self.board.snapshot()
        plan = await self.context.ask(
            self.controller,
            self.task,
            instruction=_PLAN.format(most=team.max_sub_agents, roster=roster(team.specialists)),
            inputs=self.sandbox.notes(self.board, values),
            expects=Plan,
            options=self.seats,
        )
        if not plan.done:
            return stopped_by(plan)
        if not plan.answer.steps:
            return Outcome(None, Stop.FAILED, f"The plan of {plan.member} is empty.")
        with Handle(spawn(Quota, team.max_sub_agents, self.sandbox.quota)) as quota:
            await self._hire(plan.answer, quota.ref)
            values = await self.board.snapshot()
            outcomes = await self.context.gather(
                self._delegate(index, quota.ref, values) for index in range(len(self.authors))
            )
        return await self._write_result(outcomes)

    async def _hire(self, plan: Plan, quota: Ref) -> None:
        places = await quota.ask(Hire(len(plan.steps)))
        cap = f"max_sub_agents={places}" if places == self.team.max_sub_agents else "max_sub_agents of a team above"
        steps, dropped = steps_of(plan, places, cap)
        self.subtasks = [*(SubtaskResult(step.task, step.assignee) for step in steps), *dropped]
        hired, prefix = Counter[str](), "" if self.team.board is None else f"{self.controller.name}/"
        for step in steps:
            hired[step.assignee] += 1
            count = hired[step.assignee]
            self.authors.append(prefix + (step.assignee if count == 1 else f"{step.assignee}#{count}"))

    @stored_as("_Work._delegate")
    async def _delegate(self, index: int, quota: Ref, values: dict[str, Any]) -> Outcome:
        subtask, author, grants = self.subtasks[index], self.authors[index], self.sandbox.grants
        grant = self.team.grants.get(subtask.member)
        sandbox = Sandbox(author, grants if grant is None else (*grants, (self.board, grant)), quota)
        inputs = [] if grant is None else sandbox.notes(self.board, values)
        _SANDBOX.set(sandbox)  # for this task alone, and for all who are spawned from it
        work = await self.context.ask(self.seats[subtask.member], subtask.task, inputs=inputs, remember=False)
        answer, reason = work.answer if usable(work) else None, "" if work.done else cause(work)
        self.subtasks[index] = evolve(subtask, answer=answer, stop=work.stop, reason=reason)
        if answer is not None and self.sandbox.may_write(self.board, self._key(subtask)):
            await self.board.write(self._key(subtask), answer, author)
        return work

    def _key(self, subtask: SubtaskResult) -> str:
        return f"{self.controller.name}/{subtask.task}"

    async def _write_result(self, outcomes: list[Outcome]) -> Outcome:
        reasons = [subtask.reason for subtask in self.subtasks]
        if outcomes and not any(map(usable, outcomes)):
            return Outcome(None, stopped_by(outcomes[0]).stop, sentences(*reasons))
        inputs = await self._collect(outcomes)
        result = ended_by(await self.context.ask(self.controller, self.task, instruction=_WRITE, inputs=inputs))
        stop = Stop.LIMIT if result.done and len(outcomes) < len(self.subtasks) else result.stop
        return Outcome(result.answer, stop, sentences(result.reason, *reasons))

    async def _collect(self, outcomes: list[Outcome]) -> list[Note]:
        """The results in the order of the plan, what was dropped, the rest of the board, and its conflicts."""
        notes, name = list[Note](), self.controller.name
        for subtask, outcome in zip(self.subtasks, outcomes, strict=False):
            notes += [Note(name, "subtask", subtask.task), report(outcome, "result")]
        notes += [Note(self.team.name, "dropped", subtask.task) for subtask in self.subtasks[len(outcomes) :]]
        values, history = await self.board.snapshot(), await self.board.history()
        self.conflicts = _conflicts(history, self.authors)
        shown = {*map(self._key, self.subtasks), *(conflict.key for conflict in self.conflicts)}
        notes += self.sandbox.notes(self.board, {key: value for key, value in values.items() if key not in shown})
        for index, conflict in enumerate(self.conflicts):
            if not self.sandbox.may_read(self.board, conflict.key):  # a conflict must not leak what others wrote
                pairs = [(who, value if who in self.authors else "(hidden)") for who, value in conflict.values]
                conflict = self.conflicts[index] = Conflict(conflict.key, tuple(pairs))
            flag(str(conflict))
            shown_with = attachments_of(value for _, value in conflict.values)
            notes.append(Note("board", "conflict", str(conflict), conflict, attachments=shown_with))
        return notes


def _conflicts(history: Sequence[Entry], authors: list[str]) -> list[Conflict]:
    """Those that involve these authors, in an order that does not depend on who wrote first."""
    said: dict[str, dict[str, Any]] = {}
    for entry in history:
        said.setdefault(entry.key, {})[entry.author] = entry.value
    conflicts = []
    for key, values in sorted(said.items()):
        if ours := [author for author in authors if author in values]:
            pairs = tuple((author, values[author]) for author in [*ours, *sorted(values.keys() - ours)])
            if not all(same(value, pairs[0][1]) for _, value in pairs):
                conflicts.append(Conflict(key, pairs))
    return conflicts
