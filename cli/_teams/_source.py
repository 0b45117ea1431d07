"""What TEAM names, as a value that can be sent to another process and loaded there."""

import importlib
import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from attrs import field, frozen

from ...actors import Agent, Pattern, Tool, Toolset
from ...patterns import TeamFile
from ...runtime import Effect
from .._errors import BadInput, did_you_mean, users_code

_IMPORT = re.compile(r"(.+\.py|[^\W\d][\w-]*(\.\w+)*):\w+(\.\w+)*")
_MOST_BYTES = 1_000_000
_FORMS = "TEAM is a YAML file, or module:name, as in desk:team."


@lru_cache(maxsize=4)
def _parsed(text: str, name: str, waive: tuple[str, ...], path: str) -> TeamFile:
    """`path` tells apart files of one name in two folders. Included texts travel in a run's settings."""
    return TeamFile.parse(text, name, waive=waive, read_includes=False)


@frozen
class TeamSource:
    """`name` is an import string, or the path of a team file whose `text` is here. `tools` are import strings."""

    name: str
    text: str | None = field(default=None, repr=False)
    tools: tuple[str, ...] = ()

    @classmethod
    def find(cls, team: str, tools: tuple[str, ...] = ()) -> "TeamSource":
        """Reads a file, and imports nothing."""
        if not os.path.exists(team) and _IMPORT.fullmatch(team):
            if tools:
                raise BadInput(f"--tools is for a team file. Give the agents of {team} their tools in Python.")
            return cls(team)
        if team.endswith(".py"):
            raise BadInput(f"Say which team in {team} is meant, as in {team}:team.")
        if not os.path.exists(team):
            raise BadInput(f"There is no file {team}. {_FORMS}")
        return cls(team, read_text(team, TeamFile.read), tools)

    def file(self, waive: Iterable[str] = ()) -> TeamFile | None:
        return None if self.text is None else _parsed(self.text, self.name, tuple(waive), os.path.abspath(self.name))

    def imported(self) -> Any:
        """The team or function that the import string names."""
        return checked_team(made(self.name), self.name)

    def imported_tools(self) -> dict[str, Any]:
        tools: dict[str, Any] = {}
        for name in self.tools:
            found = import_named(name)
            if isinstance(found, ModuleType):
                found = [it for key, it in vars(found).items() if key[0] != "_" and _is_tool_of(it, found)]
            if not isinstance(found, Mapping):
                found = {_tool_name(it, name): it for it in (found if isinstance(found, (list, tuple)) else [found])}
            if not found:
                raise BadInput(f"--tools {name} has no functions.")
            tools |= found
        return tools

    def modules(self) -> Iterator[tuple[str, Path]]:
        """Each module that it names, with the folder from which that is imported. A file's tools are not run."""
        for where, _ in map(_split, [self.name] if self.text is None else self.tools):
            if where and (file := getattr(module := _module(where), "__file__", None)):
                name = Path(file).stem if module.__name__ in ("__main__", "__mp_main__") else module.__name__
                yield name, Path(file).parents[name.count(".") + file.endswith("__init__.py")]
        places = [os.path.dirname(os.path.abspath(self.name)), *sys.path]
        for name in _tool_modules(self.text) if self.text else ():
            if found := PathFinder.find_spec(name.partition(".")[0], places):
                yield name, Path([*(found.submodule_search_locations or ()), found.origin or ""][0]).parent


@frozen
class LoadedSource(TeamSource):
    """A team that is at hand as an object, and so stays in this process."""

    team: Any = field(default=None, eq=False)

    def imported(self) -> Any:
        return self.team


def split_name(word: str) -> tuple[str | None, str]:
    """The two parts of NAME=TEAM. A file may have = in its name."""
    named = None if os.path.exists(word) else re.fullmatch(r"([^=/\\]+)=(.+)", word)
    return (named[1], named[2]) if named and named[1].isprintable() else (None, word)


