"""Batches at full size: python batches.py [PART...] [--table FILE]

digests   one process, a pool, and a Dask cluster that loses a worker half-way give the same digests
speedup   two workers explore at least 1.7 times as fast as one; it needs two idle cores
memory    100,000 scripted rows take at most 1.5 times the memory of 10,000
costs     the CPU and disk that a row takes, for the manual
kills     with a journal, workers and the batch are killed at random: no finished call is paid for again, and caps hold
"""

import argparse
import contextlib
import csv
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from callboard.cli import batch
from callboard.cli._teams._launch import replayed
from callboard.cli._teams._source import TeamSource
from callboard.runtime import Transcript

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from support.batches import FAR_COMMAND, Provider, column, dask_cluster, lost_calls, numbered, write_requests  # noqa: E402
from support.command import COMMAND, DEBATE, SCRIPT, write  # noqa: E402
from support.model_server import ModelServer  # noqa: E402
from support.postgres import Postgres  # noqa: E402

ROUTER = f"{ROOT / 'examples/keyword_routes.py'}:for_table"
SCRIPTED = "team.yml", "--script", "script.yml"


def make_table(path, rows=3080):
    draw = random.Random(0)
    things, troubles = ["card", "transfer", "refund", "account", "payment"], ["lost", "late", "declined", "charged"]
    with open(path, "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["request", "route"])
        for number in range(rows):
            thing, trouble = draw.choice(things), draw.choice(troubles)
            table.writerow([f"Case {number}: my {thing} was {trouble}.", f"{thing}_{trouble}"])


def measured(*words, command=COMMAND):
    """Runs the command. Gives its JSON, its seconds, and the use of resources by it and its workers."""
    began = time.monotonic()
    with subprocess.Popen([*command, *map(str, words), "--quiet", "--json"], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0, output
    return json.loads(output), time.monotonic() - began, used


def digests():
    from distributed import Client

    table = os.environ["TABLE"]

    def run(out, **options):
        began, report = time.monotonic(), batch(ROUTER, table, out, **{"progress": lambda done: None, **options})
        print(f"{out}: {report.rows:,} rows in {time.monotonic() - began:.1f} s")
        assert report.done, report
        return column("digest", out)

    alone = run("process")
    assert len(set(alone)) == len(set(column("request", "process")))
    assert run("pool", workers=2) == alone
    with dask_cluster() as address, Client(address, set_as_default=False) as client:
        victim, killed_at = min(client.run(os.getpid).values()), []

        def kill_half_way(done):
            if done >= len(alone) / 2 and not killed_at:
                os.kill(victim, signal.SIGKILL)
                killed_at.append(done)

        assert run("dask", cluster=address, progress=kill_half_way) == alone
    assert killed_at[0] < len(alone), "The batch was over before the kill. Give a longer table."
    print(f"The digests are the same. A worker was killed after {killed_at[0]:,} rows.")


def speedup(runs=20_000):
    print(f"Load before: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    one, two = (measured("explore", *SCRIPTED, "--runs", runs, "--workers", workers) for workers in (1, 2))
    print(f"{runs:,} runs: {one[1]:.1f} s on one worker, {two[1]:.1f} s on two: {one[1] / two[1]:.2f} times as fast")
    print(f"CPU: {_cpu(one[2]):.1f} s and {_cpu(two[2]):.1f} s. Load after: {os.getloadavg()[0]:.1f}")
    assert one[0] == two[0] == {"runs": runs, "complete": False, "failure": None}
    assert one[1] / two[1] >= 1.7


# A child's peak memory starts at its parent's, so a small process stands between this one and the command.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
with open("peak.txt", "w") as file:
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=file)
"""


def memory():
    write({"one.yml": "agents: [{id: clerk}]\n", "one.script.yml": "clerk: [Noted.]\n"})
    peaks = []
    for rows in (10_000, 100_000):
        write_requests(numbered(rows))
        words = "batch", "one.yml", "in.jsonl", "--script", "one.script.yml", "--out", rows
        report, seconds, _ = measured(*words, command=[sys.executable, "-S", "-c", _PEAK, *COMMAND])
        assert report["stops"] == {"done": rows}
        peaks.append(int(Path("peak.txt").read_text()) / (2**20 if sys.platform == "darwin" else 2**10))
        print(f"{rows:,} rows: {peaks[-1]:.1f} MB, {seconds:.0f} s")
    print(f"The ratio is {peaks[1] / peaks[0]:.2f}.")
    assert peaks[1] <= 1.5 * peaks[0]


def costs(rows=2000):
    """The difference between two sizes, which leaves out the cost of starting."""
    with ModelServer() as server:
        live = "team.yml", "--model", "openai:any", "--base-url", server.base_url("openai"), "--price", "1,1"
        for name, team in (("scripted", SCRIPTED), ("live", live)):
            sizes = [_costs(team, size, f"{name}-{size}") for size in (200, 200 + rows)]
            worker, main, disk, written = ((large - small) / rows for small, large in zip(*sizes, strict=True))
            print(f"A {name} debate of three turns: {worker * 1000:.2f} ms of a worker's CPU, ", end="")
            print(f"{main * 1000:.2f} ms of the main process's, {written / 1000:.1f} kB ({disk / 1000:.1f} on disk)")


# The command, which then leaves its own CPU time, without its workers', in a file.
_TIMED = """
import atexit, pathlib, time
from callboard.cli._main import main
atexit.register(lambda: pathlib.Path("cpu.txt").write_text(str(time.process_time())))
main()
"""


def _costs(team, rows, out):
    write_requests(numbered(rows))
    words = "batch", *team, "in.jsonl", "--out", out, "--workers", "1"
    *_, used = measured(*words, command=[sys.executable, "-c", _TIMED])
    main, files = float(Path("cpu.txt").read_text()), [path.stat() for path in Path(out).rglob("*")]
    return _cpu(used) - main, main, sum(it.st_blocks * 512 for it in files), sum(it.st_size for it in files)


def _cpu(used):
    return used.ru_utime + used.ru_stime


def kills(rows=200, each=20):
    """The model server is the judge. The first case has no journal, and shows that it can tell."""
    from distributed import Client

    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"  # a pool that is killed leaves its semaphores
    write_requests(numbered(rows))
    write({"team.yml": DEBATE.replace("rounds: 1", "rounds: 2")})  # five calls a row
    ample, tight = rows, rows * 0.04
    with (
        open("dask.log", "w") as log,
        dask_cluster(log=log) as address,
        Client(address, set_as_default=False) as client,
        Postgres() as postgres,
    ):
        dask = ("--cluster", address), lambda process: client.run(os.getpid, on_error="ignore").values()
        pool = ("--workers", "2"), _pool_of
        cases = {
            "Dask, no journal": (COMMAND, *dask, None, ample),
            "a pool, SQLite": (COMMAND, *pool, "pool.db", ample),
            "Dask, SQLite": (COMMAND, *dask, "dask.db", ample),
            "Dask, SQLite, a tight cap": (COMMAND, *dask, "dask.db", tight),
            "Dask, PostgreSQL": (COMMAND, *dask, postgres.new_database(), ample),
            "Dask, PostgreSQL, no shared folder": (FAR_COMMAND, *dask, postgres.new_database(), ample),
            "Dask, PostgreSQL, no shared folder, a tight cap": (FAR_COMMAND, *dask, postgres.new_database(), tight),
        }
        for seed, (name, case) in enumerate(cases.items()):
            print(f"{name}: ", end="", flush=True)
            _killed(*case, rows, each, random.Random(seed), f"out-{seed}")


def _pool_of(process):
    import psutil

    with contextlib.suppress(psutil.Error):
        return [it.pid for it in psutil.Process(process.pid).children() if "spawn_main" in " ".join(it.cmdline())]
    return []


def _killed(command, where, workers_of, journal, cap, rows, each, draw, out):
    provider, killed = Provider(lambda number: time.sleep(random.uniform(0, 0.05))), Counter()
    moments = sorted(draw.sample(range(1, int(0.8 * min(5 * rows, 100 * cap))), each))
    with ModelServer(default=provider) as server:
        words = [*command, "batch", "team.yml", "in.jsonl", "--out", out, *where, *provider.options(server)]
        words += ["--max-usd", str(cap), "--max-in-flight", "8", "--quiet", "--json"]
        words += ["--journal", journal] if journal else []
        report = None
        # A row fails if it was under way at three deaths. At the cap, it stays so.
        while report is None or report["stops"].keys() & {"failed", "budget"} == {"failed"}:
            assert report is None or all("worker died" in it for it in report["problems"] if "failed" in it), report
            with subprocess.Popen(words + ["--retry-failed"] * bool(report), stdout=subprocess.PIPE) as process:
                while moments and process.poll() is None:
                    time.sleep(draw.uniform(0, 0.02))
                    if len(provider.prompts) < moments[0]:
                        continue
                    workers = [] if draw.random() < 0.3 else list(workers_of(process))
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(draw.choice(workers or [process.pid]), signal.SIGKILL)
                        killed["workers" if workers else "batch"] += 1
                    del moments[0]
                    if moments:  # so that each kill comes while calls are being made
                        moments[0] = max(moments[0], len(provider.prompts) + 10)
                    if not workers:
                        process.wait()
                output = process.stdout.read()
            assert output or process.returncode == -signal.SIGKILL
            report = json.loads(output) if output else report

    calls, again, lost = len(provider.prompts), len(provider.prompts) - len(set(provider.prompts)), lost_calls(out)
    counted = round(100 * (report["usage"]["usd"] + report["lost_usd"]))
    print(
        f"{killed['workers']} kills of workers and {killed['batch']} of the batch; rows {report['stops']}; "
        f"{calls:,} calls, {again} made again, {provider.repaid} of them finished; "
        f"charged ${calls / 100:.2f}, counted ${counted / 100:.2f} (${report['lost_usd']:.2f} lost) of ${cap:g}"
    )
    assert calls <= counted <= 100 * cap and killed.total() >= each / 2
    if journal is None:
        assert provider.repaid
        return
    assert provider.repaid == 0
    if cap >= rows:  # a call that was cut off counts at its reservation, once
        assert report["stops"] == {"done": rows} and len(set(provider.prompts)) == 5 * rows
        assert again <= lost and counted == 5 * rows + 2 * lost
    for name in filter(None, column("recording", out)):
        assert replayed(TeamSource.find("team.yml", ()), Transcript.read(Path(out, name)), print).error is None


PARTS = {part.__name__: part for part in (memory, digests, speedup, costs, kills)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--table", type=os.path.abspath, help="requests and routes; by default 3,080 are made up")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"There is no part {min(unknown)}. The parts: {', '.join(PARTS)}. A table goes after --table.")
    for name in [name for name in PARTS if name in (given.parts or PARTS)]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            write({"team.yml": DEBATE, "script.yml": SCRIPT})
            os.environ["TABLE"] = given.table or os.path.abspath("table.csv")
            make_table("table.csv")
            print(f"== {name}", flush=True)
            PARTS[name]()
