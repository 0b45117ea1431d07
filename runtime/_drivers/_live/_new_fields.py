"""Fields that the classes of recorded results have gained. A model that reads such a result reads nothing new."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..._values import encode


class NewFields:
    def __init__(self) -> None:
        self._results: list[tuple[Any, Any]] = []
        self._names: set[str] = set()

    def see(self, recorded: Any, value: Any) -> None:
        """Only noted, since unchanged code never asks."""
        self._results.append((recorded, value))

    def hidden_in(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Encoded arguments, whose texts of JSON lack those fields."""
        while self._results:
            recorded, value = self._results.pop()
            self._names.update(_gained(recorded, encode(value)))
        return self._hide(arguments, in_text=False) if self._names else arguments

    def _hide(self, data: Any, in_text: bool) -> Any:
        if isinstance(data, dict):
            return {key: self._hide(it, in_text) for key, it in data.items() if not (in_text and key in self._names)}
        if isinstance(data, list):
            return [self._hide(it, in_text) for it in data]
        if isinstance(data, str) and not in_text:
            with suppress(ValueError):
                if (shorter := self._hide(whole := json.loads(data), in_text=True)) != whole:
                    return json.dumps(shorter, ensure_ascii=False)
        return data


def _gained(before: Any, now: Any) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        for key, part in now.items():
            yield from _gained(before[key], part) if key in before else [key]
    elif isinstance(before, list) and isinstance(now, list):
        for pair in zip(before, now, strict=False):
            yield from _gained(*pair)
