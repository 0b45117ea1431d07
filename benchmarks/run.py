"""Runs our workloads and the peers' in turn, each in a fresh process, and prints the ratios as Markdown.

`python run.py [WORD...]` runs only the tables or rows whose names hold one of the words.
"""

import compileall
import json
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
ROUNDS = int(os.environ.get("ROUNDS", "5"))
Result = dict[str, float]


class Row(NamedTuple):
    name: str
    ours: str
    peer_name: str
    peer: str
    aim: float | None


QUEUE = "Two tasks over `asyncio.Queue`", "pingpong asyncio 200000"
LANGGRAPH = "LangGraph", "team langgraph 200"
SAVER_AT_ONCE = "LangGraph with AsyncSqliteSaver", "team langgraph-sqlite-100 400"
SAVER = "LangGraph with SqliteSaver", "team langgraph-sync-sqlite 100"
ROWS = [
    Row("Ping-pong, plain handlers", "pingpong plain 200000", *QUEUE, 1.5),
    Row("Ping-pong, async handlers", "pingpong async 200000", *QUEUE, 1),
    Row("Ping-pong, async handlers that suspend", "pingpong waiting 100000", *QUEUE, None),
    Row("Ping-pong, transcript written out", "pingpong written 200000", *QUEUE, 0.75),
    Row("`ask` and reply", "ask plain 50000", "A queue and a future", "ask asyncio 50000", 0.75),
    Row("Spawn, and one message", "spawn plain 10000", "A task and a queue", "spawn asyncio 10000", 1.5),
    Row("100,000 sleeps in 1,000 tasks", "timers plain 100000", "looptime, tuned", "timers looptime-tuned 100000", 4),
    Row("A team of ten turns", "team plain 500", *LANGGRAPH, 3),
    Row("The team, live, with a journal", "team journal 200", *SAVER, 1.5),
    Row("The team, with a journal, 100 at once", "team journal-100 400", *SAVER_AT_ONCE, 3),
    Row("The distance wave on 128 x 128", "grid plain 128", "Mesa", "grid mesa 128", 8),
]
FLOORS = [
    Row("The team's actors, messages and events, with no agents", "team actors 500", *LANGGRAPH, None),
    Row("The simulated team, its lines stored in 17 bare commits", "team stored 200", *SAVER, None),
    Row("The same, in one commit", "team stored-once 200", *SAVER_AT_ONCE, None),
]
RESUMES = {
    "Unchanged code": "ours.py resume plain",
    "Changed code, which is rehearsed and stored anew": "ours.py resume changed",
    "The floor: simulated, with its lines written and parsed": "floors.py resume simulated",
}
EFFECTS = 100_000
OTHERS = {
    "pingpong plain 200000": ["floor 2000000", "uvloop 200000", "simpy 100000", "pykka 20000", "autogen 2000"],
    "ask plain 50000": ["pykka 10000", "autogen 2000"],
    "spawn plain 10000": ["simpy 10000", "autogen 3000"],
    "timers plain 100000": ["simpy 100000"],
    "team plain 500": ["autogen 200"],
}
PYDANTIC_AI = "Pydantic AI", "pydantic-ai"
CHATS = [  # the aim is the most CPU time that ours may take, as a share of the peer's
    Row("An agent", "callboard", "OpenAI Agents SDK", "agents-sdk", 1),
    Row("An agent", "callboard", "The bare OpenAI SDK", "sdk", None),
    Row("An agent, with a journal", "callboard-journal", *PYDANTIC_AI, 0.8),
    Row("Pydantic AI, hosted with a journal: a run for each chat", "hosted-chats", *PYDANTIC_AI, 1.3),
    Row("Pydantic AI, hosted with a journal: a run for each message", "hosted-messages", *PYDANTIC_AI, 1.3),
]
GROWTH = {
    "Messages": ("growth messages", 100_000),
    "Actors": ("growth actors", 100_000),
    "One mailbox's backlog": ("growth backlog", 50_000),
    "Pending timers": ("growth pending_timers", 50_000),
    "Cancelled timers": ("growth cancelled_timers", 50_000),
    "Board writes": ("growth board_writes", 10_000),
    "Members of an ensemble": ("growth ensemble_members", 1_000),
    "Turns in a conversation": ("growth turns", 100),
    "Runs in a journal": ("team journal", 100),
    "Messages, streamed to a file": ("pingpong written", 100_000),
    "Messages, digest only": ("pingpong digest", 100_000),
}
IMPORT = (
    "import time; start = time.perf_counter(); import callboard.runtime, callboard.actors, callboard.patterns; "
    "print(time.perf_counter() - start)"
)


def measure(*commands: str, rounds: int = ROUNDS) -> list[Result]:
    """Each command's fastest round, since other load only slows one down. They take turns, so that it hits all."""
    results: list[list[Result]] = [[] for _ in commands]
    for _ in range(rounds):
        for found, command in zip(results, commands, strict=True):
            found.append(json.loads(subprocess.check_output([sys.executable, *command.split()], cwd=HERE)))
    return [max(found, key=lambda result: result["per_s"]) for found in results]


