"""Who waits for whom: finds a cycle as it closes, and explains a run that stands still or never does."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._errors import Deadlock, StepLimit
from .._stored import stored_name
from ._interface import Owner
from ._internals import awaited_by, cancelled_by, frames
from ._loop import Timer
from ._tasks import Task

if TYPE_CHECKING:
    from ._kernel import Kernel


class Wait:
    """A task of `owner` waits for `target` to answer a message of the class `subject`, with no timeout."""

    __slots__ = ("owner", "subject", "target", "task")

    def __init__(self, owner: Owner, target: Owner, subject: type) -> None:
        self.owner, self.target, self.subject = owner, target, subject
        self.task = asyncio.current_task(owner.kernel.loop)
        if (target.waits or target is owner) and (cycle := _cycle(self)) and not any(map(_has_deadline, cycle)):
            names = " -> ".join([owner.path, *(wait.target.path for wait in cycle)])
            raise Deadlock(
                f"Deadlock: {names}. {'; '.join(map(str, cycle))}. An actor handles one message at a time, "
                "so none of them can answer. Use tell for one of these, or give its ask a timeout."
            )
        if owner.waits is None:
            owner.waits = {}
        owner.waits[self] = None

    def end(self) -> None:
        if self.owner.waits:
            self.owner.waits.pop(self, None)

    def __str__(self) -> str:
        return f"{self.owner.path} waits for {self.target.path} to answer {stored_name(self.subject)}"


def _cycle(first: Wait) -> list[Wait] | None:
    paths, seen = [[first]] if _blocks(first) else [], {first.target}
    while paths:
        path = paths.pop()
        if path[-1].target is first.owner:
            return path
        for wait in path[-1].target.waits or ():
            if wait.target not in seen and _blocks(wait):
                seen.add(wait.target)
                paths.append([*path, wait])
    return None


def _blocks(wait: Wait) -> bool:
    """Whether the wait holds up its owner's handler. One in a background task does not."""
    handler = wait.owner.blocker()
    return handler is not None and wait.task in _all_awaited_by(handler)


def _has_deadline(wait: Wait) -> bool:
    """Whether a timeout of asyncio's or anyio's will cancel the wait."""
    clock = wait.task.get_loop().clock  # type: ignore[union-attr]
    for step in (*clock.due, *clock.waiting()):
        task = cancelled_by(step.callback) if isinstance(step, Timer) else None
        if isinstance(task, Task) and wait.task in _all_awaited_by(task):
            return True
    return False


def _all_awaited_by(task: Task) -> Iterator[Any]:
    """The task, and all that must end before it can go on."""
    awaited: list[Any] = [task]
    seen: set[int] = set()
    for future in awaited:
        if id(future) in seen:
            continue
        seen.add(id(future))
        yield future
        awaited += awaited_by(future)


def _place(task: Task) -> str:
    """The innermost function of the user's in which a task waits, and what it awaits there."""
    stack = list(frames(task))
    library = ("asyncio.", "anyio.", "callboard.")
    theirs = [i for i, frame in enumerate(stack) if not frame.f_globals.get("__name__", "").startswith(library)]
    start = theirs[-1] if theirs else 0
    return ", on ".join(f"{stored_name(frame.f_code)}()" for frame in stack[start : start + 2])


def standstill(kernel: "Kernel") -> Deadlock:
    lines, notes = [], []
    for task in list(kernel.loop.tasks.values())[:20]:
        wait = next((wait for wait in task.owner.waits or () if wait.task is task), None)
        lines.append(str(wait) if wait else f"{task.owner.path} waits in {_place(task)}")
        if frame := next(frames(task), None):
            notes.append(f"  {task.owner.path}: {Path(frame.f_code.co_filename).name}, line {frame.f_lineno}")
    error = Deadlock(
        f"Deadlock: the run stands still, with no message or timer to come. {'; '.join(lines)}. "
        "Make sure that something sends or sets what they wait for, or wait with a timeout."
    )
    error.add_note("\n".join(["They stand at:", *notes]))  # a note, since line numbers must not be recorded
    return error


def step_limit(kernel: "Kernel") -> StepLimit:
    if kernel.closing:
        names = ", ".join(f"{task.owner.path} in {_place(task)}" for task in list(kernel.loop.tasks.values())[:5])
        return StepLimit(f"A task was cancelled and would not end: {names}. Let CancelledError pass through it.")
    busiest = sorted(kernel.owners, key=lambda owner: -owner.steps)[:3]
    names = ", ".join(_activity(owner) for owner in busiest if owner.steps)
    module, callback = kernel.loop.last
    if not (module or "").startswith(("asyncio", "anyio", "callboard")):
        names += f"; the latest callback was {callback}()"
    return StepLimit(
        f"The run was still moving after {kernel.max_steps:,} steps, at {kernel.clock.seconds:g} s. "
        f"Busiest: {names}. Look there for a loop that never ends, or raise max_steps."
    )


def _activity(owner: Owner) -> str:
    return f"{owner.path} (in {_place([*owner.tasks.values()][-1])})" if owner.tasks else owner.path
