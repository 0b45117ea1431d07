"""Agents that pass a customer along with a note, and what happens when two only pass the buck."""

from callboard.actors import Agent, Call, Handoff, Scripted, with_policies
from callboard.patterns import Swarm
from callboard.runtime import simulate


def track(order: str) -> str:
    """Where an order's parcel is."""
    return f"{order} was lost at the depot"


reception = Agent("reception", Scripted([Handoff("shipping", "Order A17 has not come.")]))
shipping = Agent(
    "shipping",
    Scripted([Call("track", order="A17"), Handoff("billing", "A17 is lost; refund it.")]),
    description="Parcels and delivery.",
    tools=[track],
)
billing = Agent("billing", Scripted(["Sorry: A17 was lost. Your $40 is on its way back."]), description="Refunds.")

shop = Swarm(
    [reception, shipping, billing],
    handoffs={"reception": ["shipping", "billing"], "shipping": ["billing"], "billing": ["shipping"]},
)
bad_day = with_policies(
    shop,
    {
        "shipping": lambda view: Handoff("billing", "This is about money."),
        "billing": lambda view: Handoff("shipping", "This is about a parcel."),
    },
)


def main() -> None:
    for team in shop, bad_day:
        outcome = simulate(team, "Where is order A17? I want my money back.").result
        for hop in outcome.detail.hops:
            print(f"{hop.source} -> {hop.target}: {hop.note}")
        print(f"{outcome.stop}: {outcome.answer if outcome.done else outcome.reason}\n")


if __name__ == "__main__":
    main()
