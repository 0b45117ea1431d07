"""Flips single bits of a journal, resumes its runs, and asks a ledger whether anything was done twice."""

import random
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

from callboard.runtime import CallboardError, current_effect, effect, live_sync, question

RUNS = ("a", "b")
PAYMENTS = 3


@effect
async def pay(run: str, number: int) -> str:
    current_effect().deps.append((run, number))
    return f"paid {number}"


async def payments(run):
    for number in range(PAYMENTS):
        await pay(run, number)
    await question("One more?", bool)
    return await pay(run, PAYMENTS)


def waiting_journal(path, others):
    """The file's bytes, and what was paid. The other runs make its trees deeper."""
    ledger = []
    for number in range(others):
        live_sync(payments, f"other {number}", journal=path, run_id=f"other {number}", deps=[])
    for run in RUNS:
        live_sync(payments, run, journal=path, run_id=run, deps=ledger)
    return path.read_bytes(), ledger


def bits(path, data, indexes_only):
    """Those of the bytes that are in use; SQLite zeroes the rest."""
    with closing(sqlite3.connect(path)) as db:
        size = db.execute("PRAGMA page_size").fetchone()[0]
    return [
        8 * place + bit
        for place in range(len(data))
        if any(data[max(place - 1, 0) : place + 2]) and (not indexes_only or data[place - place % size] in (2, 10))
        for bit in range(8)
    ]


def verdict(path, data, paid, bit):
    damaged, ledger, refused = bytearray(data), list(paid), False
    damaged[bit // 8] ^= 1 << bit % 8
    for ending in ("-wal", "-shm"):
        Path(f"{path}{ending}").unlink(missing_ok=True)
    path.write_bytes(damaged)
    for run in RUNS:
        try:
            live_sync(payments, run, journal=path, run_id=run, deps=ledger)  # with no answer, which could be refused
            done = live_sync(payments, run, journal=path, run_id=run, deps=ledger, answers={"main:question:1": True})
            if done.result != f"paid {PAYMENTS}":
                return "FAULT: a wrong result"
        except CallboardError:
            refused = True
        except Exception as error:
            return f"FAULT: {type(error).__name__}: {error}"[:100]
    return "FAULT: paid twice" if len(set(ledger)) < len(ledger) else "refused" if refused else "harmless"


def try_flips(folder, cases, *, indexes_only=False, others=0, seed=0):
    path = Path(folder) / "flips.db"
    data, paid = waiting_journal(path, others)
    choices = bits(path, data, indexes_only)
    chosen = random.Random(seed).sample(choices, min(cases, len(choices)))
    return Counter(verdict(path, data, paid, bit) for bit in chosen)
