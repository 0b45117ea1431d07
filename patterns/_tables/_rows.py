"""Rows from CSV, JSON Lines or YAML, as people really save them. CSV and JSON Lines are streamed."""

import csv
import io
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import PurePath
from typing import Any

from attrs import frozen

from ...runtime._core import advice
from .._stored import stored
from ._problems import At, FileReport, TeamFileError, encoding_of, folded, listing, quoted, suggestion
from ._yaml import Node, compose

MOST_CHARACTERS = 16_000_000  # of one row, or of a whole YAML or JSON file

_REQUEST = ("request", "text", "query", "question", "message", "utterance", "input", "prompt", "task")
_ROUTE = ("expected route", "expected", "route", "intent", "category", "label", "strategy", "target", "specialist")
_DELIMITERS = ",;\t|"
_SAMPLE = 100
_COMMENT = ("#", "//")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_SURROGATE_PAIR = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..", re.IGNORECASE)  # or a backslash, to step over it
_NUMBER = re.compile(r"[-+$€£]?\d[\d.,:/% -]*")
_UNDECODED = re.compile("[\0\udc80-\udcff]")


@stored
@frozen
class Row:
    """One row of a table.

    `line` is where the row starts. `values` are by column: text, or in JSON and YAML any plain data.
    """

    line: int
    values: dict[str, Any]


def read_rows(path: str | os.PathLike[str], *, columns: Collection[str] = ()) -> Iterator[Row]:
    """The rows of a CSV, JSON Lines, JSON or YAML file, one at a time. A YAML scalar stays text.

    A header that has one of `columns`, in any letter case, is found below any title. A bare text in
    JSON or YAML is a row with the one column "text". Mistakes are raised together, as a `TeamFileError`
    after the last good row, so go through a file once before acting on it.

    CSV and JSON Lines are streamed. A JSON or YAML file is a list of rows. A CSV file has a header, and its cells are
    separated by commas, semicolons, tabs or bars. Blank rows and space around cells are dropped.

    A title above the header looks like the header of one column whose rows hold commas. So a title is skipped only in a
    tab-separated file, if it ends in the delimiter as a spreadsheet saves it, or on two of these signs: a known
    column's name, no space after the header's delimiters, a blank line above the header, a column of numbers, and
    quoted cells. Otherwise the file is refused: remove the title, or put the rows in double quotes.
    """
    report = FileReport(os.fspath(path))
    yield from _rows(path, report, columns)
    report.check()


def _rows(path: str | os.PathLike[str], report: FileReport, columns: Collection[str]) -> Iterator[Row]:
    """A YAML mapping gives a row for each entry, with the columns "key" and "value"."""
    try:
        with open(path, "rb") as file:
            lines, wanted = _lines(file, report), set(map(folded, columns))
            head = list(islice(lines, _SAMPLE))
            form, lines = _format(PurePath(path).suffix.lower(), head, wanted), chain(head, lines)
            if form == "csv":
                yield from _table(head, lines, report, wanted)
            elif form == "jsonl":
                yield from _json_lines(lines, report)
            else:
                yield from _document(lines, report, is_json=form == "json")
    except OSError as problem:
        raise report.refusal(At(), f"Cannot read the file: {problem.strerror}. Check the path.") from None


def _lines(file: io.BufferedReader, report: FileReport) -> Iterator[str]:
    encoding = encoding_of(file.peek(8))
    with io.TextIOWrapper(file, encoding, "surrogateescape") as text:
        number, fenced = 0, False
        try:
            while line := text.readline(MOST_CHARACTERS + 1):
                number += 1
                if len(line) > MOST_CHARACTERS:
                    raise report.refusal(At(number), f"This is beyond the limit of {MOST_CHARACTERS:,} characters.")
                if odd := _UNDECODED.search(line):
                    said = f"This is not {encoding.upper()} text. Save the file as UTF-8 (in Excel, as CSV UTF-8)."
                    said = "Text cannot hold a NUL character. Remove it." if odd[0] == "\0" else said
                    raise report.refusal(At(number, odd.start() + 1), said)
                line = line.lstrip("\ufeff").removesuffix("\x1a")
                fence = line.startswith("```") if number == 1 else fenced and line.rstrip() == "```"
                fenced |= fence  # as when it was copied from a chat
                yield "\n" if fence else line
        except UnicodeError:
            raise report.refusal(At(number + 1), f"This is not {encoding.upper()} text. Save it as UTF-8.") from None


