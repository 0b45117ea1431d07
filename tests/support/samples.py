"""The program behind the stored samples in tests/promises. `python samples.py FOLDER` stores a new set.

Stored runs must go on working with it, so do not change it.
"""

import datetime as dt
import sys
from decimal import Decimal
from pathlib import Path

from attrs import frozen

from callboard.actors import Agent, Call, Scripted, tool
from callboard.patterns import CritiqueRevise, Router
from callboard.runtime import current_effect, effect, live_sync

TERMS = "Refunds go back to the card that paid, within ten working days. Postage isn't refunded — sorry. "


@frozen
class Order:
    id: str
    total: Decimal
    placed: dt.date
    tags: frozenset[str]
    parcels: dict[int, bytes]


@effect
async def look_up(order: str) -> Order:
    current_effect().deps.append(f"look up {order}")
    current_effect().emit("searching")
    if order == "lost":
        raise LookupError("There is no such order.")
    return Order(order, Decimal("40.50"), dt.date(2026, 3, 1), frozenset({"gift", "fragile"}), {1: b"\xff"})


@effect(repeatable=False)
async def refund(order: str) -> str:
    current_effect().deps.append(f"refund {order}")
    return f"Refunded {order}."


def clerk(view):
    result = view.last("result")
    return f"{result.text} {TERMS * len(view.all('reply'))}" if result else Call("refund", order=view.task)


reviewed = CritiqueRevise(
    Agent("clerk", clerk, tools=[tool(refund, approval=True)]),
    Agent("critic", Scripted(["revise: say more", "approve"], tokens=20, usd=0.01)),
)
desk = Router(Agent("triage", Scripted(["refunds"])), routes={"refunds": reviewed, "other": str.upper})


async def shop(order: str) -> str:
    return (await desk((await look_up(order)).id)).text


async def mended_shop(order: str) -> str:
    try:
        return await shop(order)
    except LookupError:
        return "Please check the number."


ORDERS = {"done": "A17", "failed": "lost", "waiting": "B2"}


def store(folder):
    folder.mkdir()
    for name, order in ORDERS.items():
        options = {"journal": folder / "runs.db", "run_id": name, "deps": [], "check": False}
        run = live_sync(shop, order, **options)
        if name == "done":
            run = live_sync(shop, order, answers={run.questions[0].id: True}, **options)
        run.transcript.write(folder / f"{name}.jsonl")
    (folder / "runs.db-lock").unlink()


if __name__ == "__main__":
    store(Path(sys.argv[1]))
