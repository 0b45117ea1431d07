"""Simulations of attachments, citations, guardrails, conversations and approvals."""

from base64 import b64decode

from promises.release_0_1_0.cast import always, echo, says, scene

from callboard.actors import Agent, Approval, Attachment, Call, Citation, Conversation, Guardrail, Handoff, Reply, tool
from callboard.patterns import Pipeline, Swarm
from callboard.runtime import StandIn, decode, effect, encode, previous_result, receive, wall_sleep

PHOTO = Attachment(b64decode("R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs="), name="receipt.gif")
TERMS = Attachment(b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n", name="terms.pdf")


@effect
async def scan(name: str) -> list[str | Attachment]:
    return ["Scanned:", TERMS, PHOTO]


def lists_files(view):
    files = [*view.attachments, *(file for note in view.history for file in note.attachments)]
    return ", ".join(f"{file.name} {file.media_type} {file.data.hex()}" for file in files)


reader = says("reader", Call("scan", name="terms"), lists_files, tools=[scan])
forwarder = says("forwarder", Call("scan", name="terms"), tools=[tool(scan, final=True)])
SCANS = {scan: ["Scanned:", TERMS, PHOTO]}

SOURCES = Citation("https://example.com/returns", "Returns", "Thirty days."), Citation("https://example.com/terms")
citers = Pipeline([says(name, Reply("Thirty days.", citations=[it])) for name, it in zip("ab", SOURCES, strict=True)])


def no_cards(note):
    return Guardrail.rewrite(note.text.replace("4242", "[card]"), "A card.") if "4242" in note.text else None


def no_gold(note):
    return Guardrail.send_back("Not gold.") if "gold" in note.text else None


def no_threats(note):
    return Guardrail.stop("A threat.") if "or else" in note.text else None


def stock(item: str) -> str:
    if item == "salt":
        raise LookupError("The table is missing.")
    return f"3 of {item}, last paid with 4242"


guarded = says(
    "clerk",
    [Call("stock", item="gold"), Call("stock", item="tea"), Call("stock", item="salt")],
    "We have gold.",
    "We have tea, paid with 4242.",
    tools=[tool(stock, errors="hide")],
    guardrails=[Guardrail(no_cards, on=["task", "result"]), Guardrail(no_gold, on=["call", "answer"])],
)
blocked = Pipeline([says("a", "Pay, or else."), says("b", "Unheard.")], guardrails=[Guardrail(no_threats)])


def looks_once(view):
    return view.text if view.last("result") else Call("stock", item="tea")


async def chat():
    """The conversation goes through its stored form between tasks."""
    team = Swarm([says("front", Handoff("clerk", "Stock.")), Agent("clerk", looks_once, tools=[stock])])
    scribe, conversation = always("scribe", "They asked for tea."), Conversation(keep="all", max_tasks=2)
    for task in (["Any tea?", PHOTO], "Still?", "And now?", "Thanks."):
        outcome = await team(task, conversation, summariser=scribe)
        conversation = decode(encode(outcome.conversation), Conversation)
    return outcome


async def early_stops(keep):
    conversation = Conversation(keep=keep)
    tools = {"limited": stock, "final": tool(stock, final=True)}
    for name, it in tools.items():
        outcome = await always(name, Call("stock", item="tea"), tools=[it], max_turns=2)("Any tea?", conversation)
        conversation = outcome.conversation
    return await blocked("Ask for it.", conversation)


@effect(repeatable=False)
async def pay(cents: int) -> str:
    raise NotImplementedError


def approval(answer):
    asks = tool(pay, approval=Approval(expires=60, when=lambda cents: cents > 100))
    payer = says("payer", Call("pay", cents=5), Call("pay", cents=900), echo, tools=[asks])
    return scene(payer, "Pay.", stand_ins={"question": answer, pay: lambda cents: f"Paid {cents}."})


async def waits():
    await wall_sleep(3600)
    return await previous_result(str), await receive(int, expires=60)


SCENES = {
    "attachments": scene(reader, ["What is the total?", PHOTO], stand_ins=SCANS),
    "attached-answer": scene(forwarder, "Send the terms.", stand_ins=SCANS),
    "citations": scene(citers, "How long have I to return it?"),
    "guardrails": scene(guarded, "Use 4242."),
    "blocked": scene(blocked, "Ask for it."),
    "chat": scene(chat),
    "early-stops-all": scene(early_stops, "all"),
    "early-stops-answers": scene(early_stops, "answers"),
    "approval-edited": approval({"arguments": {"cents": 400}}),
    "approval-refused": approval({"reason": "Too much."}),
    "approval-expired": approval(StandIn(True, latency=90)),
    "waits": scene(waits, stand_ins={"previous_result": "Earlier.", "receive": 7}),
}
