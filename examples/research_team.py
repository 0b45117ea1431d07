"""A research team: a typed report, an agent as a tool, a guardrail, and an approval that a person edits.

The agents follow scripts, so it runs offline. To use a model, give its name in place of each script.
"""

import re
from dataclasses import dataclass

from callboard.actors import Agent, Call, Guardrail, Note, Ruling, Scripted, tool
from callboard.runtime import Question, effect, live_sync


@dataclass
class Report:
    title: str
    findings: list[str]
    sources: list[str]


@effect
def search(query: str) -> str:
    """Searches the archive."""
    return "[survey-24] Heat pumps cut bills by 31%. Questions to office@survey.example."


@tool(approval=lambda dollars: dollars > 100)
@effect(repeatable=False)
def buy_data(dataset: str, years: int, dollars: int) -> str:
    """Buys a dataset, at $80 a year."""
    return f"[{dataset}] Over {years} years, installations rose by 18%."


def no_addresses(note: Note) -> Ruling | None:
    text, found = re.subn(r"\S+@\S+\w", "[address]", note.text)
    return Guardrail.rewrite(text) if found else None


def has_sources(note: Note) -> Ruling | None:
    return None if note.value.sources else Guardrail.send_back("Name your sources.")


searcher = Agent(
    "searcher",
    Scripted([Call("search", query="heat pump bills"), lambda view: view.history[-1].text]),
    description="Finds published figures on one question.",
    tools=[search],
    guardrails=[Guardrail(no_addresses, on="result")],
)

findings = ["Bills fall by 31%.", "Installations rose by 18%."]
script = [
    Call("searcher", task="What do heat pumps save?"),
    Call("buy_data", dataset="installs", years=10, dollars=800),
    Report("Heat pumps", findings, sources=[]),
    Report("Heat pumps", findings, sources=["survey-24", "installs"]),
]
lead = Agent("lead", Scripted(script), tools=[searcher, buy_data], output=Report, guardrails=[Guardrail(has_sources)])


def manager(question: Question) -> object:
    """Stands for the person who is asked. True, False or {"reason": "..."} would also do."""
    print(question.text)
    return {"arguments": {**(question.arguments or {}), "years": 2, "dollars": 160}}


def main() -> None:
    run = live_sync(lead, "Are heat pumps worth it?", on_question=manager)
    for event in run.transcript.filter("tool"):
        print(f"{event.data['agent']} called {event.data['name']}: {event.data['result']}")
    for event in run.transcript.filter("guardrail"):
        print(f"{event.data['name']}: {event.data['decision']}")

    if not run.result.done:
        raise SystemExit(run.result.reason)
    report = run.result.answer  # a Report, also to a type checker
    print(f"{report.title}:", *report.findings, f"({', '.join(report.sources)})")


if __name__ == "__main__":
    main()