def made(name: str) -> Any:
    """What an import string names. A function without parameters is called to make it."""
    found = import_named(name)
    if inspect.isfunction(found) and not inspect.signature(found).parameters and not inspect.iscoroutinefunction(found):
        with users_code(f"Calling {name}"):
            return found()
    return found


def checked_team(found: Any, name: str) -> Any:
    if isinstance(found, type) or not callable(found):
        what = "a class" if isinstance(found, type) else f"of type {type(found).__name__}"
        raise BadInput(f"{name} is {what}. Name an agent, a pattern, or a function that takes the request.")
    return found


def _tool_modules(team_file: str) -> list[str]:
    """From the text, since a `TeamFile` does not tell."""
    import yaml

    top = yaml.load(team_file, yaml.BaseLoader) or {}
    tools = next((value for key, value in top.items() if key.casefold() == "tools"), None)
    targets = [it for it in tools.values() if isinstance(it, str)] if isinstance(tools, dict) else []
    return [target.strip().partition(":")[0] for target in [*targets, *_functions_in(top, "")]]


def _functions_in(value: Any, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (it for inner, item in value.items() for it in _functions_in(item, inner.casefold()))
    elif isinstance(value, list):
        yield from (it for item in value for it in _functions_in(item, key))
    elif key in ("function", "guardrails", "check", "when") and _IMPORT.fullmatch(value.strip()):
        yield value


def read_text(path: str, reader: Callable[[str], object]) -> str:
    """The text of a file, the same on every system. If it has none, `reader` raises the error that says why."""
    with suppress(OSError, UnicodeError), open(path, "rb") as file:
        data = file.read(_MOST_BYTES + 1)
        text = data.decode(json.detect_encoding(data))
        if len(data) <= _MOST_BYTES and "\0" not in text:
            return re.sub(r"\r{0,2}\n|\r", "\n", text)
    reader(path)
    raise BadInput(f"Cannot read {path} as text of at most {_MOST_BYTES:,} bytes.")


def _is_tool_of(thing: object, module: ModuleType) -> bool:
    """What a module only imports, such as `effect`, is no tool."""
    own = getattr(thing, "__module__", None) == module.__name__
    return isinstance(thing, (Tool, Toolset)) or (own and (inspect.isfunction(thing) or isinstance(thing, Effect)))


def _tool_name(tool: object, where: str) -> str:
    name = getattr(tool, "name", None) or getattr(tool, "__name__", None)
    if not isinstance(name, str):
        raise BadInput(f"--tools {where} holds a {type(tool).__name__}, which is no function or tool.")
    return name


def _split(text: str) -> tuple[str, str]:
    where, colon, names = text.rpartition(":")
    return (where, names) if colon and not text.endswith(".py") else (text, "")


def import_named(text: str) -> Any:
    where, names = _split(text)
    found: Any = _module(where)
    for name in filter(None, names.split(".")):
        if not hasattr(found, name):
            teams = [key for key, it in getattr(found, "__dict__", {}).items() if isinstance(it, (Agent, Pattern))]
            hint = did_you_mean(name, dir(found)) or (f" Its teams: {', '.join(teams)}." if teams else "")
            raise BadInput(f"{where} has no {name!r}.{hint}")
        found = getattr(found, name)
    return found


def _module(where: str) -> ModuleType:
    folder, name = os.getcwd(), where
    if where.endswith(".py"):
        if not os.path.isfile(where):
            raise BadInput(f"There is no file {where}.")
        folder, name = os.path.dirname(os.path.abspath(where)), Path(where).stem
    if folder not in sys.path:
        sys.path.insert(0, folder)
    importlib.invalidate_caches()
    with users_code(f"Importing {where}"):
        try:
            module = importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            raise BadInput(f"There is no module {name} in this folder or on Python's path. {_FORMS}") from None
    if where.endswith(".py") and not os.path.samefile(getattr(module, "__file__", None) or ".", where):
        raise BadInput(f"Python already has a module named {name}. Rename {where}.")
    return module
