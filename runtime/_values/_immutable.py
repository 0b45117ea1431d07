"""Finds out whether a value is immutable all the way down, and so can be passed on without a copy."""

import datetime as dt
from collections.abc import Callable, Sequence
from decimal import Decimal
from enum import Enum
from operator import is_
from pathlib import PurePath
from typing import Any
from uuid import UUID

from ._shapes import Token, shape_of

Split = Callable[[Any], Sequence[Any]]
Measure = tuple[int, int, Any]  # how deep it nests, how many parts it has with repeats, and the value

# Classes whose instances never change. Enums, paths and tokens join when first met.
ATOMS: set[type] = {type(None), bool, int, float, str, bytes, Decimal, UUID}
ATOMS |= {dt.date, dt.time, dt.datetime, dt.timedelta}
all_atoms = ATOMS.issuperset

_LONG = 16
_REMEMBERED = 20_000

# Only a cache, since a conversation passes the same notes again and again. A value is under its id, which
# cannot be reused while it is held here. A long tuple is also under minus the id of its first item.
_known: dict[int, Measure] = {}
forget_measures = _known.clear


def measure(value: Any) -> Measure | None:
    """None if any part of the value could change."""
    if found := _known.get(id(value)):
        return found
    if (split := SPLITS[type(value)]) is None:
        return None
    if type(value) in ATOMS:
        return 0, 0, value
    parts, height, size = split(value), 1, 0
    grows = len(parts) > _LONG and type(value) is tuple
    start = _known.get(-id(parts[0])) if grows else None
    if start and len(start[2]) <= len(parts) and all(map(is_, start[2], parts)):
        height, size, parts = start[0], start[1], parts[len(start[2]) :]
    size += len(parts)
    for part in parts:
        if type(part) not in ATOMS:
            if (inner := _known.get(id(part)) or measure(part)) is None:
                return None
            size += inner[1]
            if inner[0] >= height:
                height = inner[0] + 1
    if len(_known) > _REMEMBERED:
        _known.clear()
    found = _known[id(value)] = height, size, value
    if grows:
        _known[-id(value[0])] = found
    return found


class _Splits(dict[type, Split | None]):
    """How to get at the parts of an instance that cannot itself change. None for every other class."""

    def __missing__(self, cls: type) -> Split | None:
        if cls in ATOMS or issubclass(cls, (Enum, PurePath, Token, type)):
            ATOMS.add(cls)
            self[cls] = lambda _: ()
        else:
            shape = shape_of(cls)
            self[cls] = shape.split if shape and shape.frozen else None
        return self[cls]


SPLITS = _Splits({tuple: tuple, frozenset: tuple})
