"""What well-known libraries put in their errors, and that has no fields to record it by.

None of them is imported unless a recording holds something of theirs.
"""

import importlib
import io
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from .._values import Lost

_PRIVATE_HEADERS = ("cookie", "authorization", "api-key", "apikey", "secret")
_HTTPX = ("httpx", "httpx2")


def take_apart(value: Any, shown: str) -> tuple[str, dict[str, Any]] | None:
    """The kind and the plain parts of an HTTP request, response or headers. `shown` is the error's text."""
    for cls in type(value).__mro__:
        kind = f"{cls.__module__.partition('.')[0]}.{cls.__name__}"
        if kind in _KINDS:
            return kind, _KINDS[kind][0](value, shown)
    return None


def put_together(kind: str, parts: dict[str, Any]) -> Any:
    build = _KINDS[kind][1]
    try:
        return build(kind.partition(".")[0], parts)
    except ImportError:
        return Lost(f"A {kind}")


def _url(url: Any, shown: str) -> str | None:
    """A query or a user's name may hold a key, so it is written only where the error's text has it already."""
    text = str(url or "")
    return text if text in shown or not ("?" in text or "@" in text) else None


def _headers(pairs: Iterable[tuple[str, Any]]) -> list[list[str]]:
    return [[name, str(text)] for name, text in pairs if not any(word in name.lower() for word in _PRIVATE_HEADERS)]


def _body(read: Callable[[], Any]) -> str | bytes | None:
    """Text where it can be, for those who read the transcript."""
    try:
        content = bytes(read() or b"")
    except Exception:  # a stream that was not read
        return None
    with suppress(UnicodeError):
        return content.decode()
    return content


def _content(body: str | bytes | None) -> Any:
    return Lost("The body of a streamed response") if body is None else body.encode() if type(body) is str else body


def _request(request: Any, shown: str) -> dict[str, Any]:
    return {"method": request.method, "url": _url(request.url, shown)}


def _fill_request(request: Any, parts: dict[str, Any], body: str) -> Any:
    vars(request).update({"headers": Lost("A request's headers"), body: Lost("A request's body")})
    if parts["url"] is None:
        request.url = Lost("A request's URL, whose query might hold a key,")
    return request


def _httpx_request(library: str, parts: dict[str, Any]) -> Any:
    request = importlib.import_module(library).Request(parts["method"], parts["url"] or "")
    return _fill_request(request, parts, "_content")


def _httpx_response(response: Any, shown: str) -> dict[str, Any]:
    request = None
    with suppress(RuntimeError):  # it was made without one
        request = _request(response.request, shown)
    return {
        "status": response.status_code,
        "reason": response.reason_phrase,
        "version": response.http_version,
        "headers": _headers(response.headers.multi_items()),
        "body": _body(lambda: response.content),
        "request": request,
    }


def _to_httpx_response(library: str, parts: dict[str, Any]) -> Any:
    httpx = importlib.import_module(library)
    extensions = {"reason_phrase": parts["reason"].encode(), "http_version": parts["version"].encode()}
    request = parts["request"] and _httpx_request(library, parts["request"])
    if parts["body"] is None:  # unread, as it was, and closed
        response = httpx.Response(parts["status"], stream=httpx.ByteStream(b""), request=request, extensions=extensions)
        response.close()
    else:
        response = httpx.Response(
            parts["status"], content=_content(parts["body"]), request=request, extensions=extensions
        )
    # Set last, since the body has been decompressed already.
    response.headers = httpx.Headers([(name.encode(), text.encode()) for name, text in parts["headers"]])
    return response


def _requests_request(library: str, parts: dict[str, Any]) -> Any:
    request = importlib.import_module(library).PreparedRequest()
    request.method, request.url = parts["method"], parts["url"]
    return _fill_request(request, parts, "body")


def _requests_response(response: Any, shown: str) -> dict[str, Any]:
    return {
        "status": response.status_code,
        "reason": response.reason,
        "url": _url(response.url, shown),
        "encoding": response.encoding,
        "headers": _headers(response.headers.items()),
        "body": _body(lambda: response.content) if vars(response).get("_content") is not False else None,
        "request": response.request and _request(response.request, shown),
    }


def _to_requests_response(library: str, parts: dict[str, Any]) -> Any:
    response = importlib.import_module(library).Response()
    response.status_code, response.reason, response.encoding = parts["status"], parts["reason"], parts["encoding"]
    response.url = Lost("A response's URL, whose query might hold a key,") if parts["url"] is None else parts["url"]
    response.headers.update(parts["headers"])
    body = _content(parts["body"])
    response.raw = body if isinstance(body, Lost) else io.BytesIO(body)
    response.request = parts["request"] and _requests_request(library, parts["request"])
    return response


def _to_message(library: str, parts: dict[str, Any]) -> Any:
    from http.client import HTTPMessage

    message = HTTPMessage()
    for name, text in parts["headers"]:
        message[name] = text
    return message


_KINDS: dict[str, tuple[Callable[[Any, str], dict[str, Any]], Callable[[str, dict[str, Any]], Any]]] = {
    **{f"{library}.Request": (_request, _httpx_request) for library in _HTTPX},
    **{f"{library}.Response": (_httpx_response, _to_httpx_response) for library in _HTTPX},
    "requests.PreparedRequest": (_request, _requests_request),
    "requests.Response": (_requests_response, _to_requests_response),
    "http.HTTPMessage": (lambda message, _: {"headers": _headers(message.items())}, _to_message),
}


def is_validation_error(cls: type) -> bool:
    """Pydantic's, which keeps its findings where Python cannot see them."""
    return hasattr(cls, "from_exception_data") and hasattr(cls, "error_count")


def validation_error(cls: Any, title: str, findings: list[dict[str, Any]], hide_input: bool) -> Any:
    from pydantic_core import PydanticCustomError

    def known(finding: dict[str, Any], source: str) -> bool:
        with suppress(Exception):
            return bool(cls.from_exception_data(title, [finding], source).errors()[0]["msg"] == finding["msg"])
        return False

    source = max(("python", "json"), key=lambda source: sum(known(it, source) for it in findings))
    lines = [
        it if known(it, source) else {**it, "type": PydanticCustomError(it["type"], it["msg"], it.get("ctx"))}
        for it in findings
    ]
    return cls.from_exception_data(title, lines, source, hide_input)
