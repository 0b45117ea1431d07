"""Checks a value from outside against an annotation."""

import json
import typing
from collections import Counter, OrderedDict, deque
from contextlib import suppress
from types import GenericAlias, UnionType
from typing import Any

from ._adapters import adapter_of, check_records
from ._shapes import shape_of


def convert(value: Any, annotation: Any, *, or_refuse: bool = True) -> Any:
    """The value, checked. Plain data, as from a web form's JSON, is made into the class that is expected.

    Without `or_refuse`, a constraint that nothing can enforce is passed over.
    """
    if annotation is Any:
        return value
    if adapter := adapter_of(annotation, to_check=or_refuse):
        check_records(value)
        try:
            return adapter.check(value)
        except ValueError:
            with suppress(ValueError, TypeError):
                return adapter.check_json(json.dumps(value))
            raise
    if annotation in type(value).__mro__ and (type(value) is annotation or shape_of(annotation)):
        return value
    import msgspec

    def other(cls: Any, given: Any) -> Any:
        if hasattr(cls, "model_validate"):
            return cls.model_validate(given)
        if (like := plain_collection(cls)) and not isinstance(given, kind := typing.get_origin(cls) or cls):
            return kind(convert(given, like))
        return given  # msgspec checks that it is an instance

    try:
        return with_instances(value, msgspec.convert(value, annotation, dec_hook=other))
    except msgspec.ValidationError as error:  # which is no ValueError in its older versions
        raise ValueError(str(error)) from None
    except TypeError:  # msgspec takes no union of two record classes
        if typing.get_origin(annotation) not in (typing.Union, UnionType):
            raise
        return _as_one_of(value, typing.get_args(annotation))


def _as_one_of(value: Any, members: tuple[Any, ...]) -> Any:
    if own := [it for it in members if type(value) is it]:
        return convert(value, own[0])
    fits, problems = [], []
    for member in members:
        try:
            fits.append(convert(value, member))
        except ValueError as error:
            problems.append(str(error))
    if len(fits) != 1:
        raise ValueError("it fits several of those types; give an instance of one" if fits else "; ".join(problems))
    return fits[0]


def plain_collection(annotation: Any) -> Any:
    """The dict or list from which a `Counter`, an `OrderedDict` or a `deque` is made. None for any other type."""
    cls, args = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if cls is Counter:
        return GenericAlias(dict, (*(args or [str]), int))
    plain = dict if cls is OrderedDict else list if cls is deque else None
    return GenericAlias(plain, args) if plain and args else plain


def with_instances(given: Any, checked: Any) -> Any:
    """What was checked, but with each given instance that the check made into its base class."""
    cls = type(checked)
    if cls in (list, tuple) and type(given) in (list, tuple):
        return cls(map(with_instances, given, checked))
    if cls is dict and type(given) is dict:
        return {key: with_instances(given.get(key), item) for key, item in checked.items()}
    return given if _is_altered(given, checked) else checked


def _is_altered(given: Any, checked: Any) -> bool:
    cls = type(checked)
    if cls in (list, tuple) and type(given) in (list, tuple):
        return any(map(_is_altered, given, checked))
    if cls is dict and type(given) is dict:
        return any(_is_altered(given.get(key), item) for key, item in checked.items())
    if given is checked or not (shape := shape_of(cls)) or not isinstance(given, cls):
        return False
    return type(given) is not cls or any(map(_is_altered, shape.split(given), shape.split(checked)))
