"""The driver that runs for real, resumes, and forks."""

from ._check import ResumeCheck, rehearse
from ._fork import fork
from ._inbox import Remote
from ._live import live, live_sync
from ._serve import serve

__all__ = ["Remote", "ResumeCheck", "fork", "live", "live_sync", "rehearse", "serve"]
