"""How a worker comes by runs: it looks for those that are due, and takes as many as it has room for."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial

from .._threads import call_from_thread, in_thread, to_the_end
from . import _queue as queue
from ._claim import RunClaim
from ._lease import Lease
from ._runs import Store
from ._writer import BRIEFLY, Pace, Writer, shared


class Intake:
    def __init__(self, writer: Writer, lease: Lease, names: Collection[str], at_once: int) -> None:
        self._writer, self._lease, self._names, self._at_once = writer, lease, names, at_once
        self._held: set[RunClaim] = set()
        self._woken, self._pace = asyncio.Event(), Pace()
        self.wake = partial(call_from_thread, asyncio.get_running_loop(), self._woken.set)

    async def next(self) -> list[RunClaim]:
        """Waits until it has some. Each must be given to `release`."""
        while True:
            self._woken.clear()
            owner, began = await self._lease.confirm(), time.monotonic()
            if room := self._at_once - len(self._held):
                [found] = await self._writer.run(queue.candidates(self._names, room))
                self._pace.took = time.monotonic() - began
                if chosen := self._choose(sorted(found), room):
                    if claims := await self._take(owner, chosen):
                        return claims
                    continue
            with suppress(TimeoutError):
                async with asyncio.timeout(self._pace.pause() if room else None):
                    await self._woken.wait()
                self._pace.quicken()

    def _choose(self, found: list[tuple[float, int, int]], room: int) -> list[tuple[int, int]]:
        """A run that kills its worker takes the others with it. So those under suspicion go a few at a time, and
        then one at a time, which tells the guilty one from the rest."""
        crashes, chosen = [claim.crashes for claim in self._held if claim.crashes >= queue.SUSPECT], []
        for due, number, epoch in found:
            if -due >= queue.SUSPECT:
                if len(crashes) >= max(8, self._at_once // 8) or min(-due, max(crashes, default=0)) >= queue.ALONE:
                    continue
                crashes.append(round(-due))
            chosen.append((number, epoch))
        return chosen[:room]

    async def _take(self, owner: int, chosen: list[tuple[int, int]]) -> list[RunClaim]:
        """If it is cancelled, the end of its lease frees what it took."""
        taken = (await self._writer.run(queue.take(owner, chosen)))[-1]
        claims = [RunClaim.for_worker(self._writer.database, self._lease, owner, row) for row in taken]
        self._held.update(claims)
        return claims

    async def release(self, claim: RunClaim) -> None:
        await to_the_end(claim.release())
        was_full = len(self._held) == self._at_once
        self._held.remove(claim)
        if was_full:
            self._woken.set()


@asynccontextmanager
async def intake(store: Store, names: Collection[str], at_once: int, seconds: float) -> AsyncIterator[Intake]:
    async with shared(store.database) as writer:
        await writer.ask(lambda connection: connection.open())
        lease = Lease(store.database, seconds)
        taking = Intake(writer, lease, names, at_once)
        writer.workers.add(taking.wake)
        try:
            yield taking
        finally:
            writer.workers.remove(taking.wake)
            lease.leave()
            await to_the_end(in_thread(partial(lease.closed.wait, BRIEFLY)))
