"""Three workers, and what befalls them. Faults overlap, but each worker has one at a time."""

import asyncio
import random
from contextlib import ExitStack

from support.failover.worker import Worker
from support.proxy import Proxy

LEASE = 2.0
OF_PROCESSES = {"kill": 6, "short freeze": 2, "long freeze": 4, "SIGTERM": 3}
OF_DATABASES = {"drop": 3, "lost answer": 3, "long drop": 2, "fast restart": 1.5, "immediate restart": 1.5}
WORKERS_REQUESTS = [b"INTO events", b"INTO results", b"epoch + 1"]  # two kinds of commit, and a claim
CLIENTS_REQUESTS = [b"INTO runs", b"INTO mail"]


def plan_faults(count, seed, with_database):
    chance, kinds = random.Random(seed), OF_PROCESSES | (OF_DATABASES if with_database else {})
    return chance.choices([*kinds], [*kinds.values()], k=count)


class Fleet(ExitStack):
    """A context manager. With a server, each worker reaches it through a proxy of its own, and so do the clients."""

    def __init__(self, address, server, ledger, seed, workers=3):
        super().__init__()
        self.server, self.ledger, self.chance = server, ledger, random.Random(seed)
        self.proxies = [self.enter_context(Proxy(address)) for _ in range(workers + 1)] if server else []
        self.addresses = [it.url for it in self.proxies] or [address] * (workers + 1)
        self.workers = [self.new_worker(place) for place in range(workers)]
        self.free, self.restarting, self.problems = asyncio.Queue(), asyncio.Lock(), []

    @property
    def clients_address(self):
        return self.addresses[-1]

    def new_worker(self, place):
        # The grace is shorter than the longest effects, so that SIGTERM cuts some off.
        return self.enter_context(Worker(self.addresses[place], self.ledger, lease=LEASE, grace=0.5))

    async def ready(self):
        for place, worker in enumerate(self.workers):
            await worker.ready()
            self.free.put_nowait(place)

    async def victim(self):
        places = [await self.free.get(), *(self.free.get_nowait() for _ in range(self.free.qsize()))]
        self.chance.shuffle(places)
        for place in places[1:]:
            self.free.put_nowait(place)
        return places[0]

    def check_alive(self, worker):
        if (code := worker.process.poll()) is not None:
            self.problems.append(f"The worker {worker.pid} ended by itself, with {code}.")
        return code is None

    async def strike(self, kind, place):
        worker, chance = self.workers[place], self.chance
        if not self.check_alive(worker):
            kind = "kill"
        self.ledger.note("fault", fault=kind, worker=worker.pid)
        long = chance.uniform(1.2, 2) * LEASE
        match kind:
            case "kill":
                worker.kill()
            case "SIGTERM":
                worker.terminate()
                if code := await worker.exit_code():
                    self.problems.append(f"The worker {worker.pid} ended with {code} on SIGTERM.")
            case "short freeze" | "long freeze":
                worker.freeze()
                await asyncio.sleep(long if kind == "long freeze" else chance.uniform(0.1, 1) * LEASE)
                self.ledger.note("thaw", worker=worker.pid)
                worker.thaw()
            case "drop":
                self.proxies[place].drop()
                self.proxies[-1].drop()
            case "lost answer":
                self.proxies[place].lose_answer(chance.choice(WORKERS_REQUESTS))
                self.proxies[-1].lose_answer(chance.choice(CLIENTS_REQUESTS))
            case "long drop":
                self.proxies[place].away = True
                self.proxies[place].drop()
                await asyncio.sleep(long)
                self.proxies[place].away = False
            case "fast restart" | "immediate restart":
                async with self.restarting:
                    await asyncio.to_thread(self.server.stop, kind.split()[0])
                    await asyncio.sleep(chance.choice([0, 0, 0.5, long]))
                    await asyncio.to_thread(self.server.start)
        if kind in ("kill", "SIGTERM"):
            self.workers[place] = self.new_worker(place)
            await self.workers[place].ready()
        self.free.put_nowait(place)
