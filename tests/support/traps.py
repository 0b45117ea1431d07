"""One program that meets every curable source of disorder in asyncio and anyio.

`python traps.py SEED` disturbs the heap, and prints digests of its orders on the kernel and on the stock loop.
"""

import asyncio
import hashlib
import json
import random
import sys

import anyio

from callboard.runtime import record, simulate

TASKS = range(12)


async def victim(order, n):
    try:
        await anyio.sleep_forever()
    finally:
        order.append(n)


async def anyio_group(order):
    async def nested(n):
        with anyio.CancelScope():
            await victim(order, n)

    async with anyio.create_task_group() as group:
        for n in TASKS:
            group.start_soon(nested, n) if n % 2 else group.start_soon(victim, order, n)
        await anyio.sleep(0.001)
        group.cancel_scope.cancel()


async def asyncio_group(order):
    try:
        async with asyncio.TaskGroup() as group:
            for n in TASKS:
                group.create_task(victim(order, n))
            await asyncio.sleep(0.001)
            raise KeyError
    except* KeyError:
        pass


async def waited_set(order):
    done, _ = await asyncio.wait([asyncio.create_task(asyncio.sleep(0, n)) for n in TASKS])
    order += [task.result() for task in done]


async def completed_tasks(order):
    for result in asyncio.as_completed([asyncio.create_task(asyncio.sleep(0, n)) for n in TASKS]):
        order.append(await result)


TRAPS = [anyio_group, asyncio_group, waited_set, completed_tasks]


async def main(note):
    for trap in TRAPS:
        await asyncio.wait_for(asyncio.sleep(0), 1)  # makes a task on Python 3.11 only
        await trap(order := [])
        note(trap.__name__, order=order)


def disturb_the_heap(seed):
    rng = random.Random(seed)
    blocks = [bytes(rng.randrange(16, 480)) for _ in range(rng.randrange(20_000, 40_000))]
    return rng.sample(blocks, len(blocks) // 2)


if __name__ == "__main__":
    kept, orders = disturb_the_heap(sys.argv[1]), {}
    asyncio.run(main(lambda name, order: orders.update({name: hashlib.sha256(bytes(order)).hexdigest()})))
    print(json.dumps({"kernel": simulate(main, record).transcript.digest, "stock": orders}))
