"""All that the library's upper layers may use of the runtime beyond its public names. Not for users."""

from ._clock import check_seconds, nanoseconds
from ._errors import describe_error, is_fatal
from ._inside import choose, fail_run, fault, touch, warn
from ._kernel import Kernel, current_kernel
from ._lazy import on_first_use
from ._offline._stand_ins import stood_in
from ._outside._body import effect_gate
from ._owner import Owner, Step
from ._recording._events import printable, show
from ._tasks import Task, run_at_once
from ._values._hints import local_names, type_hints
from ._values._shapes import Token, shape_of
from ._values._snapshot import snapshot
from ._waits import Wait

__all__ = [
    "Kernel", "Owner", "Step", "Task", "Token", "Wait", "check_seconds", "choose", "current_kernel", "describe_error",
    "effect_gate", "fail_run", "fault", "is_fatal", "local_names", "nanoseconds", "on_first_use", "printable",
    "run_at_once", "shape_of", "show", "snapshot", "stood_in", "touch", "type_hints", "warn",
]  # fmt: skip
