"""What a piece of work used."""

from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation

from attrs import field, fields, frozen

from .. import _stored as stored

FREE = Decimal(0)


def dollars(amount: Decimal | float | str | None) -> Decimal | None:
    if amount is None:
        return None
    try:
        exact = amount if isinstance(amount, Decimal) else Decimal(str(amount))
    except InvalidOperation:
        exact = Decimal("NaN")
    if not exact.is_finite() or exact < 0:
        raise ValueError(f"An amount of dollars must be a number, zero or more, not {amount!r}.")
    return exact


@stored.usage
@frozen(repr=False)
class Usage:
    """What a piece of work used.

    `usd` is None if any call's price is unknown. Cached tokens are part of the input, reasoning of the output.
    """

    turns: int = 0
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    usd: Decimal | None = field(default=FREE, converter=dollars)
    agents: tuple[tuple[str, "Usage"], ...] = ()

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def by_agent(self) -> dict[str, "Usage"]:
        return dict(self.agents)

    def __repr__(self) -> str:
        """Without what is zero, and without the agents' shares, which `by_agent` has."""
        figures = {it.name: getattr(self, it.name) for it in fields(Usage) if it.name != "agents"}
        return f"Usage({', '.join(f'{name}={figure!r}' for name, figure in figures.items() if figure != 0)})"

    def __add__(self, other: "Usage") -> "Usage":
        return total([self, other], shares([*self.agents, *other.agents]))


def total(parts: Sequence[Usage], agents: tuple[tuple[str, Usage], ...] = ()) -> Usage:
    if len(parts) == 1 and not (agents or parts[0].agents):
        return parts[0]
    turns = calls = read = written = cached = reasoning = 0
    usd: Decimal | None = FREE
    for part in parts:
        turns += part.turns
        calls += part.model_calls
        read += part.input_tokens
        written += part.output_tokens
        cached += part.cached_tokens
        reasoning += part.reasoning_tokens
        usd = None if usd is None or part.usd is None else usd + part.usd
    return Usage(turns, calls, read, written, cached, reasoning, usd, agents)


def shares(parts: Iterable[tuple[str, Usage]]) -> tuple[tuple[str, Usage], ...]:
    """Each agent's total, by name, so that the order in which they spent does not show."""
    grouped: dict[str, list[Usage]] = {}
    for agent, part in parts:
        grouped.setdefault(agent, []).append(part)
    return tuple([(agent, total(own)) for agent, own in sorted(grouped.items())])
