"""A pipeline in which one step meets its cap, and the work goes on with what it found."""

from callboard.actors import Agent, Call, Scripted, View
from callboard.patterns import Pipeline
from callboard.runtime import simulate

LOGS = {
    "deploys": "14:02 release 88 went out",
    "database": "14:05 the connection pool filled",
    "alerts": "14:21 release 88 was rolled back",
}


def read_log(name: str) -> str:
    """The lines of one log around the incident."""
    return LOGS[name]


def write_up(view: View) -> str:
    return "timeline: " + "; ".join(view.task.splitlines())


def headline(text: str) -> str:
    return f"Incident {text}."


researcher = Agent(
    "researcher",
    Scripted([Call("read_log", name=name) for name in [*LOGS, "network"]], latency=2.0),
    tools=[read_log],
    max_turns=4,
)
postmortem = Pipeline([researcher, Agent("writer", write_up), headline])


def main() -> None:
    outcome = simulate(postmortem, "Why was the shop down on Tuesday?").result
    for step in outcome.detail.steps:
        print(f"{step.member:<11}{step.stop:<6} {step.reason}".rstrip())
    print(f"\n{outcome.answer}\n{outcome.stop}, in {outcome.usage.turns} turns")


if __name__ == "__main__":
    main()
