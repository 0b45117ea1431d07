"""All that the library's upper layers may use of the runtime beyond its public names. Not for users."""

from ._checks import check_count, check_seconds
from ._drivers._stand_ins import stood_in
from ._effects._body import effect_gate
from ._errors import describe_error, is_fatal
from ._forms import Form, stored_name
from ._kernel._clock import nanoseconds
from ._kernel._inside import choose, fail_run, fault, touch, warn
from ._kernel._kernel import Kernel, current_kernel
from ._kernel._owner import Owner, Step
from ._kernel._tasks import Task, run_at_once
from ._kernel._waits import Wait
from ._lazy import on_first_use
from ._transcript._events import printable, show
from ._values._hints import local_names, type_hints
from ._values._shapes import Token, shape_of
from ._values._snapshot import snapshot

__all__ = [
    "Form", "check_count", "stored_name",
    "Kernel", "Owner", "Step", "Task", "Token", "Wait", "check_seconds", "choose", "current_kernel", "describe_error",
    "effect_gate", "fail_run", "fault", "is_fatal", "local_names", "nanoseconds", "on_first_use", "printable",
    "run_at_once", "shape_of", "show", "snapshot", "stood_in", "touch", "type_hints", "warn",
]  # fmt: skip
