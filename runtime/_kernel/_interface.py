"""The kernel's two interfaces: what it offers the layers above, and what it asks of a scheduler."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Hashable
from contextvars import Context
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    from .._stored import Fields
    from ._loop import Callback, Task, Timer
    from ._owner import Owner, Step

T = TypeVar("T")


class KernelAPI(Protocol):
    """All that actors and agents may use. Only a driver has the whole `Kernel`."""

    name: str  # of the run, for logs
    current: "Owner"  # whose code is running; set it, and set it back, to act for another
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
    def send(self) -> Callable[["Step"], None]:
        """Queues a step, behind all that were sent before."""

    def schedule(self, step: "Step", delay: int | None) -> None:
        """None stands for never."""

    def unschedule(self, step: "Step") -> None:
        """A step that is due already must itself know to do nothing."""

    def set_timeout(self, seconds: float, callback: Callable[..., object], *args: object) -> "Timer": ...

    def start_task(
        self, coro: Coroutine[Any, Any, Any], owner: "Owner", context: Context | None, on_done: Callable[["Task"], None]
    ) -> "Task": ...

    def settled(self) -> asyncio.Future[None]:
        """Done when no owner below the current one has work."""

    def record(self, owner: "Owner", fields: "Fields", cause: int, values: tuple[Any, ...]) -> int:
        """Adds an event, and gives its `seq`. The values must be snapshots."""

    def fail(self, error: BaseException, owner: "Owner | None" = None) -> None:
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

    def next_step(self) -> "Step | None":
        """Takes the kernel's waiting steps into its care, and gives one. None lets the clock move."""

    def give_back(self) -> None:
        """The run is closing: puts every step in its care back in the kernel's queues."""

    def settled(self, owner: "Owner") -> None:
        """All below `owner` have come to rest, and it goes on."""

    def order_callbacks(self, ready: "deque[Callback]") -> None:
        """Called before each callback. It may reorder the ready tasks at the front."""

    def choose(self, label: str, count: int) -> int: ...

    def fault(self, kind: str, label: str) -> bool: ...

    def touch(self, shared: Hashable) -> None: ...
