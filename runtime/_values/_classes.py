"""The classes that an annotation leads to. Only these are made in reading a recording."""

import sys
import typing
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property
from importlib import import_module
from itertools import islice, takewhile
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, NamedTuple

from .._stored import DETAILS, stored_name
from ._shapes import shape_of
from ._wrappers import well_known, wrapper_of

_ROOTS = ("typing", "typing_extensions", "abc")  # Generic, Protocol and ABC lead everywhere
_MOST_HINTS = 1024

# By the hint's identity, since unions in different orders are equal. It is held, so that its place is not reused.
_outright: dict[int, tuple[Any, dict[str, type]]] = {}


class Beside(NamedTuple):
    """The hint for what a class holds without annotating it: its own hints, and the classes of its module."""

    cls: type


beside: Callable[[Any], Beside] = cache(Beside)  # readers know a hint by its id


def named_by(hint: Any) -> Iterator[type]:
    if isinstance(cls := typing.get_origin(hint) or hint, type):
        yield cls
    elif isinstance(hint, Enum):  # inside a Literal
        yield type(hint)
    for inner in (*typing.get_args(hint), getattr(hint, "__supertype__", None)):
        if inner is not None:
            yield from named_by(inner)


def is_alias(hint: Any) -> bool:
    return type(hint).__name__ == "TypeAliasType"


def _has_fields(cls: type) -> bool:
    with suppress(Exception):  # a stranger's class may answer to any attribute
        return issubclass(cls, Enum) or typing.is_typeddict(cls) or shape_of(cls) is not None
    return False


def subclasses(cls: type) -> list[type]:
    """Of those that were defined in one place, the newest first: a class with slots leaves a draft behind."""
    places: dict[tuple[str, str], list[type]] = {}
    found: list[type] = type.__subclasses__(cls)
    for it in found:
        places.setdefault((str(it.__module__), it.__qualname__), []).insert(0, it)
    return [it for same in places.values() for it in same]


def _near(hint: Any) -> Iterator[type]:
    """The record classes and enums that a hint leads to, nearest first. Recordings rely on this order."""
    hints, seen = [hint], set[object]()
    for current in hints:
        for alias in (current, *typing.get_args(current)):
            if is_alias(alias) and alias not in seen:
                seen.add(alias)
                hints.append(alias.__value__)
        for cls in named_by(current):
            if cls not in seen and _has_fields(cls):
                seen.add(cls)
                yield cls
                hints += [*subclasses(cls), *field_hints(cls).values()]


def _far(hint: Any) -> Iterator[type]:
    """Every class that it leads to: also through plain bases, type variables, generics' origins and state."""
    hints, seen = [hint], set[int]()
    for current in hints:
        if id(current) in seen:
            continue
        seen.add(id(current))
        if origin := typing.get_origin(current):
            hints += [origin, *typing.get_args(current)]
        elif is_alias(current):
            hints.append(current.__value__)
        elif isinstance(current, typing.TypeVar):
            hints += [current.__bound__, *current.__constraints__]
        elif isinstance(current, typing.NewType):
            hints.append(current.__supertype__)
        elif isinstance(current, Enum):
            hints.append(type(current))
        elif isinstance(current, Beside):
            owner: Any = current.cls
            hints += [*field_hints(owner).values(), *_other_hints(owner), *hints_of(owner.__init__).values()]
            for module in dict.fromkeys(base.__module__ for base in owner.__mro__ if base.__module__ != "builtins"):
                members = list(getattr(sys.modules.get(module), "__dict__", {}).values())
                yield from (it for it in members if issubclass(type(it), type))  # isinstance would wake a lazy proxy
        elif not isinstance(current, type) or current in (object, type) or current.__module__ in _ROOTS:
            continue
        elif current.__module__ == "builtins":  # its subclasses are from every library, so their fields are left alone
            yield from _with_descendants(current)
        else:
            yield current
            hints += subclasses(current)
            if _has_fields(current):
                hints += [*field_hints(current).values(), *_other_hints(current)]


def _with_descendants(cls: type) -> Iterator[type]:
    yield cls
    for it in subclasses(cls):
        if not hasattr(it, "__required_keys__"):  # a TypedDict has no instances
            yield from _with_descendants(it)


