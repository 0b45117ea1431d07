"""The model of these tests. Its reply depends only on the request, so a repeated request gets the same one."""

import json
import re

from support.model_server import Say

from callboard.actors import Call

# Each step is the calls of one reply. An agent takes the steps whose tools it has.
PLAN = (
    (("look_up", "A17"), ("reserve", "A17")),
    (("look_up", "A17"),),
    (("reserve", "B2"), ("reserve", "C3")),
    (("notify", "A17"),),
    (("change_address", "A17"), ("ship", "A17")),
    (("pay", "A17"),),
    (("refund", "A17"),),
)
HANDOFF = "transfer_to_billing"


def decide(tools, results):
    """The calls to make next, as (tool, order), or else the answer."""
    done = re.findall(r"(\w+) (\w+) is done", results)
    for step in PLAN:
        if all(name in tools for name, _ in step) and not set(step) <= set(done):
            return step
    return ((HANDOFF, None),) if HANDOFF in tools else f"Finished: {', '.join(map(' '.join, sorted(set(done))))}."


def decision_for(body):
    """The same for a request's body, in any protocol, whether the server has it or a journal."""
    return decide(re.findall(r'"name": "(\w+)"', json.dumps(body.get("tools"))), json.dumps(body))


def arguments(order):
    return {"order": order} if order else {}


def tokens_for(seen):
    return 100 + 10 * len(seen.results), 5 + len(seen.tools)


def on_server(seen):
    if isinstance(decision := decision_for(seen.body), str):
        return Say(decision, tokens=tokens_for(seen))
    return Say(calls=[(name, arguments(order)) for name, order in decision], tokens=tokens_for(seen))


def stand_in(view):
    decision = decide([tool.name for tool in view.tools], " ".join(note.text for note in view.all("result")))
    return decision if isinstance(decision, str) else [Call(name, **arguments(order)) for name, order in decision]
