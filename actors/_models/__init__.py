"""Real models as policies, and tools from servers."""

from collections.abc import Callable
from typing import Any

__all__: list[str] = []


def model_policy(name: str) -> Callable[[Any], Any]:
    raise ValueError(f"{name!r} is not a known model. Give a function of a View, or a Scripted([...]).")
