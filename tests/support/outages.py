"""Random programs whose provider goes down, and that are retried until they finish. A ledger outside is the judge."""

import asyncio
import random
import warnings
from collections import Counter
from contextlib import suppress

from support.followers import Follower
from support.shop import Crash

from callboard.actors import Usage, spend, spending
from callboard.runtime import Journal, ResumeError, current_effect, effect, live_sync, question, replay


class World:
    def __init__(self, chance):
        self.chance, self.down, self.may_crash = chance, set(), False
        self.acts, self.answers, self.asked, self.failures = Counter(), Counter(), Counter(), Counter()
        self.keys = {}

    async def enter(self, what):
        assert self.keys.setdefault(current_effect().key, what) == what, "One key served two requests."
        for _ in range(self.chance.randrange(4)):
            await asyncio.sleep(0)

    def person(self, asked):
        self.asked[asked.text] += 1
        return "yes"


@effect(model_call=True)
async def think(step: str, about: str) -> str:
    world = current_effect().deps
    await world.enter((step, about))
    if world.may_crash:
        world.may_crash = False
        raise Crash
    if step in world.down:
        world.failures[step] += 1
        raise ConnectionError("It is down.")
    world.answers[step, about] += 1
    return f"{step}({len(about)})"


@effect
async def act(step: str, about: str) -> str:
    world = current_effect().deps
    await world.enter((step, about))
    world.acts[step] += 1
    return f"{step}[{len(about)}]"


def program(chance, name="s", depth=3):
    kind = chance.choice(["think", "think", "act", "ask"] if not depth else ["then", "then", "both", "both", "survive"])
    if not depth:
        return kind, name, chance.randint(1, 3)
    count = 1 if kind == "survive" else chance.randint(2, 3)
    return kind, name, [program(chance, f"{name}{it}", chance.randrange(depth)) for it in range(count)]


def thoughts(step):
    kind, name, parts = step
    return [it for part in parts for it in thoughts(part)] if isinstance(parts, list) else [name] * (kind == "think")


async def perform(step, text):
    kind, name, parts = step
    if kind == "think":
        for tries_left in reversed(range(parts)):
            spend(Usage(model_calls=1))
            try:
                return await think(name, text)
            except ConnectionError:
                if not tries_left:
                    raise
    if kind == "act":
        return await act(name, text)
    if kind == "ask":
        return await question(name)
    if kind == "both":
        results = await asyncio.gather(*(perform(part, text) for part in parts), return_exceptions=True)
        for error in (it for it in results if isinstance(it, Exception)):
            raise error
        return "&".join(results)
    with suppress(*[ConnectionError] * (kind == "survive")):
        for part in parts:
            text += await perform(part, text)
        return text
    return text + await act(name, "made do")


def judge(folder, seed):
    """Gives counts of what was seen."""
    chance, seen, journal = random.Random(seed), Counter(), Journal(folder / "runs.db")
    steps, world, raises, apologises = program(chance), World(chance), chance.random() < 0.5, chance.random() < 0.25
    follower = Follower(journal, str(seed))

    async def main():
        with spending() as account:
            try:
                return await perform(steps, ""), account.usage.model_calls
            except ConnectionError:
                if apologises:
                    await act("apology", "")
                if raises:
                    raise
                return None

    async def person(asked):
        return world.person(asked)

    def go(**options):
        run = live_sync(main, journal=journal, run_id=str(seed), deps=world, on_question=person, check=False, **options)
        assert replay(journal.transcript(str(seed)), main, check=False).transcript == run.transcript, seed
        follower.look()
        return run

    world.down = {it for it in thoughts(steps) if chance.random() < 0.5}
    run, in_flight = go(), 0
    for _ in range(20):
        if run.result is not None:
            break
        world.down = {it for it in world.down if chance.random() < 0.4}
        accept = ()
        if apologises:
            before = journal.transcript(str(seed)), dict(world.keys)
            try:
                go(retry=True)
            except ResumeError as error:
                accept = error.ids
            assert len(accept) == 1 and before == (journal.transcript(str(seed)), world.keys), seed
            seen["refusals"] += 1
        world.may_crash = chance.random() < 0.25
        try:
            run = go(retry=True, accept=accept)
        except Crash:
            events = journal.transcript(str(seed)).events
            begun = {it.data["id"] for it in events if it.kind == "effect"}
            in_flight += len(begun - {it.data["id"] for it in events if "value" in it.data})
            run = go()
            seen["crashes"] += 1
        seen["retries"] += 1
    assert run.result is not None, seed

    repeats = sum(it.total() - len(it) for it in (world.acts, world.answers, world.asked))
    assert repeats <= in_flight, seed  # only a crash may repeat anything
    paid = world.answers.total() + world.failures.total()
    assert paid <= run.result[1] <= paid + in_flight, seed
    with warnings.catch_warnings(action="ignore"):
        before = world.acts.copy()
        with suppress(ResumeError):  # of a failure that it survived
            assert go(retry=True).result == run.result, seed
        assert world.acts == before, seed
    seen["failures that stood"] += any("made do" in it for it in world.keys.values())
    return seen
