"""What an object holds beside its fields: private attributes, caches, and what its constructor derived."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from types import MemberDescriptorType
from typing import Any, NoReturn

from .._errors import Unrecordable

CACHED_HASH = "_attrs_cached_hash"  # no state, since it differs from one process to the next


@lru_cache(maxsize=4096)
def slots_of(cls: type, fields: tuple[str, ...] = ()) -> dict[str, Any]:
    """The slots that are not among `fields`, a built-in base's too."""
    return {
        name: slot
        for base in reversed(cls.__mro__)
        for name, slot in vars(base).items()
        if type(slot) is MemberDescriptorType and name[:2] != "__" and name not in fields
        if name != CACHED_HASH
    }


def state_of(value: Any, fields: tuple[str, ...] = ()) -> dict[str, Any]:
    cls: type = type(value)
    own = getattr(value, "__dict__", None)
    state = {name: it for name, it in own.items() if name not in fields and name != CACHED_HASH} if own else {}
    for name, slot in slots_of(cls, fields).items():
        with suppress(AttributeError):
            state[name] = slot.__get__(value)
    if hasattr(cls, "__private_attributes__"):
        state.update(getattr(value, "__pydantic_private__", None) or {})
    return state


@lru_cache(maxsize=4096)
def state_reader(cls: type, fields: tuple[str, ...]) -> Callable[[Any], dict[str, Any]]:
    """`state_of` for one class. Most messages have none, which this tells quickly."""
    if slots_of(cls, fields) or getattr(cls, "__private_attributes__", None):
        return lambda it: state_of(it, fields)
    only_fields = frozenset(fields).issuperset
    return lambda it: {} if only_fields(getattr(it, "__dict__", ())) else state_of(it, fields)


def set_state(value: Any, name: str, part: Any) -> None:
    """Goes past `__setattr__` and properties, which have had their turn."""
    cls: type = type(value)
    if name in getattr(cls, "__private_attributes__", ()):
        value.__pydantic_private__[name] = part
    elif slot := slots_of(cls).get(name):
        slot.__set__(value, part)
    else:
        vars(value)[name] = part


def has_caches(cls: type, fields: tuple[str, ...]) -> bool:
    """Whether an instance, though frozen, can gain state at any time. attrs keeps a cache in a slot."""
    members = (it for base in cls.__mro__ for it in vars(base).values())
    return bool(slots_of(cls, fields)) or any(isinstance(it, cached_property) for it in members)


class NotKept(Unrecordable, AttributeError):
    """What could not be recorded has been used."""


class Lost:
    """Stands where something could not be recorded, and says so when it is used."""

    __slots__ = ("__what",)

    def __init__(self, what: str) -> None:
        self.__what = what

    def __repr__(self) -> str:
        return f"<not recorded: {self.__what}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Lost, (self.__what,)

    def __refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotKept(
            f"{self.__what} could not be recorded, so it did not leave the effect. "
            "Take what you need from it in the effect's body, and keep that as plain data."
        )

    __getattr__ = __call__ = __bool__ = __len__ = __iter__ = __contains__ = __getitem__ = __setitem__ = __refuse
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __str__ = __int__ = __float__ = __add__ = __mul__ = __refuse
    __enter__ = __exit__ = __aenter__ = __aexit__ = __refuse
    __hash__ = object.__hash__
