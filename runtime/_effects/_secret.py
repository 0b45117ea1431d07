"""Values that effects need and that no recording may hold."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from .._errors import CallboardError
from .._values import Token

_BLANK = "[secret]"
_HOLDS_TEXT = ("$str", "$path", "$tuple", "$set", "$frozenset", "$dict")

# In an effect's body, the values that any body of its run has been shown; None outside one.
revealed: ContextVar[list[str] | None] = ContextVar("revealed", default=None)


class Secret(Token):
    """Shows its value only inside an effect's body, and is scrubbed from what that body gives back."""

    __slots__ = ("_value",)

    def __init__(self, value: str) -> None:
        if not isinstance(value, str):
            raise TypeError(f"A Secret holds text, not {type(value).__name__}.")
        self._value = value

    @property
    def value(self) -> str:
        shown = revealed.get()
        if shown is None:
            raise CallboardError("A Secret shows its value only inside an @effect. Pass the Secret itself to one.")
        if self._value and self._value not in shown:
            shown.append(self._value)
        return self._value

    def __token__(self) -> tuple[str, str]:
        return "secret", _BLANK

    def __repr__(self) -> str:
        return "Secret(...)"


def scrub(data: Any, secrets: Sequence[str]) -> Any:
    """Encoded data with each of the secrets blanked out, also as a URL, a repr or JSON would write it."""
    if not secrets:
        return data
    from urllib.parse import quote, quote_plus

    forms = set(secrets)
    for secret in list(forms):
        raw = secret.encode(errors="replace")
        forms |= {quote(raw), quote(raw, safe=""), quote_plus(raw), repr(secret)[1:-1], json.dumps(secret)[1:-1]}
        forms.add(secret.strip() or secret)  # a key read from a file comes back without its newline
    return _scrub(data, sorted(forms, key=lambda form: (-len(form), form)))


def _scrub(data: Any, forms: list[str]) -> Any:
    if isinstance(data, str):
        return re.sub("|".join(map(re.escape, forms)), _BLANK, data)
    if isinstance(data, list):
        return [_scrub(item, forms) for item in data]
    if not isinstance(data, dict):
        return data
    tag = next(iter(data), "")
    if tag == "$":  # a class's name and its fields' are the code's own
        return {key: item if key == "$" else _scrub(item, forms) for key, item in data.items()}
    if tag in ("$bytes", "$bytearray"):
        raw = b64decode(data[tag])
        for form in forms:
            raw = raw.replace(form.encode(errors="replace"), _BLANK.encode())
        return {tag: b64encode(raw).decode()}
    if tag[:1] == "$":
        return {tag: _scrub(data[tag], forms)} if tag in _HOLDS_TEXT else data
    return {_scrub(key, forms): _scrub(item, forms) for key, item in data.items()}
