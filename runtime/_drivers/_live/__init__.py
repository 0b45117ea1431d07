"""The driver that runs for real, and resumes."""

from ._check import ResumeCheck, rehearse
from ._inbox import Remote
from ._live import live, live_sync
from ._serve import serve

__all__ = ["Remote", "ResumeCheck", "live", "live_sync", "rehearse", "serve"]
