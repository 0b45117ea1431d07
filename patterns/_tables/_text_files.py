"""Reads a text file as editors really save it."""

import codecs
import os
import re

from ._problems import At

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LINE_END = re.compile(r"\r{0,2}\n|\r")  # CRLF that was converted twice has two CRs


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
