"""Finds what default factories filled in, in a value that was built from a model's arguments."""

import dataclasses
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import attrs

from ...runtime._core import field_annotations, hints_in, is_field, is_model, shape_of, unwrapped

Path = tuple[str | int, ...]

_ABSENT = object()


class _Source(NamedTuple):
    """Where a field's value comes from: the data, under one of `keys`, or else perhaps a factory."""

    keys: tuple[tuple[Any, ...], ...]
    has_factory: bool


def factory_fields(annotation: Any) -> frozenset[str]:
    """The names of the fields, at any depth, that have a default factory."""
    classes = (hint for hint, _ in hints_in(annotation) if isinstance(hint, type))
    return frozenset(name for cls in classes for name, source in _sources(cls).items() if source.has_factory)


def filled_in(data: Any, value: Any, path: Path, fields: frozenset[str]) -> Iterator[Path]:
    """Where `value` has a factory's work because `data` left it out. An instance in `data` is not looked into."""
    if not isinstance(data, (dict, list, tuple)) or shape_of(type(data)):
        return
    cls: Any = type(value)
    if shape_of(cls):
        if getattr(value, "__pydantic_root_model__", False):
            data = {"root": data}
        elif not isinstance(data, dict):
            data = dict(zip(_sources(cls), data, strict=False))
        for name, source in _sources(cls).items():
            part = next((it for key in source.keys if (it := _at(data, key)) is not _ABSENT), _ABSENT)
            left_out = name not in value.model_fields_set if is_model(cls) else part is _ABSENT
            if left_out and source.has_factory:
                yield (*path, name)
            yield from filled_in(part, getattr(value, name, None), (*path, name), fields)
    elif isinstance(value, dict) and isinstance(data, dict):
        for key, item in value.items():
            part = _at(data, (key if key in data else str(getattr(key, "value", key)),))
            if part is _ABSENT and key in fields:  # a TypedDict's
                yield (*path, key)
            yield from filled_in(part, item, (*path, key), fields)
    elif isinstance(value, (list, tuple, deque)) and not isinstance(data, dict) and len(value) == len(data):
        for index, (part, item) in enumerate(zip(data, value, strict=True)):
            yield from filled_in(part, item, (*path, index), fields)


def _at(data: Any, key: tuple[Any, ...]) -> Any:
    for step in key:
        try:
            data = data[step]
        except (LookupError, TypeError):
            # A model's alias generator also renames the fields of the plain classes in it.
            spelt = [it for it in data if _bare(it) == _bare(step)] if isinstance(data, dict) else []
            data = data[spelt[0]] if spelt else _ABSENT
    return data


def _bare(key: object) -> str:
    return str(key).replace("_", "").replace("-", "").lower()


@lru_cache(maxsize=1024)
def _sources(cls: Any) -> dict[str, _Source]:
    names, made = {}, set()
    if dataclasses.is_dataclass(cls):
        made = {it.name for it in dataclasses.fields(cls) if it.default_factory is not dataclasses.MISSING}
    elif attrs.has(cls):
        made = {it.name for it in attrs.fields(cls) if isinstance(it.default, attrs.Factory)}  # type: ignore[arg-type]
    elif hasattr(cls, "__struct_fields__"):
        from msgspec import NODEFAULT, structs

        made = {it.name for it in structs.fields(cls) if it.default_factory is not NODEFAULT}
        names = {it.name: it.encode_name for it in structs.fields(cls)}
    hints, shape, sources = field_annotations(cls), shape_of(cls), {}
    for name in shape.fields if shape else hints:
        own = list(filter(is_field, unwrapped(hints.get(name))[1]))
        aliases = [it.validation_alias for it in own if it.validation_alias]
        choices = [it for alias in aliases for it in getattr(alias, "choices", [alias])]
        keys = tuple(tuple(getattr(it, "path", [it])) for it in (*choices, names.get(name, name)))
        sources[name] = _Source(keys, name in made or any(it.default_factory for it in own))
    return sources
