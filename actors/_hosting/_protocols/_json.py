"""Looking into other people's JSON. What is missing, or of another type, reads as empty."""

import json
import re
from typing import Any

from ._protocol import Json

MOST = 10**15  # more is no count, and would overflow a float or a database's integer
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def object_at(value: Any, *path: str) -> Json:
    return found if isinstance(found := at(value, *path), dict) else {}


def objects_at(value: Any, *path: str) -> list[Json]:
    return [it for it in found if isinstance(it, dict)] if isinstance(found := at(value, *path), list) else []


def text_at(value: Any, *path: str) -> str:
    return found if isinstance(found := at(value, *path), str) else ""


def texts_at(value: Any, *path: str) -> list[str]:
    return [it for it in found if isinstance(it, str)] if isinstance(found := at(value, *path), list) else []


def count_at(value: Any, *path: str) -> int:
    """Some servers give a count as text, or with a decimal point."""
    found = at(value, *path)
    if isinstance(found, str) and re.fullmatch(r"[0-9]{1,15}", found):
        return int(found)
    return int(found) if type(found) in (int, float) and 0 <= found < MOST else 0


def json_at(value: Any, *path: str) -> str:
    """Text as it is, and all else as JSON."""
    if (found := at(value, *path)) is None or isinstance(found, str):
        return found or ""
    try:
        return _as_json(found)
    except RecursionError:
        return ""
