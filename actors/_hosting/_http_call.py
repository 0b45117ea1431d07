"""A request as an effect: what is recorded of it, whether it may be repeated, and how its response is taken in."""

import asyncio
import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from types import ModuleType
from typing import Any, ClassVar

from attrs import evolve

from ...runtime import Effect, current_effect, effect
from ...runtime._core import Traits, current_kernel, fail_run
from .. import _stored as stored
from ._blanks import Blanks
from ._connections import sending
from ._guest import Guest, digest
from ._protocols._protocol import Stage
from ._redaction import Redactor
from ._responses import HTTPResponse, RequestFailed

OnChunk = Callable[[Any], None]
Sending = Effect[..., HTTPResponse | None]
Lends = Callable[[Any, Any], bool]
Faults = dict[str, dict[str, Callable[..., Any]]]

_IDEMPOTENT = ("GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "PUT", "DELETE")
_ONLY_COMPUTES = re.compile(
    r"(/(embeddings|moderations|count_tokens|input_tokens)|:(\w*[eE]mbedContents?|countTokens))$"
)
_KEYS = ("idempotency-key", "x-idempotency-key")
_STREAMS = re.compile(r"event-stream|ndjson|jsonl|json-seq")
_LAST_WORDS = 0.25  # seconds for a stream to end after its last event, so that its connection can be used again
_REPORT = ' A result is as in {"status": 200, "body": {"id": 7}}, and True stands for a 200 whose body is {}.'
_ADVICE = "It makes an HTTP request: run it with live(), reuse a recording, or give stand_ins={'http': function}."


def caller_of(call: "HTTPCall", *_: Any) -> str:
    return call.caller


class HTTPCall:
    """One request of hosted code. `run` is in the kernel, and all that it gives the effect is outside."""

    name: ClassVar[str] = stored.HOSTED_HTTP
    calls_a_model: ClassVar[bool] = False

    def __init__(self, guest: Guest, httpx: ModuleType, transport: Any, request: Any) -> None:
        self.guest, self.httpx, self.transport, self.request = guest, httpx, transport, request
        self.caller, self.redactor = guest.caller, Redactor(request)
        self.timeout: float | None = request.extensions.get("timeout", {}).get("read")
        self.key: str = next((request.headers[name] for name in _KEYS if request.headers.get(name)), "")
        self.blanks = current_kernel("A request").local(Blanks)
        self.blanks.see_request(request)
        self.unrecorded: list[tuple[str, str]] = []  # headers that only the process which was sent them can pass on

    async def run(self, on_chunk: OnChunk) -> HTTPResponse:
        request, redactor = self.request, self.redactor
        repeatable = request.method in _IDEMPOTENT or bool(self.key or _ONLY_COMPUTES.search(request.url.path))
        arguments = {"body": redactor.body()} if request.content else {}
        if self.key:  # so that a resume notices a key that is made anew, with which it would act twice
            arguments["idempotency_key"] = digest(self.key)[:12]
        send = self.fitted(self._send, repeatable, _ADVICE)
        return whole(await send.stream(on_chunk, request.method, redactor.url(), **arguments))

    @effect(name=name, raises=RequestFailed, identity=caller_of)
    async def _send(self, method: str, url: str, body: Any = None, idempotency_key: str = "") -> HTTPResponse | None:
        return await self.really()

    def fitted(self, bound: Sending, repeatable: bool, advice: str, lends: Lends | None = None) -> Sending:
        """An effect that is bound to an object is a copy, and so can be given what holds only for this request."""
        bound.repeatable = repeatable if (said := self._users_word()) is None else said
        traits = Traits(
            advice=advice,
            lends=lends,
            adapts=self._adapted,
            faults=self.faults(),
            patience=self.timeout,
            loose_identity=True,
            report=_REPORT,
        )
        return traits(bound)

    def _users_word(self) -> bool | None:
        try:
            said = rule(self.request) if (rule := self.guest.function.repeatable) else None
            if said is not None and not isinstance(said, bool):
                raise TypeError(f"The repeatable of {self.guest.name} gave {said!r}. Give True, False or None.")
        except Exception as error:
            fail_run(error)  # or the client would take it for a lost connection
            raise
        return said

    # The far side.

    async def really(self) -> HTTPResponse:
        request = self.blanks.fill(self.request, self.calls_a_model)
        if request is not self.request:
            self.redactor = Redactor(request)
        async with sending(self.httpx, self.transport) as transport:
            return await self._take_in(transport.handle_async_request(request))

    async def _take_in(self, coming: Awaitable[Any]) -> HTTPResponse:
        try:
            async with aclosing(await coming) as response:
                headers, self.unrecorded = self.redactor.headers(response.headers, self.calls_a_model)
                head = HTTPResponse(response.status_code, headers, body="")
                if self.is_stream(head):
                    return await self._relay(head, response)
                body = self.redactor.echoed(await response.aread(), refused=not head.is_success)
                return self.judged(evolve(head, body=body), None)
        except Exception as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception, rest: str = "") -> Exception:
        if not _is_one_of(error, "RequestError"):
            return error
        return RequestFailed(self.redactor.text(str(error)), type(error).__name__, rest=rest)

    def is_stream(self, head: HTTPResponse) -> bool:
        return head.is_success and bool(_STREAMS.search(head.headers.get("content-type", "")))

    async def _relay(self, head: HTTPResponse, response: Any) -> HTTPResponse:
        """The stream's end is held back and goes with the result, or a client that hangs up there would abandon it."""
        emit, pieces, held, over = current_effect().emit, list[str](), "", False
        emit({"status": head.status, "headers": head.headers})
        try:
            async with asyncio.timeout(None) as limit, aclosing(_whole_lines(response)) as lines:  # type: ignore[type-var]
                async for piece in lines:
                    pieces.append(text := self.redactor.text(piece))
                    stages = [self.stage(line) for line in text.split("\n")]
                    if held or set(stages) != {"more"}:
                        held += text
                    else:
                        emit(text)
                    if "last" in stages and not over:
                        over = True
                        limit.reschedule(asyncio.get_running_loop().time() + _LAST_WORDS)
        except Exception as error:
            if not over:
                raise self._failure(error, held) from None
        return self.judged(evolve(head, body=held), "".join(pieces))

    def stage(self, line: str) -> Stage:
        return "last" if line.replace(" ", "").strip() == "data:[DONE]" else "more"

    def judged(self, response: HTTPResponse, streamed: str | None) -> HTTPResponse:
        """The effect's result. `streamed` is the whole text of a stream."""
        return response

    # A simulation's far side.

    def _adapted(self, given: Any) -> Callable[..., Any]:
        async def take_in(answer: Any) -> HTTPResponse:
            return await self._take_in(self.stand_in(answer))

        return lambda *_, **__: take_in(self.reach(given))

    def reach(self, given: Any) -> Any:
        """A plain function is called as the request leaves, so it has acted even if a search then kills the process."""
        if _is_error(given) or not callable(given) or inspect.iscoroutinefunction(given):
            return given
        try:
            answer = given(self.request)
        except Exception as error:
            return self.passed_on(error)
        return lambda _: answer

    async def stand_in(self, given: Any) -> Any:
        """The response that the user's stand-in stands for."""
        if not _is_error(given) and callable(given):
            try:
                given = given(self.request)
                given = await given if inspect.isawaitable(given) else given
            except Exception as error:
                raise self.passed_on(error) from None
        if _is_error(given):
            raise given if isinstance(given, Exception) else given.__new__(given)
        if hasattr(given, "status_code"):
            return self.copy_of(given)
        kind = "text" if isinstance(given, str) else "content" if isinstance(given, bytes) else "json"
        return self.httpx.Response(200, **{kind: given})

    def copy_of(self, response: Any) -> Any:
        """One response may be given for many requests, and a stream can be read only once."""
        with suppress(RuntimeError):  # it has not been read
            headers = [it for it in response.headers.multi_items() if it[0] != "content-encoding"]
            return self.httpx.Response(response.status_code, headers=headers, content=response.content)
        return response

    def passed_on(self, error: Exception) -> Exception:
        """Any error but a connection's is the stand-in's own mistake, which a client would hide by trying again."""
        if not _is_one_of(error, "RequestError", "ConnectionError", "TimeoutError"):
            error.add_note(f"It was raised by the stand-in for {self.name!r}.")
            fail_run(error)
        return error

    def faults(self) -> Faults:
        """What `explore` may put in the answer's place. Its own timeout comes once the request has acted."""

        def refuse(*_: Any, **__: Any) -> None:
            raise RequestFailed("An injected failure to connect.", "ConnectError")

        def answer(status: int, *_: Any, **__: Any) -> HTTPResponse:
            headers = {"content-type": "application/json"} | ({"retry-after": "1"} if status == 429 else {})
            return self.judged(
                HTTPResponse(status, headers, body=self.error_body(status, "An injected failure.")), None
            )

        return {"error": {"": refuse, "429": partial(answer, 429), "500": partial(answer, 500)}}

    def error_body(self, status: int, message: str) -> Any:
        return {"error": message}


def whole(response: HTTPResponse | None) -> HTTPResponse:
    """For what a person has reported, or a rehearsal has left blank."""
    if response is None or not response.status:
        response = HTTPResponse(200, body={})
    if isinstance(response.body, (str, bytes)):
        return response
    return evolve(response, headers={"content-type": "application/json", **response.headers})


def _is_one_of(error: Exception, *names: str) -> bool:
    """By name, since httpx and httpx2 each have their own classes."""
    return any(cls.__name__ in names for cls in type(error).__mro__)


def _is_error(given: Any) -> bool:
    return isinstance(given, Exception) or (isinstance(given, type) and issubclass(given, Exception))


async def _whole_lines(response: Any) -> AsyncIterator[str]:
    """So that neither a character nor a secret is split between chunks."""
    rest = bytearray()
    async for data in response.aiter_bytes():
        rest += data
        if b"\n" in data:
            end = rest.rindex(b"\n") + 1
            yield rest[:end].decode(errors="surrogateescape")
            del rest[:end]
    if rest:
        yield rest.decode(errors="surrogateescape")
