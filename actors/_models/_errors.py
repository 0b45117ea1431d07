"""What can go wrong at a provider, sorted by what to do about it."""

import importlib
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, Literal

from ...runtime import CallboardError
from ...runtime._core import advice
from .._replies._attachments import Attachment

Kind = Literal["setup", "unavailable", "rejected", "too_long", "refused"]

_TOO_LONG = re.compile(
    r"context[_ ](length|size|window|limit)|prompt is too long|maximum (context|prompt length)|request_too_large"
    r"|input token count.* exceeds|reduce the length of the messages",
    re.I,
)
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError, AssertionError)
# As words of their own: not within the name of a tool or a model.
_ABOUT_FILES = re.compile(
    r"(?<![\w/-])(images?|image_url|input_(image|file)|file_data|vision|multi-?modal|pdfs?|documents?|files?)(?![\w-])"
    r"|content.*must be a string",
    re.I,
)
_LASTING_TYPES = re.compile("invalid_request|authentication|permission|not_found|billing")


class ModelError(CallboardError):
    """A model gave no answer. Only the kind "unavailable" is worth another attempt.

    `kind` is one of these:
    - "unavailable": the status 408, 409, 429 or 5xx, no connection, the model's `timeout`, or a reply that is
      malformed, empty or unfinished. A model that is silent after a tool's result is told so in the next attempt.
    - "rejected": any other status, `insufficient_quota`, a file that the model cannot take, or reasoning that used
      up `max_output_tokens`.
    - "refused": a refusal, or a content filter.
    - "too_long": the prompt is too long. With `trim`, it is shortened and sent again.
    - "setup": a missing key or extra, or an option that cannot work.

    A server's `x-should-retry` header overrules its status.

    A `Model` tries again up to `retries` times. It waits as long as the server's `retry-after-ms`, `retry-after` or
    `retryDelay` says, or else for `backoff` seconds, doubled each time. No wait is over 60 seconds. Each attempt is
    a `model_call` effect, and a `retry` event follows one that is tried again.

    After any kind but "setup", the model's `fallback` is asked, with a `flag` event. Without one the agent stops as
    "failed", and this error's text is its reason.
    """

    _tokens_used: Mapping[str, Any] = MappingProxyType({})  # the tokens of a call that broke off, where they are known

    def __init__(
        self, text: str, kind: Kind, status: int | None = None, retry_after: float | None = None, billed: bool = False
    ) -> None:
        super().__init__(text)
        self.kind, self.status, self.retry_after = kind, status, retry_after
        self.billed = billed  # the provider may have done work that it did not report

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.kind, self.status, self.retry_after, self.billed), vars(self)


def extra(module: str, name: str) -> Any:
    """Imports a module that the extra `name` installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(
            f'This needs the "{name}" extra. In Callboard\'s folder, run: pip install ".[{name}]"'
        ) from None


def need(module: str, name: str) -> Any:
    """`extra`, for a model."""
    try:
        return extra(module, name)
    except ImportError as error:
        raise ModelError(str(error), "setup") from None


def malformed(what: str) -> ModelError:
    return ModelError(f"{what}.", "unavailable", billed=True)


def cannot_take(attachments: Iterable[Attachment], detail: str = "", status: int | None = None) -> ModelError:
    labels = ", ".join(dict.fromkeys(map(str, attachments)))
    fix = "Use a model that takes such files, or give their content as text."
    return ModelError(f"it cannot take {labels}{f': {detail}' if detail else '.'} {fix}", "rejected", status)


def is_about_files(error: ModelError) -> bool:
    """Local servers say it with a 500, which another attempt would not cure."""
    stated = error.status in (400, 404, 415, 422, 500) and error.kind != "too_long"
    return stated and bool(_ABOUT_FILES.search(str(error))) and "schema" not in str(error).lower()


def is_timeout(error: BaseException) -> bool:
    """As against a server's own 408 or 504."""
    late = _classes(error) & {"TimeoutError", "TimeoutException", "ModelTimeoutError"}
    return bool(late) and not hasattr(error, "status_code")


def is_lost_connection(error: BaseException) -> bool:
    return bool(_classes(error) & {"APIConnectionError", "RequestError", "ModelConnectionError"})


def checked_text(value: object) -> str:
    if not isinstance(value, str):
        raise malformed("the reply is not in the provider's format")
    return value


