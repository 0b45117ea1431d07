"""Which errors rule out another attempt. It is decided where an error is raised, since its causes are not recorded."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._effects import Effect

# The classes of httpx, requests, urllib3, aiohttp, botocore and the models' SDKs go by name, so none is imported.
_NEVER_SENT = frozenset(
    {"ConnectionRefusedError", "gaierror", "ConnectError", "ConnectTimeout", "PoolTimeout", "NewConnectionError"}
    | {"ConnectTimeoutError", "ClientConnectorError", "ConnectionTimeoutError", "EndpointConnectionError"}
)
_UNANSWERED = frozenset(
    {"ConnectionResetError", "ConnectionAbortedError", "BrokenPipeError", "IncompleteRead", "IncompleteReadError"}
    | {"SSLEOFError", "TimeoutExpired", "TimeoutException", "NetworkError", "RemoteProtocolError", "Timeout"}
    | {"ChunkedEncodingError", "ProtocolError", "ReadTimeoutError", "ClientConnectionError", "ClientPayloadError"}
    | {"ConnectionClosedError"}
)
_EITHER = frozenset({"TimeoutError", "ConnectionError", "APIConnectionError"})  # the errors beside it may tell which


def is_final(error: BaseException, effect: "Effect[..., Any]") -> bool:
    if effect.retry_on is not None and not isinstance(error, effect.retry_on):
        return True
    return not effect.repeatable and _may_have_acted(error)


def _may_have_acted(error: BaseException) -> bool:
    chain = [error]
    for link in chain:
        members = link.exceptions if isinstance(link, BaseExceptionGroup) else ()
        chain += [it for it in (link.__cause__, link.__context__, *members) if it is not None and it not in chain]
    kinds = [{cls.__name__ for cls in type(link).__mro__} for link in chain]
    others = [names for names in kinds if not names & _NEVER_SENT]
    doubtful = _UNANSWERED if len(others) < len(kinds) else _UNANSWERED | _EITHER
    return any(names & doubtful for names in others)
