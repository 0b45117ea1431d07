"""A user's project, and the batches that died in it. The frozen copy holds these files too."""

FILES = {
    "ledger.py": """\
import os
from pathlib import Path


def note(line):
    with Path("acts.txt").open("a") as file:
        file.write(line + "\\n")
    if Path("acts.txt").read_text().count("\\n") == int(os.environ.get("DIE_AT_ACT", 0)):
        os._exit(9)
""",
    "desk.py": """\
from ledger import note

from callboard.actors import Agent, Call, Usage, spend
from callboard.runtime import effect


@effect
async def book(order: str) -> str:
    note(f"book {order}")
    return f"booked {order}"


@effect
async def mail(order: str) -> str:
    note(f"mail {order}")
    return f"mailed {order}"


def calls(*names):
    def policy(view):
        spend(Usage(model_calls=1, usd=0.01))
        done = [result.text for result in view.all("result")]
        return Call(names[len(done)], order=view.task) if len(done) < len(names) else ", ".join(done)

    return policy


booker = Agent("booker", calls("book"), tools=[book])
mailer = Agent("mailer", calls("book", "mail"), tools=[book, mail])
""",
    "checks.py": """\
from ledger import note

from callboard.actors import Agent, Review, Usage, spend
from callboard.runtime import effect


@effect(model_call=True)
async def model(prompt: str) -> str:
    order = next(it for it in ("r1", "r2", "r3") if f"booked {it}" in prompt)
    note(f"judge {order}")
    return "revise: the wrong day" if order == "r2" else "approve"


async def policy(view):
    spend(Usage(model_calls=1, usd=0.001))
    return await model(view.text)


judge = Agent("judge", policy, output=Review)
""",
    "rows.csv": "request\nr1\nr2\nr3\n",
}

ROWS = ["rows.csv", "--max-in-flight", "1"]
JUDGED = ["batch", "desk:booker", *ROWS, "--trials", "2", "--score", "checks:judge"]

# By folder, the command and the act in which it died.
BATCHES = {
    "trials": ([*JUDGED, "--out", "trials"], 5),
    "judging": ([*JUDGED, "--out", "judging"], 10),
    "journaled": (["batch", "desk:mailer", *ROWS, "--journal", "journaled/rows.db", "--out", "journaled"], 4),
}
