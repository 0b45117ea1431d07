"""Three workers take 1,000 runs through 200 random faults: on PostgreSQL, behind PgBouncer, and on a SQLite file.

The seed fixes the runs and the kinds of fault. What each fault hits also depends on the machine's timing.
"""

import argparse
import asyncio
import logging
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from support.failover import audit
from support.failover.clients import Client, plan_orders
from support.failover.faults import Fleet, plan_faults
from support.failover.judge import Judge
from support.failover.ledger import Ledger
from support.failover.worker import ToLedger
from support.postgres import PgBouncer, Postgres

from callboard.runtime import Journal

STORES = ("postgres", "pgbouncer", "sqlite")
PAUSE = 0.75  # mean seconds between two faults
BACKLOG = 100  # unfinished runs, above which the next fault waits. A busy machine would otherwise never catch up
STUCK = 60  # seconds in which no run ends, after which the rest count as lost


async def finish(clients, but):
    """Waits until only so many are still going, and cancels them all if they are stuck."""
    while len(going := [it for it in clients if not it.done()]) > but:
        if not (await asyncio.wait(going, timeout=STUCK, return_when=asyncio.FIRST_COMPLETED))[0]:
            for client in going:
                client.cancel()


async def disturb(fleet, ledger, orders, faults, seed):
    """A share of the orders is started before each fault, so that work is in flight until the last."""
    chance, seen, clients = random.Random(seed), Counter(), []
    journal = Journal(audit.signed(fleet.clients_address))
    await fleet.ready()
    with journal.kept_open():
        async with asyncio.TaskGroup() as strikes:
            for number, kind in enumerate(faults, 1):
                await finish(clients, but=BACKLOG)
                place = await fleet.victim()
                share = orders[len(clients) : len(orders) * number // len(faults)]
                clients += [asyncio.create_task(Client(journal, ledger, it, seed, seen).run()) for it in share]
                await asyncio.sleep(chance.uniform(0.2, 1.8) * PAUSE)
                seen.update({f"faults: {kind}": 1, "faults with runs in flight": not all(it.done() for it in clients)})
                strikes.create_task(fleet.strike(kind, place))
        await finish(clients, but=0)
    for worker in fleet.workers:
        fleet.check_alive(worker)
    seen["answers lost after a commit"] = sum(it.lost_answers for it in fleet.proxies)
    return seen


async def soak(store, folder, runs, faults, seed):
    ledger, orders = Ledger(folder), plan_orders(runs, seed)
    logging.getLogger("callboard").handlers = [ToLedger(ledger)]
    with ExitStack() as stack:
        server = None if store == "sqlite" else stack.enter_context(Postgres(fsync=True))
        direct = server.new_database() if server else str(folder / "runs.db")
        address = stack.enter_context(PgBouncer(server)).url(direct) if store == "pgbouncer" else direct
        with Journal(direct).kept_open():
            pass
        audit.install(direct)
        with Fleet(address, server, ledger, seed) as fleet:
            seen = await disturb(fleet, ledger, orders, plan_faults(faults, seed, bool(server)), seed)
        journal = Journal(direct)
        judge = Judge(journal, ledger, audit.records(direct))
        with journal.kept_open():
            await judge.check(orders)
    seen.update(judge.seen)
    problems = {**judge.problems, "a worker ends only when it is told to": fleet.problems}
    if not (seen["takeovers"] and seen["attempts repeated"]):
        problems["the faults hit work in flight"] = ["No run was taken over, or no attempt repeated."]
    return seen, {promise: cases for promise, cases in problems.items() if cases}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", choices=STORES, action="append", help="by default, each in turn")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the ledgers")
    options, failed = parser.parse_args(), False
    if min(options.runs, options.faults) < 1:
        parser.error("--runs and --faults are at least 1")
    for store in options.store or STORES:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := (options.keep or Path(scratch)) / store).mkdir(parents=True)
            began = time.monotonic()
            seen, problems = asyncio.run(soak(store, folder, options.runs, options.faults, options.seed))
        print(f"{store}: {options.runs} runs, {options.faults} faults, {time.monotonic() - began:.0f} s")
        for what, count in sorted(seen.items()):
            print(f"{count:>7}  {what}")
        for promise, cases in problems.items():
            print(f"BROKEN {len(cases)} times: {promise}", *cases[:3], sep="\n    ")
        print("Failed.\n" if problems else "Every promise held.\n", flush=True)
        failed |= bool(problems)
    return failed


if __name__ == "__main__":
    sys.exit(main())