def _other_hints(cls: Any) -> Iterator[Any]:
    for base in cls.__mro__:
        if generic := vars(base).get("__pydantic_generic_metadata__"):
            yield from (*generic["args"], *[generic["origin"]] * (base is cls))
        for original in vars(base).get("__orig_bases__", ()):
            yield from typing.get_args(original)
        if not base.__module__.startswith("pydantic"):
            yield from _own_hints(base).values()
            for it in vars(base).values():
                if isinstance(it, cached_property):
                    yield from hints_of(it.func).values()


def named_outright(hint: Any) -> dict[str, type]:
    """The classes with which `classes_named` begins, by name. No later import can put another ahead of them."""
    if (known := _outright.get(key := object.__hash__(hint))) is None:
        if len(_outright) >= _MOST_HINTS:
            _outright.clear()
        known = _outright[key] = hint, {stored_name(it): it for it in [*named_by(hint)][::-1] if _has_fields(it)}
    return known[1]


def classes_named(name: str, *hints: Any) -> Iterator[type]:
    """Each class of that name that a value could be made of, the likeliest first."""
    seen = set[type]()
    for cls in _candidates(name, hints):
        if stored_name(cls) == name and cls not in seen:
            seen.add(cls)
            if _has_fields(cls) or wrapper_of(cls) or issubclass(cls, PurePath) or cls is well_known(name):
                yield cls


def _candidates(name: str, hints: tuple[Any, ...]) -> Iterator[type]:
    for hint in hints:
        yield from _near(hint)
    if known := well_known(name):
        yield known
    for hint in hints:
        yield from _far(hint)
    module, ending = DETAILS
    if name.endswith(ending) and (detail := getattr(import_module(module), name, None)):
        yield detail


def is_near(cls: type, *hints: Any) -> bool:
    return any(cls in _near(hint) for hint in hints)


def label(cls: type, rivals: Iterable[type]) -> str:
    """What tells a class from the rivals ahead of it. The module is named late, since a script's is not stable."""
    place = cls.__qualname__
    ahead = [it.__module__ for it in takewhile(lambda it: it is not cls, rivals) if it.__qualname__ == place]
    if set(ahead) - {cls.__module__}:
        place = f"{cls.__module__}:{place}"
    return f"{place}#{index}" if (index := ahead.count(cls.__module__)) else place


def labelled(text: str, rivals: Iterable[type]) -> type | None:
    place, _, index = text.partition("#")
    module, _, name = place.rpartition(":")
    same = (it for it in rivals if it.__qualname__ == name and module in ("", it.__module__))
    return next(islice(same, int(index or 0), None), None)


def _field_hints(cls: Any) -> dict[str, Any]:
    if hasattr(cls, "model_construct"):
        if cls.__module__ == "pydantic.main" and cls.__name__ == "BaseModel":  # it has none, and cannot be built
            return {}
        # In a replay, nothing may have resolved its forward references yet.
        if not getattr(cls, "__pydantic_fields_complete__", cls.__pydantic_complete__):
            cls.model_rebuild(raise_errors=False)
        return {name: field.annotation for name, field in cls.model_fields.items()}
    if hasattr(cls, "__to_record__"):
        return {"value": hints_of(cls.__to_record__).get("return", Any)}
    try:
        return typing.get_type_hints(cls, localns={cls.__name__: cls})
    except (NameError, TypeError, AttributeError):
        return {name: hint for base in reversed(cls.__mro__) for name, hint in _own_hints(base).items()}


field_hints: Callable[[Any], dict[str, Any]] = cache(_field_hints)


@cache
def _own_hints(cls: type) -> dict[str, Any]:
    names = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
    return _resolved(cls, names, {**vars(cls), cls.__name__: cls})


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    return _resolved(function, getattr(function, "__globals__", {}), {})


def _resolved(owner: Any, names: dict[str, Any], local: dict[str, Any]) -> dict[str, Any]:
    """The annotations that can be resolved. Reading says which class is missing, if one is really needed."""
    hints: dict[str, Any] = {}
    with suppress(NameError, AttributeError):
        for name, hint in owner.__annotations__.items():
            with suppress(Exception):
                hints |= typing.get_type_hints(SimpleNamespace(__annotations__={name: hint}), names, local)
    return hints
