"""An agent's unhappy paths, and all that a pattern's context does."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import anyio
from attrs import frozen

from callboard.actors import (
    Agent,
    Approval,
    Budget,
    Call,
    Choice,
    Handoff,
    Outcome,
    Pattern,
    Plan,
    Reply,
    Review,
    Stop,
    Toolset,
    Usage,
    Verdict,
    View,
    read_reply,
    spend,
    spending,
    tool,
)
from callboard.patterns import Blackboard, Pipeline
from callboard.runtime import StandIn, effect

from .cast import always, attempt, broken, echo, says, scene

TASK = "Refund A17."


@dataclass
class Refund:
    order: str
    cents: int


async def wait(seconds: Annotated[float, "How long."], unit: Literal["s", "ms"] = "s") -> Refund:
    """Takes its time.

    Args:
        unit: Of time.
    """
    spend(Usage(usd=0.002))
    await anyio.sleep(seconds)
    return Refund("A17", 40)


def fail(why: str) -> str:
    raise LookupError(why)


def odd():
    return object()


async def consult(text: str) -> str:
    return (await says("expert", "Pay.", latency=4)(text)).text


@effect
async def pay(refund: Refund) -> str:
    raise NotImplementedError


@effect(model_call=True)
async def ask_elsewhere(view: View) -> str:
    raise NotImplementedError


class Later(Toolset):
    async def tools(self):
        return [tool(fail, name="later", description="Found late.")]


async def persona():
    return "Be brief."


def clerk(*replies, **options):
    return says("clerk", *replies, **{"tools": [wait, fail, odd, consult], **options})


def busy(**options):
    return clerk(Call("wait", seconds=1), cycle=True, **options)


def payer(approval):
    return clerk(Call("pay", refund={"order": "A17", "cents": 40}), echo, tools=[tool(pay, approval=approval)])


@frozen
class Own(Pattern):
    body: Callable

    async def run(self, task, context):
        return await self.body(task, context)


async def first_wins(task, context):
    async def keeper(task, context):
        context.keep(lambda: "Half done.", {"step": 1})
        await context.ask(says("idler", "Never.", latency=60), task)

    halfway = Pipeline([says("drafter", "A draft."), says("editor", "Never.", latency=60)])
    members = [says("slow", "Late.", latency=30), says("quick", "First.", latency=4), busy(), halfway, Own(keeper)]
    outcomes = await context.gather([context.ask(it, task) for it in members], until=lambda ended: ended[-1].done)
    return Outcome(await context.ask(members[2], task, timeout=1.5), detail=(outcomes, context.usage))


async def stops_at_once(task, context):
    async def ready():
        return Outcome("Ready.")

    return await context.gather([ready(), context.ask(clerk("Never."), task)], until=bool)


async def twice_at_once(task, context):
    member = always("clerk", echo)
    both = await context.gather([context.ask(member, "One."), context.ask(member, "Two.")])
    return [*both, await context.ask(member, "Three.")]


async def forgets(task, context):
    member = always("clerk", echo, budget=Budget(turns=3))
    return [await context.ask(member, task, remember=remember) for remember in (True, False, True, True)]


async def seats(task, context):
    member = always("clerk", [Call("fail", why="No."), Call("odd"), Call("wait", seconds=0)], echo, tools=[fail, odd])
    first = await context.ask(context.spawn(member, name="a/b#c", tools=[wait], allow=["fail"]), task)
    return await context.ask(Agent("reader", echo), task, instruction="Check.", inputs=[first.note("draft")])


async def typed(task, context):
    asks = [
        (Choice, ["a or b", "not a", "<think>Hm.</think> **b**: it fits"]),
        (Verdict, ["c", "a\nSummary: Fine.\nReason: none"]),
        (Review, ["approve, but revise it", "Score: 8/10"]),
        (Plan, ["1. c: do", "1. a: do\n2. b: check"]),
        (list[int], ["[1, ", '["x"]', "[1]"]),
        (bool, ["perhaps", "yes"]),
    ]
    member = Pipeline([always("vague", "Who knows?")])
    outcomes = [await context.ask(member, task, expects=Choice, options=["a", "b"])]
    for expects, replies in asks:
        options = ["a", "b"] if expects in (Choice, Verdict, Plan) else []
        outcomes.append(await context.ask(clerk(*replies, tools=()), task, expects=expects, options=options))
    return outcomes


async def hands_off(task, context):
    member = clerk(Handoff("x"), [Call("fail", why="No."), Handoff("x"), Handoff("b", "Yours."), Handoff("a")])
    return await context.ask(member, task, handoffs=["a", "b"])


async def shares(task, context):
    async def note(task, context):
        board = context.shared("notes", Blackboard)
        await board.append("notes", task, "own")
        return str(await board.read("notes"))

    return await context.gather([context.ask(Own(note), "One."), context.ask(Pipeline([Own(note)]), "Two.")])


async def timeouts(task, context):
    inner = Pipeline([always("drafter", "A draft."), clerk(Call("consult", text=task), cycle=True)], name="inner")
    outcomes = [await context.ask(Pipeline([inner]), task, timeout=seconds) for seconds in (0, 0.5, 1, 3)]
    context.keep("So far.", outcomes)
    return await context.ask(busy(budget=Budget(seconds=60)), task)


async def overspends(task, context):
    outcomes = await context.gather([context.ask(says(name, name), task) for name in "abc"])
    context.keep("So far.", (outcomes, context.out_of_budget))
    return await context.ask(clerk("Never."), task)


async def slips_after_a_failure(task, context):
    await context.ask(broken("clerk"), task)
    raise TypeError("There is no answer to read.")


async def loses_what_it_kept(task, context):
    context.keep(lambda: fail("Gone."))
    return Outcome(None, Stop.STALLED, "Nothing moves.")


async def gives_its_view(task, context):
    outcome = await context.ask(Agent("clerk", ask_elsewhere), task, options=["a"], expects=Choice)
    return outcome, await context.ask(lambda text: read_reply(text, Choice, ["a"]), task)


async def unrecordable(task, context):
    return [await context.ask(member, task) for member in (lambda text: object(), lambda text: None, Pattern())]


async def under_one_budget():
    with spending(Budget(tokens=25)) as account:
        outcomes = [await always("writer", "A draft.")(TASK) for _ in range(3)]
        refusal = await attempt(wait(0))
    with spending(Budget(seconds=1.5)):
        outcomes += [await always("writer", "A draft.")(TASK) for _ in range(3)]
    return outcomes, refusal, account.usage, account.usage.by_agent


async def cancelled_from_outside():
    task = asyncio.create_task(Pipeline([busy()])(TASK))
    await anyio.sleep(1.5)
    task.cancel()
    await anyio.sleep(1)
    asyncio.create_task(busy()(TASK))
    await anyio.sleep(1.5)


async def conversation():
    team, outcomes = Pipeline([always("friend", echo, tokens="length")], budget=Budget(turns=2)), []
    for text in ("Hello.", "Again.", "Once more."):
        outcomes.append(await team(text, outcomes[-1].conversation if outcomes else None))
    return outcomes


WRONG = [Call("wait", seconds="long"), Call("wait"), Call("wait", seconds=1, x=1), Call.raw("wait", "{oops", "own-id")]
CAPS = {"turns": 2, "model_calls": 2, "tokens": 25, "usd": 0.0045, "seconds": 3.5}

TEAMS = {
    "tool_errors": clerk(Call("fail", why="No such order."), Call("odd"), Call("wiat"), WRONG, echo),
    "no_tools": clerk(Call("wait"), Handoff("x"), echo, tools=()),
    "parallel_calls": clerk([Call("wait", seconds=3), Call("consult", text="?"), Call("wait", seconds=1)], echo),
    "toolset_and_persona": clerk(
        Call("later", why="No."), echo, tools=[Later()], role="A clerk.", instructions=persona
    ),
    "asked_again": clerk('{"order": "A17"}', "", 'Here: {"order": "A17", "cents": 40}', output=Refund),
    "never_readable": clerk("No.", cycle=True, output=Refund, max_reasks=1),
    "cut_off": clerk(Reply("Half", [Call("odd")], complete=False), Reply("See.", [Call("odd")], {"sig": 1}), echo),
    "always_cut_off": clerk(Reply("Half", complete=False), cycle=True),
    "max_turns": busy(max_turns=3),
    "unrecordable_answer": Agent("clerk", lambda view: object()),
    "no_answer": Agent("clerk", lambda view: None),
    "raising_policy": clerk(Call("wait", seconds=1), ValueError("I cannot.")),
    "unknown_price": clerk("Done.", usd=None),
    **{f"cap_on_{name}": busy(budget=Budget(**{name: cap})) for name, cap in CAPS.items()},
    **{f"cap_above_on_{name}": Pipeline([busy()], budget=Budget(**{name: cap})) for name, cap in CAPS.items()},
    "timeouts": Own(timeouts, budget=Budget(seconds=8)),
    "overspends": Own(overspends, budget=Budget(model_calls=2)),
    **{
        body.__name__: Own(body)
        for body in (
            *(first_wins, stops_at_once, twice_at_once, forgets, seats, typed, hands_off, shares),
            *(slips_after_a_failure, loses_what_it_kept, unrecordable),
        )
    },
}

SCENES = {
    **{name: scene(team, TASK) for name, team in TEAMS.items()},
    "approved": scene(payer(True), TASK, stand_ins={"question": True, pay: "Paid."}),
    "refused": scene(payer(True), TASK, stand_ins={"question": False}),
    "approval_expires": scene(payer(Approval(expires=5)), TASK, stand_ins={"question": StandIn(True, 60)}),
    "gives_its_view": scene(Own(gives_its_view), TASK, stand_ins={ask_elsewhere: "a"}),
    "under_one_budget": scene(under_one_budget),
    "cancelled_from_outside": scene(cancelled_from_outside),
    "conversation": scene(conversation),
}
