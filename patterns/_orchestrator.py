import copy
from functools import partial
from typing import Any

from attrs import evolve, field, frozen

from ..actors import Context, Member, Note, Outcome, Pattern, Plan, Review, Stop
from ..runtime._core import check_count
from ._parts._board import Blackboard, Entry, detect_stall
from ._parts._building import RangeOf, TurnRange, all_of, check_known, listed, mistake, one_of, repeated, shared_names
from ._parts._crew import SubtaskResult, check_crew, joined, seat_crew, sentences, steps_of
from ._parts._schedulers import PriorityScheduler, RoundRobinScheduler
from ._parts._stops import Message, cause, flag_if_stopped, stopped_by, usable
from ._stored import flag, stored, stored_as

_PLAN = "Split the task into at most {most} subtasks that can be done at the same time, each on its own."
_REVIEW = "Review the draft of this subtask."
_REVISE = "Revise your draft as the feedback says."
_WORST_FIRST = (Stop.BLOCKED, Stop.FAILED, Stop.BUDGET, Stop.TIMEOUT, Stop.STALLED, Stop.LIMIT)


@stored
@frozen
class OrchestratorDetail:
    """The subtasks in the order of the plan, and the board: "plan", and "result/1", "review/1" and so on."""

    subtasks: tuple[SubtaskResult, ...]
    board: dict[str, Any]


