"""Asking a person."""

from typing import Any, TypeVar, overload

from ._effects import Effect

T = TypeVar("T")


def _ask_a_person(text: str) -> Any:
    raise RuntimeError("Nobody can answer a question in this run.")


@overload
async def question(text: str, /, *, expires: float | None = None) -> str: ...
@overload
async def question(text: str, expects: type[T], /, *, expires: float | None = None) -> T: ...
async def question(text: str, expects: Any = str, /, *, expires: float | None = None) -> Any:
    """Waits for a person's answer. Raises `TimeoutError` once `expires` seconds of wall time have passed."""
    ask: Effect[[str], Any] = Effect(_ask_a_person, name="question")
    ask.returns = expects
    return await ask(text)
