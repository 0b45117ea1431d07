"""What the workers of the frozen journals serve. Each act and each call of a model adds a line to their `deps`."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

from promises.release_0_1_0.cast import always
from promises.release_0_1_0.models import act, notify, refund

from callboard.actors import Agent, Attachment, Call, Conversation, External, Outcome, tool
from callboard.runtime import current_effect, effect, previous_result, question, receive, serve, wall_sleep

from .hosting import careful_buyer
from .models import MODELS, refunds
from .teams import stock

YEARS = 365 * 86400
LETTER = 'My order is A17 — the "large" kettle, from C:\\shop.\n' * 12  # long enough to be kept apart in a pack


def policy(view):
    if note := view.last("result") or view.last("error"):
        return note.text
    if view.task.startswith("Refund"):
        return Call("refund", order="A17")
    files = [file.name for note in view.conversation for file in note.attachments]
    return f"I have {len(view.conversation)} notes and {files}."


async def chat(task: str | list[str | Attachment]) -> Outcome:
    last = await previous_result(Outcome)
    desk = Agent("desk", policy, tools=[tool(refund, approval=True)])
    return await desk(task, last.conversation if last else Conversation(keep="all"))


async def stops_early() -> Outcome:
    clerk = always("clerk", Call("stock", item="tea"), latency=0, tools=[stock], max_turns=2)
    return await clerk("Any tea?", Conversation())


async def counts() -> int:
    return sum(await question("How many of each?", list[int]))


async def inbox() -> list[str]:
    orders = []
    while (order := await receive(str)) != "end":
        await notify(order)
        orders.append(order)
    return orders


async def asks(expires: int | None = None) -> str:
    await notify("first")
    try:
        return await refund("A17") if await question("Refund?", bool, expires=expires) else "Refused."
    except TimeoutError:
        return "Expired."
    finally:
        await notify("last")


async def asks_otherwise(expires: int | None = None) -> str:
    """A change of `asks` that is refused."""
    await notify("another")
    return await refund("A17") if await question("Refund?", bool) else "Refused."


async def sleeps(seconds: int) -> str:
    await notify("first")
    await wall_sleep(seconds)
    return await notify("last")


@effect(model_call=True)
async def think(prompt: str) -> str:
    await act(f"think {prompt}")
    return "A17"


async def before_the_deploy() -> str:
    await notify(order := await think("Which order?"))
    return await refund(order) if await question("Refund?", bool) else "Refused."


async def after_the_deploy() -> str:
    order = await think("Which order, please?")
    await Agent("checker", External(model))("Check it.")
    await notify("added")
    await notify(order)
    return await refund(order) if await question("Refund?", bool) else "Refused."


async def after_a_bad_deploy() -> str:
    """It is refused, but only once its rehearsal has paid for a model's answer."""
    await think("Which order?")
    await notify((await Agent("checker", External(model))("Check it.")).text)
    return await refund("A17") if await question("Refund?", bool) else "Refused."


async def refunds_on_claude(model: str) -> str:
    return await refunds(MODELS["anthropic"])


async def model(prompt):
    await act("model")
    if getattr(current_effect().deps, "outage", False):
        raise ConnectionError("The provider is down.")
    return "Thank you."


async def thanks() -> Outcome:
    await refund("A17")
    return await Agent("writer", External(model))("Write a receipt.")


@dataclass
class Till:
    name: str

    @effect(identity=lambda self, cents: self.name, repeatable=False)
    async def take(self, cents: int) -> str:
        await act(f"take {self.name}")
        return self.name


async def takes() -> list[str]:
    return [await Till(name).take(40) for name in ("north", "south", "west")]


async def notifies() -> list[str]:
    return [await notify(order) for order in "ABC"]


# By the name under which a run was started. Only a session's runs share one, so a worker can be given a single run.
MAINS = {
    "chat": chat,
    "stopped": stops_early,
    "inbox": inbox,
    "misanswered": counts,
    **dict.fromkeys(["waiting", "answered", "expired", "cancelling", "cancelled", "aside"], asks),
    "accepted": asks_otherwise,
    **dict.fromkeys(["asleep", "overdue"], sleeps),
    **dict.fromkeys(["revised", "revised-done", "owing"], after_the_deploy),
    **dict.fromkeys(["outage", "retried", "retrying"], thanks),
    "rehearsed": after_a_bad_deploy,
    "in-doubt": takes,
    **dict.fromkeys(["queued", "orphan"], notifies),
    **dict.fromkeys(MODELS, refunds),
    "switched": refunds_on_claude,
    "hosted": careful_buyer,
}


@asynccontextmanager
async def serving(journal, name, acts, main=None):
    worker = asyncio.create_task(serve(journal, {name: main or MAINS[name]}, deps=acts, grace=0))
    try:
        async with asyncio.timeout(60):
            yield
    finally:
        worker.cancel()
        await asyncio.wait([worker])


async def reaches(handle, *statuses):
    while (stored := await handle.info()).status not in statuses:
        assert stored.status not in ("failed", "aside"), stored
        await asyncio.sleep(0.005)
    return stored
