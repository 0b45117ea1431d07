"""A batch's rows, from a file or from Python, with the request and the expected answer picked out."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from attrs import frozen

from ...actors import Outcome
from ...patterns import read_rows
from .._terminal import BadInput

Inputs = str | os.PathLike[str] | Iterable[str | Mapping[str, Any]]

_USUAL = ("request", "text", "query", "question", "message", "utterance", "input", "prompt", "task")


@frozen
class Input:
    request: str  # empty if the row has none
    expected: Any
    values: Mapping[str, Any]


def read_inputs(inputs: Inputs, column: str | None, expect: str | None) -> Iterator[Input]:
    wanted = [*([column] if column else _USUAL), *([expect] if expect else [])]
    if isinstance(inputs, Mapping):
        raise TypeError("inputs is a file's path, or rows, each of which is text or a mapping; not one mapping.")
    rows: Iterator[Mapping[str, Any]]
    if isinstance(inputs, (str, os.PathLike)):
        where, rows = os.fspath(inputs), (row.values for row in read_rows(inputs, columns=wanted))
    else:
        where, rows = "The inputs", map(_as_row, inputs)
    names: dict[str, None] = {}
    asks = expects = empty = None
    for values in rows:
        if empty is None:
            column = column or _request_column(values, where)
        by_name = {_folded(name): value for name, value in values.items()}
        request, expected = (values.get(it, by_name.get(_folded(it))) if it else None for it in (column, expect))
        asks, expects, empty = asks or request not in (None, ""), expects or expected not in (None, ""), False
        if len(names) < 100:
            names |= dict.fromkeys(values)
        yield Input(Outcome(request).text.strip(), expected, values)
    if empty is None:
        raise BadInput(f"{where}: there are no rows. Give a header, such as request, and a row below it.")
    for name, found in ((column, asks), (expect, expects)):
        if name and not found:
            close = "".join(f" Did you mean {it!r}?" for it in get_close_matches(name, names, 1) if it != name)
            raise BadInput(f"{where}: no row has anything under {name!r}. The columns: {', '.join(names)}.{close}")


def _as_row(row: object) -> Mapping[str, Any]:
    if isinstance(row, str):
        return {"text": row}
    if not isinstance(row, Mapping):
        raise TypeError(f"A row is text, or a mapping such as {{'request': '...'}}, not a {type(row).__name__}.")
    return {str(name): value for name, value in row.items()}


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _request_column(values: Mapping[str, Any], where: str) -> str:
    found = [name for name in values if _folded(name) in _USUAL]
    found = [name for name in found if _folded(name) == "request"] or found
    if len(found) == 1:
        return found[0]
    if len(values) == 1:  # taken for a header, the first request of a plain list would be lost
        fix = f"If it is a header, give --column {next(iter(values))!r}; if not, put the line `request` above it."
        raise BadInput(f"{where}: the one column has no usual name. {fix}")
    raise BadInput(f"{where}: say with --column which of these holds the request: {', '.join(found or values)}.")
