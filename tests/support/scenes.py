"""Runs that between them fill every part of the viewer's page."""

import asyncio
import json

from attrs import frozen

from callboard.actors import Actor, Agent, Call, Scripted, on, settle, spawn, tool
from callboard.patterns import Debate, DistanceGrid, Ensemble, GridMap, Pipeline, Router
from callboard.runtime import Transcript, simulate

WAREHOUSE = GridMap.parse("#######\n# D   #\n# ### #\n#A#C# #\n# # #B#\n#  P  #\n#######\n")


async def price(plan: str) -> int:
    return {"annual": 90}[plan]


def desk(last_word="It is paid for in ten months."):
    """A router hands the task to a debate. "con" is the slower speaker, and "pro" uses a tool."""
    lines = [Call("price", plan="annual"), "Annual costs $90, against $108 by the month.", last_word]
    pro = Agent("pro", Scripted(lines, latency=1, tokens=100, usd=0.01), tools=[price], role="an optimist")
    con = Agent("con", Scripted(["You may leave early.", "Refunds are rare."], latency=[3, 4], tokens=50, usd=0.02))
    judge = Agent("judge", Scripted(["Go annual."], latency=2, tokens=10, usd=0.5))
    routes = {"plans": Debate([pro, con], moderator=judge, rounds=2), "other": str.upper}
    return simulate(Router(Agent("triage", Scripted(["plans"], latency=0.5)), routes=routes), "Monthly or annual?")


def overruled():
    """The chair goes against two of three votes, and gives no reason."""
    votes = {"ada": "Buy", "bo": "Buy", "cy": "Sell"}
    members = [Agent(name, Scripted([f"I read the filing.\nVote: {vote}"], latency=1)) for name, vote in votes.items()]
    chair = Agent("chair", Scripted(["Sell"], latency=1))
    return simulate(Ensemble(members, aggregator=chair, scale=["Buy", "Sell"]), "Buy or sell?")


@frozen
class Write:
    line: int


class Writer(Actor):
    @on
    def write(self, message: Write) -> None:
        if message.line == 2:
            raise OSError("The disk is full.")


def crashed():
    async def main():
        writer = spawn(Writer, name="writer")
        for line in (1, 2, 3):
            writer.tell(Write(line))
        await settle()

    return simulate(main, check=False)


def warehouse(*walls):
    async def main():
        grid = DistanceGrid(WAREHOUSE)
        for wall in (None, *walls):
            if wall:
                await grid.change_walls(add=[wall])
            await grid.settle()
            for item in WAREHOUSE.items:
                await grid.path(item)

    return simulate(main)


def by_hand(*events):
    """A transcript of (kind, data), as no run would write it."""
    lines = [{"callboard": "transcript", "format": 1, "behaviour": 1, "seed": 0, "args": []}]
    for seq, (kind, data) in enumerate(events, 1):
        lines.append({"seq": seq, "time": seq, "actor": "main/a", "kind": kind, "cause": seq - 1, "data": data})
    return Transcript.from_jsonl("".join(json.dumps(line) + "\n" for line in lines))


def vast(last=0):
    """Each list holds the one before it twice, so the result written out has a million long texts."""
    events = [("note", {"value": {"$seq": [1, 0, 0, [{"$text": [1, "x" * 100_000]}]]}})]
    for n in range(2, 22):
        copy = {"$seq": [0, n - 1, 2, []]}
        joined = {"$str": [{"$text": 1}, 0xD800 + n]}
        events.append(("note", {"value": {"$seq": [n, 0, 0, [copy, copy]]}, "joined": joined}))
    return by_hand(*events, ("end", {"status": "done", "result": {"$seq": [0, 21, 2, [last]]}}))


def split_vote():
    """Three ballots that all differ, of which two go one way."""
    votes = {"ada": "Strong Buy", "bo": "Buy", "cy": "Sell"}
    members = [Agent(name, Scripted([f"Vote: {vote}"], latency=1)) for name, vote in votes.items()]
    scale = {"Strong Buy": "Buy", "Buy": "Buy", "Hold": "Hold", "Sell": "Sell"}
    return simulate(Ensemble(members, aggregator=Agent("chair", Scripted(["Buy"])), scale=scale), "Buy or sell?")


class Ledger(Actor):
    @on
    def enter(self, line: str) -> None:
        pass


def namesakes():
    """Two channels, each with a member called "agent", and a plain actor beside them."""

    def channel(name, usd):
        return Pipeline([Agent("agent", Scripted([f"Sent by {name}."], latency=1, tokens=10, usd=usd))], name=name)

    async def main():
        ledger = spawn(Ledger, name="ledger")
        for team in (channel("chat", 0.01), channel("email", 0.25)):
            ledger.tell((await team("Tell Ann.")).text)
        await settle()

    return simulate(main)


async def send_email(body: str, to: str) -> str:
    return "Sent."


def mailer():
    """It asks leave to send a long letter, whose recipient comes last."""
    call = Call("send_email", body="We are sorry for the delay. " * 120, to="ann@example.org")
    return Agent("mailer", Scripted([call, "It is sent."]), tools=[tool(send_email, approval=True)])


def busy(rounds=250):
    speakers = [Agent(name, Scripted([f"{name} speaks."], latency=1, cycle=True)) for name in ("pro", "con")]
    return simulate(Debate(speakers, moderator=Agent("judge", Scripted(["Enough."])), rounds=rounds), "Go on.")


def walled_in():
    """B cannot reach the station."""

    async def main():
        grid = DistanceGrid(GridMap.parse("#######\n#P A#B#\n#######"))
        await grid.settle()
        await asyncio.gather(grid.path("B"), grid.path("A"))

    return simulate(main)
