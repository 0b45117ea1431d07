"""A router with a generalist, a researcher and a coder, and the table that checks it."""

from callboard.actors import Agent, Call, Choice, Scripted, View
from callboard.patterns import Router, check_routes
from callboard.runtime import simulate


def search(query: str) -> str:
    """Searches the news."""
    return "Release notes, this morning: version 3 adds streaming."


def keywords(view: View) -> Choice:
    """Stands in for a model, and has a blind spot for the route check to find."""
    for route, words in ("coder", ["python", "function", "bug"]), ("researcher", ["latest", "today", "news"]):
        if found := [word for word in words if word in view.task.lower()]:
            return Choice(route, f"It mentions '{found[0]}'.")
    return Choice("generalist", "It needs neither code nor a search.")


generalist = Agent("generalist", Scripted(["Canberra."]), description="General knowledge and small talk.")
researcher = Agent(
    "researcher",
    Scripted([Call("search", query="client library release"), "Version 3, out this morning, adds streaming."]),
    description="Anything recent, which must be looked up.",
    tools=[search],
)
coder = Agent("coder", Scripted(["def reverse(text): return text[::-1]"]), description="Writes and fixes code.")
desk = Router(Agent("triage", keywords), routes={agent.name: agent for agent in (generalist, researcher, coder)})

ROUTES = {
    "What is the capital of Australia?": "generalist",
    "What is in the latest client library?": "researcher",
    "Write a function that reverses a string.": "coder",
    "How long does a python live?": "generalist",
}


def main() -> None:
    for request in list(ROUTES)[:3]:
        outcome = simulate(desk, request).result
        print(f"{request}\n  -> {outcome.detail.choice}: {outcome.detail.reasoning}\n  {outcome.answer}\n")
    print(check_routes(desk, ROUTES, check=False))  # in a test, leave out check=False


if __name__ == "__main__":
    main()