def wanted(*names: str) -> bool:
    return not sys.argv[1:] or any(word.lower() in name.lower() for word in sys.argv[1:] for name in names)


def table(*headings: str) -> None:
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|", flush=True)


def line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def against_peers() -> None:
    table("Workload", "Ours, a second", "Peer", "Peer's, a second", "Ratio", "Aim")
    for row in (row for row in ROWS if wanted("peers", row.name)):
        ours, theirs = measure(f"ours.py {row.ours}", f"peers.py {row.peer}")
        rate, note = ours["per_s"], ""
        if "bytes_per_actor" in ours:
            note = f" ({ours['bytes_per_actor']:,.0f} bytes an actor, against {theirs['bytes_per_actor']:,.0f})"
        if "journal" in row.ours:  # it waits for the disk, which CPU time leaves out
            by_wall = [result["per_s"] * result["cpu_s"] / result["wall_s"] for result in (ours, theirs)]
            note = f" ({by_wall[0] / by_wall[1]:.2f}x by wall time)"
        aim = f"{row.aim:g}x" if row.aim else "none"
        ratio = f"{rate / theirs['per_s']:.2f}x{note}"
        line(row.name, f"{rate:,.0f}", row.peer_name, f"{theirs['per_s']:,.0f}", ratio, aim)


def chats(rows: list[Row]) -> None:
    players = list(dict.fromkeys(player for row in rows for player in (row.ours, row.peer)))
    results = dict(zip(players, measure(*(f"chats.py {player} 19" for player in players)), strict=True))
    source = "τ-bench's airline conversations" if results[players[0]]["recorded"] else "seeded conversations"
    table(f"A model call, in {source}", "Ours, CPU ms", "Peer", "Peer's, CPU ms", "Ours to the peer's", "At most")
    for row in rows:
        ours, theirs = (1000 / results[player]["per_s"] for player in (row.ours, row.peer))
        aim = f"{row.aim:g}x" if row.aim else "none"
        line(row.name, f"{ours:.1f}", row.peer_name, f"{theirs:.1f}", f"{ours / theirs:.2f}x", aim)


def floors() -> None:
    table("Floor", "A second", "Peer", "Peer's, a second", "Ratio")
    for row in FLOORS:
        ours, theirs = (it["per_s"] for it in measure(f"floors.py {row.ours}", f"peers.py {row.peer}"))
        line(row.name, f"{ours:,.0f}", row.peer_name, f"{theirs:,.0f}", f"{ours / theirs:.2f}x")


def resumes() -> None:
    table(f"A resume of {EFFECTS:,} effects", "CPU, s", "Peak memory, MB", "To unchanged code's time")
    results = measure(*(f"{command} {EFFECTS}" for command in RESUMES.values()), rounds=min(ROUNDS, 2))
    for name, it in zip(RESUMES, results, strict=True):
        line(name, f"{it['cpu_s']:.1f}", f"{it['rss_mb']:,.0f}", f"{it['cpu_s'] / results[0]['cpu_s']:.2f}x")


def against_others() -> None:
    table("Workload", "Peer", "Peer's, a second", "Ours to the peer's")
    for command, peers in OTHERS.items():
        workload = command.split()[0]
        ours, *theirs = measure(f"ours.py {command}", *(f"peers.py {workload} {peer}" for peer in peers))
        for peer, result in zip(peers, theirs, strict=True):
            name = peer.split()[0].replace("floor", "a bare `deque` loop, the limit")
            line(workload, name, f"{result['per_s']:,.0f}", f"{ours['per_s'] / result['per_s']:.2f}x")


def on_its_own() -> None:
    table("Figure", "Value")
    explored, replayed = measure("ours.py team explore 300", "ours.py team replay 200")
    line("Runs of the ten-turn team explored", f"{explored['per_s']:,.0f} a second")
    line("Runs of it replayed", f"{replayed['per_s']:,.0f} a second")
    for layer in ("package", "runtime", "actors", "patterns"):  # as pip does when it installs
        compileall.compile_dir(HERE.parent / layer, quiet=1)
    seconds = min(float(subprocess.check_output([sys.executable, "-c", IMPORT], cwd=HERE)) for _ in range(4 * ROUNDS))
    line("Importing `runtime`, `actors` and `patterns`", f"{seconds * 1000:.0f} ms")


def growth() -> None:
    table("What grows tenfold", "From", "Time for each unit grows by", "Peak memory, MB")
    for name, (command, n) in GROWTH.items():
        if wanted("growth", name):
            small, large = measure(f"ours.py {command} {n}", f"ours.py {command} {10 * n}")
            memory = f"{small['rss_mb']:,.0f} to {large['rss_mb']:,.0f}"
            line(name, f"{n:,}", f"{small['per_s'] / large['per_s']:.2f}x", memory)


if __name__ == "__main__":
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores.")
    against_peers()
    if rows := [row for row in CHATS if wanted("chats", row.name)]:
        chats(rows)
    if wanted("floors"):
        floors()
    if wanted("resumes"):
        resumes()
    if wanted("others"):
        against_others()
    if wanted("alone"):
        on_its_own()
    growth()
