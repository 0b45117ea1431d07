"""A team file: read and checked first, and built afterwards."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ...actors import Agent, Conversation, Pattern, View
from .._tables._problems import At, FileReport, Problem, TeamFileWarning, clean_text
from .._tables._yaml import compose, text_of
from ._builder import Builder
from ._checks import check, check_texts, recorded_texts
from ._forms import without_definitions, write_out
from ._functions import Functions
from ._includes import included_texts
from ._keys import FILE
from ._kinds import Fields, KeyReport
from ._templates import environment_names
from ._tools import Source, named_tools

Policy = Callable[[View], Any] | str


class TeamFile:
    """A team file without mistakes. Get one from `read` or `parse`, which raise `TeamFileError` with all of them.

    Neither runs any of the file's code, nor needs a model, a key or the environment. `agents` are the
    ids in the file's order, and `entry` is None where the caller must name one. `conversation` is an empty one
    with the file's options, and `summariser` the id of the agent that is to sum it up, or None.

    A team does not hold its conversation. Give it the file's with the first task, and each outcome's with the next:

        team, summariser = file.build(), file.build(file.summariser)
        first = await team("Refund me.", file.conversation, summariser=summariser)
        second = await team("To my card.", first.conversation, summariser=summariser)

    Each mistake has its line, its column and a suggestion. Only broken YAML, or a file that is too large, hides the
    mistakes that follow.
    """

    def __init__(self, text: str, name: str, waive: Iterable[str], read_includes: bool = True) -> None:
        report, self._folder = KeyReport(name, takes_includes=True), Path(os.path.abspath(name)).parent
        self._includes: dict[str, str] = {}
        top: Fields | None = FILE.read(without_definitions(compose(text, report), report), "A team file", report)
        if top is not None:
            write_out(top, report)
            self._top, self._roster = top, check(top, report, [waive] if isinstance(waive, str) else list(waive))
            check_texts(top, {}, report)
            if read_includes or report.count:  # so that all mistakes are told at once
                self._includes = self._included({}, report)
        report.check()
        self.name, self.text = name, clean_text(text)
        self.warnings: tuple[Problem, ...] = tuple(sorted(report.warnings))
        self.agents: tuple[str, ...] = tuple(self._roster.agents)
        self.entry: str | None = self._roster.entry
        chat = dict(self._top.section("conversation"))
        self.summariser: str | None = chat.pop("summariser", None)
        self.conversation = Conversation(**chat)
        self.display_names: dict[str, str] = {
            id: agent.get("display_name") or id for id, agent in self._roster.agents.items()
        }

    @classmethod
    def read(cls, path: str | os.PathLike[str], *, waive: Iterable[str] = (), read_includes: bool = True) -> "TeamFile":
        """`waive` names restricting keys, such as "fileAccess", to accept although they are not enforced.

        Without `read_includes`, an included file is opened only when its text is needed, which in a replay it is not.
        """
        return cls(text_of(path, "team file"), os.fspath(path), waive, read_includes)

    @classmethod
    def parse(
        cls, text: str, name: str = "team.yml", *, waive: Iterable[str] = (), read_includes: bool = True
    ) -> "TeamFile":
        """`name` is the path that messages give, and beside which tools and included files are looked for."""
        return cls(text, name, waive, read_includes)

    def _included(self, kept: Mapping[str, str], report: FileReport) -> dict[str, str]:
        if texts := included_texts(self._top, self._folder, {**self._includes, **kept}, report):
            check_texts(self._top, texts, report)
        report.check()
        return texts

    def environment(self) -> dict[str, str]:
        """What reaches a transcript from outside the file: the values of `${NAME}`s, and the included texts.

        Keep it with a recording, for `build`. No key, address or server setting is in it.
        """
        includes = self._included({}, FileReport(self.name))
        names = [name for text, _ in recorded_texts(self._top, includes) for name in environment_names(text)]
        return {name: os.environ[name] for name in names if name in os.environ} | includes

    def build(
        self,
        entry: str | None = None,
        *,
        tools: Iterable[Source] | Mapping[str, Source] = (),
        checks: Mapping[str, Callable[..., Any]] | None = None,
        variables: Mapping[str, Any] | None = None,
        model: Policy | None = None,
        model_options: Mapping[str, Any] | None = None,
        policies: Mapping[str, Policy] | None = None,
        environment: Mapping[str, str] | None = None,
        eager: bool = False,
        on_warning: Callable[[Problem], object] | None = None,
    ) -> Agent | Pattern:
        """The team, as Python would have made it. A pattern has the name of the agent that carries it.

        - `entry` is the id of the agent that is given the task.
        - `tools` are functions, `Tool`s and `MCPTools`, as a list or by name. They replace the file's of that name.
        - `checks` are the functions that the file's guardrails and `when`s name. One that is missing is an error. With
          `policies` and without `eager` it is a warning, and the agent fails when it reaches that check.
        - `variables` are the values for `{{name}}`.
        - `model` replaces every agent's. Given as a name, it keeps only an agent's temperature and length of reply,
          since a model may refuse another's `effort` or `native_tools`.
        - `model_options` are keywords for every `Model` that is made, such as `stream` or `base_url`.
        - `policies` are by id. With them the file's models are not used, and `{{date}}` is a fixed day. An agent that
          is left out gets `model`, or else fails the run if it is asked. So `policies={}` builds a team to look at.
        - `environment` is what `environment()` gave when a run was recorded. It stands for the environment and the
          included files in texts that reach the transcript.
        - `eager` imports the file's tools and looks for its keys now. Otherwise each happens when a run needs it, so a
          replay needs no key.
        - `on_warning` is given each warning as a `Problem`. By default they are issued as `TeamFileWarning`s.
        """
        report, told = FileReport(self.name), set[Problem]()
        waiting: list[Problem] | None = list(self.warnings)

        def tell(problem: Problem) -> None:
            if problem not in told:
                told.add(problem)
                (on_warning or _warn)(problem)

        def warn(at: At, message: str) -> None:
            (tell if waiting is None else waiting.append)(report.problem(at, message))

        unset = report.error if eager or policies is None else warn
        team = Builder(
            top=self._top,
            roster=self._roster,
            folder=self._folder,
            report=report,
            warn=warn,
            tools=named_tools(tools),
            functions=Functions(given=checks or {}, folder=self._folder, report=report, unset=unset, eager=eager),
            variables=variables or {},
            environment=os.environ if environment is None else environment,
            includes=self._included(environment or {}, report),
            model=model,
            model_options=model_options or {},
            policies=policies,
            eager=eager,
        ).build(entry)
        problems, waiting = sorted(waiting or ()), None  # a tool that is imported later may still warn
        for problem in problems:
            tell(problem)
        return team

    def __repr__(self) -> str:
        return f"<TeamFile {self.name}: {len(self.agents)} agents>"


def _warn(problem: Problem) -> None:
    warnings.warn_explicit(problem.message, TeamFileWarning, problem.file, problem.line)


def load_team(
    path: str | os.PathLike[str], entry: str | None = None, *, waive: Iterable[str] = (), **options: Any
) -> Agent | Pattern:
    """The team in a YAML file. `TeamFile.read(path).build(entry, ...)`.

    `TeamFile.build` lists the options, and `TeamFile.read` explains `waive`.
    """
    return TeamFile.read(path, waive=waive, read_includes=False).build(entry, **options)
