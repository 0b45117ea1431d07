"""Ties the library's own classes and coroutines to what a transcript calls them."""

from types import CodeType, FunctionType
from typing import Any, TypeVar

import attrs

T = TypeVar("T")

_forms: dict[type | CodeType, "Form"] = {}


class Form:
    """A name as it is stored, and a record's fields in their stored order. Each layer's are in its
    `_stored.py`, and one is applied as the outermost decorator.

    A field that a later release adds ends in "?". It is left out at its default, so old runs keep their bytes.
    """

    def __init__(self, name: str, fields: str = "") -> None:
        self.name = name
        self.fields = tuple(field.removesuffix("?") for field in fields.split())
        self._always = {field for field in fields.split() if not field.endswith("?")}

    def __call__(self, thing: T) -> T:
        if isinstance(thing, FunctionType):
            _forms[thing.__code__] = self
        elif isinstance(thing, type):
            _forms[thing] = self
        return thing

    def layout(self, cls: type) -> tuple[tuple[str, ...], dict[str, Any]]:
        """The fields to write, and the defaults of those that may be left out. No field of the class is lost."""
        own = attrs.fields_dict(cls)
        defaults = {name: field.default for name, field in own.items() if name not in self._always}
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


def stored_name(thing: type | CodeType) -> str:
    """What a transcript calls a class or a coroutine. Users' own go by their names."""
    if form := _forms.get(thing):
        return form.name
    return thing.__name__ if isinstance(thing, type) else thing.co_qualname.rpartition(">.")[2]
