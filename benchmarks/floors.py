"""For the rows that miss their aim, the part of the work that cannot be left out. Run it as ours.py is run."""

import asyncio
import json
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

from ours import check_team, long_run, step
from peers import RESULT, timed
from players import ANALYSTS, ten_turns

from callboard.actors import Actor, on, spawn
from callboard.runtime import record, simulate

COMMITS = 17  # before each of the team's eight rounds of effects, after each, and at the end
BELOW = {
    "pipeline": [["ensemble"], ["critique"]],
    "ensemble": [ANALYSTS, ["aggregator"]],
    "critique": [["writer"], ["critic"]] * 3,
}


class Member(Actor):
    """Asks those below it as the team's member of this name does, and has no outcome, account or view."""

    def __init__(self, name: str) -> None:
        self.rounds = BELOW.get(name, [])
        names = dict.fromkeys(name for together in self.rounds for name in together)
        self.members = {name: spawn(Member, name, name=name) for name in names}

    @on
    async def work(self, task: str) -> str:
        record("began")
        for together in self.rounds:
            asks = [self.members[name].ask(task) for name in together]
            await (asyncio.gather(*asks) if len(asks) > 1 else asks[0])
        if not self.rounds:
            record("said", text=task)
        record("ended")
        return task


def team_actors(n: int) -> None:
    async def main() -> object:
        return await spawn(Member, "pipeline").ask("task")

    assert len(simulate(main).transcript) == len(simulate(ten_turns(), "task").transcript)
    with timed(n):
        for _ in range(n):
            assert simulate(main).result == "task"


@contextmanager
def table() -> Iterator[Callable[[list[bytes]], None]]:
    """Gives a function that commits lines, as durably as a journal does, to a table with no index."""

    def commit(lines: list[bytes]) -> None:
        with db:
            db.executemany("INSERT INTO lines VALUES (?)", zip(lines))

    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(f"{folder}/db", check_same_thread=False)) as db,
    ):
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE lines (line)")
        yield commit


def team_stored(n: int, commits: int) -> None:
    """The simulated team, which has no effects, with its lines committed from another thread."""

    async def runs() -> None:
        for _ in range(n):
            check_team((run := simulate(members, "task")).result)
            lines = run.transcript.to_jsonl().splitlines()
            for part in range(commits):
                await asyncio.get_running_loop().run_in_executor(writer, commit, lines[part::commits])

    members = ten_turns()
    with table() as commit, ThreadPoolExecutor(1) as writer, timed(n):
        asyncio.run(runs())


def resume(n: int) -> None:
    """The long run with stand-ins, and its lines written and parsed. No journal is read, and nothing is matched."""
    with timed(n):
        run = simulate(long_run, n, stand_ins={step: lambda number: number + 1, "question": True}, max_steps=None)
        events = run.transcript.events
    assert (run.result, len(events)) == (n * (n + 1) // 2, 2 * n + 3)


CASES: dict[tuple[str, str], Callable[[int], None]] = {
    ("team", "actors"): team_actors,
    ("team", "stored"): partial(team_stored, commits=COMMITS),
    ("team", "stored-once"): partial(team_stored, commits=1),
    ("resume", "simulated"): resume,
}

if __name__ == "__main__":
    CASES[sys.argv[1], sys.argv[2]](int(sys.argv[3]))
    print(json.dumps(RESULT))
