"""Ready-made strategies for a `MetaController`. One agent is enough to play every part in all of them."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, overload

from attrs import evolve, frozen

from ..actors import Agent, Context, Member, Note, Outcome, Pattern, Plan, Tool, Toolset, member_names
from ..runtime._core import check_count
from ._debate import Debate
from ._parts._building import RangeOf, TurnRange, all_of, repeated, shared_names
from ._parts._stops import carrying, cause, ended_by, flag_if_stopped, stopped_by, usable
from ._stored import flag, stored

D = TypeVar("D")


@stored
@frozen
class Solo(Pattern):
    member: Member
    instruction: str
    allow: tuple[str, ...] | None = None

    def __attrs_post_init__(self) -> None:
        member_names([self.member])

    async def run(self, task: str, context: Context) -> Outcome:
        outcome = await context.ask(context.spawn(self.member, allow=self.allow), task, instruction=self.instruction)
        return evolve(ended_by(outcome), detail=outcome.detail)

    def turn_range(self, of: RangeOf) -> TurnRange:
        return of(self.member)


@stored
@frozen
class PlanningDetail:
    steps: tuple[str, ...]
    answers: tuple[str | None, ...]  # None where a step has none


@stored
@frozen
class Planning(Pattern[Any, PlanningDetail]):
    planner: Member
    worker: Member
    writer: Member
    max_steps: int

    def __attrs_post_init__(self) -> None:
        shared_names([self.planner, self.worker, self.writer])
        check_count("max_steps", self.max_steps)

    async def run(self, task: str, context: Context) -> Outcome:
        names = shared_names([self.planner, self.worker, self.writer])
        steps: list[str] = []
        answers: dict[int, str] = {}
        values: dict[int, object] = {}
        context.keep(None, lambda: PlanningDetail(tuple(steps), tuple(map(answers.get, range(len(steps))))))

        brief = f"Split the task into at most {self.max_steps} questions, each of which can be answered on its own."
        plan = await context.ask(context.spawn(self.planner, name=names[0]), task, instruction=brief, expects=Plan)
        if not plan.done:
            return stopped_by(plan)
        steps += [step.task for step in plan.answer.steps]
        if len(steps) > self.max_steps:
            last = self.max_steps - 1
            flag(f"The plan has {len(steps)} steps, so the last {len(steps) - last} are asked as one.")
            steps[last:] = ["\n".join(steps[last:])]
        worker = context.spawn(self.worker, name=names[1])

        @stored
        async def answer(number: int) -> Outcome:
            whole = Note(self.name, "context", f"The question is one part of this task: {task}")
            outcome = await context.ask(worker, steps[number], instruction="Answer only this part.", inputs=[whole])
            flag_if_stopped(outcome)
            if usable(outcome):
                answers[number], values[number] = outcome.text, outcome.answer
                ended = sorted(answers)
                context.keep(carrying("\n".join(answers[each] for each in ended), map(values.get, ended)))
            return outcome

        outcomes = await context.gather(map(answer, range(len(steps))))
        if outcomes and not answers:
            return stopped_by(outcomes[0])
        notes = [
            evolve(outcome.note("answer"), sender=step, value=None)
            if usable(outcome)
            else Note(step, "failure", cause(outcome))
            for step, outcome in zip(steps, outcomes, strict=True)
        ]
        writer, brief = context.spawn(self.writer, name=names[2]), "Join these answers into one reply to the task."
        return ended_by(await context.ask(writer, task, instruction=brief, inputs=notes))

    def turn_range(self, of: RangeOf) -> TurnRange:
        return all_of(of(self.planner), repeated(of(self.worker), 1, self.max_steps), of(self.writer))


@stored
@frozen
class ForAndAgainst(Debate):
    def _names(self) -> list[str]:
        shared_names(self._members)
        return ["for", "against", "judge"]


@overload
def direct_answer(member: Pattern[Any, D]) -> Pattern[Any, D]: ...
@overload
def direct_answer(member: Member) -> Pattern: ...
def direct_answer(member: Member) -> Pattern:
    """One turn, without tools."""
    alone = evolve(member, tools=()) if isinstance(member, Agent) else member
    description = "A simple, settled question that can be answered at once from general knowledge."
    return Solo(alone, "Answer directly and briefly.", (), name="direct_answer", description=description)


@overload
def search_agent(member: Pattern[Any, D]) -> Pattern[Any, D]: ...
@overload
def search_agent(member: Member, tools: Iterable[Tool | Toolset | Callable[..., Any]] = ()) -> Pattern: ...
def search_agent(member: Member, tools: Iterable[Tool | Toolset | Callable[..., Any]] = ()) -> Pattern:
    """A tool loop, with `tools` beside the agent's own.

    It takes up to the agent's `max_turns`.
    """
    extra = tuple(tools)
    if isinstance(member, Agent):
        member = evolve(member, tools=(*member.tools, *extra))
        if not member.tools:
            raise ValueError(f"{member.name} has nothing to search with. Give it tools=[...].")
    elif extra:
        raise TypeError("Only an Agent can be given tools. Give them to the agents inside this member.")
    description = "A question about recent events or live data, which must be looked up."
    instruction = "Look up what you need with your tools, and answer from what you find."
    return Solo(member, instruction, name="search_agent", description=description)


def multi_step_planning(
    planner: Member, worker: Member | None = None, writer: Member | None = None, *, max_steps: int = 4
) -> Planning:
    """A plan, its steps answered at once, and a synthesis: at most `max_steps` + 2 turns.

    The planner plays any part that is not given. Steps beyond `max_steps` are joined to the last, not dropped.
    """
    description = "A question with several parts, to be split up, answered part by part and joined."
    parts = (planner, worker or planner, writer or planner)
    return Planning(*parts, max_steps, name="multi_step_planning", description=description)


def debate(advocate: Member, opponent: Member | None = None, judge: Member | None = None) -> Debate:
    """The case for and the case against, at once, and a verdict: 3 turns. The advocate plays any part not given."""
    return ForAndAgainst(
        [advocate, opponent or advocate],
        judge or advocate,
        rounds=1,
        stances={"for": "for the proposal, or the first option", "against": "against it, or for the other option"},
        name="debate",
        description="A decision or a matter of opinion, with good arguments on both sides.",
    )
