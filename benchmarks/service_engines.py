# mypy: ignore-errors
"""Each engine's side of the same work, runs of ten steps that do nothing.

`python service_engines.py ENGINE ADDRESS [SERVER_PID]` prints one JSON line, with figures for 1 and for 100 at once.
An engine is a context manager. It gives a function that makes one run, and checks its result.
"""

import asyncio
import json
import os
import sys
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import TypedDict

import service_runs
from service_tools import check_steps, cpu_seconds, keep_going, served, worker_process

from callboard.runtime import Journal, live

STEPS = 10
SECONDS = {1: 1.0, 100: 1.5}  # for how long runs are started, by how many go at once
Engine = AsyncIterator[Callable[[], Awaitable[None]]]


@asynccontextmanager
async def ours_live(address: str) -> Engine:
    async def run() -> None:
        check_steps((await live(service_runs.steps, STEPS, journal=journal)).result, STEPS)

    with Journal(address).kept_open() as journal:
        yield run


@asynccontextmanager
async def ours_served(address: str) -> Engine:
    with Journal(address).kept_open() as journal:
        worker = asyncio.create_task(service_runs.work(journal))
        yield partial(served, journal, "steps", STEPS)
        worker.cancel()
        await asyncio.wait([worker])


@asynccontextmanager
async def ours_served_apart(address: str) -> Engine:
    with Journal(address).kept_open() as journal:
        async with worker_process(address):
            yield partial(served, journal, "steps", STEPS)


@asynccontextmanager
async def dbos(url: str) -> Engine:
    """The workflow is called directly, which is faster than through one of its queues."""
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": url, "run_admin_server": False, "log_level": "ERROR"})
    step = DBOS.step()(service_runs.step.body)

    @DBOS.workflow()
    async def steps() -> int:
        n = 0
        for _ in range(STEPS):
            n = await step(n)
        return n

    async def run() -> None:
        check_steps(await steps(), STEPS)

    DBOS.launch()
    try:
        yield run
    finally:
        DBOS.destroy()


@asynccontextmanager
async def langgraph(url: str) -> Engine:
    """With durability="sync", a step is stored before the next begins, as in the others."""
    os.environ["LANGSMITH_TRACING"] = "false"
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from langgraph.graph import StateGraph

    class State(TypedDict):
        n: int

    async def step(state: State) -> State:
        return {"n": state["n"] + 1}

    async def run() -> None:
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        check_steps((await graph.ainvoke({"n": 0}, config, durability="sync"))["n"], STEPS)

    async with AsyncPostgresSaver.from_conn_string(url) as saver:
        await saver.setup()
        nodes = [(f"step{n}", step) for n in range(STEPS)]
        graph = StateGraph(State).add_sequence(nodes).set_entry_point("step0").compile(checkpointer=saver)
        yield run


@asynccontextmanager
async def temporal(address: str) -> Engine:
    """Ordinary activities, since local ones are not durable one by one. Without the sandbox, which is slower."""
    from temporalio import activity, workflow
    from temporalio.client import Client
    from temporalio.worker import UnsandboxedWorkflowRunner, Worker

    step = activity.defn(service_runs.step.body)

    async def steps(self: object) -> int:
        n = 0
        for _ in range(STEPS):
            n = await workflow.execute_activity(step, n, start_to_close_timeout=timedelta(minutes=2))
        return n

    async def run() -> None:
        check_steps(await client.execute_workflow("Steps", id=uuid.uuid4().hex, task_queue="bench"), STEPS)

    steps.__qualname__ = "Steps.steps"  # the SDK refuses a class that is local to a function
    flow = workflow.defn(type("Steps", (), {"steps": workflow.run(steps)}))
    client, runner = await Client.connect(address), UnsandboxedWorkflowRunner()
    async with Worker(client, task_queue="bench", workflows=[flow], activities=[step], workflow_runner=runner):
        yield run


@asynccontextmanager
async def inserts(url: str) -> Engine:
    """The floor: a durable row before each step and one after. Rows that gather during a commit share the next."""
    from psycopg import AsyncConnection

    waiting: dict[tuple[str, int], asyncio.Event] = {}
    arrived = asyncio.Event()

    async def write() -> None:
        while await arrived.wait():
            batch = waiting.copy()
            waiting.clear()
            arrived.clear()
            columns = [list(column) for column in zip(*batch, strict=True)]
            await db.execute("INSERT INTO lines SELECT *, repeat('x', 120) FROM unnest(%b::text[], %b::int[])", columns)
            for durable in batch.values():
                durable.set()

    async def run() -> None:
        name = uuid.uuid4().hex
        for seq in range(2 * STEPS):
            waiting[name, seq] = durable = asyncio.Event()
            arrived.set()
            await durable.wait()

    async with await AsyncConnection.connect(url, autocommit=True) as db, asyncio.TaskGroup() as group:
        await db.execute("CREATE TABLE lines (run text, seq int, line text, PRIMARY KEY (run, seq))")
        writer = group.create_task(write())
        yield run
        writer.cancel()


ENGINES = {it.__name__: it for it in (ours_live, ours_served, ours_served_apart, dbos, langgraph, temporal, inserts)}


async def measure(engine: str, address: str, server: str = "") -> dict[int, dict[str, float]]:
    def clocks() -> tuple[float, float, float]:
        return time.monotonic(), cpu_seconds(os.getpid()), cpu_seconds(int(server)) if server else 0

    figures = {}
    async with ENGINES[engine](address) as run:
        await keep_going(run, 10, 0.2)  # opens connections and fills caches
        for at_once, seconds in SECONDS.items():
            before = clocks()
            steps = STEPS * await keep_going(run, at_once, seconds)
            wall, client, database = (after - it for after, it in zip(clocks(), before, strict=True))
            figures[at_once] = {"per_s": steps / wall, "client": client / steps, "server": database / steps}
    return figures


if __name__ == "__main__":
    print(json.dumps(asyncio.run(measure(*sys.argv[1:]))))
