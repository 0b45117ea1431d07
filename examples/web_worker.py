"""The worker of the chat service in web_app.py. It takes runs from the journal, and keeps nothing of its own.

Start as many as you like. To deploy, start one with the new code, and send the old one SIGTERM.
"""

import asyncio
import os
import re
import uuid

from callboard.actors import Agent, Approval, Call, Conversation, View, tool
from callboard.runtime import Journal, current_effect, effect, previous_result, record, serve, wall_sleep

journal = Journal(os.environ.get("CHAT_JOURNAL", "chats.db"))


@effect
async def find_order(order: str) -> str:
    """Says where an order is."""
    return f"Order {order} is due on Friday."


@tool(approval=Approval(expires=3600))  # the chat's later messages wait behind it, so not for ever
@effect
def refund(order: str) -> str:
    """Pays an order's price back."""
    with open(os.environ.get("CHAT_LEDGER", "ledger.txt"), "a") as ledger:
        print(current_effect().key, order, file=ledger)  # a payment service would take the key, and ignore a repeat
    return f"Order {order} is refunded."


def make_desk(chat: str) -> Agent:
    """The chat is no argument of a tool, so that a model cannot write to another."""

    @effect
    async def set_reminder(order: str, seconds: int) -> str:
        """Reminds the customer of an order, after so many seconds."""
        await journal.start("remind", chat, order, seconds, run_id=current_effect().key)
        return "I will remind you."

    return Agent("desk", policy, instructions="Help with orders.", tools=[find_order, refund, set_reminder])


def policy(view: View) -> Call | str:
    """Stands in for a model, whose name would go in its place."""
    said = [note.text for note in view.conversation if note.kind == "task"] + [view.task]
    if not (orders := re.findall(r"\b[A-Z]\d+\b", " ".join(said))):
        return "Which order is it about?"
    calls = [Call("refund" if "refund" in view.task.lower() else "find_order", order=orders[-1])]
    if delay := re.search(r"remind me in (\d{1,7}) s", view.task.lower()):
        calls.append(Call("set_reminder", order=orders[-1], seconds=int(delay[1])))
    if view.last("error"):
        return "Sorry, I cannot do that."
    results = [note.text for note in view.all("result")]
    return calls[len(results)] if len(results) < len(calls) else " ".join([*results, "Anything else?"])


async def reply(chat: str, text: str) -> Conversation:
    """One message. The runs of a chat's session go in turn, and each hands the conversation to the next."""
    record("say", who="customer", text=text)
    so_far = await conversation()
    outcome = await make_desk(chat)(text, so_far)
    record("say", who="desk", text=outcome.text if outcome.done else "Sorry, something went wrong.")
    return outcome.conversation or so_far


async def remind(chat: str, order: str, seconds: int) -> None:
    """It sleeps outside the session, where it would hold up the chat, and joins it only to speak."""
    await wall_sleep(seconds)
    await post_notice(chat, f"Here is your reminder about order {order}.")


@effect
async def post_notice(chat: str, text: str) -> None:
    message = uuid.uuid5(uuid.NAMESPACE_OID, current_effect().key)  # the same on every attempt
    await journal.start("notice", text, run_id=f"{chat}/{message}", session=chat)


async def notice(text: str) -> Conversation:
    record("say", who="desk", text=text)
    return await conversation()


async def conversation() -> Conversation:
    return await previous_result(Conversation) or Conversation(keep="all")


if __name__ == "__main__":
    asyncio.run(serve(journal, {"reply": reply, "remind": remind, "notice": notice}))
