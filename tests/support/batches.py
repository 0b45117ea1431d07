"""Helpers for batches. Run as a script, it is a Dask cluster on loopback that lasts until its input closes."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

# `calls.txt` gets a line for each effect, and `shouts.txt` for each turn of the shouter. A request "die" kills its
# process if the file `fuse` is there, and "poison" always does. "hang" waits while the file `hold` is there.
TEAMS = """\
import asyncio
import os
import signal
from decimal import Decimal
from pathlib import Path

from callboard.actors import Agent, Usage, spend
from callboard.runtime import current_effect, effect, question


def _mishap(request):
    if request == "bad":
        raise ValueError("no such thing")
    if request == "die" and os.path.exists("fuse"):
        os.remove("fuse")
    elif request != "poison":
        return
    os.kill(os.getpid(), signal.SIGKILL)


def _shout(view):
    with Path("shouts.txt").open("a") as file:
        file.write(f"{view.task}\\n")
    _mishap(view.task)
    return view.task.upper()


def _log(request):
    with Path("calls.txt").open("a") as file:
        file.write(f"{request} {current_effect().key}\\n")


@effect
async def act(request: str) -> str:
    _log(request)
    _mishap(request)
    if request == "flaky" and os.path.exists("outage"):
        raise ConnectionError("it is down")
    while request == "hang" and os.path.exists("hold"):
        print("hanging", flush=True)
        await asyncio.sleep(0.05)
    return request.upper()


@effect(model_call=True)
async def model(request: str) -> str:
    _log(request)
    _mishap(request)
    return request.upper()


@effect(repeatable=False)
async def act_once(request: str) -> str:
    _log(request)
    _mishap(request)
    return request.upper()


async def _pay(view):
    if view.task.startswith("act"):
        await act(view.task)
    spend(Usage(model_calls=1, usd=Decimal("0.40" if view.task.endswith("dear") else "0.01")))
    return await model(view.task)


async def asker(request):
    return await question("Go on?", bool)


shouter = Agent("shouter", _shout)
actor = Agent("actor", lambda view: act(view.task))
careful = Agent("careful", lambda view: act_once(view.task))
payer = Agent("payer", _pay)
"""


def numbered(rows):
    return [f"r{n}" for n in range(1, rows + 1)]


def write_requests(requests, name="in.jsonl"):
    Path(name).write_text("".join(json.dumps({"request": it}) + "\n" for it in requests))


def results(out="out"):
    return [json.loads(line) for line in Path(out, "results.jsonl").read_text("utf-8").splitlines()]


def column(name, out="out"):
    return [line[name] for line in results(out)]


def calls():
    """The request and the idempotency key of each effect that began."""
    return [tuple(line.split(" ", 1)) for line in Path("calls.txt").read_text().splitlines()]


@contextmanager
def dask_cluster(folder="."):
    """Gives the scheduler's address. Its two worker processes run in `folder`, and come back if they are killed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-P", __file__], cwd=folder, text=True, **pipes) as process:
        address = process.stdout.readline().strip()
        assert address, "The cluster did not start."
        yield address


def _serve():
    from distributed import LocalCluster

    # With a wildcard host, or threads for workers, Dask opens a socket towards a public address.
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    ) as cluster:
        print(cluster.scheduler_address, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    _serve()
