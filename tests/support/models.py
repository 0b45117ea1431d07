"""Runs teams on real models."""

import asyncio

from attrs import frozen

from callboard.actors import Member, Pattern
from callboard.runtime import live, replay


def run(team, task="Hello?", **options):
    """Runs it live, and checks that it replays to the same bytes."""
    done = asyncio.run(live(team, task, **options))
    again = replay(done.transcript, team, task, check=options.get("check", True))
    assert again.transcript.to_jsonl() == done.transcript.to_jsonl()
    return done


@frozen
class Together(Pattern):
    """Asks all its members at once, and answers with how each one stopped."""

    members: tuple[Member, ...]

    async def run(self, task, context):
        return [outcome.stop for outcome in await context.gather(context.ask(member, task) for member in self.members)]
