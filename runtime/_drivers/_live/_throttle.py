"""Keeps the runs in one event loop from crowding out everything else in it."""

import asyncio
from collections import deque
from collections.abc import Awaitable
from weakref import WeakKeyDictionary

_TURNS = 8  # runs that get a turn in one pass of the loop


class _Throttle:
    """One commit can wake a thousand runs. They go a few at a time, and the loop polls its sockets in between."""

    def __init__(self) -> None:
        self._taken = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def turn(self) -> None:
        loop = asyncio.get_running_loop()
        if not self._taken:
            loop.call_soon(self._next_pass)
        if self._taken < _TURNS:
            self._taken += 1
        else:
            self._waiting.append(loop.create_future())
            await self._waiting[-1]

    def _next_pass(self) -> None:
        self._taken = 0
        while self._waiting and self._taken < _TURNS:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_result(None)
                self._taken += 1
        if self._taken:
            asyncio.get_running_loop().call_soon(self._next_pass)


_throttles: WeakKeyDictionary[asyncio.AbstractEventLoop, _Throttle] = WeakKeyDictionary()


def take_turn() -> Awaitable[None]:
    loop = asyncio.get_running_loop()
    return (_throttles.get(loop) or _throttles.setdefault(loop, _Throttle())).turn()
