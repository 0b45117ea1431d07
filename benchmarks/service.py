"""Measures runs as a service, on a scratch PostgreSQL and on SQLite, and prints the tables as Markdown.

`python service.py [PART...]` runs only those of: steps, failover, mail, sleepers, costs, idle, history.
"""

import asyncio
import json
import os
import platform
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from run import line, table
from service_costs import costs, history, idle
from service_runs import AT_ONCE
from service_tools import (
    HERE,
    POSTGRES,
    ROUNDS,
    SQLITE,
    STORES,
    Postgres,
    Stores,
    free_port,
    listeners,
    ms,
    query,
    service,
    sql,
    until_waiting,
    wake,
    worker_process,
)

from callboard.runtime import Journal
from callboard.runtime._journal import intake, store_of

ENGINES = {
    "`live`": ("ours_live", POSTGRES),
    "`start`, `serve` and `result` in one process": ("ours_served", POSTGRES),
    "The same, with the worker in another": ("ours_served_apart", POSTGRES),
    "DBOS": ("dbos", POSTGRES),
    "LangGraph's saver": ("langgraph", POSTGRES),
    "Bare inserts": ("inserts", POSTGRES),
    "`live`, on SQLite": ("ours_live", SQLITE),
    "The worker in another process, on SQLite": ("ours_served_apart", SQLITE),
}
LEASE = 2


async def steps(stores: Stores) -> None:
    def measure(engine: str, address: str, *server: object) -> Any:
        command = [sys.executable, "service_engines.py", engine, address, *map(str, server)]
        return json.loads(subprocess.check_output(command, cwd=HERE))

    results = defaultdict(list)
    for _ in range(ROUNDS):  # in turn, so that other load hits all
        for name, (engine, store) in ENGINES.items():
            with stores.new(store) as address:
                results[name].append(measure(engine, address, *[stores.server.pid] * (store == POSTGRES)))
    if shutil.which("temporal"):
        with temporal_server(stores.folder) as (address, pid):  # one round takes as long as all of DBOS's
            results["Temporal's dev server"].append(measure("temporal", address, pid))
    else:
        print("\nTemporal is left out, since `temporal` is not on PATH.")

    def figure(name: str, at_once: str, key: str) -> float:
        return float(median(result[at_once][key] for result in results[name]))

    for at_once in ("100", "1"):
        table(f"{at_once} at once", "Steps a second", "To DBOS's", "Client CPU, ms a step", "Server CPU, ms a step")
        for name in results:
            rate, client, server = (figure(name, at_once, key) for key in ("per_s", "client", "server"))
            ratio = rate / figure("DBOS", at_once, "per_s")
            line(name, f"{rate:,.0f}", f"{ratio:.2f}x", ms(client, 2), ms(server, 2) if server else "")


@contextmanager
def temporal_server(folder: Path) -> Iterator[tuple[str, int]]:
    port, environment = free_port(), {**os.environ, "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    command = ["temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}", "--log-level=never"]
    command.append(f"--db-filename={folder / 'temporal.db'}")
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not any(str(port) in said for said in process.stdout or ()):  # it names its address once it is up
                raise RuntimeError("Temporal's server did not start.")
            yield f"127.0.0.1:{port}", process.pid
        finally:
            process.kill()


async def failover(stores: Stores) -> None:
    async def once(store: str, how: signal.Signals) -> float:
        with stores.new(store) as address, Journal(address).kept_open() as journal:
            async with worker_process(address, LEASE) as first:
                await journal.start("stuck", run_id="stuck")
                await first.reported()
                async with worker_process(address, LEASE) as second:
                    await asyncio.sleep(1 + random.uniform(0, LEASE / 2))  # to any point between two renewals
                    began = time.monotonic()
                    first.process.send_signal(how)
                    if (taken := await second.reported()) < began:
                        raise RuntimeError("A run was taken from a worker that was well.")
                    return taken - began

    table("Until another worker runs the effect, after", "Store", "Median, s", "Worst, s", "Aim, s")
    cases = ("SIGKILL", signal.SIGKILL, 1), (f"SIGSTOP, with a lease of {LEASE} s", signal.SIGSTOP, LEASE + 1)
    for name, how, aim in cases:
        for store in STORES:
            took = [await once(store, how) for _ in range(ROUNDS)]
            line(name, store, f"{median(took):.2f}", f"{max(took):.2f}", str(aim))


