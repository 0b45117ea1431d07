"""What a model's tokens cost."""

from decimal import Decimal
from functools import cache
from typing import Any

from attrs import field, frozen

from .. import _stored as stored
from .._agent._budget import Usage, dollars

_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


def _rate(amount: Decimal | float | str) -> Decimal:
    if (exact := dollars(amount)) is None:
        raise ValueError("A Price needs dollars for both input and output, as in Price(0.15, 0.60).")
    return exact


@stored.price
@frozen
class Price:
    """Dollars for a million tokens. Tokens read from a cache, or written to one, cost `input` unless stated."""

    input: Decimal = field(converter=_rate)
    output: Decimal = field(converter=_rate)
    cache_read: Decimal | None = field(default=None, converter=dollars, kw_only=True)
    cache_write: Decimal | None = field(default=None, converter=dollars, kw_only=True)


# Each price with the size of prompt above which it applies, smallest first. Empty if the price is unknown.
Tiers = tuple[tuple[int, Price], ...]


def as_price(price: Price | tuple[Any, Any] | None) -> Price | None:
    if isinstance(price, (tuple, list)) and len(price) == 2:
        return Price(*price)
    if price is not None and not isinstance(price, Price):
        raise TypeError(f"price is dollars for a million tokens, as in Price(input=0.15, output=0.60), not {price!r}.")
    return price


def cost(tiers: Tiers, usage: Usage, cache_written: int = 0) -> Decimal | None:
    if not tiers:
        return None
    price = next((price for start, price in reversed(tiers) if usage.input_tokens > start), tiers[0][1])
    parts = [
        (max(0, usage.input_tokens - usage.cached_tokens - cache_written), price.input),
        (usage.cached_tokens, price.cache_read),
        (cache_written, price.cache_write),
        (usage.output_tokens, price.output),
    ]
    return sum((count * (price.input if rate is None else rate) for count, rate in parts), Decimal(0)) / 1_000_000


def listed_price(provider: str, model: str, url: str | None) -> Tiers:
    """The price in genai-prices' offline list: that of the company at `url` if it is listed, or else the provider's."""
    try:
        import genai_prices
    except ImportError:
        return ()
    try:
        found = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=_company(url) or provider)
    except LookupError:
        return ()
    rates = [getattr(found.model_price, name) for name in _RATES]
    if rates[0] is None or rates[1] is None:
        return ()
    tiers = []
    for start in sorted({0, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))}):
        read, written, cache_read, cache_write = (_rate_above(start, rate) for rate in rates)
        tiers.append((start, Price(read, written, cache_read=cache_read, cache_write=cache_write)))
    return tuple(tiers)


@cache
def _company(url: str | None) -> str | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, url).id if url else None
    except LookupError:
        return None


def _rate_above(start: int, rate: Any) -> Any:
    if not hasattr(rate, "tiers"):
        return rate
    return next((tier.price for tier in reversed(rate.tiers) if tier.start <= start), rate.base)
