"""All that the runtime puts in a transcript or a journal, and `Form`, with which every layer states its own.

Users keep those files, so nothing here may change. docs/formats.md says what it means.
"""

from collections.abc import Callable
from functools import lru_cache
from json.encoder import encode_basestring as quote
from types import CodeType, FunctionType
from typing import Any, TypeVar

import attrs

T = TypeVar("T")

_forms: dict[type | CodeType, "Form"] = {}


class Form:
    """A name as it is stored, and a record's fields in their stored order. Apply it as the outermost decorator.

    A field that a later release adds ends in "?". It is left out at its default, so old runs keep their bytes.
    """

    def __init__(self, name: str, fields: str = "") -> None:
        self.name = name
        self.fields = tuple(field.removesuffix("?") for field in fields.split())
        self.always = {field for field in fields.split() if not field.endswith("?")}
        self.cls: type | None = None
        self.at_end: Callable[[Any], Any] = lambda value: value  # what a run's last event holds for such a value

    def __call__(self, thing: T) -> T:
        if isinstance(thing, FunctionType):
            _forms[thing.__code__] = self
        elif isinstance(thing, type):
            _forms[thing], self.cls = self, thing
        return thing

    def layout(self, cls: type) -> tuple[tuple[str, ...], dict[str, Any]]:
        """The fields to write, and the defaults of those that may be left out. No field of the class is lost."""
        own = attrs.fields_dict(cls)
        defaults = {name: field.default for name, field in own.items() if name not in self.always}
        if misfits := [*(set(self.fields) - set(own)), *(it for it in defaults if not _is_constant(defaults[it]))]:
            raise TypeError(
                f"{cls.__name__}.{min(misfits)} does not fit the stored form {self.name}. "
                "A stored field must stay, and a new one needs a constant default."
            )
        return tuple(dict.fromkeys([*self.fields, *own])), defaults


def _is_constant(default: Any) -> bool:
    return default is not attrs.NOTHING and not isinstance(default, attrs.Factory)  # type: ignore[arg-type]


def form_of(thing: type | CodeType) -> Form | None:
    return _forms.get(thing)


@lru_cache(maxsize=1024)
def later_fields(cls: type) -> dict[str, Any]:
    """The fields that one of the library's classes gained after its release, with their defaults."""
    form = next(filter(None, map(_forms.get, cls.__mro__)), None)  # a user's subclass gained them too
    added = [name for name in form.fields if name not in form.always] if form else []
    return {name: attrs.fields_dict(cls)[name].default for name in added if _is_ours(cls, name)}


def _is_ours(cls: type, name: str) -> bool:
    """False if a user's subclass had a field of that name first."""
    declared = (
        it
        for it in cls.__mro__
        for field in vars(it).get("__attrs_attrs__", ())
        if field.name == name and not field.inherited
    )
    home = next(declared)
    return home in _forms or home.__module__.startswith("callboard.")


def stored_name(thing: type | CodeType) -> str:
    """What a transcript calls a class or a coroutine. Users' own go by their names."""
    if form := _forms.get(thing):
        return form.name
    return thing.__name__ if isinstance(thing, type) else thing.co_qualname.rpartition(">.")[2]


FORMAT = 1  # the transcript's layout
BEHAVIOUR = 1  # the library's own messages and their order

Fields = tuple[str, ...]  # of an event: its kind, and then the names of its data

EFFECT = ("effect", "id", "attempt", "name", "arguments")
IDENTITY = "identity"  # a further field of an effect that has one
CHUNK = ("chunk", "id", "attempt", "value")
RESULT = ("result", "id", "attempt", "value")
ERROR_RESULT = ("result", "id", "attempt", "error")
RESULT_MARKS = ("final", "lent")  # further fields of a result, each only where it is true
ABANDON = ("abandon", "id", "attempt")
CANCEL = ("cancel", "reason", "failed")
END = ("end", "status", "result")
ERROR_END = ("end", "status", "error")

# The result of an attempt that was in flight when its process ended.
INTERRUPTED = {"error": {"type": "RunInterrupted", "text": "The run was interrupted while this was in flight."}}

# The names of the library's effects.
QUESTION, REPORT, RECEIVE = "question", "interrupted", "receive"
FROM_PEOPLE = (QUESTION, REPORT, RECEIVE)
WALL_SLEEP, PREVIOUS_RESULT = "wall_sleep", "previous_result"
MODEL_CALL, MODEL_PRICE = "model_call", "model_price"
HOSTED_MODEL, BY_HAND = "model", "by_hand"
OF_A_POLICY = (MODEL_CALL, "external", BY_HAND)  # an agent's turn is more than the result of one of these
LOOK_UPS = (MODEL_PRICE, "attachment_tokens", "hosted_seed", "hosted_price")  # they reach nothing outside
REQUEST_FAILED = "RequestFailed"  # the error of a hosted function's request

# An outcome holds these without naming them, so a reader must know where they are.
DETAILS = "callboard.patterns", "Detail"  # the module, and the end of their names

FORK = "fork"  # a further field of a header, where the events of a fork do not tell what was really done
NOTE = ("", 0)  # the key under which a resume keeps its notes among a journal's results

question = Form("Question", "id text expects effect asked_at expires_at tool? arguments?")  # in a journal too
cancelled = Form("Cancelled")
attachment = Form("Attachment", "data media_type name")  # the class is the actors' layer's
BLOB = "$blob"  # the tag of its data

# Coroutines, as a deadlock's report and a schedule name them.
run_main = Form("run_main")
effect_call = Form("Effect._call")


def header(seed: int, args: list[Any]) -> dict[str, Any]:
    return {"callboard": "transcript", "format": FORMAT, "behaviour": BEHAVIOUR, "seed": seed, "args": args}


@lru_cache(maxsize=256)
def line_template(fields: Fields) -> str:
    """An event's line, with a place for its seq, time, actor and cause, and for each of its data."""
    kind, *names = (quote(name).replace("%", "%%") for name in fields)
    data = ",".join(f"{name}:%s" for name in names)
    return f'{{"seq":%d,"time":%d,"actor":%s,"kind":{kind},"cause":%s,"data":{{{data}}}}}'


def time_in(line: str) -> int:
    """Of a line that `line_template` made."""
    start = line.index('"time":') + len('"time":')
    return int(line[start : line.index(",", start)])
