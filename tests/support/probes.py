"""Small actors that do what a test tells them to."""

import anyio
from attrs import frozen

from callboard.actors import Actor, Ask, Ref, Stopped, on
from callboard.runtime import now


@frozen
class Work(Ask[str]):
    label: str = ""
    seconds: float = 0


@frozen
class Boom:
    after: float = 0


@frozen
class Forward(Ask[str]):
    route: tuple[Ref, ...]
    timeout: float | None = None


class Probe(Actor):
    """Appends (what, when) to the list that it is given."""

    def __init__(self, log=None):
        self.log = [] if log is None else log

    @on
    def note(self, message: str | int | list):
        self.log.append((message, now()))
        return message

    @on
    async def work(self, message: Work):
        await anyio.sleep(message.seconds)
        self.log.append((message.label, now()))
        return message.label

    @on
    async def boom(self, message: Boom):
        await anyio.sleep(message.after)
        raise ValueError("boom")

    @on
    async def forward(self, message: Forward):
        if not message.route:
            return "arrived"
        return await message.route[0].ask(Forward(message.route[1:]), timeout=message.timeout)

    @on
    def follow(self, other: Ref):
        self.watch(other)

    @on
    def ended(self, message: Stopped):
        self.log.append((message.actor.name, message.error))


def dead_letters(run):
    return [(event.data["message"], event.data["reason"]) for event in run.transcript.filter("dead_letter")]
