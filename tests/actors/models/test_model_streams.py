import asyncio

from attrs import frozen
from support.model_server import Say
from support.models import Together, run

from callboard.actors import Agent, External, Pattern
from callboard.runtime import Remote


def test_chunks_reach_whoever_follows_the_run_by_agent(server, model):
    server.default = lambda seen: Say("I am for it." if "Agree" in seen.text else "Not on my life.")
    streaming = model(stream=True)
    team = Together((Agent("pro", streaming, role="Agree"), Agent("con", streaming)))
    heard = {}

    def follow(event):
        if event.kind == "chunk":
            heard.setdefault(event.actor.rpartition("/")[2], []).append(event.data["value"])

    run(team, on_event=follow)
    assert heard == {"pro": ["I ", "am ", "for ", "it."], "con": ["Not ", "on ", "my ", "life."]}


@frozen
class Race(Pattern):
    members: tuple

    async def run(self, task, context):
        return (await context.gather((context.ask(member, task) for member in self.members), until=bool))[0]


def test_a_cancelled_stream_stops_and_keeps_what_came(server, model):
    server.will(Say(["One ", "two ", "three "], end="hang"))
    third = asyncio.Event()

    async def rival(prompt):
        await third.wait()
        return "First."

    def follow(event):
        if event.kind == "chunk" and event.data["value"] == "three ":
            third.set()

    done = run(Race((Agent("teller", model(stream=True)), Agent("rival", External(rival)))), on_event=follow)
    assert (done.result.answer, done.result.done) == ("One two three ", False)
    assert [event.data for event in done.transcript.filter("incomplete")] == [
        {"agent": "teller", "text": "One two three "}
    ]
    assert server.hung_up.wait(60)


def test_cancelling_the_run_keeps_the_chunks_and_marks_them(server, model):
    server.will(Say(["One ", "two ", "three "], end="hang"))
    remote = Remote()

    def follow(event):
        if event.kind == "chunk" and event.data["value"] == "three ":
            remote.cancel()

    done = run(Agent("teller", model(stream=True)), on_event=follow, remote=remote, check=False)
    assert (done.status, done.transcript.filter("incomplete")[0].data["text"]) == ("cancelled", "One two three ")
    assert server.hung_up.wait(60)
