import asyncio
import gc
import json
import os
import subprocess
import sys

import anyio
import pytest
from support import orders, traps

from callboard.runtime import record, simulate

# It must hold on every Python version, which `make test-versions` checks.
DIGEST = "0547c86bd430a2c1f14a24456ebda5b336d9773d8094447fe13b948a4adc88dc"


@pytest.mark.slow
def test_twenty_fresh_processes_give_one_digest_where_the_stock_loop_gives_many_orders():
    def run(seed):
        environment = {**os.environ, "PYTHONHASHSEED": str(seed)}
        return json.loads(subprocess.check_output([sys.executable, traps.__file__, str(seed)], env=environment))

    results = [run(seed) for seed in range(20)]
    assert {result["kernel"] for result in results} == {DIGEST}
    for trap in ("anyio_group", "asyncio_group", "waited_set"):
        assert len({result["stock"][trap] for result in results}) > 1


def test_the_digest_does_not_depend_on_the_python_version():
    assert simulate(traps.main, record).transcript.digest == DIGEST


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")  # a task may be cancelled before it starts
def test_random_nestings_of_groups_and_scopes_give_one_digest_and_replay():
    seeds = range(120)
    found = {seed: orders.check(seed, heaps=3) for seed in seeds}
    assert [seed for seed, (digests, replays, _) in found.items() if len(digests) > 1 or not replays] == []
    assert {status for _, _, status in found.values()} == {"done"}
    kinds = set().union(*(orders.kinds_in(orders.program(seed)) for seed in seeds))
    assert kinds == {*orders.LEAVES, *orders.WRAPPERS, *orders.GROUPS}
    gc.collect()  # while the warning is ignored


def test_a_cancel_that_reaches_a_task_through_another_is_not_made_twice():
    async def main():
        tasks, counts = [], []

        async def follower():
            await asyncio.sleep(0)
            with anyio.CancelScope():
                await tasks[0]

        async def leader():
            tasks.append(asyncio.current_task())
            with anyio.CancelScope():
                try:
                    await asyncio.sleep(9)
                finally:
                    counts.append(tasks[0].cancelling())

        async with anyio.create_task_group() as group:
            group.start_soon(follower)
            group.start_soon(leader)
            await asyncio.sleep(1)
            group.cancel_scope.cancel()
        return counts

    assert simulate(main).result == [1]


@pytest.mark.parametrize("given, order", [(list, "dbeac"), (tuple, "dbeac"), (iter, "abcde"), (set, "abcde")])
def test_as_completed_starts_coroutines_as_listed_or_else_by_their_arguments(given, order):
    async def echo(letter):
        return letter

    async def main():
        return "".join([await it for it in asyncio.as_completed(given([echo(letter) for letter in "dbeac"]))])

    assert simulate(main).result == order
