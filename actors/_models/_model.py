"""A real model as a policy."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from attrs import field, frozen

from ...runtime import Secret
from ...runtime._core import check_count, check_seconds
from .._agent._view import View
from .._replies._actions import Reply
from ._attempts import Trim, answer
from ._endpoint import PROTOCOLS
from ._price import Price, as_price
from ._secrets import check_url

_OWN_SETTINGS = {
    "model": "the model's name",
    "messages": "the agent's instructions",
    "stream": "stream=",
    "timeout": "timeout=",
    "api_key": "api_key=",
    "base_url": "base_url=",
    "max_completion_tokens": "max_output_tokens=",
    "n": "several agents",
}


def _fallback(model: "Model | str | None") -> "Model | None":
    return model if model is None or isinstance(model, Model) else Model(model)


def _settings(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    if settings is not None and not isinstance(settings, Mapping):
        raise TypeError(f"settings is a mapping, as in settings={{'top_p': 0.9}}, not a {type(settings).__name__}.")
    given = dict(settings or {})
    given |= given.pop("extra_body", {})
    if taken := [name for name in given if name in _OWN_SETTINGS]:
        raise ValueError(f"{taken[0]!r} cannot be among the settings. Use {_OWN_SETTINGS[taken[0]]}.")
    return given


@frozen(eq=False, repr=False)
class Model:
    """A policy that asks a model, named as "openai:NAME" or "anthropic:NAME".

    `base_url` reaches any compatible server, which gets `api_key` but never the environment's key.
    `settings` go into each request as they are. `max_in_flight` holds for all runs that use this
    model; give several models one `asyncio.Semaphore` to share it. `trim` is given the history
    while a prompt is too long, and returns the notes to keep.
    """

    name: str
    base_url: str | None = field(default=None, kw_only=True)
    api_key: Secret | str | None = field(default=None, kw_only=True)
    client: Any = field(default=None, kw_only=True)
    temperature: float | None = field(default=None, kw_only=True)
    max_output_tokens: int = field(default=4096, kw_only=True)
    max_context_tokens: int | None = field(default=None, kw_only=True)
    trim: Trim | None = field(default=None, kw_only=True)
    settings: Mapping[str, Any] = field(default=None, kw_only=True, converter=_settings)
    send_schema: bool = field(default=True, kw_only=True)
    stream: bool = field(default=False, kw_only=True)
    price: Price | None = field(default=None, kw_only=True, converter=as_price)
    timeout: float = field(default=600.0, kw_only=True)
    retries: int = field(default=3, kw_only=True)
    backoff: float = field(default=0.5, kw_only=True)
    fallback: "Model | None" = field(default=None, kw_only=True, converter=_fallback)
    max_in_flight: int | AbstractAsyncContextManager[Any] | None = field(default=None, kw_only=True)
    _limit: AbstractAsyncContextManager[Any] | None = field(default=None, init=False)

    def __attrs_post_init__(self) -> None:
        self._check_endpoint()
        self._check_figures()
        if self.trim is not None and not callable(self.trim):
            raise TypeError("trim is a function of the history, as in trim=lambda notes: notes[1:].")
        limit = self.max_in_flight
        if limit is not None and not isinstance(limit, AbstractAsyncContextManager):
            check_count("max_in_flight", limit)
            limit = Limit(limit)
        object.__setattr__(self, "_limit", limit)

    def _check_endpoint(self) -> None:
        provider, _, id = self.name.partition(":") if isinstance(self.name, str) else ("", "", "")
        if provider not in PROTOCOLS or not id or id != id.strip():
            raise ValueError(
                f'{self.name!r} is not a model\'s name. Write "openai:NAME" or "anthropic:NAME"; '
                'for Ollama, vLLM or llama.cpp, Model("openai:NAME", base_url=...).'
            )
        if self.base_url is not None:
            check_url("base_url", self.base_url)
        if not isinstance(self.api_key, (Secret, str, type(None))):
            raise TypeError(f"api_key is text or a Secret, not {type(self.api_key).__name__}.")
        if self.client is None:
            return
        if self.base_url is not None or self.api_key is not None:
            raise ValueError("A client has its own address and key. Leave out base_url and api_key, or the client.")
        if not hasattr(self.client, "__aenter__") or hasattr(self.client, "chat") != (provider == "openai"):
            wanted = "AsyncOpenAI" if provider == "openai" else "AsyncAnthropic"
            raise TypeError(f"The client of {self.name} must be an {wanted}, not {type(self.client).__name__}.")

    def _check_figures(self) -> None:
        check_count("max_output_tokens", self.max_output_tokens)
        check_count("max_tokens", self.settings.get("max_tokens", 1))
        check_count("retries", self.retries, 0)
        check_seconds("backoff", self.backoff)
        check_seconds("timeout", self.timeout)
        if not 0 < self.timeout < math.inf:
            raise ValueError(f"timeout must be a number of seconds above zero, not {self.timeout!r}.")
        if self.max_context_tokens is not None:
            check_count("max_context_tokens", self.max_context_tokens)
        heat = self.temperature
        if heat is not None and (type(heat) not in (int, float) or not 0 <= heat < math.inf):
            raise ValueError(f"temperature must be a number, zero or more, not {heat!r}.")

    async def __call__(self, view: View) -> Reply:
        return await answer(self, view)

    def __repr__(self) -> str:
        return f"Model({self.name!r})"


class Limit:
    """A fair semaphore that works across event loops and threads, since one model may serve runs in any of them."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._holders = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        with self._lock:
            if self._holders < self._size:
                self._holders += 1
                return
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
        try:
            await turn
        except BaseException:
            with self._lock:
                if turn in self._waiting:
                    self._waiting.remove(turn)
                    raise
            self._release()  # the place had been handed over already
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        with self._lock:
            if not self._waiting:
                self._holders -= 1
                return
            turn = self._waiting.popleft()
        turn.get_loop().call_soon_threadsafe(_wake, turn)

    def __reduce__(self) -> tuple[Any, ...]:
        return Limit, (self._size,)


def _wake(turn: asyncio.Future[None]) -> None:
    if not turn.done():
        turn.set_result(None)
