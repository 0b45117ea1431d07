"""Orders: random nestings of asyncio's and anyio's groups, scopes and waits, with effects in their clean-up.

A program is plain data, which `run` interprets. Its judge is sameness: whatever the addresses of its scopes, futures
and coroutines, it must give one transcript, which must replay.
"""

import asyncio
import random
from contextlib import nullcontext, suppress

import anyio

from callboard.runtime import effect, record, replay, simulate

TIMES = [0, 1, 1, 2, 3, 60, 60]  # few, so that much happens at once
LEAVES = ["sleep"] * 5 + ["effect", "event", "future", "bare future", "shared future", "shared task", "raise", "cancel"]
WRAPPERS = ["move_on_after"] * 3 + ["scope", "shielded scope", "timeout", "wait_for", "shield", "task", "clean-up"]
GROUPS = ["anyio group"] * 4 + ["gather"] * 3
GROUPS += ["started", "asyncio group", "gather all", "wait", "as_completed", "as_completed mixed", "sequence"]


@effect
async def release(name: str) -> str:
    return name


def program(seed):
    rng = random.Random(seed)

    def part(depth, kinds):
        kind = rng.choice(kinds)
        count = rng.randint(2, 3) if kind in GROUPS else kind in WRAPPERS
        below = LEAVES if depth == 0 else LEAVES + WRAPPERS + GROUPS
        return kind, rng.choice(TIMES), rng.randrange(6), [part(depth - 1, below) for _ in range(count)]

    return rng.choice(WRAPPERS), rng.choice([1, 2, 3]), 0, [part(rng.randint(1, 3), GROUPS)]


def kinds_in(part):
    return {part[0]}.union(*map(kinds_in, part[3]))


