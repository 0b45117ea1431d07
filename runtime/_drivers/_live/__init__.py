"""The driver that runs for real, and resumes."""

from ._inbox import Remote
from ._live import live, live_sync

__all__ = ["Remote", "live", "live_sync"]
