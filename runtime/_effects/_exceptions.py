"""An exception's trip from an effect's body, through the recording, to the caller.

Its name, text, arguments and plain attributes are recorded. What those do not bring back goes under "more".
"""

import builtins
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from .._errors import CallboardError, EffectError, RecordingError, Unrecordable, error_text
from .._stored import INTERRUPTED
from .._values import (
    Lost,
    beside,
    decode,
    encode,
    encode_result,
    label,
    labelled,
    set_state,
    snapshot,
    state_of,
    verbatim,
)
from ._foreign import is_validation_error, put_together, take_apart, validation_error
from ._secret import scrub

if TYPE_CHECKING:
    from ._effects import Effect

Chain = tuple[BaseException, ...]  # an error, after those that hold it

_DEEPEST = 8  # errors within errors, which may point at each other
_HINTS = (AttributeError, NameError, ImportError)  # their slots are the interpreter's, and may hold a machine's path


class RunInterrupted(CallboardError):
    """The process ended while an effect was in flight. The effect's own call deals with it."""


def encode_exception(error: BaseException, effect: "Effect[..., Any]", secrets: Sequence[str] = ()) -> dict[str, Any]:
    return {"error": _Packer(effect, secrets).error(error)}


def decode_exception(data: dict[str, Any], effect: "Effect[..., Any]", origin: str = "") -> tuple[Exception, Any]:
    """The exception, and what to put in the transcript for it."""
    try:
        error = RunInterrupted(data["text"]) if data == INTERRUPTED["error"] else _unpack_error(data, effect)
    except RecordingError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as problem:
        raise RecordingError(f"A recorded error is damaged ({type(problem).__name__}: {problem}).") from None
    if origin:
        vars(error)["__notes__"] = [origin]  # a frozen class refuses add_note
    return error, verbatim(data) if "more" in data else snapshot(decode(data))


class _Packer:
    def __init__(self, effect: "Effect[..., Any]", secrets: Sequence[str]) -> None:
        self.effect, self.secrets = effect, secrets

    def data(self, value: Any) -> Any:
        return scrub(encode(value), self.secrets)

    def error(self, error: BaseException, above: Chain = ()) -> dict[str, Any]:
        cls, text = type(error), _text(error)
        record = {"type": encode(cls.__name__), "text": self.data(text or "")}
        if cls not in (rivals := _known(cls.__name__, self.effect)):
            return record
        args = error.__reduce__()[1] if cls.__module__ == "builtins" else error.args  # an OSError's has its file name
        attributes = {name: it for name, it in vars(error).items() if name[:2] != "__" and _is_plain(it)}
        simple = args if _is_plain(args) else (text or "",)
        record |= {"args": self.data(simple), "attributes": self.data(attributes)}
        more: dict[str, Any] = {} if rivals[0] is cls else {"class": label(cls, rivals)}
        above = (*above, error)
        if isinstance(error, BaseExceptionGroup):
            more["group"] = [self.data(error.message), [self.error(it, above) for it in error.exceptions]]
        elif is_validation_error(cls):
            more["findings"] = self._findings(above)
        elif simple is not args and (packed := self._arguments(args, above)):
            more["args"] = packed
        rebuilt = _state(_built(cls, simple, attributes, {}))
        if state := {name: it for name, it in _state(error).items() if _differs(it, rebuilt.get(name, Lost))}:
            more["state"] = {name: self.part(it, f"{cls.__name__}.{name}", above) for name, it in state.items()}
        if text is not None and cls.__module__ != "builtins" and not _reads_the_same(record, more, self.effect):
            more["keeps_text"] = True
        return {**record, "more": more} if more else record

    def _arguments(self, args: Any, above: Chain) -> list[Any] | None:
        """None unless all can be kept: the text is of more use than a row of gaps."""
        packed = [self.part(it, "", above) for it in args]
        whole = all("lost" not in it and "args" in it.get("error", ["args"]) for it in packed)
        return packed if whole else None

    def _findings(self, above: Chain) -> dict[str, Any]:
        error: Any = above[-1]
        hidden = "input_value=" not in str(error)  # hide_input_in_errors
        each = []
        for finding in error.errors(include_url=False):
            context, given = finding.pop("ctx", {}), finding.pop("input")
            what = "The input that failed validation"
            each.append(
                {
                    "about": self.data(finding),
                    "input": {"lost": what} if hidden else self.part(given, what, above),
                    "ctx": {name: self.part(it, f"Its context {name!r}", above) for name, it in context.items()},
                }
            )
        return {"title": self.data(error.title), "hidden": hidden, "each": each}

    def part(self, value: Any, what: str, above: Chain) -> dict[str, Any]:
        owner = above[-1]
        if isinstance(value, Exception):
            if len(above) < _DEEPEST and not any(value is it for it in above):
                return {"error": self.error(value, above)}
        else:
            with suppress(Unrecordable, RecordingError):
                data = scrub(encode_result(value, beside(type(owner))), self.secrets)
                decode(data, beside(type(owner)))
                return {"value": data}
            with suppress(Exception):  # a mock of a response may hold anything
                if found := take_apart(value, _text(owner) or ""):
                    put_together(*found)
                    return {"kind": found[0], "parts": self.data(found[1])}
        return {"lost": f"{what} (a {type(value).__name__})"}


