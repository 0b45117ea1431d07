"""What a worker serves: the teams that its words name, each built as a run needs it, and the deps of their effects."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import lru_cache, partial
from typing import Any

from attrs import evolve

from ...runtime import StoredRun
from ...runtime._core import PerRun
from .._errors import BadInput, users_code
from .._stored import RunSettings, recorded_settings
from ._outline import unrunnable
from ._program import OnWarning, TeamProgram, check_base_url, name_of, new_settings
from ._source import LoadedSource, TeamSource, checked_team, import_named, made, split_name


def served(
    words: Sequence[str], warn: OnWarning, base_url: str | None, no_stream: bool, tools: tuple[str, ...], **build: Any
) -> dict[str, PerRun]:
    """`build` is --entry, --var and --waive. A run that the command began has its own."""
    check_base_url(base_url)
    named = [(name, TeamSource.find(team)) for name, team in map(split_name, words)]
    if (tools or any(build.values())) and all(source.text is None for _, source in named):
        raise BadInput("--tools, --entry, --var and --waive are for a team file, and no TEAM is one.")

    @lru_cache(maxsize=64)
    def program(name: str, settings: RunSettings, stream: bool) -> TeamProgram:
        return TeamProgram(sources[name], settings, base_url, stream, name=name)

    def main_of(name: str, run: StoredRun) -> Callable[..., Any]:
        if (settings := recorded_settings(run.args)) is None:  # Python started it, and calls the team itself
            own = new_settings(sources[name], **({} if sources[name].text is None else build))
            team: Callable[..., Any] = program(name, own, False).team
            return team
        if settings.own_server and base_url is None:
            raise BadInput("The run was started with --base-url, which a journal does not keep. Give it to the worker.")
        return program(name, evolve(settings, request="", attachments=[]), not no_stream)

    sources: dict[str, TeamSource] = {}
    for alias, given in named:
        if given.text is None:
            found = list(_members(alias, given))
        else:
            source = evolve(given, tools=tools)
            name = name_of(unrunnable(source, warn, **build))  # a mistake in the file shows now
            found = [(alias or name, source)]
        for name, source in found:
            if name in sources:
                raise BadInput(f"Two teams would be served as {name}. Give one another name, with NAME=TEAM.")
            sources[name] = source
    return {name: PerRun(partial(main_of, name)) for name in sources}


def _members(alias: str | None, source: TeamSource) -> Iterator[tuple[str, TeamSource]]:
    found = made(source.name)
    if not isinstance(found, Mapping):
        yield alias or name_of(found), LoadedSource(source.name, team=checked_team(found, source.name))
        return
    if alias is not None:
        raise BadInput(f"{source.name} is a mapping, whose keys are the names. Leave out {alias}=.")
    if not (found and all(isinstance(name, str) and name and name.isprintable() for name in found)):
        raise BadInput(f"{source.name} must map at least one name to a team, as in {{'desk': desk}}.")
    for name, team in found.items():
        where = f"{source.name}[{name!r}]"
        yield name, LoadedSource(where, team=checked_team(team, where))


@asynccontextmanager
async def opened_deps(name: str | None) -> AsyncIterator[Any]:
    """A function is called in the worker's loop, to which a pool of connections may belong."""
    if name is not None and ":" not in name:
        raise BadInput(f"--deps takes module:name, as in app:deps, and not {name}.")
    async with AsyncExitStack() as stack:
        deps = None if name is None else import_named(name)
        if inspect.isfunction(deps) and not inspect.signature(deps).parameters:
            with users_code(f"Calling {name}"):
                deps = deps()
                deps = await deps if inspect.iscoroutine(deps) else deps
                if isinstance(deps, AbstractAsyncContextManager):
                    deps = await stack.enter_async_context(deps)
        yield deps
