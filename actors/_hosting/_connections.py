"""Real connections for hosted code's transports. They are the run's, and close with it.

A transport's own pool stays unused: its client closes it inside the kernel, or keeps it for a run on another loop.
"""

import copy
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from types import ModuleType
from typing import Any

from ...runtime import current_effect

_MOST_IDLE = 16  # a tool may make a client for each request


class _Twins:
    """For each transport, a copy with its certificates, proxy and limits, and with a pool of its own."""

    def __init__(self) -> None:
        self._twins: dict[Any, Any] = {}  # the one that was used longest ago is first
        self._in_use: Counter[Any] = Counter()

    @asynccontextmanager
    async def using(self, transport: Any) -> AsyncIterator[Any]:
        twin = self._twins[transport] = self._twins.pop(transport, None) or _twin_of(transport)
        self._in_use[transport] += 1
        try:
            yield twin
        finally:
            self._in_use -= Counter([transport])
        while len(idle := [it for it in self._twins if it not in self._in_use]) > _MOST_IDLE:
            await self._twins.pop(idle[0]).aclose()

    async def aclose(self) -> None:
        while self._twins:
            await self._twins.popitem()[1].aclose()


def _twin_of(transport: Any) -> Any:
    twin = copy.copy(transport)
    twin._pool = copy.copy(transport._pool)
    twin._pool._connections, twin._pool._requests = [], []
    return twin


@asynccontextmanager
async def sending(httpx: ModuleType, transport: Any) -> AsyncIterator[Any]:
    """In an effect's body: what to send a request through."""
    if not isinstance(transport, httpx.AsyncHTTPTransport):
        yield transport
        return
    twins = await current_effect().resources.get(_Twins, lambda: aclosing(_Twins()))
    async with twins.using(transport) as twin:
        yield twin
