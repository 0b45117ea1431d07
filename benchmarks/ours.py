"""Callboard's side of each workload: `python ours.py WORKLOAD VARIANT N` prints one JSON line, as peers.py does.

Recording is on throughout, and every workload checks its result.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from peers import RESULT, sleep_plans, sleeper, timed
from players import TURNS, Adder, AsyncPlayer, Increment, Player, Sink, WaitingPlayer, rally, ten_turns

from callboard.actors import Agent, Outcome, Scripted, View, settle, spawn
from callboard.patterns import Blackboard, Debate, DistanceGrid, Ensemble, GridMap
from callboard.runtime import Journal, effect, explore, live, live_sync, now, question, replay, simulate

BRANCHES = 100  # of the long run, so that its recording shares commits


def pingpong(n: int, player: type[Player] = Player, record: str = "memory") -> None:
    with timed(n):
        run = simulate(rally, player, n, max_steps=None, record=record)
    assert run.result == [n]


def pingpong_written(n: int) -> None:
    with tempfile.NamedTemporaryFile() as file:
        pingpong(n, record=file.name)
        assert sum(b'"Ball"' in line for line in file) == n


def ask(n: int) -> None:
    async def main() -> int:
        adder, value = spawn(Adder), 0
        for _ in range(n):
            value = await adder.ask(Increment(value))
        return value

    with timed(n):
        run = simulate(main, max_steps=None)
    assert run.result == n


def spawning(n: int) -> None:
    async def main() -> int:
        seen: list[int] = []
        with timed(n, per_actor=True):  # as for the peer, ending the actors is not timed
            for sink in [spawn(Sink, seen) for _ in range(n)]:
                sink.tell(1)
            await settle()
        return sum(seen)

    assert simulate(main, max_steps=None).result == n


def timers(n: int) -> None:
    async def main() -> float:
        await asyncio.gather(*(sleeper(asyncio.sleep, plan) for plan in plans))
        return now()

    plans, end = sleep_plans(n)
    with timed(n):
        run = simulate(main, max_steps=None)
    assert abs(run.result - end) < 1e-3


def check_team(outcome: Outcome) -> None:
    assert (outcome.answer, outcome.stop, outcome.usage.turns) == ("three", "done", 10)


def team(n: int) -> None:
    members = ten_turns()
    assert [turn.agent for turn in simulate(members, "task").transcript.turns()] == TURNS
    with timed(n):
        for _ in range(n):
            check_team(simulate(members, "task").result)


@effect(model_call=True)
async def echo(text: str) -> str:
    return text


def through_an_effect(script: Scripted) -> Callable[[View], Any]:
    async def policy(view: View) -> str:
        return await echo(await script(view))

    return policy


def team_journal(n: int, at_once: int = 1) -> None:
    async def in_turn(journal: Journal, first: int) -> None:
        for i in range(first, n, at_once):
            check_team((await live(members, "task", journal=journal, run_id=str(i))).result)

    async def runs(journal: Journal) -> None:
        await asyncio.gather(*(in_turn(journal, first) for first in range(at_once)))

    members = ten_turns(through_an_effect)
    # As for the peer, the file is created and opened before the clock starts.
    with tempfile.TemporaryDirectory() as folder, Journal(f"{folder}/runs.db").kept_open() as journal, timed(n):
        asyncio.run(runs(journal))


def team_replay(n: int) -> None:
    members = ten_turns(through_an_effect)
    transcript = asyncio.run(live(members, "task")).transcript
    with timed(n):
        for _ in range(n):
            check_team(replay(transcript, members, "task").result)


def team_explore(n: int) -> None:
    async def main() -> None:
        check_team(await members("task"))

    members = ten_turns()
    with timed(n):
        report = explore(main, runs=n)
    assert report.runs == n


@effect
async def step(number: int) -> int:
    return number + 1


@effect
async def audit() -> None: ...


async def long_run(n: int, audited: bool = False) -> int:
    """With `audited`, a deploy has put an act ahead of all the recorded ones, so a resume must rehearse it."""
    if audited:
        await audit()

    async def steps(first: int) -> int:
        return sum([await step(number) for number in range(first, n, BRANCHES)])

    total = sum(await asyncio.gather(*map(steps, range(BRANCHES))))
    return total if await question("Go on?", bool) else 0


def resume(n: int, changed: bool = False) -> None:
    with tempfile.TemporaryDirectory() as folder:
        journal = f"{folder}/runs.db"
        record = f"import ours; ours.record_long_run({n}, {journal!r})"  # apart, so that its memory is not counted
        subprocess.run([sys.executable, "-c", record], cwd=Path(__file__).parent, check=True)
        with timed(n):
            main = partial(long_run, audited=changed)
            run = live_sync(main, n, journal=journal, run_id="long", answers={"main:question:1": True})
    assert run.result == n * (n + 1) // 2


def record_long_run(n: int, journal: str) -> None:
    assert live_sync(long_run, n, journal=journal, run_id="long").status == "waiting"


def grid(width: int) -> None:
    async def main() -> Any:
        cells = DistanceGrid(GridMap.empty(width, width, station=(0, 0)))
        with timed(width * width):  # as for the peer, making the cells is not timed
            state = await cells.settle()
        return state.values

    values = simulate(main, max_steps=None).result
    assert values == {(x, y): x + y for y in range(width) for x in range(width)}


def growth(main: Callable[[int], Any], n: int) -> None:
    with timed(n):
        run = simulate(main, n, max_steps=None)
    assert run.result == n


async def messages(n: int) -> int:
    return sum(await rally(Player, n))


async def actors(n: int) -> int:
    seen: list[int] = []
    for _ in range(n):
        spawn(Sink, seen).tell(1)
    await settle()
    return sum(seen)


async def backlog(n: int) -> int:
    seen: list[int] = []
    sink = spawn(Sink, seen)
    sink.tell(1.0)
    for _ in range(n):
        sink.tell(1)
    await settle()
    return sum(seen)


async def pending_timers(n: int) -> int:
    fired: list[int] = []
    for i in range(n):
        asyncio.get_running_loop().call_later(1 + i * 7919 % n, fired.append, 1)
    await asyncio.sleep(n + 1)
    return sum(fired)


async def cancelled_timers(n: int) -> int:
    fired: list[int] = []
    for timer in [asyncio.get_running_loop().call_later(1 + i * 7919 % n, fired.append, 1) for i in range(n)]:
        timer.cancel()
    await asyncio.sleep(n + 1)
    return n - sum(fired)


async def board_writes(n: int) -> int:
    board = Blackboard()
    for i in range(n):
        entry = await board.write(f"key{i % 100}", i, "author")
    return entry.seq


def speaker(name: str) -> Agent:
    return Agent(name, lambda view: f"This is what {name} has to say in turn {view.turn}.")


async def ensemble_members(n: int) -> int:
    outcome = await Ensemble([speaker(f"member{i}") for i in range(n)], aggregator=speaker("chair"))("task")
    return outcome.usage.turns - 1


async def turns(n: int) -> int:
    outcome = await Debate([speaker("pro"), speaker("con")], moderator=speaker("judge"), rounds=n // 2)("task")
    return outcome.usage.turns - 1


GROWING = [messages, actors, backlog, pending_timers, cancelled_timers, board_writes, ensemble_members, turns]
CASES: dict[tuple[str, str], Callable[[int], None]] = {
    ("pingpong", "plain"): pingpong,
    ("pingpong", "async"): partial(pingpong, player=AsyncPlayer),
    ("pingpong", "waiting"): partial(pingpong, player=WaitingPlayer),
    ("pingpong", "written"): pingpong_written,
    ("pingpong", "digest"): partial(pingpong, record="digest"),
    ("ask", "plain"): ask,
    ("spawn", "plain"): spawning,
    ("timers", "plain"): timers,
    ("team", "plain"): team,
    ("team", "journal"): team_journal,
    ("team", "journal-100"): partial(team_journal, at_once=100),
    ("team", "replay"): team_replay,
    ("team", "explore"): team_explore,
    ("resume", "plain"): resume,
    ("resume", "changed"): partial(resume, changed=True),
    ("grid", "plain"): grid,
    **{("growth", main.__name__): partial(growth, main) for main in GROWING},
}

if __name__ == "__main__":
    CASES[sys.argv[1], sys.argv[2]](int(sys.argv[3]))
    print(json.dumps(RESULT))
