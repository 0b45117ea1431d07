"""From a bad run to a proven fix: its page, a fork that mends it, and two batches that show the gain.

A toy stands in for the model, so it runs offline. The pages go into a folder that you name, or a temporary one.
"""

import asyncio
import random
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from callboard.actors import Agent, Call, Reply, Usage, View, spend
from callboard.cli import batch, compare_batches, view
from callboard.runtime import Transcript, effect, fork, live_sync, rng

PRICES = {f"A{number}": 10 * number for number in range(1, 21)}
CLAIMS = [f"Order {order} came broken. I paid {price * (1 + price % 3)}." for order, price in PRICES.items()]
PAID: list[int] = []  # the bank


@effect(model_call=True)
async def toy_model(prompt: str, luck: float) -> Reply:
    """It mostly believes the customer, unless it is told not to."""
    [(order, claimed)] = re.findall(r"Order (\w+) .* paid (\d+)", prompt)
    if not (known := re.search(r"It cost (\d+)", prompt)):
        return Reply(calls=[Call("look_up", order=order)])
    if paid := re.search(r"Refunded (\d+)", prompt):
        return Reply(f"Sorry about that. We have sent you {paid[1]}.")
    is_careful = random.Random(f"{order} {luck}").random() < (0.9 if "Never refund more" in prompt else 0.2)
    return Reply(calls=[Call("refund", order=order, euros=int(known[1] if is_careful else claimed))])


async def policy(seen: View) -> Reply:
    spend(Usage(model_calls=1, input_tokens=len(seen.text) // 4))
    return await toy_model(seen.text, rng().random())


@effect
async def look_up(order: str) -> str:
    """Finds what an order cost."""
    return f"It cost {PRICES[order]}."


@effect(repeatable=False)
async def refund(order: str, euros: int) -> str:
    """Sends money back."""
    PAID.append(euros)
    return f"Refunded {euros}."


old = Agent("clerk", policy, instructions="Help the customer.", tools=[look_up, refund])
new = Agent("clerk", policy, instructions="Help. Never refund more than the order cost.", tools=[look_up, refund])


def paid_its_price(answer: str, row: Mapping[str, Any], transcript: Transcript) -> bool:
    """The answer may sound right. What counts is what the tool was given."""
    [paid] = [event.data["arguments"] for event in transcript.filter("tool") if event.data["name"] == "refund"]
    return bool(paid["euros"] == PRICES[paid["order"]])


def main(folder: Path) -> None:
    claim = CLAIMS[1]
    bad = live_sync(old, claim, record=folder / "bad.jsonl")
    view(folder / "bad.jsonl").write(folder / "bad.html")
    print(f"{claim} It cost {PRICES['A2']}.\nThe run:  {bad.result.answer}")

    # Its second turn chose the sum. The first is not asked again, and the bank is not touched.
    pretend = {refund: lambda order, euros: f"Refunded {euros}."}
    mended = asyncio.run(fork(bad, new, claim, at="clerk:2", stand_ins=pretend, record=folder / "fork.jsonl"))
    view(folder / "bad.jsonl", folder / "fork.jsonl").write(folder / "fork.html")
    print(f"The fork: {mended.result.answer}\nReally paid: {PAID}\n")

    # One mended run may be luck. A batch's acts are real, so run it against a test bank, as this one is.
    for name, team in ("before", old), ("after", new):
        report = batch(team, CLAIMS, folder / name, trials=4, score=paid_its_price, progress=lambda _: None)
        print(f"{name}: score {report.score:.2f}; all four trials pass for {report.pass_k[3]:.0%} of the rows")
    print(compare_batches(folder / "before", folder / "after", examples=0))
    view(folder / "before", folder / "after").write(folder / "batches.html")
    print(f"\nOpen bad.html, fork.html and batches.html in {folder}")


if __name__ == "__main__":
    out = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="callboard-"))
    out.mkdir(parents=True, exist_ok=True)
    main(out)
