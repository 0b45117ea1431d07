"""Runs effects' bodies for a simulation that was told to record what is missing."""

import asyncio
import threading

from .._effects._body import Outside
from .._effects._boundary import Input, Request
from .._effects._exceptions import encode_exception


class ForReal:
    """Bodies run one at a time, in a loop in another thread, while the virtual clock stands still."""

    def __init__(self) -> None:
        self._outside: Outside | None = None
        self._started = threading.Event()

    def __call__(self, request: Request, outside: Outside) -> list[Input]:
        if self._outside is None:
            self._outside = outside
            self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(outside)), daemon=True)
            self._thread.start()
            self._started.wait()
        return asyncio.run_coroutine_threadsafe(_perform(request, outside), self._loop).result()

    async def _serve(self, outside: Outside) -> None:
        self._loop, self._over = asyncio.get_running_loop(), asyncio.Event()
        self._started.set()
        await self._over.wait()
        await outside.resources.close()

    def close(self) -> None:
        if self._outside is not None:
            self._loop.call_soon_threadsafe(self._over.set)
            self._thread.join()


async def _perform(request: Request, outside: Outside) -> list[Input]:
    chunks: list[Input] = []
    effect = request.effect
    try:
        async with asyncio.timeout(effect.timeout):
            result = await outside.perform(request, chunks.append)
    except TimeoutError:
        late = TimeoutError(f"{effect.name} gave no result in {effect.timeout:g} s.")
        result = Input(request, "result", encode_exception(late, effect))
    return [*chunks, result]
