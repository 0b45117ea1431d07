"""What happens when a client sends back what it was given in a secret's place."""

import re
from typing import Any
from urllib.parse import quote, unquote

from ._credentials import suspicion
from ._responses import RequestFailed

_ANY_BLANK = re.compile(r"\[secret(:[0-9a-f]{8})?\]")
_BLANK_FIELD = re.compile(r"(?<=[?&])([^=&]+)=(?:\[|%5B)secret(?:\]|%5D)(?=&|$)", re.I)


class Blanks:
    """For one run. Until a client has been given one, "[secret]" in a request is only text."""

    def __init__(self) -> None:
        self._given = False
        self._sent: dict[tuple[str, bytes, str], set[str]] = {}  # by server and name, the secrets of URLs' fields

    def see_request(self, request: Any) -> None:
        for name, value in request.url.params.multi_items():
            if suspicion(name) and not _ANY_BLANK.fullmatch(value):
                self._sent.setdefault((request.url.scheme, request.url.netloc, name), set()).add(value)

    def see_response(self, data: bytes) -> None:
        self._given = self._given or b"[secret" in data

    def fill(self, request: Any, of_a_model: bool) -> Any:
        """The request as it may be sent. A link to a next page gets back the key that its server was always sent."""
        if not self._given:
            return request

        def field(found: re.Match[str]) -> str:
            values = self._sent.get((request.url.scheme, request.url.netloc, unquote(found[1])), ())
            return f"{found[1]}={quote(min(values), safe='')}" if len(values) == 1 else found[0]

        url = _BLANK_FIELD.sub(field, str(request.url))
        # A model may read a blank. Any other server might store it in the secret's place.
        body = "" if of_a_model else request.content.decode(errors="replace")
        if any(map(_ANY_BLANK.search, (unquote(url), unquote(body), *request.headers.values()))):
            raise RequestFailed(
                "The request was not sent. It holds [secret] in place of what an earlier response gave. "
                "Move both requests into one @effect.",
                "ConnectError",
            )
        parts = {"headers": request.headers, "content": request.content, "extensions": request.extensions}
        return request if url == str(request.url) else type(request)(request.method, url, **parts)
