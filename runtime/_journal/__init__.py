"""Where runs are kept, and how they pass between processes. docs/journal-format.md specifies what is kept."""

from . import _queue as queue
from ._claim import RunClaim
from ._database import is_unavailable, log
from ._handle import RunHandle
from ._intake import Intake, intake
from ._journal import Journal, checked_id, store_of
from ._mail import check_same_answer
from ._rows import result_of
from ._store import FINAL, Claim, Ending, EventBatch, History, Letter, RunState, StoredRun, Waits

__all__ = [
    "Claim", "Ending", "EventBatch", "FINAL", "History", "Intake", "Journal", "Letter", "RunClaim", "RunHandle",
    "RunState", "StoredRun", "Waits", "check_same_answer", "checked_id", "intake", "is_unavailable", "log", "queue",
    "result_of", "store_of",
]  # fmt: skip
