"""A thousand live runs at once on one journal, and the resume of one long run."""

import asyncio
import gc
import resource
import sys
import tempfile
import time

from attrs import frozen

from callboard.actors import Agent, Pattern
from callboard.runtime import Journal, effect, live, live_sync, question, replay

RUNS, EFFECTS = 1000, 10_000


@effect(model_call=True)
async def model(prompt: str) -> str:
    await asyncio.sleep(0.05)
    return f"A reply to {len(prompt)} characters. " * 5


@frozen
class TenTurns(Pattern):
    members: tuple

    async def run(self, task, context):
        notes = []
        for member in self.members * 5:
            notes = [(await context.ask(member, task, inputs=notes)).note("draft")]
        return notes[0].text


team = TenTurns(tuple(Agent(name, lambda view: model(view.text)) for name in ("writer", "critic")))


async def crowd(path):
    began, lags = time.monotonic(), []
    runs = asyncio.gather(*(live(team, f"Task {n}", journal=path, run_id=str(n)) for n in range(RUNS)))
    while not runs.done():
        before = time.monotonic()
        await asyncio.sleep(0.01)
        lags.append(time.monotonic() - before - 0.01)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    lags.sort()
    print(f"{RUNS} runs: {time.monotonic() - began:.1f} s ({time.process_time():.1f} s of CPU), {megabytes:.0f} MB")
    print(f"The loop's lag: median {lags[len(lags) // 2] * 1000:.0f} ms, worst {lags[-1] * 1000:.0f} ms")
    assert megabytes < 300
    for run in runs.result():
        assert (run.result.stop, run.result.usage.turns) == ("done", 10)
        assert Journal(path).transcript(run.id) == run.transcript
    assert replay(run.transcript, team, f"Task {run.id}").result == run.result


@effect
async def double(n: int) -> int:
    return 2 * n


async def long_run():
    total = sum([await double(n) for n in range(EFFECTS)])
    return total if await question("Go on?", bool) else None


def resume(path):
    (asked,) = live_sync(long_run, journal=path, run_id="long").questions
    wall, cpu = time.monotonic(), time.process_time()
    assert live_sync(long_run, journal=path, run_id="long", answers={asked.id: True}).result == EFFECTS * (EFFECTS - 1)
    print(f"Resuming {EFFECTS} effects: {time.monotonic() - wall:.2f} s ({time.process_time() - cpu:.2f} s of CPU)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(crowd(f"{folder}/crowd.db"))
        gc.collect()  # or the resume would pay for clearing the crowd away
        resume(f"{folder}/long.db")
