"""The acts that a fork need not do, since a recording says what came of them."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from ..._effects import EffectRequest
from ..._transcript import Event, printable
from .._recorded import Attempt
from ._matching import Asked


class RecordedActs:
    """Each serves once. Another caller's will do, since the world does not care who asked."""

    def __init__(self, attempts: Iterable[Attempt]) -> None:
        self._all: dict[str, list[Attempt]] = {}  # by the effect's name
        self._left: dict[str, dict[str, dict[Attempt, None]]] = {}  # and then by caller
        for attempt in attempts:
            self._all.setdefault(attempt.name, []).append(attempt)
            self._left.setdefault(attempt.name, {}).setdefault(attempt.start.actor, {})[attempt] = None

    def take(self, request: EffectRequest) -> Attempt | None:
        asked, callers = Asked(request), self._left.get(request.effect.name, {})
        if own := next(filter(asked.is_same, callers.get(request.owner.path, ())), None):
            return self.spend(own)
        others = (it for left in callers.values() for it in left if asked.is_same(it))
        return (other := min(others, key=lambda it: it.start.seq, default=None)) and self.spend(other)

    def spend(self, attempt: Attempt) -> Attempt:
        self._left[attempt.name][attempt.start.actor].pop(attempt, None)
        return attempt

    def explain(self, request: EffectRequest) -> str:
        """Why there is none to take."""
        asked, name = Asked(request), request.effect.name
        if not (attempts := self._all.get(name)):
            return f"The recording has no call of {name}."
        if same := next(filter(asked.is_same, attempts), None):
            return f"The recording has that call at event {same.start.seq}, and this is one more."
        nearest = min(attempts, key=lambda it: len(it.changes(asked.encoded)))
        changes = "; ".join(nearest.changes(asked.encoded)[:3])
        return printable(f"The nearest is event {nearest.start.seq}, which differs (recorded != new): {changes}.")


def tools_stood_in(events: Sequence[Event]) -> set[str]:
    """A simulation records a plain tool's stand-in as an effect of the tool's name, with its arguments and result."""
    names, others = set[str](), set[str]()
    for tool in (it for it in events if it.kind == "tool" and it.cause):
        with suppress(LookupError):  # it follows no effect
            result = events[(tool.cause or 0) - 1]
            call, name = events[(result.cause or 0) - 1].data, tool.data["name"]
            if result.kind == "result" and call["name"] == name:
                given = _loaded(tool.data["arguments"])
                is_same = isinstance(given, dict) and given.keys() <= call["arguments"].keys()
                (names if is_same and _gave(result, tool.data["result"]) else others).add(name)
    return names - others


def _gave(result: Event, text: str) -> bool:
    if "value" not in result.data:
        return True
    value, shown = result.data["value"], _loaded(text)
    if isinstance(value, dict) and isinstance(shown, dict):
        return value.keys() - {"$"} == shown.keys()
    return value in (text, shown) or (isinstance(value, (list, tuple)) and isinstance(shown, list))


def _loaded(data: Any) -> Any:
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(data)
    return data
