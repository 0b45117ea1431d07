"""How a request's outcome is recorded."""

import json
from typing import Any

from attrs import Factory, evolve, field, frozen

from ...runtime import CallboardError
from .. import _stored as stored
from .._models._prompt import Completion

_NEVER_SENT = (
    "ConnectError",
    "ConnectTimeout",
    "PoolTimeout",
    "ProxyError",
    "UnsupportedProtocol",
    "LocalProtocolError",
)


@stored.http_response
@frozen
class HTTPResponse:
    """`body` is text where it is UTF-8, and a person may give JSON data. Of a stream, it is what no chunk held."""

    status: int
    headers: dict[str, str] = Factory(dict)
    body: Any = field(kw_only=True)
    completion: Completion | None = None

    @property
    def content(self) -> bytes:
        if isinstance(self.body, (str, bytes)):
            return self.body.encode(errors="surrogateescape") if isinstance(self.body, str) else self.body
        return json.dumps(self.body).encode()

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    def with_length(self) -> "HTTPResponse":
        return evolve(self, headers={"content-length": str(len(self.content)), **self.headers})

    def as_data(self) -> dict[str, Any]:
        return {"status": self.status, "headers": self.headers, "body": self.body}


class RequestFailed(CallboardError):
    """The client gets the `response`, or the `rest` of its stream, and then the httpx error named `error`, if any.

    A model's refusal is one too, though its client gets a whole response, so that `retry=True` can make the call again.
    """

    def __init__(self, text: str, error: str = "", response: HTTPResponse | None = None, rest: str = "") -> None:
        super().__init__(text)
        self.rest = rest
        self.error, self.response = error, None if response is None else response.as_data()
        self.billed = response.is_success if response else error not in _NEVER_SENT  # the server may have done work


LOST = RequestFailed("The connection was lost.", "RemoteProtocolError")
