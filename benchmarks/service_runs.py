"""The runs that service.py measures, and their worker: `python service_runs.py ADDRESS LEASE`."""

import asyncio
import random
import sys
import time

from callboard.runtime import Journal, effect, receive, serve, wall_sleep

AT_ONCE = 100


@effect
async def step(n: int) -> int:
    return n + 1


@effect
async def fetch(size: int) -> str:
    """Random hex digits, which compress to about half."""
    return random.randbytes(size // 2).hex()


@effect
async def report(hang: bool = False) -> None:
    """The monotonic clock is the same in every process of a machine."""
    print(time.monotonic(), flush=True)
    if hang:
        await asyncio.Event().wait()


async def steps(count: int) -> int:
    n = 0
    for _ in range(count):
        n = await step(n)
    return n


async def texts(count: int) -> int:
    return len({await fetch(2000) for _ in range(count)})


async def stuck() -> None:
    await report(hang=True)


async def listener(history: int) -> None:
    await steps(history)
    while True:
        await receive(str)
        await report()


async def sleeper() -> None:
    await wall_sleep(30 * 86400)


async def work(journal: Journal, lease: float = 10) -> None:
    mains = {main.__name__: main for main in (steps, texts, stuck, listener, sleeper)}
    await serve(journal, mains, at_once=AT_ONCE, lease=lease)


if __name__ == "__main__":
    asyncio.run(work(Journal(sys.argv[1]), float(sys.argv[2])))
