"""How the runs of one process share the caller's event loop."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable
from weakref import WeakKeyDictionary

SLICE = 0.005  # seconds for which one run may keep the loop
_TURNS = 8  # runs that get a turn in one pass of the loop


class Pacer:
    """For long work that waits for nothing, such as catching up."""

    _until = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._until

    async def pause(self) -> None:
        if self.is_due:
            await asyncio.sleep(0)
            await take_turn()
            self._until = time.monotonic() + SLICE


class _Throttle:
    """One commit can wake a thousand runs. They go a few at a time, and the loop polls its sockets in between."""

    def __init__(self) -> None:
        self._taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def turn(self) -> None:
        if self._taken < _TURNS:
            self._take()
        else:
            self._waiting.append(asyncio.get_running_loop().create_future())
            await self._waiting[-1]

    def _take(self) -> None:
        self._taken += 1
        if self._taken == _TURNS:
            asyncio.get_running_loop().call_soon(self._next_pass)

    def _next_pass(self) -> None:
        self._taken = 0
        while self._waiting and self._taken < _TURNS:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_result(None)
                self._take()


_throttles: WeakKeyDictionary[asyncio.AbstractEventLoop, _Throttle] = WeakKeyDictionary()


def take_turn() -> Awaitable[None]:
    loop = asyncio.get_running_loop()
    return (_throttles.get(loop) or _throttles.setdefault(loop, _Throttle())).turn()