def _unpack_error(data: dict[str, Any], effect: "Effect[..., Any]") -> Exception:
    name, text, more = decode(data["type"]), decode(data["text"]), data.get("more", {})
    rivals = _known(name, effect)
    cls: Any = labelled(more["class"], rivals) if "class" in more else next(iter(rivals), None)
    if cls is None or "args" not in data or (issubclass(cls, BaseExceptionGroup) and "group" not in more):
        return EffectError(
            f"{effect.name} raised {name}: {text} (to catch it as itself, list it: @effect(raises={name}))"
        )

    def unpack(part: dict[str, Any]) -> Any:
        if "value" in part:
            return decode(part["value"], beside(cls))
        if "error" in part:
            return _unpack_error(part["error"], effect)
        return Lost(part["lost"]) if "lost" in part else put_together(part["kind"], decode(part["parts"]))

    args: Any = tuple(map(unpack, more["args"])) if "args" in more else decode(data["args"])
    state = {name: unpack(part) for name, part in more.get("state", {}).items()}
    if "group" in more:
        args = decode(more["group"][0]), [_unpack_error(it, effect) for it in more["group"][1]]
    if found := more.get("findings"):
        findings = [
            {**decode(it["about"]), "input": unpack(it["input"])}
            | ({"ctx": {name: unpack(part) for name, part in it["ctx"].items()}} if it["ctx"] else {})
            for it in found["each"]
        ]
        return validation_error(cls, decode(found["title"]), findings, found["hidden"])  # type: ignore[no-any-return]
    return _built(_saying(cls, text) if "keeps_text" in more else cls, args, decode(data["attributes"]), state)


def _built(cls: Any, args: Sequence[Any], attributes: dict[str, Any], state: dict[str, Any]) -> Exception:
    """A user's __init__ seldom takes what it passed on as args, so none is called."""
    makers = [cls] if cls.__module__ == "builtins" else []
    makers += [lambda *args, base=base: base.__new__(cls, *args) for base in cls.__mro__[:-1]]
    for make in makers:
        with suppress(Exception):
            if isinstance(error := make(*args), Exception):
                break
    else:
        return EffectError(f"An effect raised a {cls.__name__}, which cannot be made again from {tuple(args)!r}.")
    if not error.args:
        object.__setattr__(error, "args", tuple(args))
    vars(error).update(attributes)
    for name, part in state.items():
        with suppress(AttributeError, TypeError):  # a slot of a class written in C may take nothing else
            set_state(error, name, part)
    return error


def _saying(cls: type, text: str) -> type:
    """For an error whose own __str__ needs what was lost."""
    parts = {"__str__": lambda _: text, "__module__": cls.__module__, "__qualname__": cls.__qualname__}
    with suppress(Exception):
        return type(cls.__name__, (cls,), {**parts, "__only_for_its_text__": True})
    return cls


def _reads_the_same(record: dict[str, Any], more: dict[str, Any], effect: "Effect[..., Any]") -> bool:
    if "findings" in more:
        return True
    text = _text(_unpack_error({**record, "more": more}, effect))
    return text == (said := decode(record["text"])) or (text is not None and "[secret]" in said)


def _text(error: BaseException) -> str | None:
    """None if its __str__ fails, as when a stand-in is a bare class."""
    with suppress(Exception):
        return error_text(error)
    return None


def _state(error: BaseException) -> dict[str, Any]:
    skipped = (*_HINTS, BaseExceptionGroup)
    theirs = {name for cls in skipped if isinstance(error, cls) for name in vars(cls) if name not in vars(error)}
    return {name: it for name, it in state_of(error).items() if name[:2] != "__" and name not in theirs}


def _differs(value: Any, other: Any) -> bool:
    return not _is_plain(value) or (value is not other and not (_is_plain(other) and encode(value) == encode(other)))


def _known(name: str, effect: "Effect[..., Any]") -> list[type]:
    """The classes of that name which the caller gets as themselves."""
    classes: list[type[Exception]] = [*effect.raises, Unrecordable]
    for cls in classes:
        classes += [it for it in cls.__subclasses__() if "__only_for_its_text__" not in vars(it)]
    found = vars(builtins).get(name)
    classes += [found] if isinstance(found, type) and issubclass(found, Exception) else []
    return [cls for cls in dict.fromkeys(classes) if cls.__name__ == name]


def _is_plain(value: object) -> bool:
    """Whether it comes back whole with no annotation and no mark."""
    try:
        data = encode(value)
        decode(data)
        return bool(encode_result(value, Any) == data)
    except (Unrecordable, RecordingError):
        return False
