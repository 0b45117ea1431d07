"""The parts of service.py that say what a database pays: for a run, for being polled, and for a long history."""

import asyncio
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from statistics import median

from run import line, table
from service_tools import (
    POSTGRES,
    ROUNDS,
    SQLITE,
    STORES,
    Stores,
    listeners,
    ms,
    query,
    served,
    service,
    sql,
    wake,
    worker_process,
)

from callboard.runtime import Journal, RunHandle

SHAPES = {  # the function, its steps, and the runs that each of 100 lanes makes
    "1 step": ("steps", 1, 5),
    "10 steps": ("steps", 10, 2),
    "50 steps": ("steps", 50, 1),
    "10 steps that each give 2 kB": ("texts", 10, 2),
}
# Only a transaction that writes takes an id.
WRITTEN = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint, pg_current_wal_insert_lsn() - '0/0'"
TABLES = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
PAGES = "page_count", "freelist_count", "page_size"
CONNECTIONS = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database() AND usename = current_user"


async def costs(stores: Stores) -> None:
    async def on_postgres(at_once: int, main: str, steps: int, each: int) -> list[float]:
        with stores.new(POSTGRES) as address:
            async with service(address) as (journal, _):
                empty, [before], cpu = stored_bytes(address), sql(address, WRITTEN), stores.cpu_seconds
                await make_runs(journal, at_once, main, steps, each)
                cpu, [after] = stores.cpu_seconds - cpu, sql(address, WRITTEN)
            totals = cpu, after[0] - before[0], after[1] - before[1], stored_bytes(address) - empty
        return [float(total) / (at_once * each) for total in totals]

    async def on_sqlite(main: str, steps: int, each: int) -> float:
        with stores.new(SQLITE) as address:
            async with service(address) as (journal, _):
                empty = stored_bytes(address)
                await make_runs(journal, 100, main, steps, each)
            return (stored_bytes(address) - empty) / (100 * each)

    rows = {}
    for name, (main, steps, each) in SHAPES.items():
        alone, shared = await on_postgres(1, main, steps, 10 * each), await on_postgres(100, main, steps, each)
        rows[name] = [*alone[:2], *shared, await on_sqlite(main, steps, each)]
    # Not to a longer run, whose events are compressed when it ends.
    rows["Each step from 1 to 10"] = [
        (ten - one) / 9 for one, ten in zip(rows["1 step"], rows["10 steps"], strict=True)
    ]
    table(
        *("A run of", "Alone: server CPU, ms", "Commits", "100 at once: server CPU, ms", "Commits"),
        *("WAL, kB", "Tables, kB", "SQLite's file, kB"),
    )
    for name, (cpu, commits, shared_cpu, shared_commits, *sizes) in rows.items():
        kilobytes = (f"{size / 1000:.1f}" for size in sizes)
        line(name, ms(cpu, 1), f"{commits:.1f}", ms(shared_cpu, 2), f"{shared_commits:.2f}", *kilobytes)


async def make_runs(journal: Journal, at_once: int, main: str, steps: int, each: int) -> None:
    async def lane() -> None:
        for _ in range(each):
            await served(journal, main, steps)

    await asyncio.gather(*(lane() for _ in range(at_once)))


def stored_bytes(address: str) -> int:
    """With indexes, and without the room that is free to be used again."""
    if Journal(address).is_file:
        pages, free, size = (query(address, f"PRAGMA {it}")[0][0] for it in PAGES)
        return int((pages - free) * size)
    for (name,) in sql(address, "SELECT relid::regclass::text FROM pg_stat_user_tables"):
        sql(address, f"VACUUM FULL {name}")
    return int(sql(address, TABLES)[0][0])


async def idle(stores: Stores) -> None:
    async def follow(handle: RunHandle, caught_up: set[str]) -> None:
        async for _ in handle.events():
            caught_up.add(handle.id)
        raise RuntimeError("A follower of a waiting run came to an end.")

    async def watch(address: str, ids: list[str], workers: int, followers: int) -> tuple[float, float, int]:
        async with AsyncExitStack() as stack, asyncio.TaskGroup() as group:
            processes = [await stack.enter_async_context(worker_process(address)) for _ in range(workers)]
            journal = stack.enter_context(Journal(address).kept_open()) if followers else Journal(address)
            caught_up: set[str] = set()
            tasks = [group.create_task(follow(journal.handle(it), caught_up)) for it in ids[:followers]]

            def client_seconds() -> float:
                return sum(it.cpu_seconds for it in processes) if workers else time.process_time()

            if workers:
                await served(journal, "steps", 1)
            while len(caught_up) < followers:
                await asyncio.sleep(0.1)
            await asyncio.sleep(1.5)  # for connections that nobody needs to close
            server, client, began = stores.cpu_seconds, client_seconds(), time.monotonic()
            await asyncio.sleep(2)
            wall, client, server = time.monotonic() - began, client_seconds() - client, stores.cpu_seconds - server
            connections = 0 if journal.is_file else sql(address, CONNECTIONS)[0][0]
            for task in tasks:
                task.cancel()
        return server / wall, client / wall, connections

    cases = {"No client": (0, 0), "A worker": (1, 0), "A follower": (0, 1), "1,000 followers in a process": (0, 1000)}
    found = {}
    for store in STORES:
        with stores.new(store) as address:
            async with service(address) as (journal, _):
                ids = [handle.id for handle in await listeners(journal, 1000)]
            if store == POSTGRES:
                sql(address, "VACUUM ANALYZE")  # or autovacuum would, during a measurement
            found[store] = {name: await watch(address, ids, *case) for name, case in cases.items()}
    table("While nothing happens", "Server CPU, ms a second", "Connections", "Its own CPU", "Its own, on SQLite")
    for name, (server, client, connections) in found[POSTGRES].items():
        own = [ms(client), ms(found[SQLITE][name][1])] if any(cases[name]) else ["", ""]
        line(name, ms(server), str(connections), *own)


async def history(stores: Stores) -> None:
    lengths, found = (10, 100, 1000), defaultdict(list)
    for store in STORES:
        with stores.new(store) as address:
            async with service(address) as (journal, worker):
                handles = await asyncio.gather(*(listeners(journal, 1, length) for length in lengths))
                for length, [handle] in list(zip(lengths, handles, strict=True)) * 3 * ROUNDS:
                    client, server = worker.cpu_seconds, stores.cpu_seconds
                    took = await wake(handle, worker)
                    found[store, length].append((took, worker.cpu_seconds - client, stores.cpu_seconds - server))
    table("Steps behind a run", "To wake it, ms", "Worker CPU, ms", "Server CPU, ms", "To wake it on SQLite, ms")
    for length in lengths:
        figures = {store: [ms(median(it)) for it in zip(*found[store, length], strict=True)] for store in STORES}
        line(f"{length:,}", *figures[POSTGRES], figures[SQLITE][0])
