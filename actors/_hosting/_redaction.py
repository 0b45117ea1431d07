"""Keeps a request's keys, cookies and tokens out of the recording.

No header of a request is recorded, no Set-Cookie, and no user or password of a URL. A model call's address is not
recorded either. Of an upload, only the size and a digest are. These become "[secret]":

- In a URL, a header, a form or JSON: a field with a name such as `api_key`, `access_token`, `password` or
  `client_secret`, and the value of such a variable of the environment.
- In a URL, a header or a form: `token`, `sig` or `auth`, unless it is a short word, and a key of a well-known form,
  such as sk-...
- In a response: a secret of its request that it repeats. One that may be an id is blanked only in a refusal, or if it
  looks random. The client gets the blank too.

What may as well be an id becomes a digest, as in "[secret:3fa2c1d9]":

- In a URL, a header or a form: `key`, `code` or `session`, unless it is a short word.
- In a request's URL: any other part of 20 characters or more that looks random, except a UUID.

The text of `raise_for_status` is blanked likewise. A request that holds a blank is not sent, and its client is told
that it could not connect. Only a link to a next page gets back the key that its server was sent before.

Whatever is blanked must be blanked alike in a replay, which has other keys or none. What became a digest must be the
same there.
"""

import hashlib
import json
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import unquote_plus

from ...runtime._core import scrub
from .._models._secrets import is_placeholder
from ._credentials import KNOWN_TOKEN, in_environment, in_headers, looks_like_a_key, looks_random, suspicion

BLANK = "[secret]"

_LONG_WORD = re.compile(r"(?:[A-Za-z0-9_+=-]|%(?:2[BF]|3D)){20,}")
_URL = re.compile(r"https?://\S+")
_ESCAPED_BLANK = re.compile(r"%5Bsecret(?:(?::|%3A)(\w+))?%5D", re.I)
_FIELD = re.compile(r"(?<=[?&;#])([^=&;#?\s]+)=([^&#>\s]*)")

_ABOUT_THE_WIRE = {"connection", "keep-alive", "transfer-encoding", "content-encoding", "content-length", "alt-svc"}
_OF_A_MODEL = re.compile(r"content-type|location|retry-after(-ms)?|x-should-retry|(x-)?request-id")
_HOLD_URLS = ("location", "content-location", "link", "operation-location", "refresh")


class Redactor:
    """For one request and its response."""

    def __init__(self, request: Any) -> None:
        self._request = request
        self._of_the_process = in_environment()
        self._secrets = [it for it in self._of_the_process if len(it) >= 16 and looks_random(it)]
        self._maybe_secrets: list[str] = []
        for name, value in [("password", request.url.password), *in_headers(request.headers)]:
            self._value(name, value)
        self._url = self.in_url(str(request.url.copy_with(userinfo=b"", fragment=None)))
        self._maybe_secrets += filter(looks_random, _LONG_WORD.findall(self._url))

    def url(self) -> str:
        """Random parts are marked only here. In a response they are ids that the client goes on to use."""
        origin, slash, rest = re.split(r"(?<![:/])([/?]|$)", self._url, maxsplit=1)
        return origin + slash + _LONG_WORD.sub(lambda it: _mark(it[0]) if looks_random(it[0]) else it[0], rest)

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
        if isinstance(data, str):
            if suspicion(name) == "sure" or (name == "token" and (looks_random(data) or looks_like_a_key(data))):
                return self._value(name, data)
            return self.in_url(data) if data[:4] == "http" and _URL.fullmatch(data) else self.text(data)
        if isinstance(data, dict):
            return {key: self.data(part, key) for key, part in data.items()}
        return [self.data(part) for part in data] if isinstance(data, list) else data

    def text(self, text: str) -> str:
        return scrub(text, self._secrets) if self._secrets else text

    def message(self, text: str) -> str:
        """One of httpx's, in which each URL ends a line, in quotes."""
        text = text.replace(f"'{self._request.url}'", f"'{self.url()}'")
        return re.sub(r"(?<=').*(?='$)", lambda url: self.in_url(url[0]), text, flags=re.M)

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
                recorded[name] = self.in_url(value) if name in _HOLD_URLS else self._value(name, value)
        changed = {"set-cookie", *(name for name, value in recorded.items() if value != headers[name])}
        if self._request.method == "HEAD" and "content-length" in headers:
            recorded["content-length"] = headers["content-length"]
        if "retry-after" in recorded:
            with suppress(ValueError):  # a client would compare a date with the wall clock, also in a replay
                wait = parsedate_to_datetime(recorded["retry-after"]).timestamp() - time.time()
                recorded["retry-after"] = str(max(0, round(wait)))
        return recorded, [it for it in headers.multi_items() if it[0] in changed]

    def in_url(self, url: str) -> str:
        url = _ESCAPED_BLANK.sub(lambda it: f"[secret:{it[1]}]" if it[1] else BLANK, re.sub(r"//[^/@\s]*@", "//", url))
        return KNOWN_TOKEN.sub(BLANK, self.text(self._in_fields(url)))

    def _in_fields(self, text: str) -> str:
        def field(found: re.Match[str]) -> str:
            name, value = unquote_plus(found[1]), unquote_plus(found[2])
            return found[0] if (recorded := self._value(name, value)) == value else f"{found[1]}={recorded}"

        return _FIELD.sub(field, text)

    def _value(self, name: str, value: str) -> str:
        """What is recorded for a field. If that is not its value, echoes of the value are blanked from now on."""
        level = suspicion(name)
        is_address = level != "sure" and value.startswith("0x")  # of a token that is traded
        if not (level and value) or value.startswith("[secret") or is_address:
            return self.text(value)
        sure = level == "sure" or value in self._of_the_process or looks_like_a_key(value)
        if not sure and is_placeholder(value):
            return value
        sure = sure or level == "likely"
        # A short one, or a word, may be in a reply by chance.
        if looks_random(value) or (sure and (len(value) >= 12 or (len(value) >= 8 and re.search(r"\d", value)))):
            self._secrets.append(value)
        elif len(value) >= 12 or (len(value) >= 8 and not value.isalpha()):
            self._maybe_secrets.append(value)
        return BLANK if sure else _mark(value)


def _mark(word: str) -> str:
    """For what may be a secret and may be an id: it tells two requests apart, and gives neither away."""
    return f"[secret:{hashlib.sha256(word.encode(errors='replace')).hexdigest()[:8]}]"
