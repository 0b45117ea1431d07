"""An editor delegates a report to sandboxed analysts, who disagree on a figure."""

from callboard.actors import Agent, Budget, Call, Scripted, View
from callboard.patterns import Delegation, Grant
from callboard.runtime import simulate


def search(query: str) -> str:
    """Searches the public web."""
    return "Analysts put the market at $40M."


def payroll() -> str:
    """Reads everyone's salary."""
    return "Confidential."


def write_up(view: View) -> str:
    results = " ".join(note.text for note in view.all("result"))
    return f"{results} The market's size is disputed." if view.all("conflict") else results


market = Agent(
    "market",
    Scripted(
        [Call("search", query="e-bike market"), Call("write_board", key="size", value="$40M"), "Demand is growing."],
        latency=3,
        usd=0.02,
    ),
    tools=[search],
)
finance = Agent(
    "finance",
    Scripted(
        [Call("payroll"), Call("write_board", key="size", value="$25M"), "We break even in year two."],
        latency=2,
        usd=0.02,
    ),
    tools=[search, payroll],
)
report = Delegation(
    Agent("editor", Scripted(["market: Size the e-bike market.\nfinance: Work out when we break even.", write_up])),
    [market, finance],
    allow=["search"],  # so nobody below the editor can read the payroll
    grants={"market": Grant(write=["size"]), "finance": Grant(write=["size"])},
    max_sub_agents=4,
    budget=Budget(usd=0.50),
)


def main() -> None:
    run = simulate(report, "Should we sell e-bikes?")
    for event in run.transcript.filter("tool"):
        call = event.data
        print(f"{event.time:2.0f} s  {call['agent']:8} {call['name']:12} {call['result'] if call['ok'] else 'refused'}")
    outcome = run.result
    for conflict in outcome.detail.conflicts:
        print(f"\n{conflict}")
    print(f"\n{outcome.answer}\n{outcome.stop} in {run.time:g} s, for ${outcome.usage.usd}")


if __name__ == "__main__":
    main()
