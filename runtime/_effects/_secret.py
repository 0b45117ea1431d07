"""Values that effects need and that no recording may hold."""

import datetime as dt
import json
import re
from base64 import b64decode, b64encode
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from decimal import Decimal
from functools import lru_cache
from itertools import count
from operator import attrgetter
from pathlib import PurePath
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from .._errors import CallboardError
from .._run_variables import run_variable
from .._stored import BLOB
from .._values import Token, decode_loosely, encode

_BLANK = "[secret]"
_NAMES = {"$", "$class", "$set_fields", "$same", "$type", "$ref", "$secret", "$opaque"}  # the code's own words
_SHORTEST = 3  # a number with fewer digits equals a secret by chance
_SHORTEST_PART = 8  # and a shorter secret is inside a longer number by chance

# For each tag that has no room for a blank, how a body makes such a value from text.
_PARSERS: dict[str, Callable[[str], object]] = {
    "$int": Decimal,
    "$float": float,
    "$decimal": Decimal,
    "$uuid": UUID,
    "$date": dt.date.fromisoformat,
    "$time": dt.time.fromisoformat,
    "$datetime": dt.datetime.fromisoformat,
    "$timedelta": lambda text: dt.timedelta(seconds=float(text)),
    "$enum": str,
}

# In an effect's body, the values that any body of its run has been shown; None outside one.
revealed: ContextVar[list[str] | None] = run_variable("revealed", None)

_existing: "WeakValueDictionary[int, Secret]" = WeakValueDictionary()  # by their numbers, for a resumed run
_numbers = count(1)


class Secret(Token):
    """Shows its value only inside an effect's body, and is scrubbed from what that body gives back.

    Once a body has read `value`, that text is blanked in the run's results, chunks and exceptions, also where it is
    URL-quoted or escaped. It is not found in other encodings, such as base64, or when it is split between chunks.

    A journal holds no trace of it. So a resumed run blanks every `Secret` in the process that has 16 characters or
    more, and the shorter ones that its earlier bodies could reach.
    """

    __slots__ = ("__weakref__", "_plain")

    def __init__(self, value: str) -> None:
        if not isinstance(value, str):
            raise TypeError(f"A Secret holds text, not {type(value).__name__}.")
        self._plain = value
        _existing[next(_numbers)] = self

    def __setstate__(self, state: tuple[dict[str, Any] | None, dict[str, Any]]) -> None:
        """For one that is copied or unpickled."""
        for name, part in {**(state[0] or {}), **state[1]}.items():
            setattr(self, name, part)
        _existing[next(_numbers)] = self

    @property
    def value(self) -> str:
        shown = revealed.get()
        if shown is None:
            raise CallboardError("A Secret shows its value only inside an @effect. Pass the Secret itself to one.")
        if self._plain and self._plain not in shown:
            shown.append(self._plain)
        return self._plain

    def __token__(self) -> tuple[str, str]:
        return "secret", _BLANK

    def __repr__(self) -> str:
        return "Secret(...)"


def existing_secrets(after: int) -> dict[int, Secret]:
    """The process's secrets by their numbers, which rise with each that is made."""
    if not _existing:
        return {}
    references: list[Any] = _existing.valuerefs()
    del references[: bisect_right(references, after, key=attrgetter("key"))]
    return {it.key: secret for it in references if (secret := it()) is not None}


def text_of(secret: Secret) -> str:
    return secret._plain


def scrub(data: Any, secrets: Sequence[str]) -> Any:
    """Encoded data with each of the secrets blanked out, also as a URL, a repr or JSON would write it.

    A number, a UUID or a date that gives one away is replaced by the blank as a whole.
    """
    if type(data) is str:  # a hosted request has hundreds, and a scrubber is dear to make
        return _blanked(data, [form for secret in secrets for form in _forms(secret) if form in data])
    return _Scrubber(secrets).scrub(data) if secrets else data


def _blanked(text: str, found: list[str]) -> str:
    return re.sub("|".join(map(re.escape, _longest_first(found))), _BLANK, text) if found else text


class _Scrubber:
    def __init__(self, secrets: Sequence[str]) -> None:
        self._secrets = tuple(secrets)  # another body's thread may add one
        self._forms = {form for secret in self._secrets for form in _forms(secret)}
        self._parts = [form for form in self._forms if len(form) >= _SHORTEST_PART]
        self._parsed: dict[str, list[object]] = {}

    def scrub(self, data: Any) -> Any:
        if isinstance(data, str):
            return _blanked(data, [form for form in self._forms if form in data])
        if type(data) in (int, float):
            return _BLANK if self._gives_away(data, f"${type(data).__name__}") else data
        if isinstance(data, list):
            return [self.scrub(item) for item in data]
        if not isinstance(data, dict):
            return data
        tag = next(iter(data), "")
        if tag == "$":  # a class's name and its fields' are the code's own
            return {key: item if key in _NAMES else self.scrub(item) for key, item in data.items()}
        if tag[:1] == "$":
            return self._tagged(tag, data)
        return {self.scrub(key): self.scrub(item) for key, item in data.items()}

    def _tagged(self, tag: str, data: dict[str, Any]) -> Any:
        if tag in _NAMES or tag == BLOB:  # a blank would break an image or a PDF
            return data
        if tag in _PARSERS:
            return _BLANK if self._gives_away(decode_loosely(data), tag) else data
        if tag == "$str":
            return encode(self.scrub(decode_loosely(data)))
        if tag == "$path":  # making a path tidies its slashes and dots
            tidy = [path for it in self._secrets if len(path := PurePath(it).as_posix()) >= _SHORTEST]
            return {tag: scrub(data[tag], [*self._secrets, *tidy])}
        if tag in ("$bytes", "$bytearray"):
            raw = b64decode(data[tag])
            for form in _longest_first(self._forms):
                raw = raw.replace(form.encode(errors="replace"), _BLANK.encode())
            return {tag: b64encode(raw).decode()}
        return {key: self.scrub(item) for key, item in data.items()}

    def _gives_away(self, value: Any, tag: str) -> bool:
        if tag not in self._parsed:
            self._parsed[tag] = [it for secret in self._secrets for it in _parse(secret, tag)]
        # str() refuses a huge int.
        text = str(Decimal(value) if tag == "$int" else value.isoformat() if tag == "$datetime" else value)
        with suppress(ArithmeticError):  # a signalling NaN
            if (text if tag == "$enum" else value) in self._parsed[tag]:
                return True
        return any(part in text for part in self._parts)


@lru_cache(4096)
def _forms(secret: str) -> set[str]:
    from urllib.parse import quote, quote_plus

    raw = secret.encode(errors="replace")
    forms = {secret, quote(raw), quote(raw, safe=""), quote_plus(raw), repr(secret)[1:-1], json.dumps(secret)[1:-1]}
    forms.add(secret.strip() or secret)  # a key read from a file comes back without its newline
    return forms | {form for uuid in _parse(secret, "$uuid") for form in (str(uuid), uuid.hex)}


@lru_cache(4096)
def _parse(secret: str, tag: str) -> tuple[Any, ...]:
    """The value of that kind which the secret spells, if any."""
    try:
        return (_PARSERS[tag](text),) if len(text := secret.strip()) >= _SHORTEST else ()
    except (ValueError, ArithmeticError):
        return ()


def _longest_first(forms: Iterable[str]) -> list[str]:
    return sorted(forms, key=lambda form: (-len(form), form))
