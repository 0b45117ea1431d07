"""Server-sent events."""

import json
import re
from contextlib import suppress

from ._protocol import Json


def events_in(text: str) -> list[Json]:
    """The JSON objects in the events' data. The last event may lack its closing blank line."""
    events = []
    # Not splitlines, which also splits at characters that JSON may hold unescaped.
    for block in re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).split("\n\n"):
        data = "\n".join(line[5:] for line in block.split("\n") if line.startswith("data:"))
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(data), dict):
                events.append(event)
    return events


def sent(event: Json, *, named: bool = False) -> str:
    name = f"event: {event['type']}\n" if named else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)
