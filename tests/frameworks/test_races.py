"""The model asks at once for a change of address and for the parcel to be shipped."""

import asyncio
import logging
import re
from collections import Counter

from support.model_server import KEY

from callboard.runtime import effect, explore, live_sync, simulate
from frameworks import model
from frameworks.shop import NOWHERE, TASK
from frameworks.subjects import Setup, hosted_desk, load


@effect(retries=2)
async def check_address(order: str) -> None: ...


@effect(retries=2)
async def book_courier(order: str) -> None:
    await asyncio.sleep(0.05)  # in the live run the address is in time


SERVICES = {check_address: None, book_courier: None}


class Depot:
    """With `fixed`, shipping waits for the change of address."""

    def __init__(self, subject, stream, fixed, url=NOWHERE, inside=False):
        async def change_address(order: str) -> str:
            """Gives an order the customer's new address."""
            await check_address(order)
            self.address = "new"
            self.changed.set()
            return f"change_address {order} is done"

        async def ship(order: str) -> str:
            """Ships an order."""
            await book_courier(order)
            if fixed:
                await self.changed.wait()
            self.shipped_to = self.address
            return f"ship {order} is done"

        self.desk = hosted_desk(subject, Setup(url, KEY, stream, [change_address, ship]), inside)
        self.cut_stream = load(subject).CUT_STREAM if stream else ()
        self.cuts = 0

    async def main(self, task: str) -> str:
        self.address, self.shipped_to, self.changed = "old", None, asyncio.Event()
        answer = await self.ask(task)
        assert self.shipped_to == "new", f"The parcel went to the {self.shipped_to} address."
        assert answer == "Finished: change_address A17, ship A17."
        return answer

    async def ask(self, task):
        for _ in range(2):  # no SDK tries a cut stream again
            try:
                return await self.desk(task)
            except self.cut_stream:
                self.cuts += 1
        return await self.desk(task)


def check_the_race_is_found(depot, **answers):
    simulate(depot.main, TASK, **answers)
    failure = explore(depot.main, TASK, runs=100, check=False, **answers).failure
    assert failure and "went to the old address" in str(failure.error)
    again = simulate(depot.main, TASK, schedule=failure.schedule, check=False, **answers)
    assert "went to the old address" in str(again.error)
    assert again.transcript.digest == failure.transcript.digest


def test_the_race_is_found(subject, stream):
    depot = Depot(subject, stream, fixed=False, inside=True)
    check_the_race_is_found(depot, stand_ins={"model": model.stand_in, **SERVICES})


def test_the_race_is_found_from_a_recording_and_the_twin_is_cleared(subject, stream, server):
    recording = live_sync(Depot(subject, stream, fixed=False, url=server.url).main, TASK)
    answers = {"reuse": recording, "stand_ins": SERVICES}
    check_the_race_is_found(Depot(subject, stream, fixed=False, url=server.url), **answers)
    if not stream:  # after a cut stream the twin asks again, for which the recording has no answer
        twin = Depot(subject, stream, fixed=True, url=server.url)
        assert explore(twin.main, TASK, runs=20, faults=True, **answers).runs == 20
    assert len(server.requests) == 2


def test_the_fixed_twin_is_not_accused(subject, stream, caplog):
    twin = Depot(subject, stream, fixed=True)
    for name in ("httpx2", "openai", "anthropic"):
        caplog.set_level(logging.INFO, name)
    report = explore(twin.main, TASK, runs=200, faults=True, stand_ins={"model": model.stand_in, **SERVICES})
    assert (report.runs, report.failure) == (200, None)

    # The clients' own logs say what reached them.
    statuses = Counter(re.findall(r'"HTTP/1.1 (\d+)', caplog.text))
    assert statuses.keys() == {"200", "429", "500"}
    assert caplog.text.count("Retrying request") > statuses["429"] + statuses["500"], "No request was lost."
    assert bool(twin.cuts) == stream
