"""All that the library's upper layers may use of the runtime beyond its public names. Not for users."""

from . import _advice as advice
from ._effects._body import effect_gate
from ._effects._effects import stood_in, with_advice
from ._errors import check_count, check_seconds, describe_error, is_fatal
from ._kernel._clock import duration
from ._kernel._inside import choose, fail_run, record_event, warn
from ._kernel._interface import Owner, Step
from ._kernel._kernel import current_kernel
from ._kernel._loop import Task, run_at_once
from ._kernel._waits import Wait
from ._lazy import on_first_use
from ._stored import Form, stored_name
from ._transcript._events import printable, show
from ._values._annotations import check_recordable
from ._values._shapes import Token, local_names, shape_of, type_hints
from ._values._snapshot import snapshot

__all__ = [
    "Form", "Owner", "Step", "Task", "Token", "Wait", "advice", "check_count", "check_recordable", "check_seconds",
    "choose", "current_kernel", "describe_error", "effect_gate", "fail_run", "is_fatal", "local_names", "duration",
    "on_first_use", "printable", "record_event", "run_at_once", "shape_of", "show", "snapshot", "stood_in",
    "stored_name", "type_hints", "warn", "with_advice",
]  # fmt: skip