def _format(suffix: str, head: list[str], columns: set[str]) -> str:
    if suffix in (".yml", ".yaml"):
        return "yaml"
    first, *more = [line.strip() for line in head if line.strip() and not line.startswith(_COMMENT)] or [""]
    try:
        row = json.loads(first) if first.startswith("{") else None
    except (ValueError, RecursionError):
        row = None
    if row is not None:
        # In a .json file, an object alone that has none of the columns maps requests to routes.
        is_mapping = suffix == ".json" and not more and columns and columns.isdisjoint(map(folded, row))
        return "json" if is_mapping else "jsonl"
    if suffix in (".json", ".jsonl", ".ndjson"):
        return "json" if first.startswith(("[", "{") if suffix == ".json" else "[") else "jsonl"
    return "csv"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {quoted(Counter(key for key, _ in pairs).most_common(1)[0][0])} is repeated")
    return found


def _json_lines(lines: Iterable[str], report: FileReport) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.startswith(_COMMENT):
            try:
                data = json.loads(line, object_pairs_hook=_without_repeats)
            except (ValueError, RecursionError) as error:
                said = f"This line is not JSON: {getattr(error, 'msg', error)}. Give one whole object on each line."
                report.error(At(number, getattr(error, "colno", 0)), said)
            else:
                yield from _row(number, data, report)


def _row(line: int, data: Any, report: FileReport) -> Iterator[Row]:
    if isinstance(data, (dict, str)):
        yield Row(line, data if isinstance(data, dict) else {"text": data})
    else:
        report.error(At(line), 'A row must be text, or a mapping such as {"request": "..."}.')


def _document(lines: Iterable[str], report: FileReport, is_json: bool) -> Iterator[Row]:
    parts, size = [], 0
    for line in lines:
        parts.append(line)
        if (size := size + len(line)) > MOST_CHARACTERS:
            raise report.refusal(
                At(), f"The file is beyond the limit of {MOST_CHARACTERS:,} characters. Use JSON Lines."
            )
    text = "".join(parts)
    root = _compose_json(text, report) if is_json else compose(text, report, MOST_CHARACTERS)
    if isinstance(root.value, dict):
        for key, value in root.value.values():
            yield Row(key.line, {"key": key.value, "value": value.data(is_json)})
    elif isinstance(root.value, list):
        for item in root.value:
            if item.value or not item.null:  # a dash alone is a blank row
                yield from _row(item.line, item.data(is_json), report)
    elif not root.null:
        report.error(root, f"A table is a list of rows or a mapping, not {root.describe()}.")


def _compose_json(text: str, report: FileReport) -> Node:
    """Read as YAML, which keeps lines but rejects surrogate pairs. The JSON parser explains a mistake better."""
    try:
        return compose(_SURROGATE_PAIR.sub(_unescaped, text), report, MOST_CHARACTERS)
    except TeamFileError:
        try:
            json.loads(text)
        except json.JSONDecodeError as error:
            said = f"This is not JSON: {error.msg}. Check the commas and the quotes, and remove any comment."
            raise report.refusal(At(error.lineno, error.colno), said) from None
        except (ValueError, RecursionError):  # beyond a limit, as the first error says
            pass
        raise


def _unescaped(found: re.Match[str]) -> str:
    try:
        return found[0] if len(found[0]) == 2 else str(json.loads(f'"{found[0]}"'))
    except ValueError:
        return found[0]


