"""All that hosting changes in other people's modules. Outside a hosted function each patch calls what it replaced."""

import asyncio
import concurrent.futures
import functools
import importlib
import importlib.util
import os
import random
import socket
import ssl
import sys
import threading
import uuid
from collections.abc import Callable
from contextvars import copy_context
from types import FrameType, MethodType, ModuleType
from typing import Any

from ...runtime._core import REFUSED_TO_GUESTS, acting, anyio_threads, author, callers, package_of, running_kernel
from ._guest import Guest, guest_here
from ._redaction import Redactor
from ._transport import CustomTransport, is_custom, send

_MOST_YIELDS = 1000  # as of sleep(0), in a coroutine that is run in place
_DRAWS = ("random", "getrandbits", "gauss", "seed")
_NOT_THE_DRAWER = ("random", "uuid", "callboard")
_INLINED = ("<listcomp>", "<dictcomp>", "<setcomp>")  # frames only before Python 3.12

_lock = threading.Lock()


def patch() -> None:
    with _lock:
        for httpx in _patch_once():
            _patch_transports(httpx)


@functools.cache
def _patch_once() -> list[ModuleType]:
    """Gives httpx and httpx2, where they are installed. Hosted code may import one late."""
    clients = [importlib.import_module(name) for name in ("httpx", "httpx2") if importlib.util.find_spec(name)]
    _patch_threads()
    _patch_chance()
    _patch_ways_out()
    for httpx in clients:
        _patch_client(httpx)
    return clients


