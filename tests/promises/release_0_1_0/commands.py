"""A user's project, and the commands that the release ran in it. The frozen copy holds these files too."""

import os
import subprocess
import sys

FILES = {
    "ledger.py": """\
import os
from pathlib import Path


def note(line):
    with Path("acts.txt").open("a") as file:
        file.write(line + "\\n")
    if Path("fuse").exists() and len(Path("acts.txt").read_text().splitlines()) == 3:
        os._exit(9)
""",
    "desk.py": """\
from ledger import note

from callboard.actors import Agent, Call, Usage, spend, tool
from callboard.runtime import effect


@effect
async def book(order: str) -> str:
    note(f"book {order}")
    return f"booked {order}"


@effect(repeatable=False)
async def pay(order: str) -> str:
    note(f"pay {order}")
    return f"paid {order}"


def calls(*names):
    def policy(view):
        spend(Usage(model_calls=1, usd=0.01))
        done = [result.text for result in view.all("result")]
        return Call(names[len(done)], order=view.task) if len(done) < len(names) else ", ".join(done)

    return policy


booker = Agent("booker", calls("book"), tools=[book])
payer = Agent("payer", calls("book", "pay"), tools=[book, tool(pay, approval=True)])
""",
    "team.yml": """\
settings: {model: "openai:gpt-4o-mini"}
tools: {book: "desk:book", pay: "desk:pay"}
approval: {require_approval: [{tool: pay}]}
agents:
  - {id: clerk, instructions: "Work for {{company}} on {{date}}.", tools: [book, pay]}
  - {id: editor, orchestration: {mode: critique-revise, writer: clerk}}
""",
    "books.yml": "clerk: [{call: book, arguments: {order: A17}}, Booked.]\neditor: [approve]\n",
    "pays.yml": """\
clerk: [{call: book, arguments: {order: A17}}, {call: pay, arguments: {order: A17}}, Paid.]
editor: [approve]
""",
    "rows.csv": "request,label\nr1,booked r1\nr2,booked r2\nr3,booked r3\nr4,Booked.\n",
}

TEAM_FILE = ["team.yml", "--var", "company=the shop", "--price", "1,2", "--max-turns", "9", "--max-usd", "5"]
ROWS = ["rows.csv", "--expect", "label", "--max-in-flight", "1"]

# By folder. The first two died in their third row, and the last met a cap.
BATCHES = {
    "python": ["batch", "desk:booker", *ROWS, "--out", "python"],
    "file": ["batch", *TEAM_FILE, *ROWS, "--script", "books.yml", "--seed", "3", "--out", "file"],
    "capped": ["batch", "desk:booker", *ROWS, "--out", "capped"],
}

# By run id, the team and the options of `callboard run`. Each waits in runs.db for leave to pay.
WAITING = {
    "python": ["desk:payer"],
    "script": [*TEAM_FILE, "--script", "pays.yml"],
    "model": [*TEAM_FILE, "--model", "anthropic:claude-haiku-4-5", "--max-output-tokens", "200"],
}

# The same, by the file that holds the recording.
RECORDED = {
    "python.jsonl": ["desk:booker"],
    "script.jsonl": [*TEAM_FILE, "--script", "books.yml", "--max-tokens", "9000", "--max-seconds", "60"],
    "model.jsonl": TEAM_FILE,
}


def callboard(folder, *words, code=0, environ=None):
    """Runs the command in a process of its own, and gives its standard output."""
    ours = ("OPENAI_", "ANTHROPIC_", "CALLBOARD_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)} | (environ or {})
    command = [sys.executable, "-m", "callboard.cli", *words]
    done = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    assert done.returncode == code, f"It exited with {done.returncode}.\n{done.stdout}{done.stderr}"
    return done.stdout
