"""A program that a faulty network breaks, and forks of a recorded run."""

import asyncio

from promises.release_0_1_0.cast import says
from promises.release_0_1_0.models import refund
from promises.release_0_1_0.races import expect

from callboard.actors import Actor, Call, Ref, on, spawn
from callboard.runtime import explore, fork, simulate


class Replica(Actor):
    total = 0

    @on
    def add(self, cents: int) -> int:
        self.total += cents
        return self.total


class Leader(Actor):
    @on
    async def copy_to(self, replica: Ref) -> None:
        for cents in (1, 10, 100):
            replica.tell(cents)
            await asyncio.sleep(1)


async def replicates():
    replica = spawn(Replica)
    await spawn(Leader).ask(replica)
    await asyncio.sleep(60)
    total = await replica.ask(0)
    expect(total == 111, f"The replica has {total}.")


FAULTS = "drop", "duplicate", "partition"


def search(fault):
    report = explore(replicates, faults=[fault], seed=3, check=False)
    failure = report.failure
    facts = {"runs": report.runs, "schedule": failure.schedule, "departures": list(failure.departures)}
    return facts, failure.transcript


clerk = says("clerk", Call("refund", order="A17"), "Refunded.", tools=[refund])
TASK = "Refund it."


def original():
    return simulate(clerk, TASK, stand_ins={refund: "Really refunded."})


def forked(recording, order, **options):
    """The clerk's first turn is answered by hand, with a refund of `order`."""
    return asyncio.run(fork(recording, clerk, TASK, at="clerk:1", answer=Call("refund", order=order), **options))


def pretending(recording):
    return forked(recording, "B2", stand_ins={refund: "Pretended."})
