"""The far side of a model call. The SDK, the address and the key are used here, and none of them is recorded."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from attrs import evolve

from ...runtime import current_effect, effect
from ...runtime._core import Traits, advice
from .._agent._budget import SCOPE
from .._replies._attachments import Attachment
from ._address import Address, address_of, key_in, provider_of
from ._api import Query
from ._billing import beyond_estimate, counted, listed_tiers
from ._clients import Backend, connect, needs_responses
from ._connections import certificates, http_client
from ._errors import ModelError, cannot_take, explain, is_about_files, is_timeout, need
from ._lending import same_prompt, with_its_model
from ._price import Tiers
from ._prompt import Completion, Prompt
from ._quirks import Quirks, adapted, known_quirks
from ._secrets import KeyFilter, is_placeholder, reveal_setting, revealed, with_secrets, without_address
from ._sizes import most_tokens

if TYPE_CHECKING:
    from ._model import Model

UNRECORDED = ("extra_headers", "extra_query")

_LONGEST_ERROR = 600
_ADVICE = "It asks a real model: run it with live(), reuse a recording, or give it a script with with_policies()."
_LOOK_UP = Traits(advice=_ADVICE, lends=lambda recorded, new: False, local=True)
_REASONS_FIRST = re.compile(r"gpt-([5-9]|\d\d)")  # no earlier model needs the Responses API

# By the server's address. It is no field of the model, since a model may be recorded as a run's argument.
_LEARNT: WeakKeyDictionary["Model", dict[str, Quirks]] = WeakKeyDictionary()


class Endpoint:
    def __init__(self, model: "Model") -> None:
        self._model = model
        self._prefix, _, self._id = str(model.name).partition(":")
        self._key, self._url = "", ""  # of the call in hand, to blank in its errors

    @property
    def _learnt(self) -> dict[str, Quirks]:
        return _LEARNT.setdefault(self._model, {})

    # Marked as a model call so that a waiting run can resume after its model was changed.
    @_LOOK_UP
    @effect(name="model_price", model_call=True)
    def price(self, model: str) -> Tiers:
        return listed_tiers(self._model, model)

    @_LOOK_UP
    @effect(name="attachment_tokens", raises=ModelError, model_call=True)
    def tokens(self, model: str, attachment: Attachment) -> int:
        need("PIL" if attachment.media_type.startswith("image/") else "pypdf", provider_of(self._model).extra)
        return most_tokens(model, attachment)

    @Traits(advice=_ADVICE, lends=same_prompt, on_loan=with_its_model)
    @effect(name="model_call", raises=ModelError, model_call=True)
    async def call(self, model: str, prompt: Prompt, max_output_tokens: int, settings: dict[str, Any]) -> Completion:
        address = address_of(self._model)
        self._key, self._url = address.key, address.url
        query = self._query(address, prompt, max_output_tokens, settings)
        try:
            return await self._negotiate(address, query)
        except Exception as raised:
            error, timed_out = explain(raised, self._model.timeout), is_timeout(raised)
        if prompt.attachments and is_about_files(error):
            error = cannot_take(prompt.attachments, str(error), error.status)
        if error.billed and (used := beyond_estimate(query, timed_out)):
            error._tokens_used = used
        # Blanked before it is shortened, or half a key could remain.
        text = without_address(f"{error}{self._advice(error.status)}", self._url)
        text = text if is_placeholder(self._key) else text.replace(self._key, "[secret]")
        error.args = (text if len(text) <= _LONGEST_ERROR else f"{text[:_LONGEST_ERROR]}...",)
        raise error

    def _query(self, address: Address, prompt: Prompt, max_output: int, settings: dict[str, Any]) -> Query:
        model = self._model
        headers, parameters = (
            {key: reveal_setting(key, it) for key, it in model.settings.get(name, {}).items()} for name in UNRECORDED
        )
        return Query(
            model=self._id,
            prompt=prompt,
            max_output=max_output,
            settings=revealed(settings),
            headers=headers,
            parameters=parameters,
            native_tools=tuple(map(revealed, map(with_secrets, model.native_tools))),
            cache=model.cache,
            stream=model.stream,
            timeout=model.timeout,
            quirks=self._learnt.get(address.url) or known_quirks(self._prefix, self._id, address.url),
        )

    async def _negotiate(self, address: Address, query: Query) -> Completion:
        """A refusal that shows what the server wants costs nothing, so the request is sent again that way."""
        if await self._starts_with_responses(address, query):
            query = evolve(query, quirks=evolve(query.quirks, responses=True))
        tried: set[Quirks] = set()
        while True:
            tried.add(query.quirks)
            try:
                completion = await self._exchange(address, query)
            except Exception as raised:
                quirks = adapted(query.quirks, query.prompt, explain(raised, query.timeout))
                if quirks in tried:
                    raise
                query = evolve(query, quirks=quirks)
                continue
            used = completion.usage
            if used and used.output_tokens - used.reasoning_tokens > query.max_output:  # it ignores the newer name
                self._learnt[address.url] = evolve(query.quirks, max_tokens=True)
            elif len(tried) > 1:
                self._learnt[address.url] = query.quirks
            return completion

    async def _starts_with_responses(self, address: Address, query: Query) -> bool:
        if query.native_tools:  # Chat Completions has none
            return True
        effort = query.settings.get("reasoning_effort", query.prompt.effort)
        at_openai = self._prefix == "openai" and address.own_account and _REASONS_FIRST.match(self._id)
        if not (at_openai and query.prompt.tools) or address.url in self._learnt:
            return False
        return await asyncio.to_thread(needs_responses, self._id, effort)

    async def _exchange(self, address: Address, query: Query) -> Completion:
        model = self._model
        responses = provider_of(model).chat and query.quirks.responses and self._prefix != "openai-chat"
        backend = await current_effect().resources.get(
            (Endpoint, model, address, responses), lambda: _backend(model, address, responses)
        )
        self._key, self._url = self._key or key_in(backend.model), backend.url
        shown = model.stream and not SCOPE.get().muted
        emit = KeyFilter(self._key, query.meter.passing(current_effect().emit) if shown else lambda _: None)
        async with model._limit or nullcontext(), asyncio.timeout(model.timeout):
            asked = evolve(query, settings=_for_responses(query.settings)) if responses else query
            completion, tally = await backend.api.complete(asked, emit)
        emit.flush()
        return counted(model, completion, tally)

    def _advice(self, status: int | None) -> str:
        keys = provider_of(self._model).keys
        if status in (401, 403) and not self._key and self._model.client is None and keys:
            return f" No key was sent: {advice.GIVE_KEY} {keys[0]} does not go to a base_url."
        if status == 401:
            return " Check the key."
        if status and 300 <= status < 400:
            return " Redirects are not followed: give the final address as base_url."
        return f" {advice.CHECK_NAME}" if status == 404 else ""


@asynccontextmanager
async def _backend(model: "Model", address: Address, responses: bool) -> AsyncIterator[Backend]:
    """The first takes a second or two to import what it needs, for which the caller's loop must not wait."""
    if not certificates.cache_info().currsize:
        await asyncio.to_thread(lambda: need("httpx2", provider_of(model).extra) and certificates())
    backend = await asyncio.to_thread(connect, model, address, await http_client(), responses)
    async with backend.model if backend.has_own_pool else nullcontext():
        yield backend


def _for_responses(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings of an "openai:" model are Chat Completions', of which the Responses API has moved these."""
    moved = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
    kept = {name: it for name, it in settings.items() if name not in moved}
    return kept | {part: {field: settings[name]} for name, (part, field) in moved.items() if name in settings}
