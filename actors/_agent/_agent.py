"""An agent: a description, with a policy that decides."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from attrs import field, frozen

from ...runtime._core import check_count
from .._replies._reader import reply_schema
from ._budget import Budget, check_budget
from ._job import Job, Request
from ._outcome import Outcome
from ._seat import Team, Worker
from ._tools import Tool, Toolset, as_tool
from ._turns import TurnLoop
from ._view import View

Policy = Callable[[View], Any]


def _policy(policy: Policy | str) -> Policy:
    if isinstance(policy, str):
        from .._models import Model

        return Model(policy)
    if not callable(policy):
        raise TypeError(f"A policy is a function of a View, a Scripted([...]) or a model's name, not {policy!r}.")
    return policy


def _tools(tools: Iterable[Tool | Toolset | Callable[..., Any]]) -> tuple[Tool | Toolset, ...]:
    if isinstance(tools, str) or not isinstance(tools, Iterable):
        raise TypeError(f"tools must be a list, as in tools=[search], not {tools!r}.")
    return tuple(tool if isinstance(tool, Toolset) else as_tool(tool) for tool in tools)


@frozen
class Agent(Team):
    """Takes turns until its policy gives an answer, running the tools that the policy calls for.

    `description` is for those who choose among agents. `max_turns` bounds one request, and
    `max_reasks` how often it is asked again after an unreadable reply. `instructions` may be a
    function, which is called for each request and may await an effect, such as one that reads the date.
    """

    name: str
    policy: Policy = field(converter=_policy)
    role: str = field(default="", kw_only=True)
    description: str = field(default="", kw_only=True)
    instructions: str | Callable[[], str | Awaitable[str]] = field(default="", kw_only=True)
    tools: tuple[Tool | Toolset, ...] = field(default=(), kw_only=True, converter=_tools)
    output: Any = field(default=str, kw_only=True)
    max_turns: int = field(default=10, kw_only=True)
    max_reasks: int = field(default=2, kw_only=True)
    budget: Budget | None = field(default=None, kw_only=True, converter=check_budget)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ValueError(f"An agent needs a name, as in Agent('critic', policy), not {self.name!r}.")
        check_count("max_turns", self.max_turns)
        check_count("max_reasks", self.max_reasks, 0)
        if self.output is not str:
            try:
                reply_schema(self.output)
            except TypeError as error:
                raise TypeError(f"The output of {self.name} is not a type that a model can give. {error}") from None
        names = [tool.name for tool in self.tools if isinstance(tool, Tool)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{self.name} has two tools named {twice[0]!r}. Rename one with tool(f, name=...).")

    async def _work(self, request: Request, job: Job, worker: Worker) -> Outcome:
        return await TurnLoop(self, request, job, worker).run()