async def mail(stores: Stores) -> None:
    table("From `send` to the next effect", "Median, ms", "95th percentile, ms", "Aim for the median, ms")
    for store in STORES:
        with stores.new(store) as address:
            async with service(address) as (journal, worker):
                took = [await wake(handle, worker) for handle in await listeners(journal, 20 * ROUNDS)]
        line(store, ms(median(took)), ms(quantiles(took, n=20)[-1]), "100")


async def sleepers(stores: Stores) -> None:
    table(
        *("Store", "Worker's MB, with none", "With 100,000", "Growth over 1,000 that it put to sleep"),
        *("A claim, ms, with none", "With 100,000", "Ratio", "Aim"),
    )
    for store in STORES:
        with stores.new(store) as empty, stores.new(store) as full:
            async with service(full) as (journal, worker):
                await put_to_sleep(journal, 1000)  # by which the worker has been as busy as it gets
                before = worker.megabytes
                await put_to_sleep(journal, 1000)
                growth = worker.megabytes - before
            multiply_sleepers(full, 100_000)
            async with service(empty) as (_, without), service(full) as (_, among):
                await asyncio.sleep(1)
                memory = [f"{it:.1f}" for it in (without.megabytes, among.megabytes, growth)]
            few, many = await claim_times([empty, full], 100 * ROUNDS)
        line(store, *memory, ms(few, 2), ms(many, 2), f"{many / few:.2f}x", "1.5x")


async def put_to_sleep(journal: Journal, count: int) -> None:
    for handle in await asyncio.gather(*(journal.start("sleeper") for _ in range(count))):
        await until_waiting(handle)


def multiply_sleepers(address: str, total: int) -> None:
    """Copies their rows, since making so many would take minutes."""
    runs, events = ("runs", "events") if Journal(address).is_file else ("callboard.runs", "callboard.events")
    count = f"SELECT count(*) FROM {runs} WHERE main = 'sleeper' AND status = 'waiting' AND due > 0"
    [(made,)] = query(address, count)
    columns = "main, header, started_at, revision, status, questions, updated_at, waits, turn, due, epoch, writes"
    query(
        address,
        f"""WITH RECURSIVE copies (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies WHERE n < {total // made})
        INSERT INTO {runs} (id, {columns}) SELECT id || '-' || n, {columns}
        FROM {runs}, copies WHERE main = 'sleeper'""",
    )
    query(
        address,
        f"""INSERT INTO {events} SELECT copied.number, it.revision, seq, wall, crc, line
        FROM {runs} copied JOIN {runs} original ON original.id = substr(copied.id, 1, 24) AND original.id <> copied.id
        JOIN {events} it ON run = original.number""",
    )
    [(last,)] = query(address, f"SELECT id FROM {runs} ORDER BY number DESC LIMIT 1")
    if query(address, count) != [(total,)] or not Journal(address).transcript(last).filter("effect"):
        raise RuntimeError("The sleeping runs were not copied whole.")


async def claim_times(addresses: Sequence[str], count: int) -> list[float]:
    """The median time to find and take one run, of the sleepers' own name. No public call does only that."""
    took: list[list[float]] = [[] for _ in addresses]
    async with AsyncExitStack() as stack:
        intakes = []
        for journal in map(Journal, addresses):
            intakes.append(await stack.enter_async_context(intake(store_of(journal), ["sleeper"], AT_ONCE, 10)))
            await journal.start("sleeper")
        for _ in range(count):
            for runs, times in zip(intakes, took, strict=True):
                began = time.monotonic()
                [claim] = await runs.next()
                times.append(time.monotonic() - began)
                await runs.release(claim)
    return [median(times) for times in took]


PARTS = {part.__name__: part for part in (steps, failover, mail, sleepers, costs, idle, history)}


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in PARTS]:
        raise SystemExit(f"There is no part {unknown[0]!r}. Choose from: {', '.join(PARTS)}.")
    with Postgres(fsync=True) as server, tempfile.TemporaryDirectory() as folder:
        [(version,)] = sql(server.admin_url, "SHOW server_version")
        print(f"Python {platform.python_version()}, PostgreSQL {version.split()[0]}, SQLite {sqlite3.sqlite_version},")
        print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}.")
        for name in names or PARTS:
            began = time.monotonic()
            asyncio.run(PARTS[name](Stores(server, Path(folder))))
            print(f"\n({name}: {time.monotonic() - began:.0f} s, load {os.getloadavg()[0]:.1f})", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
