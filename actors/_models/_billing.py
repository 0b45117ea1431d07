"""What a provider counted, and what that costs by the list. This runs in effects, which record it."""

from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from attrs import evolve

from .._agent._budget import Usage
from ._address import url_of
from ._api import Query, Tally
from ._price import Listing, Tiers, cost
from ._prompt import Completion, tokens_in

if TYPE_CHECKING:
    from ._model import Model


_SLACK = 200  # tokens; below this the estimate stands, and the error is recorded as the first release had it


def caches_for_an_hour(model: "Model") -> bool:
    return model.cache == "1h" or "'1h'" in str(model.settings)


def listed_tiers(model: "Model", name: str = "") -> Tiers:
    """`name` is that of another model, whose answer was lent to this one."""
    searching = any(tool["kind"] == "web_search" for tool in model.native_tools)
    return _listing(model, name).tiers(caches_for_an_hour(model), searching)


def beyond_estimate(query: Query, timed_out: bool) -> dict[str, int]:
    """What a call that broke off has used, where that is more than the run would estimate from the text that it saw."""
    meter, estimate = query.meter, tokens_in(query.prompt.size)
    # A provider may finish a reply for which nobody waits, and charge for it.
    unseen = query.max_output if timed_out else tokens_in(meter.written)
    read, written = meter.counts.get("input_tokens", 0), max(meter.counts.get("output_tokens", 0), unseen)
    cached = {"input_tokens": read, "cached_tokens": meter.counts.get("cache_read_tokens", 0)}
    used = cached if read > estimate + _SLACK else {}
    return used | ({"output_tokens": written} if written > tokens_in(meter.shown) + _SLACK else {})


def with_counts(completion: Completion, tally: Tally) -> Completion:
    if not (counts := tally.counts):
        return completion
    usage = Usage(
        input_tokens=counts.get("input_tokens", 0),
        output_tokens=counts.get("output_tokens", 0),
        cached_tokens=counts.get("cache_read_tokens", 0),
        reasoning_tokens=counts.get("output_reasoning_tokens", 0),
    )
    written, hourly, searches = (
        counts.get(name, 0) for name in ("cache_write_tokens", "cache_write_1h_tokens", "web_searches")
    )
    return evolve(completion, usage=usage, cache_written=written, cache_written_1h=hourly, searches=searches)


def counted(model: "Model", completion: Completion, tally: Tally) -> Completion:
    """With its usage, and with its dollars if the listed tiers would give another figure."""
    done = with_counts(completion, tally)
    if not tally.counts or done.usage is None or model.price is not None:
        return done
    by_tiers = cost(listed_tiers(model), done.usage, done.cache_written, done.cache_written_1h, done.searches)
    usd = tally.usd
    if usd is None and by_tiers is not None:
        usd = _listing(model, service_tier=tally.service_tier).total(tally.counts)
    return done if usd == by_tiers else evolve(done, usd=usd)


def charged(usage: Mapping[str, Any], company: str) -> Decimal | None:
    """The dollars that a reply's usage states, in xAI's way or OpenRouter's."""
    if isinstance(ticks := usage.get("cost_in_usd_ticks"), int):
        return Decimal(ticks) / 10**10
    in_dollars = company == "openrouter" or usage.keys() & {"is_byok", "cost_details"}
    if not in_dollars or not isinstance(usage.get("cost"), (int, float)):
        return None
    upstream = usage.get("is_byok") and (usage.get("cost_details") or {}).get("upstream_inference_cost")
    return Decimal(str(usage["cost"])) + Decimal(str(upstream or 0))


def _listing(model: "Model", name: str = "", service_tier: str | None = None) -> Listing:
    prefix, _, id = (name or model.name).partition(":")
    provider = prefix.removeprefix("gateway/").removesuffix("-responses").removesuffix("-chat")
    settings = {key.removeprefix(f"{provider}_"): it for key, it in model.settings.items()}
    context = {key: str(settings[key]) for key in ("service_tier", "speed") if key in settings}
    return Listing(
        provider,
        id,
        url_of(model) if name in ("", model.name) else "",
        context | ({"service_tier": service_tier} if service_tier else {}),
    )