def _records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str] | csv.Error]]:
    # Spaces after a closing quote. Three quotes may also open a cell, unless they follow a word.
    padding = re.compile(f'(?<!")("|(?<=[^ {delimiter}])"(?:"")++) ++(?=[{delimiter}\n]|$)')
    lines = (padding.sub(r"\1", line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line, limit = reader.line_num + 1, csv.field_size_limit(MOST_CHARACTERS)
        cells: list[str] | csv.Error | None
        try:
            cells = next(reader, None)
        except csv.Error as error:
            cells = error
        finally:
            csv.field_size_limit(limit)  # it is the whole process's
        if cells is None:
            return
        if isinstance(cells, csv.Error) or any(cell.strip() for cell in cells):
            yield line, cells


def _layout(head: list[str], columns: set[str], report: FileReport) -> tuple[str, int]:
    """The delimiter, and the line of the header."""
    stated = _SEPARATOR_LINE.fullmatch(head[0]) if head else None
    best, layout = (False, 0.0, 0), (",", 0)
    for delimiter in stated[1] if stated and stated[1] in _DELIMITERS else _DELIMITERS:
        records = [(line, cells) for line, cells in _records(head, delimiter) if isinstance(cells, list)]
        records = [(line, cells) for line, cells in records if not (stated and line == 1)]
        if records:
            start, named = _header(records, columns)
            width = len(records[start][1])
            fitting = sum(len(cells) == width for _, cells in records[start:]) / len(records[start:])
            if (score := (named, fitting if width > 1 else 0.0, width)) > best:
                best, layout = score, (delimiter, records[start][0])
    delimiter, line = layout
    above = [n for n, text in enumerate(head[: max(line - 1, 0)], 1) if text.strip(f'"{_DELIMITERS} \r\n')]
    if above and not stated and not _is_below_a_title(head, above, delimiter, line, columns):
        said = f"The header may be this line, or line {line} below a title. If this is a title, remove all above"
        fix = f"put each row that holds {delimiter!r} in double quotes"
        if delimiter not in head[line - 1]:
            fix = "give its one column a usual name, such as text"
        raise report.refusal(At(above[0]), f"{said} line {line}. If it is the header, {fix}.")
    return layout


def _is_below_a_title(head: list[str], above: list[int], delimiter: str, line: int, columns: set[str]) -> bool:
    """Or else the line is a row of one column, as "Hello, world" is below "Customer message", and would be lost."""
    table = head[line - 1 :]
    names, *rows = [cells for _, cells in _records(table, delimiter) if isinstance(cells, list)]
    titles = [head[n - 1] for n in above if not head[n - 1].startswith("#")]
    if delimiter == "\t" or (titles and titles[0].rstrip().endswith(delimiter)):  # as a spreadsheet saves it
        return True
    if all(map(_NUMBER.fullmatch, names)):
        return False
    numbers = (
        rows and not _NUMBER.search(name) and all(_NUMBER.fullmatch("".join(row[at : at + 1])) for row in rows)
        for at, name in enumerate(names)
    )
    is_prose = f"{delimiter} " in table[0]
    signs = [
        *(folded(name) in columns for name in names),
        not is_prose if len(names) > 1 else len(titles) == 1,
        above[-1] < line - 1 and all(text.strip() for text in table[1:2]),  # a blank line, unless each row has one
        not is_prose and any(numbers),
        any(f'{delimiter}"' in text or re.search(f'"[{delimiter}]\\S', text) for text in table),
    ]
    return not titles or sum(signs) >= 2


def _header(records: list[tuple[int, list[str]]], columns: set[str]) -> tuple[int, bool]:
    """Which record is the header, and whether it has one of the columns."""
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in records]
    usual = Counter(filled).most_common(1)[0][0]
    for index, (_, cells) in enumerate(records[:10]):
        # Past a row as full as the others, a cell that looks like a column's name is data.
        if not columns.isdisjoint(map(folded, cells)):
            return index, True
        if filled[index] >= usual > 1 and not cells[0].startswith("#") and index:
            break
    # A title is a phrase alone in its row, above rows that all have more. One word alone is a column's name.
    for index, (_, cells) in enumerate(records[:10]):
        title = filled[index] == 1 and (len(cells) > 1 or " " in cells[0].strip())
        if not (cells[0].startswith("# ") or (title and filled[index + 1 :] and min(filled[-3:]) > 1)):
            return index, False
    return 0, False


def _table(head: list[str], lines: Iterable[str], report: FileReport, columns: set[str]) -> Iterator[Row]:
    delimiter, start = _layout(head, columns, report)
    names: list[str] = []
    for line, cells in _records(("\n" if n < start else text for n, text in enumerate(lines, 1)), delimiter):
        if isinstance(cells, csv.Error):
            said = 'A quote is not closed, or has text after it. Inside quotes, write a quote as "".'
            report.error(At(line), said)
        elif not names:
            names = [cell.strip() for cell in cells]
            if twice := [name for name, count in Counter(filter(None, map(folded, names))).items() if count > 1]:
                raise report.refusal(At(line), f"The column {quoted(twice[0])} is there twice. Rename one.")
        elif any(cell.strip() for cell in cells[len(names) :]):
            said = f"This row has {len(cells)} cells, but the header has {len(names)} ({listing(names)})."
            report.error(At(line), f"{said} Put text that holds {delimiter!r} in double quotes.")
        elif [cell.strip() for cell in cells] != names:  # files that were joined repeat the header
            padded = zip(names, chain(cells, [""] * len(names)), strict=False)
            yield Row(line, {name: cell.strip() for name, cell in padded if name})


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

    The request's column is the first of request, text, query, question, message, utterance, input, prompt and task. The
    route's is the first of expected route, expected, route, intent, category, label, strategy, target and specialist.
    """
    report, empty = FileReport(os.fspath(path)), True
    wanted = (request_column,) if request_column else _REQUEST, (route_column,) if route_column else _ROUTE
    known = {_plain(name): name for name in routes or ()}
    for row in _rows(path, report, [*wanted[0], *wanted[1]]):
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
    row: Row, wanted: tuple[tuple[str, ...], ...], report: FileReport, *, first: bool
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
    said += f" {suggestion(names[0], values) if len(names) == 1 else advice.NAME_COLUMN.format(what)}"
    if first:
        raise report.refusal(At(row.line), said)
    report.error(At(row.line), said)
    return []
