"""The far side of a model call: the SDK, the address and the key, none of which is recorded."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ...runtime import current_effect, effect
from ...runtime._core import Traits, advice
from . import _anthropic, _openai
from ._errors import ModelError, extra, from_server, malformed
from ._lending import same_prompt
from ._price import Tiers, listed_price
from ._prompt import Completion, Prompt
from ._secrets import KeyFilter, check_url, encodable, is_placeholder, reveal, reveal_setting, without_address

if TYPE_CHECKING:
    from ._model import Model

PROTOCOLS: dict[str, Any] = {"openai": _openai, "anthropic": _anthropic}
UNRECORDED = ("extra_headers", "extra_query")

_LONGEST_ERROR = 600
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError)
_ADVICE = "It asks a real model: run it with live(), reuse a recording, or give it a script with with_policies()."


class Endpoint:
    def __init__(self, model: "Model") -> None:
        provider, _, self._id = model.name.partition(":")
        self._model, self._protocol, self._prefix = model, PROTOCOLS[provider], provider.upper()

    # Marked as a model call so that a waiting run can resume after its model was changed, at the new one's price.
    @Traits(advice=_ADVICE, lends=lambda recorded, new: False, local=True)
    @effect(name="model_price", model_call=True)
    def price(self, model: str) -> Tiers:
        return listed_price(self._protocol.NAME, self._id, self._url())

    @Traits(advice=_ADVICE, lends=same_prompt)
    @effect(name="model_call", raises=ModelError, model_call=True)
    async def call(self, model: str, prompt: Prompt, max_output_tokens: int, settings: dict[str, Any]) -> Completion:
        sdk = await self._sdk()
        client, key = await self._client(sdk)
        try:
            async with self._model._limit or nullcontext(), asyncio.timeout(self._model.timeout):
                return await self._exchange(client, key, self._request(prompt, max_output_tokens, settings))
        except Exception as raised:
            error = self._explain(raised, sdk, key)
        # Blanked before it is shortened, or half a key could remain.
        text = without_address(str(error), self._url())
        text = text if is_placeholder(key) else text.replace(key, "[secret]")
        error.args = (text if len(text) <= _LONGEST_ERROR else f"{text[:_LONGEST_ERROR]}...",)
        raise error

    def _url(self) -> str:
        given = self._model.base_url if self._model.client is None else getattr(self._model.client, "base_url", None)
        return str(given or self._account_url())

    def _account_url(self) -> str:
        """Where the environment's key is meant to go."""
        return os.environ.get(f"{self._prefix}_BASE_URL", "").strip() or str(self._protocol.HOME)

    async def _sdk(self) -> Any:
        name = self._protocol.NAME
        try:
            return _load(name) if name in _loaded and name in sys.modules else await asyncio.to_thread(_load, name)
        except ImportError as error:
            raise ModelError(str(error), "setup") from None

    async def _client(self, sdk: Any) -> tuple[Any, str]:
        if (own := self._model.client) is not None:
            keys = [reveal(key) for name in ("api_key", "auth_token") if (key := getattr(own, name, None))]
            return own.with_options(max_retries=0), keys[0] if keys else ""
        url = self._url()
        try:
            check_url(f"{self._prefix}_BASE_URL", url)
        except ValueError as error:
            raise ModelError(str(error), "setup") from None
        own_account = _origin(url) == _origin(self._account_url())
        argument, key = self._key(own_account)
        if not key and _origin(url) == _origin(self._protocol.HOME):
            raise ModelError(f"there is no key. Set {self._prefix}_API_KEY{advice.GIVE_KEY_OR_URL}.", "setup")

        def connect() -> Any:
            # With no key given, an SDK would take the environment's. A redirect would carry the key elsewhere.
            options = {argument: key or "none", "base_url": url, "max_retries": 0}
            options["http_client"] = sdk.DefaultAsyncHttpxClient(follow_redirects=False, verify=_certificates())
            if not own_account:
                options["default_headers"] = self._without_account_headers(sdk, key or "none")
            return self._protocol.new_client(sdk, own_account, **options)

        return await current_effect().resources.get((Endpoint, self._prefix, url, key), connect), key

    def _without_account_headers(self, sdk: Any, key: str) -> dict[str, Any]:
        """Undoes the headers that an SDK takes from the environment."""
        ours = {"authorization": f"Bearer {key}", "x-api-key": key}
        lines = os.environ.get(f"{self._prefix}_CUSTOM_HEADERS", "").split("\n")
        names = [line.partition(":")[0].strip() for line in lines if ":" in line]
        return {name: ours.get(name.lower(), sdk.omit) for name in names}

    def _key(self, own_account: bool) -> tuple[str, str]:
        argument, key = "api_key", self._model.api_key
        if key is None and own_account:
            found = ((name, os.environ.get(variable)) for variable, name in self._protocol.KEYS.items())
            argument, key = next(((name, value) for name, value in found if value), (argument, None))
        text = reveal(reveal(key or "").strip())
        if not (text.isascii() and text.isprintable()):
            raise ModelError("the key holds a character that no key has. Copy it again.", "setup")
        return argument, text

    def _request(self, prompt: Prompt, max_output: int, settings: dict[str, Any]) -> dict[str, Any]:
        model = self._model
        request = self._protocol.request(prompt, max_output, settings, model.stream)
        # In extra_body a setting reaches the server even if this SDK does not know it.
        request["extra_body"] = {name: _merged(request.get(name), value) for name, value in settings.items()}
        for name in UNRECORDED:
            request[name] = {key: reveal_setting(key, value) for key, value in model.settings.get(name, {}).items()}
        return {**encodable(request), "model": self._id, "timeout": model.timeout}

    async def _exchange(self, client: Any, key: str, request: dict[str, Any]) -> Completion:
        emit = KeyFilter(key, current_effect().emit if self._model.stream else lambda _: None)
        try:
            response = await self._protocol.method(client)(**request)
        except ValueError as error:
            if type(error).__name__ not in ("JSONDecodeError", "UnicodeDecodeError"):
                raise
            raise malformed(f"the reply is not JSON. {advice.CHECK_URL}") from None
        try:
            if request.get("stream"):
                async with response:
                    data = await self._protocol.assemble(_Dicts(response), emit)
                emit.flush()
            else:
                data = response.to_dict(warnings=False)
            completion: Completion = self._protocol.completion(data)
        except _MISSHAPEN:
            raise malformed(f"the reply is not in the provider's format. {advice.CHECK_URL}") from None
        return completion

    def _explain(self, error: Exception, sdk: Any, key: str) -> ModelError:
        import httpx2

        if isinstance(error, ModelError):
            return error
        cause = error.__cause__ if isinstance(error, sdk.APIConnectionError) else error
        if isinstance(cause, (httpx2.ConnectError, httpx2.ConnectTimeout)):
            why = "its certificate is not trusted" if "CERTIFICATE" in str(cause) else "check that it is running"
            return ModelError(f"cannot connect to the server: {why}, and {advice.CHECK_URL.lower()}.", "unavailable")
        if isinstance(cause, (TimeoutError, httpx2.TimeoutException)):
            return malformed(f"no whole reply came in {self._model.timeout:g} s (timeout=)")
        if isinstance(error, (sdk.APIConnectionError, httpx2.RequestError)):
            return malformed("the connection was lost")
        if isinstance(error, sdk.APIStatusError) and error.status_code != 200:
            stated = from_server(error.status_code, error.body, error.response.headers)
            stated.args = (f"{stated}{self._advice(error.status_code, key)}",)
            return stated
        if isinstance(error, sdk.APIError):
            return from_server(None, error.body or error.message, {})
        return ModelError(f"the SDK raised {type(error).__name__}: {error}", "setup")

    def _advice(self, status: int, key: str) -> str:
        if status in (401, 403) and not key and self._model.client is None:
            return f" No key was sent: {advice.GIVE_KEY} {self._prefix}_API_KEY does not go to a base_url."
        if status == 401:
            return " Check the key."
        if 300 <= status < 400:
            return " Redirects are not followed: give the final address as base_url."
        return f" {advice.CHECK_NAME}" if status == 404 else ""


class _Dicts:
    """A stream's events as plain data. A generator here would be left for the collector to close."""

    def __init__(self, stream: Any) -> None:
        self._next = stream.__anext__

    def __aiter__(self) -> AsyncIterator[dict[str, Any]]:
        return self

    async def __anext__(self) -> dict[str, Any]:
        return dict((await self._next()).to_dict(warnings=False))


_loaded: set[str] = set()


def _load(name: str) -> Any:
    """The first call takes a second or two, for which the caller's loop must not wait."""
    sdk = extra(name, name)
    if name not in _loaded:
        extra(f"{name}.resources", name)
        _certificates()
        _loaded.add(name)
    return sdk


@cache
def _certificates() -> Any:
    """Loaded once, not for each run's client."""
    import httpx2

    return httpx2.create_ssl_context()


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url.lower())
    return parts.scheme, parts.netloc.removesuffix(":443" if parts.scheme == "https" else ":80")


def _merged(ours: Any, theirs: Any) -> Any:
    """A setting adds to the request's own part of that name, such as its tools."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours | theirs
    return ours + theirs if isinstance(ours, list) and isinstance(theirs, list) else theirs
