"""Gives a team's agents the policies that the options ask for."""

from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from ..actors import (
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
    with_policies,
)
from ..runtime._core import fail_run
from ._settings import RunSettings
from ._terminal import BadInput

Policy = Callable[[View], Any]


def script_text(path: str) -> str:
    return Path(path).read_text("utf-8-sig")


def script_of(settings: RunSettings) -> Mapping[str, Scripted]:
    import yaml

    return {name: Scripted(replies) for name, replies in yaml.safe_load(settings.script or "{}").items()}


def agents_of(team: Any) -> Iterator[Agent]:
    if isinstance(team, Agent):
        yield team
    for member in members_of(team):
        yield from agents_of(member)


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
        reply = await self.script(view)
        read, written = ((len(text) + 3) // 4 for text in (view.text, Outcome(reply).text))
        usd = (read * self.price.input + written * self.price.output) / Decimal(1_000_000)
        spend(Usage(model_calls=1, input_tokens=read, output_tokens=written, usd=usd))
        return reply


def with_settings(team: Any, settings: RunSettings, base_url: str | None, stream: bool) -> Any:
    script, agents = script_of(settings), list(agents_of(team))
    names = list(dict.fromkeys(agent.name for agent in agents))
    if not agents and (settings.script is not None or settings.model or settings.own_server):
        raise BadInput("--script, --model and --base-url need a team with agents; those in a function are hidden.")
    for name in script:
        if name not in names:
            hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, names, 1))
            raise BadInput(f"The script has {name!r}, which is no agent of the team ({', '.join(names)}).{hint}")
    price = None if settings.price is None else Price(**settings.price)
    policies: dict[str, Policy] = {}
    for name in names:
        own, *others = (agent.policy for agent in agents if agent.name == name)
        if name in script:
            policies[name] = script[name] if price is None else Priced(script[name], price)
        elif all(other is own for other in others):
            policies[name] = _policy(own, settings, price, base_url, stream)
        elif any(_policy(it, settings, price, base_url, False) is not it for it in (own, *others)):
            raise BadInput(f"Two agents with different policies are named {name!r}. Rename one, to use these options.")
    return with_policies(team, policies) if policies else team


def _policy(own: Policy, settings: RunSettings, price: Price | None, base_url: str | None, stream: bool) -> Policy:
    if settings.model is None and settings.script is not None:
        return left_out if isinstance(own, (Model, External)) else own
    if settings.model is not None and not (isinstance(own, Model) and own.name == settings.model):
        # An address, a key or a price belongs to the model for which it was given.
        kept = ("temperature", "max_output_tokens", "max_context_tokens", "trim") if isinstance(own, Model) else ()
        own = Model(settings.model, **{name: getattr(own, name) for name in kept})
    return _adjusted(own, settings, price, base_url, stream) if isinstance(own, Model) else own


def _adjusted(model: Model, settings: RunSettings, price: Price | None, base_url: str | None, stream: bool) -> Model:
    changes: dict[str, Any] = {"price": price, "max_output_tokens": settings.max_output_tokens, "stream": stream}
    changes = {name: value for name, value in changes.items() if value}
    if base_url is not None and base_url != model.base_url:
        public = {name: it for name, it in model.settings.items() if name not in ("extra_headers", "extra_query")}
        changes |= {"base_url": base_url, "api_key": None, "client": None, "settings": public}
    if changes and model.fallback is not None:
        changes["fallback"] = _adjusted(model.fallback, settings, price, base_url, stream)
    return evolve(model, **changes) if changes else model
