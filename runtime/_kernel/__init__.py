"""The kernel: the loop, the clock, tasks and waits. It knows no effect and no driver."""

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
