"""What the parts of service.py share: a worker's process, a load of runs, and the CPU time of others."""

import asyncio
import os
import random
import sqlite3
import sys
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil  # type: ignore[import-untyped]

from callboard.runtime import Journal, RunHandle

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests"))
from support.postgres import Postgres as Postgres  # type: ignore[import-not-found]  # noqa: E402
from support.postgres import free_port as free_port  # noqa: E402
from support.postgres import sql as sql  # noqa: E402

ROUNDS = int(os.environ.get("ROUNDS", "3"))
POSTGRES, SQLITE = STORES = "PostgreSQL", "SQLite"
PATIENCE = 120  # seconds, after which a wait has failed


def cpu_seconds(pid: int) -> float:
    """Of a process and all below it, whether they live or have ended."""
    root, total = psutil.Process(pid), 0.0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess, OSError):
            # Linux's clock_getcpuclockid, since psutil counts in hundredths of a second.
            total += time.clock_gettime(~process.pid << 3 | 2) + sum(process.cpu_times()[2:4])
    return total


class WorkerProcess:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process

    @property
    def cpu_seconds(self) -> float:
        return cpu_seconds(self.process.pid)

    @property
    def megabytes(self) -> float:
        return float(psutil.Process(self.process.pid).memory_info().rss) / 1e6

    async def reported(self) -> float:
        """When its next `report` effect began."""
        assert self.process.stdout
        return float(await asyncio.wait_for(self.process.stdout.readline(), PATIENCE))


@asynccontextmanager
async def worker_process(address: str, lease: float = 10) -> AsyncIterator[WorkerProcess]:
    command = sys.executable, HERE / "service_runs.py", address, str(lease)
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        yield WorkerProcess(process)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def served(journal: Journal, main: str, count: int) -> None:
    """One run, from its start to its result, which must be the number of its steps."""
    handle = await journal.start(main, count)
    check_steps(await asyncio.wait_for(handle.result(), PATIENCE), count)


def check_steps(made: int, wanted: int) -> None:
    if made != wanted:
        raise RuntimeError(f"A run made {made} steps, not {wanted}.")


async def until_waiting(handle: RunHandle) -> None:
    async with asyncio.timeout(PATIENCE):
        while (await handle.info()).status != "waiting":
            await asyncio.sleep(0.02)


async def keep_going(run: Callable[[], Awaitable[object]], at_once: int, seconds: float) -> int:
    """Starts a run whenever one ends, until the time is up. Waits for the last, and gives their number."""
    deadline = time.monotonic() + seconds

    async def lane() -> int:
        count = 0
        while not count or time.monotonic() < deadline:
            await run()
            count += 1
        return count

    return sum(await asyncio.gather(*(lane() for _ in range(at_once))))


class Stores:
    def __init__(self, server: Any, folder: Path) -> None:
        self.server, self.folder = server, folder

    @contextmanager
    def new(self, store: str) -> Iterator[str]:
        """The address of an empty journal. A database that was left would have autovacuum at work in later figures."""
        if store == SQLITE:
            yield str(self.folder / f"{uuid.uuid4().hex}.db")
        else:
            yield (url := self.server.new_database())
            self.server.drop_database(url)

    @property
    def cpu_seconds(self) -> float:
        return cpu_seconds(self.server.pid)


@asynccontextmanager
async def service(address: str) -> AsyncIterator[tuple[Journal, WorkerProcess]]:
    """A journal, and a worker that has shown that it is up."""
    with Journal(address).kept_open() as journal:
        async with worker_process(address) as worker:
            await served(journal, "steps", 1)
            yield journal, worker


def query(address: str, statement: str) -> list[Any]:
    """The rows of one statement, in either store."""
    if not Journal(address).is_file:
        return list(sql(address, statement))
    with closing(sqlite3.connect(address, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def ms(seconds: float, digits: int = 0) -> str:
    return f"{seconds * 1000:,.{digits}f}"


async def wake(handle: RunHandle, worker: WorkerProcess) -> float:
    """Seconds from the call of `send` to the start of the effect that the waiting run then makes."""
    await asyncio.sleep(random.uniform(0, 0.05))  # to any point between two polls
    began = time.monotonic()
    await handle.send("Wake up.")
    took = await worker.reported() - began
    await until_waiting(handle)
    return took


async def listeners(journal: Journal, count: int, history: int = 0) -> list[RunHandle]:
    handles = await asyncio.gather(*(journal.start("listener", history) for _ in range(count)))
    for handle in handles:
        await until_waiting(handle)
    return handles
