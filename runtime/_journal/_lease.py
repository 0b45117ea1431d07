"""An owner's lease on all its runs. A thread renews it, however busy the event loop, and frees dead owners' runs."""

import asyncio
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from .._errors import RecordingError
from . import _queue as queue
from ._database import Database, Sql, log, unavailable

LIVE_LEASE = 30.0  # that of `live` calls
_BEAT = 0.1
_SWEEP = 5.0  # seconds between looks for runs whose owner has no row
_AMNESTY = 1.0  # after it was out of touch itself, an owner gives the others so long to come back

_shared: dict[str, "Lease"] = {}
_guard = threading.Lock()


def _forget() -> None:
    global _guard
    _guard = threading.Lock()
    _shared.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


class Lease:
    """`owner` is 0 until it is registered, and another number after each time that it was taken for dead."""

    def __init__(self, database: Database, seconds: float) -> None:
        self.owner, self.offset = 0, 0.0  # the database's clock less ours
        self.on_loss: set[Callable[[], object]] = set()  # they are called in its thread
        self.unsent: list[Sql] = []  # releases that failed
        self._database, self._seconds, self._trust = database, seconds, seconds
        self._users, self._idle_since, self._linger = 1, 0.0, 0.0
        self._renewed = (-float("inf"), 0.0)  # when the last renewal was sent, by both our clocks
        self._heard = self._swept = self._amnesty = 0.0
        self._problem: Exception | None = None
        self._wake, self.closed = threading.Event(), threading.Event()
        self._connection = database.connect()
        self._connection.is_wanted = lambda: self._users > 0
        threading.Thread(target=self._work, name="callboard-lease", daemon=True).start()

    @staticmethod
    def share(database: Database) -> "Lease":
        """The one that this process's `live` calls have. Whoever shares it must `leave`."""
        with _guard:
            if (lease := _shared.get(database.address)) is None:
                lease = _shared[database.address] = Lease(database, LIVE_LEASE)
                lease._linger = database.linger
            else:
                lease._users += 1
            return lease

    def leave(self) -> None:
        with _guard:
            self._users, self._idle_since = self._users - 1, time.monotonic()
        if not self._linger:
            self._wake.set()

    def is_sure(self) -> bool:
        """Whether nobody can have taken its runs. The monotonic clock may not count a machine's sleep."""
        monotonic, wall = self._renewed
        return time.monotonic() - monotonic < self._trust and time.time() - wall < self._trust

    async def confirm(self) -> int:
        """Gives `owner`, at a moment when it is sure."""
        while True:
            if self.is_sure() and (owner := self.owner):
                return owner
            if self._problem is not None:
                raise unavailable(str(self._problem))
            await asyncio.sleep(0.005 if self._connection.away is None else _BEAT)

    def _work(self) -> None:
        try:
            while not self._is_over():
                try:
                    self._beat()
                    self._problem = None
                except Exception as error:  # or those who wait for it would do so for ever
                    self._problem = error if self._connection.away is None and self._users else None
                self._wake.wait(min(_BEAT, self._trust / 4))
            with suppress(RecordingError):
                if self.owner:
                    self._connection.run(queue.retire(self.owner))
        finally:
            self._connection.close()
            self.closed.set()

    def _is_over(self) -> bool:
        with _guard:
            over = not self._users and time.monotonic() >= self._idle_since + self._linger
            if over and _shared.get(self._database.address) is self:
                del _shared[self._database.address]
            return over

    def _beat(self) -> None:
        if self.owner and (not self.is_sure() or time.monotonic() - self._renewed[0] > self._trust / 4):
            self._renew(self.owner, queue.renew(self.owner, self._seconds))
        if not self.owner:
            owner = int.from_bytes(os.urandom(8)) >> 12 | 1  # small enough for any reader of JSON
            signed = self._connection.sign(owner)
            self._trust = min(self._seconds, self._database.doubt or self._seconds) if signed else self._seconds
            self._renew(owner, queue.register(owner, self._seconds, signed))
        while self.unsent:
            self._connection.run(self.unsent[0])
            del self.unsent[0]
        self._reap()

    def _renew(self, owner: int, query: Sql) -> None:
        sent = time.monotonic(), time.time()
        if rows := self._connection.run(query)[-1]:
            if time.monotonic() - sent[0] < _BEAT or not self.owner:
                self.offset = rows[0][0] - (sent[1] + time.time()) / 2
            self.owner, self._renewed = owner, sent
            return
        self.owner = 0
        for lost in list(self.on_loss):
            lost()

    def _reap(self) -> None:
        doubt = self._database.doubt
        any_dead = self._connection.run(queue.any_dead(self.owner, doubt))[0]
        now = time.monotonic()
        if self._heard and now - self._heard > _AMNESTY:
            self._amnesty = now + _AMNESTY
        self._heard = now
        if now >= self._amnesty and (any_dead or now - self._swept > _SWEEP):
            self._swept = now
            for run_id, reason in self._connection.run(queue.reap(self.owner, doubt))[2]:
                log.warning("The run %r is set aside. %s", run_id, reason)
