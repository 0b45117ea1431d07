"""A run's result, as its last event holds it."""

from operator import is_
from typing import Any

from .._stored import form_of
from ._shapes import shape_of
from ._snapshot import ATOMS, joined_as_is, snapshot_or_opaque


def recorded_result(result: object) -> object:
    return _at_end(snapshot_or_opaque(result))


def result_if_altered(result: object) -> list[object]:
    """The result as it was returned, if the last event has it otherwise."""
    whole = snapshot_or_opaque(result)
    return [] if _at_end(whole) is whole else [whole]


def _at_end(value: Any) -> Any:
    """With each of the library's values as its form's `at_end` gives it."""
    cls: Any = type(value)
    if cls in ATOMS:
        return value
    if form := form_of(cls):
        return form.at_end(value)
    shape = None if hasattr(cls, "__to_record__") else shape_of(cls)
    old = shape.split(value) if shape else value.values() if cls is dict else value if cls in (list, tuple) else ()
    if all(map(is_, parts := [*map(_at_end, old)], old)):
        return value
    return joined_as_is(cls, shape, parts) if shape else cls(zip(value, parts, strict=True) if cls is dict else parts)
