"""Runs that fail. The error's text is recorded, with any name of the library's that it holds."""

import asyncio

import anyio

from callboard.actors import Actor, Agent, Budget, Call, Ref, on, settle, spawn
from callboard.patterns import Debate, Ensemble, Pipeline
from callboard.runtime import effect, invariant, now, question

from .agents import Own
from .cast import always, says, scene

TASK = "Go."


class Polite(Actor):
    @on
    async def after_you(self, other: Ref) -> None:
        await other.ask(self.ref)

    @on
    def again(self, count: int) -> None:
        self.ref.tell(count + 1)

    @on
    async def stand(self, message: float) -> None:
        await forever()


async def forever(text: str = "") -> str:
    await asyncio.Event().wait()


async def spin(text: str = "") -> str:
    while True:
        await asyncio.sleep(1)


@effect
async def look_up(order: str) -> str:
    raise NotImplementedError


async def cycle():
    await spawn(Polite, name="a").ask(spawn(Polite, name="b"))


async def sends(message):
    spawn(Polite).tell(message)
    await settle()


async def sends_an_object():
    spawn(Polite).tell({"key": [object()]})


async def awaits(team):
    return await team(TASK)


async def gathers(task, context):
    return await context.gather([context.ask(says("quick", "Done."), task), context.ask(Agent("stuck", forever), task)])


async def slips(task, context):
    raise NameError("A slip.")


async def forgets_a_task():
    async def fail():
        raise ValueError("Nobody awaits this.")

    asyncio.create_task(fail())
    await anyio.sleep(1)


async def breaks_an_invariant():
    invariant(lambda: now() < 1, "it is early")
    await anyio.sleep(2)


async def asks_a_person():
    return await question("Go on?", bool)


def calls(*tools):
    return says("clerk", [Call(it.__name__) for it in tools], tools=dict.fromkeys(tools))


SCENES = {
    "cycle": scene(cycle),
    "still_in_a_handler": scene(sends, 1.0),
    "still_in_a_policy": scene(Agent("stuck", forever), TASK),
    "still_in_a_script": scene(says("stuck", forever), TASK),
    "still_in_instructions": scene(says("stuck", instructions=forever), TASK),
    "still_in_a_tool": scene(calls(forever), TASK),
    "still_in_two_tools": scene(calls(forever, forever), TASK),
    "still_in_a_function": scene(Pipeline([forever]), TASK),
    "still_in_gather": scene(Own(gathers), TASK),
    "still_in_an_ensemble": scene(Ensemble([Agent("stuck", forever)], says("chief")), TASK),
    "still_in_a_debate": scene(Debate([Agent("stuck", forever), always("b", "Yes.")], says("judge")), TASK),
    "still_below_main": scene(awaits, Agent("stuck", forever)),
    "endless_messages": scene(sends, 0, max_steps=20),
    "endless_policy": scene(Pipeline([Agent("busy", spin)]), TASK, max_steps=100),
    "endless_tool": scene(calls(spin), TASK, max_steps=100),
    "endless_gather": scene(Ensemble([Agent("busy", spin)], says("chief")), TASK, max_steps=100),
    "missing_stand_in": scene(look_up, "A17"),
    "missing_stand_in_for_a_tool": scene(says("clerk", Call("look_up", order="A17"), tools=[look_up]), TASK),
    "missing_stand_in_for_a_model": scene(Agent("clerk", "openai:gpt-4o-mini"), TASK),
    "missing_stand_in_for_a_person": scene(asks_a_person),
    "unhandled": scene(sends, "text"),
    "unhandled_class": scene(sends, Polite),
    "unrecordable_message": scene(sends_an_object),
    "script_exhausted": scene(Pipeline([says("clerk")]), TASK),
    "failed_assertion": scene(says("clerk", AssertionError("It must not be asked.")), TASK),
    "slip_in_a_pattern": scene(Own(slips), TASK),
    "unknown_price_under_a_cap": scene(says("clerk", "Done.", usd=None, budget=Budget(usd=1)), TASK),
    "forgotten_task": scene(forgets_a_task),
    "broken_invariant": scene(breaks_an_invariant),
}
