"""What becomes of hosted code when its run is abandoned, as when it leaves to wait for a person."""

from contextlib import suppress

from ._guests import hosting
from ._loop import Cancellations, Loop

_CANCELS = 10  # a task that outlasts so many is closed like any other
_CALLBACKS = 200  # for each task after each cancel, since anyio's retries never run out


def dismiss_guests(loop: Loop) -> None:
    """Cancels the hosted tasks of a run that is abandoned, and lets them unwind. No effect can be called any more.

    Frameworks expect that. If they are closed, they log errors, and leave clean-up for the collector to do in some
    other run.
    """
    for _ in range(_CANCELS):
        if not (tasks := [task for task in loop.tasks.values() if task.guest and not task.done()]):
            return
        for task in tasks:
            task.cancel_in_order()
        loop.wake_resting()
        for _ in range(_CALLBACKS * len(tasks)):
            if not loop.ready:
                break
            handle = loop.ready.popleft()
            hosted = handle.task.guest if handle.task else handle.context.get(hosting)
            if hosted or type(handle) is Cancellations:
                loop.kernel.current = handle.owner
                with suppress(BaseException):
                    handle.context.run(handle.callback, *handle.args)
