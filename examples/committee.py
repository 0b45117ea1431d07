"""An investment committee: three analysts research at the same time, and their chief rules on the votes."""

from callboard.actors import Agent, Call, Scripted, Verdict, with_policies
from callboard.patterns import Ensemble, check_overlap
from callboard.runtime import simulate

FACTS = {  # about a made-up company
    "revenue": "Revenue grew 38% last year, and orders are up 45%.",
    "valuation": "The shares trade at 61 times earnings, against 24 for the sector.",
    "momentum": "The shares beat the sector in 10 of the last 12 months.",
    "volatility": "Volatility is 1.1 times the market's.",
}


def search(topic: str) -> str:
    """Looks up what is known about the company.

    Args:
        topic: One of revenue, valuation, momentum and volatility.
    """
    return FACTS[topic]


def analyst(name: str, role: str, topics: list[str], opinion: str, latency: float) -> Agent:
    """A search agent. For a real model, give its name in place of the script."""
    script = Scripted(
        [
            [Call("search", topic=topic) for topic in topics],
            lambda view: " ".join([*(found.text for found in view.all("result")), opinion]),
        ],
        latency=latency,
        tokens="length",
    )
    return Agent(name, script, role=role, tools=[search])


committee = Ensemble(
    [
        analyst("growth", "Growth analyst", ["revenue"], "It can keep this up.\nVote: Strong Buy", 2.0),
        analyst("value", "Value analyst", ["valuation"], "The price assumes that it will.\nVote: Hold", 3.0),
        analyst("quant", "Quant analyst", ["momentum", "volatility"], "The trend holds.\nVote: Buy", 1.5),
    ],
    aggregator=Agent(
        "cio",
        Scripted([Verdict("Buy", "Growth and momentum outweigh the price.")], latency=2.0, tokens="length"),
        role="Chief investment officer",
    ),
    scale={"Strong Buy": "Buy", "Buy": "Buy", "Hold": "Hold", "Sell": "Sell", "Strong Sell": "Sell"},
    timeout=30,
)

QUESTION = "Should we invest in Example Robotics?"


def main() -> None:
    run = simulate(committee, QUESTION)
    outcome, detail = run.result, run.result.detail
    print(QUESTION, end="\n\n")
    for report in detail.reports:
        print(f"{report.member:<6}  {report.text.splitlines()[0]}")

    print("\n" + check_overlap(run.transcript, ["growth", "value", "quant", "cio"]).timeline())
    print("Overlap:", check_overlap(detail.reports))

    print("\nVotes:  ", ", ".join(f"{name} {vote or 'abstained'}" for name, vote in detail.votes.items()))
    print(f"Verdict: {outcome.answer.value}. {outcome.answer.summary}")
    print("Reading:", detail.reading)
    print(f"It took {outcome.ended:g} virtual seconds, {outcome.usage.turns} turns and {outcome.usage.tokens} tokens.")

    stubborn = with_policies(committee, {"cio": Scripted([Verdict("Sell", "We are selling.")])})
    print("\nThe same committee, with a chief who gives no reason:")
    for flag in simulate(stubborn, QUESTION).transcript.filter("flag"):
        print("Flagged:", flag.data["text"])


if __name__ == "__main__":
    main()
