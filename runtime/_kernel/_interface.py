"""What the layers above see of the kernel: `KernelAPI`, owners and steps. And what it asks of a scheduler."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Hashable
from contextvars import Context
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar

from .._errors import CallboardError
from .._stored import Fields

if TYPE_CHECKING:
    from random import Random

    from ._loop import Callback, Timer
    from ._tasks import Task
    from ._waits import Wait

T = TypeVar("T")
MAX_OWNERS = 2_000_000
MAX_LEVELS = 2_000  # a path holds every name above it, so memory grows with the square of this


class Owner:
    """A named part of a run: `main`, or an actor. What it seldom needs is made on first use."""

    __slots__ = (
        "_names", "alive", "cause", "children", "kernel", "living", "load", "parent", "path", "rng", "steps", "tasks",
        "waits",
    )  # fmt: skip

    def __init__(self, kernel: "KernelAPI", parent: "Owner | None", name: str) -> None:
        self.kernel = kernel
        self.parent = parent
        self.path = name if parent is None else parent._adopt(self, name)
        self.alive = True
        self.cause = 0  # the event that it is reacting to
        self.steps = 0
        self.load = 0  # work that outlasts this instant, in the owners below it
        self.children: dict[Owner, None] | None = None
        self._names: dict[str, int] | None = None
        self.tasks: dict[int, Task] | None = None
        self.waits: dict[Wait, None] | None = None
        self.rng: Random | None = None
        self.living: dict[Owner, None] = {} if parent is None else parent.living  # the run's, in order of birth
        self.living[self] = None

    def _adopt(self, child: "Owner", name: str) -> str:
        if len(self.living) > MAX_OWNERS:
            self._refuse(f"The run has {MAX_OWNERS:,} living actors. Stop those that are done, or split it up.")
        if self.children is None or self._names is None:
            if self.path.count("/") >= MAX_LEVELS:
                self._refuse(
                    f"Actors are nested {MAX_LEVELS:,} deep, at ...{self.path[-80:]}. "
                    "Look for a team that calls itself without end, or spawn them all from one parent."
                )
            self.children, self._names = {}, {}
        self.children[child] = None
        # A path is never used twice: effects and random streams are keyed by it.
        count = self._names[name] = self._names.get(name, 0) + 1
        return f"{self.path}/{name}" if count == 1 else f"{self.path}/{name}#{count}"

    def _refuse(self, problem: str) -> NoReturn:
        error = CallboardError(problem)
        self.kernel.fail(error)  # or each level would take it for a member's failure, and try again
        raise error

    def record(self, fields: Fields, *values: object) -> None:
        """Adds an event of snapshots, which becomes the cause of what this owner does next."""
        self.cause = self.kernel.record(self, fields, self.cause, values)

    def hold(self, amount: int) -> None:
        """Counts work of this owner's, so that those above it can wait for it to be done."""
        above = self.parent
        while above is not None:
            above.load += amount
            above = above.parent

    def blocker(self) -> "Task | None":
        """The task that must end before this owner can answer anyone."""
        return None

    def fail(self, error: BaseException) -> None:
        self.kernel.fail(error, self)

    def cancel_tasks(self) -> None:
        for task in list(self.tasks.values()) if self.tasks else ():
            task.cancel_in_order()

    def stop(self) -> None:
        self.alive = False
        self.living.pop(self, None)
        if self.parent is not None and self.parent.children:
            self.parent.children.pop(self, None)
        self.cancel_tasks()


