"""What we change in a client of OpenAI's or Anthropic's SDK, so that a request is what the manual says it is."""

from collections.abc import Awaitable, Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from attrs import Factory, define

from ._errors import from_sdk, from_server
from ._secrets import encodable

_ADDED = "callboard"
_DEFAULT = "stream", False


def as_we_need(client: Any, own_account: bool = True) -> Any:
    """A copy that does not retry, adds settings to the request, and takes a reply with no count of tokens."""
    copy = client.with_options(max_retries=0)
    copy.post = partial(_post, copy.post)
    if not own_account:  # OpenAI's SDK has taken these from the environment
        copy.organization = copy.project = copy.admin_api_key = None
    return copy


def is_ours(client: Any) -> bool:
    return getattr(getattr(client, "post", None), "func", None) is _post


def is_unwrapped(method: Any) -> bool:
    """False if a tracer or a mock stands before one of OpenAI's methods, and so may read its arguments."""
    function = method.__func__ if type(method) is MethodType else None
    return type(function) is FunctionType and str(function.__globals__.get("__name__")).startswith("openai.")


@define
class Extras:
    """What passes Pydantic AI by: on the way out, since it would drop some, and on the way back."""

    fields: dict[str, Any] = Factory(dict)
    parameters: dict[str, str] = Factory(dict)  # of the URL
    usage: dict[str, Any] = Factory(dict)  # as the server wrote it

    def as_body(self) -> dict[str, Any]:
        return {_ADDED: self}


async def _post(post: Callable[..., Awaitable[Any]], path: str, *, body: Any, options: Any, **rest: Any) -> Any:
    body = {name: it for name, it in (body | (options.get("extra_json") or {})).items() if (name, it) != _DEFAULT}
    extras = body.pop(_ADDED, Extras())
    fields, parameters = encodable([extras.fields, extras.parameters])
    body |= {name: _merged(body.get(name), it) for name, it in fields.items()}
    options = {**options, "extra_json": None, "params": {**options.get("params", {}), **parameters}}
    try:
        reply = await post(path, body=body, options=options, **rest)
    except (TypeError, ValueError) as error:
        if type(error).__name__ in ("JSONDecodeError", "UnicodeDecodeError"):
            raise
        raise from_sdk(error) from None  # nothing was sent
    if "/chat/completions" in path:
        return reply
    return _Stream(reply, extras) if rest.get("stream") else _noted(reply, extras)


def _merged(ours: Any, theirs: Any) -> Any:
    """A setting adds to the request's own part of that name, such as its tools."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours | theirs
    if not (isinstance(ours, list) and isinstance(theirs, list)):
        return theirs
    names = {it.get("name") for it in theirs if isinstance(it, dict)} - {None}
    return [it for it in ours if not (isinstance(it, dict) and it.get("name") in names)] + theirs


def _noted(reply: Any, extras: Extras) -> Any:
    """Keeps the usage of a reply or an event. Anthropic's may lack it, which Pydantic AI cannot do without."""
    if (usage := getattr(reply, "usage", None)) is not None:
        extras.usage |= {name: it for name, it in usage.to_dict(warnings=False).items() if it is not None}
    elif type(reply).__name__ in ("BetaMessage", "BetaRawMessageDeltaEvent"):
        from anthropic.types.beta import BetaUsage

        reply.usage = BetaUsage(input_tokens=0, output_tokens=0)
    # An event's own error may be only that of one of the provider's tools.
    if (error := getattr(reply, "error", None)) and not type(reply).__name__.endswith("Event"):
        raise from_server(None, {"error": error.to_dict() if hasattr(error, "to_dict") else error}, {})
    return reply


class _Stream:
    def __init__(self, stream: Any, extras: Extras) -> None:
        self._stream, self._extras, self.close, self.response = stream, extras, stream.close, stream.response

    def __aiter__(self) -> "_Stream":
        return self

    async def __anext__(self) -> Any:
        event = await anext(self._stream)
        _noted(getattr(event, "message" if event.type == "message_start" else "response", event), self._extras)
        return event

    async def __aenter__(self) -> "_Stream":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
