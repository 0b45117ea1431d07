"""Where runs are kept, and how they pass between processes. docs/formats.md specifies what is kept.

`live` knows a journal only as a `Claim`: load a run, append events, store a result, fetch mail, release it. A worker
gets its claims from an `Intake`.

- _database.py is all that differs between _sqlite/ and _postgres/. The rest is one SQL for both, in which a query is
  one transaction that can be sent twice. So it works behind a pooler, where no statement is prepared.
- _writer.py is a process's one thread for a journal. Whatever gathers during a commit shares the next.
- _queue.py and _mail.py say whose a run is, which is next, and what it has been sent.
- _lease.py and _claim.py are an owner's lease, and its writes to one run. Each claim raises the run's epoch, and each
  write names its epoch, so an owner that has lost a run can write nothing.
- _rows.py, _packs.py and _feed.py lead from rows to a `History`, and to a follower's events.

Polling is the only signal: every 30 ms, and faster just after something has happened. A pooler drops `LISTEN`, and a
`NOTIFY` in each commit would make commits wait for each other.
"""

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
