"""Which parts of a request are keys, cookies or tokens, going by their names and their looks."""

import base64
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

# "likely" may also be a short word of data, as in ?token=ETH. "perhaps" is as often an id, as in ?key=row-17.
Suspicion = Literal["sure", "likely", "perhaps", ""]

KNOWN_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(sk-[\w-]{16,}|[sr]k_(live|test)_\w{10,}|gh[opsur]_\w{20,}|github_pat_\w{20,}|xox[a-z]-[\w-]{10,}"
    r"|AIza[\w-]{30,}|AKIA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})"
)
_NO_SECRET = r"(page|next|continuation|cursor|sync|pagination|progress|csrf|xsrf|idempotency)_?(token|key)$"
_NAMES: dict[Suspicion, str] = {
    "": _NO_SECRET,
    "sure": r"((api|access|secret|private|subscription|app|auth|client|license|functions)_?key"
    r"|secret|pass(word|wd|phrase)"
    r"|(access|refresh|id|auth|authorization|api|bearer|session|security|private|bot)_?token"
    r"|(^|_)(authorization|credentials?|cookie|pwd|jwt|bearer|assertion))$",
    "likely": r"(^|_)(token|auth|signature|sig|hmac|app_?id)$|^(pass|pw)$",
    "perhaps": r"(^|_)(key|session(_?id)?|sessid|sid|ticket)$|^code$",
}
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.I)


@lru_cache(4096)
def suspicion(name: str) -> Suspicion:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+", "_", name).lower().strip("_")
    return next((level for level, pattern in _NAMES.items() if re.search(pattern, words)), "")


def looks_like_a_key(value: str) -> bool:
    """One that is made up for a test tends to say what it is."""
    says_so = len(value) >= 8 and re.search(r"secret|(?<![a-z])(key|token|cookie)(?![a-z])", value, re.I)
    return bool(says_so or KNOWN_TOKEN.match(value))


def looks_random(word: str) -> bool:
    """As a key does, and no slug, path or UUID: it has a long stretch in which letters and digits take turns."""
    for stretch in re.findall(r"[A-Za-z0-9]{12,}", _UUID.sub("", word)):
        if len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", stretch)) >= 0.3 * len(stretch):
            return True
    return False


def in_environment() -> set[str]:
    return {os.environ[name] for name in _suspects_among(tuple(os.environ))}


@lru_cache(1)
def _suspects_among(variables: tuple[str, ...]) -> list[str]:
    return [name for name in variables if suspicion(name) == "sure" or name.endswith(("_KEY", "_TOKEN"))]


def in_headers(headers: Any) -> Iterator[tuple[str, str]]:
    """The names and values of the suspects."""
    for name, value in headers.multi_items():
        if name == "cookie":
            for key, _, it in (cookie.strip().partition("=") for cookie in value.split(";")):
                if suspicion(key) or (looks_random(it) and not re.search(_NO_SECRET, key.lower().replace("-", "_"))):
                    yield name, it
        elif suspicion(name):
            scheme, _, token = value.rpartition(" ")  # a server echoes the token without its "Bearer"
            yield name, token
            if scheme.lower() == "basic":
                with suppress(ValueError):
                    user, _, password = base64.b64decode(token).decode().partition(":")
                    yield name, password or user
