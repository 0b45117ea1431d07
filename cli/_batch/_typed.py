"""Keeps an answer with its classes, so that a scorer in another process, or on another day, gets it as it was."""

import functools
import json
import sys
from contextlib import suppress
from typing import Any

from ...runtime import decode
from ...runtime._core import encode_result, values_in

AS_IT_IS = "null"  # for text, which a row's result has already

_seen: dict[tuple[str, str], type] = {}  # a class that a function defines cannot be found by its name


def packed(answer: Any) -> str | None:
    """None if it would not come back the same."""
    if type(answer) is str:
        return AS_IT_IS
    with suppress(Exception):  # the user's own code may take part, and no row is to fail for this
        classes = {(cls.__module__, cls.__qualname__): cls for cls in map(type, values_in(answer))}
        classes = {name: cls for name, cls in classes.items() if name[0] != "builtins"}
        _seen.update((name, cls) for name, cls in classes.items() if "<" in name[1])
        return json.dumps({"classes": list(classes), "value": encode_result([answer], _leading_to(*classes.values()))})
    return None


def unpacked(text: str | None, answer: Any) -> Any:
    """Imports nothing, since a folder is only data. Raises `LookupError` if the answer cannot be had from it."""
    if text == AS_IT_IS:
        return answer
    try:
        stored = json.loads(text or "")
        return decode(stored["value"], _leading_to(*(_class_named(*name) for name in stored["classes"])))[0]
    except Exception as error:
        raise LookupError from error


def _class_named(module: str, name: str) -> Any:
    loaded = sys.modules.get("__main__" if module == "__mp_main__" else module)  # a script, as its workers know it
    return _seen.get((module, name)) or functools.reduce(getattr, name.split("."), loaded)


def _leading_to(*classes: Any) -> Any:
    either = functools.reduce(lambda union, cls: union | cls, classes, Any)
    return list[either]  # type: ignore[valid-type]
