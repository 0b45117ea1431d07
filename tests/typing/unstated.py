"""Code without type arguments checks, under mypy --strict too."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from attrs import evolve, frozen

from callboard.actors import Agent, Attachment, Context, Member, Outcome, Pattern, Plan, Review, Scripted, Seat, Stop
from callboard.patterns import Debate, Pipeline, Router, Swarm
from callboard.runtime import Run, simulate

T = TypeVar("T")

policy = Scripted([])
plain, critic, planner = Agent("a", policy), Agent("b", policy, output=Review), Agent("c", policy, output=Plan)


async def bare(agent: Agent, pattern: Pattern, outcome: Outcome, run: Run[Outcome]) -> Outcome:
    print(outcome.answer.upper(), outcome.detail.holder, run.result.answer.upper())
    print((await agent("task")).answer.upper(), (await pattern("task")).detail.holder)
    await bare(critic, Swarm([plain]), await critic("task"), simulate(planner, "task"))
    return Outcome(None, Stop.FAILED)


async def routed(router: Router) -> None:
    print((await router("task")).detail.outcome.usage)


async def mixed(context: Context) -> None:
    agents = [plain, critic, planner]
    typed = [critic, planner]
    teams = [critic, Swarm(agents), Debate(typed)]
    stated: list[Agent] = [critic, planner]
    agents.append(Agent("d", policy, output=int))
    Pipeline([*teams, *stated, str.upper])
    Router(plain, {"review": critic, "plan": planner, "swarm": Swarm(typed)})
    for team in teams:
        print(simulate(team, "task").result.text, (await context.ask(team, "task")).text)
    seats: list[Seat] = [context.spawn(team) for team in teams]
    await context.gather([context.ask(critic, "task"), context.ask(planner, "task"), context.ask(seats[0], "task")])


async def changed(context: Context, kind: type, anything: Any, maybe: type[Review] | None, who: Member | Seat) -> None:
    best = Outcome(None, Stop.FAILED)
    best = await context.ask(critic, "task")
    print(best.answer.approved, evolve(await critic("task"), answer=None, detail=None), evolve(critic, max_turns=1))
    Agent("d", policy, output=kind)
    print((await Agent("d", policy, output=anything)("task")).answer.upper())
    print((await context.ask(plain, "task", expects=anything)).answer.upper())
    await context.ask(plain, "task", expects=maybe)
    print(
        (await context.ask(who, "task")).answer.upper(), (await context.ask(who, "task", expects=None)).answer.upper()
    )
    await context.ask(who, "task", expects=maybe, **anything)
    await context.ask(who, "task", expects=kind, handoffs=[])
    await context.ask(lambda text: text.upper(), "task")


@frozen
class WithAttrs(Pattern):
    worker: Member

    async def run(self, task: str, context: Context) -> Outcome:
        return await context.ask(self.worker, task, expects=Review)


@dataclass(frozen=True)
class WithDataclass(Pattern):
    worker: Agent

    async def run(self, task: str, context: Context) -> str:
        return (await context.ask(self.worker, task)).text


class Plain(Pattern, Generic[T]):
    async def run(self, task: str, context: Context) -> Any:
        return task


def own() -> None:
    print(simulate(WithAttrs(plain, name="mine"), "task").result.answer.upper())
    print(simulate(WithDataclass(critic), "task").result.detail.holder, simulate(Plain[int](), "task").result.answer)


def a_task_with_an_attachment(agent: Agent, photo: Attachment) -> None:
    simulate(agent, ["What is this?", photo])
