"""Runs stored in SQLite. docs/journal-format.md specifies the file."""

from ._claim import FINAL, Claim
from ._journal import Journal, checked_id
from ._rows import History, StoredRun

__all__ = ["FINAL", "Claim", "History", "Journal", "StoredRun", "checked_id"]
