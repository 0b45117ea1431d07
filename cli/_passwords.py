"""Takes passwords out of the command's words before anything reads them, so that no message can quote one."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

_URL = re.compile(r"[a-z][a-z\d+.-]+://", re.I)
# An option's name may be escaped too, so one that has a % counts as a password.
_AS_OPTION = re.compile(r"(?:(?<=[?&\s])(?:ssl)?password\s*|(?<=[?&])\w*%[\w%]*)=.*?(?:&(?=\w+=)|$)", re.I | re.S)
# To the last @, since a password that was not escaped may hold any character.
_AFTER_USER = re.compile(r"(\w:/+[^:/]*):.*@", re.S)


class Redacted(str):
    """A word without its password. All that is made from it is plain text; only `as_typed` gives the whole."""

    typed: str

    def __str__(self) -> str:
        return self  # click converts each value with str()


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


def redacted(word: str) -> str:
    shown, options = _AS_OPTION.subn("", word)
    shown = _AFTER_USER.sub(r"\1@", shown.rstrip("?& ") if options else shown)
    if shown == word:
        return word
    hidden = Redacted(shown)
    hidden.typed = word
    return hidden


def as_typed(word: str) -> str:
    """For opening a journal, and as the type of an argument that is the user's own text, such as a request."""
    return word.typed if isinstance(word, Redacted) else word


def redacted_words(words: Sequence[str]) -> Iterator[str]:
    options = len(list(takewhile("--".__ne__, words)))
    for place, word in enumerate(words):
        flag, _, value = word.partition("=")
        if place < options and re.fullmatch(r"--[\w-]+", flag) and redacted(value) != value:
            yield from (flag, redacted(value))  # click would cut --journal=URL into plain text
        else:
            yield redacted(word)
