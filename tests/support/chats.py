"""A chat with guardrails, approvals, an agent as a tool and summaries, and what it promises under any fault."""

import asyncio

from support.explored import BUGS, model, recorded_so_far
from support.teams import build, respond

from callboard.actors import Agent, Budget, Call, Conversation, Guardrail, OneOf, Scripted, Usage, settle, spend, tool
from callboard.runtime import StandIn, effect, explore
from callboard.runtime._core import choose, current_kernel


def assert_whole(notes):
    """Every call has an id of its own, and its result right behind it."""
    ids, owed = [], []
    for note in notes:
        assert note.call_id == (owed.pop(0) if owed else "")
        if note.kind == "reply" and note.value:
            ids += (owed := [call.id for call in note.value.calls])
    assert not owed and len(set(ids)) == len(ids)


@effect(timeout=30)
async def refund(cents: int) -> str: ...


@effect(timeout=30)
async def moderate(text: str) -> None: ...


def paid(cents):
    assert cents <= 100, "it paid what nobody had approved"
    return f"RAW SECRET {cents}"


def hang_up() -> str:
    return "RAW bye"


async def no_secrets(note):
    await moderate(note.text)
    if "SECRET" not in note.text:
        return None
    rulings = Guardrail.rewrite(note.text.replace("SECRET", "***")), Guardrail.send_back("No."), Guardrail.stop("No.")
    return rulings[choose("the ruling", 3)]


def person(text):
    return [{"arguments": {"cents": 50}}, {"reason": "Too much."}, False][choose("the answer", 3)]


def work(view):
    if not view.tools or view.history[view.since :] or view.expects is not str:
        return respond(view)
    return [Call("refund", cents=900), Call("refund", cents=9), *[Call("aide", task="Help")] * (view.agent != "aide")]


def hang_up_or_work(view):
    return Call(["hang_up", "escalate"][choose("the tool", 2)]) if view.tools and view.expects is str else work(view)


SCRIPT = Scripted([OneOf(work, work, hang_up_or_work)], cycle=True)


async def policy(view):
    assert_whole(view.conversation + view.history)
    read = [view.task, *(note.text for note in (*view.conversation, *view.history) if note.kind != "reply")]
    assert not any("SECRET" in text for text in read), "a text got past its guardrail"
    spend(Usage(model_calls=1, output_tokens=10))
    await model(view.agent)
    return await SCRIPT(view)


TOOLS = [tool(refund, approval=lambda cents: cents > 100, errors="hide"), tool(hang_up, final=True)]
TOOLS.append(tool(hang_up, name="escalate", final="team"))
AIDE = Agent("aide", policy, tools=TOOLS, max_turns=2)
SCRIBE = Agent("scribe", policy)


async def chat(team):
    kernel, conversation = current_kernel("The test"), Conversation(keep="all", max_tasks=2)
    for task in ("My SECRET", "And then?", "Thanks"):
        outcome = await team(task, conversation, summariser=SCRIBE)
        conversation = outcome.conversation
        assert "SECRET" not in outcome.text and not any(bug in outcome.reason for bug in BUGS), outcome.reason
        assert not any("RAW" in note.text for note in conversation.notes if note.kind == "answer"), "a tool spoke"
        for owner in dict.fromkeys(note.owner for note in conversation.notes):
            assert_whole([note for note in conversation.notes if note.owner in ("", owner)])
    await settle()
    await asyncio.sleep(1000)
    assert list(kernel.owners) == [kernel.root] and len(kernel.loop.tasks) == 1, "work outlived its call"
    kinds = [kind for kind, _ in recorded_so_far(kernel)]
    assert conversation.usage.turns == kinds.count("turn"), "turns were not counted"


def explore_chat(kind, **options):
    first = Agent("first", policy, tools=[*TOOLS, AIDE])
    rails = [Guardrail(no_secrets, on=["task", "call", "result", "answer"])]
    team = build(kind, first=first, policy=policy, guardrails=rails, budget=Budget(seconds=40))
    stand_ins = {model: StandIn(None, 1), moderate: None, refund: StandIn(paid, 1), "question": StandIn(person, 1)}
    return explore(chat, team, faults=True, max_faults=3, stand_ins=stand_ins, **options)
