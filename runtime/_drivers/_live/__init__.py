"""The driver that runs for real, and resumes."""

from ._live import live, live_sync
from ._remote import Remote

__all__ = ["Remote", "live", "live_sync"]
