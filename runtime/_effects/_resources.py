"""Connections and clients that the effects of one run share."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from .._errors import CallboardError

T = TypeVar("T")

_PATIENCE = 30.0


class Resources:
    """Opens each resource when an effect first asks for it, and closes it when the run ends or waits."""

    def __init__(self) -> None:
        self._values: dict[Hashable, asyncio.Future[Any]] = {}
        self._holders: list[tuple[asyncio.Task[None], asyncio.Future[Any], asyncio.Event]] = []
        self._closed = False

    async def get(self, key: Hashable, factory: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """The run's resource for `key`. One that failed to open, or has broken, is opened anew."""
        if self._closed:
            raise CallboardError("The run is over, and its resources are closed.")
        if key not in self._values:
            value, release = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._values[key] = value
            self._holders.append((asyncio.create_task(self._hold(key, factory, value, release)), value, release))
        resource: T = await asyncio.shield(self._values[key])
        return resource

    async def _hold(
        self, key: Hashable, factory: Callable[[], Any], value: asyncio.Future[Any], release: asyncio.Event
    ) -> None:
        # anyio's scopes must be entered and left by one task, which outlives any one effect.
        try:
            async with factory() as resource:
                value.set_result(resource)
                await release.wait()
        except Exception as error:
            if value.done():
                raise
            value.set_exception(error)
            value.exception()  # whoever asked may have been cancelled since
        finally:
            del self._values[key]
            if not value.done():
                value.set_exception(CallboardError(f"The resource {key!r} was closed while it was being opened."))
                value.exception()

    async def close(self) -> list[BaseException]:
        """Closes them, the newest first, and gives what they raised."""
        self._closed = True
        errors: list[BaseException] = []
        while self._holders:
            task, value, release = self._holders.pop()
            release.set()
            if not value.done():
                task.cancel()
            if (await asyncio.wait([task], timeout=_PATIENCE))[1]:
                task.cancel()
                errors.append(TimeoutError(f"A resource did not close in {_PATIENCE:g} s."))
            elif not task.cancelled() and (error := task.exception()):
                errors.append(error)
        return errors
