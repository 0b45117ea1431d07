"""Values that effects need and that no recording may hold."""

from contextvars import ContextVar
from typing import Any

from ._errors import CallboardError
from ._shapes import Token

# The values shown to the effect body that is running; None outside one.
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

    def _token(self) -> tuple[str, str]:
        return "secret", "[secret]"

    def __repr__(self) -> str:
        return "Secret(...)"


def scrub(data: Any, secrets: list[str]) -> Any:
    """Encoded data with each of the secrets blanked out."""
    if not secrets:
        return data
    if isinstance(data, str):
        for secret in sorted(secrets, key=len, reverse=True):
            data = data.replace(secret, "[secret]")
        return data
    if isinstance(data, list):
        return [scrub(item, secrets) for item in data]
    if isinstance(data, dict):
        return {scrub(key, secrets): scrub(item, secrets) for key, item in data.items()}
    return data
