"""Tables of requests and the routes that they should take."""

import os
import unicodedata
from collections.abc import Collection, Iterator

from ._problems import At, Report, folded, listing, quoted, suggestion
from ._rows import Row, rows_of

_REQUEST = ("request", "text", "query", "question", "message", "utterance", "input", "prompt", "task")
_ROUTE = ("expected route", "expected", "route", "intent", "category", "label", "strategy", "target", "specialist")


def read_route_table(
    path: str | os.PathLike[str],
    *,
    request_column: str | None = None,
    route_column: str | None = None,
    routes: Collection[str] | None = None,
) -> Iterator[tuple[str, str]]:
    """Each (request, intended route) of a CSV, JSON Lines or YAML file, for `check_routes`.

    Name the columns where theirs are not usual names. YAML may also map each request to its route, or each
    route to a list of requests. Given the team's `routes`, any other is a mistake, and
    another letter case is not. Mistakes are raised together, as a `TeamFileError` after the last good row.
    """
    report, empty = Report(os.fspath(path)), True
    wanted = (request_column,) if request_column else _REQUEST, (route_column,) if route_column else _ROUTE
    known = {_plain(name): name for name in routes or ()}
    for row in rows_of(path, report, [*wanted[0], *wanted[1]]):
        for text, name in _pairs(row, wanted, report, first=empty):
            at, name = At(row.line), str(name) if type(name) is int else name
            if not (isinstance(text, str) and text.strip()):
                report.error(at, "The request must be text. Write it, or remove the row.")
            elif not (isinstance(name, str) and name.strip()):
                report.error(at, f"{quoted(text)} needs the name of its route. Write it, or remove the row.")
            elif routes is None or name.strip() in routes:
                yield text.strip(), name.strip()
            elif _plain(name) in known:
                yield text.strip(), known[_plain(name)]
            else:
                report.error(at, f"The team has no route {quoted(name)}. {suggestion(name, routes)}")
            empty = False
    report.check()
    if empty:
        raise report.refusal(At(), "The table has no requests. Give it a header, such as request,route, and a row.")


def _plain(name: str) -> str:
    return folded(unicodedata.normalize("NFKC", name))


def _pairs(
    row: Row, wanted: tuple[tuple[str, ...], ...], report: Report, *, first: bool
) -> list[tuple[object, object]]:
    values = row.values
    if list(values) == ["key", "value"]:
        key, value = values.values()
        return [(each, key) for each in value] if isinstance(value, list) else [(key, value)]
    by_name = {folded(name): name for name in values}
    text, route = (next((by_name[key] for key in map(folded, names) if key in by_name), None) for names in wanted)
    if text is not None and route is not None:
        return [(values[text], values[route])]
    what, names = ("request", wanted[0]) if text is None else ("route", wanted[1])
    said = f"There is no column for the {what} among: {listing(values)}."
    said += f" {suggestion(names[0], values)}" if len(names) == 1 else f" Call it {what!r}, or say which it is."
    if first:
        raise report.refusal(At(row.line), said)
    report.error(At(row.line), said)
    return []
