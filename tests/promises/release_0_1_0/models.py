"""Programs that call real models, whose server the environment names. Each act adds a line to the run's `deps`."""

import asyncio
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from callboard.actors import Agent, Budget, Call, External, MCPTools, Model, Price, Usage, tool
from callboard.patterns import CritiqueRevise, Router, Swarm
from callboard.runtime import current_effect, effect

from .cast import attempt, echo, says

MODELS = {"openai": "openai:gpt-4o-mini", "anthropic": "anthropic:claude-haiku-4-5"}
TASK = "Refund A17."


class Acts(list):
    """What has been done. The act `stuck` never ends."""

    def __init__(self, stuck=None):
        self.stuck, self.keys = stuck, []


async def act(text):
    acts = current_effect().deps
    acts.append(text)
    acts.keys.append(current_effect().key)
    if text == acts.stuck:
        await asyncio.Event().wait()


@dataclass
class Ticket:
    topic: Literal["billing", "shipping"]
    cents: int = 0


@effect
async def look_up(order: str) -> Ticket:
    """Finds an order."""
    await act(f"look up {order}")
    if order == "lost":
        raise LookupError("There is no such order.")
    return Ticket("billing", 4000)


@effect
async def notify(order: str) -> str:
    await act(f"notify {order}")
    return "Notified."


@effect(repeatable=False)
async def refund(order: str) -> str:
    await act(f"refund {order}")
    return "Refunded."


def clerk(model, **options):
    tools = [look_up, notify, refund, tool(refund, name="refund.large", approval=True)]
    return Agent("clerk", Model(model, **options), role="A clerk.", instructions="Be brief.", tools=tools)


async def tools(model):
    return await clerk(model, temperature=0.5, settings={"top_p": 0.9}, max_output_tokens=300)(TASK)


async def stream(model):
    return await clerk(model, stream=True, backoff=0.001, price=Price(2, 8, cache_read=0.5))(TASK)


async def typed(model):
    sorter = Agent("sorter", model, output=Ticket, budget=Budget(usd=1))
    review = CritiqueRevise(sorter, Agent("critic", Model(model, send_schema=False)))
    return await Router(Agent("triage", model), {"refunds": review, "other": str.upper})(TASK)


async def retry(model):
    return await clerk(model, backoff=0.001)(TASK)


async def errors(model):
    return [await clerk(model, fallback=f"{model.partition(':')[0]}:unlisted")(TASK), await clerk(model)(TASK)]


async def conversation(model):
    friend, outcomes = Agent("friend", Model(model, trim=lambda notes: notes[2:])), []
    for text in ("Hello.", "Again.", "Once more."):
        outcomes.append(await friend(text, outcomes[-1].conversation if outcomes else None))
    return outcomes


async def handoff(model):
    return await Swarm([Agent("front", model), clerk(model)])(TASK)


async def refunds(model):
    return await clerk(model)(TASK)


async def cancelled(model):
    return await clerk(model, stream=True)(TASK)


async def research(prompt):
    await act("research")
    if "lost" in prompt:
        raise LookupError("Nothing was found.")
    return "Found it.", Usage(input_tokens=900, output_tokens=100)


async def external():
    researcher = Agent("researcher", External(research, price=Price(1, 1)))
    return await researcher(TASK), await researcher("It is lost.")


async def mcp():
    shop = MCPTools("shop", command=[sys.executable, str(Path(__file__).with_name("mcp_shop.py"))], prefix="shop_")
    calls = Call("shop_stock", item="tea"), Call("shop_stock", item="gold")
    return await says("clerk", *calls, echo, latency=0, tools=[shop])(TASK)


@effect
async def odd() -> object:
    await act("odd")
    return object()


async def fails():
    await attempt(odd())
    await look_up("lost")


def _for_each_protocol(programs):
    return {
        f"{protocol}-{name}": (main, model) for protocol, model in MODELS.items() for name, main in programs.items()
    }


# By run id, `main` and its arguments.
ENDED = {
    **_for_each_protocol({it.__name__: it for it in (tools, stream, typed, retry, errors, conversation, handoff)}),
    **{it.__name__: (it,) for it in (external, mcp, fails)},
}
UNFINISHED = _for_each_protocol(dict.fromkeys(["waiting", "in_a_call", "in_an_act", "in_a_single_act"], refunds))
CANCELLED = _for_each_protocol({"cancelled": cancelled})
RUNS = ENDED | CANCELLED | UNFINISHED
