"""A real model as a policy. Its turn fits the prompt, reserves the cost, calls, retries and falls back."""

import asyncio
import math
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from attrs import evolve, field, frozen

from ...runtime import Secret
from ...runtime._core import check_count, check_seconds, current_kernel, record_event
from .. import _stored as stored
from .._agent._budget import FREE, SCOPE, BudgetExceeded, Usage, spend
from .._agent._view import Note, View
from .._replies._actions import Reply
from ._endpoint import PROTOCOLS, UNRECORDED, Endpoint
from ._errors import ModelError, malformed
from ._price import Price, Tiers, as_price, cost
from ._prompt import Completion, prompt_of, reply_of, size, tokens_in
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
_LONGEST_WAIT = 60.0
_TOOL_PREAMBLE = 800  # tokens that a provider may add to explain tools and schemas to its model
_WHOLE = {"stop", "tool_calls", "function_call", "end_turn", "stop_sequence", "tool_use", "eos", "eos_token"}
_CUT_OFF = {"length", "max_tokens", "pause_turn", "model_context_window_exceeded", "schema_enforcement_failed"}
_REFUSED = {"refusal": "the model refused", "content_filter": "the provider's filter stopped the reply"}
_NO_TEMPERATURE = re.compile(r"(?=.*temperature).*(unsupported|not support|deprecated)", re.I | re.S)
Trim = Callable[[Sequence[Note]], Iterable[Note]]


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
        return await _answer(self, view)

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


async def _answer(model: Model, view: View) -> Reply:
    try:
        return await _Attempts(model, view).run()
    except ModelError as error:
        error.args = (f"{model.name}: {error}",)
        # A missing key or extra is a mistake that a fallback would only hide.
        if model.fallback is None or error.kind == "setup":
            raise
        record_event(stored.FLAG, f"{view.agent} fell back on {model.fallback.name}. {error}")
    return await _answer(model.fallback, view)


class _Prices(dict[tuple[Model, str], Tiers]):
    """For each actor, so that who looks one up does not depend on who comes first."""


