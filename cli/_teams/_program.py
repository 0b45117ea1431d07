"""The main function of every run that the command makes: a team, with the policies that the options ask for."""

import datetime
import inspect
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout, suppress
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

from attrs import asdict, evolve, frozen

from ...actors import (
    Agent,
    Budget,
    BudgetExceeded,
    External,
    Model,
    Outcome,
    Price,
    Scripted,
    ScriptExhausted,
    Stop,
    Usage,
    View,
    members_of,
    spend,
    spending,
    with_policies,
)
from ...patterns import Problem, TeamFileError, parse_script, read_script
from ...runtime import MissingStandIn, Run
from ...runtime._core import advice, fail_run, label_and_digest
from .._errors import BadInput, did_you_mean
from .._stored import RunResult, RunSettings, program_call, totals
from ._hosted import hosted_names
from ._source import TeamSource, read_text

OnWarning = Callable[[Problem], object]
Progress = Callable[[int], AbstractContextManager[Callable[[int], object]]]
Policy = Callable[[View], Any]

_NO_ADDRESS = "http://unrecorded.invalid"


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
        name: str | None = None,
    ) -> None:
        """With `offline` it is only for replaying or looking at, so a missing key is no mistake.

        `name` is the one that its runs have in a journal, if that is not the team's.
        """
        self._recipe = source, evolve(settings, request="", attachments=[]), base_url, stream, offline
        if base_url is None and settings.own_server:  # a replay: that there was an address decides the models' names
            base_url = _NO_ADDRESS
        options = model_options(settings, base_url, stream)
        check_base_url(base_url)  # once, and not at a line of the team's file
        with _as_bad_input(), redirect_stdout(sys.stderr):
            self.team = _build(source, settings, options, offline, on_warning)
        self.name = name or name_of(self.team)
        self._hosts, self._settings = bool(hosted_names(self.team)), settings
        if self.has_models:
            self.check_can_go_live("Another agent calls a model")

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, self._recipe

    @property
    def has_models(self) -> bool:
        if self._hosts and self._settings.script is None:
            return True
        return any(isinstance(agent.policy, Model) for agent in agents_of(self.team))

    @property
    def stand_ins(self) -> dict[str, Any]:
        """For a simulation. The script takes the place of its hosted functions' models."""
        return {"model": self._hosted_reply} if self._hosts and self._settings.script is not None else {}

    @cached_property
    def _script(self) -> dict[str, Policy]:
        return script_of(self._settings)

    def _hosted_reply(self, view: View) -> Any:
        unnumbered = re.sub(r"_\d+$", "", view.agent)  # a pattern numbers members that have one name
        return self._script.get(view.agent, self._script.get(unnumbered, left_out))(view)

    def check_can_go_live(self, why: str) -> None:
        """There, a hosted function would call its real model in spite of the script."""
        if self.stand_ins:
            raise BadInput(f"{why}, but a script answers a hosted function only in a simulation. Leave out --script.")

    def needs_the_world(self, run: Run[Any]) -> bool:
        """Whether a simulated run has to be made again, live."""
        if missing := isinstance(run.error, MissingStandIn):
            self._hosts |= any(it.encoded.get("name") == "hosted_seed" for it in run.transcript.filter("effect"))
            self.check_can_go_live(advice.field(run.error, "did", "The team reaches outside"))
        return missing

    @program_call
    async def __call__(self, settings: RunSettings, on_answer: Callable[[Any], object] = lambda _: None) -> RunResult:
        with spending(budget_of(settings)) as account:
            try:
                request, attachments = settings.request, settings.attachments
                result = self.team([request, *attachments] if attachments else request)
                result = await result if inspect.isawaitable(result) else result
            except BudgetExceeded as refusal:
                result = Outcome(None, Stop.BUDGET, str(refusal))
        outcome = result if isinstance(result, Outcome) else Outcome(result)
        on_answer(outcome.answer)
        return _result(outcome, account.usage)


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except TeamFileError:
        raise
    except (ValueError, TypeError) as error:
        of_url = "base_url" in advice.field(error, "arguments", ())
        raise BadInput(f"--base-url {advice.field(error, 'problem')}" if of_url else error) from None


def check_base_url(base_url: str | None) -> None:
    if base_url is not None:
        with _as_bad_input():
            Model("openai:any", base_url=base_url)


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
    environment = file.environment()  # it has the texts that the file includes
    if script is None and re.search(r"\{\{ *(#if +)?date *\}\}", "\n".join([file.text, *environment.values()])):
        settings = evolve(settings, variables={"date": datetime.date.today().isoformat(), **settings.variables})
    return evolve(settings, environment=environment)


def budget_of(settings: RunSettings) -> Budget | None:
    caps: dict[str, Any] = {name: getattr(settings, f"max_{name}") for name in ("usd", "tokens", "turns", "seconds")}
    return Budget(**caps) if any(cap is not None for cap in caps.values()) else None


