"""An exception's trip from an effect's body, through the recording, to the caller."""

import builtins
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from .._errors import CallboardError, EffectError, RecordingError, Unrecordable, error_text
from .._stored import INTERRUPTED
from .._values import decode, encode
from ._secret import scrub

if TYPE_CHECKING:
    from ._effects import Effect


class RunInterrupted(CallboardError):
    """The process ended while an effect was in flight. The effect's own call deals with it."""


def encode_exception(error: BaseException, effect: "Effect[..., Any]", secrets: Sequence[str] = ()) -> dict[str, Any]:
    record: dict[str, Any] = {"type": type(error).__name__, "text": error_text(error)}
    if _known(record["type"], effect) is type(error):
        builtin = type(error).__module__ == "builtins"
        args = error.__reduce__()[1] if builtin else error.args  # an OSError keeps its file name apart
        record["args"] = args if _is_plain(args) else (record["text"],)
        record["attributes"] = {name: it for name, it in vars(error).items() if name[:2] != "__" and _is_plain(it)}
    return {"error": {name: scrub(encode(it), () if name == "type" else secrets) for name, it in record.items()}}


def decode_exception(record: dict[str, Any], effect: "Effect[..., Any]") -> Exception:
    if record == INTERRUPTED["error"]:
        return RunInterrupted(record["text"])
    cls = _known(record["type"], effect)
    if cls is not None and "args" in record:
        with suppress(TypeError):
            # A user's __init__ seldom takes what it passed on as args.
            error = cls(*record["args"]) if cls.__module__ == "builtins" else cls.__new__(cls, *record["args"])
            error.args = error.args or tuple(record["args"])
            vars(error).update(record["attributes"])
            return error
    return EffectError(
        f"{effect.name} raised {record['type']}: {record['text']} "
        f"(to catch it as itself, list it: @effect(raises={record['type']}))"
    )


def _known(name: str, effect: "Effect[..., Any]") -> type[Exception] | None:
    classes: list[type[Exception]] = [*effect.raises, Unrecordable]
    for cls in classes:
        if cls.__name__ == name:
            return cls
        classes += cls.__subclasses__()
    found = vars(builtins).get(name)
    return found if isinstance(found, type) and issubclass(found, Exception) else None


def _is_plain(value: object) -> bool:
    try:
        decode(encode(value))
    except (Unrecordable, RecordingError):
        return False
    return True