class _Attempts:
    def __init__(self, model: Model, view: View) -> None:
        self.model, self.view, self.endpoint = model, view, Endpoint(model)
        self.shown, self.prompt = view, prompt_of(view, model.name, model.send_schema)
        self.settings = {name: value for name, value in model.settings.items() if name not in UNRECORDED}
        if model.temperature is not None:
            self.settings["temperature"] = model.temperature
        self.max_output: int = self.settings.get("max_tokens", model.max_output_tokens)

    async def run(self) -> Reply:
        model, failures = self.model, 0
        if model.max_context_tokens is not None:
            self._shorten(model.max_context_tokens)
            if (needed := tokens_in(self.prompt.size)) > model.max_context_tokens:
                raise self._too_long(f"It has about {needed} tokens; max_context_tokens is {model.max_context_tokens}.")
        tiers = await self._price()
        while True:
            try:
                return self._read(await self._attempt(tiers))
            except ModelError as error:
                wait = 0.0
                if error.kind != "unavailable":
                    self._mend(error)
                elif (failures := failures + 1) > model.retries:
                    error.args = (f"{error} Gave up after {failures} attempts.",) if model.retries else error.args
                    raise
                else:
                    own = model.backoff * 2 ** min(failures - 1, 30)
                    wait = min(_LONGEST_WAIT, own if error.retry_after is None else error.retry_after)
                record_event(stored.RETRY, self.view.agent, model.name, float(wait), str(error))
            await asyncio.sleep(wait)

    async def _price(self) -> Tiers:
        if self.model.price is not None:
            return ((0, self.model.price),)
        kernel = current_kernel("A model")
        prices, key = kernel.local(_Prices), (self.model, kernel.current.path)
        if key not in prices:
            prices[key] = await self.endpoint.price(self.model.name)
        return prices[key]

    async def _attempt(self, tiers: Tiers) -> Completion:
        prompt, came = self.prompt, list[str]()
        bill = spend(self._reservation(tiers))
        job = SCOPE.get().job if self.view.expects is str else None
        kept: Any = job and job.kept

        def on_chunk(text: str) -> None:
            came.append(text)
            if job is not None:
                job.kept = text if len(came) == 1 else job.kept + text

        try:
            completion = await self.endpoint.call.stream(
                on_chunk, self.model.name, prompt, self.max_output, self.settings
            )
        except asyncio.CancelledError:  # the reservation stands, since nobody knows what the provider will charge
            if came:
                record_event(stored.INCOMPLETE, self.view.agent, "".join(came))
            raise
        except BudgetExceeded:  # the call was lost in a crash, and there is no room for another
            raise
        except Exception as error:
            usage = self._estimate("".join(came)) if getattr(error, "billed", False) else Usage()
            bill.settle(evolve(usage, model_calls=1, usd=cost(tiers, usage)))
            if job is not None:
                job.kept = kept
            if isinstance(error, ConnectionError):  # from a stand-in, or injected by a search
                raise ModelError(str(error), "unavailable") from None
            raise
        if job is not None:
            job.kept = kept
        usage = completion.usage or self._estimate(completion.text + "".join(c.arguments for c in completion.calls))
        bill.settle(evolve(usage, model_calls=1, usd=cost(tiers, usage, completion.cache_written)))
        return completion

    def _reservation(self, tiers: Tiers) -> Usage:
        """Tokens are estimated. Dollars are reserved for the worst case, so that a cap on them holds."""
        prompt, size = self.prompt, self.prompt.size
        most = size + (_TOOL_PREAMBLE if prompt.tools or prompt.schema else 0)
        worst = Usage(input_tokens=most, output_tokens=self.max_output)
        usd = max(cost(tiers, worst) or FREE, cost(tiers, worst, most) or FREE) if tiers else None
        return Usage(model_calls=1, input_tokens=tokens_in(size), output_tokens=self.max_output, usd=usd)

    def _estimate(self, written: str) -> Usage:
        return Usage(input_tokens=tokens_in(self.prompt.size), output_tokens=tokens_in(size(written)))

    def _read(self, completion: Completion) -> Reply:
        finish, said = completion.finish, completion.text.strip()
        if finish in _REFUSED:
            reason = f": {said[:300]}" if said and finish == "refusal" else "."
            raise ModelError(_REFUSED[finish] + reason, "refused")
        if finish not in _WHOLE and finish not in _CUT_OFF:
            raise malformed(f"the reply ended with {finish[:40]!r}, and so may not be whole")
        if finish in _WHOLE and not (said or completion.calls):
            raise malformed("the reply was empty")
        return reply_of(completion, self.prompt, self.view, self.model.name, finish in _WHOLE)

    def _mend(self, error: ModelError) -> None:
        """Changes the request so that the server may take it, or raises."""
        if error.kind == "too_long":
            if not self._shorten(tokens_in(self.prompt.size) * 3 // 4):
                # Only the text is recorded, and a stand-in's may begin in any way.
                raise self._too_long(str(error).replace("the", "The", 1)) from None
        elif error.status == 400 and "temperature" in self.settings and _NO_TEMPERATURE.match(str(error)):
            del self.settings["temperature"]
            record_event(stored.FLAG, f"{self.model.name} takes no temperature, so {self.view.agent} asks without one.")
        else:
            raise error

    def _shorten(self, tokens: int) -> bool:
        """Applies the caller's rule until the prompt fits, or shrinks no more. True if it shrank at all."""
        model, before = self.model, self.prompt.size
        left = before
        while model.trim is not None and tokens_in(left) > tokens:
            shown = _trimmed(self.shown, model.trim)
            prompt = prompt_of(shown, model.name, model.send_schema)
            if (_length(shown), prompt.size) >= (_length(self.shown), left):
                break
            self.shown, self.prompt, left = shown, prompt, prompt.size
        return left < before

    def _too_long(self, detail: str) -> ModelError:
        fix = "Shorten the task and inputs" if self.model.trim else "Give a rule, as in trim=lambda notes: notes[1:]"
        return ModelError(f"the prompt is too long. {detail} {fix}, or use a model that takes more.", "too_long")


def _length(view: View) -> int:
    return len(view.conversation) + len(view.history)


def _trimmed(view: View, rule: Trim) -> View:
    """Shortens a history by the caller's rule, and keeps each tool call with its results."""
    parts = view.conversation, view.history[: view.since], view.history[view.since :]
    places = {id(note): place for place, part in enumerate(parts) for note in part}
    given = rule((*view.conversation, *view.history))
    notes = list(given) if isinstance(given, Iterable) else None
    if notes is None or not all(isinstance(note, Note) for note in notes):
        raise TypeError("A trim rule returns the notes to keep, as in trim=lambda notes: notes[1:].")
    kept: tuple[list[Note], ...] = [], [], []
    place = 0
    for note in _whole_exchanges(notes):
        # A note of the rule's own making, such as a summary, stays beside the one before it.
        place = max(place, places.get(id(note), 1 if _call_ids(note) else 0))
        kept[place].append(note)
    return evolve(view, conversation=tuple(kept[0]), history=(*kept[1], *kept[2]), since=len(kept[1]))


def _call_ids(note: Note) -> set[str]:
    return {call.id for call in note.value.calls} if note.kind == "reply" and isinstance(note.value, Reply) else set()


def _whole_exchanges(notes: list[Note]) -> list[Note]:
    kept: list[Note] = []
    for index, note in enumerate(notes):
        ids = _call_ids(note)
        results = notes[index + 1 : index + 1 + len(ids)]
        if not note.call_id and {result.call_id for result in results} == ids:
            kept += [note, *results]
    return kept