class Heap:
    """Frees blocks of the sizes that matter in a random order, so that the next objects land anywhere."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.blocks = [bytes(size) for size in range(16, 480, 16) for _ in range(12)]

    def disturb(self):
        for _ in range(3):
            self.blocks[self.rng.randrange(len(self.blocks))] = None

    def shuffle(self):
        spare = [bytes(size) for size in range(16, 480, 16) for _ in range(24)]
        self.rng.shuffle(spare)
        return self


class Interpreter:
    def __init__(self, heap):
        self.heap, self.scopes, self.tasks = heap, [], []

    async def main(self, part):
        loop = asyncio.get_running_loop()
        self.future, self.event = loop.create_future(), anyio.Event()
        loop.call_later(70, settle, self.future)
        loop.call_later(2, self.event.set)
        await asyncio.gather(self.run(part, "p"), return_exceptions=True)
        await asyncio.gather(*self.tasks, return_exceptions=True)

    def spawn(self, coroutine):
        self.tasks.append(asyncio.ensure_future(coroutine))
        return self.tasks[-1]

    async def run(self, part, name):
        self.heap.disturb()
        kind, seconds, variant, parts = part
        record("enter", name=name)
        try:
            await self.do(kind, seconds, variant, [(it, f"{name}.{n}") for n, it in enumerate(parts)])
        except BaseException as error:
            record("leave", name=name, how=type(error).__name__)
            if variant < 3 and not isinstance(error, GeneratorExit):
                with anyio.CancelScope(shield=True) if variant else nullcontext():
                    await release(name)
            raise
        record("leave", name=name, how="done")
        return name

    async def do(self, kind, seconds, variant, parts):
        run, loop = self.run, asyncio.get_running_loop()
        match kind:
            case "sleep":
                await asyncio.sleep(seconds)
            case "effect":
                await release("now")
            case "event":
                await self.event.wait()
            case "future" | "bare future":
                future = loop.create_future() if kind == "future" else asyncio.Future()
                future.add_done_callback(lambda _: record("settled", seconds=seconds, variant=variant))
                loop.call_later(seconds, settle, future)
                await future
            case "shared future":
                await self.future
            case "shared task":
                await self.shared_task()
            case "raise":
                await asyncio.sleep(seconds)
                raise KeyError
            case "cancel":
                await asyncio.sleep(seconds)
                if self.scopes:
                    self.scopes[variant % len(self.scopes)].cancel()
            case "move_on_after" | "scope" | "shielded scope":
                deadline = anyio.current_time() + (seconds if kind == "move_on_after" else 99)
                with anyio.CancelScope(deadline=deadline, shield=kind == "shielded scope") as scope:
                    self.scopes.append(scope)
                    await run(*parts[0])
            case "timeout":
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await run(*parts[0])
            case "wait_for":
                with suppress(TimeoutError):
                    await asyncio.wait_for(run(*parts[0]), seconds)
            case "shield":
                await asyncio.shield(self.spawn(run(*parts[0])))
            case "task":
                await self.spawn(run(*parts[0]))
            case "clean-up":
                try:
                    await asyncio.sleep(seconds)
                finally:
                    with anyio.CancelScope(shield=True):
                        await run(*parts[0])
            case "sequence":
                for part in parts:
                    await run(*part)
            case "anyio group" | "started":
                async with anyio.create_task_group() as group:
                    self.scopes.append(group.cancel_scope)
                    for part in parts[variant % 2 :]:
                        await group.start(self.started, part) if kind == "started" else group.start_soon(run, *part)
                    if variant % 2:
                        await run(*parts[0])
            case "asyncio group":
                async with asyncio.TaskGroup() as group:
                    for part in parts:
                        group.create_task(run(*part))
            case "gather" | "gather all":
                await asyncio.gather(*(run(*part) for part in parts), return_exceptions=kind == "gather all")
            case "wait":
                tasks = [self.spawn(run(*part)) for part in parts]
                when = [asyncio.FIRST_COMPLETED, asyncio.FIRST_EXCEPTION, asyncio.ALL_COMPLETED][variant % 3]
                done, pending = await asyncio.wait(tasks, timeout=seconds, return_when=when)
                record("waited", done=[tasks.index(task) for task in done])
                for task in pending:
                    task.cancel()
            case "as_completed" | "as_completed mixed":
                await self.as_completed(parts, seconds, variant, mixed=kind != "as_completed")

    async def started(self, part, task_status):
        await asyncio.sleep(part[0][1] % 2)
        task_status.started()
        await self.run(*part)

    def shared_task(self):
        if not hasattr(self, "task"):
            self.task = self.spawn(self.run(("sleep", 60, 1, []), "shared"))
        return self.task

    async def as_completed(self, parts, seconds, variant, mixed):
        async def quietly(part):
            with suppress(Exception):
                return await self.run(*part)

        early = []
        if mixed:  # some may be done by the time of the call
            early = [self.spawn(quietly(parts[0])), self.spawn(asyncio.sleep(0, "task"))]
            early += [
                asyncio.gather(self.spawn(asyncio.sleep(0, n)), return_exceptions=True) for n in range(variant % 3)
            ]
            await asyncio.sleep(1)
        given = (it if asyncio.isfuture(it) else quietly(it) for it in [*early, *parts[mixed:]])
        with suppress(TimeoutError):
            for result in asyncio.as_completed(given if variant == 5 else list(given), timeout=seconds + 1):
                record("completed", result=await result)


def settle(future):
    if not future.done():
        future.set_result(None)


def check(seed, heaps):
    """The digests of a program on so many heaps, whether the first run replays on another, and its status."""
    part, stand_ins = program(seed), {release: "released"}

    def main_on(number):
        heap = Heap(f"{seed}:{number}").shuffle()

        async def main():
            await Interpreter(heap).main(part)

        return main

    runs = [simulate(main_on(number), stand_ins=stand_ins, check=False) for number in range(heaps)]
    again = replay(runs[0], main_on(heaps), check=False)
    return {run.transcript.digest for run in runs}, again.transcript.digest == runs[0].transcript.digest, runs[0].status
