"""A clerk with agents as tools, guardrails, a hidden error and two approvals, who ends up blocked."""

from callboard.actors import Agent, Call, Guardrail, Scripted, tool

ANSWERS = {"A1": {"arguments": {"order": "A1", "cents": 400}}, "A2": {"reason": "Too late."}}


def answer(text):
    return ANSWERS["A1" if "A1" in text else "A2"]


async def refund(order: str, cents: int) -> str:
    return f"Refunded {cents}."


def lookup(order: str) -> str:
    raise OSError("private password")


def cards(note):
    if "4111" in note.text:
        return Guardrail.rewrite(note.text.replace("4111", "****"), "A private number.")


async def manners(note):
    await Agent("judge", Scripted(["Noted."]))(note.text)
    return Guardrail.send_back("Be polite.") if "fool" in note.text else Guardrail.stop("A private matter.")


def search(view):
    return "Card 4111 paid." if view.history else Call("lookup", order="A1")


def clerk():
    researcher = Agent("researcher", search, tools=[tool(lookup, errors="hide")])
    writer = Agent("writer", Scripted(["A draft."], latency=2))
    asks = [Call("draft", task="Who paid?"), Call("researcher", task="Who paid?")]
    refunds = [Call("refund", order=order, cents=900) for order in ANSWERS]
    return Agent(
        "clerk",
        Scripted([asks, *refunds, "You fool.", "Ann paid."], latency=1),
        tools=[researcher, tool(writer, name="draft"), tool(refund, approval=True)],
        guardrails=[Guardrail(cards, on="result"), Guardrail(manners)],
    )
