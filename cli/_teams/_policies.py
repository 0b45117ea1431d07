"""Gives a team's agents the policies that the options ask for."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from attrs import evolve, frozen

from ...actors import (
    Agent,
    External,
    Model,
    Outcome,
    Price,
    Scripted,
    ScriptExhausted,
    Usage,
    View,
    members_of,
    spend,
    spending,
    with_policies,
)
from ...patterns import parse_script
from ...runtime._core import fail_run
from .._errors import BadInput, did_you_mean
from .._stored import RunSettings

Policy = Callable[[View], Any]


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
    names = list(dict.fromkeys(agent.name for agent in agents))
    if not agents and (settings.script is not None or settings.model or settings.own_server):
        raise BadInput("--script, --model and --base-url need a team with agents; those in a function are hidden.")
    for name in policies:
        if name not in names:
            hint = did_you_mean(name, names)
            raise BadInput(f"The script has {name!r}, which is no agent of the team ({', '.join(names)}).{hint}")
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
        own = Model(settings.model, **{name: getattr(own, name) for name in kept})
    return _adjusted(own, options) if isinstance(own, Model) and options else own


def _adjusted(model: Model, options: dict[str, Any]) -> Model:
    changes = {**options, "fallback": model.fallback and _adjusted(model.fallback, options)}
    if options.get("base_url", model.base_url) != model.base_url:
        public = {name: it for name, it in model.settings.items() if name not in ("extra_headers", "extra_query")}
        changes |= {"api_key": None, "client": None, "settings": public}
    return evolve(model, **changes)
