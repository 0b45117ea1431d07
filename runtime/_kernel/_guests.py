"""Hosted code, as the loop sees it: other people's, which expects threads and knows nothing of effects."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NoReturn, Protocol

from .._run_variables import run_variable
from ._internals import running_loop
from ._tasks import Task

# By Python's audit event.
REFUSED_TO_GUESTS = {
    event: what
    for what, events in {
        "A socket": "socket.connect socket.bind socket.sendto socket.sendmsg socket.getaddrinfo socket.gethostbyname",
        "A sync HTTP client": "http.client.connect http.client.send",
        "A subprocess": "subprocess.Popen os.system os.exec os.posix_spawn os.spawn os.fork os.forkpty",
    }.items()
    for event in events.split()
}


class GuestAPI(Protocol):
    @property
    def loop(self) -> asyncio.AbstractEventLoop: ...

    def adopt(self, task: Task) -> None:
        """It is told of each task that its code makes, before that starts."""

    def excuses(self, error: BaseException) -> bool:
        """Whether the run may pass over this error of a task that nobody awaited."""

    def refuse(self, what: str) -> NoReturn: ...


hosting: ContextVar[GuestAPI | None] = run_variable("hosting", None)


def current_guest() -> GuestAPI | None:
    """None outside a hosted function, and so also in an effect's body and in every other thread."""
    guest = hosting.get()
    return guest if guest is not None and guest.loop is running_loop() else None


@contextmanager
def as_guest(guest: GuestAPI) -> Iterator[None]:
    task: Any = asyncio.current_task()
    token, outer, task.guest = hosting.set(guest), task.guest, guest
    try:
        yield
    finally:
        task.guest = outer
        with suppress(ValueError):  # an abandoned run's tasks are closed from outside their contexts
            hosting.reset(token)
