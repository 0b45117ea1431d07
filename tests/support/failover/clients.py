"""The soak's orders, and the clients who start them, write to them, answer them and follow them."""

import asyncio
import random
from collections import Counter
from contextlib import aclosing, suppress

from attrs import Factory, define
from support.failover.programs import LAST_MESSAGE, receipt

from callboard.runtime import ResumeError

KINDS = {"work": 5, "pair": 2, "think": 2, "pay": 3, "sleep": 2, "ask": 2, "expire": 1}


@define
class Order:
    id: str
    steps: list
    messages: list
    session: str | None
    after: "Order | None"  # the one before it in its session
    started: asyncio.Event = Factory(asyncio.Event)
    # What its client saw.
    events: list = Factory(list)
    result: dict | None = None
    error: str | None = None


def plan_orders(count, seed):
    """A third are in sessions of about four, which are started close together so that they queue."""
    chance, orders, latest = random.Random(seed), [], {}
    for number in range(count):
        kinds = chance.choices([*KINDS], [*KINDS.values()], k=chance.randint(2, 5))
        messages = [f"letter {it} to {number}" for it in range(chance.choice([0, 0, 1, 2, 3]))]
        if messages:
            kinds.insert(chance.randrange(len(kinds) + 1), "mail")
        steps = [(kind, round(chance.uniform(0.05, 1.5 if kind == "sleep" else 0.7), 3)) for kind in kinds]
        session = f"session {number // 12}" if chance.random() < 1 / 3 else None
        orders.append(Order(f"order{number}", steps, messages, session, session and latest.get(session)))
        latest[session] = orders[-1]
    return orders


class Client:
    """One order's. `seen` counts what all clients did."""

    def __init__(self, journal, ledger, order, seed, seen: Counter):
        self.journal, self.ledger, self.order, self.seen = journal, ledger, order, seen
        self.handle, self.chance = journal.handle(order.id), random.Random(f"{seed} {order.id}")

    async def run(self):
        order = self.order
        try:
            if order.after:
                await order.after.started.wait()
            await self.start()
            order.started.set()
            async with asyncio.TaskGroup() as group:
                group.create_task(self.write())
                group.create_task(self.follow())
                if self.chance.random() < 0.2:
                    await asyncio.sleep(self.chance.uniform(0, 3))
                    await self.start()
                result = await self.result()
            order.result = result
        except Exception as error:
            order.error = repr(error)
        finally:
            order.started.set()

    async def start(self):
        order = self.order
        await self.journal.start("order", order.id, order.steps, run_id=order.id, session=order.session)

    async def result(self):
        """Faults come so thickly that a few runs keep losing workers. They are put back, as by an operator."""
        while True:
            try:
                return await self.handle.result()
            except ResumeError as error:
                if "times in a row" not in str(error):
                    raise
            await self.handle.resume()

    async def write(self):
        """After each message it may repeat any so far, as a sender does who has had no answer."""
        messages = [*self.order.messages, LAST_MESSAGE] if self.order.messages else []
        for count, message in enumerate(messages, 1):
            repeats = self.chance.choices(messages[:count], k=self.chance.randint(0, 2))
            for text in (message, *repeats):
                await asyncio.sleep(self.chance.uniform(0, 0.4))
                await self.handle.send(text, key=f"key of {text}")
            self.seen.update({"messages": 1, "messages sent again": len(repeats)})

    async def follow(self):
        while True:
            with suppress(ResumeError):
                if await self.follow_a_while():
                    return
            self.seen["followers' reconnections"] += 1
            await asyncio.sleep(self.chance.uniform(0, 0.3))

    async def follow_a_while(self):
        """Whether it saw the end."""
        events = self.order.events
        async with aclosing(self.handle.events(after=events[-1].cursor if events else None)) as stream:
            async for event in stream:
                events.append(event)
                if event.kind == "effect" and event.data["name"] in ("question", "interrupted"):
                    await self.answer(event.data["id"])
                if self.chance.random() < 0.1:
                    return False
        return True

    async def answer(self, question_id):
        for question in (await self.handle.info()).questions:
            if question.id == question_id and not question.expires_at:
                answer = self.look_up() if question.effect else f"yes to {question.text}"
                await asyncio.sleep(self.chance.uniform(0, 0.3))
                for _ in range(self.chance.randint(1, 2)):
                    await self.handle.answer(question.id, answer)
                self.seen["questions answered"] += 1

    def look_up(self):
        """Whether the payment that was cut off went through. From now on, the payee refuses that attempt."""
        run = self.order.id
        call = next(it.data for it in reversed(self.order.events) if it.kind == "effect" and it.data["name"] == "pay")
        step = call["arguments"]["step"]
        self.ledger.note("look-up", run=run, step=step, attempt=call["attempt"])
        paid = accepted_payments(self.ledger.read(run=run, step=step))
        self.seen[f"payments cut off {'after' if paid else 'before'} they were made"] += 1
        return {"result": receipt(run, step, paid[0].attempt)} if paid else False


def accepted_payments(entries):
    """Of one step's entries in the ledger. A frozen worker may thaw in the body, and pay after a client has looked."""
    closed, accepted = 0, []
    for entry in entries:
        if entry.kind == "look-up":
            closed = entry.attempt
        elif entry.attempt > closed:
            accepted.append(entry)
    return accepted
