"""Keeps a request's keys, cookies and tokens out of the recording. docs/hosting.md has the rules.

Whatever is blanked must be blanked alike in a replay, which has other keys or none.
"""

import base64
import hashlib
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import unquote, unquote_plus

from ...runtime._core import scrub
from .._models._secrets import is_placeholder

BLANK = "[secret]"

_SECRET_NAME = re.compile(
    r"((api|access|secret|private|subscription|app|auth|client|license|functions)_?key|secret|pass(word|wd|phrase)"
    r"|(access|refresh|id|auth|api|bearer|session|security|private|bot)_?token"
    r"|(^|_)(authorization|credentials?|cookie|pwd|jwt|bearer|assertion))$"
)
_DOUBTFUL_NAME = re.compile(
    r"(^|_)(key|token|auth|signature|sig|hmac|session(_?id)?|sessid|sid|app_?id|ticket)$|^code$"
)
_PLAIN_NAME = re.compile(
    r"(page|next|continuation|cursor|sync|pagination|progress|csrf|xsrf|idempotency)_?(token|key)$"
)
_KNOWN_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(sk-[\w-]{16,}|[sr]k_(live|test)_\w{10,}|gh[opsur]_\w{20,}|github_pat_\w{20,}|xox[a-z]-[\w-]{10,}"
    r"|AIza[\w-]{30,}|AKIA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})"
)
_LONG_WORD = re.compile(r"(?:[A-Za-z0-9_+=-]|%(?:2[BF]|3D)){20,}")
_ESCAPED_BLANK = re.compile(r"%5Bsecret(?:(?::|%3A)(\w+))?%5D", re.I)
_FIELD = re.compile(r"(?<=[?&;#])([^=&;#?\s]+)=([^&#>\s]*)")

_ABOUT_THE_WIRE = {"connection", "keep-alive", "transfer-encoding", "content-encoding", "content-length", "alt-svc"}
_OF_A_MODEL = re.compile(r"content-type|location|retry-after(-ms)?|x-should-retry|(x-)?request-id")
_HOLD_URLS = ("location", "content-location", "link", "operation-location", "refresh")


