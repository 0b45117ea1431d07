"""A controller that picks a whole way of working for each question, so that easy ones stay cheap."""

from callboard.actors import Agent, Call, Choice, Plan, Scripted, View
from callboard.patterns import MetaController, check_routes, debate, direct_answer, multi_step_planning, search_agent
from callboard.runtime import simulate

ROUTES = {
    "What is the chemical symbol for gold?": "direct_answer",
    "What is Bitcoin's price today?": "search_agent",
    "Which is the largest planet, why is it so large, and how does it compare with Earth?": "multi_step_planning",
    "Is remote work better than office work?": "debate",
}
PLANETS = {
    "Which is the largest planet?": "Jupiter is the largest.",
    "Why is it so large?": "It formed early and drew in gas.",
    "How does it compare with Earth?": "It is 11 times as wide as Earth.",
}


def search(query: str) -> str:
    """Looks up live data."""
    return "BTC/USD 61,250 (a made-up quote)"


def classify(view: View) -> Choice:
    if "today" in view.task:
        return Choice("search_agent", "It needs live data.")
    if view.task.count(",") >= 2:
        return Choice("multi_step_planning", "It has several parts.")
    if "better than" in view.task:
        return Choice("debate", "There are good arguments on both sides.")
    return Choice("direct_answer", "It is a settled fact.")


def report(view: View) -> str:
    found = view.last("result")
    return f"The search says: {found.text if found else 'nothing'}."


team = MetaController(
    Agent("controller", classify),
    strategies={
        "direct_answer": direct_answer(Agent("generalist", Scripted(["Au."]))),
        "search_agent": search_agent(Agent("searcher", Scripted([Call("search", query="BTC"), report])), [search]),
        "multi_step_planning": multi_step_planning(
            Agent("planner", Scripted([Plan(list(PLANETS))])),
            Agent("worker", lambda view: PLANETS[view.task]),
            Agent("writer", lambda view: " ".join(note.text for note in view.all("answer"))),
        ),
        "debate": debate(
            Agent("remote", Scripted(["No commute, and long quiet hours."])),
            Agent("office", Scripted(["New people learn faster side by side."])),
            Agent("chair", Scripted(["Remote for focused work; the office for the first months."])),
        ),
    },
)


def main() -> None:
    for question in ROUTES:
        outcome = simulate(team, question).result
        choice = outcome.detail
        print(f"{question}\n  -> {choice.choice}, 1 + {choice.outcome.usage.turns} turns. {choice.reasoning}")
        print(f"  {outcome.answer}\n")
    print(check_routes(team, ROUTES))


if __name__ == "__main__":
    main()