@stored
@frozen
class Orchestrator(Pattern[Any, OrchestratorDetail]):
    """A planner splits the task, executors claim its subtasks, and a critic reviews each.

    The answer is the subtasks' results, in the order of the plan.

    Executors work at the same time, and each claims the first open subtask whenever it is free.
    `scheduler` lists the planner and the executors, or their names, and says who gets to claim
    first; by default that is the declared order. An executor that fails leaves its subtask to the others.
    A subtask is given up after `max_revisions`, or after `stall_window` revisions that changed nothing.

    Subtasks beyond `max_subtasks` are flagged, and the stop is `limit`.
    """

    planner: Member
    executors: tuple[Member, ...] = field(converter=listed)
    critic: Member
    scheduler: RoundRobinScheduler[Any] | None = field(default=None, kw_only=True)
    max_revisions: int = field(default=3, kw_only=True)
    max_subtasks: int = field(default=10, kw_only=True)
    stall_window: int | None = field(default=2, kw_only=True)
    _order: RoundRobinScheduler[str] = field(init=False, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        check_crew(self, "executor", self.executors, self.planner, self.critic)
        check_count("max_revisions", self.max_revisions, 0)
        check_count("max_subtasks", self.max_subtasks)
        if self.stall_window is not None:
            check_count("stall_window", self.stall_window)
        object.__setattr__(self, "_order", self._scheduler_of_names())

    def _scheduler_of_names(self) -> RoundRobinScheduler[str]:
        everyone = (*self.executors, self.planner, self.critic)
        names = shared_names(everyone)
        *executors, planner, _ = names
        if self.scheduler is None:
            return PriorityScheduler({**dict.fromkeys(executors, 0), planner: 1})
        if not isinstance(self.scheduler, RoundRobinScheduler):
            raise TypeError("scheduler is a RoundRobinScheduler([planner, *executors]), or a PriorityScheduler.")
        by_identity = dict(zip(map(id, everyone), names, strict=True))
        order = copy.copy(self.scheduler)
        order.agents = tuple(by_identity.get(id(one), getattr(one, "name", one)) for one in order.agents)
        for name in order.agents:
            check_known("An agent in the scheduler", name, names, "scheduler")
        if missing := [name for name in (planner, *executors) if name not in order.agents]:
            raise mistake(f"The scheduler leaves out {missing[0]!r}, who would never get a turn. Add it.", "scheduler")
        return order

    def turn_range(self, of: RangeOf) -> TurnRange:
        draft_and_review = all_of(one_of(*map(of, self.executors)), of(self.critic))
        # Every executor but one may fail on its last revision, and leave the subtask to start again.
        most = (self.max_subtasks + len(self.executors) - 1) * (self.max_revisions + 1)
        return all_of(of(self.planner), repeated(draft_and_review, 1, most))

    async def run(self, task: str, context: Context) -> Outcome:
        with Blackboard() as board:
            return await _OrchestratorCall(self, task, context, board).run(copy.copy(self._order))


class _OrchestratorCall:
    """One call of an orchestrator."""

    def __init__(self, team: Orchestrator, task: str, context: Context, board: Blackboard) -> None:
        self.team, self.task, self.context, self.board = team, task, context, board
        self.executors, (self.planner, self.critic) = seat_crew(context, team.executors, team.planner, team.critic)
        self.plan: Outcome | None = None
        self.subtasks: list[SubtaskResult] = []
        self.open: list[int] = []
        self.claimed: dict[str, int] = {}
        self.retired: dict[str, Outcome] = {}  # the executors that gave no work
        self.values: dict[str, Any] = {}
        context.keep(self._answer, lambda: OrchestratorDetail(tuple(self.subtasks), dict(sorted(self.values.items()))))

    async def run(self, scheduler: RoundRobinScheduler[str]) -> Outcome:
        while self.plan is None or (self.open and len(self.retired) < len(self.executors)):
            await scheduler.run(2, self._take_turn)  # the second round is for those who came before the planner
            await self.context.gather(self._work(name) for name in list(self.claimed))
            if self.claimed:  # work was left unfinished, which only a spent budget does
                return Outcome(None, Stop.BUDGET)
        if not self.plan.done:
            return stopped_by(self.plan)
        if not self.subtasks:
            return Outcome(None, Stop.FAILED, f"The plan of {self.plan.member} is empty.")
        for index in self.open:
            stop = stopped_by(self.retired[next(iter(self.executors))]).stop
            self._update(index, stop=stop, reason=f"No executor is left for {self.subtasks[index].task!r}.")
        return self._outcome()

    @stored_as("_Work._take_turn")
    async def _take_turn(self, name: str) -> None:
        if name == self.planner.name and self.plan is None:
            await self._plan()
        if name in self.executors and name not in self.retired and name not in self.claimed:
            await self._claim(name)

    async def _plan(self) -> None:
        most = self.team.max_subtasks
        self.plan = await self.context.ask(self.planner, self.task, instruction=_PLAN.format(most=most), expects=Plan)
        if not self.plan.done or not self.plan.answer.steps:
            return
        steps, dropped = steps_of(self.plan.answer, most, f"max_subtasks={most}")
        self.subtasks = [*(SubtaskResult(step.task) for step in steps), *dropped]
        self.open = list(range(len(steps)))
        await self._write("plan", tuple(step.task for step in steps), self.planner.name)

    async def _claim(self, name: str) -> None:
        for index in list(self.open):
            if await self.board.claim(_key(index), name):
                self.open.remove(index)
                self.claimed[name] = index
                self._update(index, member=name, revisions=0)
                return

    @stored_as("_Work._work")
    async def _work(self, name: str) -> Outcome:
        while name in self.claimed:
            index = self.claimed[name]
            failure = await self._complete(name, index)
            del self.claimed[name]
            if failure is None:
                await self._claim(name)
            else:
                self.retired[name] = failure
                flag(f"{self.subtasks[index].task!r} is open again. {cause(failure)}")
                self.open = sorted([*self.open, index])
                await self.board.release(_key(index), name)
        return Outcome(None)

    async def _complete(self, name: str, index: int) -> Outcome | None:
        """Drafts and revises one subtask to its end. Gives the executor's outcome if that had no work in it."""
        team, subtask, goal = self.team, self.subtasks[index].task, Note("user", "goal", self.task)
        inputs, drafts = [goal], list[Entry]()
        ask = partial(self.context.ask, remember=False)
        for revision in range(team.max_revisions + 1):
            work = await ask(self.executors[name], subtask, instruction=_REVISE if revision else "", inputs=inputs)
            if not usable(work):
                return work
            flag_if_stopped(work)
            self._update(index, answer=work.answer, revisions=revision)
            drafts.append(await self._write(_key(index), work.answer, name))
            if team.stall_window and detect_stall(drafts, team.stall_window):
                return self._give_up(index, Stop.STALLED, f"The revisions of {subtask!r} change nothing.")

            inputs = [goal, work.note("draft")]
            review = await ask(self.critic, subtask, instruction=_REVIEW, inputs=inputs, expects=Review)
            if not review.done:
                return self._give_up(index, Stop.FAILED, f"{subtask!r} has no review. {cause(review)}")
            await self._write(f"review/{index + 1}", review.answer, self.critic.name)
            if review.answer.approved:
                await self.board.complete(_key(index), work.answer, name)
                self._update(index, stop=Stop.DONE)
                return None
            inputs = [*inputs, Note(self.critic.name, "feedback", review.answer.feedback)]
        why = f"{subtask!r} is not approved after {team.max_revisions} revisions (max_revisions)."
        return self._give_up(index, Stop.LIMIT, why)

    async def _write(self, key: str, value: Any, author: str) -> Entry:
        self.values[key] = value  # for the detail: a call that is cut short can no longer ask the board
        return await self.board.write(key, value, author)

    def _give_up(self, index: int, stop: Stop, reason: str) -> Outcome | None:
        flag(reason)
        self._update(index, stop=stop, reason=reason)  # its claim stays, so that nobody else takes it up
        return None

    def _update(self, index: int, **changes: Any) -> None:
        self.subtasks[index] = evolve(self.subtasks[index], **changes)

    def _answer(self) -> Message | None:
        return joined(self.subtasks)

    def _outcome(self) -> Outcome:
        stops = [subtask.stop for subtask in self.subtasks]
        reasons = [subtask.reason for subtask in self.subtasks if subtask.reason]
        reasons += [cause(self.retired[name]) for name in self.executors if name in self.retired]
        stop = next((stop for stop in _WORST_FIRST if stop in stops), Stop.DONE)
        return Outcome(self._answer(), stop, sentences(*reasons))


def _key(index: int) -> str:
    return f"result/{index + 1}"
