"""What the protocols' answers have in common."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from ..._models._api import Tally
from ..._models._billing import charged
from ..._models._prompt import Completion, ToolCall
from ._json import MOST, at
from ._protocol import Json

CREATED = 1_700_000_000  # of every written answer, since its bytes reach a transcript


def completion_from(text: str, calls: Sequence[ToolCall], finish: str) -> Completion:
    return Completion(text, tuple(calls), "tool_calls" if calls and finish == "stop" else finish)


def tally_from(read: int, written: int, parts: Mapping[str, int], usage: Json, service_tier: str) -> Tally:
    """Not by genai-prices' own readers: a budget in tokens must hold where that is not installed."""
    counts = {"input_tokens": read, "output_tokens": written} | {name: it for name, it in parts.items() if it}
    return Tally(counts, _stated_cost(usage), service_tier or None)


def _stated_cost(usage: Json) -> Decimal | None:
    gateways = at(usage, "logfire_ai_gateway", "cost"), at(usage, "pydantic_ai_gateway", "cost_estimate")
    try:
        usd = next((Decimal(str(it)) for it in (charged(usage, ""), *gateways) if it is not None), None)
    except (ArithmeticError, AttributeError):  # it is no number
        return None
    return usd if usd is not None and usd.is_finite() and 0 <= usd < MOST else None


def openai_error(status: int, message: str) -> Json:
    kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}
