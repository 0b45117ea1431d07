"""Where `live` keeps its runs. docs/journal-format.md specifies what is kept."""

from ._journal import Journal, checked_id, store_of
from ._store import FINAL, Claim, EventBatch, History, RunState, StoredRun

__all__ = ["FINAL", "EventBatch", "Claim", "History", "Journal", "RunState", "StoredRun", "checked_id", "store_of"]
