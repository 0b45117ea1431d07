"""What an annotation asks of Pydantic, and which of its constraints nothing would enforce."""

import typing
from collections.abc import Iterable, Iterator
from decimal import Decimal
from enum import IntEnum
from numbers import Number
from types import NoneType, UnionType
from typing import Any

from ._hints import hints_in, is_field, is_model, is_pydantics, unwrapped


class Need(IntEnum):
    """How much of the work only Pydantic can do. Each includes those before it."""

    NOTHING = 0
    MENTION = 1  # a description, or a model, which checks itself
    SERIALISER = 2
    CHECK = 3  # one that a schema does not show
    SCHEMA = 4


_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "max_digits", "decimal_places")
_ONLY_FOR: dict[str, type] = {
    **dict.fromkeys(["multiple_of", "allow_inf_nan"], Number),
    **dict.fromkeys(["max_digits", "decimal_places"], Decimal),
    **dict.fromkeys(["pattern", "strip_whitespace", "to_lower", "to_upper"], str),
}
_SHOWN_SETTINGS = {"extra", "alias_generator", "str_min_length", "str_max_length", "val_json_bytes"}
_NEEDS = {
    **dict.fromkeys(["Unit", "DocInfo", "Doc", "Examples"], Need.MENTION),
    **dict.fromkeys(["PlainSerializer", "WrapSerializer", "SerializeAsAny"], Need.SERIALISER),
    **dict.fromkeys(["AfterValidator", "BeforeValidator", "WrapValidator", "PlainValidator"], Need.CHECK),
    **dict.fromkeys(["Predicate", "Not", "Strict", "AllowInfNan", "FailFast", "_PydanticGeneralMetadata"], Need.CHECK),
}


def need_of(annotation: Any) -> Need:
    """What is inside a model does not count, since a model sees to that wherever it stands."""
    parts = list(hints_in(annotation, in_models=False))
    needs = [_need_of_class(typing.get_origin(hint) or hint) for hint, _ in parts]
    needs += [_need_of_metadata(it) for _, extras in parts for it in extras if is_pydantics(it)]
    return max(needs)


def _need_of_class(cls: Any) -> Need:
    if not isinstance(cls, type):
        return Need.NOTHING
    if is_model(cls):
        return Need.MENTION if is_pydantics(cls) else Need.NOTHING
    settings = getattr(cls, "__pydantic_config__", None) or {}
    if is_pydantics(cls) or settings.keys() & _SHOWN_SETTINGS:
        return Need.SCHEMA
    members = (it for base in cls.__mro__ for it in vars(base).values())
    validators = any(type(it).__name__ == "PydanticDescriptorProxy" for it in members)
    return Need.CHECK if settings or validators or hasattr(cls, "__pydantic_validator__") else Need.NOTHING


def _need_of_metadata(extra: Any) -> Need:
    if not is_field(extra):
        return Need.SCHEMA if _bounds(extra) else _NEEDS.get(type(extra).__name__, Need.SCHEMA)
    if extra.validation_alias or extra.discriminator:
        return Need.SCHEMA
    if not extra.is_required():
        return Need.CHECK
    serialises = extra.exclude or extra.serialization_alias or getattr(extra, "exclude_if", None)
    return Need.SERIALISER if serialises else Need.MENTION


def _bounds(extra: Any, names: Iterable[str] = _BOUNDS) -> dict[str, Any]:
    return {name: bound for name in names if (bound := getattr(extra, name, None)) is not None}


def msgspec_bounds(annotation: Any, *, in_models: bool) -> list[Any]:
    """Each `msgspec.Meta` that constrains. Pydantic would pass over it."""
    extras = (it for _, extras in hints_in(annotation, in_models=in_models) for it in extras)
    return [it for it in extras if type(it).__module__ == "msgspec" and (_bounds(it) or it.tz is not None)]


def refuse_idle_constraints(annotation: Any) -> None:
    """Raises `TypeError` for one that Pydantic would pass over, or find out of place only once it has a value."""
    for hint, extras in hints_in(annotation):
        for extra in filter(is_pydantics, extras):
            if _is_passed_over(extra):
                raise TypeError(f"Pydantic does not enforce {extra!r}. Check it with an AfterValidator.")
            if hasattr(extra, "__get_pydantic_core_schema__") and type(extra).__name__ != "BeforeValidator":
                hint = Any  # it may give another type
            for name, bound in _bounds(extra, (*_BOUNDS, *_ONLY_FOR)).items():
                if misfits := [cls for cls in _classes(hint) if not _applies(name, bound, cls)]:
                    raise TypeError(
                        f"The bound {name}={bound!r} cannot apply to a value of type {misfits[0].__name__}. "
                        "Put it on the part that it is meant for, as in list[Annotated[int, Field(gt=0)]]."
                    )


def _is_passed_over(extra: Any) -> bool:
    from_annotated_types = any(it.__module__ == "annotated_types" for it in type(extra).__mro__)
    known = _bounds(extra) or type(extra).__name__ in _NEEDS or hasattr(extra, "__get_pydantic_core_schema__")
    return from_annotated_types and not known and not type(extra).__module__.startswith("pydantic.")


def _classes(hint: Any) -> Iterator[type]:
    """Those that a value may have, as far as the annotation tells."""
    origin = typing.get_origin(hint) or hint
    if origin in (typing.Union, UnionType):
        for member, extras in map(unwrapped, typing.get_args(hint)):
            if not any(hasattr(it, "__get_pydantic_core_schema__") for it in extras):
                yield from _classes(member)
    elif origin is typing.Literal:
        yield from (type(it) for it in typing.get_args(hint) if it is not None)
    elif isinstance(origin, type) and origin not in (Any, object, NoneType):
        yield from [origin] if is_model(origin) or not is_pydantics(origin) else []


def _applies(name: str, bound: Any, cls: Any) -> bool:
    if name in _ONLY_FOR:
        return issubclass(cls, _ONLY_FOR[name])
    if name.endswith("length"):
        return hasattr(cls, "__len__") or cls.__module__ == "collections.abc"
    if issubclass(cls, Number) or cls.__module__ == "datetime":
        return True  # Pydantic checks the bound itself
    return isinstance(bound, cls) and any("__lt__" in vars(it) for it in cls.__mro__[:-1])
