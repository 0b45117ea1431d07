"""What can go wrong at a provider, sorted by what to do about it."""

import importlib
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from ...runtime import CallboardError

Kind = Literal["setup", "unavailable", "rejected", "too_long", "refused"]

_TOO_LONG = re.compile(
    r"context[_ ](length|size|window|limit)|prompt is too long|maximum context|request_too_large", re.I
)
_LASTING_TYPES = re.compile("invalid_request|authentication|permission|not_found|billing")


class ModelError(CallboardError):
    """A model gave no answer. Only the kind "unavailable" is worth another attempt."""

    def __init__(
        self, text: str, kind: Kind, status: int | None = None, retry_after: float | None = None, billed: bool = False
    ) -> None:
        super().__init__(text)
        self.kind, self.status, self.retry_after = kind, status, retry_after
        self.billed = billed  # the provider may have done work that it did not report

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.kind, self.status, self.retry_after, self.billed)


def extra(module: str, name: str) -> Any:
    """Imports a module that the extra `name` installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(
            f'This needs the "{name}" extra. In Callboard\'s folder, run: pip install ".[{name}]"'
        ) from None


def malformed(what: str) -> ModelError:
    return ModelError(f"{what}.", "unavailable", billed=True)


def checked_text(value: object) -> str:
    if not isinstance(value, str):
        raise malformed("the reply is not in the provider's format")
    return value


def from_server(status: int | None, body: Any, headers: Mapping[str, str]) -> ModelError:
    """The error that a server stated: with a status, or with none in the middle of a reply."""
    detail = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(detail, dict):
        detail = {"message": "" if not isinstance(detail, str) or detail.lstrip().startswith("<") else detail}
    said = str(detail.get("message") or detail.get("detail") or "").strip()
    labels = f"{detail.get('type')} {detail.get('code')}"
    text = f"the server answered {status}" if status else "the server broke off with an error"
    text += f": {said.rstrip('.')}." if said else "."
    passing = status in (408, 409, 429) or status >= 500 if status else not _LASTING_TYPES.search(labels)
    if "insufficient_quota" in labels:
        return ModelError(text, "rejected", status)
    if status == 413 or (status != 429 and _TOO_LONG.search(f"{labels} {said}")):
        return ModelError(text, "too_long", status)
    if passing:
        return ModelError(text, "unavailable", status, _retry_after(headers), billed=status is None)
    return ModelError(text, "refused" if "content_filter" in labels else "rejected", status, billed=status is None)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(headers.get(name, "")) / unit) < math.inf:
                return seconds
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None
