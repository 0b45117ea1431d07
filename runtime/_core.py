"""All that the library's upper layers may use of the runtime beyond its public names. Not for users.

Patterns take only stored forms, argument checks and wording from it. tests/test_layout.py holds the layers to this, and
also refuses a private attribute that is reached across folders, and two classes of one name. One import points up: an
`Agent` that is given a model's name loads `Model`.
"""

from . import _advice as advice
from ._drivers._points import calls_by_turn, locate, turn_names
from ._drivers._recorded import RecordedAnswers, key_of
from ._drivers._run import PerRun, Readings, live_host
from ._effects._approvals import Approving
from ._effects._body import effect_gate, paid_before
from ._effects._effects import Traits, pay_again
from ._effects._generated import generated
from ._effects._secret import scrub
from ._effects._substitutes import is_answered_by_hand, stood_in
from ._errors import check_count, check_seconds, describe_error, is_fatal
from ._frames import acting, author, callers, package_of, users_line
from ._kernel._clock import duration
from ._kernel._guests import REFUSED_TO_GUESTS, as_guest, current_guest
from ._kernel._inside import choose, fail_run, record_event, warn
from ._kernel._interface import KernelAPI, Owner, Step
from ._kernel._internals import anyio_threads
from ._kernel._kernel import current_kernel, running_kernel
from ._kernel._loop import run_at_once
from ._kernel._tasks import Task
from ._kernel._uses import BIRTHS, Changes, Reads, Updates, WaitsFor, life
from ._kernel._waits import Wait
from ._lazy import on_first_use
from ._run_variables import run_variable
from ._stored import BLOB, BY_HAND, FORK, Form, attachment, later_fields, stored_name
from ._transcript._events import label_and_digest, printable, show, with_digests
from ._transcript._stops import stop_in
from ._values._adapters import CONTAINERS, Adapter, adapter_of, check_records, values_in
from ._values._annotations import check_recordable
from ._values._blobs import Blob, EncodedBlob, attachment_label, is_attachment
from ._values._codec import sealed
from ._values._constraints import Need
from ._values._convert import plain_collection, with_instances
from ._values._hints import field_annotations, hints_in, is_field, is_model, unwrapped
from ._values._results import encode_result
from ._values._shapes import Token, local_names, shape_of, type_hints
from ._values._snapshot import snapshot
from ._values._state import state_of

__all__ = [
    "Adapter", "Approving", "BIRTHS", "BLOB", "BY_HAND", "Blob", "CONTAINERS", "Changes", "EncodedBlob", "FORK", "Form",
    "KernelAPI", "Need", "Owner", "PerRun", "REFUSED_TO_GUESTS", "Readings", "Reads", "RecordedAnswers", "Step", "Task",
    "Token", "Traits", "Updates", "Wait", "WaitsFor", "acting", "adapter_of", "advice", "anyio_threads", "as_guest",
    "attachment", "attachment_label", "author", "callers", "calls_by_turn", "check_count", "check_recordable",
    "check_records", "check_seconds", "choose", "current_guest", "current_kernel", "describe_error", "duration",
    "effect_gate", "encode_result", "fail_run", "field_annotations", "generated", "hints_in", "is_answered_by_hand",
    "is_attachment", "is_fatal", "is_field", "is_model", "key_of", "label_and_digest", "later_fields", "life",
    "live_host", "local_names", "locate", "on_first_use", "package_of", "paid_before", "pay_again", "plain_collection",
    "printable", "record_event", "run_at_once", "run_variable", "running_kernel", "scrub", "sealed", "shape_of", "show",
    "snapshot", "state_of", "stood_in", "stop_in", "stored_name", "turn_names", "type_hints", "unwrapped", "users_line",
    "values_in", "warn", "with_digests", "with_instances",
]  # fmt: skip
