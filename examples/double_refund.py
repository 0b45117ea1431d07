"""Two agents refund one order. A plain test passes; `explore` finds the order of events that pays twice.

A customer writes to the chat desk and, to be sure, by email too. Each desk's agent looks the order up,
and refunds it if nobody has.
"""

from attrs import frozen

from callboard.actors import Actor, Agent, Ask, Call, View, on, settle, spawn
from callboard.runtime import explore, simulate


@frozen
class Lookup(Ask[str]):
    order: str


@frozen
class Refund(Ask[str]):
    order: str


class Ledger(Actor):
    def __init__(self) -> None:
        self.refunds: list[str] = []

    @on
    def lookup(self, message: Lookup) -> str:
        return f"refunded {self.refunds.count(message.order)}x" if message.order in self.refunds else "paid"

    @on
    def refund(self, message: Refund) -> str:
        self.refunds.append(message.order)
        return "refunded"


class CarefulLedger(Ledger):
    @on
    def refund(self, message: Refund) -> str:
        if message.order in self.refunds:  # The fix is these two lines: check where the
            return "refunded already"  # state lives, in the step that changes it.
        return super().refund(message)


def look_then_refund(view: View) -> Call | str:
    """What a sensible model would do."""
    results = [note.text for note in view.history if note.kind == "result"]
    if not results:
        return Call("lookup", order=view.task)
    return Call("refund", order=view.task) if results == ["paid"] else f"Your order is {results[-1]}."


@frozen
class Ticket:
    order: str
    hops: int = 0  # the inboxes that it has yet to be forwarded through


class Desk(Actor):
    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    @on
    async def ticket(self, message: Ticket) -> None:
        if message.hops:
            self.ref.tell(Ticket(message.order, message.hops - 1))
        else:
            await self.agent(message.order)


async def support(ledger_class: type[Ledger]) -> str:
    ledger = spawn(ledger_class, name="ledger")

    async def lookup(order: str) -> str:
        """Whether an order is paid or refunded."""
        return await ledger.ask(Lookup(order))

    async def refund(order: str) -> str:
        """Pays an order back."""
        return await ledger.ask(Refund(order))

    agent = Agent("agent", look_then_refund, tools=[lookup, refund])
    spawn(Desk, agent, name="chat").tell(Ticket("A17"))
    spawn(Desk, agent, name="email").tell(Ticket("A17", hops=3))
    await settle()
    state = await ledger.ask(Lookup("A17"))
    assert state == "refunded 1x", f"A17 was {state}"
    return state


def main() -> None:
    print(f"A plain test passes: A17 was {simulate(support, Ledger).result}.\n")

    failure = explore(support, Ledger, check=False).failure
    assert failure is not None
    print(f"Other orders do not:\n{failure}\n")

    print("What the ledger saw in that run:")
    for event in failure.transcript.filter("message", actor="ledger")[:-1]:
        print(f"  {event.data['message']['$']} from {event.data['sender']}")

    print(f"\nWith the fix: {explore(support, CarefulLedger, strategy='exhaustive')}")


if __name__ == "__main__":
    main()