def _for_guests(holder: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a function. The replacement is given the guest and the original, and then the arguments."""

    def replace(replacement: Callable[..., Any]) -> None:
        original = getattr(holder, name)

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            if (guest := guest_here()) is None:
                return original(*args, **kwargs)
            return replacement(guest, original, *args, **kwargs)

        setattr(holder, name, patched)

    return replace


# HTTP.


def _patch_transports(httpx: ModuleType) -> None:
    """At every call, since tools for mocking and tracing replace these methods too, and later put back what was."""
    for cls in (httpx.AsyncHTTPTransport, httpx.MockTransport, httpx.ASGITransport):
        if getattr(cls.handle_async_request, "__globals__", None) is not globals():
            cls.handle_async_request = _as_effect(httpx, cls.handle_async_request)


def _as_effect(httpx: ModuleType, original: Any) -> Callable[..., Any]:
    @functools.wraps(original)
    async def handle_async_request(transport: Any, request: Any) -> Any:
        if (guest := guest_here()) is None:
            return await original(transport, request)
        return await send(guest, httpx, transport, request)

    return handle_async_request


def _patch_client(httpx: ModuleType) -> None:
    @_for_guests(httpx.AsyncClient, "_transport_for_url")
    def _(guest: Guest, original: Any, client: Any, url: Any) -> Any:
        transport = original(client, url)
        return CustomTransport(guest, httpx, transport) if is_custom(httpx, transport) else transport

    @_for_guests(httpx.Response, "raise_for_status")
    def _(guest: Guest, original: Any, response: Any) -> Any:
        """Its message has the URL, and would take that into a prompt or the run's error."""
        try:
            return original(response)
        except httpx.HTTPStatusError as error:
            error.args = (Redactor(error.request).message(str(error)),)
            raise

    _for_guests(httpx.HTTPTransport, "handle_request")(_refusing("A sync HTTP client"))
    vars(sys.modules[f"{httpx.__name__}._multipart"])["os"] = _RepeatingOS()

    def is_closed(client: Any, original: property = httpx.AsyncClient.is_closed) -> bool:
        """An SDK's `__del__` would start a task to close it, whenever the collector happens to run."""
        collected = sys._getframe(1).f_code.co_name == "__del__" and running_kernel() is not None
        return collected or bool(original.__get__(client))

    httpx.AsyncClient.is_closed = property(is_closed)


# Threads.


def _patch_threads() -> None:
    @_for_guests(concurrent.futures.ThreadPoolExecutor, "submit")
    def _(guest: Guest, original: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        try:
            future.set_result(copy_context().run(function, *args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future

    @_for_guests(concurrent.futures.Future, "result")
    def _(guest: Guest, original: Any, future: Any, timeout: float | None = None) -> Any:
        return original(future) if future.done() else guest.refuse("A second event loop")  # it would wait for ever

    @_for_guests(threading.Condition, "wait")
    def _(guest: Guest, original: Any, condition: Any, timeout: float | None = None) -> Any:
        waiter, starting = _actor(sys._getframe(2)), sys._getframe(3).f_code.co_name == "start"
        if waiter is not None and author(waiter) != "package" and not starting:
            guest.refuse("A wait for another thread")
        return original(condition, timeout)

    @_for_guests(threading.Thread, "start")
    def _(guest: Guest, original: Any, thread: threading.Thread) -> Any:
        starter = _actor(sys._getframe(2))
        if starter is not None and not (thread.daemon and author(starter) == "package"):  # such as a tracer's exporter
            guest.refuse("A thread")
        return original(thread)

    # A function that is meant for a thread may start a loop of its own, as LangChain does for callbacks.
    _for_guests(asyncio, "run")(lambda guest, _, main, **options: _in_place(guest, main))
    _for_guests(asyncio.Runner, "run")(lambda guest, _, runner, coro, **options: _in_place(guest, coro))
    _for_guests(asyncio.Runner, "__enter__")(lambda guest, _, runner: runner)
    _for_guests(asyncio.Runner, "get_loop")(lambda *_: object())  # on which `all_tasks` finds none
    if importlib.util.find_spec("anyio"):
        _patch_anyio(*anyio_threads())
        from_thread = importlib.import_module("anyio.from_thread")
        _for_guests(from_thread, "run")(lambda guest, _, function, *args, **more: _in_place(guest, function(*args)))
        _for_guests(from_thread, "run_sync")(lambda guest, _, function, *args, **more: function(*args))


def _in_place(guest: Guest, coroutine: Any) -> Any:
    """That works as long as it waits for nothing."""
    context = copy_context()
    try:
        for _ in range(_MOST_YIELDS):
            if context.run(coroutine.send, None) is not None:
                break
    except StopIteration as stop:
        return stop.value
    try:
        guest.refuse("A second event loop")
    finally:
        context.run(coroutine.close)


def _patch_anyio(backend: type, name: str) -> None:
    original = getattr(backend, name)

    async def in_place(function: Any, args: tuple[Any, ...], *more: Any, **options: Any) -> Any:
        if guest_here() is None:
            return await original(function, args, *more, **options)
        return copy_context().run(function, *args)

    setattr(backend, name, staticmethod(in_place))


# Chance.


class _RepeatingOS:
    """Takes the place of `os` in a module that makes ids of `os.urandom`. `secrets` keeps the real one."""

    def urandom(self, size: int) -> bytes:
        return os.urandom(size) if (guest := guest_here()) is None else _stream(guest).randbytes(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(os, name)


def _patch_chance() -> None:
    """The module's other functions are methods of one hidden instance, and draw through these."""
    vars(uuid)["os"] = _RepeatingOS()
    shared, originals = vars(random)["_inst"], {name: getattr(random, name) for name in _DRAWS}
    for name in _DRAWS:
        _for_guests(shared, name)(_seed if name == "seed" else functools.partial(_draw, name))
    patched = {id(it): _as_method(getattr(shared, name), shared) for name, it in originals.items()}
    for module in list(sys.modules.values()):  # the SDKs have done `from random import random`
        names = vars(module) if type(module) is ModuleType else {}
        names.update({name: patched[id(it)] for name, it in list(names.items()) if id(it) in patched})


def _as_method(function: Callable[..., Any], instance: object) -> MethodType:
    """As the original is, so that it has a `__self__` and can be pickled."""
    return MethodType(functools.wraps(function)(lambda _, *args, **kwargs: function(*args, **kwargs)), instance)


def _draw(name: str, guest: Guest, original: Any, *args: Any, **kwargs: Any) -> Any:
    return getattr(guest.family.seeded or _stream(guest), name)(*args, **kwargs)


def _seed(guest: Guest, original: Any, a: Any = None, version: int = 2) -> None:
    guest.family.seeded = None if a is None else random.Random(a)


def _stream(guest: Guest) -> random.Random:
    frames = (it for it in callers(sys._getframe()) if package_of(it) not in _NOT_THE_DRAWER)
    return guest.family.stream(next((it.f_code.co_name for it in frames if it.f_code.co_name not in _INLINED), ""))


# Other ways out of the process.


def _patch_ways_out() -> None:
    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event in REFUSED_TO_GUESTS and (guest := guest_here()) and _actor(sys._getframe().f_back):
            guest.refuse(REFUSED_TO_GUESTS[event])

    sys.addaudithook(audit)
    # A socket may have been connected before, and sending is not audited.
    for holder, name in (socket.socket, "send"), (socket.socket, "sendall"), (ssl.SSLSocket, "send"):
        _for_guests(holder, name)(_refusing("A socket"))


def _refusing(what: str) -> Callable[..., Any]:
    def refuse(guest: Guest, original: Any, *args: Any, **kwargs: Any) -> Any:
        return guest.refuse(what) if _actor(sys._getframe(2)) else original(*args, **kwargs)

    return refuse


def _actor(frame: FrameType | None) -> FrameType | None:
    """The innermost frame outside Python's own, if what it does is an act of the hosted code's."""
    frames = acting(frame)
    if frames and frames[0].f_code.co_name == "_write_to_self":  # so an ordinary loop is woken
        return None
    return next((it for it in frames if author(it) != "python"), frames[0] if frames else None)
