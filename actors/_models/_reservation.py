"""What is set aside in the budgets before a model is called."""

from collections.abc import Iterable

from .._agent._budget import FREE, Usage
from ._price import Tiers, cost
from ._prompt import Prompt, tokens_in

_TOOL_PREAMBLE = 800  # tokens that a provider may add to explain tools and schemas to its model
_NATIVE_USES, _NATIVE_TOKENS = 5, 20_000  # reserved for a provider's own tool: uses, and the tokens that each brings


def reservation(
    prompt: Prompt, files: int, native: Iterable[tuple[str, int | None]], limit: int, tiers: Tiers, hourly: bool
) -> Usage:
    """Tokens are estimated. Dollars are reserved for the worst case, so that a cap on them holds.

    `files` and `limit` are the tokens of the attachments and of the longest reply. `native` has the kind of each of
    the provider's own tools, and how often it may be used. `hourly` says that the prompt is cached for an hour.
    """
    uses = [(kind, count or _NATIVE_USES) for kind, count in native]
    searches = sum(count for kind, count in uses if kind == "web_search")
    size, more = prompt.size, files + _NATIVE_TOKENS * sum(count for _, count in uses)
    most = size + more + (_TOOL_PREAMBLE if prompt.tools or prompt.schema else 0)
    worst = Usage(input_tokens=most, output_tokens=limit)
    usd = max(cost(tiers, worst, written, written * hourly, searches) or FREE for written in (0, most))
    return Usage(model_calls=1, input_tokens=tokens_in(size) + more, output_tokens=limit, usd=usd if tiers else None)
