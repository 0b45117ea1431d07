"""A pattern's detail has its class."""

from typing import Any, assert_type

from attrs import frozen

from callboard import patterns
from callboard.actors import Agent, Context, Member, Outcome, Pattern, Review, Stop
from callboard.runtime import simulate


async def of_each_built_in(
    blackboard_controller: patterns.BlackboardController,
    critique_revise: patterns.CritiqueRevise,
    debate: patterns.Debate,
    delegation: patterns.Delegation,
    ensemble: patterns.Ensemble,
    meta_controller: patterns.MetaController,
    orchestrator: patterns.Orchestrator,
    pipeline: patterns.Pipeline,
    router: patterns.Router,
    supervisor: patterns.Supervisor,
    swarm: patterns.Swarm,
) -> None:
    assert_type((await blackboard_controller("task")).detail, patterns.BlackboardControllerDetail)
    assert_type((await critique_revise("task")).detail, patterns.CritiqueDetail)
    assert_type((await debate("task")).detail, patterns.DebateDetail)
    assert_type((await delegation("task")).detail, patterns.DelegationDetail)
    assert_type((await ensemble("task")).detail, patterns.EnsembleDetail)
    assert_type((await meta_controller("task")).detail, patterns.RouteDetail)
    assert_type((await orchestrator("task")).detail, patterns.OrchestratorDetail)
    assert_type((await pipeline("task")).detail, patterns.PipelineDetail)
    assert_type((await router("task")).detail, patterns.RouteDetail)
    assert_type((await supervisor("task")).detail, patterns.SupervisorDetail)
    assert_type((await swarm("task")).detail, patterns.SwarmDetail)
    assert_type((await supervisor.map("task")).detail, patterns.MapDetail)
    assert_type(await router.choose("task"), Outcome[str, patterns.RouteDetail])


async def through_a_context(context: Context, swarm: patterns.Swarm) -> None:
    assert_type(simulate(swarm, "task").result.detail, patterns.SwarmDetail)
    assert_type((await context.ask(swarm, "task")).detail, patterns.SwarmDetail)
    assert_type((await context.ask(swarm, "task", handoffs=["billing"])).detail, patterns.SwarmDetail)
    assert_type((await context.ask(context.spawn(swarm), "task")).detail, patterns.SwarmDetail)
    assert_type(await context.ask(swarm, "task", expects=Review), Outcome[Review, patterns.SwarmDetail])
    print((await swarm("task")).detail.winner)  # type: ignore[attr-defined]  # pyright: ignore[reportAttributeAccessIssue]


async def of_what_functions_build(agent: Agent, swarm: patterns.Swarm, context: Context) -> None:
    assert_type((await context.ask(patterns.debate(agent), "task")).detail, patterns.DebateDetail)
    assert_type((await patterns.debate(agent)("task")).detail, patterns.DebateDetail)
    assert_type((await patterns.multi_step_planning(agent)("task")).detail.steps, tuple[str, ...])
    assert_type((await patterns.direct_answer(swarm)("task")).detail, patterns.SwarmDetail)
    assert_type((await patterns.search_agent(swarm)("task")).detail, patterns.SwarmDetail)
    assert_type((await patterns.direct_answer(agent)("task")).detail, Any)


@frozen
class Tries:
    count: int


@frozen
class Reviewed(Pattern[Review, Tries]):
    critic: Member

    async def run(self, task: str, context: Context) -> Outcome[Review, Tries]:
        review = await context.ask(self.critic, task, expects=Review)
        if not review.done:
            return Outcome(None, Stop.FAILED)
        if not review.answer.approved:
            return Outcome(review.text)  # type: ignore[arg-type]  # pyright: ignore[reportReturnType]
        return Outcome(review.answer, detail=Tries(1))


class Mistaken(Pattern[Review]):
    async def run(self, task: str, context: Context) -> str:  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
        return task


async def of_a_users_own(context: Context, critic: Agent) -> None:
    assert_type(await Reviewed(critic)("task"), Outcome[Review, Tries])
    assert_type(await context.ask(Reviewed(critic), "task"), Outcome[Review, Tries])
