"""The kernel: the loop, the clock, tasks and waits. It knows no effect and no driver.

It knows no actor either. It sees owners with paths, steps from one owner to another, and who waits for whom. That is
enough to schedule, to explore, and to name a deadlock. The layers above see it as `KernelAPI`, in _interface.py.

Steps wait in one queue, in the order of sending. Under `explore`, a `Scheduler` picks among the first steps of each
sender and receiver pair instead. Each timer is a step, whose consequences run before the next timer fires.

The loop is a real asyncio loop without sockets. Time is integer nanoseconds, and equal deadlines fire in the order in
which they were set. Tasks hash by their number in the run, and tasks that are cancelled together wake in that order,
because asyncio and anyio keep them in sets.

The kernel patches nothing in either. What it knows of their internals is in _internals.py. For speed, one such fact
stands in `Loop.call_soon` instead: that a task's steps are bound to the task.
"""

from ._clock import nanoseconds
from ._guests import REFUSED_TO_GUESTS, current_guest, hosting
from ._inside import warn
from ._interface import KernelAPI, Owner, Step
from ._internals import running_loop, starts_or_wakes
from ._kernel import MAX_STEPS, Kernel, current_kernel, running_kernel, status_of
from ._loop import Callback
from ._signals import LiveKernel, is_from_signal
from ._uses import BIRTHS, Changes, Reads, Updates, Use, WaitsFor

__all__ = [
    "Callback", "Kernel", "LiveKernel", "MAX_STEPS", "Owner", "Step", "current_guest", "current_kernel", "hosting",
    "is_from_signal", "nanoseconds", "running_kernel", "running_loop", "starts_or_wakes", "status_of", "warn",
    "BIRTHS", "Changes", "KernelAPI", "REFUSED_TO_GUESTS", "Reads", "Updates", "Use", "WaitsFor",
]  # fmt: skip