class Step:
    """One thing that the kernel can do next, for `owner`.

    Steps with the same sender and owner form a channel, and keep their order. One with no
    sender, such as a timer, is a channel of its own.
    """

    __slots__ = ("owner", "sender", "time")

    owner: Owner
    sender: Owner | None
    time: int  # set by the clock, for a step that was given a time

    is_input = False  # inputs from outside come after all else that is due
    held = False  # whether it counts in the load of those above its owner
    is_copy = False  # made by `duplicate`; it keeps no order with its sender's other steps

    @property
    def is_work(self) -> bool:
        """False for a timeout or a repeating beat, which alone does not keep a waiting run in its process."""
        return True

    @property
    def withdrawn(self) -> bool:
        """Whether running it would do nothing."""
        return False

    @property
    def can_be_lost(self) -> bool:
        """Whether it is a message that would cross a network, if each actor had a machine of its own."""
        return False

    @property
    def can_be_duplicated(self) -> bool:
        return False

    def run(self) -> None:
        raise NotImplementedError

    def lose(self, reason: str) -> None:
        """Called in place of `run`. The sender is not told."""
        raise NotImplementedError

    def duplicate(self, after: float) -> None:
        """Sends a copy, now or `after` some seconds."""
        raise NotImplementedError

    def drop(self) -> bool:
        """Called when the run closes. Returns False if the step is still needed, for cleaning up."""
        return False

    def describe(self) -> str:
        raise NotImplementedError


class KernelAPI(Protocol):
    """All that actors and agents may use. Only a driver has the whole `Kernel`."""

    name: str  # of the run, for logs
    seed: int
    current: Owner  # whose code is running; set it, and set it back, to act for another
    running: bool  # False outside the run, as in an effect's body
    closing: bool
    ended: bool
    explored: bool  # if not, `choose`, `fault` and `touch` do nothing

    @property
    def loop(self) -> asyncio.AbstractEventLoop: ...

    @property
    def now(self) -> int:
        """In nanoseconds, as every delay is."""

    @property
    def send(self) -> Callable[[Step], None]:
        """Queues a step, behind all that were sent before."""

    def schedule(self, step: Step, delay: int | None) -> None:
        """None stands for never."""

    def unschedule(self, step: Step) -> None:
        """A step that is due already must itself know to do nothing."""

    def set_timeout(self, seconds: float, callback: Callable[..., object], *args: object) -> "Timer": ...

    def start_task(
        self,
        coro: Coroutine[Any, Any, Any],
        owner: Owner,
        context: Context | None,
        on_done: Callable[["Task"], None],
        hidden: bool = False,
    ) -> "Task":
        """A `hidden` task is one that another driver would not start."""

    def settled(self) -> asyncio.Future[None]:
        """Done when no owner below the current one has work."""

    def record(self, owner: Owner, fields: Fields, cause: int, values: tuple[Any, ...]) -> int:
        """Adds an event, and gives its `seq`. The values must be snapshots."""

    def fail(self, error: BaseException, owner: Owner | None = None) -> None:
        """Ends the run. The first error is the one that it reports."""

    def local(self, cls: type[T]) -> T:
        """The run's one instance of the class, made on first use."""

    def choose(self, label: str, count: int) -> int:
        """Which of `count` alternatives, such as a script's possible replies, the running code takes."""

    def fault(self, kind: str, label: str) -> bool:
        """Whether to inject a fault of this kind here."""

    def touch(self, shared: Hashable) -> None:
        """Tells a search that the running step uses something that other owners use too."""


class Scheduler(Protocol):
    """The one way for a run to depart from the default order."""

    mail: int  # messages that it has taken from the kernel's queue, and could deliver now

    def next_step(self) -> Step | None:
        """Takes the kernel's waiting steps into its care, and gives one. None lets the clock move."""

    def give_back(self) -> None:
        """The run is closing: puts every step in its care back in the kernel's queues."""

    def settled(self, owner: Owner) -> None:
        """All below `owner` have come to rest, and it goes on."""

    def order_callbacks(self, ready: "deque[Callback]") -> None:
        """Called before each callback. It may reorder the ready tasks at the front."""

    def choose(self, label: str, count: int) -> int: ...

    def fault(self, kind: str, label: str) -> bool: ...

    def touch(self, shared: Hashable) -> None: ...
