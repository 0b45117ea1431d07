"""An incident review in which what is on the board decides who acts next, so two incidents take two paths."""

from callboard.actors import Agent, Choice, View
from callboard.patterns import BlackboardController
from callboard.runtime import simulate


def said(view: View) -> dict[str, str]:
    return {note.sender: note.text for note in view.all("contribution")}


def choose(view: View) -> Choice:
    board = said(view)
    if "reporter" in board:
        return Choice("done", "the report is written")
    if "logs" not in board:
        return Choice("logs", "nothing is known yet")
    if "reporter" in view.options:
        return Choice("reporter", "a cause is on the board")
    if "query" in board["logs"]:
        return Choice("database", "the logs blame a query")
    return Choice("network", "the logs blame no query")


def read_logs(view: View) -> str:
    return "One query takes 30 s." if "slow" in view.task else "Connections are reset in one region."


review = BlackboardController(
    Agent("commander", choose),
    [
        Agent("logs", read_logs),
        Agent("database", lambda view: "Last night's migration dropped an index."),
        Agent("network", lambda view: "A load balancer's certificate has expired."),
        Agent("reporter", lambda view: " ".join(said(view).values())),
    ],
    preconditions={"reporter": lambda board: "database" in board or "network" in board},
    max_calls=5,
)


def main() -> None:
    for incident in ("Checkout is slow.", "Some users cannot sign in."):
        outcome = simulate(review, incident).result
        print(incident)
        for choice in outcome.detail.choices:
            print(f"  {choice.name:9} because {choice.reasoning}")
        print(f"  Report: {outcome.answer} ({outcome.usage.turns} turns)\n")


if __name__ == "__main__":
    main()