def _result(outcome: Outcome, usage: Usage) -> RunResult:
    answer = None if outcome.answer is None else outcome.text
    if answer is not None and not isinstance(outcome.answer, str):
        with suppress(ValueError):  # a date or the like has only its text
            answer = json.loads(answer)
    result = RunResult(answer=answer, stop=outcome.stop.value, reason=outcome.reason, usage=totals(usage))
    if outcome.citations:
        result["citations"] = [asdict(citation) for citation in outcome.citations]
    if attachments := outcome.note("answer").attachments:
        result["answer_attachments"] = [label_and_digest(str(it), it.data) for it in attachments]
    return result


def script_of(settings: RunSettings) -> dict[str, Policy]:
    script = {} if settings.script is None else parse_script(settings.script, "the recorded script")
    price = price_of(settings)
    return {name: replies if price is None else Priced(replies, price) for name, replies in script.items()}


def price_of(settings: RunSettings) -> Price | None:
    return None if settings.price is None else Price(**settings.price)


def model_options(settings: RunSettings, base_url: str | None, stream: bool) -> dict[str, Any]:
    options = {"price": price_of(settings), "max_output_tokens": settings.max_output_tokens, "base_url": base_url}
    return {name: value for name, value in options.items() if value is not None} | ({"stream": True} if stream else {})


def agents_of(team: Any) -> list[Agent]:
    found, seen = [team], {id(team)}
    for member in found:
        found += [inner for inner in members_of(member) if id(inner) not in seen]
        seen.update(map(id, found[len(seen) :]))
    return [member for member in found if isinstance(member, Agent)]


def left_out(view: View) -> str:
    """The policy of an agent that a script does not mention."""
    error = ScriptExhausted(f"{view.agent} was asked, but the script has no replies for it. Add them to the script.")
    fail_run(error)
    raise error


@frozen
class Priced:
    """A script whose turns cost what a model's would, at a token for every four characters."""

    script: Scripted
    price: Price

    async def __call__(self, view: View) -> Any:
        with spending() as account:
            reply = await self.script(view)
        own = account.usage
        if own.model_calls:  # the script states figures of its own
            if not own.usd:
                spend(Usage(usd=self._cost(own.input_tokens, own.output_tokens)))
            return reply
        read, written = ((len(text) + 3) // 4 for text in (view.text, Outcome(reply).text))
        spend(Usage(model_calls=1, input_tokens=read, output_tokens=written, usd=self._cost(read, written)))
        return reply

    def _cost(self, read: int, written: int) -> Decimal:
        return (read * self.price.input + written * self.price.output) / 1_000_000


def with_settings(team: Any, settings: RunSettings, options: dict[str, Any]) -> Any:
    """For a team that was written in Python. A team file's is built with them."""
    policies, agents = script_of(settings), agents_of(team)
    names, hosted = list(dict.fromkeys(agent.name for agent in agents)), hosted_names(team)
    if hosted and not agents and (settings.model or settings.own_server):
        raise BadInput("A hosted function's own client names its model and server. Leave out --model and --base-url.")
    if not (agents or hosted) and (settings.script is not None or settings.model or settings.own_server):
        raise BadInput("--script, --model and --base-url need a team with agents; those in a function are hidden.")
    for name in policies:
        if name not in (known := names + hosted):
            hint = did_you_mean(name, known)
            raise BadInput(f"The script has {name!r}, which is no agent of the team ({', '.join(known)}).{hint}")
    policies = {name: policy for name, policy in policies.items() if name in names}
    needed = {option: value for option, value in options.items() if option != "stream"}
    for name in [name for name in names if name not in policies]:
        own, *others = (agent.policy for agent in agents if agent.name == name)
        if all(other is own for other in others):
            policies[name] = _policy(own, settings, options)
        elif any(_policy(it, settings, needed) is not it for it in (own, *others)):
            raise BadInput(f"Two agents with different policies are named {name!r}. Rename one, to use these options.")
    return with_policies(team, policies) if policies else team


def _policy(own: Policy, settings: RunSettings, options: dict[str, Any]) -> Policy:
    if settings.model is None and settings.script is not None:
        return left_out if isinstance(own, (Model, External)) else own
    if settings.model is not None:
        # An address, a key or a price belongs to the model for which it was given.
        kept = ("temperature", "max_output_tokens") if isinstance(own, Model) else ()
        own = _named(settings.model, options.get("base_url"), {name: getattr(own, name) for name in kept})
    return _adjusted(own, options) if isinstance(own, Model) and options else own


def _named(name: str, base_url: str | None, keys: dict[str, Any]) -> Model:
    try:
        return Model(name, base_url=base_url, **keys)
    except ValueError:
        Model(name, base_url=_NO_ADDRESS, **keys)  # raises if the mistake is another
        raise BadInput(f"{name} needs its server, as in --base-url http://127.0.0.1:11434/v1.") from None


def _adjusted(model: Model, options: dict[str, Any]) -> Model:
    changes = {**options, "fallback": model.fallback and _adjusted(model.fallback, options)}
    if options.get("base_url", model.base_url) != model.base_url:
        public = {name: it for name, it in model.settings.items() if name not in ("extra_headers", "extra_query")}
        changes |= {"api_key": None, "client": None, "settings": public}
    return evolve(model, **changes)
