"""`{{name}}` and `${NAME}`. Both are filled in one pass, so a value is never read as a template itself."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from ...runtime import Secret
from .._tables._problems import quoted

_VARIABLE = r"\$(?P<escape>\$?)\{(?P<env>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>[^{}\n]*))?\}"
_ENVIRONMENT = re.compile(_VARIABLE)
_TAG = re.compile(_VARIABLE + r"|\{\{ *(?:(?P<block>[#/]\w[^{}\n]*)|(?P<name>[^\W\d][\w.-]*) *)\}\}")
_IF = re.compile(r"#if +([^\W\d][\w.-]*)")
_KEY_LIKE = re.compile(r"(^|_)((API)?KEY|AUTH|CREDENTIALS?|PASS)(_?\d+)?$|TOKEN$|SECRET(_|$)|PASSW|API_KEY", re.I)


def is_key(name: str) -> bool:
    return bool(_KEY_LIKE.search(name))


def environment_names(text: str) -> list[str]:
    return [found["env"] for found in _ENVIRONMENT.finditer(text) if not found["escape"]]


def expand(text: str, environment: Mapping[str, str], unset: Callable[[str], None]) -> str:
    """What is not set stays as it is written."""
    return _ENVIRONMENT.sub(lambda found: _from_environment(found, environment, unset), text)


def _from_environment(found: re.Match[str], environment: Mapping[str, str], unset: Callable[[str], None]) -> str:
    if found["escape"]:
        return found[0][1:]
    value: str | None = environment.get(found["env"])
    if not value and found["default"] is not None:
        return found["default"]
    if value is None:
        unset(found["env"])
    return found[0] if value is None else value


def template_mistakes(text: str) -> list[str]:
    mistakes, open_blocks = [], list[str]()
    for found in _TAG.finditer(text):
        block = (found["block"] or "").strip()
        if _IF.fullmatch(block):
            open_blocks.append(found[0])
        elif block == "/if" or found["name"] == "else":
            if not open_blocks:
                mistakes.append(f"{quoted(found[0])} has no {{{{#if name}}}} before it. Add one, or remove this.")
            elif block:
                open_blocks.pop()
        elif block.startswith("#"):
            mistakes.append(f"{quoted(found[0])} is not supported. The only block is {{{{#if name}}}}...{{{{/if}}}}.")
    return mistakes + [f"{quoted(block)} is never closed. Add {{{{/if}}}}." for block in open_blocks]


def render(
    text: str, variable: Callable[[str], Any], environment: Mapping[str, str], unset: Callable[[str], None]
) -> str:
    parts, shown, end = list[str](), list[bool](), 0
    hidden = 0  # how many of the open blocks are not shown
    for found in _TAG.finditer(text):
        if not hidden:
            parts.append(text[end : found.start()])
        end, block = found.end(), (found["block"] or "").strip()
        if condition := _IF.fullmatch(block):
            shown.append(not hidden and bool(variable(condition[1])))
            hidden += not shown[-1]
        elif block == "/if":
            hidden -= not shown.pop()
        elif found["name"] == "else":
            shown[-1] = not shown[-1]
            hidden += -1 if shown[-1] else 1
        elif not hidden and found["name"]:
            value = variable(found["name"])
            parts.append("" if value is None else str(value))
        elif not hidden:
            parts.append(found[0] if block else _from_environment(found, environment, unset))
    return "".join(parts) + text[end:]


class Unset(Secret):
    """Stands for a variable that is not set, and fails only if it is needed, which in a replay it never is."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__("")
        self.name = name

    @property
    def value(self) -> str:
        raise LookupError(not_set(self.name))


def not_set(name: str) -> str:
    return f"The environment variable {name} is not set. Set it, or give a default as in ${{{name}:-value}}."


def private(text: str, unset: Callable[[str], None], *, key: bool = False) -> str | Secret:
    """A value that no recording holds: a key, an address or a part of a command."""
    missing: list[str] = []
    value = expand(text, os.environ, missing.append)
    for name in missing:
        unset(name)
    if missing:
        return Unset(missing[0])
    return Secret(value) if key or any(map(is_key, environment_names(text))) else value
