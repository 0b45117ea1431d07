"""The main function of every run that the command makes."""

import inspect
import json
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypedDict

from attrs import evolve

from ..actors import Agent, Budget, BudgetExceeded, Model, Outcome, Pattern, Stop, Usage, spending
from ._policies import agents_of, with_settings
from ._settings import RunSettings
from ._source import TeamSource
from ._terminal import BadInput


class Totals(TypedDict):
    turns: int
    model_calls: int
    tokens: int
    input_tokens: int
    output_tokens: int
    usd: float | None


class Result(TypedDict):
    """Plain data, so that it is read from a recording without the team's code. A stored format."""

    answer: Any
    stop: str
    reason: str
    usage: Totals


class Program:
    """A team, built under some settings. Run it as in `live(program, evolve(settings, request=...))`.

    A pickle of it holds its source and settings, from which each process builds the team once.
    """

    def __init__(
        self, source: TeamSource, settings: RunSettings, base_url: str | None = None, stream: bool = False
    ) -> None:
        self._recipe = source, evolve(settings, request=""), base_url, stream
        try:
            self.team = with_settings(_load(source, settings), settings, base_url, stream)
        except ValueError as error:
            raise BadInput(error) from None
        self.name = str(getattr(self.team, "name", None) or getattr(self.team, "__name__", "main"))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, self._recipe

    @property
    def has_models(self) -> bool:
        return any(isinstance(agent.policy, Model) for agent in agents_of(self.team))

    async def __call__(self, settings: RunSettings) -> Result:
        with spending(budget_of(settings)) as account:
            try:
                result = self.team(settings.request)
                result = await result if inspect.isawaitable(result) else result
            except BudgetExceeded as refusal:
                result = Outcome(None, Stop.BUDGET, str(refusal))
        outcome = result if isinstance(result, Outcome) else Outcome(result)
        return result_of(evolve(outcome, usage=account.usage))


@lru_cache(maxsize=8)
def _rebuilt(source: TeamSource, settings: RunSettings, base_url: str | None, stream: bool) -> Program:
    return Program(source, settings, base_url, stream)


def _load(source: TeamSource, settings: RunSettings) -> Any:
    if source.text is None:
        if settings.entry or settings.variables or settings.waive:
            raise BadInput(f"--entry, --var and --waive are for a team file, and {source.name} is Python.")
        return source.imported()
    raise BadInput("Team files cannot be read yet.")


def is_team(thing: object) -> bool:
    return isinstance(thing, (Agent, Pattern))


def budget_of(settings: RunSettings) -> Budget | None:
    caps: dict[str, Any] = {name: getattr(settings, f"max_{name}") for name in ("usd", "tokens", "turns", "seconds")}
    return Budget(**caps) if any(cap is not None for cap in caps.values()) else None


def result_of(outcome: Outcome) -> Result:
    answer = None if outcome.answer is None else outcome.text
    if answer is not None and not isinstance(outcome.answer, str):
        with suppress(ValueError):  # a date or the like has only its text
            answer = json.loads(answer)
    return Result(answer=answer, stop=outcome.stop.value, reason=outcome.reason, usage=totals(outcome.usage))


def totals(usage: Usage) -> Totals:
    return Totals(
        turns=usage.turns,
        model_calls=usage.model_calls,
        tokens=usage.tokens,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        usd=None if usage.usd is None else float(usage.usd),
    )
