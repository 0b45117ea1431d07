"""The desk's tools. Each act leaves a line in a ledger, outside the run."""

import asyncio
import atexit
import socket
from collections import Counter
from pathlib import Path

from callboard.actors import spending
from callboard.runtime import current_effect, effect, question

from .subjects import Setup, hosted_desk

TASK = "Put my orders right."

# For runs that must make no connection: a port that is ours, and on which nothing listens.
_closed = socket.socket()
_closed.bind(("127.0.0.1", 0))
atexit.register(_closed.close)
NOWHERE = f"http://127.0.0.1:{_closed.getsockname()[1]}"


class Ledger:
    """A run's `deps`. `during` is called in the middle of each act."""

    def __init__(self, folder, during=lambda act: None):
        self.path, self.during = Path(folder, "ledger"), during

    def write(self, act):
        with self.path.open("a") as file:
            print(act, file=file)
        self.during(act)
        return f"{act} is done"

    def counts(self):
        return Counter(self.path.read_text().splitlines() if self.path.exists() else ())


def look_up(order: str) -> str:
    """Finds an order."""
    return f"look_up {order} is done"


@effect(name="reserve")
async def hold_stock(order: str) -> str:
    await asyncio.sleep(0.01 if order == "B2" else 0)  # so that parallel calls end in another order than they began
    return current_effect().deps.write(f"reserve {order}")


async def reserve(order: str) -> str:
    """Reserves the goods of an order."""
    return await hold_stock(order)


@effect
def notify(order: str) -> str:
    """Writes to the customer."""
    return current_effect().deps.write(f"notify {order}")


@effect
async def pay(order: str) -> str:
    """Pays for an order."""
    return current_effect().deps.write(f"pay {order}")


@effect(name="refund", repeatable=False)
async def send_money(order: str) -> str:
    return current_effect().deps.write(f"refund {order}")


async def refund(order: str) -> str:
    """Refunds an order, if a person agrees."""
    return await send_money(order) if await question(f"Refund {order}?", bool) else "Refused."


ACTS = Counter(["reserve A17", "reserve B2", "reserve C3", "notify A17", "pay A17"])


def whole_desk(subject, url, key, stream, **options):
    """A main that uses every kind of tool, and gives the answer, the model calls and the tokens read and written."""
    desk = hosted_desk(subject, Setup(url, key, stream, [look_up, reserve, notify], [pay]), **options)

    async def main(task: str) -> tuple[str, int, int, int]:
        with spending() as account:
            answer = await desk(task)
        return answer, account.usage.model_calls, account.usage.input_tokens, account.usage.output_tokens

    return main
