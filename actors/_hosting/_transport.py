"""The near side of a request: what the hosted code's client is given, as if from a server."""

import asyncio
import functools
from collections.abc import AsyncIterator
from contextvars import copy_context
from types import ModuleType
from typing import Any

from attrs import frozen

from ...runtime._core import current_kernel
from ._guest import Guest
from ._http_call import HTTPCall
from ._model_call import as_model_call
from ._responses import LOST, HTTPResponse, RequestFailed


async def send(guest: Guest, httpx: ModuleType, transport: Any, request: Any) -> Any:
    if "upgrade" in request.headers:
        guest.refuse("A WebSocket")
    await request.aread()
    parts = guest, httpx, transport, request
    call = as_model_call(*parts) or HTTPCall(*parts)
    download = _body_class(httpx)(call)
    head = await download.next()
    headers = [*(it for it in head.headers.items() if it[0] not in dict(call.unrecorded)), *call.unrecorded]
    call.blanks.see_response(repr(headers).encode())
    encoded = [(name.encode(), value.encode()) for name, value in headers]
    return httpx.Response(head.status, headers=encoded, stream=download, request=request)


class Download:
    """Makes the effect in a task of its own, and hands on the response's head and then the pieces of its body."""

    def __init__(self, call: HTTPCall) -> None:
        self._httpx, self._request, kernel = call.httpx, call.request, current_kernel("A request")
        self._blanks = call.blanks
        self._queue: asyncio.Queue[Any] = asyncio.Queue()
        self._given: list[str] | None = None  # None until the head has come
        self._to_skip = ""
        self._task: asyncio.Task[HTTPResponse] | None  # None once it has ended, since it points back here
        self._task = kernel.start_task(call.run(self._on_chunk), kernel.current, copy_context(), self._ended)

    def _on_chunk(self, chunk: dict[str, Any] | str) -> None:
        if not isinstance(chunk, str) and self._given is None:
            self._given = []
            self._queue.put_nowait(HTTPResponse(**chunk, body=""))
        elif not isinstance(chunk, str):  # a search has had the process die, and this is the next attempt
            self._to_skip = "".join(self._given or ())
        elif self._given is not None and (new := self._unseen(chunk)):
            self._given.append(new)
            self._queue.put_nowait(new.encode(errors="surrogateescape"))

    def _unseen(self, text: str) -> str:
        seen, self._to_skip = self._to_skip[: len(text)], self._to_skip[len(text) :]
        if not text.startswith(seen):
            self._queue.put_nowait(self._error(LOST))
            self._hang_up()
        return text[len(seen) :]

    def _ended(self, task: asyncio.Task[HTTPResponse]) -> None:
        self._task, error = None, LOST if task.cancelled() else task.exception()
        if error is None:
            self._finish(task.result())
        elif not isinstance(error, RequestFailed):
            self._queue.put_nowait(self._error(error))
        elif error.response is None:
            self._on_chunk(error.rest)
            self._queue.put_nowait(self._error(error) if error.error else None)
        elif self._given is None:
            self._finish(HTTPResponse(**error.response), self._error(error) if error.error else None)
        else:
            self._queue.put_nowait(self._error(LOST))

    def _finish(self, response: HTTPResponse, error: BaseException | None = None) -> None:
        if self._given is None:
            self._queue.put_nowait(response if error else response.with_length())
            self._queue.put_nowait(response.content)
        else:
            self._on_chunk(response.content.decode(errors="surrogateescape"))
        self._queue.put_nowait(error)

    def _error(self, error: BaseException) -> BaseException:
        """As the client's own transport would raise it."""
        if isinstance(error, RequestFailed):
            name = error.error
        elif isinstance(error, (TimeoutError, ConnectionError)):
            name = "ReadTimeout" if isinstance(error, TimeoutError) else "ConnectError"
        else:
            return error
        cls = getattr(self._httpx, name, self._httpx.TransportError)
        return cls(str(error), request=self._request)  # type: ignore[no-any-return]

    async def next(self) -> Any:
        try:
            item = await self._queue.get()
        except BaseException:
            self._hang_up()
            raise
        if isinstance(item, BaseException):
            raise item
        return item

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (piece := await self.next()) is not None:
            self._blanks.see_response(piece)
            yield piece

    async def aclose(self) -> None:
        self._hang_up()

    def _hang_up(self) -> None:
        if self._task is not None and not self._task.get_loop().is_closed():
            self._task.cancel()


@functools.cache
def _body_class(httpx: ModuleType) -> type[Download]:
    return type("Download", (Download, httpx.AsyncByteStream), {})


@frozen
class CustomTransport:
    """Stands before a transport of the user's own, which has no patch."""

    guest: Guest
    httpx: ModuleType
    transport: Any

    async def handle_async_request(self, request: Any) -> Any:
        if any("aiohttp" in f"{it.__module__}.{it.__name__}".lower() for it in type(self.transport).__mro__):
            self.guest.refuse("A transport over aiohttp")  # its session belongs to one loop, and could not be closed
        return await send(self.guest, self.httpx, self.transport, request)


def is_custom(httpx: ModuleType, transport: Any) -> bool:
    """One that only wraps another, to log or to retry, runs in the kernel, where a search's faults reach it."""
    if isinstance(transport, (httpx.AsyncHTTPTransport, httpx.MockTransport, httpx.ASGITransport)):
        return False
    parts = getattr(transport, "__dict__", {}).values()
    return not any(isinstance(part, (httpx.AsyncBaseTransport, httpx.AsyncClient)) for part in parts)
