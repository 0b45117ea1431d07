"""From the keys of a model, and the file's defaults, to a `Model`."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from ...actors import Model, Price
from ...runtime import Secret
from ...runtime._core import advice
from .._tables._problems import FileReport, closest, folded, quoted, suggestion
from ._kinds import Fields
from ._templates import Unset, environment_names, expand, private

Spec = dict[str, Any]
Warn = Callable[[str], None]

_NATIVE = {"openai": "openai", "anthropic": "anthropic", "claude": "anthropic"}
# The first release asked these as "openai:NAME", which its recordings hold. So this list is closed: any other
# provider is a prefix of Model's. Each has its usual address, and the variable whose key goes there and nowhere else.
_COMPATIBLE = {
    "ollama": ("http://127.0.0.1:11434/v1", ""),
    "vllm": ("http://127.0.0.1:8000/v1", ""),
    "llama.cpp": ("http://127.0.0.1:8080/v1", ""),
    "lmstudio": ("http://127.0.0.1:1234/v1", ""),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "gemini": ("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "grok": ("https://api.x.ai/v1", "XAI_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
}
_PROVIDERS = (*_NATIVE, *_COMPATIBLE)
_LOCAL = [name for name, (_, variable) in _COMPATIBLE.items() if not variable]
_HOSTED = [name for name in _COMPATIBLE if name not in _LOCAL]
_TUNING = ("temperature", "max_output_tokens", "max_context_tokens")
_OFFERS = ("effort", "cache", "native_tools")


class ProviderError(ValueError):
    """It is `foreign` if the provider is no misspelling of a known one."""

    def __init__(self, message: str, foreign: bool = False) -> None:
        super().__init__(message)
        self.foreign = foreign


def model_fields(holder: Fields, key: str = "model") -> Iterator[Fields]:
    """The keys of a model, which may be written as a name alone, and then those of each fallback."""
    if isinstance(model := holder.get(key), str):
        model = Fields(holder.at(key))
        model["name"] = holder[key]
    if model is not None:
        yield model
        yield from model_fields(model, "fallback")


@lru_cache(maxsize=256)
def _prefix(word: str) -> str | None:
    """The word as one of `Model`'s prefixes, if it is one."""
    prefix = word.strip().lower().replace("_", "-")
    try:
        Model(f"{prefix}:any", base_url="http://127.0.0.1")
    except ValueError:
        return None
    return None if ":" in prefix else prefix


def _own(fields: Mapping[str, Any], fill: Callable[[str], str], every_prefix: bool, default: str = "") -> Spec:
    def provider(word: str) -> str:
        known = folded(word) not in _PROVIDERS and every_prefix and _prefix(word)
        return known or _NATIVE.get(folded(word), folded(word))

    spec = {**fields, **{key: fill(fields[key]) for key in ("provider", "name") if key in fields}}
    prefix, colon, rest = spec.get("name", "").partition(":")
    # With a local provider such as Ollama, mistral:7b is a model's name, and must not be sent to Mistral's API.
    further = bool(colon and every_prefix and folded(prefix) not in _PROVIDERS and _prefix(prefix))
    stated = spec.get("provider", default if default in _LOCAL and (further or folded(prefix) in _HOSTED) else prefix)
    if colon and (further or folded(prefix) in _PROVIDERS) and folded(stated) == folded(prefix):
        spec |= {"provider": prefix, "name": rest.strip()}
    if "provider" in spec:
        spec["provider"] = provider(spec["provider"])
    return spec


def model_chain(
    holder: Fields, settings: Fields, fill: Callable[[str], str], moved: bool = False, warn: Warn = lambda _: None
) -> list[Spec]:
    """An agent's model and its fallbacks, with the defaults filled in. `moved` is for an address of the caller's."""
    plain, prefixed = (_chain(holder, settings, fill, every_prefix) for every_prefix in (False, True))
    return [_meant(*both, moved, warn) for both in zip(plain, prefixed, strict=True)]


def _meant(plain: Spec, prefixed: Spec, moved: bool, warn: Warn) -> Spec:
    """At the user's own address, every provider and name had a meaning before `Model` had its further prefixes."""
    if not (plain.get("compatible", True) and (moved or "base_url" in plain)):
        return prefixed
    if (name := plain.get("name", "")) != prefixed.get("name", ""):
        warn(
            f"This address is asked for {quoted(name)}, prefix and all, in OpenAI's protocol. If that is meant, write "
            f"{quoted(f'openai:{name}')}. If not, give the file's model provider: {prefixed.get('provider')} "
            "and compatible: false."
        )
    return plain


def _chain(holder: Fields, settings: Fields, fill: Callable[[str], str], every_prefix: bool) -> list[Spec]:
    offers = {key: settings[key] for key in _OFFERS if key in settings}
    shared = _own({key: settings[key] for key in ("provider", *_TUNING) if key in settings}, fill, every_prefix)
    defaults = [_own(each, fill, every_prefix, shared.get("provider", "")) for each in model_fields(settings)] or [{}]
    base = shared | defaults[0]
    written = () if holder is settings else model_fields(holder)
    own = [_own(each, fill, every_prefix, base.get("provider", "")) for each in written] or [{}]
    if len(own) == 1 and not own[0].keys() & {"name", "provider"}:  # it only tunes the default, so has its fallbacks
        own += defaults[1:]
    return [offers | _inherited(base, spec) | spec for spec in own]


