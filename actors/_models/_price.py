"""What a model's tokens cost."""

from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from typing import Any

from attrs import Factory, field, frozen

from .. import _stored as stored
from .._agent._budget import Usage, dollars

_RATES = {"cache_read": "cache_read_mtok", "cache_write": "cache_write_mtok", "cache_write_1h": "cache_write_1h_mtok"}


def _rate(amount: Decimal | float | str) -> Decimal:
    if (exact := dollars(amount)) is None:
        raise ValueError("A Price needs dollars for both input and output, as in Price(0.15, 0.60).")
    return exact


@stored.price
@frozen
class Price:
    """Dollars for a million tokens, and for one web `search`.

    `cache_read` and `cache_write` default to `input`, and `cache_write_1h` to `cache_write`. A `Price` is not
    recorded. After a resume with another model, earlier calls keep their model's listed price, or else take the new
    model's.

    Before a call, a `Model` reserves the following against its budgets:
    - For the reply, all of `max_output_tokens`.
    - For the prompt, a token for four bytes. Its dollars are for the worst case: a token a byte, at the dearest
      rate.
    - For an image, tokens by its pixels: up to 4,900 for Claude, 2,240 for Gemini 3 and later, and 1,200 to 16,400
      for others. For each page of a PDF, an image and a token for each byte of its text.
    - For a native tool, 20,000 tokens and any search fee for each of `max_uses`, or else of five uses. A tool that
      is given in `settings` is counted afterwards, but not reserved.

    A cancelled call is charged its reservation, even if it was still waiting for `max_in_flight`. One that passes
    its `timeout` counts all of `max_output_tokens`. One that breaks off counts what the provider had reported, or
    an estimate from what it wrote. The recorded error's `used` has those tokens where they exceed its text's. A
    reply with no count is estimated from its text, and under a cap so is one that counts zero.

    Without a `Price`, the listed one is used, with its rates for long prompts, caches, searches and service tiers.
    The look-up is the effect `model_price`, and an attachment's count is `attachment_tokens`. So a simulation with
    a stand-in for `model_call` needs these too, as in `{"model_price": (), "attachment_tokens": 1500}`.
    """

    input: Decimal = field(converter=_rate)
    output: Decimal = field(converter=_rate)
    cache_read: Decimal | None = field(default=None, converter=dollars, kw_only=True)
    cache_write: Decimal | None = field(default=None, converter=dollars, kw_only=True)
    cache_write_1h: Decimal | None = field(default=None, converter=dollars, kw_only=True)
    search: Decimal | None = field(default=None, converter=dollars, kw_only=True)


# Each price with the size of prompt above which it applies, smallest first. Empty if the price is unknown.
Tiers = tuple[tuple[int, Price], ...]


def as_price(price: Price | tuple[Any, Any] | None) -> Price | None:
    if isinstance(price, (tuple, list)) and len(price) == 2:
        return Price(*price)
    if price is not None and not isinstance(price, Price):
        raise TypeError(f"price is dollars for a million tokens, as in Price(input=0.15, output=0.60), not {price!r}.")
    return price


def cost(tiers: Tiers, usage: Usage, written: int = 0, written_1h: int = 0, searches: int = 0) -> Decimal | None:
    """Of the input, `written` tokens went to a cache, and `written_1h` of those for an hour."""
    if not tiers:
        return None
    price = next((price for start, price in reversed(tiers) if usage.input_tokens > start), tiers[0][1])
    parts = [
        (max(0, usage.input_tokens - usage.cached_tokens - written), price.input),
        (usage.cached_tokens, price.cache_read),
        (written - written_1h, price.cache_write),
        (written_1h, price.cache_write if price.cache_write_1h is None else price.cache_write_1h),
        (usage.output_tokens, price.output),
    ]
    tokens = sum((count * (price.input if rate is None else rate) for count, rate in parts), Decimal(0)) / 1_000_000
    return tokens + searches * price.search if searches and price.search else tokens


@frozen
class Listing:
    """A model in genai-prices' offline list: as the company at `url` prices it, or else as `provider` does."""

    provider: str
    model: str
    url: str
    context: Mapping[str, str]  # what else decides the price, such as the service tier
    unlisted: set[tuple[str, str]] = Factory(set)  # kept, since genai-prices would search for these each time

    def tiers(self, hourly: bool, searching: bool) -> Tiers:
        """The rates for a cache of an hour and for searches are left out unless needed, as the first release did."""
        if (found := self._look_up({})) is None:
            return ()
        listed = found.model_price
        rates = {"input": listed.input_mtok, "output": listed.output_mtok}
        if None in rates.values():
            return ()
        rates |= {name: getattr(listed, key) for name, key in _RATES.items() if hourly or name != "cache_write_1h"}
        if searching and listed.web_searches_kcount is not None:
            rates["search"] = listed.web_searches_kcount / 1000
        starts = sorted({0, *(tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ()))})
        return tuple((at, Price(**{name: _rate_above(at, rate) for name, rate in rates.items()})) for at in starts)

    def total(self, counts: Mapping[str, int]) -> Decimal | None:
        """With all that the list prices apart, such as audio, reasoning and requests."""
        found = self._look_up(counts)
        return None if found is None else Decimal(found.total_price)

    def _look_up(self, counts: Mapping[str, int]) -> Any:
        try:
            import genai_prices

            provider = _company(self.url) or self.provider
            if (provider, self.model) not in self.unlisted:
                usage, context = genai_prices.Usage(**counts), dict(self.context)
                return genai_prices.calc_price(usage, self.model, provider_id=provider, price_context=context)
        except (ImportError, LookupError, ValueError) as error:  # the last, for counts that contradict each other
            if type(error) is LookupError:
                self.unlisted.add((provider, self.model))
        return None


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
