"""Every pattern, built from given members.

    build("Debate")                                     # from the stock members
    build("Router", first=build("Ensemble"))            # nested
    build("Swarm", policy=some_policy, budget=...)      # another policy for every stock member

`lead` chooses, plans, reviews or sums up. `first` is always given work; `second` is, where the pattern takes two.
A stock worker takes two turns (a tool call and an answer), and a stock turn takes 1 s, 10 tokens and a cent.
"""

import re

from attrs import evolve

from callboard import patterns
from callboard.actors import Agent, Call, Choice, Handoff, Plan, Review, Scripted, Subtask

BUILDERS = {
    "BlackboardController": lambda lead, first, second: patterns.BlackboardController(lead, [first, second]),
    "CritiqueRevise": lambda lead, first, second: patterns.CritiqueRevise(first, lead),
    "Debate": lambda lead, first, second: patterns.Debate([first, second], lead, rounds=2),
    "Delegation": lambda lead, first, second: patterns.Delegation(lead, [first, second]),
    "Ensemble": lambda lead, first, second: patterns.Ensemble([first, second], lead),
    "MetaController": lambda lead, first, second: patterns.MetaController(lead, {"first": first, "second": second}),
    "Orchestrator": lambda lead, first, second: patterns.Orchestrator(lead, [first, second], lead),
    "Pipeline": lambda lead, first, second: patterns.Pipeline([first, second, lead]),
    "Router": lambda lead, first, second: patterns.Router(lead, {"first": first, "second": second}),
    "Supervisor": lambda lead, first, second: patterns.Supervisor(lead, [first, second]),
    "Swarm": lambda lead, first, second: patterns.Swarm([lead, first, second]),
    "multi_step_planning": lambda lead, first, second: patterns.multi_step_planning(lead, first, second),
}


def tags(text):
    """The words like @this in a text. Stock members repeat all that they see, so a leak shows in the answer."""
    return " ".join(sorted(set(re.findall(r"@\w+", text))))


def look(about: str) -> str:
    return f"work in hand on {about}"


def respond(view):
    """Plays any part, from the view alone."""
    seen = tags(view.text)
    if view.expects is Choice:
        heard = {note.sender for note in view.inputs}
        return Choice(next(name for name in view.options if name not in heard), f"bookkeeping on {seen}")
    if view.expects is Plan:
        return Plan([Subtask(f"part {n} of {seen}", name) for n, name in enumerate(view.options or ["", ""], 1)])
    if view.expects is Review:
        return Review(True, f"bookkeeping on {seen}")
    if view.handoffs and view.agent.endswith("lead"):
        return Handoff(view.handoffs[0])
    if any(tool.name == "look" for tool in view.tools) and not view.history[view.since :]:
        return Call("look", about=seen)
    return f"work of {view.agent} on {seen}"


def stock(name, policy=None):
    policy = policy or Scripted([respond], latency=1.0, tokens=10, usd=0.01, cycle=True)
    return Agent(name, policy, tools=[] if name.endswith("lead") else [look])


def build(kind, *, lead=None, first=None, second=None, policy=None, prefix="", **options):
    """`prefix` goes before the stock members' names. `options` are the pattern's, such as `name` and `budget`."""
    given = {"lead": lead, "first": first, "second": second}
    members = {place: member or stock(prefix + place, policy) for place, member in given.items()}
    return evolve(BUILDERS[kind](**members), **options)
