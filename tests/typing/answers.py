"""An answer has the type that was asked for."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, assert_type

from callboard.actors import Agent, Choice, Context, Member, Outcome, Scripted, with_policies
from callboard.runtime import replay, simulate


@dataclass
class Report:
    title: str


policy = Scripted([])
writer = Agent("writer", policy, output=Report)
plain = Agent("plain", policy)


async def of_an_agent() -> None:
    assert_type(writer, Agent[Report])
    assert_type((await writer("task")).answer, Report)
    assert_type((await Agent("a", policy, output=list[Report])("task")).answer, list[Report])
    assert_type((await Agent("a", policy, output=Report | int)("task")).answer, Report | int)
    assert_type((await Agent("a", policy, output=Literal["yes", "no"])("task")).answer, Literal["yes", "no"])
    assert_type((await Agent("a", policy, output=Annotated[int, "age"])("task")).answer, int)
    assert_type((await with_policies(writer, {})("task")).answer, Report)
    assert_type((await plain("task")).answer, Any)  # a policy's own value is passed on as it is
    print((await writer("task")).answer.titel)  # type: ignore[attr-defined]  # pyright: ignore[reportAttributeAccessIssue]
    Agent[Report]("a", policy, output=int)  # type: ignore[arg-type]  # pyright: ignore[reportArgumentType]


def through_a_driver() -> None:
    assert_type(simulate(writer, "task").result.answer, Report)
    assert_type(simulate(Agent("a", policy, output=list[Report]), "task").result.answer, list[Report])
    assert_type(replay("run.jsonl", writer, "task").result.answer, Report)


async def through_a_context(context: Context, member: Member) -> None:
    assert_type((await context.ask(member, "task", expects=Report)).answer, Report)
    assert_type((await context.ask(plain, "task", expects=list[Report], timeout=3)).answer, list[Report])
    assert_type((await context.ask(str.upper, "task", expects=Report | None)).answer, Report | None)
    assert_type((await context.ask(member, "task", expects=Literal["a", "b"])).answer, Literal["a", "b"])
    assert_type((await context.ask(member, "task", expects=Annotated[int, "age"])).answer, int)
    assert_type((await context.ask(context.spawn(member), "task", expects=Report)).answer, Report)
    assert_type((await context.ask(writer, "task", instruction="Be brief.")).answer, Report)
    assert_type((await context.ask(context.spawn(writer, name="w"), "task")).answer, Report)
    assert_type((await context.ask(writer, "task", expects=int)).answer, int)
    assert_type((await context.ask(member, "task")).answer, Any)
    assert_type(await context.gather(context.ask(writer, task) for task in "ab"), list[Outcome[Report]])
    await context.ask(writer, "task", timeout="soon")  # type: ignore[call-overload]  # pyright: ignore[reportArgumentType, reportCallIssue]


async def that_may_be_a_handoff(context: Context) -> None:
    assert_type((await context.ask(writer, "task", handoffs=["billing"])).answer, Any)
    assert_type((await context.ask(plain, "task", expects=Choice, handoffs=["billing"])).answer, Any)
