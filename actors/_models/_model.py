"""A real model as a policy: its options, and the checks on them."""

import math
import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, get_args

from attrs import field, frozen

from ...runtime import Secret
from ...runtime._core import check_count, check_seconds
from .. import _stored as stored
from .._agent._view import View
from .._replies._actions import Reply
from ._limit import Limit
from ._price import Price, as_price
from ._providers import PROVIDERS, is_model_object
from ._secrets import check_url
from ._trimming import Trim
from ._turn import answer

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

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
# Pydantic AI has others, which need the caller's help, give no text, or spend what the usage leaves out.
_NATIVE_TOOLS = ("web_search", "web_fetch", "code_execution", "file_search", "mcp_server")
# What marks the client of each SDK, and its class.
_CLIENTS = {
    "openai": ("chat", "an AsyncOpenAI"),
    "anthropic": ("messages", "an AsyncAnthropic"),
    "google": ("aio", "a google.genai.Client"),
}


def _fallback(model: Any) -> "Model | None":
    return model if model is None or isinstance(model, Model) else Model(model)


def _settings(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    if settings is not None and not isinstance(settings, Mapping):
        raise TypeError(f"settings is a mapping, as in settings={{'top_p': 0.9}}, not a {type(settings).__name__}.")
    given = dict(settings or {})
    given |= given.pop("extra_body", {})
    if taken := [name for name in given if name in _OWN_SETTINGS]:
        raise ValueError(f"{taken[0]!r} cannot be among the settings. Use {_OWN_SETTINGS[taken[0]]}.")
    return given


def _native_tools(tools: Iterable[Any]) -> tuple[dict[str, Any], ...]:
    """As plain data, so that a replay needs no class of Pydantic AI's."""
    given: list[Any] = list(tools) if isinstance(tools, (list, tuple)) else [None]
    plain: list[Any] = [{"kind": it} if isinstance(it, str) else getattr(it, "__dict__", it) for it in given]
    if not all(isinstance(it, Mapping) and isinstance(it.get("kind"), str) for it in plain):
        raise TypeError('native_tools is a list, as in ["web_search"] or [{"kind": "web_search", "max_uses": 3}].')
    for tool in plain:
        if tool["kind"] not in _NATIVE_TOOLS:
            raise ValueError(f"A native tool is one of {', '.join(_NATIVE_TOOLS)}, not {tool['kind']!r}.")
        if tool.get("max_uses") is not None:
            check_count("max_uses", tool["max_uses"])
    return tuple(map(dict, plain))


@stored.model
@frozen(eq=False, repr=False)
class Model:
    """A policy that asks a model, named as in "openai:NAME" or "anthropic:NAME", or given as one of Pydantic AI's.

    A model object is recorded as "system:model_name", and its SDK's own retries are switched off.

    Where the request goes:
    - `base_url` reaches any compatible server, which gets `api_key` (text or a `Secret`) but never the
      environment's key. A short word such as "ollama" counts as a placeholder and is not blanked in replies, unless
      it is a `Secret`.
    - `client` is your own `AsyncOpenAI`, `AsyncAnthropic` or `google.genai.Client`, as for Azure, Bedrock or a
      login profile. Its own retries are not used, it may follow redirects, and it is left open.

    What the request holds:
    - `max_output_tokens` includes reasoning. The calls of a reply that is cut off are not run, and the agent asks
      again.
    - `temperature` is dropped, with a `flag` event, if the server takes none. For the newest Gemini models,
      Pydantic AI drops it without one.
    - `effort` is "none", "minimal", "low", "medium", "high", "xhigh" or "max". It is put in the model's nearest
      terms. If Pydantic AI does not know the model to reason, a server with one of OpenAI's protocols gets the word
      as it is. An older Claude gets at least 1,024 tokens to reason in, and beyond that at most three quarters of
      `max_output_tokens`.
    - `cache` is True for the provider's usual time, or "1h". Chat Completions has no field for it, so reach Claude
      as "anthropic:" or "openrouter:".
    - `native_tools` are names, mappings with `kind` and the options of Pydantic AI's class, or objects of that
      class. Only their kinds are recorded. A model that lacks one fails. A turn that Anthropic pauses is continued
      up to ten times, and each piece is a model call.
    - `send_schema=False` leaves the reply's type to the prompt, which always describes it. Otherwise it also goes
      as a strict schema, or as a loose one for a type such as `dict`. Anthropic gets no loose or recursive schema.
    - `settings` are further fields, sent as they are. A mapping or a list adds to the request's own part of that
      name. They are recorded, except for `extra_headers`, `extra_query`, a `Secret`, and any `authorization`,
      `authorization_token` or `api_key` within them.
    - Where Pydantic AI makes the request, `settings` also takes its settings for that provider, such as
      `anthropic_betas`. With "google:", a provider that has its own SDK, or a model object, it takes the portable
      ones too, such as `top_p` and `seed`, but not `extra_query`.
    - When "openai:" switches to the Responses API, the settings `reasoning_effort` and `verbosity` move to their
      places there.

    Long prompts: `trim` is given the notes of the conversation and the agent's history, oldest first, and returns
    those to keep. It may shorten them or add a summary. It is applied again while the prompt is over
    `max_context_tokens`, at four bytes a token plus the attachments, and when the server finds it too long. A call
    and its results are kept or dropped together. Instructions, the task and a pattern's inputs are never trimmed.

    `max_in_flight` holds for all runs in the process that use this model. To share one limit among the models of
    one event loop, give each the same `asyncio.Semaphore`. `stream` makes a `chunk` event of each piece of text.

    See `help(ModelError)` for `timeout`, `retries`, `backoff` and `fallback`, and `help(Price)` for `price`.
    """

    name: str | Any  # a model object becomes the client, and gives the name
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
    effort: Effort | None = field(default=None, kw_only=True)
    cache: bool | Literal["1h"] = field(default=False, kw_only=True)
    native_tools: tuple[dict[str, Any], ...] = field(default=(), kw_only=True, converter=_native_tools)
    _limit: AbstractAsyncContextManager[Any] | None = field(default=None, init=False)

    def __attrs_post_init__(self) -> None:
        given: Any = self.name
        if is_model_object(given) and self.client is None:
            if type(given).__name__ == "FallbackModel":
                raise TypeError("Each call must be recorded and priced by its own model. Use Model(a, fallback=b).")
            object.__setattr__(self, "client", given)
            object.__setattr__(self, "name", f"{given.system}:{given.model_name}")
        self._check_name()
        self._check_endpoint()
        self._check_figures()
        self._check_offers()
        if self.trim is not None and not callable(self.trim):
            raise TypeError("trim is a function of the history, as in trim=lambda notes: notes[1:].")
        limit = self.max_in_flight
        if limit is not None and not isinstance(limit, AbstractAsyncContextManager):
            check_count("max_in_flight", limit)
            limit = Limit(limit)
        object.__setattr__(self, "_limit", limit)

    def _check_name(self) -> None:
        prefix, _, id = self.name.partition(":") if isinstance(self.name, str) else ("", "", "")
        if not (prefix in PROVIDERS or is_model_object(self.client)) or not id or id != id.strip():
            raise ValueError(
                f'{self.name!r} is not a model\'s name. Write "openai:NAME", "anthropic:NAME" or "google:NAME", '
                'or use another of the manual\'s prefixes; for a local server, Model("openai:NAME", base_url=...).'
            )
        if prefix == "ollama" and not (self.base_url or self.client or os.environ.get("OLLAMA_BASE_URL")):
            raise ValueError(f'{self.name} needs its server, as in base_url="http://localhost:11434/v1".')

    def _check_endpoint(self) -> None:
        if self.base_url is not None:
            check_url("base_url", self.base_url)
        if not isinstance(self.api_key, (Secret, str, type(None))):
            raise TypeError(f"api_key is text or a Secret, not {type(self.api_key).__name__}.")
        if self.client is None:
            return
        if self.base_url is not None or self.api_key is not None:
            raise ValueError("A client has its own address and key. Leave out base_url and api_key, or the client.")
        if is_model_object(self.client):
            return
        sdk = PROVIDERS[self.name.partition(":")[0]].extra
        mark, wanted = _CLIENTS[sdk]
        if not hasattr(self.client, mark) or not (sdk == "google" or hasattr(self.client, "__aenter__")):
            raise TypeError(f"The client of {self.name} must be {wanted}, not {type(self.client).__name__}.")

    def _check_offers(self) -> None:
        if self.effort is not None and self.effort not in get_args(Effort):
            raise ValueError(f"effort is one of {', '.join(get_args(Effort))}, not {self.effort!r}.")
        if not isinstance(self.cache, bool) and self.cache != "1h":
            raise ValueError(f'cache is True, False or "1h", not {self.cache!r}.')
        if self.native_tools and self.name.startswith("openai-chat:"):
            raise ValueError('Chat Completions has no native tools. Write "openai-responses:NAME".')
        if self.price is None or not (self.price.input or self.price.output):
            return
        if self.price.search is None and any(tool["kind"] == "web_search" for tool in self.native_tools):
            raise ValueError("A web search has a fee. State it, as in Price(2, 8, search=0.01), or leave out price.")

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
