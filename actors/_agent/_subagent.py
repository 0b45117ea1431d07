"""An agent or a pattern as a tool: a task in, and its answer or an error out."""

from typing import Annotated, Any

from attrs import frozen

from ...runtime._core import stood_in
from ._budget import SCOPE, BudgetExceeded
from ._conversation import Conversation
from ._outcome import Stop
from ._parameters import Parameters
from ._seat import Team

_Task = Annotated[str, "What to do, with all that is needed for it. Nothing else of this conversation is passed on."]


def _signature(task: _Task) -> None: ...


@frozen(eq=False)
class Subagent:
    """A tool's `invoke`. It is a record, so that `with_policies` reaches the member."""

    member: Team
    parameters: Parameters

    @classmethod
    def of(cls, member: Team, name: str) -> "Subagent":
        parameters = Parameters(name, _signature)
        parameters.description = member.description or getattr(member, "role", "") or f"Gives a task to {member.name}."
        return cls(member, parameters)

    async def __call__(self, arguments: dict[str, Any]) -> Any:
        async def ask(task: str) -> Any:
            scope, invoked = SCOPE.get(), set[str]()
            SCOPE.set(scope._replace(invoked=(*scope.invoked, invoked)))  # each call has a task of its own
            outcome = await self.member(task, Conversation())
            if outcome.done:
                return outcome.answer
            acted = f" It had called {', '.join(sorted(invoked))}, which may have taken effect." if invoked else ""
            error = BudgetExceeded if outcome.stop is Stop.BUDGET else RuntimeError
            raise error(f"{self.member.name} stopped ({outcome.stop}) without an answer. {outcome.reason}{acted}")

        ask.__annotations__["return"] = getattr(self.member, "output", Any)  # what a stand-in may give
        return await stood_in(self.parameters.name, ask)(arguments["task"])
