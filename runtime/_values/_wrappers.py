"""Classes that have no fields, and are recorded as one plainer value: a Counter as a dict, a URL as text."""

import copy
import importlib
import re
from collections import ChainMap, Counter, OrderedDict, UserDict, UserList, UserString, defaultdict, deque
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from .._errors import RecordingError
from ._shapes import shape_of

_WRITTEN_IN_C = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


class Wrapper(NamedTuple):
    unwrap: Callable[[Any], Any]
    wrap: Callable[[Any, Any], Any]  # takes the class, and what `unwrap` gave
    copy: Callable[[Any], Any] | None = None  # for a class that looks after its own state


def _filled(base: Any, fill: Callable[[Any, Any], object]) -> Callable[[Any, Any], Any]:
    def wrap(cls: Any, items: Any) -> Any:
        fill(it := base.__new__(cls), items)
        return it

    return wrap


def _fill_in_order(it: Any, items: dict[Any, Any]) -> None:
    for key, item in items.items():
        OrderedDict.__setitem__(it, key, item)


def _fill_deque(it: Any, items: Any) -> None:
    deque.__init__(it, *((items["items"], items["maxlen"]) if type(items) is dict else (items,)))


def _deque_items(it: Any) -> Any:
    items = list(deque.__iter__(it))
    return items if it.maxlen is None else {"items": items, "maxlen": it.maxlen}


def _dict_items(it: Any) -> dict[Any, Any]:
    if getattr(it, "__dict__", None) is it:
        raise TypeError("its items are also its attributes")
    return dict(dict.items(it))


def _kept_in(name: str) -> Wrapper:
    return Wrapper(attrgetter(name), _filled(object, lambda it, inner: vars(it).update({name: inner})))


_DICT = Wrapper(_dict_items, _filled(dict, dict.update))

# These serve subclasses too, and call nothing that a subclass may have overridden.
_BASES: dict[type, Wrapper] = {
    str: Wrapper(str.__str__, str.__new__),
    int: Wrapper(int.__int__, int.__new__),
    float: Wrapper(float.__float__, float.__new__),
    bytes: Wrapper(bytes.__bytes__, bytes.__new__),
    tuple: Wrapper(lambda it: tuple(tuple.__iter__(it)), tuple.__new__),
    frozenset: Wrapper(frozenset, frozenset.__new__),
    list: Wrapper(list.copy, _filled(list, list.extend)),
    set: Wrapper(set, _filled(set, set.update)),
    dict: _DICT,
    defaultdict: _DICT,  # its factory is a slot, and so is state
    OrderedDict: Wrapper(lambda it: dict(OrderedDict.items(it)), _filled(OrderedDict, _fill_in_order)),
    deque: Wrapper(_deque_items, _filled(deque, _fill_deque)),
    ChainMap: _kept_in("maps"),
    **dict.fromkeys([UserDict, UserList, UserString], _kept_in("data")),
}


def _constant(unwrap: Callable[[Any], Any], wrap: Callable[[Any, Any], Any] = lambda cls, it: cls(it)) -> Wrapper:
    return Wrapper(unwrap, wrap, lambda it: it)


_ADDRESSES = [f"IPv{version}{kind}" for version in (4, 6) for kind in ("Address", "Network", "Interface")]

# By name, so that none is imported before it is met.
_EXACT: dict[tuple[str, str], Wrapper] = {
    ("builtins", "complex"): _constant(lambda it: [it.real, it.imag], lambda cls, it: cls(*it)),
    ("builtins", "range"): _constant(lambda it: [it.start, it.stop, it.step], lambda cls, it: cls(*it)),
    ("builtins", "mappingproxy"): Wrapper(dict, lambda cls, it: cls(it)),
    ("types", "SimpleNamespace"): Wrapper(lambda it: dict(vars(it)), lambda cls, it: cls(**it)),
    ("re", "Pattern"): _constant(lambda it: [it.pattern, it.flags], lambda _, it: re.compile(*it)),
    ("fractions", "Fraction"): _constant(str, lambda cls, it: cls(*map(int, it.split("/")))),
    ("zoneinfo", "ZoneInfo"): _constant(lambda it: str.__str__(it.key)),
    **{(library, "URL"): _constant(str) for library in ("httpx", "httpx2")},
    ("yarl", "URL"): _constant(str, lambda cls, it: cls(it, encoded=True)),
    **{("ipaddress", name): _constant(str) for name in _ADDRESSES},
}

# What can be read back though no annotation names it.
_MODULES = {name: module for module, name in _EXACT if name != "URL"}
_MODULES |= dict.fromkeys(["bool", "int", "float", "str", "list", "tuple", "set", "dict"], "builtins")
_MODULES |= {cls.__name__: "collections" for cls in (ChainMap, Counter, OrderedDict, defaultdict, deque)}
_MODULES |= dict.fromkeys(["Path", "PurePosixPath", "PureWindowsPath"], "pathlib")
_MODULES |= dict.fromkeys(["AnyUrl", "AnyHttpUrl", "HttpUrl", "FileUrl", "WebsocketUrl", "NameEmail"], "pydantic")
_MODULES |= {"Decimal": "decimal", "HTTPStatus": "http", "HTTPMethod": "http"}


def well_known(name: str) -> Any:
    if name == "mappingproxy":
        return MappingProxyType
    try:
        return getattr(importlib.import_module(_MODULES[name]), name) if name in _MODULES else None
    except ImportError:
        return None


def is_secret(cls: type) -> bool:
    """Pydantic's SecretStr and its kin."""
    return hasattr(cls, "get_secret_value")


def _no_secret(cls: type, _: Any) -> Any:
    raise RecordingError(
        f"A {cls.__name__} is never written down, so it cannot be read back. Keep it in deps, or give its name."
    )


def _by_pydantic(cls: type) -> Wrapper | None:
    try:
        from pydantic import TypeAdapter

        adapter = TypeAdapter[Any](cls)
    except Exception:  # the class only offers to work with Pydantic, which need not be installed
        return None
    return Wrapper(
        lambda it: adapter.dump_python(it, mode="json", round_trip=True, warnings="error"),
        lambda _, data: adapter.validate_json(_json(data)),
        copy.deepcopy,
    )


def _json(data: Any) -> bytes:
    from pydantic_core import to_json

    return to_json(data)


def _find_wrapper(cls: type) -> Wrapper | None:
    if shape_of(cls) or cls in (str, int, float, bytes, tuple, frozenset, list, set, dict):
        return None
    if is_secret(cls):
        return _constant(lambda _: "[secret]", _no_secret)
    if exact := _EXACT.get((cls.__module__, cls.__name__)):
        return exact
    # A class written in C may hold what cannot be seen from here.
    if (base := next(it for it in cls.__mro__ if it in _BASES or it.__flags__ & _WRITTEN_IN_C)) in _BASES:
        return None if hasattr(cls, "n_sequence_fields") else _BASES[base]
    if hasattr(cls, "__get_pydantic_core_schema__") or cls.__module__.startswith("pydantic_core."):
        return _by_pydantic(cls)
    return None


wrapper_of: Callable[[Any], Wrapper | None] = lru_cache(maxsize=4096)(_find_wrapper)
