"""Which plain tools had stand-ins in a recording. Their bodies never ran, and a fork must not run them unasked."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..._transcript import Event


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
