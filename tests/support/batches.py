"""Helpers for batches. Run as a script, it is a Dask cluster on loopback that lasts until its input closes."""

import json
import re
import subprocess
import sys
import threading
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

# Rows of three calls at a cent each, named as in "a/2". If the file "a/2.crash" is there, with a dash for the slash,
# that call removes it and raises `Crash`. With ".kill" it kills its process, and with ".hold" it waits.
CHAINS = """\
import asyncio
import os
import signal
from decimal import Decimal
from pathlib import Path

from callboard import runtime
from callboard.actors import Agent, Usage, spend
from callboard.runtime import current_effect, effect


class Crash(BaseException):
    pass


async def _call(name):
    with Path("calls.txt").open("a") as file:
        file.write(f"{name} {current_effect().key}\\n")
    for mishap in Path().glob(f"{name.replace('/', '-')}.*"):
        if mishap.suffix == ".hold":
            print("holding", flush=True)
            while mishap.exists():
                await asyncio.sleep(0.02)
            break
        mishap.unlink()
        if mishap.suffix == ".kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise ValueError("it is down") if mishap.suffix == ".error" else Crash()
    return name.upper()


@effect(model_call=True)
async def model(name: str, noise: str = "") -> str:
    return await _call(name)


@effect(repeatable=False)
async def pay(name: str) -> str:
    return await _call(name)


async def _chain(view):
    for step in range(1, 31 if view.task.endswith("long") else 4):
        if view.task.startswith("pay"):
            await pay(f"{view.task}/pay{step}")
        spend(Usage(model_calls=1, usd=Decimal("0.01")))
        answer = await model(f"{view.task}/{step}", os.urandom(4).hex() if "erratic" in view.task else "")
        if view.task == "ask":
            await runtime.question("Go on?", bool)
        if view.task.startswith("listen"):
            await runtime.receive(str, expires=0.03 if "briefly" in view.task else None)
        if view.task == "sleep":
            await runtime.wall_sleep(0.03)
    return answer


chain = Agent("chain", _chain)


async def thrifty(request):
    outcome = await chain(request)
    await model("for nothing")
    return outcome
"""


class Provider:
    """Answers for a model server, and judges what was paid for. A call costs a cent, and reserves two.

    No two replies are alike, so a call whose reply is quoted in a later prompt had finished. `repaid` counts the
    requests for such a call. `on_call` is given the number of each call before it is answered.
    """

    def __init__(self, on_call=lambda number: None):
        self.prompts, self.repaid, self.on_call = [], 0, on_call
        self._finished, self._lock = set(), threading.Lock()

    def __call__(self, seen):
        from support.model_server import Say

        with self._lock:
            self._finished.update(self.prompts[int(it) - 1] for it in re.findall(r"Reply (\d+)\.", seen.text))
            self.repaid += seen.text in self._finished
            self.prompts.append(seen.text)
            number = len(self.prompts)
        self.on_call(number)
        return Say(f"Reply {number}.", tokens=(0, 10))

    @staticmethod
    def options(server):
        model = "--model", "openai:any", "--base-url", server.base_url("openai")
        return *model, "--price", "0,1000", "--max-output-tokens", "20"


# The command, with workers that do not see its folder, as on other machines.
_FAR = """
from callboard.cli._batch import _job, _row
from callboard.cli._main import main
_job.Chunk = lambda **fields: _row.Chunk(**{**fields, "spool": "on-another-machine"})
main()
"""
FAR_COMMAND = [sys.executable, "-c", _FAR]


def lost_calls(out="out"):
    """How many model calls the recordings show to have been cut off."""
    from callboard.runtime import Transcript

    ends = (it for name in column("recording", out) if name for it in Transcript.read(Path(out, name)).filter("result"))
    return sum("model_call" in it.data["id"] and "RunInterrupted" in str(it.encoded.get("error")) for it in ends)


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
def dask_cluster(folder=".", log=None):
    """Gives the scheduler's address. Its two worker processes run in `folder`, and come back if they are killed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
    with subprocess.Popen([sys.executable, "-P", __file__], cwd=folder, text=True, **pipes) as process:
        address = process.stdout.readline().strip()
        assert address, "The cluster did not start."
        yield address


def _serve():
    from dask import config
    from distributed import LocalCluster

    config.set({"distributed.deploy.lost-worker-timeout": "1h"})  # or a worker that is killed twice may stay away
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