class Redactor:
    """For one request and its response."""

    def __init__(self, request: Any) -> None:
        self._request = request
        keys = (name for name in os.environ if _kind_of(name) == "secret" or name.endswith(("_KEY", "_TOKEN")))
        self._of_the_process = {os.environ[name] for name in keys}
        self._secrets = [it for it in self._of_the_process if len(it) >= 16 and _looks_random(it)]
        self._maybe_secrets: list[str] = []
        self._note(request.url.password, *_in_headers(request.headers))
        self._url = self._in_url(str(request.url.copy_with(userinfo=b"", fragment=None)))

    def _note(self, *secrets: str) -> None:
        """A short one, or a word, may be in a reply by chance."""
        self._secrets += [it for it in secrets if len(it) >= 16 or (len(it) >= 8 and not it.isalpha())]

    def url(self) -> str:
        return self._url

    def body(self) -> Any:
        """JSON as data, and other text as it is. Of a file, only enough to tell it from another."""
        content, kind = self._request.content, self._request.headers.get("content-type", "")
        with suppress(ValueError, RecursionError):
            if "json" in kind:
                return self.data(json.loads(content))
        with suppress(UnicodeError):
            if "multipart" not in kind:
                return self.text(
                    self._in_fields(f"&{content.decode()}")[1:] if "urlencoded" in kind else content.decode()
                )
        return f"[{len(content)} bytes, {hashlib.sha256(content).hexdigest()[:16]}]"

    def data(self, data: Any, name: str = "") -> Any:
        if isinstance(data, dict):
            return {key: self.data(part, key) for key, part in data.items()}
        if isinstance(data, list):
            return [self.data(part) for part in data]
        if not isinstance(data, str):
            return data
        return self._value(name, data) if _kind_of(name) == "secret" else self.text(data)

    def text(self, text: str) -> str:
        return scrub(text, self._secrets) if self._secrets else text

    def echoed(self, content: bytes, refused: bool) -> str | bytes:
        """A response's body, without the secrets that were sent. What may be data is blanked only in a refusal."""
        try:
            return scrub(content.decode(), self._secrets + self._maybe_secrets * refused)  # type: ignore[no-any-return]
        except UnicodeError:
            return content

    def headers(self, headers: Any, of_a_model: bool) -> tuple[dict[str, str], list[tuple[str, str]]]:
        """A response's headers as they are recorded, and the real ones that this leaves out or changes."""
        recorded = {}
        for name, value in headers.items():
            if name not in _ABOUT_THE_WIRE and name != "set-cookie" and (not of_a_model or _OF_A_MODEL.fullmatch(name)):
                recorded[name] = self._in_url(value) if name in _HOLD_URLS else self._value(name, value)
        changed = {"set-cookie", *(name for name, value in recorded.items() if value != headers[name])}
        if self._request.method == "HEAD" and "content-length" in headers:
            recorded["content-length"] = headers["content-length"]
        with suppress(ValueError):  # a client would compare a date with the wall clock, also in a replay
            wait = parsedate_to_datetime(recorded.get("retry-after", "")).timestamp() - time.time()
            recorded["retry-after"] = str(max(0, round(wait)))
        return recorded, [it for it in headers.multi_items() if it[0] in changed]

    def _in_url(self, url: str) -> str:
        url = _ESCAPED_BLANK.sub(lambda it: f"[secret:{it[1]}]" if it[1] else BLANK, re.sub(r"//[^/@\s]*@", "//", url))
        url = _KNOWN_TOKEN.sub(BLANK, self.text(self._in_fields(url)))
        start = re.match(r"(<?\w+://[^/?]*)?", url).end()  # type: ignore[union-attr]
        return url[:start] + _LONG_WORD.sub(lambda it: _mark(it[0]) if _looks_random(it[0]) else it[0], url[start:])

    def _in_fields(self, text: str) -> str:
        def field(found: re.Match[str]) -> str:
            name, value = unquote_plus(found[1]), unquote_plus(found[2])
            return found[0] if (recorded := self._value(name, value)) == value else f"{found[1]}={recorded}"

        return _FIELD.sub(field, text)

    def _value(self, name: str, value: str) -> str:
        kind = _kind_of(name)
        is_address = kind == "doubtful" and value.startswith("0x")  # of a token that is traded
        if not (kind and value) or value.startswith("[secret") or is_address:
            return self.text(value)
        if kind == "secret" or value in self._of_the_process or len(value) >= 12:
            if kind == "secret" or "token" in name.lower() or _looks_random(value) or _KNOWN_TOKEN.match(value):
                self._note(value)
            elif len(value) >= 12:
                self._maybe_secrets.append(value)
            return BLANK
        return value if is_placeholder(value) else _mark(value)  # it may be data, as in ?key=row-17


def holds_a_blank(request: Any, of_a_model: bool) -> bool:
    """A model may read one. Any other server might store it in the secret's place."""
    body = "" if of_a_model else request.content.decode(errors="replace")
    parts = unquote(str(request.url)), unquote(body), *request.headers.values()
    return any(re.search(r"\[secret(:[0-9a-f]{8})?\]", it) for it in parts)


@lru_cache(4096)
def _kind_of(name: str) -> Literal["secret", "doubtful", ""]:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+", "_", name).lower().strip("_")
    if _PLAIN_NAME.search(words):
        return ""
    return "secret" if _SECRET_NAME.search(words) else "doubtful" if _DOUBTFUL_NAME.search(words) else ""


def _in_headers(headers: Any) -> Iterator[str]:
    for name, value in headers.multi_items():
        if name == "cookie":
            cookies = (it.strip().partition("=")[::2] for it in value.split(";"))
            yield from (
                it for key, it in cookies if _kind_of(key) or (_looks_random(it) and not _PLAIN_NAME.search(key))
            )
        elif _kind_of(name):
            scheme, _, token = value.rpartition(" ")  # a server echoes the token without its "Bearer"
            yield token
            if scheme.lower() == "basic":
                with suppress(ValueError):
                    yield from filter(_looks_random, (pair := base64.b64decode(token).decode().split(":", 1))[:1])
                    yield pair[-1]


def _looks_random(word: str) -> bool:
    """As a key does, and no slug, path or UUID: it has a long stretch in which letters and digits take turns."""
    stretches = re.findall(r"[A-Za-z0-9]{12,}", word)
    return any(
        len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", it)) * 10 >= len(it) * 3 for it in stretches
    ) and not re.fullmatch(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", word, re.I)


def _mark(word: str) -> str:
    """For what may be a secret and may be an id: it tells two requests apart, and gives neither away."""
    return f"[secret:{hashlib.sha256(word.encode(errors='replace')).hexdigest()[:8]}]"