def from_server(status: int | None, body: Any, headers: Mapping[str, str]) -> ModelError:
    """The error that a server stated: with a status, or with none in the middle of a reply."""
    body = body[0] if isinstance(body, list) and body else body  # as Gemini wraps it
    detail = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(detail, dict):
        detail = {"message": "" if not isinstance(detail, str) or detail.lstrip().startswith("<") else detail}
    said = str(detail.get("message") or detail.get("detail") or "").strip()
    if isinstance(more := detail.get("metadata"), dict) and more.get("raw"):  # OpenRouter's, from the model's host
        said = f"{said}: {more['raw']}"
    labels = f"{detail.get('type')} {detail.get('code')}"
    text = f"the server answered {status}" if status else "the server broke off with an error"
    text += f": {said.rstrip('.')}." if said else "."
    passing = status in (408, 409, 429) or status >= 500 if status else not _LASTING_TYPES.search(labels)
    passing = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing)
    if "insufficient_quota" in labels:
        return ModelError(text, "rejected", status, billed=status is None)
    if status == 413 or (status != 429 and _TOO_LONG.search(f"{labels} {said}")):
        return ModelError(text, "too_long", status)
    if passing:
        return ModelError(text, "unavailable", status, _retry_after(headers, detail), billed=status is None)
    filtered = "content_filter" in labels or "content filtering policy" in said
    return ModelError(text, "refused" if filtered else "rejected", status, billed=status is None)


def _retry_after(headers: Mapping[str, str], detail: dict[str, Any]) -> float | None:
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(headers.get(name, "")) / unit) < math.inf:
                return seconds
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    delay = re.search(r"'retryDelay': '(\d+(\.\d+)?)s'", str(detail.get("details")))  # Gemini's way
    return float(delay[1]) if delay else None


def explain(error: Exception, timeout: float) -> ModelError:
    """What an SDK or Pydantic AI raised. Classes go by their names, since every SDK has its own of each."""
    causes, classes = list(_causes(error)), _classes(error)
    if own := [cause for cause in causes if isinstance(cause, ModelError)]:
        return own[0]
    if classes & {"ConnectError", "ConnectTimeout"}:
        why = "its certificate is not trusted" if "CERTIFICATE" in str(causes) else "check that it is running"
        return ModelError(f"cannot connect to the server: {why}, and {advice.CHECK_URL.lower()}.", "unavailable")
    if is_timeout(error):
        return malformed(f"no whole reply came in {timeout:g} s (timeout=)")
    if is_lost_connection(error):
        return malformed("the connection was lost")
    if classes & {"JSONDecodeError", "UnicodeDecodeError"} and not hasattr(error, "status_code"):
        return malformed(f"the reply is not JSON. {advice.CHECK_URL}")
    if "ContentFilterError" in classes:
        return ModelError("the provider's filter stopped the reply.", "refused", billed=True)
    if "ModelEmptyResponseError" in classes:
        return malformed("the reply ended unfinished")
    if "UnexpectedModelBehavior" in classes or isinstance(error, _MISSHAPEN):
        return malformed(f"the reply is not in the provider's format. {advice.CHECK_URL}")
    body = getattr(error, "body", None)
    stated: Any = next((cause for cause in reversed(causes) if hasattr(cause, "status_code")), None)
    if stated is not None and stated.status_code != 200 and not getattr(stated, "in_stream", False):
        headers = getattr(getattr(stated, "response", stated), "headers", None)
        return from_server(stated.status_code, getattr(stated, "body", None), headers or {})
    if redirects := [code for cause in causes if (code := getattr(cause, "code", 0)) in range(300, 400)]:  # Google's
        return from_server(redirects[0], None, {})
    if body is None and classes & {"ModelRequestRejectedError", "UserError"}:  # before anything was sent
        return ModelError(str(error), "rejected")
    if classes & {"APIError", "ModelAPIError"}:
        return from_server(None, body or str(error), {})
    return from_sdk(error)


def from_sdk(error: Exception) -> ModelError:
    return ModelError(f"the SDK raised {type(error).__name__}: {error}", "setup")


def _classes(error: BaseException) -> set[str]:
    return {cls.__name__ for cause in _causes(error) for cls in type(cause).__mro__}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