def _inherited(base: Spec, spec: Spec) -> Spec:
    """An address and a key are never passed on to another provider, nor a price to another model."""
    if spec.get("provider", base.get("provider")) != base.get("provider"):
        return {key: base[key] for key in _TUNING if key in base}
    dropped = ["api_key"] if "base_url" in spec else []
    dropped += ["price"] if spec.get("name", base.get("name")) != base.get("name") else []
    return {key: value for key, value in base.items() if key not in dropped}


def make_model(
    chain: list[Spec], unset: Callable[[str], None] | None, options: Mapping[str, Any] | None = None
) -> Model:
    """Raises `ValueError`. Without `unset` it only checks, and reads nothing from the environment."""
    spec = {key: value for key, value in chain[0].items() if key != "fallback"}
    provider, name, compatible = spec.pop("provider", None), spec.pop("name", None), spec.pop("compatible", True)
    addressed = bool("base_url" in spec or (options or {}).get("base_url"))
    if not name:
        raise ValueError('The model has no name. Give it a name, or write "openai:NAME".')
    if provider is None and addressed and compatible:
        provider = "openai"
    if provider is None:
        close = f" {_suggestion(name.partition(':')[0])}" if ":" in name else ""
        raise ProviderError(f'The model {quoted(name)} has no known provider. Write it as "openai:NAME".{close}')
    prefix = _recorded_prefix(provider, addressed, compatible)
    if options and options.get("base_url"):  # the file's key is for the file's address
        spec = {key: value for key, value in spec.items() if key not in ("base_url", "api_key")}
    else:
        spec |= _address(provider, spec.pop("base_url", None), spec.pop("api_key", None), unset)
        if prefix in _LOCAL:  # its Model needs an address, also to be checked or replayed
            spec["base_url"] = spec.get("base_url") or _COMPATIBLE[prefix][0]
    if "price" in spec:
        spec["price"] = Price(**spec["price"])
    fallback = make_model(chain[1:], unset, options) if chain[1:] else None
    keys: Spec = {**spec, "fallback": fallback, **(options or {})}
    _check_fee(keys, "price" in (options or {}))
    return Model(f"{prefix}:{name}", **keys)


def _recorded_prefix(provider: str, addressed: bool, compatible: bool) -> str:
    if provider in _NATIVE:
        return provider
    if compatible and (addressed or provider in _COMPATIBLE):
        return "openai"
    if _prefix(provider):
        return provider
    if provider in _COMPATIBLE:
        raise ProviderError(f"{provider} is asked only in OpenAI's protocol. Leave out compatible.")
    other = "Any other needs a base_url." if compatible else "For any other, leave out compatible."
    said = f"Unknown provider {quoted(provider)}. {_suggestion(provider)} {other}"
    raise ProviderError(said, foreign=not closest(provider, _PROVIDERS))


def _suggestion(word: str) -> str:
    return suggestion(word, [*_PROVIDERS, "google"], "The manual's page on models has the prefixes.")


def _check_fee(keys: Spec, from_caller: bool) -> None:
    """`Model` refuses this too, but in Python's words."""
    price, kinds = keys.get("price"), [it["kind"] for it in keys.get("native_tools", ()) if isinstance(it, dict)]
    if "web_search" in kinds and isinstance(price, Price) and price.search is None and (price.input or price.output):
        fix = "Put the price in the file, with" if from_caller else "Add it to the price, as in"
        raise advice.with_fields(ValueError(f"A web search has a fee. {fix} search: 0.01."), arguments=["price"])


def _address(provider: str, url: str | None, key: str | None, unset: Callable[[str], None] | None) -> Spec:
    home, variable = _COMPATIBLE.get(provider, (None, ""))
    if unset is None:
        return {"base_url": None if environment_names(url or "") else url}
    missing: list[str] = []
    url = home if url is None else expand(url, os.environ, missing.append)
    if missing:
        unset(missing[0])
        return {"api_key": Unset(missing[0])}  # which fails before anything connects
    if url and home and not variable and urlsplit(url).path in ("", "/"):
        url = f"{url.rstrip('/')}/v1"
    if key is None and variable and url and url.rstrip("/") == home:
        key = f"${{{variable}}}"
    secret: str | Secret | None = key and private(key, unset, key=True)
    return {"base_url": url, "api_key": secret}


def check_model(holder: Fields, settings: Fields, report: FileReport) -> None:
    written = list(model_fields(holder))
    for fields in written:
        if "api_key" in fields and not environment_names(fields["api_key"]):
            report.warn(
                fields.at("api_key"), "A key is written in the file. Use ${NAME} to read it from the environment."
            )
    chain = model_chain(holder, settings, str)
    late = any(environment_names(spec.get(key, "")) for spec in chain for key in ("provider", "name"))
    # A model with no name may be only the tuning for one that the caller gives.
    if written[0].sound and settings.sound and not late and "name" in chain[0]:
        try:
            make_model(chain, None)
        except ProviderError as error:
            # The caller may replace a foreign provider, so only building refuses it.
            (report.warn if error.foreign else report.error)(written[0].at("provider"), str(error))
        except (ValueError, TypeError) as error:
            report.error(written[0].at(advice.field(error, "arguments", [""])[0]), str(error))


def overridden(chain: list[Spec], name: str, moved: bool, warn: Warn) -> list[Spec]:
    """Another model in the place of an agent's own, whose temperature and length of reply it keeps.

    Not its effort or its native tools, which a model that lacks them would refuse.
    """
    kept = {key: chain[0][key] for key in ("temperature", "max_output_tokens") if key in chain[0]}
    return [kept | _meant(_own({"name": name}, str, False), _own({"name": name}, str, True), moved, warn)]
