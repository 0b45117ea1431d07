from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from attrs import field, frozen

from ..actors import Choice, Context, Member, Note, Outcome, Pattern, Stop
from ..runtime._core import check_count
from ._parts._board import Blackboard, Entry, detect_stall
from ._parts._building import RangeOf, TurnRange, all_of, check_known, listed, one_of, repeated
from ._parts._crew import DONE, check_crew, check_not_done, conclude, report, roster, seat_crew, sentences
from ._parts._stops import cause, stopped_by, usable
from ._stored import record_route, stored

Precondition = Callable[[Mapping[str, Any]], object]

_CHOOSE = """Choose the specialist who should add to the board next, or "done" if the latest contribution is the answer.
{roster}"""


def _preconditions(preconditions: Mapping[str, Precondition]) -> dict[str, Precondition]:
    if not isinstance(preconditions, Mapping) or not all(map(callable, preconditions.values())):
        raise TypeError('preconditions maps names to functions, as in {"writer": lambda board: "facts" in board}.')
    return dict(preconditions)


@stored
@frozen
class BlackboardControllerDetail:
    """The controller's choices in order, and each specialist's latest contribution."""

    choices: tuple[Choice, ...]
    board: dict[str, Any]


@stored
@frozen
class BlackboardController(Pattern[Any, BlackboardControllerDetail]):
    """A controller reads the whole board, and chooses who acts next.

    The controller replies with a specialist's name or "done". The latest contribution is the answer.

    A precondition gets the board, which maps each specialist's name to its latest contribution;
    the work is also done when no precondition holds any more. `max_calls` caps the calls of specialists.
    It is stalled once `stall_window` contributions in a row have changed nothing; None turns that off.
    """

    controller: Member
    specialists: tuple[Member, ...] = field(converter=listed)
    preconditions: Mapping[str, Precondition] = field(factory=dict, kw_only=True, converter=_preconditions, hash=False)
    max_calls: int = field(default=10, kw_only=True)
    stall_window: int | None = field(default=2, kw_only=True)

    def __attrs_post_init__(self) -> None:
        names = check_crew(self, "specialist", self.specialists, self.controller)
        check_not_done(names)
        for name in self.preconditions:
            check_known("A name in preconditions", name, names, "preconditions")
        check_count("max_calls", self.max_calls)
        if self.stall_window is not None:
            check_count("stall_window", self.stall_window)

    def turn_range(self, of: RangeOf) -> TurnRange:
        choice, work = of(self.controller), one_of(*map(of, self.specialists))
        fewest = int(len(self.preconditions) < len(self.specialists))  # nobody is asked if no precondition holds
        return all_of(repeated(choice, fewest, self.max_calls + 1), repeated(work, 0, self.max_calls))

    async def run(self, task: str, context: Context) -> Outcome:
        specialists, (controller,) = seat_crew(context, self.specialists, self.controller)
        choices: list[Choice] = []
        notes: list[Note] = []
        writes: list[Entry] = []
        troubles: list[str] = []
        values: dict[str, Any] = {}
        answer = None
        context.keep(None, lambda: BlackboardControllerDetail(tuple(choices), dict(values)))

        def stopped(stop: Stop, why: str) -> Outcome:
            return Outcome(answer, stop, sentences(why, *troubles))

        with Blackboard() as board:
            while ready := [name for name in specialists if self._may_act(name, values)]:
                instruction, options = _CHOOSE.format(roster=roster(self.specialists, ready)), [*ready, DONE]
                decision = await context.ask(
                    controller, task, instruction=instruction, inputs=notes, expects=Choice, options=options
                )
                if not decision.done:
                    return stopped_by(decision)
                choices.append(choice := decision.answer)
                record_route(choice.name, choice.reasoning, options)
                if choice.name == DONE:
                    return conclude(answer, choice.reasoning, troubles)
                if len(notes) == self.max_calls:
                    return stopped(Stop.LIMIT, f"{controller.name} wants more than {self.max_calls} calls (max_calls).")

                work = await context.ask(
                    specialists[choice.name], task, instruction="Add your part to the board.", inputs=notes
                )
                notes.append(report(work, "contribution"))
                if not work.done:
                    troubles.append(cause(work))
                if usable(work):
                    context.keep(answer := work.answer)
                    values[choice.name] = answer
                    writes.append(await board.write(choice.name, answer, choice.name))
                else:  # under another key, so that it meets no precondition, and still counts towards a stall
                    writes.append(await board.write(f"failure/{choice.name}", work.reason, choice.name))
                if self.stall_window and detect_stall(writes, self.stall_window):
                    return stopped(Stop.STALLED, f"The last {self.stall_window} contributions changed nothing.")
        return stopped(Stop.STALLED, "No precondition holds.") if answer is None else conclude(answer, "", troubles)

    def _may_act(self, name: str, board: dict[str, Any]) -> bool:
        return name not in self.preconditions or bool(self.preconditions[name](MappingProxyType(board)))
