"""Reads a text file as editors really save it, and gathers its mistakes so that all are reported at once."""

import codecs
import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

from attrs import frozen

from ...runtime import CallboardError
from .._stored import stored

MOST_PROBLEMS = 200

_SEPARATORS = re.compile(r"[\s_-]+")
_MOST_LISTED = 20
# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LINE_END = re.compile(r"\r{0,2}\n|\r")  # CRLF that was converted twice has two CRs


@stored
@frozen(order=True)
class Problem:
    """A mistake or a warning. `line` and `column` count from 1, and are 0 for the file as a whole."""

    file: str
    line: int
    column: int
    message: str

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part) + f": {self.message}"


class TeamFileError(CallboardError, ValueError):
    """A team file, a script or a table has mistakes. `problems` holds them in the file's order."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class TeamFileWarning(UserWarning):
    """Something in a team file that is allowed, and may not be what was meant."""


@frozen(eq=False)
class At:
    line: int = 0
    column: int = 0


class FileReport:
    """What has been found in one file. What an alias repeats is reported once."""

    takes_includes = False

    def __init__(self, file: str) -> None:
        self.file = file
        self.errors: set[Problem] = set()
        self.warnings: set[Problem] = set()
        self.count = 0  # of errors, with repeats

    def problem(self, at: At, message: str) -> Problem:
        return Problem(self.file, at.line, at.column, message)

    def error(self, at: At, message: str) -> None:
        self.count += 1
        self.errors.add(self.problem(at, message))
        if len(self.errors) >= MOST_PROBLEMS:
            last = self.problem(At(), f"Stopped after {MOST_PROBLEMS} mistakes. Is it the right file?")
            raise TeamFileError([*sorted(self.errors), last])

    def warn(self, at: At, message: str) -> None:
        self.warnings.add(self.problem(at, message))

    def refusal(self, at: At, message: str) -> TeamFileError:
        """For a mistake past which nothing can be read."""
        return TeamFileError(sorted({*self.errors, self.problem(at, message)}))

    def check(self) -> None:
        if self.errors:
            raise TeamFileError(sorted(self.errors))


def folded(name: str) -> str:
    """The same for camelCase, snake_case, kebab-case and any letter case."""
    return _SEPARATORS.sub("", name).casefold()


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    names = {folded(name)[:60]: name for name in islice(known, 500)}  # the search is slow on long lists and words
    close = get_close_matches(folded(word)[:60], names, 1, cutoff)
    return names[close[0]] if close else None


def listing(names: Iterable[str], between: str = ", ") -> str:
    first = islice(names, _MOST_LISTED + 1)
    shown = [name if name.isprintable() and len(name) <= 60 else quoted(name) for name in first]
    return between.join(shown if len(shown) <= _MOST_LISTED else [*shown[:_MOST_LISTED], "..."]) or "none"


def suggestion(word: str, known: Iterable[str], otherwise: str = "", cutoff: float = 0.6) -> str:
    names = list(islice(known, 500))
    close = closest(word, names, cutoff)
    return f"Did you mean {quoted(close)}?" if close else otherwise or f"Use one of: {listing(names)}."


class TextFileError(ValueError):
    def __init__(self, message: str, at: At | None = None) -> None:
        super().__init__(message)
        self.at = at or At()


def read_text(path: str | os.PathLike[str], what: str, limit: int) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file of at most `limit` bytes, as `clean_text` leaves it."""
    cannot = f"Cannot read the {what} {os.fspath(path)}"
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)  # a pipe has no size to ask for
    except OSError as problem:
        raise TextFileError(f"{cannot}: {problem.strerror}. Check the path.") from None
    if len(data) > limit:
        raise TextFileError(f"{cannot}: it is larger than the limit of {limit:,} bytes. Is it the right file?")
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as problem:
        before = clean_text(data[: problem.start].decode(encoding, "replace"))
        at = place_in(before, len(before))
        said = f"{cannot}: line {at.line}, column {at.column} is not {encoding.upper()} text. Save it as UTF-8."
        raise TextFileError(said, at) from None
    if "\0" in text:
        raise TextFileError(f"{cannot}: it is a binary file, not text. Is it the right file?")
    return clean_text(text)


def place_in(text: str, offset: int) -> At:
    return At(text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))


def clean_text(text: str) -> str:
    """The text with "\\n" line ends, and without a byte order mark or DOS's end-of-file mark."""
    return _LINE_END.sub("\n", text.lstrip("\ufeff").removesuffix("\x1a"))


def encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # UTF-16 without a mark: a file that starts in ASCII has a zero in every other byte.
    even, odd = data[0:8:2], data[1:8:2]
    if odd and all(even) and not any(odd):
        return "utf-16-le"
    if odd and all(odd) and not any(even):
        return "utf-16-be"
    return "utf-8"
