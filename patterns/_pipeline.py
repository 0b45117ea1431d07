from typing import Any

from attrs import field, frozen

from ..actors import Attachment, Context, Member, Outcome, Pattern
from ._parts._building import RangeOf, TurnRange, all_of, listed, shared_names
from ._parts._stops import ended_by, flag_if_stopped, stopped_by, usable
from ._stored import stored


@stored
@frozen
class PipelineDetail:
    """The outcome of each step."""

    steps: tuple[Outcome, ...]  # of those that ended, in order


@stored
@frozen
class Pipeline(Pattern[Any, PipelineDetail]):
    """Gives the task to the first step, and each step's answer to the next as its task.

    A step that stops at a cap of its own passes on its work so far. One that fails, or has nothing, ends the line.
    """

    steps: tuple[Member, ...] = field(converter=listed)

    def __attrs_post_init__(self) -> None:
        if not self.steps:
            raise ValueError("A Pipeline needs at least one step.")
        shared_names(self.steps)

    async def run(self, task: str, context: Context) -> Outcome:
        names = shared_names(self.steps)
        seats = {name: context.spawn(step, name=name) for name, step in zip(names, self.steps, strict=True)}
        ended: list[Outcome] = []
        context.keep(None, lambda: PipelineDetail(tuple(ended)))
        for name in names:
            if ended:
                flag_if_stopped(ended[-1])
            step = await context.ask(seats[name], _as_task(ended[-1]) if ended else task)
            ended.append(step)
            if not usable(step):
                return stopped_by(step)
        return ended_by(ended[-1])

    def turn_range(self, of: RangeOf) -> TurnRange:
        return all_of(*map(of, self.steps))


def _as_task(step: Outcome) -> list[str | Attachment]:
    note = step.note("answer")
    return [note.text, *note.attachments]
