"""What an object holds beside its fields: private attributes, caches, and what its constructor derived."""

from contextlib import suppress
from functools import cached_property, lru_cache
from types import MemberDescriptorType
from typing import Any, NoReturn

from .._errors import Unrecordable


@lru_cache(maxsize=4096)
def slots_of(cls: type, fields: tuple[str, ...] = ()) -> dict[str, Any]:
    """The slots that are not among `fields`, a built-in base's too."""
    return {
        name: slot
        for base in reversed(cls.__mro__)
        for name, slot in vars(base).items()
        if type(slot) is MemberDescriptorType and name[:2] != "__" and name not in fields
        if name != "_attrs_cached_hash"  # differs from one process to the next
    }


def state_of(value: Any, fields: tuple[str, ...] = ()) -> dict[str, Any]:
    cls: type = type(value)
    own = getattr(value, "__dict__", None)
    state = {name: it for name, it in own.items() if name not in fields} if own else {}
    for name, slot in slots_of(cls, fields).items():
        with suppress(AttributeError):
            state[name] = slot.__get__(value)
    if hasattr(cls, "__private_attributes__"):
        state.update(getattr(value, "__pydantic_private__", None) or {})
    return state


def set_state(value: Any, name: str, part: Any) -> None:
    """Goes past `__setattr__` and properties, which have had their turn."""
    cls: type = type(value)
    if name in getattr(cls, "__private_attributes__", ()):
        value.__pydantic_private__[name] = part
    elif slot := slots_of(cls).get(name):
        slot.__set__(value, part)
    else:
        vars(value)[name] = part


def may_derive(cls: type, fields: tuple[str, ...]) -> bool:
    """Whether the instances of a frozen class have a usual way to come by state."""
    if hasattr(cls, "__post_init__") or hasattr(cls, "__attrs_post_init__") or slots_of(cls, fields):
        return True
    return any(isinstance(it, cached_property) for base in cls.__mro__ for it in vars(base).values())


class NotKept(Unrecordable, AttributeError):
    """What could not be recorded has been used."""


class Lost:
    """Stands where something could not be recorded, and says so when it is used."""

    __slots__ = ("__what",)

    def __init__(self, what: str) -> None:
        self.__what = what

    def __repr__(self) -> str:
        return f"<not recorded: {self.__what}>"

    def __refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotKept(
            f"{self.__what} could not be recorded, so it did not leave the effect. "
            "Take what you need from it in the effect's body, and keep that as plain data."
        )

    __getattr__ = __call__ = __bool__ = __len__ = __iter__ = __contains__ = __getitem__ = __setitem__ = __refuse
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __str__ = __int__ = __float__ = __add__ = __mul__ = __refuse
    __enter__ = __exit__ = __aenter__ = __aexit__ = __refuse
    __hash__ = object.__hash__
