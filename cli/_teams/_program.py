"""The main function of every run that the command makes."""

import datetime
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, redirect_stdout, suppress
from functools import lru_cache
from typing import Any

from attrs import evolve

from ...actors import Budget, BudgetExceeded, Model, Outcome, Stop, Usage, spending
from ...patterns import Problem, TeamFileError, parse_script, read_script
from ...runtime._core import advice
from .._errors import BadInput
from .._stored import RunResult, RunSettings, program_call, totals
from ._policies import agents_of, left_out, model_options, script_of, with_settings
from ._source import TeamSource, read_text

OnWarning = Callable[[Problem], object]
Progress = Callable[[int], AbstractContextManager[Callable[[int], object]]]


class TeamProgram:
    """A team, built under some settings. Run it as in `live(program, evolve(settings, request=...))`.

    A pickle of it holds its source and settings, from which each process builds the team once.
    """

    def __init__(
        self,
        source: TeamSource,
        settings: RunSettings,
        base_url: str | None = None,
        stream: bool = False,
        offline: bool = False,
        on_warning: OnWarning = lambda problem: None,
    ) -> None:
        """With `offline` it is only for replaying or looking at, so a missing key is no mistake."""
        self._recipe = source, evolve(settings, request=""), base_url, stream, offline
        options = model_options(settings, base_url, stream)
        try:
            if base_url is not None:
                Model("openai:any", base_url=base_url)  # checked once, and not at a line of the team's file
            with redirect_stdout(sys.stderr):
                self.team = _build(source, settings, options, offline, on_warning)
        except TeamFileError:
            raise
        except (ValueError, TypeError) as error:
            of_url = "base_url" in advice.field(error, "arguments", ())
            raise BadInput(f"--base-url {advice.field(error, 'problem')}" if of_url else error) from None
        self.name = name_of(self.team)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, self._recipe

    @property
    def has_models(self) -> bool:
        return any(isinstance(agent.policy, Model) for agent in agents_of(self.team))

    @program_call
    async def __call__(self, settings: RunSettings) -> RunResult:
        with spending(budget_of(settings)) as account:
            try:
                result = self.team(settings.request)
                result = await result if inspect.isawaitable(result) else result
            except BudgetExceeded as refusal:
                result = Outcome(None, Stop.BUDGET, str(refusal))
        outcome = result if isinstance(result, Outcome) else Outcome(result)
        return _result(outcome, account.usage)


def name_of(team: object) -> str:
    return str(getattr(team, "name", None) or getattr(team, "__name__", "main"))


@lru_cache(maxsize=8)
def _rebuilt(*recipe: Any) -> TeamProgram:
    return TeamProgram(*recipe)


def _build(source: TeamSource, settings: RunSettings, options: dict[str, Any], offline: bool, warn: OnWarning) -> Any:
    if (file := source.file(settings.waive)) is None:
        if settings.entry or settings.variables or settings.waive:
            raise BadInput(f"--entry, --var and --waive are for a team file, and {source.name} is Python.")
        return with_settings(source.imported(), settings, options)
    others = dict.fromkeys(file.agents if settings.model is None else (), left_out)
    return file.build(
        settings.entry,
        tools=source.imported_tools(),
        variables=settings.variables,
        environment=settings.environment,
        model=settings.model,
        model_options=options,
        policies=None if settings.script is None else others | script_of(settings),
        eager=not offline,
        on_warning=warn,
    )


def new_settings(
    source: TeamSource, script: str | None = None, variables: Any = (), waive: Iterable[str] = (), **given: Any
) -> RunSettings:
    """Those given, and what a new run takes from this machine and this day, so that a replay takes neither."""
    settings = RunSettings(variables=dict(sorted(dict(variables).items())), waive=sorted(set(waive)), **given)
    file = source.file(settings.waive)
    if script is not None:
        text = read_text(script, read_script)
        parse_script(text, script, agents=file.agents if file else None)  # here, a mistake can name its file
        settings = evolve(settings, script=text)
    if file is None:
        return settings
    if script is None and re.search(r"\{\{ *(#if +)?date *\}\}", file.text):
        settings = evolve(settings, variables={"date": datetime.date.today().isoformat(), **settings.variables})
    return evolve(settings, environment=file.environment())


def budget_of(settings: RunSettings) -> Budget | None:
    caps: dict[str, Any] = {name: getattr(settings, f"max_{name}") for name in ("usd", "tokens", "turns", "seconds")}
    return Budget(**caps) if any(cap is not None for cap in caps.values()) else None


def _result(outcome: Outcome, usage: Usage) -> RunResult:
    answer = None if outcome.answer is None else outcome.text
    if answer is not None and not isinstance(outcome.answer, str):
        with suppress(ValueError):  # a date or the like has only its text
            answer = json.loads(answer)
    return RunResult(answer=answer, stop=outcome.stop.value, reason=outcome.reason, usage=totals(usage))
