"""A nested team that counts what its effects do, and a way to kill its process at random moments."""

import asyncio
import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from attrs import frozen

from callboard.actors import Agent, Call, Pattern, tool
from callboard.runtime import Journal, current_effect, effect, live_sync, replay

CITIES = ("Oslo", "Lima", "Pune")
ANSWER = "paid for room in Oslo, room in Lima, room in Pune"


def note(folder, line):
    with open(Path(folder, "executions"), "a") as file:
        file.write(f"{line}\n")


async def act(result):
    call = current_effect()
    note(call.deps, f"ran {call.key}")
    await asyncio.sleep(random.uniform(0, 0.01))
    return result


@effect(model_call=True)
async def think(about: str) -> str:
    current_effect().emit("hm")
    return await act(about)


@effect
async def book(city: str) -> str:
    return await act(f"room in {city}")


@effect(repeatable=False)
async def pay(rooms: str) -> str:
    return await act(f"paid for {rooms}")


def caller_of(name, parameter):
    async def policy(view):
        thought = await think(view.task)
        return view.history[-1].text if view.history else Call(name, **{parameter: thought})

    return policy


@frozen
class Bookings(Pattern):
    booker: Agent

    async def run(self, task, context):
        outcomes = await context.gather([context.ask(context.spawn(self.booker), city) for city in CITIES])
        return ", ".join(outcome.text for outcome in outcomes)


@frozen
class Trip(Pattern):
    bookings: Bookings
    payer: Agent

    async def run(self, task, context):
        rooms = await context.ask(self.bookings, task, timeout=600)
        return await context.ask(self.payer, rooms.text, timeout=600)


trip = Trip(
    Bookings(Agent("booker", caller_of("book", "city"), tools=[book])),
    Agent("payer", caller_of("pay", "rooms"), tools=[tool(pay, approval=True)]),
)


def executions(folder):
    path = Path(folder, "executions")
    return Counter(line[4:] for line in path.read_text().splitlines()) if path.exists() else Counter()


def finish(folder):
    """Runs the trip to its end, as a person would: approving, and looking up whether the payment went through."""
    answers = {}
    while True:
        run = live_sync(trip, "Plan it", journal=f"{folder}/runs.db", run_id="trip", deps=folder, answers=answers)
        if run.status != "waiting":
            return run
        paid = any(":pay:" in key for key in executions(folder))
        answers = {it.id: (paid and {"result": ANSWER}) if it.effect else True for it in run.questions}


def finished_effects(folder):
    """The keys of the effects whose results are durable, read as docs/formats.md says."""
    if not Path(folder, "runs.db").exists() or not Journal(f"{folder}/runs.db").runs():
        return set()
    transcript = Journal(f"{folder}/runs.db").transcript("trip")
    ids = {event.data["id"] for event in transcript.filter("result") if "value" in event.data}
    with closing(sqlite3.connect(f"file:{folder}/runs.db?mode=ro", uri=True)) as db:
        ids |= {json.loads(line)[0] for (line,) in db.execute("SELECT line FROM results")}
    return {f"trip:{name}" for name in ids}


def serve():
    """Forks a worker for each line of input, so that a kill costs no interpreter's start."""
    for line in sys.stdin:
        folder, delay = json.loads(line)
        began = time.monotonic()
        if not (worker := os.fork()):
            try:
                finish(folder)
                os._exit(0)
            except BaseException:
                sys.excepthook(*sys.exc_info())
                os._exit(1)
        if delay is not None:
            time.sleep(delay)
            os.kill(worker, 9)
        print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]), time.monotonic() - began]), flush=True)


def soak(root, kills, seed):
    """Kills trips until `kills` have hit one that was not over. Gives counts of what was seen."""
    chance, seen = random.Random(seed), Counter()
    with subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as pool:

        def work(folder, delay):
            print(json.dumps([str(folder), delay]), file=pool.stdin, flush=True)
            code, seconds = json.loads(pool.stdout.readline())
            assert code in (0, -9), f"The worker failed in {folder}."
            return code, seconds

        (Path(root) / "timing").mkdir()
        span = work(Path(root) / "timing", None)[1]
        while seen["kills"] < kills:
            seen["trips"] += 1
            (folder := Path(root) / str(seen["trips"])).mkdir()
            settled = {}
            for _ in range(chance.randint(1, 4)):
                resumes = bool(executions(folder))
                if seen["kills"] == kills or work(folder, chance.uniform(0, span * (0.4 if resumes else 0.9)))[0] == 0:
                    break
                seen.update({"kills": 1, "kills of a resumed run": resumes})
                settled = {key: executions(folder)[key] for key in finished_effects(folder)} | settled
            run, counts = finish(folder), executions(folder)
            assert (run.result.answer, run.result.stop) == (ANSWER, "done"), folder
            assert {key: counts[key] for key in settled} == settled, f"A finished effect ran again in {folder}."
            assert [count for key, count in counts.items() if ":pay:" in key] == [1], folder
            assert len(counts) == 12, f"An attempt got a key of its own in {folder}."
            assert replay(run.transcript, trip, "Plan it").transcript == run.transcript
            seen["effects in flight that ran again"] += counts.total() - len(counts)
            seen["payments that a person was asked about"] += any(
                event.data["name"] == "interrupted" for event in run.transcript.filter("effect")
            )
    return seen


if __name__ == "__main__":
    serve()
